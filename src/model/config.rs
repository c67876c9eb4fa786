//! Refusing a `config.json` whose model would give other output than its publisher's.

use serde_json::Value;

use crate::error::{Error, Result};

/// Fails unless `value`, the content of `field`, is null or one of `supported`.
pub fn require_supported(
    model: &str,
    field: &str,
    value: &Value,
    supported: &[Value],
) -> Result<()> {
    if value.is_null() || supported.contains(value) {
        return Ok(());
    }
    Err(build_unsupported_error(model, field, value, supported))
}

pub fn build_unsupported_error(
    model: &str,
    field: &str,
    value: &Value,
    supported: &[Value],
) -> Error {
    let supported: Vec<_> = supported.iter().map(Value::to_string).collect();
    let alternatives = match supported.is_empty() {
        true => "which is not supported".to_owned(),
        false => format!("and colloq supports only {}", supported.join(", ")),
    };
    Error::Model(format!(
        "{model} cannot run in process: its config.json sets {field} to {:.100}, {alternatives}",
        value.to_string()
    ))
}
