//! A stored result is valid only for the inputs that made it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::import::assert_contains;
use crate::judge::{add_run, respond_with_score};
use crate::server::{Server, reply_with_error, reply_with_text};
use crate::support::Sandbox;
use crate::target::{add_personas, format_simulate_call, is_bot};

const BOT_TURNS: &str = "SELECT group_concat(text, '' ORDER BY dialogue) FROM utterances WHERE corpus = 'run' AND role = 'assistant'";

/// Finishes a run of four dialogues on night 1, and interrupts its replacement after two dialogues on
/// night 2. The bot answers with the number of the night, which is 3 afterwards.
fn interrupt_nightly_run(arguments: &str) -> (Server, Sandbox) {
    let (night, reply_count) = (Arc::new(AtomicUsize::new(1)), AtomicUsize::new(0));
    let shared_night = Arc::clone(&night);
    let server =
        Server::start_with_script(move |request| match shared_night.load(Ordering::SeqCst) {
            _ if !is_bot(request) => reply_with_text("Hello"),
            2 if reply_count.fetch_add(1, Ordering::SeqCst) >= 2 => reply_with_error(401, "No key"),
            night => reply_with_text(night.to_string()),
        });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 4);
    sandbox.query_rows(&format_nightly_call(arguments));
    night.store(2, Ordering::SeqCst);
    sandbox.expect_error(&format_nightly_call(arguments));
    assert_eq!(sandbox.query_value(BOT_TURNS), "1111");
    night.store(3, Ordering::SeqCst);
    (server, sandbox)
}

fn format_nightly_call(arguments: &str) -> String {
    format_simulate_call(&format!("turns => 2, concurrency => 1, replace => true{arguments}"))
}

#[test]
fn a_replaced_run_resumes_only_with_an_unchanged_target_version() {
    let [two, three] = [", target_version => '2.0'", ", target_version => '3.0'"];
    for (before, after, old_reply_count) in
        [("", "", 0), (two, three, 0), (two, "", 0), (two, two, 2)]
    {
        let (_server, sandbox) = interrupt_nightly_run(before);
        sandbox.query_rows(&format_nightly_call(after));
        let replies = sandbox.query_value(BOT_TURNS);
        let count = |night| replies.as_str().unwrap().matches(night).count();
        assert_eq!(
            (count('2'), count('3')),
            (old_reply_count, 4 - old_reply_count),
            "{before} {after}"
        );
        assert_eq!(sandbox.query_value("SELECT group_concat(name) FROM corpora"), "run");
    }
}

#[test]
fn dropping_a_corpus_drops_its_unfinished_replacement() {
    let (_server, sandbox) = interrupt_nightly_run(", target_version => 2");
    assert_eq!(sandbox.query_value("SELECT recipe ->> 'target_version' FROM corpora"), "2");
    assert_eq!(sandbox.query_value("CALL drop_corpus('run'); SELECT count(*) FROM corpora"), 0);
    sandbox.query_rows(&format_nightly_call(", target_version => 2"));
    assert_eq!(sandbox.query_value(BOT_TURNS), "3333");
}

#[test]
fn repeating_an_import_after_an_edit_is_an_error_until_it_replaces() {
    let lexicon = "import_lexicon('l', (SELECT 'cat' AS term UNION SELECT 'dog')";
    let personas = "import_personas('p', (SELECT 'I sing. I ski.' AS text)";
    for (import, edit) in [
        ("import_sample('s'", "DELETE FROM utterances"),
        ("import_sample('s'", "DELETE FROM dialogues WHERE rowid = 1"),
        ("import_sample('s'", "UPDATE utterances SET text = 'x' WHERE position = 1"),
        (lexicon, "DELETE FROM lexicon_terms WHERE term = 'cat'"),
        (personas, "DELETE FROM persona_sentences WHERE text = 'I ski.'"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.query_rows(&format!(
            "CALL {import}); UPDATE utterances SET role = 'user'; CALL {import})"
        ));
        sandbox.open_connection().execute_batch(edit).unwrap();
        assert_contains(&sandbox.expect_error(&format!("CALL {import})")), "has been edited since");
        sandbox.query_rows(&format!("CALL {import}, replace => true); CALL {import})"));
    }
}

const SIMULATE: &str = "CALL simulate('bots', 's', 'none', 'test:m', dialogues => 3, turns => 2)";
const COMPARE: &str = "CALL compare('s', 'bots', features => 'length')";

#[test]
fn a_simulation_is_not_scored_against_a_changed_source() {
    let server = Server::start_with_script(|_| reply_with_text("I like the sea."));
    for change in [
        "CALL import_corpus('s', (SELECT * FROM utterances WHERE corpus = 's' AND position > 2), replace => true)",
        "CALL drop_corpus('s'); CALL import_sample('s', sample => 'support')",
        "DELETE FROM utterances WHERE corpus = 's' AND position = 1",
        "DELETE FROM dialogues WHERE corpus = 's' AND dialogue = (SELECT min(source_dialogue) FROM dialogues)",
    ] {
        let sandbox = server.create_sandbox();
        let expected =
            sandbox.query_rows(&format!("CALL import_sample('s'); {SIMULATE}; {COMPARE}"));
        sandbox.query_rows(change);
        assert_contains(
            &sandbox.expect_error(COMPARE),
            "has changed or is gone since 'bots' was simulated",
        );
        assert_eq!(
            sandbox.query_rows(&format!("CALL import_sample('s', replace => true); {COMPARE}")),
            expected
        );
    }
}

#[test]
fn renaming_a_source_cascades_to_its_simulations() {
    let server = Server::start_with_script(|_| reply_with_text("I like the sea."));
    let sandbox = server.create_sandbox();
    let expected = sandbox.query_rows(&format!("CALL import_sample('s'); {SIMULATE}; {COMPARE}"));
    let request_count = server.count_requests();
    sandbox
        .open_connection()
        .execute_batch("UPDATE corpora SET name = 't' WHERE name = 's'")
        .unwrap();
    assert_eq!(
        sandbox.query_rows(&format!("{SIMULATE}; {COMPARE}").replace("'s'", "'t'")),
        expected
    );
    assert_eq!(server.count_requests(), request_count);
    sandbox.query_rows("CALL report('r.html', 't', encoder => 'none')");
    assert_contains(&std::fs::read_to_string(sandbox.get_path("r.html")).unwrap(), "bots");
}

#[test]
fn no_verdict_is_saved_for_a_corpus_that_changed_during_judging() {
    for extra_arguments in ["", ", against => 'other'"] {
        let sandbox = Sandbox::new();
        add_run(&sandbox, "run", &["worth 2"]);
        add_run(&sandbox, "other", &["worth 3"]);
        let other_client = std::sync::Mutex::new(sandbox.open_connection());
        let server = Server::start_with_script(move |request| {
            let edit =
                "UPDATE utterances SET text = 'worth 4' WHERE corpus = 'run' AND position = 2";
            other_client.lock().unwrap().execute_batch(edit).unwrap();
            if extra_arguments.is_empty() {
                respond_with_score(request)
            } else {
                reply_with_text("A")
            }
        });
        let sandbox = sandbox.with_variable("COLLOQ_TEST_URL", &server.url);
        let judge = format!("CALL judge('run', 'empathy', 'test:j'{extra_arguments})");
        assert_contains(&sandbox.expect_error(&judge), "changed while it was being judged");
        let count = "SELECT (SELECT count(*) FROM scores) + (SELECT count(*) FROM preferences)";
        assert_eq!(sandbox.query_value(count), 0);
        assert_eq!(sandbox.query_value(&format!("{judge}; {count}")), 1);
    }
}

#[test]
fn a_score_is_deleted_when_anything_that_the_judge_read_changes() {
    let server = Server::start_with_script(respond_with_score);
    for (edit, expected) in [
        ("UPDATE utterances SET role = 'user' WHERE dialogue = '1'", "2"),
        ("UPDATE utterances SET speaker = 'x' WHERE dialogue = '1'", "2"),
        ("UPDATE utterances SET position = 3 WHERE dialogue = '1' AND position = 1", "2"),
        ("UPDATE dialogues SET goal = 'A refund' WHERE dialogue = '1'", "2"),
        ("UPDATE dialogues SET end_reason = 'target_error' WHERE dialogue = '1'", "2"),
        (
            "UPDATE participants SET meta = '{\"persona_text\": \"I ski.\"}' WHERE dialogue = '1'",
            "2",
        ),
        (
            "UPDATE utterances SET meta = '{}', text = text; UPDATE dialogues SET topic = 'Shoes'",
            "1,2",
        ),
        ("UPDATE corpora SET name = 'renamed'", "1,2"),
    ] {
        let sandbox = server.create_sandbox();
        add_run(&sandbox, "run", &["worth 2", "worth 3"]);
        sandbox.query_rows("CALL judge('run', 'empathy', 'test:j')");
        sandbox.open_connection().execute_batch(edit).unwrap();
        assert_eq!(
            sandbox.query_value("SELECT group_concat(dialogue ORDER BY dialogue) FROM scores"),
            expected,
            "{edit}"
        );
    }
}
