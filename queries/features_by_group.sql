-- Each feature by gender, by decade of age, by affect, or by any other survey column.
-- Someone who is in several dialogues counts once in a group, with their mean.
-- Example: CALL features_by_group('sample', 'age');
CREATE COMMAND features_by_group(corpus, attribute DEFAULT 'gender') AS $$
CALL assert((SELECT count(*) FROM corpora WHERE name = :corpus), format('no corpus %Q', :corpus));
CALL assert((SELECT :attribute IN ('age', 'gender', 'affect') OR count(meta ->> :attribute)
             FROM participants WHERE corpus = :corpus), format('no survey column %Q; list_attributes shows all', :attribute));
WITH people AS (
    SELECT feature, avg(value) AS value,
           CASE :attribute WHEN 'age' THEN CAST(age / 10 AS INTEGER) * 10 WHEN 'gender' THEN gender
                WHEN 'affect' THEN affect ELSE meta ->> :attribute END AS answer
    FROM features JOIN participants USING (corpus, dialogue, speaker)
    WHERE corpus = :corpus AND typeof(value) IN ('real', 'integer')
    GROUP BY feature, answer, speaker
)
SELECT feature, iif(:attribute = 'age', answer || 's', answer) AS "group",
       count(*) AS people, avg(value) AS mean, stddev(value) AS sd
FROM people GROUP BY feature, answer ORDER BY feature, answer NULLS LAST;
$$;
