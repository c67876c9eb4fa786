-- What export_corpus has written.

-- The files and directories that export_corpus wrote, and so may overwrite without `replace`.
CREATE TABLE exports (
    -- A hash of the content.
    fingerprint TEXT PRIMARY KEY NOT NULL,
    -- Once this corpus is gone, the export may be its only copy, and only its namesake may overwrite it.
    corpus TEXT NOT NULL
) WITHOUT ROWID;
