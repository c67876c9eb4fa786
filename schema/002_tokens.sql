-- Tokens of every script, and terms that are several tokens.

-- 1 if a weighted lexicon's terms are tokenized as text is, so that `:)))` matches as a phrase. 0 if each is a token already, as in DLATK.
ALTER TABLE lexica ADD COLUMN splits_terms INTEGER NOT NULL DEFAULT 0 CHECK (splits_terms IN (0, 1));

CREATE TRIGGER lexicon_splitting_changed AFTER UPDATE OF splits_terms ON lexica BEGIN
    UPDATE lexica SET version = random() WHERE name = new.name;
END;

-- Format 1 had other tokens for text with an HTML entity or a character outside ASCII.
CREATE TEMP TABLE retokenized_dialogues AS
SELECT DISTINCT corpus, dialogue FROM utterances
WHERE length(CAST(text AS BLOB)) > length(text) OR text GLOB '*&*;*';

DELETE FROM feature_values
WHERE (corpus, dialogue) IN (SELECT corpus, dialogue FROM retokenized_dialogues)
    AND feature NOT IN (SELECT feature FROM feature_definitions WHERE measure = 'classifier');
UPDATE lexica SET corpus_version = 0 WHERE topics_of IN (SELECT corpus FROM retokenized_dialogues);

DROP TABLE retokenized_dialogues;

-- A dictionary's denominator now includes the emoticons that it matches.
UPDATE lexica SET version = random()
WHERE kind = 'dictionary'
    AND EXISTS (SELECT 1 FROM lexicon_terms WHERE lexicon = lexica.name AND term NOT GLOB '*[0-9A-Za-z]*');
