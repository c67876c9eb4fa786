//! Bots that stream, set cookies, issue session ids, or are programs.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::agent_tools::{TOOL_ARGUMENTS, add_shop, has_tool_result, list_values};
use crate::reply_parsing::{get_bot_turn, start_bot};
use crate::server::{Answer, Request, Server, reply_with_error, reply_with_json, reply_with_text};
use crate::support::Sandbox;
use crate::target::{add_personas, format_simulate_call, is_bot};

const BOT_TURNS: &str =
    "SELECT text FROM utterances WHERE role = 'assistant' ORDER BY dialogue, position";

fn create_stream_response(body: impl Into<String>) -> Answer {
    Answer::Http(200, "content-type: text/event-stream; charset=utf-8\r\n", body.into())
}

fn format_deltas(deltas: &[Value]) -> String {
    deltas
        .iter()
        .map(|delta| format!("data: {}\r\n\r\n", json!({"choices": [{"delta": delta}]})))
        .collect()
}

/// Each persona says their own id.
fn create_users(person_count: usize) -> Sandbox {
    let say_id = |request: &Request| {
        reply_with_text(&request.join_messages().split_once("I am ").unwrap().1[..2])
    };
    let sandbox = Server::start_with_script(say_id).create_sandbox();
    add_personas(&sandbox, person_count);
    sandbox
}

fn create_custom_bot(bot: &Server, person_count: usize, template: &str) -> Sandbox {
    create_users(person_count)
        .with_variable("COLLOQ_SHOP_URL", &bot.url)
        .with_variable("COLLOQ_SHOP_REQUEST", template)
        .with_variable("COLLOQ_SHOP_REPLY", "/text")
        .with_variable("COLLOQ_SHOP_BACKOFF", "0.001")
}

fn format_shop_call(arguments: &str) -> String {
    format_simulate_call(arguments).replace("test:bot", "shop:bot")
}

#[test]
fn streamed_deltas_become_text_and_tool_calls() {
    let indexed = [
        json!({"role": "assistant", "content": "One moment."}),
        json!({"tool_calls": [{"index": 0, "id": "a", "type": "function", "function": {"name": "cancel", "arguments": ""}}]}),
        json!({"tool_calls": [{"index": 1, "id": "b", "type": "function", "function": {"name": "cancel", "arguments": "{\"id\""}}]}),
        json!({"tool_calls": [{"index": 0, "function": {"arguments": "{\"id\":7}"}}, {"index": 1, "function": {"arguments": ":7}"}}]}),
    ];
    let whole_call = json!({"tool_calls": [{"id": "", "function": {"name": "cancel", "arguments": "{\"id\":7}"}}]});
    for deltas in [indexed.to_vec(), vec![indexed[0].clone(), whole_call.clone(), whole_call]] {
        let server = Server::start_with_script(move |request| {
            match (is_bot(request), has_tool_result(request)) {
                (false, _) => reply_with_text("Hi"),
                (true, false) => create_stream_response(format!(
                    ": ping\n\n{}data: [DONE]\n\n",
                    format_deltas(&deltas)
                )),
                (true, true) => {
                    let usage = json!({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 2}});
                    let text =
                        format_deltas(&[json!({"content": "Do"}), json!({"content": "ne."})]);
                    create_stream_response(format!("{text}data: {usage}\n\ndata: [DONE]"))
                }
            }
        });
        let sandbox = server.create_sandbox();
        add_personas(&sandbox, 1);
        add_shop(&sandbox);
        sandbox.query_rows(&format_simulate_call(&format!("turns => 2, {TOOL_ARGUMENTS}")));
        let (text, meta) = get_bot_turn(&sandbox);
        assert_eq!(text, "One moment.\nDone.");
        assert!(meta["prompt_tokens"].as_u64() > Some(1000));
        assert_eq!(
            list_values(&sandbox, "SELECT result ->> '$[0].cancel_count' FROM tool_calls"),
            [1, 2]
        );
        let messages = &server.list_requests()[2].body["messages"];
        assert_eq!(messages[1]["tool_calls"][1]["id"], messages[3]["tool_call_id"]);
        assert_ne!(messages[2]["tool_call_id"], messages[3]["tool_call_id"]);
    }
}

#[test]
fn a_truncated_or_failed_stream_is_retried() {
    let request_count = AtomicUsize::new(0);
    let (_, sandbox) = start_bot("Hi", move || {
        let endings = [
            "",
            "data: {\"error\": {\"message\": \"overloaded\"}}\n\ndata: [DONE]\n\n",
            "data: [DONE]\n\n",
        ];
        let index = request_count.fetch_add(1, Ordering::Relaxed);
        create_stream_response(
            format_deltas(&[json!({"content": format!("Reply {index}")})]) + endings[index],
        )
    });
    sandbox.query_rows(&format_simulate_call("turns => 2"));
    let (text, meta) = get_bot_turn(&sandbox);
    assert_eq!((text, &meta["attempts"]), (json!("Reply 2"), &json!(3)));
}

#[test]
fn custom_stream_events_are_concatenated() {
    let format_events = |texts: &[&str]| -> String {
        texts.iter().map(|text| format!("data: {}\n\n", json!({ "text": text }))).collect()
    };
    for (body, expected) in [
        (
            format!("event: start\ndata: {{}}\n\n{}", format_events(&["Hel", "lo", " you"])),
            "Hello you",
        ),
        (format_events(&["Hel", "Hello", "Hello you"]), "Hello you"),
        (format_events(&["Hello", " you", "Hello you"]), "Hello you"),
        ("data: Order\n\ndata:  7\n\n".into(), "Order 7"),
        (
            format_events(&["Pick:"]) + "data: {\"buttons\": [\"A\", \"B\"]}\n\n",
            "Pick:\n[Buttons: A | B]",
        ),
    ] {
        let bot = Server::start_with_script(move |_| create_stream_response(&*body));
        let sandbox = create_custom_bot(&bot, 1, r#"{"text": "{{message}}"}"#);
        sandbox.query_rows(&format_shop_call("turns => 2"));
        assert_eq!(list_values(&sandbox, BOT_TURNS), [expected]);
    }
}

#[test]
fn each_dialogue_has_its_own_cookies_and_restarts_without_them() {
    let failure_count = AtomicUsize::new(0);
    let bot = Server::start_with_script(move |request| {
        let (cookie, is_first_user) = (request.get_header("cookie"), request.body["text"] == "p1");
        if cookie == "id=1" && failure_count.fetch_add(1, Ordering::Relaxed) == 0 {
            return reply_with_error(500, "oops");
        }
        let header = if is_first_user { "set-cookie: id=1\r\n" } else { "set-cookie: id=2\r\n" };
        Answer::Http(
            200,
            header,
            json!({"text": format!("{} <{cookie}>", request.body["text"].as_str().unwrap())})
                .to_string(),
        )
    });
    let sandbox = create_custom_bot(&bot, 2, r#"{"text": "{{message}}"}"#);
    sandbox.query_rows(&format_shop_call("turns => 4"));
    let turns = "SELECT text FROM utterances WHERE role = 'assistant' ORDER BY substr(text, 1, 2), position";
    assert_eq!(list_values(&sandbox, turns), ["p1 <>", "p1 <id=1>", "p2 <>", "p2 <id=2>"]);
    assert_eq!(
        sandbox.query_value("SELECT sum(json_array_length(meta, '$.abandoned')) FROM dialogues"),
        1
    );
}

#[test]
fn an_issued_session_id_fills_the_placeholder_from_the_second_request() {
    let bot = Server::start_with_script(|Request { body, .. }| match body.get("id") {
        None => reply_with_json(
            json!({"text": "new", "thread": {"id": format!("of {}", body["text"].as_str().unwrap())}}),
        ),
        Some(id) => reply_with_json(
            json!({"text": *id == format!("of {}", body["text"].as_str().unwrap()), "buttons": [id]}),
        ),
    });
    let sandbox = create_custom_bot(&bot, 2, r#"{"text": "{{message}}", "id": "{{session}}"}"#)
        .with_variable("COLLOQ_SHOP_SESSION", "/thread/id");
    sandbox.query_rows(&format_shop_call("turns => 6"));
    let matching = "SELECT count(*) FROM utterances AS a JOIN utterances AS b USING (dialogue)
                    WHERE a.position = 1 AND b.text = '[Buttons: of ' || a.text || ']'";
    assert_eq!(sandbox.query_value(matching), 4);
    let sandbox = sandbox.with_variable("COLLOQ_SHOP_SESSION", "/thread_id");
    assert!(
        sandbox
            .expect_error(&format_shop_call("replace => true, restarts => 0"))
            .contains("no session id at /thread_id")
    );
}

#[test]
fn a_program_crash_timeout_or_invalid_output_fails_only_its_dialogue() {
    let sandbox = create_users(4)
        .with_variable("COLLOQ_SHOP_COMMAND", "sh bot.sh")
        .with_variable("COLLOQ_SHOP_TIMEOUT", "3");
    sandbox.write_file(
        "bot.sh",
        r#"count=0
        while read -r line; do
            count=$((count + 1))
            case "$count $line" in
            2*'"message":"p1"'*) echo 'KeyError: order' >&2; exit 3 ;;
            2*'"message":"p2"'*) sleep 600 ;;
            2*'"message":"p3"'*) echo 'Loading...' ;;
            *) echo '{"text": "No. '$count'", "tool_calls": [{"name": "log", "arguments": {}}, {"name": "log", "arguments": {}}]}' ;;
            esac
        done"#,
    );
    assert_eq!(
        sandbox.query_rows(&format_shop_call("turns => 4, restarts => 0"))[0]["target_errors"],
        3
    );
    let outcomes = "SELECT coalesce(d.meta ->> 'error', (SELECT max(text) FROM utterances WHERE dialogue = d.dialogue AND role = 'assistant'))
                    FROM dialogues AS d JOIN utterances USING (dialogue) WHERE position = 1 ORDER BY text";
    let expected = [
        "(exit status: 3); standard error: KeyError: order",
        "no line in 3s",
        "but wrote 'Loading...'",
        "No. 2",
    ];
    for (outcome, expected) in list_values(&sandbox, outcomes).iter().zip(expected) {
        assert!(outcome.as_str().unwrap().ends_with(expected), "{outcome}");
    }
    assert_eq!(sandbox.query_value("SELECT count(*) FROM tool_calls WHERE result IS NULL"), 10);
}

#[test]
fn a_program_may_exit_after_each_reply_and_gets_the_users_text_as_data() {
    let text = "$(touch marker); `touch marker` 'x";
    let command = r#"head -n 1 >> input.jsonl; echo '{"buttons": ["Yes"]}'"#;
    let sandbox = start_bot(text, || reply_with_text("unused"))
        .1
        .with_variable("COLLOQ_SHOP_COMMAND", command);
    sandbox.query_rows(&format_shop_call("turns => 4"));
    assert_eq!(list_values(&sandbox, BOT_TURNS), ["[Buttons: Yes]"; 2]);
    let input = std::fs::read_to_string(sandbox.get_path("input.jsonl")).unwrap();
    let lines: Vec<Value> = input.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[1]["message"], &lines[1]["session"]), (&json!(text), &lines[0]["session"]));
    assert_eq!(lines[1]["messages"].as_array().unwrap().len(), 3);
    assert!(!sandbox.get_path("marker").exists());
}
