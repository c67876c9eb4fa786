-- The rubric `satisfaction`, a judge's reasons, and the judge of `llm_rubric` checks.

-- A user's own rubric of this name is kept.
INSERT OR IGNORE INTO rubrics (name, question, worst, best) VALUES
    ('satisfaction', 'How satisfied is the user with the help that they got?', 'frustrated', 'fully satisfied');

-- Why a server's judge gave the score: the text of `note` after 'judge: '. It is a generated column,
-- so an INSERT gives it no value.
ALTER TABLE scores ADD COLUMN reason TEXT GENERATED ALWAYS AS (iif(note GLOB 'judge: *', substr(note, 8), NULL));

-- The model that last judged the `llm_rubric` checks of a run.
CREATE TABLE check_judgings (
    corpus TEXT PRIMARY KEY NOT NULL REFERENCES corpora ON DELETE CASCADE ON UPDATE CASCADE,
    model TEXT NOT NULL
);
