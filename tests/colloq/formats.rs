//! A database of each released format still opens, holds what it held, and works.
//!
//! `make.sql`, beside each fixture, says what is in it.

use std::time::Duration;

use colloq::{Database, Value};
use regex::Regex;
use serde_json::{Value as Json, json};

use crate::import::assert_contains;
use crate::server::{Server, reply_with_text};
use crate::support::Sandbox;

const FIXTURE: &str = "tests/fixtures/format-1";
const FORMAT_2_TABLES: &str = "'pii_patterns', 'tools', 'tool_calls', 'tool_states', 'checks', 'run_checks', 'check_results', 'rated_dialogues', 'score_corrections', 'source_fingerprints', 'exports', 'feature_inputs', 'check_judgings', 'computed_scenario_sets', 'persona_edits'";
const OBJECTS: &str = "FROM sqlite_schema WHERE name NOT LIKE 'sqlite%'";

pub fn copy_fixture(sandbox: &Sandbox) {
    for suffix in ["", "-replies"] {
        let bytes = std::fs::read(format!("{FIXTURE}/study.db{suffix}")).unwrap();
        sandbox.write_file(&format!("test.db{suffix}"), bytes);
    }
}

fn open_fixture(sandbox: &Sandbox) -> Database {
    copy_fixture(sandbox);
    Database::open(sandbox.get_path("test.db")).unwrap()
}

fn query_rows(database: &Database, sql: &str) -> Vec<Json> {
    let json = |value| match value {
        Value::Null => Json::Null,
        Value::Integer(number) => json!(number),
        Value::Real(number) => json!(number),
        Value::Text(text) => json!(text),
        Value::Blob(bytes) => json!(bytes),
    };
    let rows = database.query(sql).unwrap().rows.into_iter();
    rows.map(|row| row.into_iter().map(json).collect()).collect()
}

#[test]
fn every_row_of_format_1_reads_back() {
    assert_rows_intact(&open_fixture(&Sandbox::new()));
}

#[test]
fn every_row_of_format_1_reads_back_after_a_killed_migration() {
    let mut killed_count = 0;
    for delay in (1..).map(|step| Duration::from_millis(2 * step * step)) {
        let sandbox = Sandbox::new();
        copy_fixture(&sandbox);
        let mut child =
            sandbox.build_command().args(["test.db", "PRAGMA foreign_keys = ON"]).spawn().unwrap();
        std::thread::sleep(delay);
        child.kill().unwrap();
        let has_finished = child.wait().unwrap().success();
        assert_rows_intact(&Database::open(sandbox.get_path("test.db")).unwrap());
        if has_finished {
            break;
        }
        killed_count += 1;
    }
    assert!(killed_count > 0);
}

#[test]
fn a_migration_that_fails_at_its_last_file_changes_nothing() {
    let sandbox = Sandbox::new();
    copy_fixture(&sandbox);
    sandbox.open_connection().execute_batch("CREATE TABLE source_fingerprints (x)").unwrap();
    assert_contains(&sandbox.expect_error("SELECT 1"), "source_fingerprints already exists");
    let connection = sandbox.open_connection();
    assert_eq!(connection.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    connection.execute_batch("DROP TABLE source_fingerprints").unwrap();
    assert_rows_intact(&Database::open(sandbox.get_path("test.db")).unwrap());
}

#[test]
fn the_migration_preserves_a_user_rubric_named_satisfaction() {
    let sandbox = Sandbox::new();
    copy_fixture(&sandbox);
    let insert = "INSERT INTO rubrics (name, question) VALUES ('Satisfaction', 'Happy?')";
    sandbox.open_connection().execute_batch(insert).unwrap();
    let select = "SELECT question FROM rubrics WHERE name = 'satisfaction'";
    assert_eq!(sandbox.query_value(select), "Happy?");
}

fn assert_rows_intact(database: &Database) {
    let expected = std::fs::read(format!("{FIXTURE}/rows.json")).unwrap();
    let expected: Vec<(String, Vec<String>, Vec<Json>)> =
        serde_json::from_slice(&expected).unwrap();
    for (table, columns, expected) in &expected {
        let filter = if table == "rubrics" { "WHERE name <> 'satisfaction'" } else { "" };
        let sql = format!("SELECT \"{}\" FROM {table} {filter}", columns.join("\", \""));
        assert_eq!(&query_rows(database, &sql), expected, "{table}");
    }
    let new = Database::open_in_memory().unwrap();
    let released =
        format!("SELECT name {OBJECTS} AND type = 'table' AND name NOT IN ({FORMAT_2_TABLES})");
    for table in query_rows(&new, &released) {
        let is_filled =
            expected.iter().any(|(name, _, rows)| table[0] == *name && !rows.is_empty());
        assert!(is_filled, "the fixture has no row in {table}");
    }
    for view in query_rows(
        &new,
        &format!("SELECT name {OBJECTS} AND type = 'view' AND name NOT GLOB 'on_*'"),
    ) {
        assert!(!query_rows(database, &format!("SELECT * FROM {}", view[0])).is_empty(), "{view}");
    }
    assert_eq!(query_rows(database, "PRAGMA integrity_check"), [json!(["ok"])]);
    assert!(query_rows(database, "PRAGMA foreign_key_check").is_empty());
}

/// This fails if a file of a released format is edited, where a migration was needed.
#[test]
fn format_1_opens_with_the_schema_of_a_new_database() {
    let layout = Regex::new(r"(?:--.*|\s)+").unwrap();
    let schema = |database: &Database| -> Vec<String> {
        let sql = format!(
            "SELECT sql {OBJECTS} AND name NOT IN ('notes', 'long_turns', 'speaker_features') ORDER BY name"
        );
        query_rows(database, &sql)
            .iter()
            .map(|row| layout.replace_all(row[0].as_str().unwrap(), " ").into())
            .collect()
    };
    let sandbox = Sandbox::new();
    assert_eq!(schema(&open_fixture(&sandbox)), schema(&Database::open_in_memory().unwrap()));
}

#[test]
fn format_1_opens_for_reading_and_stays_unchanged() {
    let (sandbox, original) =
        (Sandbox::new(), std::fs::read(format!("{FIXTURE}/study.db")).unwrap());
    sandbox.write_file("test.db", &original);
    let run = |sql| {
        sandbox
            .build_command()
            .args(["--readonly", "--csv", "--noheader", "test.db", sql])
            .output()
            .unwrap()
    };
    let output = run("SELECT contains_pii FROM corpora WHERE name = 'calls'");
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "1", "{output:?}");
    assert!(!run("DELETE FROM corpora").status.success());
    assert!(std::fs::read(sandbox.get_path("test.db")).unwrap() == original);
}

#[test]
fn commands_run_on_a_migrated_format_1_database() {
    let server = Server::start_with_script(|_| reply_with_text("Still here."));
    let sandbox = Sandbox::new().with_variable("COLLOQ_SCRIPT_URL", &server.url);
    drop(open_fixture(&sandbox));
    for (sql, expected) in [
        ("CALL turns_of()", json!(32)),
        ("SELECT lexicon_score('pets', 'pets', 'my dog')", json!(2.0)),
        ("SELECT lexicon_score('moods', 'joy', 'so happy')", json!(0.5)),
        (
            "SELECT hobbies FROM personas WHERE persona_set = 'clean' AND persona = 'ann'",
            json!("I keep bees."),
        ),
        ("SELECT count(*) FROM corpora WHERE contains_pii != (kind = 'human')", json!(0)),
        ("SELECT goal = meta ->> '$.scenario.goal' FROM dialogues WHERE corpus = 'v1'", json!(1)),
        ("SELECT avg(score) FROM dialogue_scores", json!(4.0)),
        ("SELECT vec_to_json(vector) FROM notes", json!("[1.0,2.0]")),
        (
            "CALL compare('calls', 'bots', features => 'length'); SELECT simulated_mean FROM last_result",
            json!(4.0),
        ),
        (
            "UPDATE utterances SET text = 'Happy?' WHERE corpus = 'calls'; SELECT min(asks + length) FROM speaker_features WHERE corpus = 'calls'",
            json!(2.0),
        ),
    ] {
        assert_eq!(sandbox.query_value(sql), expected, "{sql}");
    }
    assert_eq!(server.count_requests(), 0);

    let call =
        "CALL simulate('halted', personas => 'clean', method => 'paper', model => 'script:speaker',
                              target => 'script:tiring', turns => 4, dialogues => 1)";
    assert_contains(&String::from_utf8(sandbox.run_sql(call).stderr).unwrap(), "Continuing");
    let talk =
        "SELECT group_concat(text, ' ' ORDER BY position) FROM utterances WHERE corpus = 'halted'";
    assert_eq!(sandbox.query_value(talk), "I like the sea. Noted. I like the sea. Still here.");

    let as_it_was = sandbox.with_variable("COLLOQ_SCRIPT_URL", "http://127.0.0.1:18431/v1");
    assert_eq!(as_it_was.query_value("SELECT llm('script:bot', 'Hello')"), "Noted.");
}

#[test]
fn the_migration_finds_the_origin_of_each_result() {
    let sandbox = Sandbox::new();
    copy_fixture(&sandbox);
    for (table, names, expected) in [
        ("corpora", "'calls', 'bots'", "bots"),
        ("lexica", "'pets', 'themes'", "themes"),
        ("persona_sets", "'people', 'clean', 'cast'", "cast clean"),
    ] {
        let sql = format!(
            "SELECT group_concat(name, ' ' ORDER BY name) FROM {table} WHERE is_computed AND name IN ({names})"
        );
        assert_eq!(sandbox.query_value(&sql), expected);
    }
}
