-- Each speaker's share of the talk in each dialogue, and the gaps and overlaps before their turns.
-- A gap is the time from the end of all earlier turns to a turn that follows another speaker, in
-- seconds. It is negative for an overlap. Columns of time are NULL where turns have no times.
-- Example: CALL measure_turn_taking('sample');
CREATE COMMAND measure_turn_taking(corpus) AS $$
CALL assert((SELECT count(*) FROM corpora WHERE name = :corpus), format('no corpus %Q', :corpus));
WITH turns AS (
    SELECT dialogue, speaker, role, word_count(text) AS words, end_seconds - start_seconds AS seconds,
           iif(speaker <> lag(speaker) OVER earlier, start_seconds - max(end_seconds) OVER earlier, NULL) AS gap
    FROM utterances WHERE corpus = :corpus
    WINDOW earlier AS (PARTITION BY dialogue ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT dialogue, speaker, min(role) AS role, count(*) AS turns, sum(words) AS words,
       1.0 * sum(words) / sum(sum(words)) OVER (PARTITION BY dialogue) AS word_share,
       sum(seconds) AS seconds,
       sum(seconds) / sum(sum(seconds)) OVER (PARTITION BY dialogue) AS time_share,
       avg(gap) AS mean_gap, median(gap) AS median_gap, sum(gap < 0) AS overlaps,
       sum(max(min(-gap, seconds), 0.0)) AS overlap_seconds
FROM turns GROUP BY dialogue, speaker;
$$;
