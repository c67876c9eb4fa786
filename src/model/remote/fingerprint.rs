//! A hash of the settings that decide which server answers. It is part of cache keys and recipes.

use reqwest::Url;
use reqwest::header::HeaderName;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::secrets::{Secrets, is_credential, may_be_credential};

/// Covers `url`, `headers` and `template` (the request template and the reply pointer), except for
/// credentials, so that rotating one changes nothing.
pub fn compute_fingerprint(
    url: &Url,
    headers: &[(HeaderName, String)],
    template: &[String; 2],
    key: &str,
    secrets: &Secrets,
) -> String {
    let base = [&url.origin().ascii_serialization(), url.path(), &template.concat()].concat();
    let mut digest = Sha256::new_with_prefix(secrets.redact_reply(&base));
    let mut key_only = Secrets::default();
    key_only.add_secret(key);
    // The encoding of `base` is stored data. A setting adds to the hash only if it is present.
    let mut add_setting = |kind: &str, name: &str, value: &str| {
        let value = key_only.redact_reply(value);
        if !is_credential(name, &value) && value != "{{key}}" {
            digest.update(json!([kind, name, value]).to_string());
        }
    };
    if url.password().is_some() {
        add_setting("address", "user", url.username());
    }
    url.query_pairs().for_each(|(name, value)| add_setting("query", &name, &value));
    headers.iter().for_each(|(name, value)| add_setting("header", name.as_str(), value));
    // Redaction removes every suspected credential from `base`, such as the value of `language_code`.
    let body: Value = serde_json::from_str(&template[0]).unwrap_or_default();
    for (name, value) in body.as_object().into_iter().flatten() {
        if let Some(value) = value.as_str().filter(|value| may_be_credential(name, value)) {
            add_setting("field", name, value);
        }
    }
    hex::encode(&digest.finalize()[..8])
}

pub fn compute_command_fingerprint(command: &str) -> String {
    hex::encode(&Sha256::digest(json!(["command", command]).to_string())[..8])
}
