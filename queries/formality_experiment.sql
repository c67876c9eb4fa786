-- The DiverseDialogue paper's Table 3: its three prompts for formality, with all else the same.
-- The paper ran 100 dialogues of 64 turns.
-- Example: CALL formality_experiment('sample', dialogues => 1, turns => 2, max_tokens => 12);
CREATE COMMAND formality_experiment(
    source, name DEFAULT 'formality', model DEFAULT NULL, dialogues DEFAULT 16, turns DEFAULT 16,
    max_tokens DEFAULT NULL, seed DEFAULT 0, concurrency DEFAULT NULL, token_budget DEFAULT NULL, dry_run DEFAULT false
) AS $$
CALL optimize_prompt(:name, source => :source, slots => 'formality', features => 'formality',
    level => 'turn', proposals => 0, confirm => false, protocol => 'paper',
    model => :model, dialogues => :dialogues, turns => :turns, max_tokens => :max_tokens, seed => :seed,
    concurrency => :concurrency, token_budget => :token_budget, dry_run => :dry_run);
CALL return_if(:dry_run);

SELECT CASE WHEN wording = '' THEN 'A' WHEN wording LIKE '%informal%' THEN 'B'
            WHEN wording LIKE '%normal person%' THEN 'C' END AS prompt,
       wording,
       errors ->> '$.formality.human_mean' AS human_mean,
       errors ->> '$.formality.simulated_mean' AS simulated_mean,
       score AS error_of_average
FROM (SELECT slots ->> 'formality' AS wording, * FROM prompt_trials WHERE prompt = :name)
ORDER BY 1;
$$;
