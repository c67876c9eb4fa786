-- Simulated users talk to a bot, and classifiers measure how far they are from the users in its logs.
-- The logs are the bundled, model-written support sample, and the bot repeats their replies.
-- A dry run imports the logs and shows the first of two simulations.
-- Example: CALL demo(dialogues => 2, turns => 2);
CREATE COMMAND demo(
    model DEFAULT 'local:HuggingFaceTB/SmolLM2-360M-Instruct', dialogues DEFAULT 12, turns DEFAULT 8,
    concurrency DEFAULT NULL, token_budget DEFAULT NULL, dry_run DEFAULT false
) AS $$
CALL import_sample('demo_logs', sample => 'support');
DROP TABLE IF EXISTS temp.demo_detection;
CREATE TEMP VIEW IF NOT EXISTS demo_usage AS SELECT total(prompt_tokens + completion_tokens) AS tokens
FROM runs WHERE run > (SELECT max(run) FROM runs WHERE command = 'demo');

CALL simulate('demo_paper', source => 'demo_logs', method => 'paper', max_tokens => 60,
    model => :model, dialogues => :dialogues, turns => :turns, target => 'corpus:demo_logs', replace => true,
    concurrency => :concurrency, token_budget => :token_budget, dry_run => :dry_run);
CALL return_if(:dry_run);
CALL detect('demo_logs', 'demo_paper', coherence => false);
CREATE TEMP TABLE demo_detection AS SELECT 'demo_paper' AS corpus, * FROM last_result;

CALL simulate('demo_grounded', source => 'demo_logs', method => 'grounded',
    model => :model, dialogues => :dialogues, turns => :turns, target => 'corpus:demo_logs', replace => true,
    concurrency => :concurrency, token_budget => max(0, :token_budget - (SELECT tokens FROM demo_usage)));
CALL detect('demo_logs', 'demo_grounded', coherence => false);
INSERT INTO demo_detection SELECT 'demo_grounded', * FROM last_result;

SELECT iif(position = 1, goal, '') AS goal, role, text
FROM utterances JOIN dialogues USING (corpus, dialogue)
WHERE corpus = 'demo_grounded'
  AND dialogue IN (SELECT dialogue FROM dialogues WHERE corpus = 'demo_grounded' ORDER BY rowid LIMIT 2)
ORDER BY dialogue, position;

SELECT column2 AS users,
       (SELECT round(avg(word_count(text)), 1) FROM utterances WHERE corpus = column1 AND role = 'user') AS words_per_turn,
       round(coalesce(d.encoder_auc, d.auc, (SELECT coalesce(human_encoder_auc, human_auc) FROM last_result)), 2) AS turn_auc,
       round(coalesce(d.conversation_auc, (SELECT human_conversation_auc FROM last_result)), 2) AS conversation_auc
FROM (VALUES ('demo_paper', 'instructions only (method ''paper'')'), ('demo_grounded', 'colloq''s default'), ('demo_logs', 'those in the logs'))
LEFT JOIN demo_detection AS d ON d.corpus = column1;

SELECT column1 AS "How to read this" FROM (VALUES
    ('An AUC says how well a classifier tells users from those in the logs: 0.5 is chance, and lower is better.'),
    ('These logs are model-written, and so few that the figures are rough. The bot only repeats their replies.'),
    ('For your own logs and bot, run `colloq shop.db` and type:'),
    ('  CALL import_corpus(''logs'', ''turns.csv'');'),
    ('  CALL simulate(''run'', source => ''logs'', target => ''shop:bot'');  -- at COLLOQ_SHOP_URL'),
    ('  CALL detect(''logs'', ''run'');'));
$$;
