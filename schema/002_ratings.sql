-- What people rated, and the rule that a verdict belongs to the text that it was given on.
--
-- When a dialogue changes or is deleted, a model's verdicts on it are deleted. People's verdicts cannot
-- be recomputed, so they move to a label such as 'v1 (until 2027-01-08 09:30:00.000)', with a copy of
-- the text. They move back if the corpus has that text again.

-- People's rows outlive their dialogues, so these two tables lose their foreign keys. This is SQLite's
-- documented procedure for removing a constraint. It keeps a user's own columns, indexes and triggers.
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET sql = replace(sql, ',
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (against, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE', '')
WHERE type = 'table' AND name IN ('preferences', 'rating_items');
PRAGMA writable_schema = RESET;

-- Each dialogue as one text, with a line for each turn.
CREATE VIEW transcripts AS
SELECT corpus, dialogue, (
    SELECT group_concat(line, char(10)) FROM (
        SELECT speaker || coalesce(' (' || role || ')', '') || ': ' || text AS line FROM utterances AS u
        WHERE u.corpus = d.corpus AND u.dialogue = d.dialogue ORDER BY position)
) AS transcript
FROM dialogues AS d;

-- The text of each dialogue that is on a rating sheet or has a corrected score. To delete a row deletes
-- those ratings too.
CREATE TABLE rated_dialogues (
    -- The corpus or, once the dialogue has changed or is gone, a label with the time of that change.
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    -- The corpus that it is in, or was in.
    origin TEXT NOT NULL,
    transcript TEXT,
    PRIMARY KEY (corpus, dialogue)
);

-- The scores that a person wrote in `scores`. `judge` keeps them while the text and the rubric are the same.
CREATE TABLE score_corrections (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    position INTEGER,
    rubric TEXT NOT NULL COLLATE NOCASE,
    -- As in `judgings`.
    side TEXT,
    wording TEXT NOT NULL,
    score REAL,
    note TEXT
);
CREATE INDEX corrections_by_dialogue ON score_corrections (corpus, dialogue);

-- Internal. To insert a row adds that dialogue to `rated_dialogues`.
CREATE VIEW on_dialogue_rated AS SELECT NULL AS corpus, NULL AS dialogue WHERE 0;
CREATE TRIGGER copy_rated_dialogue INSTEAD OF INSERT ON on_dialogue_rated BEGIN
    INSERT INTO rated_dialogues SELECT corpus, dialogue, corpus, transcript FROM transcripts
    WHERE corpus = new.corpus AND dialogue = new.dialogue ON CONFLICT DO NOTHING;
END;

INSERT INTO on_dialogue_rated
SELECT corpus, dialogue FROM rating_items UNION SELECT against, dialogue FROM rating_items
UNION SELECT corpus, dialogue FROM preferences WHERE judge = 'people'
UNION SELECT against, dialogue FROM preferences WHERE judge = 'people';

CREATE TRIGGER rating_item_inserted AFTER INSERT ON rating_items BEGIN
    INSERT INTO on_dialogue_rated VALUES (new.corpus, new.dialogue), (new.against, new.dialogue);
END;
CREATE TRIGGER rating_inserted AFTER INSERT ON preferences WHEN new.judge = 'people' BEGIN
    INSERT INTO on_dialogue_rated VALUES (new.corpus, new.dialogue), (new.against, new.dialogue);
END;

-- `judge` inserts its scores before their row of `judgings`, so only a person's are recorded here.
CREATE TRIGGER score_inserted AFTER INSERT ON scores
WHEN EXISTS (SELECT 1 FROM judgings WHERE corpus = new.corpus AND rubric = new.rubric) BEGIN
    UPDATE scores SET score = score WHERE rowid = new.rowid;
END;
CREATE TRIGGER score_corrected AFTER UPDATE OF score, note ON scores BEGIN
    INSERT INTO on_dialogue_rated VALUES (new.corpus, new.dialogue);
    DELETE FROM score_corrections
    WHERE corpus = new.corpus AND dialogue = new.dialogue AND position IS new.position AND rubric = new.rubric
        AND (side, wording) IS (SELECT side, wording FROM judgings WHERE corpus = new.corpus AND rubric = new.rubric);
    INSERT INTO score_corrections
    SELECT corpus, new.dialogue, new.position, rubric, side, wording, new.score, new.note
    FROM judgings WHERE corpus = new.corpus AND rubric = new.rubric;
END;

CREATE TRIGGER rated_dialogue_moved AFTER UPDATE OF corpus ON rated_dialogues BEGIN
    UPDATE preferences SET corpus = new.corpus WHERE corpus = old.corpus AND dialogue = old.dialogue AND judge = 'people';
    UPDATE preferences SET against = new.corpus WHERE against = old.corpus AND dialogue = old.dialogue AND judge = 'people';
    UPDATE rating_items SET corpus = new.corpus WHERE corpus = old.corpus AND dialogue = old.dialogue;
    UPDATE rating_items SET against = new.corpus WHERE against = old.corpus AND dialogue = old.dialogue;
    UPDATE score_corrections SET corpus = new.corpus WHERE corpus = old.corpus AND dialogue = old.dialogue;
END;
CREATE TRIGGER rated_dialogue_deleted AFTER DELETE ON rated_dialogues BEGIN
    DELETE FROM preferences WHERE dialogue = old.dialogue AND judge = 'people' AND (corpus = old.corpus OR against = old.corpus);
    DELETE FROM rating_items WHERE dialogue = old.dialogue AND (corpus = old.corpus OR against = old.corpus);
    DELETE FROM score_corrections WHERE corpus = old.corpus AND dialogue = old.dialogue;
END;

-- Internal. To insert a row says that something that a judge reads of that dialogue has changed.
CREATE VIEW on_dialogue_changed AS SELECT NULL AS corpus, NULL AS dialogue, NULL AS is_transcript WHERE 0;
CREATE TRIGGER invalidate_verdicts INSTEAD OF INSERT ON on_dialogue_changed BEGIN
    DELETE FROM scores WHERE corpus = new.corpus AND dialogue = new.dialogue;
    UPDATE check_results SET passed = NULL, reason = 'the dialogue was edited after it finished'
    WHERE corpus = new.corpus AND dialogue = new.dialogue;
    DELETE FROM preferences WHERE dialogue = new.dialogue AND judge <> 'people'
        AND (corpus = new.corpus OR against = new.corpus);
    UPDATE rated_dialogues SET corpus = corpus || strftime(' (until %Y-%m-%d %H:%M:%f)')
    WHERE new.is_transcript AND corpus = new.corpus AND dialogue = new.dialogue;
END;

DROP TRIGGER turn_added;
DROP TRIGGER turn_removed;
DROP TRIGGER edited_turns_lose_their_scores;

CREATE TRIGGER turn_added AFTER INSERT ON utterances BEGIN
    INSERT INTO on_dialogue_changed VALUES (new.corpus, new.dialogue, 1);
    DELETE FROM feature_values WHERE corpus = new.corpus AND dialogue = new.dialogue;
    INSERT INTO participants (corpus, dialogue, speaker)
    VALUES (new.corpus, new.dialogue, new.speaker) ON CONFLICT DO NOTHING;
END;
-- If the old dialogue is gone, it was deleted or renamed as a whole, and its own trigger applies.
CREATE TRIGGER turn_removed AFTER DELETE ON utterances
WHEN EXISTS (SELECT 1 FROM dialogues WHERE corpus = old.corpus AND dialogue = old.dialogue) BEGIN
    INSERT INTO on_dialogue_changed VALUES (old.corpus, old.dialogue, 1);
    DELETE FROM feature_values WHERE corpus = old.corpus AND dialogue = old.dialogue;
END;
CREATE TRIGGER turn_edited AFTER UPDATE ON utterances
WHEN (new.corpus, new.dialogue, new.position, new.speaker, new.role, new.text)
    IS NOT (old.corpus, old.dialogue, old.position, old.speaker, old.role, old.text)
    AND EXISTS (SELECT 1 FROM dialogues WHERE corpus = old.corpus AND dialogue = old.dialogue) BEGIN
    INSERT INTO on_dialogue_changed VALUES (old.corpus, old.dialogue, 1), (new.corpus, new.dialogue, 1);
END;

-- INSERT OR REPLACE skips delete triggers.
CREATE TRIGGER dialogue_inserted AFTER INSERT ON dialogues BEGIN
    INSERT INTO on_dialogue_changed VALUES (new.corpus, new.dialogue, 1);
END;
CREATE TRIGGER dialogue_deleted AFTER DELETE ON dialogues BEGIN
    INSERT INTO on_dialogue_changed VALUES (old.corpus, old.dialogue, 1);
END;
CREATE TRIGGER dialogue_moved AFTER UPDATE OF corpus, dialogue ON dialogues
WHEN (new.corpus, new.dialogue) <> (old.corpus, old.dialogue)
    AND EXISTS (SELECT 1 FROM corpora WHERE name = old.corpus) BEGIN
    INSERT INTO on_dialogue_changed VALUES (old.corpus, old.dialogue, 1);
END;
CREATE TRIGGER dialogue_edited AFTER UPDATE OF goal, facts, end_reason, meta ON dialogues
WHEN (new.goal, new.facts, new.end_reason, iif(json_valid(new.meta), json_extract(new.meta, '$.scenario'), NULL))
    IS NOT (old.goal, old.facts, old.end_reason, iif(json_valid(old.meta), json_extract(old.meta, '$.scenario'), NULL)) BEGIN
    INSERT INTO on_dialogue_changed VALUES (new.corpus, new.dialogue, 0);
END;
CREATE TRIGGER persona_edited AFTER UPDATE OF meta ON participants
WHEN iif(json_valid(new.meta), json_extract(new.meta, '$.persona_text'), NULL)
    IS NOT iif(json_valid(old.meta), json_extract(old.meta, '$.persona_text'), NULL) BEGIN
    INSERT INTO on_dialogue_changed VALUES (new.corpus, new.dialogue, 0);
END;

CREATE TRIGGER judged_corpus_renamed AFTER UPDATE OF name ON corpora WHEN new.name <> old.name BEGIN
    UPDATE rated_dialogues SET corpus = iif(corpus = old.name, new.name, corpus), origin = new.name
    WHERE origin = old.name;
    UPDATE preferences SET corpus = new.name WHERE corpus = old.name;
    UPDATE preferences SET against = new.name WHERE against = old.name;
END;
