//! A corpus as chat messages: one line of OpenAI's `messages` for each dialogue.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::file::Destination;
use crate::error::Result;
use crate::store::checks::ToolCall;
use crate::store::corpus::{Dialogue, Turn};

pub fn write_dialogues(
    destination: &Destination,
    dialogues: impl Iterator<Item = Result<Dialogue>>,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        for dialogue in dialogues {
            let dialogue = dialogue?;
            writeln!(out, "{}", json!({"id": dialogue.id, "messages": build_messages(&dialogue)}))?;
        }
        Ok(out.flush()?)
    };
    destination.write_checked(fill, check)
}

/// Turns keep their roles if all are chat roles. Otherwise whoever speaks first is the user.
/// The `position` of a tool call must be the number of its turn, from 1.
fn build_messages(Dialogue { turns, participants, tool_calls, .. }: &Dialogue) -> Vec<Value> {
    let has_roles = turns.iter().all(|t| matches!(t.role.as_deref(), Some("user" | "assistant")));
    let message = |turn: &Turn| {
        let role = match turn.role.as_deref() {
            Some(role) if has_roles => role,
            _ if turn.speaker == turns[0].speaker => "user",
            _ => "assistant",
        };
        let mut message = json!({"role": role, "content": turn.text});
        // Two roles cannot tell three people apart.
        if participants.len() > 2 {
            message["name"] = json!(turn.speaker);
        }
        message
    };
    let calls = (1..).zip(tool_calls).flat_map(|(number, call)| {
        build_call_messages(call, &format!("call{number:05}"))
            .map(|message| (call.position, message))
    });
    let mut messages: Vec<_> = calls.chain((1..).zip(turns.iter().map(message))).collect();
    // The sort is stable, so a turn follows its calls.
    messages.sort_by_key(|&(turn_number, _)| turn_number);
    messages.into_iter().map(|(_, message)| message).collect()
}

/// The assistant's request and, if the call has a result, the tool's answer.
fn build_call_messages(call: &ToolCall, id: &str) -> impl Iterator<Item = Value> + use<> {
    let function =
        json!({"name": call.name, "arguments": call.arguments.as_deref().unwrap_or("{}")});
    let calls = json!([{"id": id, "type": "function", "function": function}]);
    let request = json!({"role": "assistant", "content": null, "tool_calls": calls});
    let answer = call
        .result
        .as_ref()
        .map(|result| json!({"role": "tool", "tool_call_id": id, "content": result}));
    [request].into_iter().chain(answer)
}
