//! What a server's HTTP response means: a reply, or a reason to try again or to stop.

use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::completion::{Completion, format_excerpt};
use super::endpoint::Endpoint;
use super::quirk::Quirk;
use super::request::RemoteRequest;
use super::stream::{self, Stream};
use super::usage::{ReportedUsage, parse_usage};
use super::{error_body, openai};
use crate::model::{Failure, Reply, Usage, estimate_tokens};
use crate::text::compile_pattern;

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

/// Why an attempt gave no reply.
#[derive(Debug)]
pub enum AttemptError {
    /// The server needs the request in another form.
    Quirk(Quirk),
    Unreachable(String),
    RateLimited(String, Option<Duration>),
    /// The server may have acted on the request.
    ServerError(String, Option<Duration>),
    TimedOut,
    Failed(Failure),
    Fatal(String),
}

/// The text of a body. Invalid UTF-8 and escapes of unpaired surrogates, which JSON parsers reject,
/// become U+FFFD. A server writes them when it cuts a reply inside a character.
pub fn decode_body(bytes: &[u8]) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(
            r"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(\\u(?i:d[89a-f][0-9a-f]{2}))",
        )
    });
    let replace_unpaired =
        |escape: &Captures| escape.get(1).map_or(&escape[0], |_| "\u{fffd}").to_owned();
    ESCAPE.replace_all(&String::from_utf8_lossy(bytes), replace_unpaired).into_owned()
}

impl Response {
    /// The outcome of each sample, of which at least one is a reply. Adds the tokens that were
    /// spent to `usage`, whether or not they gave a reply.
    pub fn parse_outcomes(
        &self,
        endpoint: &Endpoint,
        request: &RemoteRequest,
        quirks: &[Quirk],
        usage: &mut Usage,
    ) -> Result<Vec<Result<Reply, Failure>>, AttemptError> {
        if !self.status.is_success() {
            return Err(self.classify_error(self.status, endpoint, request, quirks));
        }
        let to_error = |description: &str| self.create_body_error(endpoint, description);
        let (mut completions, reported) = match stream::is_stream(&self.headers) {
            true => self.parse_stream(endpoint, request, quirks)?,
            false => self.parse_document(endpoint, request, quirks)?,
        };
        if completions.is_empty() {
            usage.prompt_tokens += reported.prompt_tokens.unwrap_or(0);
            usage.completion_tokens += reported.completion_tokens.unwrap_or(0);
            return Err(to_error("no whole completion"));
        }
        for Completion { content, reasoning, refusal, tool_calls, message, .. } in &mut completions
        {
            let call_texts = tool_calls.iter_mut().flat_map(|call| {
                [&mut call.arguments, &mut call.result]
                    .into_iter()
                    .flatten()
                    .chain([&mut call.name])
            });
            for text in
                [reasoning, refusal].into_iter().flatten().chain([content]).chain(call_texts)
            {
                *text = endpoint.secrets.redact_reply(text);
            }
            message.iter_mut().for_each(|message| endpoint.secrets.redact_json(message));
        }
        usage.prompt_tokens += reported.prompt_tokens.unwrap_or_else(|| request.estimate_tokens());
        usage.completion_tokens += (reported.completion_tokens)
            .unwrap_or_else(|| completions.iter().map(|c| estimate_tokens(&c.content)).sum());

        // A request template has no token limit that colloq could raise.
        if completions[0].cut_off
            && (reported.has_reasoning || completions[0].has_reasoning())
            && endpoint.custom_api.is_none()
            && !quirks.contains(&Quirk::ReasoningTokens)
        {
            return Err(AttemptError::Quirk(Quirk::ReasoningTokens));
        }
        let uses_server_temperature = quirks.contains(&Quirk::NoTemperature);
        let parse = |completion: &Completion| {
            Ok(Reply { uses_server_temperature, ..completion.parse_reply(&request.task)? })
        };
        let outcomes: Vec<Result<Reply, Failure>> = completions.iter().map(parse).collect();
        match &outcomes[0] {
            Err(failure) if outcomes.iter().all(Result::is_err) => {
                Err(AttemptError::Failed(failure.clone()))
            }
            _ => Ok(outcomes),
        }
    }

    fn parse_document(
        &self,
        endpoint: &Endpoint,
        request: &RemoteRequest,
        quirks: &[Quirk],
    ) -> Result<(Vec<Completion>, ReportedUsage), AttemptError> {
        let to_error = |description: &str| self.create_body_error(endpoint, description);
        let json: Value = serde_json::from_str(&self.body).map_err(|_| to_error("broken JSON"))?;
        let completions = match (&endpoint.custom_api, error_body::get_body_status(&json)) {
            (Some(api), _) => vec![api.parse_completion(&json).map_err(|error| to_error(&error))?],
            (None, Some(status)) => {
                return Err(self.classify_error(status, endpoint, request, quirks));
            }
            (None, None) => openai::parse_completions(&json, request),
        };
        Ok((completions, parse_usage(&json)))
    }

    fn parse_stream(
        &self,
        endpoint: &Endpoint,
        request: &RemoteRequest,
        quirks: &[Quirk],
    ) -> Result<(Vec<Completion>, ReportedUsage), AttemptError> {
        let to_error = |description: String| self.create_body_error(endpoint, &description);
        let stream = Stream::from_body(&self.body).map_err(to_error)?;
        if let Some(error) = stream.find_error() {
            let response = Self { headers: HeaderMap::new(), body: error.to_string(), ..*self };
            return Err(match error_body::get_body_status(error) {
                Some(status) if endpoint.custom_api.is_none() => {
                    response.classify_error(status, endpoint, request, quirks)
                }
                _ => response.create_body_error(endpoint, "an error in its stream"),
            });
        }
        let completions = match &endpoint.custom_api {
            Some(api) if !(api.reads_choices() && stream.has_chat_deltas()) => {
                vec![api.parse_events(&stream.events).map_err(to_error)?]
            }
            _ => openai::parse_completions(&stream.merge_chat_deltas().map_err(to_error)?, request),
        };
        Ok((completions, parse_usage(stream.find_usage_event().unwrap_or(&Value::Null))))
    }

    /// The string or number at `pointer` in the body, or in the last event that has one.
    pub fn find_session_id(&self, pointer: &str) -> Option<Value> {
        let documents = match stream::is_stream(&self.headers) {
            true => Stream::from_body(&self.body).ok()?.events,
            false => vec![serde_json::from_str(&self.body).ok()?],
        };
        let mut ids = documents.iter().filter_map(|document| document.pointer(pointer));
        ids.rfind(|id| id.is_number() || id.as_str().is_some_and(|id| !id.is_empty())).cloned()
    }

    /// For a successful status with a body that is no reply.
    pub fn create_body_error(&self, endpoint: &Endpoint, description: &str) -> AttemptError {
        let body = self.format_error_body(endpoint);
        let description = format!("sent {description}: {body}");
        if error_body::is_account_error(&body) {
            return AttemptError::Fatal(description);
        }
        AttemptError::ServerError(description, None)
    }

    /// Keys go first: cutting the text could leave half of one.
    fn format_error_body(&self, endpoint: &Endpoint) -> String {
        format_excerpt(
            &endpoint.secrets.redact_error(&error_body::extract_error_message(&self.body)),
        )
    }

    fn classify_error(
        &self,
        status: StatusCode,
        endpoint: &Endpoint,
        request: &RemoteRequest,
        quirks: &[Quirk],
    ) -> AttemptError {
        let message = self.format_error_body(endpoint);
        let description = format!("answered {status}: {message}");
        let code = status.as_u16();
        // A 422 of a validator quotes the request, in which a user may have written anything.
        if code != 422 && error_body::is_account_error(&self.body) {
            return AttemptError::Fatal(description);
        }
        if matches!(code, 400 | 403 | 413 | 422 | 500)
            && let Some(failure) = error_body::classify_rejection(&self.body, &message)
        {
            return AttemptError::Failed(failure);
        }
        if matches!(code, 400 | 422 | 500 | 501) && endpoint.custom_api.is_none() {
            if error_body::is_output_limit_error(&self.body) {
                return match quirks.contains(&Quirk::ReasoningTokens) {
                    true => AttemptError::Failed(Failure::Unusable(message)),
                    false => AttemptError::Quirk(Quirk::ReasoningTokens),
                };
            }
            // Not every server names the parameter that it rejects.
            let default_quirk = (code != 500).then_some(Quirk::NoResponseFormat);
            let is_applicable = |quirk: &Quirk| match quirk {
                Quirk::NoResponseFormat => openai::sends_response_format(request, quirks),
                _ => !quirks.contains(quirk),
            };
            if let Some(quirk) =
                Quirk::find_in_error(&self.body).chain(default_quirk).find(is_applicable)
            {
                return AttemptError::Quirk(quirk);
            }
        }
        match code {
            429 => AttemptError::RateLimited(description, self.parse_retry_after()),
            408 | 409 | 500.. => AttemptError::ServerError(description, self.parse_retry_after()),
            400 | 413 | 422 => {
                AttemptError::Failed(Failure::Unavailable(endpoint.format_message(&description)))
            }
            _ => AttemptError::Fatal(description),
        }
    }

    fn parse_retry_after(&self) -> Option<Duration> {
        let parse_milliseconds = || {
            let value = self.headers.get("retry-after-ms")?.to_str().ok()?.trim();
            Duration::try_from_secs_f64(value.parse::<f64>().ok()? / 1000.0).ok()
        };
        parse_milliseconds().or_else(|| crate::download::parse_retry_after(&self.headers))
    }
}
