-- Personas, the verdicts on their sentences, and the populations that they are drawn from.

-- A row for each persona set.
CREATE TABLE persona_sets (
    name TEXT PRIMARY KEY NOT NULL,
    -- JSON: everything that decided the content. See src/store/job.rs.
    recipe TEXT,
    -- 0 while the run that makes it is unfinished.
    complete INTEGER NOT NULL DEFAULT 1,
    -- JSON: the names of the sets that it was made from.
    sources TEXT NOT NULL DEFAULT '[]'
);

-- What is known of a persona besides its sentences. The rowid keeps the order of the source.
CREATE TABLE persona_profiles (
    persona_set TEXT NOT NULL REFERENCES persona_sets ON DELETE CASCADE ON UPDATE CASCADE,
    persona TEXT NOT NULL,
    age INTEGER,
    gender TEXT,
    country TEXT,
    -- JSON: religion, language, area, race, and whatever a file or a distribution adds.
    attributes TEXT,
    PRIMARY KEY (persona_set, persona)
);

-- What is in each set now.
CREATE TABLE persona_sentences (
    persona_set TEXT NOT NULL,
    persona TEXT NOT NULL,
    dimension TEXT NOT NULL CHECK (dimension IN (
        'personality', 'experience', 'hobbies', 'special_skills', 'living_environment', 'habits',
        'cultural_background', 'external_features')),
    text TEXT NOT NULL,
    -- 'imported', 'generated', 'filled', 'resampled' or 'reworded'.
    origin TEXT NOT NULL DEFAULT 'imported',
    -- For a filled sentence: the persona that it came from.
    donor TEXT,
    FOREIGN KEY (persona_set, persona) REFERENCES persona_profiles ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX sentences_of_persona ON persona_sentences (persona_set, persona);

-- A row for each persona, with each dimension's sentences as one text.
CREATE VIEW personas AS
SELECT p.persona_set, p.persona, p.age, p.gender, p.country,
       p.attributes ->> 'religion' AS religion,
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

-- Phase 1 of a generated persona. It is not judged, so it does not pass on to later sets.
CREATE TABLE character_descriptions (
    persona_set TEXT NOT NULL,
    persona TEXT NOT NULL,
    motivation TEXT,
    ability TEXT,
    desire TEXT,
    description TEXT,
    PRIMARY KEY (persona_set, persona),
    FOREIGN KEY (persona_set, persona) REFERENCES persona_profiles ON DELETE CASCADE ON UPDATE CASCADE
);

-- Why each sentence that `debias` read stayed or went. `persona_set` is the set that it made.
CREATE TABLE bias_verdicts (
    persona_set TEXT NOT NULL,
    persona TEXT NOT NULL,
    text TEXT NOT NULL,
    verdict TEXT NOT NULL CHECK (verdict IN ('kept', 'removed', 'undecided')),
    -- Who had the last word: 'judge', 'second_look' or 'user'.
    stage TEXT NOT NULL,
    -- The log-odds of bias, from a local judge.
    score REAL,
    reason TEXT NOT NULL,
    -- For a sentence that was not kept: gender, race, ..., or 'other'.
    kind TEXT,
    dimension TEXT NOT NULL,
    origin TEXT NOT NULL,
    FOREIGN KEY (persona_set, persona) REFERENCES persona_profiles ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX verdicts_of_persona ON bias_verdicts (persona_set, persona);

-- The user's own verdicts. Every later `debias` follows them, and does not ask the judge.
CREATE TABLE bias_overrules (
    text TEXT PRIMARY KEY NOT NULL,
    verdict TEXT NOT NULL CHECK (verdict IN ('kept', 'removed', 'undecided'))
);

CREATE TRIGGER verdict_overruled AFTER UPDATE OF verdict ON bias_verdicts
WHEN new.verdict <> old.verdict BEGIN
    INSERT OR REPLACE INTO bias_overrules VALUES (new.text, new.verdict);
    UPDATE bias_verdicts SET stage = 'user', reason = 'the user overruled the judge'
    WHERE rowid = new.rowid;
    DELETE FROM persona_sentences
    WHERE (persona_set, persona, dimension, text) = (new.persona_set, new.persona, new.dimension, new.text);
    INSERT INTO persona_sentences (persona_set, persona, dimension, text, origin)
    SELECT new.persona_set, new.persona, new.dimension, new.text, new.origin WHERE new.verdict = 'kept';
END;

-- A sentence that is near one of these gets a second look. Add your own to the built-in rows.
CREATE TABLE bias_expressions (
    expression TEXT NOT NULL,
    kind TEXT
);

-- For each dimension that `fill_personas` found empty: the nearest donor, and whether it gave.
CREATE TABLE persona_donors (
    persona_set TEXT NOT NULL,
    persona TEXT NOT NULL,
    dimension TEXT NOT NULL,
    donor TEXT,
    similarity REAL,
    -- The donor's BM25 score, as a share of the best that any other persona gets, or of a full match.
    bm25 REAL,
    -- 'filled', 'no donor' or 'below theta'.
    outcome TEXT NOT NULL,
    PRIMARY KEY (persona_set, persona, dimension),
    FOREIGN KEY (persona_set, persona) REFERENCES persona_profiles ON DELETE CASCADE ON UPDATE CASCADE
) WITHOUT ROWID;

-- Populations to draw from. A new database starts with 'world_adults' and 'us_adults'.
CREATE TABLE distributions (
    distribution TEXT NOT NULL,
    attribute TEXT NOT NULL,
    value TEXT NOT NULL,
    -- Relative to the other rows with this attribute and `given`.
    weight REAL NOT NULL DEFAULT 1 CHECK (typeof(weight) = 'real' AND weight >= 0),
    -- Whom the row is for, such as 'country=India; gender=female'. NULL is everyone else.
    given TEXT
);

-- A BM25 index is kept for as long as its collection has the same version here.
CREATE TABLE collection_versions (
    name TEXT PRIMARY KEY NOT NULL,
    version INTEGER NOT NULL DEFAULT (random())
) WITHOUT ROWID;

INSERT INTO collection_versions (name) VALUES ('bias_expressions');

CREATE TRIGGER corpus_made AFTER INSERT ON corpora BEGIN
    DELETE FROM collection_versions WHERE name = new.name;
    INSERT INTO collection_versions (name) VALUES (new.name);
END;
CREATE TRIGGER corpus_renamed AFTER UPDATE OF name ON corpora BEGIN
    DELETE FROM collection_versions WHERE name = new.name;
    INSERT INTO collection_versions (name) VALUES (new.name);
END;
CREATE TRIGGER persona_set_made AFTER INSERT ON persona_sets BEGIN
    DELETE FROM collection_versions WHERE name = new.name;
    INSERT INTO collection_versions (name) VALUES (new.name);
END;
CREATE TRIGGER persona_set_renamed AFTER UPDATE OF name ON persona_sets BEGIN
    DELETE FROM collection_versions WHERE name = new.name;
    INSERT INTO collection_versions (name) VALUES (new.name);
END;
CREATE TRIGGER turn_text_added AFTER INSERT ON utterances BEGIN
    UPDATE collection_versions SET version = random() WHERE name = new.corpus;
END;
CREATE TRIGGER turn_text_changed AFTER UPDATE ON utterances BEGIN
    UPDATE collection_versions SET version = random() WHERE name IN (old.corpus, new.corpus);
END;
CREATE TRIGGER turn_text_removed AFTER DELETE ON utterances BEGIN
    UPDATE collection_versions SET version = random() WHERE name = old.corpus;
END;
CREATE TRIGGER sentence_added AFTER INSERT ON persona_sentences BEGIN
    UPDATE collection_versions SET version = random() WHERE name = new.persona_set;
END;
CREATE TRIGGER sentence_changed AFTER UPDATE ON persona_sentences BEGIN
    UPDATE collection_versions SET version = random() WHERE name IN (old.persona_set, new.persona_set);
END;
CREATE TRIGGER sentence_removed AFTER DELETE ON persona_sentences BEGIN
    UPDATE collection_versions SET version = random() WHERE name = old.persona_set;
END;
CREATE TRIGGER expression_added AFTER INSERT ON bias_expressions BEGIN
    UPDATE collection_versions SET version = random() WHERE name = 'bias_expressions';
END;
CREATE TRIGGER expression_changed AFTER UPDATE ON bias_expressions BEGIN
    UPDATE collection_versions SET version = random() WHERE name = 'bias_expressions';
END;
CREATE TRIGGER expression_removed AFTER DELETE ON bias_expressions BEGIN
    UPDATE collection_versions SET version = random() WHERE name = 'bias_expressions';
END;
