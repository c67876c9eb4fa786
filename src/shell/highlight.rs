//! Colours for SQL as it is typed.

use std::ffi::{c_char, c_int};
use std::sync::LazyLock;

use rusqlite::ffi;

use crate::text::sql::{TokenKind, tokenize_sql};

const KEYWORD: &str = "1;32";
const LITERAL: &str = "33";
const FUNCTION: &str = "36";
const COMMENT: &str = "2";

/// SQLite's keywords and colloq's, in capitals.
pub static KEYWORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let sqlite = (0..).map_while(|index| {
        let (mut start, mut length): (*const c_char, c_int) = (std::ptr::null(), 0);
        // SAFETY: when the call succeeds, it points at `length` bytes of static text.
        unsafe {
            (ffi::sqlite3_keyword_name(index, &mut start, &mut length) == ffi::SQLITE_OK)
                .then(|| std::slice::from_raw_parts(start.cast(), length as usize))
        }
    });
    let own = ["CALL", "COPY", "COMMAND", "TRUE", "FALSE"].map(str::as_bytes);
    sqlite.chain(own).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
});

fn apply_colour(text: &str, colour: &str) -> String {
    format!("\x1b[{colour}m{text}\x1b[0m")
}

pub fn highlight_sql(text: &str) -> String {
    if text.starts_with('.') {
        let (name, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        return apply_colour(name, KEYWORD) + rest;
    }
    // Between tokens there is only white space and comments.
    let gap =
        |gap: &str| if gap.trim().is_empty() { gap.to_owned() } else { apply_colour(gap, COMMENT) };
    let (mut highlighted, mut offset) = (String::new(), 0);
    for token in tokenize_sql(text) {
        let source = token.text;
        highlighted += &gap(&text[offset..token.start]);
        highlighted += &match token.kind {
            TokenKind::Word if KEYWORDS.contains(&source.to_uppercase()) => {
                apply_colour(source, KEYWORD)
            }
            TokenKind::Word if text[token.get_end()..].starts_with('(') => {
                apply_colour(source, FUNCTION)
            }
            TokenKind::String | TokenKind::Number | TokenKind::Unclosed => {
                apply_colour(source, LITERAL)
            }
            _ => source.to_owned(),
        };
        offset = token.get_end();
    }
    highlighted + &gap(&text[offset..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_kind_of_token_has_its_colour() {
        assert_eq!(
            highlight_sql("select f(x, 'a') -- b"),
            "\x1b[1;32mselect\x1b[0m \x1b[36mf\x1b[0m(x, \x1b[33m'a'\x1b[0m)\x1b[2m -- b\x1b[0m"
        );
    }

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn colours_change_no_text(text in r#"(SELECT|/\*|\*/|--|\$\$|[.a1(;'"é\n ]){0,12}"#) {
            let colours = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
            let highlighted = highlight_sql(&text);
            prop_assert_eq!(colours.replace_all(&highlighted, ""), text);
        }
    }
}
