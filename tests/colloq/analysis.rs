//! No findings in noise, and real ones found. `tests/sql/analysis.slt` has the hand calculations.

use std::fmt::Write;
use std::fs::read_to_string;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::support::Sandbox;

/// A database with the corpus `talk` and the table `people (speaker, number, noise)`. Each person
/// has `dialogue_count` dialogues, five favourite words of 60, and a usual length of turn.
fn create_corpus(person_count: usize, dialogue_count: usize) -> Sandbox {
    let (sandbox, mut rng) = (Sandbox::new(), ChaCha8Rng::seed_from_u64(1));
    let mut turns = String::from("dialogue,speaker,text\n");
    let mut people = String::from("speaker,number,noise\n");
    for person in 0..person_count {
        let favourites: [usize; 5] = std::array::from_fn(|_| rng.random_range(0..60));
        let length = rng.random_range(8..24);
        for dialogue in 0..dialogue_count {
            let words = (0..length).map(|_| match favourites.get(rng.random_range(0..10)) {
                Some(word) => format!("w{word}"),
                None => format!("w{}", rng.random_range(0..60)),
            });
            let text = Vec::from_iter(words).join(" ");
            writeln!(turns, "{person}-{dialogue},p{person},{text}").unwrap();
        }
        writeln!(people, "p{person},{person},{}", rng.random::<f64>()).unwrap();
    }
    sandbox.write_file("turns.csv", turns);
    sandbox.write_file("people.csv", people);
    sandbox.query_rows("CALL import_corpus('talk', 'turns.csv'); COPY people FROM 'people.csv'");
    sandbox
}

/// Imports as `name` the turns of the people who meet `condition`, with `text` as their text.
fn import_part(name: &str, text: &str, condition: &str) -> String {
    format!(
        "CALL import_corpus('{name}', (SELECT dialogue, speaker, {text} AS text
             FROM utterances JOIN people USING (speaker) WHERE corpus = 'talk' AND {condition}), replace => true);"
    )
}

fn set_outcome(expression: &str) -> String {
    format!(
        "UPDATE participants SET meta = json_object('outcome', {expression}) FROM people
         WHERE people.speaker = participants.speaker;"
    )
}

fn get_notes(sandbox: &Sandbox, sql: &str) -> String {
    String::from_utf8(sandbox.run_sql(sql).stderr).unwrap()
}

#[test]
fn telltales_between_random_halves_of_speakers_finds_only_a_planted_word() {
    let sandbox = create_corpus(60, 8);
    let find_terms = |text: &str, bit: usize| {
        let [first, second] = [0, 1].map(|half| format!("number >> {bit} & 1 = {half}"));
        let imports = import_part("a", "text", &first) + &import_part("b", text, &second);
        let rows = sandbox.query_rows(&format!("{imports} CALL telltales('a', 'b')"));
        Vec::from_iter(rows.into_iter().map(|row| row["term"].clone()))
    };
    (0..4).for_each(|bit| assert_eq!(find_terms("text", bit), Vec::<Value>::new()));
    assert_eq!(find_terms("text || ' indeed'", 0)[0], "indeed");
    let talkative = "text || iif(number = 1, ' indeed indeed indeed indeed', '')";
    assert_eq!(find_terms(talkative, 0), Vec::<Value>::new());
}

#[test]
fn one_outlier_outcome_gives_no_significant_result() {
    let sandbox = create_corpus(200, 1);
    let donation = set_outcome("iif(number = 7, 700, round(2 * noise))");
    let sql = format!(
        "{donation} UPDATE utterances SET text = text || ' gift' WHERE speaker GLOB 'p1?';
         UPDATE utterances SET text = 'gift gift gift' WHERE speaker = 'p7';
         CALL correlate('talk', 'outcome', 'ngrams')"
    );
    assert!(get_notes(&sandbox, &sql).contains("One person has 99% of the variance of outcome"));
    let rows = sandbox.query_rows("CALL correlate('talk', 'outcome', 'ngrams')");
    let gift = rows.iter().find(|row| row["feature"] == "gift").unwrap();
    let [r, low] = ["r", "low"].map(|column| gift[column].as_f64().unwrap());
    assert!(r > 0.9 && low < 0.0, "{gift}");
    assert!(rows.iter().all(|row| row["p_adjusted"].as_f64().unwrap() > 0.05));
}

#[test]
fn a_shuffled_skewed_outcome_has_a_low_false_positive_rate() {
    let sandbox = create_corpus(100, 1);
    let mut sql = String::from("CREATE TEMP TABLE minima (p_adjusted, textbook_p);");
    for shift in 0..20 {
        // A Pareto distribution, assigned to the people in another order each time.
        sql += &set_outcome(&format!("pow(100.0 / (1 + (37 * number + 5 * {shift}) % 100), 2)"));
        sql += "CALL correlate('talk', 'outcome', 'ngrams', longest_phrase => 1);
                INSERT INTO minima SELECT min(p_adjusted), count(*) * min(corr_p_value(r, n)) FROM last_result;";
    }
    sql +=
        "SELECT sum(p_adjusted <= 0.05) AS actual, sum(textbook_p <= 0.05) AS textbook FROM minima";
    let counts = &sandbox.query_rows(&sql)[0];
    assert!(
        counts["actual"].as_i64() <= Some(1) && counts["textbook"].as_i64() >= Some(10),
        "{counts}"
    );
}

#[test]
fn a_control_removes_the_finding_that_it_explains() {
    let sandbox = create_corpus(150, 1);
    sandbox.query_rows(
        "UPDATE participants SET meta = json_object('site', 'site ' || (number % 3), 'outcome', 2 * (number % 3 = 1) + noise)
         FROM people WHERE people.speaker = participants.speaker;
         UPDATE utterances SET text = text || ' howdy' FROM people
         WHERE people.speaker = utterances.speaker AND number % 3 = 1",
    );
    let find_terms = |controls: &str| {
        sandbox.query_value(&format!(
            "CALL correlate('talk', 'outcome', 'ngrams', {controls}, longest_phrase => 1);
             SELECT group_concat(feature) FROM last_result WHERE p_adjusted <= 0.05"
        ))
    };
    assert_eq!([find_terms("NULL"), find_terms("'site'")], ["howdy".into(), Value::Null]);
}

#[test]
fn train_lexicon_keeps_a_persons_texts_in_one_fold() {
    let sandbox = create_corpus(40, 5);
    let train = |columns: &str| {
        format!(
            "CALL train_lexicon('l', (SELECT text, {columns} FROM utterances JOIN people USING (speaker)),
                 penalty => 0.01, replace => true); SELECT cross_validated_r FROM last_result"
        )
    };
    let compute_r = |columns| sandbox.query_value(&train(columns)).as_f64().unwrap();
    assert!(compute_r("noise, dialogue") > 0.4);
    assert!(compute_r("noise, speaker") < 0.2 && compute_r("noise") < 0.2);
    assert!(get_notes(&sandbox, &train("noise > 0.5")).contains("group_id"));
    assert!(sandbox.expect_error(&train("noise, 1")).contains("the same group_id"));
}

#[test]
fn compare_resamples_people_and_its_intervals_contain_their_estimates() {
    let sandbox = create_corpus(40, 9);
    let compare = |condition: &str| {
        let [a, b] = [("a", 0), ("b", 1)].map(|(name, half)| {
            import_part(name, "text", &format!("number % 2 = {half} AND {condition}"))
        });
        sandbox.query_rows(&format!(
            "{a} {b} CALL compare('a', 'b', features => 'length, lexical_diversity')"
        ))
    };
    // A person's turns have one length, so eight more dialogues add no evidence on it.
    let (once, repeated) = (compare("dialogue GLOB '*-0'"), compare("true"));
    let get_high = |rows: &[Value]| rows[0]["error_of_average_high"].as_f64().unwrap();
    assert!((get_high(&repeated) / get_high(&once) - 1.0).abs() < 0.1);

    let equal = sandbox.query_rows("CALL compare('a', 'a', features => 'length', paired => false)");
    assert_eq!(equal[0]["error_of_average_low"], 0.0);
    for row in once.iter().chain(&repeated).chain(&equal) {
        for error in ["error_of_average", "error_of_dispersion"] {
            let values =
                ["_low", "", "_high"].map(|end| row[format!("{error}{end}")].as_f64().unwrap());
            assert!(values.is_sorted(), "{row}");
        }
    }
}

#[test]
fn notes_report_excluded_and_pooled_observations() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(
        "CALL import_sample(); UPDATE utterances SET role = iif(position % 2, 'host', 'guest');
         UPDATE participants SET age = iif(speaker = 'maya', NULL, ifnull(age, 30)), gender = ifnull(gender, 'male')",
    );
    let notes = get_notes(&sandbox, "CALL correlate('sample', 'gender', controls => 'age')");
    for expected in [
        "gender is 1 for 'female' and 0 for 'male'",
        "The roles 'guest', 'host' are pooled",
        "of 24 people: 1 without age",
        "topic is a vector; features => 'topic'",
    ] {
        assert!(notes.contains(expected), "{notes}");
    }
    assert!(!get_notes(&sandbox, "CALL correlate('sample', side => 'host')").contains("pooled"));
}

#[test]
fn lexicon_scores_keep_their_names_in_parquet_even_past_the_column_limit() {
    let sandbox = Sandbox::new();
    let import = |count| {
        format!(
            "CALL import_lexicon('l', (WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT {count})
                 SELECT 'dog' AS term, 'c' || i AS category FROM n), replace => true);"
        )
    };
    let call = "CALL extract_lexicon_scores('sample', 'l', 'dialogue')";
    let rows = sandbox.query_rows(&format!(
        "CALL import_sample(); {} COPY ({call}) TO 's.parquet'; COPY s FROM 's.parquet'; SELECT * FROM s",
        import(2)
    ));
    let columns = Vec::from_iter(rows[0].as_object().unwrap().keys());
    assert_eq!(columns, ["corpus", "dialogue", "token_count", "c1", "c2"]);
    sandbox.query_rows(&format!("{} COPY ({call}) TO 's.csv'", import(2000)));
    let csv = read_to_string(sandbox.get_path("s.csv")).unwrap();
    assert_eq!(csv.lines().next().unwrap().split(',').count(), 2003);
}

#[test]
fn run_study_writes_its_tables_and_figures() {
    let sandbox = create_corpus(80, 1);
    let findings = sandbox.query_rows(&format!(
        "{} UPDATE utterances SET text = text || ' please' FROM people
         WHERE people.speaker = utterances.speaker AND noise > 0.5;
         CALL run_study('talk', 'outcome', prefix => 'paper')",
        set_outcome("noise")
    ));
    let names = Vec::from_iter(findings.iter().map(|row| &row["feature"]));
    assert!(
        names.contains(&&"politeness".into()) && names.contains(&&"please".into()),
        "{names:?}"
    );
    for (family, expected) in [("features", "politeness"), ("words", "please")] {
        for extension in ["csv", "tex", "svg"] {
            let path = sandbox.get_path(&format!("paper_{family}.{extension}"));
            assert!(read_to_string(path).unwrap().contains(expected));
        }
    }
}
