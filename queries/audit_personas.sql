-- A persona set's coverage of the dimensions, distance from a distribution, duplicates, contradictions,
-- and what was removed on the way to it, by kind.
-- Example: CALL import_personas('few', (SELECT 'I am 30. I love chess.' AS text)); CALL audit_personas('few');
CREATE COMMAND audit_personas(personas, distribution DEFAULT 'world_adults', nli_model DEFAULT NULL) AS $$
CALL find_contradictions(:personas, :nli_model);
DROP TABLE IF EXISTS temp.audit_contradictions;
CREATE TEMP TABLE audit_contradictions AS SELECT persona, kind FROM last_result;
CALL distribution_distance(:personas, :distribution);

WITH RECURSIVE
lineage(name) AS (
    SELECT :personas
    UNION SELECT source.value FROM lineage JOIN persona_sets USING (name), json_each(sources) AS source),
dimensions(rank, dimension) AS (VALUES
    (1, 'personality'), (2, 'experience'), (3, 'hobbies'), (4, 'special_skills'),
    (5, 'living_environment'), (6, 'habits'), (7, 'cultural_background'), (8, 'external_features')),
said AS (SELECT persona, dimension, lower(text) AS text FROM persona_sentences WHERE persona_set = :personas),
whole AS (SELECT group_concat(text, ' ' ORDER BY text) AS text FROM said GROUP BY persona),
size(personas) AS (SELECT count(*) FROM persona_profiles WHERE persona_set = :personas),
verdicts AS (SELECT verdict, coalesce(kind, 'other') AS kind FROM bias_verdicts WHERE persona_set IN lineage),
audit(part, rank, section, item, count, value) AS (
    SELECT 1, rank, 'coverage', dimension, count(DISTINCT persona), 1.0 * count(DISTINCT persona) / personas
    FROM size, dimensions LEFT JOIN said USING (dimension) GROUP BY rank
    UNION ALL
    SELECT 2, rowid, 'distance', attribute, known, total_variation FROM last_result
    UNION ALL
    SELECT 3, 1, 'duplicates', 'personas', count(*) - count(DISTINCT text), 1 - 1.0 * count(DISTINCT text) / count(*)
    FROM whole
    UNION ALL
    SELECT 3, 2, 'duplicates', 'sentences', count(*) - count(DISTINCT text), 1 - 1.0 * count(DISTINCT text) / count(*)
    FROM said
    UNION ALL
    SELECT 4, 0, 'contradictions', 'any', count(DISTINCT persona), 1.0 * count(DISTINCT persona) / (SELECT personas FROM size)
    FROM audit_contradictions
    UNION ALL
    SELECT 4, 1, 'contradictions', kind, count(DISTINCT persona), 1.0 * count(DISTINCT persona) / personas
    FROM size, audit_contradictions GROUP BY kind
    UNION ALL
    SELECT 5 + (verdict = 'undecided'), -count(*), verdict, kind, count(*), 1.0 * count(*) / (SELECT count(*) FROM verdicts)
    FROM verdicts WHERE verdict <> 'kept' GROUP BY verdict, kind)
SELECT section, item, count, round(value, 4) AS value FROM audit ORDER BY part, rank, item;
$$;
