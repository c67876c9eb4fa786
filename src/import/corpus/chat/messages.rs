//! The messages of one chat: its turns and its tool calls.

use serde_json::{Map, Value};

use super::tool_calls::ToolCallLog;
use crate::error::Result;
use crate::import::corpus::builder::{CorpusBuilder, TurnInput, build_local_speaker_id};
use crate::import::corpus::columns::SENT;
use crate::import::table::Row;
use crate::import::time::{Timestamp, convert_unix_time};
use crate::import::{Omissions, json};
use crate::model::strip_reasoning;
use crate::store::checks::ToolCall;
use crate::store::corpus::TurnTimes;
use crate::store::scenarios::ASSISTANT;

pub const NOT_SPEECH: &str = "system and tool messages, which are not speech";
pub const REASONING: &str = "blocks of reasoning, which are not speech";

#[derive(PartialEq)]
enum RoleKind {
    Speech,
    System,
    Reasoning,
    ToolCall,
    ToolResult,
}

/// Also classifies the `type` of a part of a message, and of an item of OpenAI's Responses API.
fn classify_role(role: &str) -> RoleKind {
    match role.to_lowercase().as_str() {
        "system" | "developer" => RoleKind::System,
        "reasoning" | "thinking" | "redacted_thinking" => RoleKind::Reasoning,
        "function_call" | "tool_call" | "tool_use" | "server_tool_use" | "tool-call" => {
            RoleKind::ToolCall
        }
        "tool"
        | "function"
        | "observation"
        | "ipython"
        | "function_response"
        | "tool_response"
        | "tool_result"
        | "tool-result"
        | "function_call_output" => RoleKind::ToolResult,
        _ => RoleKind::Speech,
    }
}

pub fn is_speech(role: &str) -> bool {
    classify_role(role) == RoleKind::Speech
}

/// An assistant's `text` without its reasoning; `None` if it has none.
pub fn remove_reasoning(text: &str, omissions: &mut Omissions, row: Row) -> Option<String> {
    let answer = Some(strip_reasoning(text, false)).filter(|answer| answer != text.trim())?;
    omissions.add_omission(REASONING, row);
    Some(answer)
}

/// Removes the first of `keys` that is not null.
fn take_first_field(fields: &mut Map<String, Value>, keys: &[&str]) -> Option<Value> {
    keys.iter().find_map(|key| fields.shift_remove(*key).filter(|value| !value.is_null()))
}

/// Adds the turns of the dialogue `id`, and returns its tool calls. Each dialogue has a user of its
/// own, and all have the same assistant.
pub fn add_messages(
    builder: &mut CorpusBuilder,
    id: &str,
    messages: Vec<Value>,
    row: Row,
) -> Result<Vec<ToolCall>> {
    let mut log = ToolCallLog::default();
    for message in messages {
        let labels = ["role", "from", "speaker", "sender", "author", "type"];
        let label = labels
            .into_iter()
            .find_map(|key| Some((key, message[key].as_str()?.trim().to_owned())));
        let Some((label_key, label)) = label else {
            return Err(row.create_error("each message needs a 'role' or a 'from'"));
        };
        let kind = if message["channel"] == "analysis" {
            RoleKind::Reasoning
        } else {
            classify_role(&label)
        };
        match (kind, message) {
            (RoleKind::Speech, Value::Object(mut fields)) => {
                fields.shift_remove(label_key);
                add_speech(builder, id, &label, fields, &mut log, row);
            }
            (RoleKind::Reasoning, _) => builder.omissions.add_omission(REASONING, row),
            (RoleKind::ToolCall, message) if log.add_calls(&message) => {}
            (RoleKind::ToolResult, message) if log.add_result(&message) => {}
            _ => builder.omissions.add_omission(NOT_SPEECH, row),
        }
    }
    Ok(log.calls)
}

fn add_speech(
    builder: &mut CorpusBuilder,
    id: &str,
    label: &str,
    mut fields: Map<String, Value>,
    log: &mut ToolCallLog,
    row: Row,
) {
    let role = match label.to_lowercase().as_str() {
        "user" | "human" => "user",
        "assistant" | "gpt" | "chatgpt" | "model" | "bot" | "ai" => ASSISTANT,
        _ => label,
    };
    let speaker = match take_first_field(&mut fields, &["name"]).as_ref().and_then(Value::as_str) {
        None if role == ASSISTANT => ASSISTANT.to_owned(),
        name => build_local_speaker_id(id, name.unwrap_or(role)),
    };
    let parts = match take_first_field(
        &mut fields,
        &["content", "value", "text", "parts", "message", "refusal"],
    ) {
        Some(Value::Array(parts)) => parts,
        content => Vec::from_iter(content.map(|content| json::convert_to_text(&content).into())),
    };
    // Claude's export has the text twice.
    fields.shift_remove("text");
    let mut calls = Vec::from_iter(take_first_field(&mut fields, &["tool_calls", "function_call"]));
    let (mut texts, mut results) = (Vec::new(), Vec::new());
    for mut part in parts {
        let kind = if part["thought"] == true {
            RoleKind::Reasoning
        } else {
            classify_role(part["type"].as_str().unwrap_or_default())
        };
        match kind {
            RoleKind::Reasoning => builder.omissions.add_omission(REASONING, row),
            RoleKind::ToolCall => calls.push(part),
            RoleKind::ToolResult => results.push(part),
            _ if let Some(text) = part.as_str().or(part["text"].as_str()) => {
                texts.push(text.to_owned())
            }
            _ if let Some(call) = part.get_mut("functionCall") => calls.push(call.take()),
            _ if let Some(result) = part.get_mut("functionResponse") => results.push(result.take()),
            _ => builder.omissions.add_omission("parts of messages that are not text", row),
        }
    }
    let mut text = texts.join("\n");
    if role == ASSISTANT {
        text = remove_reasoning(&text, &mut builder.omissions, row).unwrap_or(text);
        calls.extend(ToolCallLog::extract_inline_calls(&mut text));
    } else {
        results.extend(ToolCallLog::extract_inline_results(&mut text));
    }
    if !text.trim().is_empty()
        || (calls.is_empty()
            && results.is_empty()
            && texts.iter().all(|text| text.trim().is_empty()))
    {
        fields.retain(|_, value| !value.is_null());
        let times = TurnTimes {
            start_seconds: SENT.iter().find_map(|key| read_unix_time(fields.get(*key)?)),
            end_seconds: None,
        };
        let turn =
            TurnInput { speaker: &speaker, role: Some(role), text: &text, meta: fields, times };
        log.turn_count += usize::from(builder.add_turn(id, turn, row).is_some());
    }
    let unread_count = calls.iter().filter(|call| !log.add_calls(call)).count()
        + results.iter().filter(|result| !log.add_result(result)).count();
    (0..unread_count).for_each(|_| {
        builder.omissions.add_omission("tool calls with no name, and results with no call", row)
    });
}

fn read_unix_time(value: &Value) -> Option<f64> {
    match value.as_f64().or_else(|| value.as_str()?.parse().ok()) {
        Some(number) => convert_unix_time(number),
        None => Timestamp::from_text(value.as_str()?)?.to_unambiguous_seconds(),
    }
}
