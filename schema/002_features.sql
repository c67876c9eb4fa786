-- The further inputs of features: what an expression reads, and the turns behind fitted topics.

-- What a feature's expression read when colloq last checked, which it does before it reads features.
CREATE TABLE feature_inputs (
    feature TEXT PRIMARY KEY NOT NULL COLLATE NOCASE,
    -- A hash of the tables, views, lexica and BM25 collections. Empty if it reads none.
    fingerprint TEXT NOT NULL
) WITHOUT ROWID;

-- For default topics: the corpus's version in collection_versions when they were fitted.
ALTER TABLE lexica ADD COLUMN corpus_version INTEGER;

UPDATE lexica SET corpus_version = (SELECT version FROM collection_versions WHERE name = topics_of);

DROP VIEW feature_bindings;

-- The versions of the lexica that an expression names are in its stamp as well as in its
-- fingerprint, so that other programs see NULL as soon as one changes.
CREATE VIEW feature_bindings AS
SELECT c.name AS corpus, d.feature, d.rowid AS rank, l.name AS lexicon,
       d.measure || ' ' || coalesce(l.version, '') || ' ' || coalesce(d.category, '') || ' '
           || coalesce(d.expression, '') || coalesce(d.model, '')
           || CASE WHEN d.measure <> 'expression' THEN '' ELSE
               coalesce((SELECT fingerprint FROM feature_inputs AS i WHERE i.feature = d.feature), '')
               || coalesce((SELECT sum(version % 1000000000000) FROM lexica AS named
                            WHERE instr(d.expression, quote(named.name))), '') END AS stamp
FROM corpora AS c
JOIN feature_definitions AS d
LEFT JOIN lexica AS l ON l.name = d.lexicon
    OR (d.measure = 'vector' AND d.lexicon IS NULL
        AND l.topics_of = coalesce((SELECT name FROM corpora WHERE name = c.source), c.name)
        AND coalesce(l.corpus_version = (SELECT version FROM collection_versions WHERE name = l.topics_of), 1))
WHERE d.lexicon IS NULL OR l.name IS NOT NULL;

-- A persona is a BM25 document even if it has no sentence.
CREATE TRIGGER persona_document_added AFTER INSERT ON persona_profiles BEGIN
    UPDATE collection_versions SET version = random() WHERE name = new.persona_set;
END;
CREATE TRIGGER persona_document_renamed AFTER UPDATE OF persona_set, persona ON persona_profiles BEGIN
    UPDATE collection_versions SET version = random() WHERE name IN (old.persona_set, new.persona_set);
END;
CREATE TRIGGER persona_document_removed AFTER DELETE ON persona_profiles BEGIN
    UPDATE collection_versions SET version = random() WHERE name = old.persona_set;
END;
