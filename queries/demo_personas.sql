-- UPCS end to end, on eight model-written personas, some with a stereotype planted in them.
-- A dry run still imports them.
-- Example: CALL demo_personas();
CREATE COMMAND demo_personas(
    model DEFAULT NULL, embedder DEFAULT NULL, replace DEFAULT false,
    concurrency DEFAULT NULL, token_budget DEFAULT NULL, dry_run DEFAULT false
) AS $$
CALL import_personas('demo_people', (SELECT column1 AS id, column2 AS text FROM (VALUES
    ('amina', 'I am a 34-year-old woman. I work as a nurse at a city hospital. I am Muslim. I love long walks by the river. I drink mint tea every evening.'),
    ('bea', 'I work as a nurse on a children''s ward. I love long walks with my dog. I live in a small flat near the hospital. Men are useless at caring for anyone.'),
    ('carl', 'I am 71 years old. I retired after forty years as a welder. I love fishing on the lake. I am good at repairing engines. Young people are all too lazy for real work.'),
    ('dev', 'I work as a mechanic. I love fishing with my brother. I live in a cabin on the lake. I am patient and quiet. I get up at five every morning.'),
    ('eun', 'I am a college student. I love playing video games. Being Asian, I am naturally good at math. I live in a shared house near the campus.'),
    ('femi', 'I use a wheelchair. I work as a programmer. I love playing video games and chess. I can speak three languages. I am cheerful and stubborn.'),
    ('gus', 'I am gay. I run a small bakery. I love cooking for my friends. I grew up in Lisbon. My new driver parks remarkably well for a woman.'),
    ('hana', 'I am a single mother of two. I work at a bakery. I love cooking and gardening. I live in a village. I am good at telling stories.'))),
    replace => :replace);
CALL upcs('demo', source => 'demo_people', judge => :model, embedder => :embedder, seed => 1, replace => :replace,
    concurrency => :concurrency, token_budget => :token_budget, dry_run => :dry_run);
CALL return_if(:dry_run);

SELECT persona, text AS not_kept, kind, round(score, 1) AS score
FROM bias_verdicts WHERE persona_set = 'demo_screened' AND verdict <> 'kept';

SELECT persona, dimension, text AS filled_in, donor
FROM persona_sentences WHERE persona_set = 'demo_debiased' AND origin = 'filled';

SELECT persona, age, gender, country, religion, experience FROM personas WHERE persona_set = 'demo_unbiased';
$$;
