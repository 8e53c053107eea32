-- Format 1. Released formats are never edited: a change is a new file.

CREATE TABLE meta (
    key   TEXT PRIMARY KEY,
    value ANY NOT NULL
) STRICT, WITHOUT ROWID;

-- One row for each thing that is kept, and purged, as a whole.
CREATE TABLE entries (
    id      INTEGER PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE, -- the ID that users see
    kind    TEXT NOT NULL,        -- run, event, document or memory
    session TEXT,                 -- NULL for project memory
    source  TEXT NOT NULL,
    run     TEXT,                 -- the name of the run that it is, or that it belongs to
    created INTEGER NOT NULL,     -- milliseconds since 1970
    bytes   INTEGER NOT NULL,     -- of its passages together
    digest  BLOB,                 -- SHA-256 of a document, to skip one that has not changed
    path    BLOB,                 -- the real path of an indexed file
    stamp   TEXT                  -- that file's size and time of change when it was read
) STRICT;
CREATE INDEX entries_by_label ON entries (session, source, path);
CREATE INDEX entries_by_age ON entries (created);

CREATE TABLE runs (
    entry    INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    language TEXT,          -- NULL for a program
    command  TEXT NOT NULL, -- the start of the payload, for listings
    result   TEXT NOT NULL  -- the JSON of `run --json`, less the output
) STRICT;

CREATE TABLE run_credentials (
    entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    name  TEXT NOT NULL,
    PRIMARY KEY (entry, name)
) STRICT, WITHOUT ROWID;

-- The only copy of the content: the bodies of one part, in the order of id, are its exact bytes.
CREATE TABLE passages (
    id      INTEGER PRIMARY KEY,
    entry   INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    part    TEXT NOT NULL, -- text, code, argv (joined by NUL), stdout, stderr or result
    line    INTEGER NOT NULL,
    is_code INTEGER NOT NULL,
    title   TEXT NOT NULL,
    body    BLOB NOT NULL
) STRICT;
CREATE INDEX passages_by_entry ON passages (entry);

-- The rest is derived from the passages. With contentless_delete a deletion records a row number,
-- not the row's words, and `optimize` then rewrites every segment that held the row.
CREATE VIRTUAL TABLE words USING fts5 (
    title, body, content = '', contentless_delete = 1,
    tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE VIRTUAL TABLE trigrams USING fts5 (
    text, content = '', contentless_delete = 1, detail = none, tokenize = 'trigram'
);
CREATE TABLE vocabulary (
    letters INTEGER NOT NULL,
    word    TEXT NOT NULL,
    PRIMARY KEY (letters, word)
) STRICT, WITHOUT ROWID;
