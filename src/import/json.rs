//! JSON as other programs write it: with bare `NaN`, integers of any size and unpaired surrogates.

use std::borrow::Cow;
use std::path::Path;

use serde_json::Value;

use super::file::{count_line_breaks, read_text};
use crate::error::{Result, invalid};
use crate::interrupt;
use crate::progress::note;

/// Calls `each` with the line and the value of everything at the top level of a file: once for a
/// JSON document, and for every line of JSON Lines.
pub fn for_each_value(
    path: &Path,
    encoding: Option<&str>,
    mut each: impl FnMut(usize, Value) -> Result<()>,
) -> Result<()> {
    let text = read_text(path, encoding)?;
    let (text, surrogate_count) = standardize_json(&text);
    if surrogate_count > 0 {
        note(format!(
            "{}: unpaired surrogates that became U+FFFD: {surrogate_count}",
            path.display()
        ));
    }
    let mut values = serde_json::Deserializer::from_str(&text).into_iter();
    let (mut line, mut counted) = (1, 0);
    loop {
        interrupt::check()?;
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += count_line_breaks(&text[std::mem::replace(&mut counted, start)..start]);
        let Some(value) = values.next() else { return Ok(()) };
        each(line, value.map_err(|error| invalid!("{}: not JSON: {error}", path.display()))?)?;
    }
}

/// One JSON value; `None` if `text` is not that.
pub fn parse_value(text: &str) -> Option<Value> {
    serde_json::from_str(&standardize_json(text).0).ok()
}

/// Rewrites what serde_json would refuse or round, and counts the unpaired surrogates. `NaN` and
/// `Infinity` become null, and an integer that does not fit in 64 bits becomes a string.
fn standardize_json(text: &str) -> (Cow<'_, str>, usize) {
    let bytes = text.as_bytes();
    let (mut output, mut copied, mut surrogate_count) = (String::new(), 0, 0);
    let mut replace = |start: usize, end: usize, replacement: &str| {
        output.extend([&text[copied..start], replacement]);
        copied = end;
    };
    let (mut offset, mut is_in_string) = (0, false);
    while let Some(&byte) = bytes.get(offset) {
        let rest = &bytes[offset..];
        offset += match byte {
            b'"' => {
                is_in_string = !is_in_string;
                1
            }
            b'\\' if is_in_string => match (read_escape(rest), rest.get(6..).and_then(read_escape))
            {
                (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
                (Some(0xd800..=0xdfff), _) => {
                    replace(offset, offset + 6, "\\ufffd");
                    surrogate_count += 1;
                    6
                }
                _ => 2,
            },
            _ if is_in_string => memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len()),
            b'-' | b'0'..=b'9' | b'N' | b'I' => {
                let is_literal = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                let end = offset + rest.iter().take_while(is_literal).count();
                match &text[offset..end] {
                    "NaN" | "Infinity" | "-Infinity" => replace(offset, end, "null"),
                    digits if is_big_integer(digits) => {
                        replace(offset, end, &format!("\"{digits}\""))
                    }
                    _ => {}
                }
                end - offset
            }
            _ => 1,
        };
    }
    (if copied == 0 { text.into() } else { (output + &text[copied..]).into() }, surrogate_count)
}

/// The code unit of the `\uXXXX` that `bytes` starts with.
fn read_escape(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn is_big_integer(literal: &str) -> bool {
    literal.len() > 19
        && literal.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
        && literal.parse::<u64>().is_err()
        && literal.parse::<i64>().is_err()
}

/// A string as it is, and any other value but null as JSON.
pub fn convert_to_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn standard_json_is_unchanged(text in r#"(NaN|\\|"|ud83d|é|[0-9]{21}| ){0,8}"#, integer: i64, real in -1e300..1e300) {
            let value = json!([&text, integer, real, {&text: null}]);
            prop_assert_eq!(parse_value(&value.to_string()), Some(value));
        }

        #[test]
        fn escapes_decode_as_lossy_utf16(units in prop::collection::vec(prop::sample::select(&[0x41_u16, 0xd83d, 0xde00][..]), 0..6)) {
            let escaped: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            prop_assert_eq!(parse_value(&format!("\"{escaped}\"")), Some(json!(String::from_utf16_lossy(&units))));
        }
    }
}
