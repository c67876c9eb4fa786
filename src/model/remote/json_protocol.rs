//! The JSON that a bot reads and writes if it is a program or a function.

use serde_json::{Value, json};

use super::completion::format_excerpt;
use super::message::CompletionBuilder;
use super::request::RemoteRequest;
use super::usage::parse_usage;
use crate::error::{Result, bail};
use crate::model::{ModelCapabilities, Reply, Request, Usage, estimate_tokens};

pub const DEFAULT_CONTEXT_LENGTH: usize = 32_768;

pub fn get_capabilities() -> ModelCapabilities {
    ModelCapabilities { tool_calls: true, ..ModelCapabilities::default() }
}

/// Fails if `request` needs more than a reply to messages from the model `name`.
pub fn convert_request(name: &str, request: Request) -> Result<RemoteRequest> {
    let needs_logits = request.logits_processor.is_some() || request.task.requires_local_model();
    let request = RemoteRequest::from(request);
    if needs_logits || request.is_text_completion() {
        bail!("this needs a local model; {name} only writes replies to messages");
    }
    Ok(request)
}

pub fn serialize_request(request: &RemoteRequest) -> String {
    let mut json = json!({
        "session": request.get_or_create_session(),
        "message": request.get_user_message(),
        "messages": request.serialize_messages(),
    });
    if let Some(tools) = &request.tools {
        json["tools"] = Value::clone(tools);
    }
    json.to_string()
}

/// An error continues a sentence that starts with the bot's name.
pub fn parse_reply(
    text: &str,
    request: &RemoteRequest,
    usage: &mut Usage,
) -> Result<Reply, String> {
    let json: Value = serde_json::from_str(text).unwrap_or_default();
    let mut builder = CompletionBuilder::default();
    // OpenAI's messages call the text `content`.
    let is_valid =
        json.is_object() && builder.add_content(json.get("text").unwrap_or(&json["content"]));
    builder.add_fields(&json);
    let completion = builder.into_completion(false);
    let has_valid_calls = match &json["tool_calls"] {
        Value::Array(calls) => calls.len() <= completion.tool_calls.len(),
        other => other.is_null(),
    };
    let excerpt = format_excerpt(text);
    if !is_valid || !has_valid_calls {
        return Err(format!(
            r#"must write one JSON line such as {{"text": "Hello", "tool_calls": []}}, but wrote '{excerpt}'"#
        ));
    }
    let reported = parse_usage(&json);
    usage.prompt_tokens = reported.prompt_tokens.unwrap_or_else(|| request.estimate_tokens());
    usage.completion_tokens =
        reported.completion_tokens.unwrap_or_else(|| estimate_tokens(&completion.content));
    completion.parse_reply(&request.task).map_err(|error| format!("wrote '{excerpt}': {error}"))
}
