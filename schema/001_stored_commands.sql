-- The user's own commands, made by CREATE COMMAND.
CREATE TABLE stored_commands (
    name TEXT PRIMARY KEY NOT NULL COLLATE NOCASE,
    -- The whole CREATE COMMAND statement, as typed.
    definition TEXT NOT NULL
);
