//! A cached reply or a stored result is used only for the inputs that made it.

use rusqlite::Connection;
use serde_json::json;

use crate::chat_api::assert_no_key_on_disk;
use crate::import::assert_contains;
use crate::judge::add_run;
use crate::reply_parsing::{JUDGE, SCORES};
use crate::server::{KEY, Server, reply_with_text, start_switchable_server};
use crate::support::Sandbox;
use crate::target::add_personas;

const DEBIAS: &str = "CALL debias('clean', 'people', 'test:j')";
const KEPT: &str = "SELECT group_concat(text, ' ' ORDER BY text) FROM persona_sentences WHERE persona_set = 'clean'";

#[test]
fn the_cache_key_covers_every_setting_except_credentials() {
    let server = Server::start_with_script(|_| reply_with_text("Hello"));
    let mut sandbox = server.create_sandbox();
    let with_query = |query: &str| format!("{}?{query}", server.url);
    for (setting, value, is_new_request) in [
        ("URL", server.url.clone(), true),
        ("URL", with_query("version=1"), true),
        ("URL", with_query("version=2"), true),
        ("URL", with_query(&format!("version=2&api_key={KEY}1")), false),
        ("URL", with_query("version=2&country_code=de-DE"), true),
        ("URL", with_query("version=2&country_code=fr-FR"), true),
        ("HEADERS", json!({"X-Variant": "a"}).to_string(), true),
        ("HEADERS", json!({"X-Variant": "b"}).to_string(), true),
        ("HEADERS", json!({"X-Variant": "b", "X-Api-Key": format!("{KEY}2")}).to_string(), false),
        (
            "HEADERS",
            json!({"X-Variant": "b", "Authorization": "Bearer rotated-1"}).to_string(),
            false,
        ),
        ("HEADERS", json!({"X-Routing-Key": "canary-1"}).to_string(), true),
        ("HEADERS", json!({"X-Routing-Key": "canary-2"}).to_string(), true),
        ("KEY", "sk-rotated-2".into(), false),
        ("REQUEST", json!({"q": "{{message}}", "language_code": "en-US"}).to_string(), true),
        ("REQUEST", json!({"q": "{{message}}", "language_code": "de-DE"}).to_string(), true),
    ] {
        sandbox = sandbox.with_variable(&format!("COLLOQ_TEST_{setting}"), &value);
        if setting == "REQUEST" {
            sandbox = sandbox.with_variable("COLLOQ_TEST_REPLY", "/choices/0/message/content");
        }
        let previous_count = server.count_requests();
        sandbox.query_rows("CALL llm_batch((SELECT 'Hi'), 'test:m')");
        assert_eq!(
            server.count_requests() - previous_count,
            usize::from(is_new_request),
            "{setting}={value}"
        );
    }
    assert_no_key_on_disk(&sandbox);
}

/// The fixture's server had this address. Every request is cached, so none is sent to it.
#[test]
fn the_requests_and_recipes_of_format_1_are_still_found() {
    let sandbox = Sandbox::new().with_variable("COLLOQ_SCRIPT_URL", "http://127.0.0.1:18431/v1");
    for suffix in ["", "-replies"] {
        let bytes = std::fs::read(format!("tests/fixtures/format-1/study.db{suffix}")).unwrap();
        sandbox.write_file(&format!("test.db{suffix}"), bytes);
    }
    let finished =
        sandbox.run_sql("CALL debias('clean', 'people', 'script:screen', token_budget => 0)");
    assert_contains(&String::from_utf8_lossy(&finished.stderr), "nothing to do");
    for (sql, column, expected) in [
        ("judge('v1', 'empathy', 'script:judge'", "mean", json!(4.0)),
        ("judge('v1', 'empathy', 'script:chooser', against => 'v2'", "win_rate", json!(0.5)),
        ("debias('again', 'people', 'script:screen'", "removed", json!(2)),
    ] {
        assert_eq!(
            sandbox.query_rows(&format!("CALL {sql}, token_budget => 0)"))[0][column],
            expected
        );
    }
}

#[test]
fn a_cached_reply_is_parsed_again() {
    let server = Server::start_with_script(|_| reply_with_text("3"));
    let sandbox = server.create_sandbox();
    add_run(&sandbox, "bot", &["Hello"]);
    sandbox.query_rows(JUDGE);
    let cache = Connection::open(sandbox.get_path("test.db-replies")).unwrap();
    for (text, raw, expected, request_count) in
        [("1", "1. Tone: warm.\nScore: 5", "[5.0]", 1), ("4", "4/10", "[3.0]", 2)]
    {
        cache.execute("UPDATE replies SET text = ?, raw = ?", [text, raw]).unwrap();
        assert_eq!(sandbox.query_value(&format!("{JUDGE}; {SCORES}")), expected);
        assert_eq!(server.count_requests(), request_count);
    }
}

#[test]
fn unusable_judge_replies_are_requested_again() {
    let (server, set_reply) = start_switchable_server("I cannot say.");
    let sandbox = server.create_sandbox();
    add_run(&sandbox, "bot", &["Hello"]);
    sandbox.expect_error(JUDGE);
    let judge = format!("{JUDGE}; {SCORES}");
    set_reply("1");
    assert_eq!(sandbox.query_value(&judge), "[1.0]");
    assert_eq!(sandbox.query_value("SELECT llm('test:other', 'Hi')"), "1");
    set_reply("5");
    assert_eq!(sandbox.query_value(&judge), "[1.0]");
    assert_contains(&sandbox.expect_error("CALL drop_replies('test:jj')"), "did you mean 'test:j'");
    assert_eq!(sandbox.query_rows("CALL drop_replies('TEST:j')")[0]["replies"], 1);
    assert_eq!(sandbox.query_value(&judge), "[5.0]");
    assert_eq!(sandbox.query_value("SELECT llm('test:other', 'Hi')"), "1");

    add_personas(&sandbox, 1);
    set_reply("Yes");
    assert_eq!(sandbox.query_rows(DEBIAS)[0]["removed"], 1);
    set_reply("No");
    let again = DEBIAS.replace(')', ", replace => true)");
    assert_eq!(
        sandbox.query_value(&format!("CALL drop_replies('test:j'); {again}; {KEPT}")),
        "I am p1."
    );
}

#[test]
fn optimize_prompt_with_replace_runs_its_trials_again_and_keeps_handwritten_slots() {
    let optimize = "CALL optimize_prompt('best', 'c', features => 'length', model => 'test:m', budget => 0,
                        confirm => false, dialogues => 1, turns => 2, protocol => 'paper', replace => true)";
    let (server, set_reply) = start_switchable_server("one two");
    let sandbox = server.create_sandbox();
    sandbox.query_rows(
        "CALL import_corpus('c', (SELECT 1 AS dialogue, column1 AS speaker, 'a b' AS text FROM (VALUES ('x'), ('y'))));
         UPDATE dialogues SET topic = 'x'",
    );
    // The score is |simulated - 2| / 2, for turns of that many words.
    assert_eq!(sandbox.query_rows(optimize)[0]["score"], 0.0);
    set_reply("one two three");
    sandbox.query_rows(
        "INSERT INTO prompt_slots (prompt, slot, text) VALUES ('best', 'style', 'Mumble.')",
    );
    assert_eq!(sandbox.query_rows(optimize)[0]["score"], 0.5);
    assert_eq!(
        sandbox.query_value("SELECT prompt FROM prompt_slots WHERE origin = 'user'"),
        "best"
    );
    let sandbox = sandbox.with_variable(
        "COLLOQ_TEST_URL",
        &Server::start_with_script(|_| reply_with_text("one two three four")).url,
    );
    assert_contains(
        &sandbox.expect_error(&optimize.replace("replace => true", "replace => false")),
        "model server changed",
    );
    assert_eq!(sandbox.query_rows(optimize)[0]["score"], 1.0);
}

#[test]
fn a_recipe_names_the_server_of_each_remote_model() {
    let start_server = || {
        Server::start_with_script(|request| {
            reply_with_text(if request.get_last_message().contains("Yes or No") {
                "No"
            } else {
                "I like tea."
            })
        })
    };
    for sql in [
        DEBIAS,
        "CALL generate_personas('cast', count => 1, model => 'test:m')",
        "CALL simulate('talks', personas => 'people', method => 'paper', model => 'test:m', turns => 2)",
        "CALL evaluate_replies('replies', 'valid.txt', model => 'test:m')",
    ] {
        let sandbox = start_server().create_sandbox();
        add_personas(&sandbox, 2);
        sandbox.write_file("valid.txt", "1 hi !\thello .\n");
        let expected = sandbox.query_rows(sql);
        let sandbox = sandbox.with_variable("COLLOQ_TEST_KEY", "sk-rotated-1");
        assert_eq!(sandbox.query_rows(sql), expected);
        let sandbox = sandbox.with_variable("COLLOQ_TEST_URL", "");
        assert_eq!(sandbox.query_rows(sql), expected);
        let sandbox = sandbox.with_variable("COLLOQ_TEST_URL", &start_server().url);
        assert_contains(&sandbox.expect_error(sql), "model server changed");
    }
}

#[test]
fn debias_applies_a_changed_overrule() {
    let server = Server::start_with_script(|request| {
        reply_with_text(if request.get_last_message().contains("p1") { "Yes" } else { "No" })
    });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 3);
    sandbox.query_rows(&format!("{DEBIAS}; UPDATE persona_sentences SET text = 'Mine.' WHERE persona_set = 'clean' AND persona = 'p3'"));
    for (edit, expected) in [
        (
            "INSERT INTO bias_overrules VALUES ('I am p1.', 'kept'), ('I am p2.', 'removed')",
            "I am p1. Mine.",
        ),
        ("UPDATE bias_overrules SET verdict = 'kept'", "I am p1. I am p2. Mine."),
        ("DELETE FROM bias_overrules", "I am p2. Mine."),
    ] {
        assert_eq!(sandbox.query_value(&format!("{edit}; {DEBIAS}; {KEPT}")), expected, "{edit}");
    }
    let verdicts =
        "SELECT group_concat(verdict || ' ' || stage, ', ' ORDER BY persona) FROM bias_verdicts";
    assert_eq!(sandbox.query_value(verdicts), "removed judge, kept judge, kept judge");
    assert_eq!(sandbox.query_value("SELECT count(*) FROM bias_overrules"), 0);
}

#[test]
fn overrules_persist_after_replace_and_drop() {
    let sandbox = Server::start_with_script(|_| reply_with_text("No")).create_sandbox();
    add_personas(&sandbox, 2);
    sandbox.query_rows(&format!(
        "{DEBIAS}; UPDATE bias_verdicts SET verdict = 'removed' WHERE persona = 'p1'"
    ));
    for sql in [
        "CALL debias('clean', 'people', 'test:other', replace => true)",
        "CALL drop_personas('clean'); CALL debias('clean', 'people', 'test:j')",
        "CALL drop_personas('people'); CALL import_personas('people', (SELECT 'I am p1.' AS text UNION SELECT 'I am p2.'));
         CALL debias('clean', 'people', 'test:j', replace => true)",
    ] {
        assert_eq!(sandbox.query_value(&format!("{sql}; {KEPT}")), "I am p2.", "{sql}");
    }
}
