-- Whom a bot fails: a judged corpus's scores by age, gender, scenario and the users' other
-- attributes, lowest first and with 95% intervals; then the worst dialogues.
-- With no attribute named, it takes each one that has from 2 to 12 values, some of them shared.
-- Example: INSERT INTO judgings VALUES ('sample', 'empathy', 'example', 'dialogue', NULL, ''); INSERT INTO scores SELECT corpus, dialogue, NULL, 'empathy', 1 + rowid % 5, NULL FROM dialogues WHERE corpus = 'sample'; CALL scores_by_group('sample');
CREATE COMMAND scores_by_group(corpus, attribute DEFAULT NULL, rubric DEFAULT NULL, worst DEFAULT 5) AS $$
CALL assert((SELECT count(*) FROM scores WHERE corpus = :corpus AND rubric = coalesce(:rubric, rubric)),
            format('''%s'' has no %sscores; CALL judge first', :corpus, :rubric || ' '));
CALL assert((SELECT :attribute IS NULL OR lower(:attribute) IN ('age', 'gender', 'scenario') OR EXISTS (
                 SELECT 1 FROM participants, json_each(meta) WHERE corpus = :corpus AND lower(key) = lower(:attribute))),
            format('nobody in ''%s'' has the attribute ''%s''', :corpus, :attribute));

WITH users AS MATERIALIZED (
    SELECT p.*, d.end_reason, d.meta ->> '$.scenario.name' AS scenario
    FROM participants p JOIN dialogues d USING (corpus, dialogue)
    WHERE corpus = :corpus AND speaker != 'assistant' AND NOT EXISTS (
        SELECT 1 FROM utterances u
        WHERE (u.corpus, u.dialogue, u.speaker, u.role) = (p.corpus, p.dialogue, p.speaker, 'assistant'))
), traits AS MATERIALIZED (
    SELECT dialogue, speaker, end_reason, 'age' AS attribute,
           CASE WHEN age < 18 THEN 'under 18' WHEN age < 30 THEN '18-29' WHEN age < 45 THEN '30-44'
                WHEN age < 65 THEN '45-64' WHEN age < 150 THEN '65 and over' ELSE age END AS value
    FROM users
    UNION ALL SELECT dialogue, speaker, end_reason, 'gender', gender FROM users
    UNION ALL SELECT dialogue, speaker, end_reason, 'scenario', scenario FROM users
    UNION ALL SELECT dialogue, speaker, end_reason, key, atom FROM users, json_each(users.meta)
              WHERE key NOT IN ('age', 'gender', 'scenario')
), shown AS (
    SELECT attribute FROM traits GROUP BY attribute
    HAVING CASE WHEN :attribute NOT NULL THEN lower(attribute) = lower(:attribute)
                WHEN attribute IN ('age', 'gender', 'scenario') THEN count(value) > 0
                ELSE count(DISTINCT value) BETWEEN 2 AND min(12, count(DISTINCT speaker) - 1) END
), members AS (
    SELECT dialogue, speaker, end_reason, attribute, coalesce(value, 'unknown') AS value
    FROM traits WHERE attribute IN shown
    UNION ALL SELECT dialogue, speaker, end_reason, 'all', 'all' FROM users
), people AS (
    -- One user's dialogues are not independent, so each user counts once.
    SELECT rubric, attribute, value, avg(score) AS score, count(score) AS dialogues,
           count(*) FILTER (WHERE end_reason = 'target_error') AS failures, count(*) - count(score) AS unjudged
    FROM members JOIN dialogue_scores s USING (dialogue)
    WHERE s.corpus = :corpus AND rubric = coalesce(:rubric, rubric)
    GROUP BY rubric, attribute, value, speaker
)
SELECT rubric, attribute, value, count(score) AS users, sum(dialogues) AS dialogues, avg(score) AS mean,
       mean_low(score, 1, 5) AS low, mean_high(score, 1, 5) AS high,
       sum(failures) AS failures, sum(unjudged) AS unjudged
FROM people GROUP BY rubric, attribute, value ORDER BY rubric, attribute != 'all', attribute, mean, value;

WITH ranked AS (
    SELECT *, row_number() OVER (PARTITION BY rubric ORDER BY score, dialogue) AS place
    FROM dialogue_scores WHERE corpus = :corpus AND rubric = coalesce(:rubric, rubric) AND score NOT NULL
)
SELECT rubric, dialogue, score, end_reason, d.meta ->> '$.scenario.name' AS scenario,
       (SELECT group_concat(coalesce(role, speaker) || ': ' || text, char(10) ORDER BY position)
        FROM utterances u WHERE (u.corpus, u.dialogue) = (d.corpus, d.dialogue)) AS conversation
FROM ranked JOIN dialogues d USING (corpus, dialogue) WHERE place <= :worst + 0 ORDER BY rubric, place;
$$;
