//! The documented behaviour of hosted services and bot frameworks, on a scripted server.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::import::assert_contains;
use crate::reply_parsing::{get_bot_turn, start_bot};
use crate::server::{Answer, Server, reply_with_error, reply_with_json, reply_with_text};
use crate::support::Sandbox;
use crate::target::{add_personas, format_simulate_call, is_bot};

const ASK: &str = "CALL llm_batch((SELECT 'Hi'), 'test:m')";

fn build_completion(content: &str, finish_reason: &str, usage: Value) -> Answer {
    reply_with_json(
        json!({"choices": [{"message": {"content": content}, "finish_reason": finish_reason}], "usage": usage}),
    )
}

/// Runs three turns against a bot that always answers `body`. Returns the user's server too.
fn run_custom_bot(pointer: &str, body: Value) -> (Server, Sandbox) {
    let (user_server, sandbox) = start_bot("Hi", || reply_with_text(""));
    let sandbox = sandbox
        .with_variable(
            "COLLOQ_SHOP_URL",
            &Server::start_with_script(move |_| reply_with_json(body.clone())).url,
        )
        .with_variable("COLLOQ_SHOP_REQUEST", r#"{"message": "{{message}}"}"#)
        .with_variable("COLLOQ_SHOP_REPLY", pointer);
    let rows = sandbox.query_rows(
        &format_simulate_call("turns => 3, method => 'paper'").replace("test:bot", "shop:bot"),
    );
    assert_eq!(rows[0]["target_errors"], 0);
    (user_server, sandbox)
}

#[test]
fn a_deprecated_temperature_is_omitted_and_recorded() {
    for message in
        ["`temperature` is deprecated for this model.", "invalid temperature: only 1 is allowed"]
    {
        let server =
            Server::start_with_script(move |request| match request.body.get("temperature") {
                Some(_) if is_bot(request) => reply_with_error(400, message),
                _ => reply_with_text("Hello"),
            });
        let sandbox = server.create_sandbox();
        add_personas(&sandbox, 1);
        sandbox.query_rows(&format_simulate_call("turns => 4, method => 'paper'"));
        assert_eq!(get_bot_turn(&sandbox).1["own_temperature"], true);
        assert_eq!(server.count_requests(), 4 + 1);
    }
}

#[test]
fn an_account_error_stops_the_run_and_is_not_a_target_error() {
    for (status, message) in [
        (400, "Your credit balance is too low to access the API."),
        (400, "You have reached your specified API usage limits."),
        (400, "API key not valid. Please pass a valid API key."),
        (200, "Insufficient credits"),
    ] {
        let request_count = AtomicUsize::new(0);
        let (_, sandbox) =
            start_bot("Hi", move || match request_count.fetch_add(1, Ordering::Relaxed) {
                0 => reply_with_text("Hello"),
                _ => reply_with_error(status, message),
            });
        assert_contains(
            &sandbox.expect_error(&format_simulate_call("turns => 4, method => 'paper'")),
            message,
        );
        assert_eq!(
            sandbox.query_rows("SELECT end_reason FROM dialogues"),
            [json!({"end_reason": null})]
        );
    }
}

#[test]
fn reasoning_tokens_count_once_and_against_the_budget() {
    let details = json!({"reasoning_tokens": 1000});
    for usage in [
        json!({"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 1025}),
        json!({"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 1025, "completion_tokens_details": details}),
        json!({"prompt_tokens": 20, "completion_tokens": 1005, "total_tokens": 1025, "completion_tokens_details": details}),
        json!({"prompt_tokens": 20, "completion_tokens": 5, "completion_tokens_details": details}),
        json!({"input_tokens": 20, "output_tokens": 1005, "output_tokens_details": details}),
    ] {
        let sandbox =
            Server::start_with_script(move |_| build_completion("Yes.", "stop", usage.clone()))
                .create_sandbox();
        let sql = "CALL llm_batch((VALUES ('a'), ('b'), ('c')), 'test:m', concurrency => 1, token_budget => 2000)";
        assert_contains(&sandbox.expect_error(sql), "(2050 used)");
        let logged =
            sandbox.query_rows("SELECT requests, prompt_tokens, completion_tokens FROM runs");
        assert_eq!(
            logged,
            [json!({"requests": 2, "prompt_tokens": 40, "completion_tokens": 2010})]
        );
    }
}

#[test]
fn a_token_limit_exhausted_by_reasoning_is_increased() {
    let failures: [fn() -> Answer; 3] = [
        || {
            build_completion(
                "He",
                "length",
                json!({"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 515}),
            )
        },
        || {
            reply_with_json(
                json!({"choices": [{"finish_reason": "length"}], "usage": {"prompt_tokens": 3, "total_tokens": 515}}),
            )
        },
        || {
            reply_with_error(
                400,
                "Could not finish the message because max_tokens or model output limit was reached.",
            )
        },
    ];
    for failure in failures {
        let server = Server::start_with_script(move |request| {
            if request.body["max_tokens"] == 512 { failure() } else { reply_with_text("Hello") }
        });
        assert_eq!(server.create_sandbox().query_rows(ASK)[0]["reply"], "Hello");
        assert_eq!(server.list_requests()[1].body["max_tokens"], 512 + 4096);
    }
}

#[test]
fn a_content_filter_without_a_message_is_a_refusal() {
    let server = Server::start_with_script(|_| {
        reply_with_json(
            json!({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
        )
    });
    assert_eq!(
        server.create_sandbox().query_rows(ASK)[0]["error"],
        "the model refused: a content filter"
    );
    assert_eq!(server.count_requests(), 1);
}

#[test]
fn a_gateways_error_shows_its_cause() {
    let raw = json!({"error": {"message": "The model is retired"}}).to_string();
    let error = json!({"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}});
    let server = Server::start_with_script(move |_| Answer::Http(400, "", error.to_string()));
    assert_contains(
        &server.create_sandbox().expect_error(ASK),
        "Provider returned error: The model is retired",
    );
}

#[test]
fn the_last_message_of_a_thread_is_the_reply() {
    let content = json!([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "New."}]);
    let messages = json!([{"type": "ai", "content": "Old."}, {"type": "human", "content": "Hi"}, {"type": "ai", "content": content}]);
    let (_, sandbox) = run_custom_bot("/messages/-1/content", json!({"messages": messages}));
    assert_eq!(get_bot_turn(&sandbox).0, "New.");
}

#[test]
fn the_responses_api_gives_text_tool_calls_and_usage() {
    let output = json!([
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]},
        {"type": "function_call", "name": "refund", "arguments": "{}"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
    ]);
    let usage = json!({"input_tokens": 100, "output_tokens": 200});
    let (_, sandbox) =
        run_custom_bot("/output/*/content", json!({"output": output, "usage": usage}));
    assert_eq!(get_bot_turn(&sandbox).0, "Done.");
    assert_eq!(sandbox.query_value("SELECT name || arguments FROM tool_calls"), "refund{}");
    // The user's two turns cost 15 tokens each.
    assert_eq!(sandbox.query_value("SELECT prompt_tokens + completion_tokens FROM runs"), 330);
}

#[test]
fn a_reply_of_buttons_or_an_image_is_a_turn_in_the_user_prompt() {
    let buttons = json!([{"title": "Refund", "payload": "/refund"}, {"title": "Exchange", "payload": "/swap"}]);
    for (pointer, body, expected) in [
        ("/*/text", json!([{"buttons": buttons}]), "[Buttons: Refund | Exchange]"),
        (
            "/*/text",
            json!([{"text": "Which?", "buttons": buttons}]),
            "Which?\n[Buttons: Refund | Exchange]",
        ),
        ("/*/text", json!([{"image": "map.png"}]), "[Image]"),
        ("/0/text", json!([{"attachment": {"type": "video"}}]), "[Attachment]"),
        (
            "/answer/text",
            json!({"answer": {"text": null}, "quick_replies": ["Yes"]}),
            "[Buttons: Yes]",
        ),
    ] {
        let (user_server, sandbox) = run_custom_bot(pointer, body);
        assert_eq!(get_bot_turn(&sandbox).0, expected);
        assert_contains(&user_server.list_requests()[1].join_messages(), expected);
    }
}
