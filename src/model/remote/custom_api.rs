//! A bot with an HTTP API of its own: a JSON template for the request, and a pointer to the reply.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use reqwest::header::HeaderName;
use serde_json::{Map, Value, json};

use super::completion::Completion;
use super::message::{CompletionBuilder, is_reasoning};
use super::request::RemoteRequest;
use super::secrets::{Secrets, percent_encode};
use super::stream::join_fragments;
use super::variables::Variables;
use crate::error::{Error, Result, bail, invalid};
use crate::model::Role;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(\w+)\s*\}\}").expect("the pattern is valid"));

const PLACEHOLDER_NAMES: [&str; 8] =
    ["message", "messages", "system", "session", "model", "seed", "key", "tools"];

pub struct CustomApi {
    address: String,
    body: Value,
    pointer: String,
    /// To the session id that the bot issues.
    pub session_pointer: Option<String>,
    placeholders: Vec<String>,
}

impl CustomApi {
    /// `None` if the provider has no request template.
    pub fn new(
        variables: &Variables,
        address: &str,
        headers: &[(HeaderName, String)],
        secrets: &mut Secrets,
    ) -> Result<Option<Self>> {
        let (request, reply) = (variables.format_name("REQUEST"), variables.format_name("REPLY"));
        let (session, session_pointer) =
            (variables.format_name("SESSION"), variables.get_setting("SESSION"));
        let (template, pointer) =
            match (variables.get_setting("REQUEST"), variables.get_setting("REPLY")) {
                (None, None) if session_pointer.is_none() => return Ok(None),
                (Some(template), Some(pointer)) => (template, pointer),
                _ => bail!("a bot with an API of its own needs both {request} and {reply}"),
            };
        let body: Value = serde_json::from_str(&template).map_err(|error| {
            invalid!(r#"{request} must be JSON, such as {{"text": "{{{{message}}}}"}}: {error}"#)
        })?;
        if !pointer.starts_with('/') {
            bail!("{reply} must be a JSON pointer, such as /reply or /messages/0/text");
        }
        for (name, value) in body.as_object().into_iter().flatten() {
            secrets.add_if_credential(name, value.as_str().unwrap_or_default());
        }
        let texts = headers.iter().map(|(_, value)| value.as_str()).chain([&template, address]);
        let placeholders: Vec<_> = (texts.flat_map(|text| PLACEHOLDER.captures_iter(text)))
            .map(|captures| captures[1].to_owned())
            .collect();
        if let Some(unknown) =
            placeholders.iter().find(|name| !PLACEHOLDER_NAMES.contains(&name.as_str()))
        {
            return Err(Error::unknown("placeholder", unknown, PLACEHOLDER_NAMES));
        }
        let custom =
            Self { address: address.to_owned(), body, pointer, session_pointer, placeholders };
        if let Some(pointer) = &custom.session_pointer {
            if !pointer.starts_with('/') {
                bail!("{session} must be a JSON pointer, such as /conversation_id");
            } else if !custom.uses_placeholder("session") {
                bail!(
                    "{session} requires {{{{session}}}} in the address, the headers or {request}"
                );
            }
        }
        if !custom.uses_placeholder("message") && !custom.uses_placeholder("messages") {
            bail!("{request} must hold {{{{message}}}} or {{{{messages}}}}");
        }
        Ok(Some(custom))
    }

    pub fn uses_placeholder(&self, placeholder: &str) -> bool {
        self.placeholders.iter().any(|name| name == placeholder)
    }

    pub fn build_address(&self, values: &Value) -> String {
        PLACEHOLDER
            .replace_all(&self.address, |captures: &Captures| {
                percent_encode(&format_value(&values[&captures[1]]))
            })
            .into()
    }

    pub fn build_body(&self, values: &Value) -> Value {
        render_json(&self.body, values)
    }

    pub fn parse_completion(&self, body: &Value) -> Result<Completion, String> {
        let mut builder = CompletionBuilder::default();
        let segments: Vec<_> = self.pointer.split('/').skip(1).collect();
        if !collect_messages(body, &segments, &mut builder) && builder.is_empty() {
            return Err(format!("no text at {}", self.pointer));
        }
        // The Responses API and Anthropic's Messages API.
        let is_cut_off = body["incomplete_details"]["reason"] == "max_output_tokens"
            || body["stop_reason"] == "max_tokens";
        Ok(builder.into_completion(is_cut_off))
    }

    /// Whether the pointer addresses a chat completion, whose stream consists of deltas.
    pub fn reads_choices(&self) -> bool {
        self.pointer.starts_with("/choices/")
    }

    /// Applies the pointer to each event. If no event is JSON, the events are the text.
    pub fn parse_events(&self, events: &[Value]) -> Result<Completion, String> {
        let segments: Vec<_> = self.pointer.split('/').skip(1).collect();
        if segments.contains(&"-1") {
            // Each event has the whole thread so far.
            let latest = events.iter().rev().find_map(|event| self.parse_completion(event).ok());
            return latest.ok_or_else(|| format!("no event with text at {}", self.pointer));
        }
        let segments = if events.iter().all(Value::is_string) { &[] } else { &segments[..] };
        let (mut builder, mut fragments) = (CompletionBuilder::default(), Vec::new());
        for event in events {
            let mut event_builder = CompletionBuilder::default();
            collect_messages(event, segments, &mut event_builder);
            fragments
                .extend(Some(builder.add_event(event_builder)).filter(|text| !text.is_empty()));
        }
        if fragments.is_empty() && builder.is_empty() {
            return Err(format!("no event with text at {}", self.pointer));
        }
        builder.add_content(&join_fragments(&fragments).into());
        Ok(builder.into_completion(false))
    }
}

/// Follows a JSON pointer in which `*` is every element and `-1` the last one. Adds the content at
/// its end, and the other fields of each message on its path. Returns whether the pointer resolves.
fn collect_messages(value: &Value, segments: &[&str], builder: &mut CompletionBuilder) -> bool {
    let Some((&segment, rest)) = segments.split_first() else { return builder.add_content(value) };
    let mut collect_element = |element: &Value| {
        // A thread holds the user's messages and the results of tools too.
        let is_other_author =
            |field| matches!(element[field].as_str(), Some("user" | "human" | "tool"));
        if is_reasoning(element) {
            builder.add_reasoning(&element.to_string());
            return true;
        }
        is_other_author("role")
            || is_other_author("type")
            || collect_messages(element, rest, builder)
    };
    let is_resolved = match (value.as_array(), segment) {
        (Some(elements), "*") => {
            elements.iter().for_each(|element| _ = collect_element(element));
            true
        }
        (Some(elements), "-1") => elements.last().is_none_or(collect_element),
        _ => (value.pointer(&format!("/{segment}")))
            .is_some_and(|child| collect_messages(child, rest, builder)),
    };
    builder.add_fields(value);
    is_resolved
}

/// The value of each placeholder.
pub fn get_placeholder_values(model: &str, key: &str, request: &RemoteRequest) -> Value {
    let system = request.get_messages().iter().find(|message| message.role == Role::System);
    json!({
        "message": request.get_user_message(),
        "messages": request.serialize_messages(),
        "system": system.map_or("", |message| &message.content),
        "session": request.get_or_create_session(),
        "model": model,
        "seed": request.get_short_seed(),
        "key": key,
        "tools": request.tools.as_deref(),
    })
}

/// One pass, so that a placeholder in a user's message stays text.
pub fn render_text(template: &str, values: &Value) -> String {
    PLACEHOLDER
        .replace_all(template, |captures: &Captures| format_value(&values[&captures[1]]))
        .into()
}

pub fn format_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A string that is one placeholder takes the type of its value. A field whose placeholder has no
/// value is omitted.
fn render_json(template: &Value, values: &Value) -> Value {
    match template {
        Value::String(template) => match PLACEHOLDER.captures(template) {
            Some(whole) if whole[0].len() == template.len() => values[&whole[1]].clone(),
            _ => render_text(template, values).into(),
        },
        Value::Array(items) => items.iter().map(|item| render_json(item, values)).collect(),
        Value::Object(fields) => {
            let rendered = fields.iter().filter_map(|(name, item)| {
                let value = render_json(item, values);
                (item.is_null() || !value.is_null()).then(|| (name.clone(), value))
            });
            rendered.collect::<Map<_, _>>().into()
        }
        other => other.clone(),
    }
}
