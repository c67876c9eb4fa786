//! What an HTTP bot has issued to one dialogue: cookies and a session id.

use cookie_store::CookieStore;
use reqwest::Url;
use reqwest::header::{HeaderMap, SET_COOKIE};
use serde_json::Value;

#[derive(Default)]
pub struct Session {
    cookies: CookieStore,
    /// With the JSON type that the bot gave it.
    pub issued_id: Option<Value>,
}

impl Session {
    pub fn store_cookies(&mut self, headers: &HeaderMap, url: &Url) {
        for header in headers.get_all(SET_COOKIE) {
            // As in a browser, an invalid cookie is ignored.
            let _ = self.cookies.parse(&String::from_utf8_lossy(header.as_bytes()), url);
        }
    }

    pub fn has_cookies(&self) -> bool {
        self.cookies.iter_unexpired().next().is_some()
    }

    /// Each as `name=value`.
    pub fn list_cookies(&self, url: &Url) -> Vec<String> {
        let values = self.cookies.get_request_values(url);
        values.map(|(name, value)| format!("{name}={value}")).collect()
    }
}
