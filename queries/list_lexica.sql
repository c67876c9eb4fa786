-- Every lexicon, with its size and the features that it measures.
-- A built-in one has its terms in the program, so they are not counted.
-- Example: CALL list_lexica();
CREATE COMMAND list_lexica() AS $$
SELECT name, kind, built_in, categories, terms,
       (SELECT group_concat(feature, ', ') FROM feature_definitions WHERE lexicon = name) AS features
FROM lexica LEFT JOIN (
    SELECT lexicon AS name, count(DISTINCT category) AS categories,
           count(DISTINCT nullif(term, '_intercept')) AS terms
    FROM lexicon_terms GROUP BY lexicon
) USING (name)
ORDER BY built_in, name;
$$;
