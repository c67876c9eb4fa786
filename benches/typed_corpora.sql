-- Measures simulated pairs on PersuasionForGood and CaSiNo.
--
--   colloq typed.db -f benches/typed_corpora.sql
--
-- These dialogues are short, so no more turns are simulated than can be scored.
CALL fetch('dlatk');
CREATE TEMP TABLE errors (source, method, feature, error_of_average);
CREATE TEMP TABLE checks (source, method, auc, copy_rate, coherence, human_auc, human_copy_rate, turns,
    encoder_auc, human_encoder_auc, conversation_auc, human_conversation_auc);

CREATE OR REPLACE COMMAND measure(source, method, turns, max_tokens DEFAULT NULL) AS $$
CALL simulate(:source || '_' || :method, source => :source, method => :method, dialogues => 24,
    turns => :turns, max_tokens => :max_tokens, seed => 2027);
CALL compare(:source, :source || '_' || :method, features => 'length, formality, age, gender, affect, topic');
INSERT INTO errors SELECT :source, :method, feature, error_of_average FROM last_result;
CALL detect(:source, :source || '_' || :method);
INSERT INTO checks SELECT :source, :method, * FROM last_result;
$$;

CALL fetch('persuasion');
CALL measure('persuasion', 'grounded', 10);
CALL measure('persuasion', 'paper', 10, max_tokens => 60);
CALL fetch('casino');
CALL measure('casino', 'grounded', 6);
CALL measure('casino', 'paper', 6, max_tokens => 60);

SELECT source, method, avg(error_of_average) AS mean_error_of_average,
       json_group_object(feature, round(error_of_average, 2)) AS errors, auc, copy_rate, coherence
FROM errors JOIN checks USING (source, method) GROUP BY 1, 2;
