-- Shows a version 1 store as version 2 to one reader, and changes nothing in the file.
-- SQLite looks for a name among the temporary objects first.

CREATE TEMP VIEW tasks AS SELECT *, NULL AS outdated, NULL AS redo FROM main.tasks;
CREATE TEMP VIEW staged AS SELECT *, NULL AS gaps, NULL AS origin FROM main.staged;
CREATE TEMP TABLE watched (run, action, definition, access, path, found, stamp);
CREATE TEMP VIEW rows AS SELECT *, NULL AS first_guid FROM main.rows;
CREATE TEMP VIEW calls AS SELECT *, NULL AS request FROM main.calls;
CREATE TEMP TABLE earlier_rows (row, invocation, data);
CREATE TEMP TABLE group_rows (grouping, position, row);
CREATE TEMP TABLE members (row, guid);
CREATE TEMP VIEW present_rows AS SELECT row FROM main.staged;
CREATE TEMP TABLE presence_changes (row, invocation, was_present, grouping, feeds);
CREATE TEMP VIEW replaced_decisions AS SELECT 0 AS rowid, * FROM main.decisions WHERE false;
