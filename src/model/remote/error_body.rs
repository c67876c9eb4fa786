//! The bodies of error responses, in the formats of the known servers and gateways.

use reqwest::StatusCode;
use serde_json::Value;

use crate::model::Failure;

/// A gateway that has sent 200 already puts the real status in the body.
pub fn get_body_status(body: &Value) -> Option<StatusCode> {
    let code = &body["error"]["code"];
    let code = code.as_u64().or_else(|| code.as_str()?.parse().ok());
    StatusCode::from_u16(code.filter(|code| (400..600).contains(code))? as u16).ok()
}

/// The server's message, from any of the known error formats.
pub fn extract_error_message(body: &str) -> String {
    let Ok(json) = serde_json::from_str::<Value>(body) else { return body.to_owned() };
    let pointers = ["/error/message", "/error", "/message", "/detail", "/0/error/message"];
    let message = pointers.iter().find_map(|pointer| json.pointer(pointer)?.as_str());
    // OpenRouter passes on the error of the provider behind it.
    match (message, &json["error"]["metadata"]["raw"]) {
        (None, _) => json.to_string(),
        (Some(message), Value::Null) => message.to_owned(),
        (Some(message), raw) => {
            let cause = raw.as_str().map_or_else(|| raw.to_string(), String::from);
            format!("{message}: {}", extract_error_message(&cause))
        }
    }
}

/// Whether the account has no credit or no valid key, which some services report as 400 or 429.
pub fn is_account_error(body: &str) -> bool {
    let patterns = [
        "insufficient_quota",
        "credit balance is too low",
        "insufficient credits",
        "insufficient_credits",
        "out of credits",
        "credit is spent",
        "billing_hard_limit",
        "billing_not_active",
        "billing_error",
        "api usage limits",
        "api key not valid",
        "api key expired",
        "invalid_api_key",
        "incorrect api key",
    ];
    contains_any(body, &patterns)
}

/// OpenAI's error for a reasoning model that reached the token limit before it wrote anything.
pub fn is_output_limit_error(body: &str) -> bool {
    contains_any(body, &["model output limit was reached", "because max_tokens was reached"])
}

/// A failure that the prompt causes, so that a retry cannot succeed.
pub fn classify_rejection(body: &str, message: &str) -> Option<Failure> {
    let context_patterns = [
        "context_length_exceeded",
        "exceed_context_size",
        "maximum context length",
        "prompt is too long",
        "maximum number of tokens allowed",
    ];
    if contains_any(body, &context_patterns) {
        return Some(Failure::ContextExceeded);
    }
    contains_any(body, &["content_filter", "content_policy", "invalid_prompt", "flagged_input"])
        .then(|| Failure::Refused(message.to_owned()))
}

fn contains_any(body: &str, patterns: &[&str]) -> bool {
    let body = body.to_lowercase();
    patterns.iter().any(|pattern| body.contains(pattern))
}
