//! The parts of a bot's messages: text, reasoning, buttons, media and tool calls.

use serde_json::{Value, json};

use super::completion::Completion;
use crate::model::RequestedCall;

const BUTTONS_PREFIX: &str = "[Buttons: ";
const BUTTON_FIELDS: [&str; 2] = ["buttons", "quick_replies"];
/// Each field, or type of content part, with the label that represents it in a turn.
const MEDIA_FIELDS: [(&str, &str); 7] = [
    ("image", "[Image]"),
    ("images", "[Image]"),
    ("image_url", "[Image]"),
    ("attachment", "[Attachment]"),
    ("attachments", "[Attachment]"),
    ("elements", "[Attachment]"),
    ("custom", "[Attachment]"),
];

/// Collects the one or more messages of a reply.
#[derive(Default)]
pub struct CompletionBuilder {
    lines: Vec<String>,
    reasoning: Option<String>,
    media_labels: Vec<String>,
    tool_calls: Vec<RequestedCall>,
}

impl CompletionBuilder {
    /// `content` is a string, a list of typed parts, or null. Returns false for any other value.
    pub fn add_content(&mut self, content: &Value) -> bool {
        match content {
            Value::String(text) => self.lines.push(text.clone()),
            Value::Array(parts) => {
                let (reasoning, parts): (Vec<_>, Vec<_>) =
                    parts.iter().partition(|p| is_reasoning(p));
                reasoning.iter().for_each(|part| self.add_reasoning(&part.to_string()));
                parts.iter().for_each(|part| self.add_fields(part));
                let texts = parts.iter().filter_map(|part| part["text"].as_str().or(part.as_str()));
                self.lines.push(texts.collect());
            }
            other => return other.is_null(),
        }
        true
    }

    pub fn add_reasoning(&mut self, text: &str) {
        self.reasoning.get_or_insert_default().push_str(text);
    }

    /// Adds the buttons, media and tool calls of `message`.
    pub fn add_fields(&mut self, message: &Value) {
        let list_elements = |field: &str| message[field].as_array().into_iter().flatten();
        let titles: Vec<_> = (BUTTON_FIELDS.into_iter().flat_map(list_elements))
            .filter_map(|button| {
                [&button["title"], &button["label"], &button["text"], button]
                    .into_iter()
                    .find_map(Value::as_str)
            })
            .collect();
        if !titles.is_empty() {
            self.lines.push(format!("{BUTTONS_PREFIX}{}]", titles.join(" | ")));
        }
        for (field, label) in MEDIA_FIELDS {
            let is_absent = [json!(null), json!(false), json!(""), json!([]), json!({})]
                .contains(&message[field]);
            if !is_absent || message["type"] == field {
                self.media_labels.push(label.into());
            }
        }
        let is_call = matches!(message["type"].as_str(), Some("function_call" | "tool_use"));
        let single_calls = [Some(&message["function_call"]), is_call.then_some(message)];
        let earlier_count = self.tool_calls.len();
        let calls = list_elements("tool_calls").chain(single_calls.into_iter().flatten());
        for call in calls.filter_map(parse_call) {
            // LangGraph repeats a call in `content` and in `tool_calls`. A call that one list has
            // twice was made twice.
            if !self.tool_calls[..earlier_count].contains(&call) {
                self.tool_calls.push(call);
            }
        }
    }

    /// Adds all but the text of one event of a stream, and returns that text.
    pub fn add_event(&mut self, mut event: Self) -> String {
        event.reasoning.iter().for_each(|reasoning| self.add_reasoning(reasoning));
        self.media_labels.append(&mut event.media_labels);
        for call in event.tool_calls {
            // A later event may repeat a call, with its arguments or its result.
            match self.tool_calls.iter_mut().find(|known| call.id.is_some() && known.id == call.id)
            {
                Some(known) => *known = call,
                None => self.tool_calls.push(call),
            }
        }
        let format_line = |line: String| match line.starts_with(BUTTONS_PREFIX) {
            true => format!("\n{line}"),
            false => line,
        };
        event.lines.into_iter().map(format_line).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.media_labels.is_empty() && self.tool_calls.is_empty()
    }

    /// A reply without text gets labels of its media and tool calls as its text.
    pub fn into_completion(self, cut_off: bool) -> Completion {
        let Self { mut lines, reasoning, mut media_labels, tool_calls } = self;
        lines.retain(|line| !line.is_empty());
        let content = lines.join("\n");
        let mut completion =
            Completion { content, reasoning, cut_off, tool_calls, ..Completion::default() };
        if completion.extract_answer().is_empty() {
            completion.has_only_calls = media_labels.is_empty();
            let calls = completion.tool_calls.iter();
            media_labels.extend(calls.map(|call| format!("[Tool call: {}]", call.name)));
            completion.content += &media_labels.join("\n");
        }
        completion
    }
}

fn parse_call(call: &Value) -> Option<RequestedCall> {
    let find_text = |object: &Value, keys: &[&str]| {
        let value = keys.iter().map(|key| &object[key]).find(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    let function = call.get("function").unwrap_or(call);
    Some(RequestedCall {
        id: find_text(call, &["call_id", "id"]).filter(|id| !id.is_empty()),
        name: function["name"].as_str()?.to_owned(),
        arguments: find_text(function, &["arguments", "args", "input"]),
        result: find_text(call, &["result", "output"]),
    })
}

/// Whether a content part or an output item holds reasoning.
pub fn is_reasoning(part: &Value) -> bool {
    part["thought"] == true
        || matches!(part["type"].as_str(), Some("thinking" | "reasoning" | "reasoning_text"))
}
