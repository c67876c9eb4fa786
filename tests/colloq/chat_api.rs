//! The chat API client, through `llm()` and `llm_batch`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::server::{
    Answer, KEY, Request, Server, reply_with_error, reply_with_json, reply_with_text,
};
use crate::support::Sandbox;

const ASK: &str = "SELECT llm('test:m', 'Hi')";

/// From how many requests came before.
type Script = fn(usize) -> Answer;

fn start_scripted_server(script: Script) -> Server {
    let count = AtomicUsize::new(0);
    Server::start_with_script(move |_| script(count.fetch_add(1, Ordering::Relaxed)))
}

fn echo_uppercase(request: &Request) -> Answer {
    reply_with_text(request.get_last_message().to_uppercase())
}

fn format_batch_call(count: usize, options: &str) -> String {
    let prompts: Vec<_> = (0..count).map(|n| format!("('p{n}')")).collect();
    format!("CALL llm_batch((VALUES {}), 'test:m'{options})", prompts.join(", "))
}

#[test]
fn a_cached_reply_persists_after_a_rollback() {
    let server = Server::start_with_script(echo_uppercase);
    let sandbox = server.create_sandbox();
    sandbox.query_rows(&format!("BEGIN; CREATE TABLE t AS {ASK}; ROLLBACK"));
    assert_eq!(sandbox.query_value(ASK), "HI");
    let rows = sandbox.query_rows(
        "CALL llm_batch((SELECT key, value AS prompt FROM json_each('[\"Hi\", null, \"b\", \"b\"]')), 'test:m')",
    );
    let replies: Vec<_> = rows.iter().map(|row| &row["reply"]).collect();
    assert_eq!(json!(replies), json!(["HI", null, "B", "B"]));
    let requests = server.list_requests();
    assert_eq!(requests.len(), 2);
    assert_eq!(requests[0].path, "/v1/chat/completions");
    assert_eq!(requests[0].get_header("authorization"), format!("Bearer {KEY}"));
    let logged = sandbox.query_rows("SELECT requests, prompt_tokens, completion_tokens FROM runs");
    assert_eq!(logged, [json!({"requests": 1, "prompt_tokens": 10, "completion_tokens": 5})]);
}

#[test]
fn a_view_cannot_call_a_model() {
    let server = Server::start_with_script(echo_uppercase);
    let error =
        server.create_sandbox().expect_error(&format!("CREATE VIEW v AS {ASK}; SELECT * FROM v"));
    assert!(error.contains("unsafe use of llm"), "{error}");
    assert!(server.list_requests().is_empty());
}

#[test]
fn transient_errors_are_retried() {
    let server = start_scripted_server(|count| match count {
        0 => Answer::Http(429, "retry-after-ms: 1\r\n", String::new()),
        1 => Answer::Http(503, "retry-after: Wed, 21 Oct 2015 07:28:00 GMT\r\n", "<html>".into()),
        2 => Answer::Reset,
        3 => Answer::Hang,
        4 => Answer::Http(200, "", "{\"choices\": [".into()),
        5 => reply_with_text(" "),
        _ => reply_with_text("<think>hm</think>Hello"),
    });
    assert_eq!(
        server.create_sandbox().with_variable("COLLOQ_TEST_TIMEOUT", "1").query_value(ASK),
        "Hello"
    );
    let seeds: Vec<_> =
        server.list_requests().iter().map(|r| r.body["seed"].as_u64().unwrap()).collect();
    assert!(seeds[..6].iter().all(|&seed| seed == seeds[0]), "only a bad reply changes the seed");
    assert!(seeds[6] != seeds[0] && seeds[6] < 1 << 31);
}

#[test]
fn permanent_errors_stop_the_run_with_the_server_message() {
    let cases: [(Script, &str); 5] = [
        (|_| reply_with_error(401, "bad key"), "401 Unauthorized: bad key"),
        (|_| Answer::Http(404, "", r#"{"error": "no such model"}"#.into()), "no such model"),
        (|_| reply_with_error(429, "insufficient_quota"), "insufficient_quota"),
        (|_| Answer::Http(429, "retry-after: 86400\r\n", "tomorrow".into()), "tomorrow"),
        (|_| Answer::Http(307, "location: /elsewhere\r\n", String::new()), "307"),
    ];
    for (script, words) in cases {
        let server = start_scripted_server(script);
        let error =
            server.create_sandbox().expect_error(&format_batch_call(3, ", concurrency => 1"));
        assert!(error.contains(words), "{error}");
        assert_eq!(server.list_requests().len(), 1);
    }
}

#[test]
fn an_unresponsive_server_times_out() {
    let server = start_scripted_server(|_| reply_with_error(400, "no"));
    let error = server.create_sandbox().expect_error(&format_batch_call(100, ", concurrency => 1"));
    assert!(error.contains("the first 16 requests all failed"), "{error}");
}

#[test]
fn request_adjustments_for_a_reasoning_model_are_applied_and_reused() {
    let server = Server::start_with_script(|Request { body, .. }| {
        if body.get("max_tokens").is_some() {
            reply_with_error(
                400,
                "Unsupported parameter: 'max_tokens' is not supported with this model.",
            )
        } else if body.get("temperature").is_some() {
            reply_with_error(
                400,
                "Unsupported value: 'temperature' does not support 0 with this model.",
            )
        } else if body["max_completion_tokens"] == 512 {
            let message = json!({"content": null, "reasoning_content": "Well,"});
            reply_with_json(json!({"choices": [{"message": message, "finish_reason": "length"}]}))
        } else {
            reply_with_text("Done")
        }
    });
    let rows = server.create_sandbox().query_rows(&format_batch_call(3, ", concurrency => 1"));
    assert!(rows.iter().all(|row| row["reply"] == "Done"));
    assert_eq!(server.list_requests().len(), 3 + 3);
}

#[test]
fn a_rejected_prompt_does_not_fail_other_requests() {
    let server = Server::start_with_script(|request| match request.get_last_message() {
        "p0" => reply_with_json(
            json!({"choices": [{"message": {}, "finish_reason": "content_filter"}]}),
        ),
        "p1" => reply_with_error(400, "This model's maximum context length is 8 tokens"),
        "p2" => reply_with_text(""),
        _ => reply_with_text("Fine"),
    });
    let rows = server.create_sandbox().query_rows(&format_batch_call(4, ""));
    let errors: Vec<_> = rows.iter().map(|row| row["error"].as_str().unwrap_or("none")).collect();
    for (error, words) in errors.iter().zip(["refused", "context", "empty", "none"]) {
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn an_oversized_reply_is_rejected() {
    let error = start_scripted_server(|_| reply_with_text("a".repeat(5 << 20)))
        .create_sandbox()
        .expect_error(ASK);
    assert!(error.contains("more than 4 MiB"), "{error}");
}

#[test]
fn a_budget_stops_the_call_and_the_next_one_continues() {
    let server = Server::start_with_script(echo_uppercase);
    let sandbox = server.create_sandbox();
    assert_eq!(sandbox.query_rows(&format_batch_call(5, ", dry_run => true")).len(), 5);
    let error =
        sandbox.expect_error(&format_batch_call(5, ", concurrency => 1, token_budget => 30"));
    assert!(error.contains("budget of 30 tokens"), "{error}");
    assert_eq!(server.list_requests().len(), 2);
    assert_eq!(sandbox.query_rows(&format_batch_call(5, "")).len(), 5);
    assert_eq!(server.list_requests().len(), 5);
}

/// Fails if the key is in any file of the sandbox.
pub fn assert_no_key_on_disk(sandbox: &Sandbox) {
    for file in std::fs::read_dir(sandbox.get_path("")).unwrap().map(|file| file.unwrap().path()) {
        let bytes = std::fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(&KEY[3..14]), "{}", file.display());
    }
}

#[test]
fn an_echoed_key_is_never_shown_or_stored() {
    let server = Server::start_with_script(|request| {
        let key = request.get_header("authorization");
        let escaped = key.replace('-', "\\u002d");
        match request.get_last_message() {
            "reply" => reply_with_text(format!("<think>{key}</think>You sent {key}")),
            "refusal" => reply_with_json(json!({"choices": [{"message": {"refusal": key}}]})),
            "escaped" => Answer::Http(401, "", format!(r#"{{"got": "{escaped}"}}"#)),
            "broken" => Answer::Http(200, "", format!(r#"{{"got": "{key}"#)),
            _ => Answer::Http(403, "", format!("{}{key}", "x".repeat(276))),
        }
    });
    let sandbox = server.create_sandbox();
    for prompt in ["reply", "refusal", "escaped", "broken", "cut"] {
        let output = sandbox.run_sql(&format!("CALL llm_batch((SELECT '{prompt}'), 'test:m')"));
        let output_text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            output_text.contains("Bearer [key]") && !output_text.contains(&KEY[3..14]),
            "{output_text}"
        );
    }
    assert_no_key_on_disk(&sandbox);
}

#[test]
fn a_bot_with_its_own_api_is_a_provider() {
    let server = Server::start_with_script(|_| {
        reply_with_json(json!([{"text": "One."}, {"image": 1}, {"text": "Two."}]))
    });
    let sandbox = (server.create_sandbox())
        .with_variable("COLLOQ_TEST_REQUEST", r#"{"q": "Say: {{message}}", "all": "{{messages}}"}"#)
        .with_variable("COLLOQ_TEST_REPLY", "/*/text")
        .with_variable("COLLOQ_TEST_HEADERS", r#"{"X-Api-Key": "{{key}}"}"#);
    assert_eq!(sandbox.query_value(r#"SELECT llm('test:m', '"{{key}}"')"#), "One.\nTwo.");
    let request = &server.list_requests()[0];
    let all = json!([{"role": "user", "content": "\"{{key}}\""}]);
    assert_eq!(request.body, json!({"q": "Say: \"{{key}}\"", "all": all}));
    assert_eq!((request.get_header("x-api-key"), request.get_header("authorization")), (KEY, ""));
    let error = sandbox.with_variable("COLLOQ_TEST_REQUEST", r#""{{mesage}}""#).expect_error(ASK);
    assert!(error.contains("did you mean 'message'"), "{error}");
}

#[test]
fn a_provider_with_no_address_names_its_variable() {
    assert!(
        Sandbox::new().expect_error("SELECT llm('my-bot:m', 'Hi')").contains("COLLOQ_MY_BOT_URL")
    );
}

#[test]
fn a_reply_aborted_by_the_server_is_retried() {
    let server = start_scripted_server(|count| {
        match ["error", "abort", "insufficient_system_resource"].get(count) {
            Some(reason) => reply_with_json(
                json!({"choices": [{"message": {"content": "Hel"}, "finish_reason": reason}]}),
            ),
            None => reply_with_text("Hello"),
        }
    });
    assert_eq!(server.create_sandbox().query_value(ASK), "Hello");
}

#[test]
fn documented_gateway_errors_are_parsed() {
    let late = start_scripted_server(|_| {
        reply_with_json(json!({"error": {"code": 402, "message": "no credits"}}))
    });
    assert!(late.create_sandbox().expect_error(ASK).contains("402 Payment Required: no credits"));
    assert_eq!(late.count_requests(), 1);

    let server = Server::start_with_script(|request| match request.get_last_message() {
        "p0" => Answer::Http(
            403,
            "",
            json!({"error": {"metadata": {"flagged_input": "p0"}}}).to_string(),
        ),
        _ => reply_with_error(400, "prompt is too long: 9 tokens > 8 maximum"),
    });
    let rows = server.create_sandbox().query_rows(&format_batch_call(2, ""));
    for (row, words) in rows.iter().zip(["refused", "context"]) {
        assert!(row["error"].as_str().unwrap().contains(words), "{row}");
    }
}

#[test]
fn a_prompt_that_ollama_would_truncate_is_not_sent() {
    let server = Server::start_with_script(echo_uppercase);
    let sandbox = Sandbox::new().with_variable("OLLAMA_HOST", &server.url);
    let long = "SELECT llm('ollama:m', hex(zeroblob(9000)))";
    assert!(sandbox.query_value(long).is_null() && server.count_requests() == 0);
    assert!(sandbox.with_variable("COLLOQ_OLLAMA_CONTEXT", "8192").query_value(long).is_string());
}

#[test]
fn cached_replies_are_not_shared_between_servers() {
    let (first, second) = (
        start_scripted_server(|_| reply_with_text("First")),
        start_scripted_server(|_| reply_with_text("Second")),
    );
    let sandbox = first.create_sandbox();
    assert_eq!(sandbox.query_value(ASK), "First");
    let sandbox = sandbox.with_variable("COLLOQ_TEST_KEY", "sk-renewed-1");
    assert_eq!((sandbox.query_value(ASK), first.count_requests()), ("First".into(), 1));
    assert_eq!(sandbox.with_variable("COLLOQ_TEST_URL", &second.url).query_value(ASK), "Second");
}

#[test]
fn openai_requests_include_the_project_header() {
    let server = Server::start_with_script(echo_uppercase);
    let sandbox = Sandbox::new().with_variable("OPENAI_BASE_URL", &server.url);
    sandbox.with_variable("OPENAI_PROJECT_ID", "proj_1").query_rows("SELECT llm('openai:m', 'Hi')");
    assert_eq!(server.list_requests()[0].get_header("openai-project"), "proj_1");
}
