//! The tool calls of a chat, in the forms that APIs and chat templates give them.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::import::json::{convert_to_text, parse_value};
use crate::store::checks::ToolCall;
use crate::text::compile_pattern;

const CALL_ID_KEYS: [&str; 5] = ["tool_call_id", "tool_use_id", "toolCallId", "call_id", "id"];

/// The templates of Hermes and Qwen, then those of Llama, Mistral and Glaive.
static INLINE_CALL: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?s)<tool_call>(.*?)</tool_call>|(?:<\|python_tag\|>|\[TOOL_CALLS\]|<functioncall>)(.*?)(?:<\|\w+\|>|$)",
    )
});
static INLINE_RESULT: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"(?s)<tool_response>(.*?)</tool_response>"));

#[derive(Default)]
pub struct ToolCallLog {
    pub calls: Vec<ToolCall>,
    /// The turns so far. A call precedes the next one.
    pub turn_count: usize,
    indices_by_id: HashMap<String, usize>,
    /// No earlier call can take a result that has no id.
    first_pending_index: usize,
}

fn find_field<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().map(|key| &object[key]).find(|value| !value.is_null())
}

/// Removes from `text` each match of `pattern` whose content `convert` accepts.
fn extract_matches(
    text: &mut String,
    pattern: &Regex,
    convert: fn(&str) -> Option<Value>,
) -> Vec<Value> {
    let mut values = Vec::new();
    let rest = pattern.replace_all(text, |found: &Captures| {
        let value =
            found.get(1).or(found.get(2)).and_then(|content| convert(content.as_str().trim()));
        let replacement = if value.is_some() { String::new() } else { found[0].to_owned() };
        values.extend(value);
        replacement
    });
    if !values.is_empty() {
        *text = rest.trim().to_owned();
    }
    values
}

impl ToolCallLog {
    /// A tag around anything but JSON is only mentioned, and stays text.
    pub fn extract_inline_calls(text: &mut String) -> Vec<Value> {
        extract_matches(text, &INLINE_CALL, |content| {
            parse_value(content).filter(|call| call.is_object() || call.is_array())
        })
    }

    pub fn extract_inline_results(text: &mut String) -> Vec<Value> {
        if !text.trim_start().starts_with("<tool_response>") {
            return Vec::new();
        }
        extract_matches(text, &INLINE_RESULT, |content| Some(json!({"content": content})))
    }

    /// Adds a call, a list of calls, or a message whose content is either. False if one has no name.
    pub fn add_calls(&mut self, value: &Value) -> bool {
        let function = if value["function"].is_object() { &value["function"] } else { value };
        let Some(name) = find_field(function, &["name", "toolName"]).and_then(Value::as_str) else {
            return match (value, find_field(value, &["content", "value"])) {
                (Value::Array(calls), _) => {
                    calls.iter().filter(|call| !self.add_calls(call)).count() == 0
                }
                (_, Some(Value::String(text))) => {
                    parse_value(text).is_some_and(|content| self.add_calls(&content))
                }
                (_, content) => content.is_some_and(|content| self.add_calls(content)),
            };
        };
        let position = self.turn_count + 1;
        if self.calls.last().is_some_and(|last| last.position < position) {
            self.first_pending_index = self.calls.len();
        }
        if let Some(id) = find_field(value, &CALL_ID_KEYS).and_then(convert_to_text) {
            self.indices_by_id.insert(id, self.calls.len());
        }
        let arguments = find_field(function, &["arguments", "input", "args", "parameters"])
            .and_then(convert_to_text);
        self.calls.push(ToolCall { position, name: name.to_owned(), arguments, result: None });
        true
    }

    /// Gives a result to the call with its id, or else to the first that has none. False if there is no such call.
    pub fn add_result(&mut self, message: &Value) -> bool {
        let content =
            find_field(message, &["content", "value", "output", "response", "result", "text"]);
        let texts: Option<Vec<_>> = content
            .and_then(Value::as_array)
            .and_then(|parts| parts.iter().map(|part| part["text"].as_str()).collect());
        let mut result = match texts.filter(|texts| !texts.is_empty()) {
            Some(texts) => texts.join("\n"),
            None => content.and_then(convert_to_text).unwrap_or_default(),
        };
        let inline_results = Self::extract_inline_results(&mut result);
        if !inline_results.is_empty() {
            return inline_results.iter().filter(|result| !self.add_result(result)).count() == 0;
        }
        while self.calls.get(self.first_pending_index).is_some_and(|call| call.result.is_some()) {
            self.first_pending_index += 1;
        }
        let id = find_field(message, &CALL_ID_KEYS).and_then(convert_to_text);
        let index =
            id.and_then(|id| self.indices_by_id.remove(&id)).unwrap_or(self.first_pending_index);
        self.calls
            .get_mut(index)
            .filter(|call| call.result.is_none())
            .map(|call| call.result = Some(result))
            .is_some()
    }
}
