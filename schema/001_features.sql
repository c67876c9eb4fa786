-- Lexica, and the features computed from them.
--
-- A `version` is random because a counter would repeat after a rollback. Triggers write it, so that
-- a change made by any program is seen. INSERT OR REPLACE skips delete triggers, so each insert
-- trigger does the whole job.

-- A named set of weighted terms.
CREATE TABLE lexica (
    name TEXT PRIMARY KEY NOT NULL,
    -- 'weighted' scores as DLATK does, 'dictionary' as LIWC does.
    kind TEXT NOT NULL DEFAULT 'weighted' CHECK (kind IN ('weighted', 'dictionary')),
    -- A built-in lexicon's terms are in the program; rows in lexicon_terms override them.
    built_in INTEGER NOT NULL DEFAULT 0,
    -- The corpus whose default topics these are.
    topics_of TEXT UNIQUE REFERENCES corpora ON DELETE CASCADE ON UPDATE CASCADE,
    recipe TEXT,
    complete INTEGER NOT NULL DEFAULT 1,
    version INTEGER NOT NULL DEFAULT (random())
);

-- A term's weight in a category. The term `_intercept` holds the category's intercept.
CREATE TABLE lexicon_terms (
    lexicon TEXT NOT NULL REFERENCES lexica ON DELETE CASCADE ON UPDATE CASCADE
        DEFERRABLE INITIALLY DEFERRED,
    term TEXT NOT NULL,
    category TEXT NOT NULL,
    weight REAL NOT NULL DEFAULT 1 CHECK (typeof(weight) IN ('real', 'integer')),
    PRIMARY KEY (lexicon, term, category)
) WITHOUT ROWID;

CREATE TRIGGER term_added AFTER INSERT ON lexicon_terms BEGIN
    UPDATE lexica SET version = random() WHERE name = new.lexicon;
END;
CREATE TRIGGER term_changed AFTER UPDATE ON lexicon_terms BEGIN
    UPDATE lexica SET version = random() WHERE name IN (old.lexicon, new.lexicon);
END;
CREATE TRIGGER term_removed AFTER DELETE ON lexicon_terms BEGIN
    UPDATE lexica SET version = random() WHERE name = old.lexicon;
END;
CREATE TRIGGER lexicon_changed AFTER UPDATE OF name, kind, built_in ON lexica BEGIN
    UPDATE lexica SET version = random() WHERE name = new.name;
END;

INSERT INTO lexica (name, built_in) VALUES
    ('pavlick_formality', 1), ('vader_affect', 1), ('filler_words', 1), ('polite_words', 1);

-- How each feature is measured. The rowid gives the order in which features are shown.
CREATE TABLE feature_definitions (
    feature TEXT PRIMARY KEY NOT NULL COLLATE NOCASE,
    -- See docs/features.md.
    measure TEXT NOT NULL CHECK (measure IN (
        'length', 'pooled', 'sign', 'rating', 'vector', 'expression', 'classifier',
        'questions', 'backchannels', 'lexical_diversity', 'repetition')),
    -- A vector with no lexicon uses topics fitted on the human corpus.
    lexicon TEXT,
    -- Of the lexicon, or the label of the classifier.
    category TEXT,
    expression TEXT,
    model TEXT
);

INSERT INTO feature_definitions (feature, measure, lexicon, category) VALUES
    ('length', 'length', NULL, NULL),
    ('formality', 'rating', 'pavlick_formality', 'formality'),
    ('age', 'pooled', 'age_gender', 'age'),
    ('gender', 'sign', 'age_gender', 'gender'),
    ('affect', 'pooled', 'vader_affect', 'affect'),
    ('topic', 'vector', NULL, NULL),
    ('questions', 'questions', NULL, NULL),
    ('backchannels', 'backchannels', NULL, NULL),
    ('fillers', 'pooled', 'filler_words', 'filler'),
    ('politeness', 'pooled', 'polite_words', 'polite'),
    ('lexical_diversity', 'lexical_diversity', NULL, NULL),
    ('repetition', 'repetition', NULL, NULL);

-- How each feature is measured in each corpus. A stored value counts only if it has this stamp.
CREATE VIEW feature_bindings AS
SELECT c.name AS corpus, d.feature, d.rowid AS rank, l.name AS lexicon,
       d.measure || ' ' || coalesce(l.version, '') || ' ' || coalesce(d.category, '') || ' '
           || coalesce(d.expression, '') || coalesce(d.model, '') AS stamp
FROM corpora AS c
JOIN feature_definitions AS d
LEFT JOIN lexica AS l ON l.name = d.lexicon
    OR (d.measure = 'vector' AND d.lexicon IS NULL AND l.topics_of = coalesce(
        (SELECT name FROM corpora WHERE name = c.source), c.name))
WHERE d.lexicon IS NULL OR l.name IS NOT NULL;

-- Stored scores. Read them through `features`, which leaves out stale ones.
CREATE TABLE feature_values (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    speaker TEXT NOT NULL,
    feature TEXT NOT NULL,
    stamp TEXT NOT NULL,
    value,
    PRIMARY KEY (corpus, dialogue, speaker, feature),
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
);

-- The dialogues whose stored scores are whole, so that reading a feature need not check each score.
CREATE TABLE scored_dialogues (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    -- Stands for the stamps that the features had then.
    stamps TEXT NOT NULL,
    PRIMARY KEY (corpus, dialogue),
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
) WITHOUT ROWID;

CREATE TRIGGER value_removed AFTER DELETE ON feature_values BEGIN
    DELETE FROM scored_dialogues WHERE corpus = old.corpus AND dialogue = old.dialogue;
END;
CREATE TRIGGER participant_added AFTER INSERT ON participants BEGIN
    DELETE FROM scored_dialogues WHERE corpus = new.corpus AND dialogue = new.dialogue;
END;
CREATE TRIGGER participant_renamed AFTER UPDATE OF corpus, dialogue, speaker ON participants BEGIN
    DELETE FROM scored_dialogues WHERE corpus = new.corpus AND dialogue = new.dialogue;
END;

CREATE TRIGGER turn_added AFTER INSERT ON utterances BEGIN
    DELETE FROM scores WHERE corpus = new.corpus AND dialogue = new.dialogue;
    DELETE FROM preferences WHERE dialogue = new.dialogue AND judge <> 'people'
        AND (corpus = new.corpus OR against = new.corpus);
    DELETE FROM feature_values WHERE corpus = new.corpus AND dialogue = new.dialogue;
    INSERT INTO participants (corpus, dialogue, speaker)
    VALUES (new.corpus, new.dialogue, new.speaker) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER turn_changed AFTER UPDATE ON utterances BEGIN
    DELETE FROM feature_values WHERE corpus = old.corpus AND dialogue = old.dialogue;
    DELETE FROM feature_values WHERE corpus = new.corpus AND dialogue = new.dialogue;
END;
CREATE TRIGGER speaker_changed AFTER UPDATE OF speaker ON utterances BEGIN
    INSERT INTO participants (corpus, dialogue, speaker)
    VALUES (new.corpus, new.dialogue, new.speaker) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER turn_removed AFTER DELETE ON utterances BEGIN
    DELETE FROM scores WHERE corpus = old.corpus AND dialogue = old.dialogue;
    DELETE FROM preferences WHERE dialogue = old.dialogue AND judge <> 'people'
        AND (corpus = old.corpus OR against = old.corpus);
    DELETE FROM feature_values WHERE corpus = old.corpus AND dialogue = old.dialogue;
END;

-- A feature of one speaker in one dialogue.
-- colloq computes what is missing or stale before it reads this; other programs see NULL there.
-- speaker_features has a column for each definition, so the program writes that view.
CREATE VIEW features AS
SELECT p.corpus, p.dialogue, p.speaker, b.feature, v.value, b.lexicon
FROM feature_bindings AS b
JOIN participants AS p ON p.corpus = b.corpus
LEFT JOIN feature_values AS v
    ON (v.corpus, v.dialogue, v.speaker, v.feature, v.stamp)
     = (p.corpus, p.dialogue, p.speaker, b.feature, b.stamp);
