-- The size of a corpus, and who is in it. A person's answers count once in each of their dialogues.
-- Example: CALL corpus_summary('sample');
CREATE COMMAND corpus_summary(corpus) AS $$
CALL assert((SELECT count(*) FROM corpora WHERE name = :corpus), format('no corpus %Q', :corpus));
WITH talk AS (
    SELECT count(DISTINCT dialogue) AS dialogues, count(DISTINCT speaker) AS speakers,
           count(*) AS turns, sum(word_count(text)) AS words
    FROM utterances WHERE corpus = :corpus
), people AS (
    SELECT round(avg(age), 1) AS mean_age, round(avg(gender = 'female'), 2) AS share_female,
           round(avg(affect), 1) AS mean_affect
    FROM participants WHERE corpus = :corpus
)
SELECT talk.*, round(1.0 * words / turns, 1) AS words_per_turn, people.* FROM talk, people;
$$;
