-- How turns change as dialogues go on: their length and a lexicon's score, in steps of position.
-- Example: CALL drift('sample', step => 4);
CREATE COMMAND drift(corpus, step DEFAULT 4, lexicon DEFAULT 'vader_affect', category DEFAULT 'affect') AS $$
CALL assert((SELECT count(*) FROM corpora WHERE name = :corpus), format('no corpus %Q', :corpus));
CALL assert(CAST(:step AS INTEGER) >= 1, 'the step must be 1 or more');
SELECT min(position) AS first_turn, max(position) AS last_turn,
       count(DISTINCT dialogue) AS dialogues, count(*) AS turns,
       avg(word_count(text)) AS length, stddev(word_count(text)) AS length_sd,
       avg(instr(text, '?') > 0) AS with_question_mark,
       lexicon_pooled(:lexicon, :category, text) AS score
FROM utterances WHERE corpus = :corpus
GROUP BY (position - 1) / CAST(:step AS INTEGER) ORDER BY first_turn;
$$;
