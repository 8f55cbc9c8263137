-- Creates the tables of version 1 of the store's format. It is released, so its statements never
-- change: a later version is a further migration, such as `v2.sql`.

-- A store holds one run, which has `standing` set. Runs share no rows, tasks or calls.
CREATE TABLE runs (
    id       INTEGER PRIMARY KEY,
    name     TEXT NOT NULL UNIQUE,
    standing INTEGER NOT NULL,
    -- The first invocation whose changes `earlier` holds.
    changes_since INTEGER NOT NULL DEFAULT 0
);

-- Small JSON values that belong to a run, such as its graph.
CREATE TABLE settings (
    run   INTEGER NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, name)
) WITHOUT ROWID;

-- Each command that worked on a run. `ending` is null while it works, and after a crash.
CREATE TABLE invocations (
    id          INTEGER PRIMARY KEY,
    run         INTEGER NOT NULL,
    command     TEXT NOT NULL,
    started_at  TEXT NOT NULL,
    finished_at TEXT,
    ending      TEXT
);

-- Every row ever staged. One that leaves the input keeps its work, in case it comes back.
CREATE TABLE rows (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    run       INTEGER NOT NULL,
    guid      BLOB NOT NULL,
    repeat_of BLOB,
    digest    BLOB NOT NULL,
    data      TEXT NOT NULL
);
CREATE UNIQUE INDEX rows_by_guid ON rows (run, guid);

-- Today's input, in order. `file` indexes the run's `files` setting. `feeds` has a bit for each
-- input source of the row, and `carried` holds the namespaces that it brings from another workflow.
CREATE TABLE staged (
    run      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    file     INTEGER NOT NULL,
    row      INTEGER NOT NULL UNIQUE,
    feeds    INTEGER NOT NULL,
    carried  TEXT,
    PRIMARY KEY (run, position)
) WITHOUT ROWID;

-- One action on one record. `outcome` holds the action's own output and nothing of its ancestors'.
CREATE TABLE tasks (
    row        INTEGER NOT NULL,
    action     TEXT NOT NULL,
    path       TEXT NOT NULL,
    definition BLOB NOT NULL,
    basis      BLOB NOT NULL,
    observed   BLOB NOT NULL,
    outcome    TEXT NOT NULL,
    notes      TEXT NOT NULL,
    calls      BLOB NOT NULL,
    invocation INTEGER NOT NULL,
    PRIMARY KEY (row, action, path)
);

-- The outcomes that the latest run replaced or forgot, for `agac diff`.
CREATE TABLE earlier (
    row     INTEGER NOT NULL,
    action  TEXT NOT NULL,
    path    TEXT NOT NULL,
    run     INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (row, action, path)
);
CREATE TRIGGER keep_replaced BEFORE UPDATE ON tasks BEGIN
    INSERT INTO earlier
    SELECT old.row, old.action, old.path, run, old.outcome FROM rows JOIN runs ON runs.id = run
    WHERE rows.id = old.row AND old.invocation < changes_since ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER keep_forgotten BEFORE DELETE ON tasks BEGIN
    INSERT INTO earlier
    SELECT old.row, old.action, old.path, run, old.outcome FROM rows JOIN runs ON runs.id = run
    WHERE rows.id = old.row AND old.invocation < changes_since ON CONFLICT DO NOTHING;
END;

-- Every model call. A `live` one answers the same request again; the others remain as accounts.
-- `cost` is in billionths of a dollar, and null where it is unknown. `latency` is in milliseconds.
CREATE TABLE calls (
    id          INTEGER PRIMARY KEY,
    run         INTEGER NOT NULL,
    owner       INTEGER NOT NULL,
    key         BLOB NOT NULL,
    live        INTEGER NOT NULL,
    invocation  INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    action      TEXT NOT NULL,
    attempt     INTEGER NOT NULL,
    purpose     TEXT NOT NULL,
    vendor      TEXT NOT NULL,
    model       TEXT NOT NULL,
    batched     INTEGER NOT NULL,
    cost        INTEGER,
    finish      TEXT NOT NULL,
    retries     INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    latency     INTEGER,
    remark      TEXT,
    reply       TEXT NOT NULL,
    prompt      TEXT NOT NULL,
    context     TEXT NOT NULL
);
CREATE INDEX calls_by_key ON calls (run, owner, key);

-- Reviewers' decisions. `key` covers the record and the fields that were shown.
CREATE TABLE decisions (
    row        INTEGER NOT NULL,
    action     TEXT NOT NULL,
    key        BLOB NOT NULL,
    path       TEXT NOT NULL,
    run        INTEGER NOT NULL,
    stage      INTEGER NOT NULL,
    approved   INTEGER NOT NULL,
    comment    TEXT NOT NULL,
    reason     TEXT,
    decided_by TEXT NOT NULL,
    decided_at TEXT NOT NULL,
    PRIMARY KEY (row, action, key)
);
CREATE INDEX decisions_by_task ON decisions (row, action, path);
CREATE TRIGGER forget_decisions AFTER DELETE ON tasks BEGIN
    DELETE FROM decisions WHERE row = old.row AND action = old.action AND path = old.path;
END;

-- Vendors' batches, as JSON. One is written before its vendor is asked to create it.
CREATE TABLE batches (
    id    INTEGER PRIMARY KEY,
    run   INTEGER NOT NULL,
    label TEXT NOT NULL UNIQUE,
    data  TEXT NOT NULL
);

-- The calls that parked tasks wait for. `batch` is a label, or null until the call is submitted.
CREATE TABLE outbox (
    id      INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL,
    owner   INTEGER NOT NULL,
    key     BLOB NOT NULL,
    batch   TEXT,
    action  TEXT NOT NULL,
    account TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    purpose TEXT NOT NULL,
    prompt  TEXT NOT NULL,
    context TEXT NOT NULL,
    body    TEXT NOT NULL,
    UNIQUE (run, owner, key)
);
CREATE INDEX outbox_by_batch ON outbox (batch, action);
