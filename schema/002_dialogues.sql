-- Personal data, and the goals of users.

-- 1 if the text is pseudonymised before it enters a prompt, a simulation, a persona, a scenario or
-- a report.
ALTER TABLE corpora ADD COLUMN contains_pii INTEGER NOT NULL DEFAULT 1 CHECK (contains_pii IN (0, 1));
-- The secret from which surrogates are derived. It is set at first use.
ALTER TABLE corpora ADD COLUMN surrogate_salt TEXT;

UPDATE corpora SET contains_pii = 0 WHERE kind = 'simulated';

-- What the user came for.
ALTER TABLE dialogues ADD COLUMN goal TEXT;
-- What the user knows, and tells when asked.
ALTER TABLE dialogues ADD COLUMN facts TEXT;

UPDATE dialogues SET goal = json_extract(meta, '$.scenario.goal'), facts = json_extract(meta, '$.scenario.facts')
WHERE corpus IN (SELECT name FROM corpora WHERE kind = 'simulated') AND json_valid(meta);

-- Further kinds of personal data to pseudonymise, such as order numbers.
CREATE TABLE pii_patterns (
    name TEXT PRIMARY KEY NOT NULL,
    -- A regular expression. If it has a group named value, only that group is replaced.
    pattern TEXT NOT NULL
);
