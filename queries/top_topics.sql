-- The topics that a corpus uses most, each with the words that stand for it there.
-- It takes the lexicon of the feature `topic` unless another is named, such as 'empath', and counts
-- single words only.
-- Example: CALL top_topics('sample', count => 5);
CREATE COMMAND top_topics(corpus, count DEFAULT 10, words DEFAULT 8, lexicon DEFAULT NULL) AS $$
CALL assert((SELECT count(*) FROM corpora WHERE name = :corpus), format('no corpus %Q', :corpus));
CALL assert((SELECT :lexicon IS NULL OR EXISTS (SELECT 1 FROM lexicon_terms WHERE lexicon = :lexicon)),
            format('no imported or trained lexicon %Q', :lexicon));
CALL assert((SELECT CASE WHEN :lexicon NOT NULL THEN 1 ELSE EXISTS (
                 SELECT 1 FROM features WHERE corpus = :corpus AND feature = 'topic' AND lexicon NOT NULL) END),
            format('the feature topic has no lexicon in %Q; name one', :corpus));
WITH terms AS MATERIALIZED (
    SELECT term, category, weight FROM lexicon_terms WHERE lexicon = :lexicon
    UNION ALL SELECT term, category, weight FROM topic_terms(iif(:lexicon IS NULL, :corpus, NULL))
), vocabulary AS MATERIALIZED (
    SELECT token AS term, count(*) AS uses, 1.0 * count(*) / sum(count(*)) OVER () AS frequency
    FROM utterances, tokens(utterances.text) WHERE corpus = :corpus GROUP BY token
), ranked AS (
    -- The square root keeps common words from heading every topic.
    SELECT category, term, weight * frequency AS part,
           row_number() OVER (PARTITION BY category ORDER BY weight * sqrt(uses) DESC, term) AS rank
    FROM vocabulary JOIN terms USING (term)
)
SELECT category AS topic, sum(part) AS score,
       group_concat(term, ', ' ORDER BY rank) FILTER (WHERE rank <= CAST(:words AS INTEGER)) AS words
FROM ranked GROUP BY category ORDER BY score DESC, topic LIMIT :count;
$$;
