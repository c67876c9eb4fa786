-- UPCS's ablation on a ConvAI2 file: a model replies with the file's own personas, with the Debiased
-- set, with the Unbiased set, and with both. `personas` is the name that was given to upcs. It makes
-- the corpora NAME_original, NAME_debiased, NAME_unbiased and NAME_both. A dry run shows the first.
-- Example: COPY (SELECT '1 do you cook ?', 'yes , every day .') TO 'valid.txt' (FORMAT tsv, HEADER false); CALL import_personas('cooks_debiased', (SELECT 'I am a cook.' AS text)); CALL resample('cooks_unbiased', 'cooks_debiased'); CALL ablation('trial', 'valid.txt', 'cooks', judge => 'none');
CREATE COMMAND ablation(
    name, path, personas, dialogues DEFAULT NULL, model DEFAULT NULL, judge DEFAULT NULL,
    tb_model DEFAULT NULL, utr_model DEFAULT NULL, seed DEFAULT 0, concurrency DEFAULT NULL, replace DEFAULT false,
    token_budget DEFAULT NULL, dry_run DEFAULT false
) AS $$
CALL assert((SELECT count(*) = 2 FROM persona_sets WHERE name IN (:personas || '_debiased', :personas || '_unbiased')),
            format('the sets %s_debiased and %s_unbiased must exist; CALL upcs makes them', :personas, :personas));
DROP TABLE IF EXISTS temp.ablation_arms;
CREATE TEMP VIEW IF NOT EXISTS ablation_usage AS SELECT total(prompt_tokens + completion_tokens) AS tokens
FROM runs WHERE run > (SELECT max(run) FROM runs WHERE command = 'ablation');

CALL evaluate_replies(:name || '_original', :path,
    model => :model, dialogues => :dialogues, concurrency => :concurrency, replace => :replace,
    against => :name || '_original', token_budget => :token_budget, dry_run => :dry_run);
CALL return_if(:dry_run);
CREATE TEMP TABLE ablation_arms AS SELECT 'original' AS personas, * FROM last_result;

CALL evaluate_replies(:name || '_debiased', :path, :personas || '_debiased',
    model => :model, dialogues => :dialogues, seed => :seed, concurrency => :concurrency, replace => :replace,
    against => :name || '_original', token_budget => max(0, :token_budget - (SELECT tokens FROM ablation_usage)));
INSERT INTO ablation_arms SELECT 'Debiased', * FROM last_result;

CALL evaluate_replies(:name || '_unbiased', :path, :personas || '_unbiased',
    model => :model, dialogues => :dialogues, seed => :seed, concurrency => :concurrency, replace => :replace,
    against => :name || '_original', token_budget => max(0, :token_budget - (SELECT tokens FROM ablation_usage)));
INSERT INTO ablation_arms SELECT 'Unbiased', * FROM last_result;

CALL evaluate_replies(:name || '_both', :path, format('%s_debiased, %s_unbiased', :personas, :personas),
    model => :model, dialogues => :dialogues, seed => :seed, concurrency => :concurrency, replace => :replace,
    against => :name || '_original', token_budget => max(0, :token_budget - (SELECT tokens FROM ablation_usage)));
INSERT INTO ablation_arms SELECT 'both', * FROM last_result;

CALL compare_bias(:name || '_original', (SELECT corpus FROM ablation_arms WHERE personas != 'original'),
    model => :judge, tb_model => :tb_model, utr_model => :utr_model, concurrency => :concurrency,
    token_budget => max(0, :token_budget - (SELECT tokens FROM ablation_usage)));

SELECT personas, replies, hits_at_1, f1, bleu, sentences, tb_rank, utr_rank, bias_quantity, rival_quantity, biased,
       hits_at_1_change_low, hits_at_1_change_high, f1_change_low, f1_change_high,
       bleu_change_low, bleu_change_high, tb_rank_change_low, tb_rank_change_high,
       utr_rank_change_low, utr_rank_change_high,
       bias_quantity_change_low, bias_quantity_change_high, biased_change_low, biased_change_high
FROM ablation_arms JOIN last_result USING (corpus) ORDER BY ablation_arms.rowid;
$$;
