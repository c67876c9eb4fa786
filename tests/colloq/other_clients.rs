//! Other SQLite clients, which have foreign keys off, and programs that copy the file.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use colloq::Database;
use rusqlite::Connection;

use crate::formats::copy_fixture;
use crate::support::Sandbox;

pub fn count_rows(connection: &Connection, table: &str) -> i64 {
    connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

/// The fixture has rows in every table of format 1.
#[test]
fn a_delete_or_a_rename_has_the_same_effect_with_foreign_keys_off() {
    let parents = [
        ("corpora", "name"),
        ("dialogues", "dialogue"),
        ("judgings", "rubric"),
        ("lexica", "name"),
        ("prompts", "name"),
        ("persona_sets", "name"),
        ("persona_profiles", "persona"),
    ];
    let statements = parents.into_iter().flat_map(|(table, key)| {
        [
            format!("DELETE FROM {table} WHERE rowid % 2"),
            format!("UPDATE {table} SET {key} = 'new ' || {key}"),
        ]
    });
    for sql in statements {
        let [without_keys, with_keys] = [false, true].map(|has_keys| {
            let sandbox = Sandbox::new();
            copy_fixture(&sandbox);
            sandbox.query_rows("SELECT 1");
            let connection = sandbox.open_connection();
            connection.execute_batch(&format!("PRAGMA foreign_keys = {has_keys}; {sql}")).unwrap();
            assert_eq!(count_rows(&connection, "pragma_foreign_key_check"), 0, "{sql}");
            let mut tables =
                connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
            let tables = tables.query_map([], |row| row.get::<_, String>(0)).unwrap().flatten();
            Vec::from_iter(tables.map(|table| (count_rows(&connection, &table), table)))
        });
        assert_eq!(without_keys, with_keys, "{sql}");
    }
}

#[test]
fn deleted_dialogues_are_not_counted_and_do_not_join_the_next_corpus() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_sample('s'); CALL extract_features('s')");
    sandbox.open_connection().execute_batch("DELETE FROM dialogues WHERE rowid > 8").unwrap();
    assert_eq!(
        sandbox.query_value("CALL correlate('s', 'age'); SELECT max(n) FROM last_result"),
        16
    );
    sandbox.open_connection().execute_batch("DELETE FROM corpora").unwrap();
    let import = "CALL import_corpus('s', (SELECT 1 AS dialogue, 'a' AS speaker, 'Hi' AS text))";
    assert_eq!(sandbox.query_value(&format!("{import}; SELECT count(*) FROM utterances")), 1);
}

#[test]
fn the_migration_moves_orphan_rows_to_separate_tables() {
    let sandbox = Sandbox::new();
    copy_fixture(&sandbox);
    sandbox
        .open_connection()
        .execute_batch("UPDATE corpora SET name = 'renamed' WHERE name = 'calls'")
        .unwrap();
    assert_eq!(sandbox.query_value("SELECT count(*) FROM pragma_foreign_key_check"), 0);
    assert_eq!(
        sandbox.query_value("SELECT count(*) FROM orphaned_utterances WHERE corpus = 'calls'"),
        32
    );
    assert_eq!(
        sandbox.query_value(
            "CALL drop_corpus('calls', if_exists => true); SELECT count(*) FROM orphaned_utterances"
        ),
        0
    );
}

#[test]
fn a_rename_over_another_corpus_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_sample('a'); CALL import_sample('b')");
    let result = sandbox
        .open_connection()
        .execute_batch("UPDATE OR REPLACE corpora SET name = 'a' WHERE name = 'b'");
    assert!(result.unwrap_err().to_string().contains("delete it first"));
}

fn count_turns_in_copy(sandbox: &Sandbox) -> i64 {
    let copy = Sandbox::new();
    // In another process: closing a file would release this process's locks on it.
    let mut command = std::process::Command::new("cp");
    assert!(
        command
            .args([sandbox.get_path("test.db"), copy.get_path("test.db")])
            .status()
            .unwrap()
            .success()
    );
    count_rows(&copy.open_connection(), "utterances")
}

#[test]
fn a_copy_of_a_database_open_in_an_idle_shell_is_complete() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.build_command();
    command.args(["--csv", "test.db"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut shell = command.spawn().unwrap();
    let (mut input, output) = (shell.stdin.take().unwrap(), shell.stdout.take().unwrap());
    let mut lines = BufReader::new(output).lines().map(Result::unwrap);
    for (sql, expected) in
        [("CALL import_sample('s')", 192), ("DELETE FROM utterances WHERE position > 1", 12)]
    {
        writeln!(input, "{sql};\nSELECT 'idle' AS state;").unwrap();
        assert!(lines.any(|line| line == "idle"));
        assert_eq!(count_turns_in_copy(&sandbox), expected);
    }
    drop(input);
    assert!(shell.wait().unwrap().success());
}

#[test]
fn a_copy_of_a_database_open_in_the_library_is_complete() {
    let sandbox = Sandbox::new();
    let database = Database::open(sandbox.get_path("test.db")).unwrap();
    assert_eq!(count_turns_in_copy(&sandbox), 0);
    database.query("CALL import_sample('s')").unwrap();
    assert_eq!(count_turns_in_copy(&sandbox), 192);
}
