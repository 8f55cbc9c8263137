-- Shows a version 1 store as version 2 to one reader, and changes nothing in the file.
-- SQLite looks for a name among the temporary objects first.

CREATE TEMP VIEW tasks AS SELECT *, NULL AS outdated, NULL AS redo FROM main.tasks;
CREATE TEMP VIEW staged AS SELECT *, NULL AS gaps FROM main.staged;
CREATE TEMP TABLE watched (run, action, definition, access, path, found, stamp);
