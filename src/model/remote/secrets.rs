//! Redacting credentials from responses.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const MASK: &str = "[key]";

/// `text` as one part of a path or a query.
pub fn percent_encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Whether a header, parameter or field is to be redacted. A false positive only masks a value.
pub fn may_be_credential(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let patterns = ["auth", "key", "token", "secret", "pass", "cookie", "sig", "code", "cred"];
    patterns.iter().any(|pattern| name.contains(pattern)) && !value.contains("{{")
}

/// Whether it only authenticates. This is stricter than [`may_be_credential`], because a false
/// positive would give two servers the same cache keys.
pub fn is_credential(name: &str, value: &str) -> bool {
    const MIN_TOKEN_LENGTH: usize = 16;
    let name = name.to_lowercase().replace(['-', '_'], "");
    let suffixes = [
        "authorization",
        "apikey",
        "accesskey",
        "secretkey",
        "subscriptionkey",
        "functionskey",
        "token",
        "secret",
        "password",
        "signature",
    ];
    suffixes.iter().any(|suffix| name.ends_with(suffix))
        || matches!(name.as_str(), "key" | "auth" | "xauth" | "sig")
        // Azure Functions take their key as `code`.
        || name == "code" && value.len() >= MIN_TOKEN_LENGTH
}

#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add_secret(&mut self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        // Some servers escape a full stop when they echo an address, and some do not.
        let in_address = percent_encode(secret);
        self.0.push(in_address.replace("%2E", "."));
        self.0.extend([secret.to_owned(), in_address, secret.replace('/', "\\/")]);
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    /// Adds the value of a header or of a parameter, if its name says that it is a credential.
    pub fn add_if_credential(&mut self, name: &str, value: &str) {
        if may_be_credential(name, value) {
            // As in `Bearer VALUE` and `name=VALUE`.
            self.add_secret(value.rsplit(' ').next().unwrap_or(value));
            self.add_secret(value.split_once('=').map_or("", |(_, value)| value.trim_matches('=')));
        }
    }

    /// Applies [`Self::redact_reply`] to each string in `value`.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact_reply(text),
            Value::Array(elements) => elements.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|item| self.redact_json(item)),
            _ => {}
        }
    }

    pub fn redact_error(&self, text: &str) -> String {
        redact_text(text, self.0.iter().filter(|secret| secret.len() > 2))
    }

    /// Servers without keys are given dummy values such as `none` or `x`. Masking those would garble
    /// ordinary sentences.
    pub fn redact_reply(&self, text: &str) -> String {
        let is_placeholder = |secret: &str| {
            secret.len() < 5 || secret.len() < 8 && secret.chars().all(char::is_alphabetic)
        };
        redact_text(text, self.0.iter().filter(|secret| !is_placeholder(secret)))
    }
}

fn redact_text<'a>(text: &str, secrets: impl Iterator<Item = &'a String>) -> String {
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
}
