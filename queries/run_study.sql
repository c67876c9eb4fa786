-- A whole study of which language goes with an attribute: the defined features, then words and
-- phrases, each corrected on its own. It writes PREFIX_features.tex and .svg, PREFIX_words.tex and
-- .svg, and every result to PREFIX_features.csv and PREFIX_words.csv. It returns the findings.
-- Example: CALL run_study('sample', 'age', controls => 'gender');
CREATE COMMAND run_study(corpus, attribute, controls DEFAULT NULL, side DEFAULT NULL,
    attribute_of DEFAULT 'self', method DEFAULT 'pearson', features DEFAULT NULL, min_words DEFAULT 1,
    prefix DEFAULT 'study') AS $$
CALL correlate(:corpus, :attribute, :features, :controls, :side, :attribute_of, :method, :min_words);
DROP TABLE IF EXISTS temp.study_results;
CREATE TEMP TABLE study_results AS SELECT 'features' AS family, * FROM last_result WHERE r NOT NULL;
CALL correlate(:corpus, :attribute, 'ngrams', :controls, :side, :attribute_of, :method, :min_words);
INSERT INTO study_results SELECT 'words', * FROM last_result WHERE r NOT NULL;
CALL assert((SELECT count(DISTINCT family) = 2 FROM study_results),
            'no feature or no word varies among these people; call correlate to see which');

COPY (SELECT * FROM study_results WHERE family = 'features') TO :prefix || '_features.csv';
COPY (SELECT * FROM study_results WHERE family = 'words') TO :prefix || '_words.csv';
COPY (SELECT feature, n, r, low, high, p, p_adjusted FROM study_results WHERE family = 'features'
      ORDER BY p LIMIT 30) TO :prefix || '_features.tex';
COPY (SELECT feature AS term, n, r, low, high, p, p_adjusted FROM study_results WHERE family = 'words'
      ORDER BY p LIMIT 30) TO :prefix || '_words.tex';
CALL plot(:prefix || '_features.svg', (
    SELECT feature, r AS "r, with its 95% interval", low, high
    FROM (SELECT * FROM study_results WHERE family = 'features' ORDER BY p LIMIT 30) ORDER BY r DESC),
    'forest', title => 'Language and ' || :attribute);
CALL plot(:prefix || '_words.svg', (
    SELECT feature, 1000 * mean AS "uses per 1,000", r,
           iif(p_adjusted <= 0.05, 'at most 0.05', 'above 0.05') AS "adjusted p"
    FROM study_results WHERE family = 'words' ORDER BY p LIMIT 2000),
    'words', log => 'x', title => 'Words and ' || :attribute);

SELECT family, feature, n, r, low, high, p_adjusted FROM study_results
WHERE p_adjusted <= 0.05 ORDER BY family, p;
$$;
