//! The database file.

use rusqlite::Connection;
use serde_json::json;

use crate::support::Sandbox;

fn assert_rejected_and_unmodified(sandbox: &Sandbox, reason: &str) {
    let before = std::fs::read(sandbox.get_path("test.db")).unwrap();
    let message = sandbox.expect_error("SELECT 1");
    assert!(message.contains(reason) && message.contains("test.db"), "{message}");
    assert_eq!(std::fs::read(sandbox.get_path("test.db")).unwrap(), before);
}

#[test]
fn a_new_file_has_the_application_id() {
    let sql = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_journal_mode";
    let expected = json!({"application_id": i32::from_be_bytes(*b"CLLQ"), "user_version": 2, "journal_mode": "wal"});
    assert_eq!(Sandbox::new().query_rows(sql), [expected]);
}

#[test]
fn foreign_newer_and_corrupt_files_are_rejected_and_unmodified() {
    let sandbox = Sandbox::new();
    Connection::open(sandbox.get_path("test.db"))
        .unwrap()
        .execute_batch("CREATE TABLE theirs (x)")
        .unwrap();
    assert_rejected_and_unmodified(&sandbox, "another program's");

    sandbox
        .write_file("test.db", "dialogue,speaker,text\n1,a,this is a table and not a database\n");
    assert_rejected_and_unmodified(&sandbox, "not a database");

    let sandbox = Sandbox::new();
    sandbox.query_rows("PRAGMA user_version = 99");
    assert_rejected_and_unmodified(&sandbox, "its format is 99");
}

#[test]
fn every_call_is_logged_with_its_status() {
    let sandbox = Sandbox::new();
    sandbox
        .query_rows("CALL import_sample('s'); CALL train_topics('t', 's', topics => 2, seed => 7)");
    sandbox.expect_error("CALL extract_features('nothing')");
    assert_eq!(
        sandbox.query_rows("SELECT command, seed, status, error FROM runs"),
        [
            json!({"command": "import_sample", "seed": null, "status": "done", "error": null}),
            json!({"command": "train_topics", "seed": 7, "status": "done", "error": null}),
            json!({"command": "extract_features", "seed": null, "status": "failed", "error": "no corpus 'nothing'"}),
        ]
    );
}

#[test]
fn another_client_reads_null_only_for_features_that_it_invalidated() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_sample('s'); CALL extract_features('s')");
    let other = Connection::open(sandbox.get_path("test.db")).unwrap();
    let stale = |feature: &str| -> i64 {
        let sql = format!("SELECT count(*) - count({feature}) FROM speaker_features");
        other.query_row(&sql, [], |row| row.get(0)).unwrap()
    };
    other.execute_batch("UPDATE utterances SET text = 'x' WHERE dialogue = (SELECT min(dialogue) FROM dialogues)").unwrap();
    assert_eq!((stale("length"), stale("affect")), (2, 2));
    other
        .execute_batch("INSERT INTO lexicon_terms VALUES ('vader_affect', 'x', 'affect', 1)")
        .unwrap();
    assert_eq!((stale("length"), stale("affect")), (2, 24));

    let first = "SELECT length, affect FROM speaker_features ORDER BY dialogue LIMIT 1";
    assert_eq!(sandbox.query_rows(first), [json!({"length": 1.0, "affect": 1.0})]);
    assert_eq!((stale("length"), stale("affect")), (0, 0));
}

#[test]
fn a_misspelt_column_in_double_quotes_is_not_a_string_literal() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(r#"CALL import_sample("s"); COPY corpora TO "a.csv""#);
    assert!(
        sandbox
            .expect_error(r#"SELECT avg("agee") FROM participants"#)
            .contains("did you mean 'age'")
    );
}

const BULK: &str = "CALL import_corpus('c', (
    WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 50000)
    SELECT i / 500 AS dialogue, i % 7 AS speaker, 'Turn ' || i AS text FROM n))";
const STATE: &str =
    "SELECT journal_mode || ' ' || (SELECT count(*) FROM utterances) FROM pragma_journal_mode";

#[test]
fn a_large_first_import_leaves_the_file_open_to_readers() {
    let (alone, shared) = (Sandbox::new(), Sandbox::new());
    assert_eq!(alone.query_value(&format!("{BULK}; {STATE}")), "wal 50000");
    shared.query_rows("SELECT 1");
    let reader = Connection::open(shared.get_path("test.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM utterances").unwrap();
    assert_eq!(shared.query_value(&format!("{BULK}; {STATE}")), "wal 50000");
}

#[test]
fn a_first_import_that_fails_or_is_killed_leaves_an_empty_file_with_its_log() {
    let sandbox = Sandbox::new();
    let message = sandbox.expect_error(&format!("PRAGMA max_page_count = 300; {BULK}"));
    assert!(message.contains("disk is full"), "{message}");
    let other = Connection::open(sandbox.get_path("test.db")).unwrap();
    assert_eq!(other.query_row(STATE, [], |row| row.get::<_, String>(0)).unwrap(), "wal 0");
    other.execute_batch("PRAGMA journal_mode = DELETE").unwrap();
    assert_eq!(sandbox.query_value(STATE), "wal 0");
}

#[test]
fn user_commits_stay_synchronous_after_a_command() {
    const FULL: i64 = 2;
    assert_eq!(Sandbox::new().query_value("CALL import_sample('s'); PRAGMA synchronous"), FULL);
}
