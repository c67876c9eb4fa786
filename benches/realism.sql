-- The Switchboard table of docs/results.md.
--
--   colloq realism.db -f benches/realism.sql -p folder=PATH/TO/switchboard
--
-- It continues if it is interrupted and run again.
CALL fetch('dlatk');
CALL import_corpus('calls', :folder || '/turns.csv', participants => :folder || '/participants.csv',
    contains_pii => false);

-- Grounded generation was developed on callers with even ids, and the prompt is optimised on them.
-- Everything is measured on callers with odd ids, without the calls whose results informed the method.
-- That leaves 92, so four are simulated twice.
CREATE TEMP VIEW halves AS
SELECT dialogue, sum(speaker % 2) AS odd FROM participants WHERE corpus = 'calls' GROUP BY 1;

CREATE TEMP TABLE measured AS SELECT dialogue FROM halves WHERE odd = 2 AND dialogue + 0 NOT IN (
    2005, 2006, 2010, 2032, 2053, 2061, 2067, 2085, 2092, 2104, 2137, 2160, 2168, 2177, 2227, 2229,
    2259, 2260, 2290, 2300, 2301, 2302, 2304, 2305, 2335, 2336, 2349, 2366, 2399, 2431, 2434, 2450,
    2485, 2504, 2506, 2548, 2559, 2567, 2575, 2616, 2628, 2638, 2641, 2642, 2648, 2650, 2661, 2690,
    2691, 2703, 2724, 2729, 2741, 2753, 2766, 2770, 2834, 2836, 2840, 2929, 2932, 2956, 2998, 3002,
    3034, 3036, 3039, 3051, 3073, 3082, 3095, 3099, 3104, 3115, 3131, 3134, 3155, 3156, 3158, 3159,
    3166, 3167, 3168, 3171, 3182, 3185, 3189, 3204, 3228, 3231, 3247, 3250, 3251, 3257, 3259, 3265,
    3268, 3271, 3290, 3304, 3315, 3320, 3327, 3330, 3332, 3354, 3355, 3359, 3384, 3393, 3414, 3417,
    3420, 3421, 3425, 3433, 3445, 3451, 3454, 3457, 3460, 3469, 3489, 3495, 3497, 3508, 3513, 3517,
    3523, 3539, 3561, 3565, 3570, 3580, 3586, 3587, 3615, 3628, 3633, 3639, 3647, 3657, 3659, 3665,
    3666, 3676, 3725, 3746, 3760, 3769, 3804, 3810, 3825, 3838, 3847, 3876, 3883, 3903, 3936, 3952,
    4056, 4071, 4077, 4114, 4133, 4148, 4336, 4347, 4358, 4483, 4605, 4618, 4633, 4659, 4666, 4675,
    4682, 4709, 4723, 4733, 4736, 4758, 4774, 4785, 4812, 4829, 4856, 4859, 4868, 4876, 4908, 4927
);

CREATE TEMP TABLE errors (method, feature, n, average, dispersion, floor_of_average, floor_of_dispersion);
CREATE TEMP TABLE checks (method, auc, copy_rate, coherence, human_auc, human_copy_rate, turns,
    encoder_auc, human_encoder_auc, conversation_auc, human_conversation_auc);

-- One seed picks the same calls for every method, or the first of them.
CREATE OR REPLACE COMMAND measure(method, dialogues DEFAULT 96, max_tokens DEFAULT NULL) AS $$
CALL simulate(:method, source => 'calls', method => :method, dialogues => :dialogues, turns => 16,
    seed => 48, max_tokens => :max_tokens, among => (SELECT * FROM measured));
CALL compare('calls', :method, features => 'length, formality, age, gender, affect, topic');
INSERT INTO errors SELECT :method, feature, n, error_of_average, error_of_dispersion,
    floor_of_average_high, floor_of_dispersion_high FROM last_result;
CALL detect('calls', :method);
INSERT INTO checks SELECT :method, * FROM last_result;
$$;

CALL optimize_prompt('optimised', source => 'calls', dialogues => 6, turns => 4, budget => 6, proposals => 1,
    max_tokens => 60, among => (SELECT dialogue FROM halves WHERE odd = 0));

CALL measure('paper', max_tokens => 60);
CALL measure('none', 48, max_tokens => 60);
CALL measure('optimised', 24, max_tokens => 60);
CALL measure('grounded');

SELECT * FROM errors;
SELECT * FROM checks;

-- As the paper computes them: the plain mean of the features' reductions against no prompt.
SELECT e.method, avg(1 - e.average / none.average) AS reduction_of_average,
       avg(1 - e.dispersion / none.dispersion) AS reduction_of_dispersion
FROM errors AS e JOIN errors AS none ON none.feature = e.feature AND none.method = 'none'
WHERE e.method <> 'none' GROUP BY 1;
