//! Replies of type `text/event-stream`.

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde_json::{Value, json};
use sse_core::{SseDecoder, SseEvent};

const END_MARKER: &str = "[DONE]";
/// Some servers repeat these whole in every delta. Other strings come in fragments.
const WHOLE_FIELDS: [&str; 5] = ["role", "id", "type", "name", "format"];

pub struct Stream {
    /// The data of each event: a JSON object or a list of them, or else its text. The data of
    /// an event named `error` is under the key `error`.
    pub events: Vec<Value>,
    has_end_marker: bool,
}

pub fn is_stream(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.is_some_and(|name| name.to_ascii_lowercase().starts_with("text/event-stream"))
}

/// Whether the reply is complete, although the server may keep the connection open.
pub fn ends_with_marker(body: &[u8]) -> bool {
    let last_line = body.trim_ascii_end().rsplit(|byte| b"\r\n".contains(byte)).next();
    let data = last_line.and_then(|line| line.strip_prefix(b"data:"));
    data.is_some_and(|data| data.trim_ascii() == END_MARKER.as_bytes())
}

impl Stream {
    pub fn from_body(body: &str) -> Result<Self, String> {
        // Servers often omit the blank line after the last event.
        let terminated = format!("{body}\n\n");
        let mut input = terminated.as_bytes();
        let mut decoder = SseDecoder::with_limit(std::num::NonZeroUsize::MAX);
        let mut events = Vec::new();
        while let Some(event) = decoder.next(&mut input) {
            let SseEvent::Message(event) = event.map_err(|error| error.to_string())? else {
                continue;
            };
            let data = match serde_json::from_str(&event.data) {
                Ok::<Value, _>(data)
                    if data.is_object() || data.is_string() || data[0].is_object() =>
                {
                    data
                }
                _ if event.data.trim() == END_MARKER => {
                    return Ok(Self { events, has_end_marker: true });
                }
                Err(_) if event.data.starts_with("{\"") => {
                    return Err("a stream with broken JSON".into());
                }
                _ => Value::String(event.data),
            };
            let is_error = [&*event.event, data["event"].as_str().unwrap_or_default()]
                .contains(&"error")
                || data["type"] == "error";
            let needs_key = is_error && data["error"].is_null();
            events.push(if needs_key { json!({ "error": data }) } else { data });
        }
        Ok(Self { events, has_end_marker: false })
    }

    /// An error can follow status 200 and a part of the reply.
    pub fn find_error(&self) -> Option<&Value> {
        let no_error = [json!(null), json!(false), json!("")];
        self.events.iter().find(|event| !no_error.contains(&event["error"]))
    }

    pub fn has_chat_deltas(&self) -> bool {
        self.events.iter().any(|event| event["choices"][0]["delta"].is_object())
    }

    /// The last event that has token counts.
    pub fn find_usage_event(&self) -> Option<&Value> {
        // The Responses API nests them in its final event.
        let events = self.events.iter().rev().flat_map(|event| [event, &event["response"]]);
        events.into_iter().find(|event| event["usage"].is_object())
    }

    /// The chat completion that OpenAI-style deltas add up to.
    pub fn merge_chat_deltas(&self) -> Result<Value, String> {
        let mut message = json!({ "role": "assistant", "content": null });
        let (mut calls, mut finish_reason) = (Vec::new(), None);
        for choice in self.events.iter().map(|event| &event["choices"][0]) {
            let mut delta = choice["delta"].as_object().cloned().unwrap_or_default();
            if let Some(Value::Array(fragments)) = delta.remove("tool_calls") {
                fragments.into_iter().for_each(|fragment| merge_call(&mut calls, fragment));
            }
            merge_delta(&mut message, delta.into());
            finish_reason = choice["finish_reason"].as_str().or(finish_reason);
        }
        if finish_reason.is_none() && !self.has_end_marker {
            return Err("a stream that ends before the reply does".into());
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into_iter().map(|(_, call)| call).collect();
        }
        Ok(json!({ "choices": [{ "message": message, "finish_reason": finish_reason }] }))
    }
}

/// Fragments of one call share an `index`. Gemini omits it, so a new id or name starts a call there.
fn merge_call(calls: &mut Vec<(Option<Value>, Value)>, mut fragment: Value) {
    let Some(fields) = fragment.as_object_mut() else { return };
    let index = fields.shift_remove("index").filter(|index| !index.is_null());
    let is_set = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    let is_continued = |call: &Value| match is_set(&fragment["id"]) {
        true => fragment["id"] == call["id"] || index.is_some() && !is_set(&call["id"]),
        false => index.is_some() || !is_set(&fragment["function"]["name"]),
    };
    let latest = calls.iter_mut().rfind(|(known, _)| *known == index);
    match latest.filter(|(_, call)| is_continued(call)) {
        Some((_, call)) => merge_delta(call, fragment),
        None => calls.push((index, fragment)),
    }
}

fn merge_delta(total: &mut Value, delta: Value) {
    match (total, delta) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(fragment)) => text.push_str(&fragment),
        (Value::Array(elements), Value::Array(new_elements)) => elements.extend(new_elements),
        (Value::Object(fields), Value::Object(new_elements)) => {
            for (name, value) in new_elements {
                let is_whole = WHOLE_FIELDS.contains(&&*name);
                let field = fields.entry(name).or_insert(Value::Null);
                if !is_whole || field.as_str().is_none_or(str::is_empty) {
                    merge_delta(field, value);
                }
            }
        }
        (total, delta) => *total = delta,
    }
}

/// The text of a bot's own stream. Usually each fragment is new text, but some bots send the text
/// so far in each event, and some repeat the whole text in the last one.
pub fn join_fragments(fragments: &[String]) -> String {
    let [earlier @ .., last] = fragments else { return String::new() };
    let is_cumulative =
        fragments.is_sorted_by(|a, b| b.starts_with(a.as_str())) && fragments[0].len() < last.len();
    if earlier.len() > 1 && (is_cumulative || earlier.concat().trim() == last.trim()) {
        return last.clone();
    }
    fragments.concat()
}
