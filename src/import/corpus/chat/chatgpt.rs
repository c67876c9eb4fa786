//! ChatGPT's `conversations.json`, in which a conversation is a tree of edits and regenerated replies.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::import::Omissions;
use crate::import::table::Row;
use crate::text::compile_pattern;

/// The key of the nodes, by id.
pub const TREE: &str = "mapping";

static CITATION: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r" ?(?:\x{e200}[^\x{e201}]*\x{e201}|【[^】]*†[^】]*】)|[\x{e202}-\x{e206}]")
});

/// The messages from the root to `current_node`, which are those that the user last saw, in OpenAI's form.
pub fn list_messages(
    nodes: &Map<String, Value>,
    current_node: Option<&str>,
    omissions: &mut Omissions,
    row: Row,
) -> Result<Vec<Value>> {
    let find_last_leaf = || nodes.values().rfind(|node| node["children"][0].is_null());
    let last = current_node.and_then(|id| nodes.get(id)).or_else(find_last_leaf);
    let path = std::iter::successors(last, |node| nodes.get(node["parent"].as_str()?));
    let path = Vec::from_iter(path.take(nodes.len() + 1));
    if path.len() > nodes.len() {
        return Err(row.create_error("the 'parent' links of 'mapping' form a loop"));
    }
    let messages =
        path.iter().rev().map(|node| &node["message"]).filter(|message| message.is_object());
    let messages = Vec::from_iter(messages.map(convert_message));
    for _ in messages.len()..nodes.values().filter(|node| node["message"].is_object()).count() {
        omissions.add_omission("messages that were edited or regenerated", row);
    }
    Ok(messages)
}

fn convert_message(message: &Value) -> Value {
    let (role, content) = (&message["author"]["role"], &message["content"]);
    let parts = content["parts"].as_array().cloned().unwrap_or_else(|| {
        vec![content.get("text").or(content.get("result")).cloned().unwrap_or_default()]
    });
    let recipient = message["recipient"]
        .as_str()
        .filter(|&recipient| recipient != "all" && role == "assistant");
    if let Some(tool) = recipient {
        return json!({"role": "tool_call", "name": tool, "arguments": parts.first()});
    }
    match content["content_type"].as_str() {
        Some("thoughts" | "reasoning_recap") => json!({"role": "reasoning"}),
        _ if role == "tool" => {
            json!({"role": role, "content": if parts.len() == 1 { parts[0].clone() } else { parts.into() }})
        }
        Some("user_editable_context" | "model_editable_context") => json!({"role": "system"}),
        _ if message["metadata"]["is_visually_hidden_from_conversation"] == true => {
            json!({"role": "system"})
        }
        _ => {
            let remove_citations = |part: Value| {
                part.as_str().map(|text| CITATION.replace_all(text, "").into()).unwrap_or(part)
            };
            let parts = Value::from_iter(parts.into_iter().map(remove_citations));
            json!({"role": role, "content": parts, "create_time": message["create_time"], "model": message["metadata"]["model_slug"]})
        }
    }
}
