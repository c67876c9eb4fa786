-- What keeps a recipe true of its result, whichever program changes the file.
--
-- The triggers that apply ON DELETE CASCADE and ON UPDATE CASCADE for a client with foreign keys off are
-- generated from the foreign keys: see src/store/cascades.rs.

-- 1 if turns or dialogues were added, deleted or reworded after the corpus was made.
ALTER TABLE corpora ADD COLUMN is_edited INTEGER NOT NULL DEFAULT 0;
-- 1 if its terms were changed after it was made.
ALTER TABLE lexica ADD COLUMN is_edited INTEGER NOT NULL DEFAULT 0;
-- 1 if a persona was deleted after it was made or, unless it comes from other sets, a sentence was changed.
ALTER TABLE persona_sets ADD COLUMN is_edited INTEGER NOT NULL DEFAULT 0;
-- 1 if its templates were changed after it was made.
ALTER TABLE prompts ADD COLUMN is_edited INTEGER NOT NULL DEFAULT 0;

UPDATE corpora SET is_edited = 1 WHERE complete AND NOT EXISTS (SELECT 1 FROM utterances WHERE corpus = name);

CREATE TRIGGER mark_turn_inserted AFTER INSERT ON utterances BEGIN
    UPDATE corpora SET is_edited = 1 WHERE name = new.corpus AND complete AND NOT is_edited;
END;
CREATE TRIGGER mark_turn_updated AFTER UPDATE OF position, speaker, text ON utterances
WHEN (new.position, new.speaker, new.text) IS NOT (old.position, old.speaker, old.text) BEGIN
    UPDATE corpora SET is_edited = 1 WHERE name = new.corpus AND complete AND NOT is_edited;
END;
CREATE TRIGGER mark_turn_deleted AFTER DELETE ON utterances BEGIN
    UPDATE corpora SET is_edited = 1 WHERE name = old.corpus AND complete AND NOT is_edited;
END;
CREATE TRIGGER mark_lexicon_updated AFTER UPDATE OF version ON lexica BEGIN
    UPDATE lexica SET is_edited = 1 WHERE name = new.name AND NOT is_edited;
END;
CREATE TRIGGER mark_persona_deleted AFTER DELETE ON persona_profiles BEGIN
    UPDATE persona_sets SET is_edited = 1 WHERE name = old.persona_set AND complete;
END;
CREATE TRIGGER mark_sentence_inserted AFTER INSERT ON persona_sentences BEGIN
    UPDATE persona_sets SET is_edited = 1 WHERE name = new.persona_set AND complete AND sources = '[]' AND NOT is_edited;
END;
CREATE TRIGGER mark_sentence_updated AFTER UPDATE OF text ON persona_sentences WHEN new.text IS NOT old.text BEGIN
    UPDATE persona_sets SET is_edited = 1 WHERE name = new.persona_set AND complete AND sources = '[]';
END;
CREATE TRIGGER mark_sentence_deleted AFTER DELETE ON persona_sentences BEGIN
    UPDATE persona_sets SET is_edited = 1 WHERE name = old.persona_set AND complete AND sources = '[]';
END;
CREATE TRIGGER mark_prompt_updated AFTER UPDATE OF system, opening ON prompts BEGIN
    UPDATE prompts SET is_edited = 1 WHERE name = new.name AND complete;
END;

-- Identifies it in the reply cache. It stays the same after a rename or a replacement.
ALTER TABLE corpora ADD COLUMN cache_id INTEGER;
-- Identifies it in the reply cache. It stays the same after a rename or a replacement.
ALTER TABLE persona_sets ADD COLUMN cache_id INTEGER;

UPDATE corpora SET cache_id = random();
UPDATE persona_sets SET cache_id = random();

CREATE TRIGGER identify_corpus AFTER INSERT ON corpora BEGIN
    UPDATE corpora SET cache_id = random() WHERE name = new.name;
END;
CREATE TRIGGER identify_persona_set AFTER INSERT ON persona_sets BEGIN
    UPDATE persona_sets SET cache_id = random() WHERE name = new.name;
END;

-- A hash of each source dialogue that a simulation is scored against, as it was when the simulation began.
CREATE TABLE source_fingerprints (
    corpus TEXT NOT NULL REFERENCES corpora ON DELETE CASCADE ON UPDATE CASCADE,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (corpus, fingerprint)
) WITHOUT ROWID;

-- A simulation outlives its source, so these names are no foreign keys.
CREATE TRIGGER source_corpus_renamed AFTER UPDATE OF name ON corpora WHEN new.name <> old.name BEGIN
    UPDATE corpora SET source = new.name,
        recipe = iif(json_valid(recipe), json_replace(recipe, '$.source', new.name), recipe)
    WHERE source = old.name;
    UPDATE prompts SET recipe = json_replace(recipe, '$.source', new.name)
    WHERE iif(json_valid(recipe), json_extract(recipe, '$.source'), NULL) = old.name;
    UPDATE prompt_trials SET corpus = new.name WHERE corpus = old.name;
END;
CREATE TRIGGER source_set_renamed AFTER UPDATE OF name ON persona_sets WHEN new.name <> old.name BEGIN
    UPDATE persona_sets SET sources = replace(sources, json_quote(old.name), json_quote(new.name));
    UPDATE corpora SET recipe = json_replace(recipe, '$.personas', new.name)
    WHERE iif(json_valid(recipe), json_extract(recipe, '$.personas'), NULL) = old.name;
END;

-- SQLite before 3.38 cannot parse the operator that format 1 has in this view.
DROP VIEW personas;
-- A row for each persona, with each dimension's sentences as one text.
CREATE VIEW personas AS
SELECT p.persona_set, p.persona, p.age, p.gender, p.country,
       json_extract(p.attributes, '$.religion') AS religion,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'personality') AS personality,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'experience') AS experience,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'hobbies') AS hobbies,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'special_skills') AS special_skills,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'living_environment') AS living_environment,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'habits') AS habits,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'cultural_background') AS cultural_background,
       group_concat(s.text, ' ') FILTER (WHERE s.dimension = 'external_features') AS external_features,
       p.attributes
FROM persona_profiles AS p
LEFT JOIN persona_sentences AS s USING (persona_set, persona)
GROUP BY p.persona_set, p.persona;
