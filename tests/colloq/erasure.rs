//! Dropped text is in no file: not the database, its write-ahead log or the reply cache.

use crate::server::{Server, reply_with_text};
use crate::support::Sandbox;

const SECRET: &str = "marzipan";
/// Enough turns to split pages. The logged arguments hold the text too.
const IMPORT: &str = "CALL import_corpus('logs', (WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 600)
    SELECT i % 6 AS dialogue, i % 5 AS speaker, 'I hide marzipan in drawer ' || i AS text FROM n));";

/// A model that repeats the secret if its prompt has it.
fn start_server() -> Server {
    Server::start_with_script(|request| {
        match (request.join_messages().contains(SECRET), request.body["model"] == "judge") {
            (true, true) => reply_with_text("Score: 4\nIt is about marzipan."),
            (false, true) => reply_with_text("4"),
            (true, false) => reply_with_text("I love marzipan."),
            (false, false) => reply_with_text("I love tea."),
        }
    })
}

fn is_on_disk(sandbox: &Sandbox) -> bool {
    let mut command = std::process::Command::new("grep");
    command.args(["-rqa", SECRET]).arg(sandbox.get_path("")).status().unwrap().success()
}

#[test]
fn dropped_text_is_in_no_file_while_another_client_has_the_database_open() {
    let server = start_server();
    let personas = "CALL import_personas('p', (SELECT 'I eat marzipan.' AS text));";
    for (setup, removal) in [
        (
            format!(
                "{IMPORT} CALL judge('logs', 'empathy', 'test:judge'); CALL extract_features('logs')"
            ),
            "CALL drop_corpus('logs')",
        ),
        (
            format!("{IMPORT} CALL summarize_topics('logs', model => 'test:m')"),
            "BEGIN; CALL drop_corpus('logs'); COMMIT",
        ),
        (
            format!("{IMPORT} SELECT llm('test:m', text) FROM utterances LIMIT 1"),
            "CALL drop_corpus('logs')",
        ),
        (
            format!(
                "{IMPORT} CALL judge('logs', 'empathy', 'test:judge'); UPDATE scores SET score = 1; CALL drop_corpus('logs')"
            ),
            "CALL drop_corpus('logs', if_exists => true, keep_ratings => false)",
        ),
        (
            format!("{personas} SELECT llm('test:m', text) FROM persona_sentences"),
            "CALL drop_personas('p')",
        ),
        ("CALL import_lexicon('l', (SELECT 'marzipan' AS term))".into(), "CALL drop_lexicon('l')"),
    ] {
        let sandbox = server.create_sandbox();
        sandbox.query_rows("CALL import_sample('other')");
        let other_client = sandbox.open_connection();
        other_client.execute_batch("UPDATE corpora SET contains_pii = 0").unwrap();
        sandbox.query_rows(&setup);
        assert!(is_on_disk(&sandbox), "{setup}");
        sandbox.query_rows(removal);
        assert!(!is_on_disk(&sandbox), "{setup}");
        assert_eq!(sandbox.query_value("SELECT count(*) FROM utterances"), 192);
    }
}

#[test]
fn reimporting_a_private_corpus_erases_removed_text() {
    let sandbox = Sandbox::new();
    let import = |text: &str| {
        sandbox.write_file(
            "logs.csv",
            format!("dialogue,speaker,text\n{}", format!("1,a,{text}\n").repeat(900)),
        );
        sandbox.query_rows("CALL import_corpus('logs', 'logs.csv', replace => true)");
    };
    import(SECRET);
    let other_client = sandbox.open_connection();
    other_client.execute_batch("UPDATE utterances SET role = 'user'").unwrap();
    import("tea");
    assert!(!is_on_disk(&sandbox));
}

#[test]
fn a_drop_keeps_the_replies_about_other_corpora() {
    let server = start_server();
    let sandbox = server.create_sandbox();
    let calls = "SELECT llm('test:m', 'Hello'); CALL judge('other', 'empathy', 'test:judge');";
    sandbox.query_rows(&format!("CALL import_sample('other'); {calls} CALL import_sample('copy')"));
    sandbox.query_rows("CALL judge('copy', 'empathy', 'test:judge')");
    let request_count = server.count_requests();
    let rename = "UPDATE corpora SET name = 'renamed' WHERE name = 'other'";
    sandbox.query_rows(&format!(
        "{rename}; CALL drop_corpus('copy'); {}",
        calls.replace("other", "renamed")
    ));
    assert_eq!(server.count_requests(), request_count);
}

#[test]
fn llm_reads_a_cached_reply_without_the_write_lock() {
    let sandbox = start_server().create_sandbox();
    let query = "SELECT llm('test:m', 'Hello')";
    sandbox.query_rows(query);
    let writer = rusqlite::Connection::open(sandbox.get_path("test.db-replies")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(sandbox.query_value(query), "I love tea.");
}
