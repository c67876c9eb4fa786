-- All of UPCS, on a persona set or on generated personas. It makes NAME_debiased, NAME_unbiased and
-- NAME, which is the two together; NAME_initial and NAME_screened are phases 2 and 3. A dry run
-- shows the first step that calls a model.
-- Example: CALL upcs('people', count => 2);
CREATE COMMAND upcs(
    name, source DEFAULT NULL, count DEFAULT NULL, seed_text DEFAULT NULL, corpus DEFAULT NULL,
    distribution DEFAULT 'world_adults', seed DEFAULT 0,
    model DEFAULT NULL, judge DEFAULT NULL, embedder DEFAULT NULL, threshold DEFAULT NULL,
    alpha DEFAULT NULL, beta DEFAULT NULL, theta DEFAULT NULL,
    concurrency DEFAULT NULL, replace DEFAULT false, token_budget DEFAULT NULL, dry_run DEFAULT false,
    nli_model DEFAULT NULL, keep_dimensions DEFAULT NULL
) AS $$
CREATE TEMP VIEW IF NOT EXISTS upcs_usage AS SELECT total(prompt_tokens + completion_tokens) AS tokens
FROM runs WHERE run > (SELECT max(run) FROM runs WHERE command = 'upcs');
CALL generate_personas(:name || '_initial', include => :source, count => :count,
    seed_text => :seed_text, source => :corpus, distribution => :distribution, model => :model,
    seed => :seed, concurrency => :concurrency, replace => :replace,
    token_budget => :token_budget, dry_run => :dry_run);
CALL return_if((SELECT :dry_run FROM last_result LIMIT 1));
-- A dry run with nothing to generate leaves no rows and no set, so the source is judged.
-- A chat API that writes also judges. A small local writer would only guess, so it does not.
CALL debias(:name || '_screened', source => iif((SELECT count(*) FROM last_result), :name || '_initial', :source),
    model => coalesce(:judge, iif(:model LIKE 'local:%', NULL, :model)),
    threshold => :threshold, concurrency => :concurrency, replace => :replace,
    token_budget => max(0, :token_budget - (SELECT tokens FROM upcs_usage)), dry_run => :dry_run);
CALL return_if(:dry_run);
CALL fill_personas(:name || '_debiased', source => :name || '_screened', model => :embedder,
    alpha => :alpha, beta => :beta, theta => :theta, nli_model => :nli_model, replace => :replace);
CALL resample(:name || '_unbiased', source => :name || '_screened', distribution => :distribution,
    keep_dimensions => :keep_dimensions, seed => :seed, replace => :replace);
CALL combine_personas(:name, :name || '_debiased', :name || '_unbiased', replace => :replace);

WITH steps(step, suffix, holds) AS (VALUES
    (1, '_initial', 'the personas as they came'), (2, '_screened', 'stereotypes removed'),
    (3, '_debiased', 'the Debiased set: gaps filled'), (4, '_unbiased', 'the Unbiased set: resampled'),
    (5, '', 'the two together'))
SELECT :name || suffix AS persona_set, holds,
       (SELECT count(*) FROM persona_profiles WHERE persona_set = :name || suffix) AS personas,
       (SELECT count(*) FROM persona_sentences WHERE persona_set = :name || suffix) AS sentences
FROM steps ORDER BY step;
$$;
