//! The formats of chat and text completions, with the ways in which servers differ.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::completion::Completion;
use super::message::CompletionBuilder;
use super::quirk::Quirk;
use super::request::RemoteRequest;
use crate::model::{Message, Role, Task};

/// Tokens added to the limit of a model that reasons before it writes.
const REASONING_TOKENS: usize = 4096;
/// A choice is one word, but a model that ignores `response_format` may explain it first.
const MIN_CHOICE_TOKENS: usize = 256;

/// Each sampling setting is explicit, because the defaults of llama-server and vLLM differ.
pub fn build_text_body(model: &str, prompt: &str, request: &RemoteRequest) -> Value {
    let mut body = json!({
        "model": model, "prompt": escape_control_tokens(prompt), "n": request.sample_count,
        "max_tokens": request.max_tokens, "seed": request.get_short_seed(),
        "temperature": request.temperature, "min_p": request.min_p, "top_k": 0, "top_p": 1,
    });
    if request.task == Task::WriteLine {
        body["stop"] = json!(["\n"]);
    }
    body
}

pub fn build_chat_body(model: &str, request: &RemoteRequest, quirks: &[Quirk]) -> Value {
    let has_quirk = |quirk| quirks.contains(&quirk);
    let mut messages = request.serialize_messages();
    for message in &mut messages {
        if let Some(Value::String(content)) = message.get_mut("content") {
            *content = escape_control_tokens(content);
        }
    }
    if let [Message { role: Role::System, content, .. }, first, ..] = request.get_messages()
        && has_quirk(Quirk::NoSystemMessage)
    {
        let joined = escape_control_tokens(&format!("{content}\n\n{}", first.content));
        messages.splice(..2, [json!(Message::new(first.role, joined))]);
    }
    let min_tokens = if matches!(request.task, Task::Choose(_)) { MIN_CHOICE_TOKENS } else { 1 };
    let extra = if has_quirk(Quirk::ReasoningTokens) { REASONING_TOKENS } else { 0 };
    let limit =
        if has_quirk(Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
    let mut body = json!({ "model": model, "messages": messages });
    body[limit] = request.max_tokens.max(min_tokens).saturating_add(extra).into();
    if let Some(tools) = &request.tools {
        body["tools"] = Value::clone(tools);
    }
    if !has_quirk(Quirk::NoTemperature) {
        body["temperature"] = request.temperature.into();
    }
    if !has_quirk(Quirk::NoSeed) {
        body["seed"] = request.get_short_seed().into();
    }
    if let Task::Choose(choices) = &request.task
        && sends_response_format(request, quirks)
    {
        let mut schema = json!({
            "type": "object", "properties": { "answer": { "type": "string", "enum": choices } },
            "required": ["answer"], "additionalProperties": false,
        });
        if request.requests_reason {
            let reason = json!({ "type": "string", "description": "One short sentence." });
            schema["properties"]["reason"] = reason;
            schema["required"] = json!(["answer", "reason"]);
        }
        body["response_format"] = json!({
            "type": "json_schema", "json_schema": { "name": "answer", "strict": true, "schema": schema },
        });
    }
    body
}

pub fn sends_response_format(request: &RemoteRequest, quirks: &[Quirk]) -> bool {
    request.requests_json && !quirks.contains(&Quirk::NoResponseFormat)
}

/// llama.cpp and Ollama read a chat template's markers inside a message as control tokens, so a turn
/// could end itself and pose as the system. A zero-width space inside each keeps it text.
fn escape_control_tokens(text: &str) -> String {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        let barred = r"<[|｜][^\s<>]*>|<[^\s<>]*[|｜]>";
        let tags = r"</?(?:s|bos|eos|think|(?:start|end)_of_\w+|tool_\w+)>|<</?SYS>>";
        let bracketed = r"\[/?(?:INST|SYSTEM_PROMPT|THINK|(?:AVAILABLE_)?TOOL[A-Z_]*)\]";
        Regex::new(&[barred, tags, bracketed].join("|")).expect("the pattern is valid")
    });
    let split = |found: &Captures| format!("{}\u{200b}{}", &found[0][..1], &found[0][1..]);
    MARKER.replace_all(text, split).into()
}

/// Empty if the body is not a completion, or is one that the server aborted.
pub fn parse_completions(body: &Value, request: &RemoteRequest) -> Vec<Completion> {
    // For several samples, some versions of llama-server send a list of responses.
    let responses = body.as_array().map_or(std::slice::from_ref(body), Vec::as_slice);
    let choices = responses.iter().filter_map(|response| response["choices"].as_array()).flatten();
    let parse = |choice| parse_completion(choice, request);
    choices.take(request.sample_count).map_while(parse).collect()
}

fn parse_completion(choice: &Value, request: &RemoteRequest) -> Option<Completion> {
    let finish_reason = choice["finish_reason"].as_str().unwrap_or_default();
    if matches!(finish_reason, "error" | "abort" | "insufficient_system_resource") {
        return None;
    }
    let cut_off = matches!(finish_reason, "length" | "model_length");
    if request.is_text_completion() {
        let content = choice["text"].as_str()?.to_owned();
        return Some(Completion { content, cut_off, ..Completion::default() });
    }
    let is_filtered = finish_reason.starts_with("content_filter") || finish_reason == "refusal";
    let message = &choice["message"];
    // Gemini omits the message after a filter, and when reasoning has used up the limit.
    if message.is_null() && !is_filtered && !cut_off {
        return None;
    }
    let get_text = |key: &str| message[key].as_str().filter(|text| !text.is_empty());
    let mut builder = CompletionBuilder::default();
    if let Some(reasoning) = get_text("reasoning").or(get_text("reasoning_content")) {
        builder.add_reasoning(reasoning);
    }
    builder.add_content(&message["content"]);
    builder.add_fields(message);
    let refusal = get_text("refusal").or(is_filtered.then_some("a content filter"));
    let message = (request.tools.is_some() && message.is_object()).then(|| message.clone());
    Some(Completion {
        refusal: refusal.map(String::from),
        message,
        ..builder.into_completion(cut_off)
    })
}
