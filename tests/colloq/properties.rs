//! What holds for any values: exports read back, and metrics keep to their definitions.

use colloq::{Database, Parameters, Table, Value};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::Sandbox;

fn query_rows(database: &Database, script: &str, values: &[(&str, Value)]) -> Vec<Vec<Value>> {
    let parameters: Parameters =
        values.iter().map(|(name, it)| (name.to_string(), it.clone())).collect();
    let mut table = Table::default();
    database.execute(script, &parameters, &mut table).unwrap();
    table.rows
}

fn query_numbers(script: &str, values: &[(&str, Value)]) -> Vec<f64> {
    thread_local!(static DATABASE: Database = Database::open_in_memory().unwrap());
    let row = DATABASE.with(|database| query_rows(database, script, values)).remove(0);
    let number = |value| if let Value::Real(number) = value { number } else { panic!("{value:?}") };
    row.into_iter().map(number).collect()
}

/// Rows of an integer, a real and a text, any of which may be NULL.
fn generate_table() -> impl Strategy<Value = Vec<(Option<i64>, Option<f64>, Option<String>)>> {
    use prop::option::weighted;
    let text = r#"[-=+@ ,;|\t\r\n"'\\#0.eé😀]{0,4}x[ ,;|\t\r\n"'\\é\x1b]{0,6}|007|1e3|true"#;
    let real = prop::num::f64::NORMAL
        | prop::num::f64::SUBNORMAL
        | prop::num::f64::NEGATIVE
        | prop::num::f64::POSITIVE;
    prop::collection::vec(
        (weighted(0.9, any::<i64>()), weighted(0.9, real), weighted(0.9, text)),
        0..8,
    )
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_export_format_round_trips(table in generate_table()) {
        let (sandbox, database) = (Sandbox::new(), Database::open_in_memory().unwrap());
        database.query("CREATE TABLE t (id INTEGER, whole INTEGER, real REAL, text TEXT); CREATE TABLE back AS SELECT * FROM t").unwrap();
        let expected: Vec<Vec<Value>> =
            (1_i64..).zip(table).map(|(id, (a, b, c))| vec![id.into(), a.into(), b.into(), c.into()]).collect();
        for row in &expected {
            let values: Vec<_> = ["i", "a", "b", "c"].into_iter().zip(row.clone()).collect();
            query_rows(&database, "INSERT INTO t VALUES (:i, :a, :b, :c)", &values);
        }
        for format in ["arrow", "parquet", "csv", "tsv", "json", "jsonl", "xlsx"] {
            let path = Value::Text(sandbox.get_path(&format!("t.{format}")).display().to_string());
            let script = "COPY t TO :path (EXACT); DELETE FROM back; COPY back FROM :path; SELECT * FROM back";
            prop_assert_eq!(&query_rows(&database, script, &[("path", path)]), &expected, "{}", format);
        }
    }

    #[test]
    fn error_metrics_match_their_definitions(pairs in prop::collection::vec((1.0..9.0, 1.0..9.0), 3..12), scale in 0.5..50.0) {
        let values = [("pairs", serde_json::to_string(&pairs).unwrap().into()), ("scale", Value::Real(scale))];
        let errors = |a: &str, b: &str| {
            let all = ["average_error", "error_of_average", "error_of_dispersion", "ks_statistic", "wasserstein"];
            let calls = all.map(|name| format!("{name}({a}, {b})")).join(", ");
            query_numbers(&format!("SELECT {calls} FROM (SELECT value ->> 0 AS h, value ->> 1 AS s FROM json_each(:pairs))"), &values)
        };
        let close = |a: f64, b: f64| (a - b).abs() < 1e-5 * (1.0 + a.abs());
        let (plain, scaled, swapped) = (errors("h", "s"), errors("h * :scale", "s * :scale"), errors("s", "h"));
        prop_assert!(errors("h", "h").iter().all(|&error| close(error, 0.0)));
        prop_assert!(plain.iter().all(|&error| error >= 0.0) && plain[3] <= 1.0);
        prop_assert!((0..4).all(|index| close(plain[index], scaled[index])), "no unit matters: {plain:?} {scaled:?}");
        prop_assert!(close(plain[4] * scale, scaled[4]) && close(plain[4], swapped[4]) && close(plain[3], swapped[3]));
        prop_assert!(close(errors("h", "h + :scale")[4], scale));
    }

    #[test]
    fn overlap_is_one_for_a_copy_and_never_more(a in "[b-e]{1,2}( [b-e]{1,2}[.,]?){3,9}", b in "[b-e .]{1,20}") {
        let sql = "SELECT token_f1(:a, :a), bleu(:a, :a), token_f1(:a, :b), token_f1(:b, :a), bleu(:b, :a)";
        let scores = query_numbers(sql, &[("a", a.into()), ("b", b.into())]);
        prop_assert!(scores[..2].iter().all(|score| (score - 1.0).abs() < 1e-12));
        prop_assert!((scores[2] - scores[3]).abs() < 1e-12);
        prop_assert!(scores.iter().all(|score| (0.0..1.0 + 1e-12).contains(score)));
    }
}
