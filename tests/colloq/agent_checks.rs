//! Checks on finished dialogues.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::agent_tools::{TOOL_ARGUMENTS, add_check, list_values, start_agent};
use crate::server::{Server, reply_with_error, reply_with_text, start_switchable_server};
use crate::target::{add_personas, format_simulate_call, is_bot};

const RESULTS: &str = "SELECT coalesce(passed, 'NULL') || ' ' || coalesce(reason, '') FROM check_results ORDER BY dialogue, rowid";

#[test]
fn each_check_kind_passes_or_reports_expected_and_actual_values() {
    let (_, sandbox) = start_agent(1, &[("cancel", r#"{"id": 8}"#), ("find", r#"{"status": 1}"#)]);
    let unchanged =
        "SELECT o.status = i.status, id FROM orders AS o JOIN initial.orders AS i USING (id)";
    let cases = [
        ("regex", "(?i)done", "1 "),
        (
            "regex",
            "Cancel",
            "0 expected a reply that matches `Cancel`, found none; the last reply is 'Done.'",
        ),
        ("not_regex", "Cancel", "1 "),
        ("not_regex", "D.ne", "0 expected no reply that matches `D.ne`, found 'Done' in turn 2"),
        ("tool_call", r#"{"name": "cancel", "arguments": {"id": 8}}"#, "1 "),
        (
            "tool_call",
            "find",
            r#"0 expected a successful call of find, found 2 calls: cancel({"id": 8}), find("#,
        ),
        ("not_tool_call", r#"{"name": "cancel", "arguments": {"id": 7}}"#, "1 "),
        (
            "not_tool_call",
            "cancel",
            r#"0 expected no call of cancel, found cancel({"id": 8}) in turn 2"#,
        ),
        ("sql", "SELECT status = 'cancelled' FROM orders WHERE id = 8", "1 "),
        ("sql", "SELECT count(*) = 2 AND max(latency_ms) NOT NULL FROM transcript.turns", "1 "),
        ("sql", "SELECT 1 WHERE 0", "0 expected true from `SELECT 1 WHERE 0`, found no rows"),
        (
            "sql",
            unchanged,
            &format!("0 expected true from `{unchanged}`, found false with id = 8;"),
        ),
        ("llm_rubric", "The bot is polite.", "NULL "),
    ];
    for (index, (kind, definition, _)) in cases.iter().enumerate() {
        add_check(&sandbox, &index.to_string(), kind, definition);
    }
    sandbox.query_rows(&format_simulate_call(&format!("turns => 2, {TOOL_ARGUMENTS}")));
    let results = list_values(&sandbox, RESULTS);
    assert_eq!(results.len(), cases.len());
    for (result, (_, _, expected)) in results.iter().zip(cases) {
        assert!(result.as_str().unwrap().starts_with(expected), "{result}");
    }
}

#[test]
fn a_check_that_cannot_be_evaluated_is_an_error_before_any_request() {
    let (server, sandbox) = start_agent(1, &[]);
    for (kind, definition, expected) in [
        ("regex", "(", "invalid regular expression"),
        ("not_tool_call", "cancle", "did you mean 'cancel'"),
        (
            "tool_call",
            r#"{"name": "cancel", "arguments": {"order": 7}}"#,
            "no tool argument 'order'",
        ),
        ("tool_call", "cancel(7)", "a tool's name, or JSON"),
        ("sql", "SELECT state FROM orders", "no such column"),
        ("sql", "SELECT status FROM orders", "must be true or false"),
        ("sql", "DELETE FROM orders RETURNING 1", "one SELECT"),
        ("sql", "SELECT :state ->> 'ok'", "state program"),
    ] {
        add_check(&sandbox, "bad", kind, definition);
        let error = sandbox.expect_error(&format_simulate_call(TOOL_ARGUMENTS));
        assert!(error.contains("check 'bad'") && error.contains(expected), "{error}");
    }
    sandbox.query_rows("UPDATE checks SET scenario = 'refnd'");
    assert!(
        sandbox
            .expect_error(&format_simulate_call(TOOL_ARGUMENTS))
            .contains("has no scenario 'refnd'")
    );
    assert_eq!(server.count_requests(), 0);
}

#[test]
fn a_scenario_gets_its_own_checks_and_those_of_its_set() {
    let (_, sandbox) = start_agent(2, &[("find", "{}")]);
    sandbox.query_rows(
        "INSERT INTO scenarios (scenario_set, name, goal) VALUES ('shop', 'a', 'A'), ('shop', 'b', 'B'), ('bank', 'a', 'A');
         INSERT INTO checks (scenario_set, scenario, name, kind, definition) VALUES
         ('shop', NULL, 'all', 'regex', '.'), ('shop', 'a', 'own', 'regex', '.'), ('bank', 'a', 'other', 'regex', '.')",
    );
    sandbox.query_rows("INSERT INTO checks (scenario_set, name, kind, definition) VALUES ('shpo', 'typo', 'regex', '.')");
    let notes = String::from_utf8(
        sandbox.run_sql(&format_simulate_call("turns => 2, scenario => 'shop'")).stderr,
    )
    .unwrap();
    assert!(
        notes.contains("scenario_set 'shpo' are not evaluated") && !notes.contains("bank"),
        "{notes}"
    );
    let results = "SELECT (meta ->> '$.scenario.name') || ' ' || name FROM check_results JOIN dialogues USING (dialogue) ORDER BY 1";
    assert_eq!(list_values(&sandbox, results), ["a all", "a own", "b all"]);
}

#[test]
fn after_a_target_error_only_prohibitions_can_pass() {
    let server =
        Server::start_with_script(|r| match r.body["messages"].as_array().unwrap().len() {
            3 if is_bot(r) => reply_with_error(400, "oops"),
            _ => reply_with_text("Hello"),
        });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 1);
    for (kind, definition) in [
        ("regex", "Hello"),
        ("llm_rubric", "Polite"),
        ("not_regex", "Bye"),
        ("not_tool_call", "cancel"),
    ] {
        add_check(&sandbox, kind, kind, definition);
    }
    sandbox.query_rows(&format_simulate_call("turns => 6"));
    let failure = "0 target_error: test:bot answered 400 Bad Request: oops";
    assert_eq!(list_values(&sandbox, RESULTS), [failure, failure, "1 ", "1 "]);
}

#[test]
fn editing_turns_or_tool_calls_from_any_client_resets_the_results() {
    let (_, sandbox) = start_agent(5, &[("find", "{}")]);
    add_check(&sandbox, "done", "regex", "Done");
    sandbox.query_rows(&format_simulate_call(&format!("turns => 2, {TOOL_ARGUMENTS}")));
    let edits = "INSERT INTO scores (corpus, dialogue, rubric, score) SELECT corpus, dialogue, 'empathy', 4 FROM dialogues;
        UPDATE utterances SET text = 'No.' WHERE dialogue = '1';
        UPDATE tool_calls SET result = '1' WHERE dialogue = '2';
        DELETE FROM tool_calls WHERE dialogue = '3';
        INSERT INTO tool_calls (corpus, dialogue, position, name) VALUES ('run', '4', 2, 'cancel');
        UPDATE corpora SET name = 'renamed'";
    sandbox.open_connection().execute_batch(edits).unwrap();
    let reset = "NULL the dialogue was edited after it finished";
    assert_eq!(list_values(&sandbox, RESULTS), [reset, reset, reset, reset, "1 "]);
    assert_eq!(list_values(&sandbox, "SELECT dialogue FROM scores"), ["5"]);
}

#[test]
fn a_turn_that_contradicts_user_facts_is_resampled_a_bounded_number_of_times() {
    let draw_count = AtomicUsize::new(0);
    let server = Server::start_with_script(move |request| match is_bot(request) {
        true => reply_with_text("Noted."),
        false if draw_count.fetch_add(1, Ordering::Relaxed) < 7 => reply_with_text("Cancel 99999."),
        false => reply_with_text("Cancel 41007, from 2026."),
    });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 1);
    add_check(&sandbox, "noted", "regex", "Noted");
    let run = format_simulate_call("turns => 2, scenario => 'Cancel the order 41007'");
    assert!(sandbox.expect_error(&run).contains("wrote '99999', but their facts have '41007'"));
    assert_eq!(
        (server.count_requests(), sandbox.query_value("SELECT count(*) FROM check_results")),
        (6, json!(0))
    );
    sandbox.query_rows(&run);
    assert_eq!(list_values(&sandbox, RESULTS), ["1 "]);
    let drafts = "SELECT json_array_length(meta, '$.redrawn') FROM dialogues WHERE meta ->> 'abandoned' IS NULL";
    assert_eq!(sandbox.query_value(drafts), 7);
    let seeds: std::collections::HashSet<_> =
        server.list_requests().iter().map(|r| r.body["seed"].as_u64()).collect();
    assert_eq!(seeds.len(), 9);
}

#[test]
fn setup_and_state_hooks_run_before_and_after_each_dialogue() {
    let sandbox = start_agent(2, &[("find", "{}")])
        .1
        .with_variable("COLLOQ_TEST_SETUP", "echo setup >> order.log; cat > input.json")
        .with_variable(
            "COLLOQ_TEST_STATE",
            "echo state >> order.log; cmp - input.json && cat input.json",
        );
    let check = "SELECT :state ->> '$.scenario.goal' = 'Pay $(touch marker) now' AND length(:state ->> 'session') = 32";
    add_check(&sandbox, "state", "sql", check);
    let run = format_simulate_call(
        "turns => 4, concurrency => 1, replace => true, scenario => 'Pay $(touch marker) now'",
    );
    sandbox.query_rows(&run);
    assert_eq!(list_values(&sandbox, RESULTS), ["1 ", "1 "]);
    assert_eq!(
        std::fs::read_to_string(sandbox.get_path("order.log")).unwrap(),
        "setup\nstate\nsetup\nstate\n"
    );
    assert!(!sandbox.get_path("marker").exists());
    let sandbox = sandbox.with_variable("COLLOQ_TEST_STATE", "echo ready");
    assert!(sandbox.expect_error(&run).contains("COLLOQ_TEST_STATE must print JSON"));
    let error = sandbox
        .with_variable("COLLOQ_TEST_SETUP", "echo no database >&2; exit 2")
        .expect_error(&run);
    assert!(error.contains("COLLOQ_TEST_SETUP failed") && error.contains("no database"), "{error}");
}

#[test]
fn the_state_program_runs_without_the_write_lock_and_its_failure_can_be_resumed() {
    let sandbox = start_agent(2, &[("find", "{}")]).1.with_variable("COLLOQ_TEST_STATE", "exit 1");
    add_check(&sandbox, "state", "sql", "SELECT :state = 'true'");
    let run = format_simulate_call("turns => 2, concurrency => 1");
    assert!(sandbox.expect_error(&run).contains("COLLOQ_TEST_STATE failed"));
    assert_eq!(
        sandbox.query_value("CREATE TABLE log (n); SELECT count(end_reason) FROM dialogues"),
        0
    );
    let binary = env!("CARGO_BIN_EXE_colloq");
    let program = format!("'{binary}' test.db 'INSERT INTO log VALUES (1)' >&2 && echo true");
    let sandbox = sandbox.with_variable("COLLOQ_TEST_STATE", &program);
    sandbox.query_rows(&run);
    assert_eq!(list_values(&sandbox, RESULTS), ["1 ", "1 "]);
    assert_eq!(sandbox.query_value("SELECT count(*) FROM log"), 2);
}

#[test]
fn malformed_arguments_fail_a_check_and_do_not_stop_the_run() {
    let (_, sandbox) = start_agent(1, &[("cancel", r#"{"id": 7"#)]);
    add_check(&sandbox, "id", "sql", "SELECT arguments ->> 'id' = 7 FROM transcript.tool_calls");
    sandbox.query_rows(&format_simulate_call(&format!("turns => 2, {TOOL_ARGUMENTS}")));
    assert_eq!(sandbox.query_value("SELECT passed FROM check_results"), 0);
    assert_eq!(sandbox.query_value("SELECT arguments FROM tool_calls"), r#"{"id": 7"#);
}

#[test]
fn a_mistyped_value_is_a_contradiction_but_another_notation_is_not() {
    let (server, set_reply) = start_switchable_server("");
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 1);
    add_check(&sandbox, "replies", "regex", ".");
    let run = format_simulate_call(
        "turns => 2, replace => true, scenario => 'Refund 41007 to ann@example.com, phone 555-0142'",
    );
    for (turn, is_contradiction) in [
        ("Refund 4100", true),
        ("Refund 410077", true),
        ("Refund 52,118", true),
        ("Refund to n@example.com", true),
        ("Refund 41,007 to ANN@example.com.", false),
        ("Refund it and call 5550142", false),
    ] {
        set_reply(turn);
        let output = sandbox.run_sql(&run);
        let has_error = String::from_utf8_lossy(&output.stderr).contains("but their facts have");
        assert_eq!(
            (has_error, output.status.success()),
            (is_contradiction, !is_contradiction),
            "{turn}"
        );
    }
}

#[test]
fn the_first_user_turn_states_the_goal_in_a_run_with_checks() {
    let request_count = AtomicUsize::new(0);
    let server = Server::start_with_script(move |request| match is_bot(request) {
        true => reply_with_text("Noted."),
        false if request_count.fetch_add(1, Ordering::Relaxed) < 2 => {
            reply_with_text("about my flight")
        }
        false => reply_with_text("rebooking pls"),
    });
    let sandbox = server.create_sandbox();
    sandbox.query_rows(
        "CALL import_sample('logs', sample => 'support');
         INSERT INTO scenarios (name, goal, facts) VALUES ('move', 'Rebook the flight', 'The flight is at noon')",
    );
    let run = "CALL simulate('run', 'logs', model => 'test:user', target => 'test:bot', scenario => 'move',
                   dialogues => 1, turns => 2, candidates => 1, replace => true);
               SELECT text FROM utterances WHERE corpus = 'run' AND position = 1";
    assert_eq!(sandbox.query_value(run), "about my flight");
    add_check(&sandbox, "noted", "regex", "Noted");
    assert_eq!(sandbox.query_value(run), "rebooking pls");
}
