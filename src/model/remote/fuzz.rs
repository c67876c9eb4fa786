//! The fuzz target `replies`.

use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};

use super::endpoint::Endpoint;
use super::request::RemoteRequest;
use super::response::{Response, decode_body};
use crate::model::{Message, Prompt, Request, Task, Usage};

const KEY: &str = "sk-4f9a1c77";

thread_local! {
    /// A chat server, and a bot with an API of its own.
    static ENDPOINTS: [Endpoint; 2] = [false, true].map(|is_custom| {
        let lookup = |name: &str| match name.trim_start_matches("COLLOQ_X_") {
            "URL" => Some("http://127.0.0.1".into()),
            "KEY" => Some(KEY.into()),
            "REQUEST" if is_custom => Some(r#""{{message}}""#.into()),
            "REPLY" if is_custom => Some("/*/text".into()),
            _ => None,
        };
        Endpoint::new("x", "m", &lookup).unwrap()
    });
}

pub fn fuzz_reply(body: &str) {
    let mut headers: HeaderMap = body.parse().map(|wait| (RETRY_AFTER, wait)).into_iter().collect();
    if body.contains("data:") {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    }
    let create_task = |choices: [&str; 3]| Task::Choose(choices.map(String::from).into());
    let chat = Prompt::Chat(vec![Message::from_user("Hi")]);
    for (code, prompt, task) in [
        (200, chat.clone(), Task::WriteLine),
        (200, Prompt::Text("A:".into()), Task::WriteLine),
        (200, chat.clone(), create_task(["Yes", "No", "A"])),
        (200, chat.clone(), create_task(["1", "4", "5"])),
        (400, chat.clone(), Task::Write),
        (429, chat, Task::Write),
    ] {
        let status = StatusCode::from_u16(code).unwrap();
        let response =
            Response { status, headers: headers.clone(), body: decode_body(body.as_bytes()) };
        let request = RemoteRequest::from(Request { task, ..Request::new(prompt) });
        ENDPOINTS.with(|endpoints| {
            for endpoint in endpoints {
                let outcome =
                    response.parse_outcomes(endpoint, &request, &[], &mut Usage::default());
                assert!(!format!("{outcome:?}").contains(KEY));
                let mut replies = outcome.iter().flatten().flatten();
                assert!(replies.all(|reply| !reply.text.trim().is_empty()));
            }
        });
    }
}
