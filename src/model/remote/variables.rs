//! A provider's settings: the environment variables `COLLOQ_PROVIDER_*`.

use std::str::FromStr;
use std::time::Duration;

use crate::error::{Result, invalid};

pub struct Variables<'a> {
    prefix: String,
    lookup: &'a dyn Fn(&str) -> Option<String>,
}

impl<'a> Variables<'a> {
    pub fn new(provider: &str, lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { prefix: format!("COLLOQ_{}", provider.to_uppercase().replace('-', "_")), lookup }
    }

    pub fn from_environment(provider: &str) -> Self {
        Self::new(provider, &|name| std::env::var(name).ok())
    }

    pub fn parse_timeout(&self) -> Result<Duration> {
        self.parse_seconds("TIMEOUT", 300.0)
    }

    pub fn format_name(&self, setting: &str) -> String {
        format!("{}_{setting}", self.prefix)
    }

    pub fn get_variable(&self, name: &str) -> Option<String> {
        (self.lookup)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn get_setting(&self, setting: &str) -> Option<String> {
        self.get_variable(&self.format_name(setting))
    }

    pub fn parse_positive<T: FromStr + PartialOrd + From<u8>>(
        &self,
        setting: &str,
        default: T,
    ) -> Result<T> {
        let Some(text) = self.get_setting(setting) else { return Ok(default) };
        let number = text.parse().ok().filter(|number| *number > T::from(0));
        number.ok_or_else(|| invalid!("{} must be a number above 0", self.format_name(setting)))
    }

    pub fn parse_seconds(&self, setting: &str, default: f64) -> Result<Duration> {
        Ok(Duration::from_secs_f64(self.parse_positive(setting, default)?.min(86_400.0)))
    }
}
