//! Reading and scoring while another program uses the database.

use std::time::Duration;

use colloq::{Column, Database, Sink, Value, ValueRef};
use rusqlite::Connection;
use serde_json::json;

use crate::import::assert_contains;
use crate::support::Sandbox;

/// `small` has speakers of 2 and 1 words a turn. Each of the 300 speakers of `large` has 3.
const CORPORA: &str = "
    CALL import_corpus('small', (SELECT 'd' AS dialogue, column1 AS speaker, column2 AS text
        FROM (VALUES ('a', 'cats purr'), ('b', 'taxes'))));
    CALL import_corpus('large', (WITH n(i) AS (VALUES (100) UNION ALL SELECT i + 1 FROM n LIMIT 300)
        SELECT i AS dialogue, 'p' || i AS speaker, 'turn number ' || i AS text FROM n));";
const SMALL_LENGTH: &str = "SELECT sum(length) FROM speaker_features WHERE corpus = 'small'";

/// The other connection never waits for a lock.
fn create_database(script: &str) -> (Sandbox, Connection) {
    let sandbox = Sandbox::new();
    sandbox.query_rows(script);
    let other = Connection::open(sandbox.get_path("test.db")).unwrap();
    other.busy_timeout(Duration::ZERO).unwrap();
    (sandbox, other)
}

fn query_integer(connection: &Connection, sql: &str) -> i64 {
    connection.query_row(sql, [], |row| row.get(0)).unwrap()
}

/// Runs SQL on another connection when a result's first row has been computed.
struct InterleavedWrite<'a>(&'a Connection, &'a str);

impl Sink for InterleavedWrite<'_> {
    fn begin(&mut self, _: &[Column]) -> colloq::Result<()> {
        Ok(self.0.execute_batch(self.1)?)
    }

    fn row(&mut self, _: &[ValueRef]) -> colloq::Result<()> {
        Ok(())
    }

    fn end(&mut self) -> colloq::Result<()> {
        Ok(())
    }
}

#[test]
fn read_only_commands_succeed_while_another_process_holds_the_write_lock() {
    let (sandbox, other) = create_database(
        "CALL import_sample('s'); DELETE FROM dialogues WHERE rowid > 6;
         CALL import_corpus('t', (SELECT dialogue, speaker, upper(text) AS text FROM utterances));
         CALL import_personas('p', (SELECT 'I am 30. I love chess.' AS text));
         INSERT INTO judgings (corpus, rubric, model, level, wording) VALUES ('s', 'empathy', 'example', 'dialogue', '');
         INSERT INTO scores (corpus, dialogue, rubric, score) SELECT corpus, dialogue, 'empathy', 3 FROM dialogues WHERE corpus = 's';
         CREATE COMMAND mine() AS $$ CALL list_corpora(); SELECT count(*) FROM last_result $$",
    );
    let statements = [
        "CALL list_corpora()",
        "CALL list_lexica()",
        "CALL list_personas()",
        "CALL mine()",
        "CALL corpus_summary('s')",
        "CALL audit_personas('p')",
        "CALL audit_pii('s')",
        "CALL correlate('s')",
        "CALL drift('s')",
        "CALL features_by_group('s')",
        "CALL scores_by_group('s')",
        "CALL top_topics('s')",
        "CALL paper_tables('s', 't')",
        "CALL telltales('s', 't', pseudonymize => true)",
        "CALL run_costs()",
        "CALL histogram((SELECT length FROM speaker_features))",
        "CALL plot('a.svg', (SELECT length FROM speaker_features))",
        "CALL report('a.html', 's')",
        "CALL export_corpus('s', 'kit')",
        "COPY (CALL list_corpora()) TO 'a.csv'",
        "COPY temp.copied FROM 'a.csv'",
        "SELECT * FROM features ORDER BY corpus, dialogue, speaker, feature",
        "SELECT text FROM bm25_search('s', 'the')",
    ];
    // With this timeout, a statement that waits for the lock never ends.
    let script = format!("PRAGMA busy_timeout = 2000000000; {}", statements.join("; "));
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let locked = sandbox.run_sql(&script);
    let notes = String::from_utf8_lossy(&locked.stderr);
    assert!(locked.status.success(), "{notes}");
    assert_contains(&notes, "Calls not logged in runs");
    assert_eq!(sandbox.query_rows("CALL list_corpora()")[0]["dialogues"], 6);
    other.execute_batch("COMMIT").unwrap();
    assert_eq!(query_integer(&other, "SELECT count(*) FROM feature_values"), 0);
    assert_eq!(
        String::from_utf8(locked.stdout),
        String::from_utf8(sandbox.run_sql(&script).stdout)
    );
}

#[test]
fn a_call_under_the_write_lock_is_logged_once_the_lock_is_released() {
    let (sandbox, other) = create_database("SELECT 1");
    let database = Database::open(sandbox.get_path("test.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    database.query("CALL list_corpora()").unwrap();
    database.query("CALL assert(0)").unwrap_err();
    other.execute_batch("COMMIT").unwrap();
    drop(database);
    let sql = "SELECT group_concat(command || ' ' || status, ', ' ORDER BY run) FROM runs";
    assert_eq!(sandbox.query_value(sql), "list_corpora done, assert failed");
}

#[test]
fn reading_in_a_transaction_takes_no_write_lock() {
    let (sandbox, other) = create_database(CORPORA);
    let database = Database::open(sandbox.get_path("test.db")).unwrap();
    let table = database.query(&format!("BEGIN; CALL list_corpora(); {SMALL_LENGTH}")).unwrap();
    assert_eq!(table.rows, [[Value::Real(3.0)]]);
    other.execute_batch("CREATE TABLE theirs (x)").unwrap();
    database.query("COMMIT").unwrap();
    assert_eq!(
        query_integer(&other, "SELECT count(*) FROM runs WHERE command = 'list_corpora'"),
        1
    );
}

#[test]
fn a_read_only_session_computes_features_that_are_not_stored() {
    let (sandbox, _) = create_database(CORPORA);
    let database = Database::open_read_only(sandbox.get_path("test.db")).unwrap();
    assert_eq!(database.query(SMALL_LENGTH).unwrap().rows, [[Value::Real(3.0)]]);
}

#[test]
fn reading_one_corpus_scores_only_that_corpus() {
    for sql in [
        SMALL_LENGTH,
        "SELECT sum(length) FROM main.speaker_features WHERE corpus = 'small' AND 'main.features' LIKE 'm%'",
        "SELECT sum(value) FROM features WHERE feature = 'length' AND corpus LIKE 's%'",
        "SELECT sum(length) FROM speaker_features WHERE corpus = (SELECT max(name) FROM corpora)",
        "SELECT sum(length) FROM utterances JOIN speaker_features USING (corpus, dialogue, speaker) WHERE corpus = 'small'",
        "CREATE VIEW inner_view AS SELECT * FROM [MAIN].speaker_features; CREATE VIEW mine AS SELECT * FROM inner_view;
         SELECT sum(length) FROM mine WHERE corpus = 'small'",
        "CALL features_by_group('small'); SELECT mean * people FROM last_result WHERE feature = 'length'",
        "CALL top_topics('small'); SELECT sum(value) FROM features WHERE corpus = 'small' AND feature = 'length'",
    ] {
        let (sandbox, other) = create_database(CORPORA);
        assert_eq!(sandbox.query_value(sql), 3.0, "{sql}");
        let stored = "SELECT (SELECT count(*) FROM feature_values WHERE corpus = 'small' AND feature = 'length'),
                             (SELECT count(*) FROM feature_values WHERE corpus = 'large'),
                             (SELECT count(*) FROM lexica WHERE topics_of = 'large')";
        let counts: (i64, i64, i64) = other.query_row(stored, [], |row| row.try_into()).unwrap();
        assert_eq!(counts, (2, 0, 0), "{sql}");
    }
}

#[test]
fn features_are_current_through_every_access_path() {
    for sql in [
        "CREATE TEMP TABLE features AS SELECT length FROM speaker_features; SELECT sum(length) FROM features",
        "CREATE TABLE t (x); INSERT INTO t SELECT length FROM speaker_features; SELECT sum(x) FROM t",
        "CREATE TABLE t (x); CREATE TABLE u (x);
         CREATE TRIGGER copy AFTER INSERT ON t BEGIN INSERT INTO u SELECT length FROM speaker_features; END;
         INSERT INTO t VALUES (1); SELECT sum(x) FROM u",
        "INSERT INTO feature_definitions (feature, measure) VALUES ('words', 'length'); SELECT sum(words) FROM speaker_features",
    ] {
        let sandbox = Sandbox::new();
        sandbox.query_rows(&format!("{CORPORA} DELETE FROM feature_definitions WHERE feature <> 'length'"));
        assert_eq!(sandbox.query_value(sql), 903.0, "{sql}");
    }
}

#[test]
fn a_view_of_features_in_the_file_can_call_no_model() {
    let (sandbox, other) = create_database(CORPORA);
    other
        .execute_batch("CREATE VIEW v AS SELECT length, embed('a', 'none') FROM speaker_features")
        .unwrap();
    assert_contains(&sandbox.expect_error("SELECT * FROM v"), "unsafe use of embed");
}

#[test]
fn values_whose_inputs_changed_during_scoring_are_not_stored() {
    let setup = format!(
        "{CORPORA} CREATE TABLE factor AS SELECT 1 AS x;
         CALL import_lexicon('pets', (SELECT 'cats' AS term, 2 AS weight));
         CALL define_feature('pets', lexicon => 'pets');
         CALL define_feature('scaled', expression => '(SELECT x FROM factor) * word_count(text)')"
    );
    let sql = "SELECT length, pets, scaled FROM speaker_features WHERE corpus = 'small' AND speaker = 'a'";
    for (change, [length, pets, scaled], stored_count) in [
        ("CREATE TABLE unrelated (x)", [2.0, 1.0, 2.0], 1),
        ("UPDATE utterances SET text = 'cats do not bark' WHERE speaker = 'a'", [4.0, 0.5, 4.0], 0),
        ("UPDATE lexicon_terms SET weight = 6 WHERE lexicon = 'pets'", [2.0, 3.0, 2.0], 0),
        ("UPDATE factor SET x = 5", [2.0, 1.0, 10.0], 1),
    ] {
        let (sandbox, other) = create_database(&setup);
        let database = Database::open(sandbox.get_path("test.db")).unwrap();
        database.execute(sql, &Default::default(), &mut InterleavedWrite(&other, change)).unwrap();
        let stored = "SELECT count(*) FROM feature_values WHERE speaker = 'a' AND feature = 'pets'";
        assert_eq!(query_integer(&other, stored), stored_count, "{change}");
        let expected = json!({"length": length, "pets": pets, "scaled": scaled});
        assert_eq!(sandbox.query_rows(sql), [expected], "{change}");
    }
}

#[test]
fn extract_features_holds_no_write_lock_while_it_scores() {
    let infinite_query = "iif(text LIKE ''%399'', (WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n), 1)";
    let (sandbox, other) = create_database(&format!(
        "{CORPORA} DELETE FROM feature_definitions; CALL define_feature('f', expression => '{infinite_query}')"
    ));
    let mut child = sandbox
        .build_command()
        .args(["test.db", "CALL extract_features('large')"])
        .spawn()
        .unwrap();
    other.busy_timeout(Duration::from_secs(60)).unwrap();
    // The last batch of 64 dialogues never ends, and the four before it are committed.
    let has_saved_batches = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        query_integer(&other, "SELECT count(*) FROM feature_values") == 256
    });
    let write = other.execute_batch("CREATE TABLE theirs (x)");
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!((has_saved_batches, write), (true, Ok(())));
}

#[test]
fn an_expression_feature_is_recomputed_after_an_external_write() {
    let (sandbox, other) = create_database(&format!(
        "{CORPORA} DELETE FROM feature_definitions; CREATE TABLE factor AS SELECT 1 AS x;
         CALL import_lexicon('pets', (SELECT 'cats' AS term, 2 AS weight));
         CALL define_feature('f', expression => '(SELECT x FROM factor) * lexicon_score(''pets'', ''pets'', text)');
         CALL extract_features('small')"
    ));
    let sql = "SELECT f FROM speaker_features WHERE corpus = 'small' AND speaker = 'a'";
    let read_stored = || other.query_row(sql, [], |row| row.get::<_, Option<f64>>(0)).unwrap();
    assert_eq!(read_stored(), Some(1.0));
    other.execute_batch("UPDATE lexicon_terms SET weight = 6").unwrap();
    assert_eq!(read_stored(), None);
    assert_eq!(sandbox.query_value(sql), 3.0);
    other
        .execute_batch("DROP TABLE factor; CREATE TABLE factor AS SELECT 10 AS x; BEGIN IMMEDIATE")
        .unwrap();
    assert_eq!(sandbox.query_value(sql), 30.0);
    other.execute_batch("COMMIT").unwrap();
    sandbox.query_rows("CALL extract_features('small')");
    assert_eq!(read_stored(), Some(30.0));
}
