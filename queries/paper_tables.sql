-- DiverseDialogue's Tables 4 to 6: length and formality over turns, the other features over speakers.
-- Example: CALL paper_tables('sample', 'sample');
CREATE COMMAND paper_tables(human, simulated) AS $$
CALL compare(:human, :simulated, level => 'turn', features => 'length, formality');
SELECT 4 AS paper_table, feature, human_mean, simulated_mean, human_sd, simulated_sd, error_of_average
FROM last_result;

CALL compare(:human, :simulated, level => 'speaker');
SELECT iif(feature = 'topic', 6, 5) AS paper_table, feature, human_mean, simulated_mean,
       human_sd, simulated_sd, average_error, error_of_average, error_of_dispersion
FROM last_result WHERE feature IN ('age', 'gender', 'affect', 'topic');
$$;
