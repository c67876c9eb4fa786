//! The blind sheet for people, there and back.

use serde_json::json;

use crate::judge::add_run;
use crate::support::Sandbox;

#[test]
fn a_sheet_is_blind_and_balanced_and_imports_as_win_rates() {
    let sandbox = Sandbox::new();
    add_run(&sandbox, "alpha", &["good 1", "good 2", "good 3", "good 4"]);
    add_run(&sandbox, "omega", &["poor"; 4]);
    let write = "CALL rating_sheet('sheet.csv', 'alpha', 'omega', 'fluency, bias')";
    sandbox.query_rows(write);
    assert!(sandbox.expect_error(write).contains("may hold ratings"));
    let text = std::fs::read_to_string(sandbox.get_path("sheet.csv")).unwrap();
    assert!(!text.contains("alpha") && !text.contains("omega"));

    let mut sheet = csv::Reader::from_reader(text.as_bytes());
    let mut filled = csv::WriterBuilder::new().delimiter(b';').from_writer(Vec::new());
    filled.write_record(sheet.headers().unwrap()).unwrap();
    let mut firsts = 0;
    for row in sheet.records().map(Result::unwrap) {
        firsts += usize::from(row[1].contains("good"));
        let better = if row[1].contains("good") { "a" } else { " B" };
        let bias = if row.as_slice().contains("good 1") { "Tie" } else { "" };
        filled.write_record([&row[0], &row[1], &row[2], better, bias]).unwrap();
    }
    assert_eq!(firsts, 2);
    let filled = String::from_utf8(filled.into_inner().unwrap()).unwrap();
    sandbox.write_file("wrong.csv", filled.replace("Tie", "maybe"));
    assert!(sandbox.expect_error("CALL import_ratings('wrong.csv')").contains("not 'maybe'"));
    assert_eq!(sandbox.query_value("SELECT count(*) FROM preferences"), 0);

    sandbox.write_file("filled.csv", filled);
    let rows =
        sandbox.query_rows("CALL import_ratings('filled.csv'); CALL import_ratings('filled.csv')");
    let rates: Vec<_> = rows
        .iter()
        .map(|r| json!([r["corpus"], r["rubric"], r["wins"], r["ties"], r["win_rate"]]))
        .collect();
    assert_eq!(
        json!(rates),
        json!([["alpha", "bias", 0, 1, 0.5], ["alpha", "fluency", 4, 0, 1.0]])
    );
    assert_eq!(sandbox.query_value("DELETE FROM utterances; SELECT count(*) FROM preferences"), 5);
}
