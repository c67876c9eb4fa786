//! `replay_dialogues`.

use serde_json::json;

use crate::agent_tools::{TOOL_ARGUMENTS, add_check, list_values, start_agent};
use crate::server::{Server, reply_with_text};
use crate::target::format_simulate_call;

#[test]
fn a_replay_inherits_tools_and_checks_and_marks_divergences() {
    let (server, sandbox) = start_agent(2, &[("cancel", r#"{"id": 7}"#)]);
    add_check(&sandbox, "twice", "sql", "SELECT cancel_count = 2 FROM orders WHERE id = 7");
    sandbox.query_rows(&format_simulate_call(&format!(
        "turns => 4, target_prompt => 'Be brief', {TOOL_ARGUMENTS}"
    )));
    sandbox.query_rows("UPDATE utterances SET text = 'Sorry.' WHERE dialogue = '2' AND position = 4; DELETE FROM checks");
    let (replay, request_count) =
        ("CALL replay_dialogues('again', 'run', 'test:bot'", server.count_requests());
    let preview = sandbox.query_rows(&format!("{replay}, dry_run => true)"));
    assert_eq!((&preview[1]["calls"], server.count_requests()), (&json!(2), request_count));
    assert!(
        sandbox
            .expect_error(&format!("{replay}, token_budget => 1, concurrency => 1)"))
            .contains("budget")
    );
    let rows = sandbox.query_rows(&format!("{replay})"));
    assert_eq!(rows[0]["departs_at"], json!(null));
    let expected = json!({"dialogue": "2", "end_reason": "source_ended", "departs_at": 4, "stored_reply": "Sorry.", "reply": "Done.", "failed_checks": 0});
    assert_eq!(rows[1], expected);
    assert_eq!(
        list_values(&sandbox, "SELECT passed FROM check_results WHERE corpus = 'again'"),
        [1, 1]
    );
    let requests = &server.list_requests()[request_count..];
    assert!(
        requests.len() == 8 && requests.iter().all(|r| r.join_messages().starts_with("Be brief"))
    );

    sandbox.query_rows("UPDATE tool_calls SET arguments = '{\"id\": 8}' WHERE corpus = 'again'");
    let rows =
        sandbox.query_rows("CALL replay_dialogues('third', 'again', 'test:bot', among => '1')");
    assert_eq!((rows.len(), &rows[0]["departs_at"]), (1, &json!(2)));
    let shop = rusqlite::Connection::open(sandbox.get_path("shop.db")).unwrap();
    shop.execute_batch("DELETE FROM orders").unwrap();
    assert!(
        sandbox
            .expect_error(&format!("{replay}, replace => true)"))
            .contains("shop.db has changed")
    );
}

#[test]
fn logs_and_their_tool_calls_are_pseudonymised() {
    let server = Server::start_with_script(|_| reply_with_text("Noted."));
    let sandbox = server.create_sandbox();
    sandbox.write_file(
        "logs.csv",
        "dialogue,role,text\n1,agent,Welcome\n1,customer,hi\n1,customer,my code is kestrel77\n1,agent,Noted.\n1,customer,thanks\n",
    );
    sandbox.query_rows("CALL import_corpus('logs', 'logs.csv')");
    // Only the call shows that this word is a password.
    sandbox.query_rows(r#"INSERT INTO tool_calls VALUES ('logs', '1', 4, 'log_in', '{"password": "kestrel77"}', '[{"email": "ada@example.org"}]')"#);
    let values = sandbox.query_rows("CALL audit_pii('logs')");
    let get_surrogate = |value: &str| {
        values
            .iter()
            .find(|row| row["value"] == value)
            .map(|row| row["surrogate"].as_str().unwrap())
    };
    assert!(get_surrogate("ada@example.org").is_some());
    sandbox.query_rows("CALL replay_dialogues('again', 'logs', 'test:bot')");
    let first_turn = format!("hi\nmy code is {}", get_surrogate("kestrel77").unwrap());
    let turns = list_values(
        &sandbox,
        "SELECT text FROM utterances WHERE corpus = 'again' ORDER BY position",
    );
    assert_eq!(turns, [&first_turn, "Noted.", "thanks", "Noted."]);
    assert!(
        server.list_requests().iter().all(|request| !request.join_messages().contains("kestrel77"))
    );
}
