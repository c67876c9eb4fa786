//! Where a provider is and how to reach it. All of it comes from the environment, so that a
//! database from a stranger cannot send a key elsewhere.

use std::net::Ipv6Addr;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};

use super::custom_api::CustomApi;
use super::fingerprint::compute_fingerprint;
use super::secrets::Secrets;
use super::variables::Variables;
use crate::error::{Result, bail, invalid};
use crate::model::ModelCapabilities;

pub struct Endpoint {
    pub provider: String,
    pub model: String,
    pub url: Url,
    pub key: String,
    /// For a bot with an API of its own, the values may hold placeholders.
    pub headers: Vec<(HeaderName, String)>,
    pub custom_api: Option<CustomApi>,
    /// Whether the settings show that the bot remembers a dialogue, or acts on a back end.
    pub keeps_state: bool,
    pub secrets: Secrets,
    pub timeout: Duration,
    pub attempts: usize,
    pub backoff: Duration,
    pub context_length: usize,
    /// Whether the server cuts a prompt that is past its context, and does not say so.
    pub truncates_prompts: bool,
    /// Whether the server continues plain text; `None` if only a request can tell.
    pub text_completion: Option<bool>,
    /// Differs from server to server, so that one's stored replies are not taken for another's.
    pub fingerprint: String,
}

impl Endpoint {
    pub fn new(
        provider: &str,
        model: &str,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let variables = Variables::new(provider, lookup);
        let (url_variable, key_variable) = match provider {
            "openai" => ("OPENAI_BASE_URL".into(), "OPENAI_API_KEY".into()),
            "ollama" => ("OLLAMA_HOST".into(), variables.format_name("KEY")),
            _ => (variables.format_name("URL"), variables.format_name("KEY")),
        };
        let key = variables.get_variable(&key_variable).unwrap_or_default();
        let address = match (provider, variables.get_variable(&url_variable)) {
            ("ollama", host) => resolve_ollama_address(host.as_deref().unwrap_or("127.0.0.1")),
            (_, Some(address)) => address,
            ("openai", None) if key.is_empty() => {
                bail!("set OPENAI_API_KEY, or OPENAI_BASE_URL for a server that needs no key")
            }
            ("openai", None) => "https://api.openai.com/v1".into(),
            (_, None) => bail!(
                "the provider '{provider}' has no address; set {url_variable}, or {} for a program",
                variables.format_name("COMMAND")
            ),
        };
        let url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(mut url) = url else {
            bail!("{url_variable} must be an address that starts with http:// or https://");
        };
        if HeaderValue::from_str(&key).is_err() {
            bail!("{key_variable} holds a character that no key has, such as a line break");
        }

        let mut headers = parse_headers(&variables)?;
        let mut secrets = Secrets::default();
        secrets.add_secret(&key);
        secrets.add_secret(url.password().unwrap_or_default());
        url.query_pairs().for_each(|(name, value)| secrets.add_if_credential(&name, &value));
        headers.iter().for_each(|(name, value)| secrets.add_if_credential(name.as_str(), value));

        let custom_api = CustomApi::new(&variables, &address, &headers, &mut secrets)?;
        let path = url.path().trim_end_matches('/').to_owned();
        if custom_api.is_none() && !path.ends_with("/chat/completions") {
            let base = if path.is_empty() { "/v1" } else { &path };
            url.set_path(&format!("{base}/chat/completions"));
        }
        let template =
            ["REQUEST", "REPLY"].map(|setting| variables.get_setting(setting).unwrap_or_default());
        let fingerprint = compute_fingerprint(&url, &headers, &template, &key, &secrets);
        // These decide who pays and not who answers, so the fingerprint omits them.
        let accounts =
            [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")];
        for (header, variable) in accounts.into_iter().filter(|_| provider == "openai") {
            headers.extend(
                variables.get_variable(variable).map(|id| (HeaderName::from_static(header), id)),
            );
        }
        let is_key_used =
            custom_api.as_ref().is_some_and(|custom_api| custom_api.uses_placeholder("key"))
                || headers
                    .iter()
                    .any(|(name, value)| name == "authorization" || value.contains("{{key}}"));
        if !key.is_empty() && !is_key_used {
            headers.push((reqwest::header::AUTHORIZATION, "Bearer {{key}}".into()));
        }
        let is_ollama = provider == "ollama";
        // Ollama and OpenRouter accept a text prompt, but wrap it in the chat template.
        let is_chat_only =
            is_ollama || matches!(url.host_str(), Some("api.openai.com" | "openrouter.ai"));
        let text_completion = match variables.get_setting("COMPLETION") {
            _ if custom_api.is_some() => Some(false),
            None => is_chat_only.then_some(false),
            Some(text) => Some(crate::text::parse_bool(&text).ok_or_else(|| {
                invalid!(
                    "{} must be true or false, not '{text}'",
                    variables.format_name("COMPLETION")
                )
            })?),
        };
        let keeps_state = custom_api.as_ref().is_some_and(|api| api.uses_placeholder("session"))
            || ["SETUP", "STATE"].iter().any(|hook| variables.get_setting(hook).is_some());
        Ok(Self {
            keeps_state,
            provider: provider.into(),
            model: model.into(),
            url,
            key,
            headers,
            custom_api,
            secrets,
            timeout: variables.parse_timeout()?,
            attempts: variables.parse_positive("ATTEMPTS", 12)?,
            backoff: variables.parse_seconds("BACKOFF", 0.5)?,
            context_length: variables
                .parse_positive("CONTEXT", if is_ollama { 4096 } else { 32_768 })?,
            truncates_prompts: is_ollama,
            text_completion,
            fingerprint,
        })
    }

    pub fn get_completion_url(&self) -> String {
        let mut url = self.url.clone();
        url.set_path(&self.url.path().replace("/chat/completions", "/completions"));
        url.into()
    }

    /// `description` after the model's name, with credentials redacted.
    pub fn format_message(&self, description: &str) -> String {
        format!("{}:{} {}", self.provider, self.model, self.secrets.redact_error(description))
    }

    pub fn get_capabilities(&self) -> ModelCapabilities {
        let takes_tools =
            |api: &CustomApi| api.uses_placeholder("tools") && api.uses_placeholder("messages");
        ModelCapabilities {
            text_completion: self.text_completion == Some(true),
            tool_calls: self.custom_api.as_ref().is_none_or(takes_tools),
            ..ModelCapabilities::default()
        }
    }

    pub fn is_loopback(&self) -> bool {
        matches!(self.url.host_str(), Some("localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]"))
    }
}

/// `OLLAMA_HOST` may be in quotes, may leave out the scheme and the port, and leaves out `/v1`.
fn resolve_ollama_address(value: &str) -> String {
    let value = value.trim_matches(['"', '\'']).trim_end_matches('/');
    let (host, path) = value.split_at(value.find('/').unwrap_or(value.len()));
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let address = match () {
        () if value.contains("://") => value.to_owned(),
        () if host == "ollama.com" => format!("https://{value}"),
        () if host.parse::<Ipv6Addr>().is_ok() => format!("http://[{host}]:11434{path}"),
        () if host.starts_with(':') => format!("http://127.0.0.1{value}"),
        () if has_port => format!("http://{value}"),
        () => format!("http://{host}:11434{path}"),
    };
    if path.contains("/v1") { address } else { address + "/v1" }
}

fn parse_headers(variables: &Variables) -> Result<Vec<(HeaderName, String)>> {
    let Some(text) = variables.get_setting("HEADERS") else { return Ok(Vec::new()) };
    let parsed = serde_json::from_str::<std::collections::BTreeMap<String, String>>(&text).ok();
    let parse_header = |(name, value): (String, String)| {
        HeaderValue::from_str(&value).ok()?;
        Some((name.parse().ok()?, value))
    };
    parsed.and_then(|headers| headers.into_iter().map(parse_header).collect()).ok_or_else(|| {
        let name = variables.format_name("HEADERS");
        invalid!(r#"{name} must be a JSON object of headers, such as {{"X-Team": "research"}}"#)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve_url(provider: &str, variable: &str, value: &str) -> String {
        let lookup = |name: &str| (name == variable).then(|| value.to_owned());
        Endpoint::new(provider, "m", &lookup).unwrap().url.into()
    }

    #[test]
    fn common_address_formats_are_resolved() {
        for base in ["http://h:1", "http://h:1/v1/", " http://h:1/v1/chat/completions"] {
            let url = resolve_url("my-bot", "COLLOQ_MY_BOT_URL", base);
            assert_eq!(url, "http://h:1/v1/chat/completions");
        }
        assert_eq!(
            resolve_url("openai", "OPENAI_BASE_URL", "https://h/d?api-version=1"),
            "https://h/d/chat/completions?api-version=1"
        );
        assert_eq!(
            resolve_url("ollama", "OLLAMA_HOST", "h/llm"),
            "http://h:11434/llm/v1/chat/completions"
        );
        assert_eq!(
            resolve_url("ollama", "OLLAMA_HOST", "::1"),
            "http://[::1]:11434/v1/chat/completions"
        );
        assert_eq!(
            resolve_url("ollama", "OLLAMA_HOST", "ollama.com"),
            "https://ollama.com/v1/chat/completions"
        );
        for host in [
            "",
            "127.0.0.1",
            "\"127.0.0.1\"",
            ":11434",
            "127.0.0.1:11434",
            "http://127.0.0.1:11434/",
        ] {
            let url = resolve_url("ollama", "OLLAMA_HOST", host);
            assert_eq!(url, "http://127.0.0.1:11434/v1/chat/completions");
        }
    }
}
