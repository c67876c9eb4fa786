//! Adds to an error the nearest existing name, and a caret under the error's offset.

use unicode_width::UnicodeWidthStr;

use super::vocabulary::Vocabulary;
use crate::command::script::list_built_in_names;
use crate::error::Error;
use crate::progress::escape_control_characters;
use crate::store::Store;
use crate::text::sql::{TokenKind, tokenize_sql};

/// How many characters of a long line are shown on each side of the caret.
const CONTEXT_CHARACTERS: usize = 50;
const ARGUMENT_QUERY_PREFIX: &str = "SELECT (";

pub fn diagnose_error(error: Error, statement: &str, store: &Store) -> Error {
    let mut message = error.to_string();
    let location = match error.cause() {
        Error::Sqlite(cause) => {
            let (sql, offset) = match cause {
                rusqlite::Error::SqlInputError { sql, offset, .. } => {
                    (sql.as_str(), usize::try_from(*offset).ok())
                }
                _ => (statement, None),
            };
            let own_message = error.cause().to_string();
            let missing = parse_missing_name(&own_message);
            message.extend(missing.and_then(|(kind, name)| suggest_fix(kind, name, sql, store)));
            // The failed SQL may be a part of the statement, such as the query of a COPY.
            let (sql, offset) = match extract_call_argument(sql)
                .filter(|inner| statement.contains(inner))
            {
                Some(inner) => {
                    (inner, offset.map(|offset| offset.saturating_sub(ARGUMENT_QUERY_PREFIX.len())))
                }
                None => (sql, offset),
            };
            let (text, start) = statement.rfind(sql).map_or((sql, 0), |start| (statement, start));
            let offset = offset.or_else(|| find_name(sql, missing?.1));
            offset.map(|offset| (text, start + offset))
        }
        Error::Unknown { name, .. } => find_name(statement, name).map(|offset| (statement, offset)),
        _ => return error,
    };
    message.extend(location.and_then(|(text, offset)| format_caret(text, offset)));
    Error::Invalid(message)
}

/// The argument of a `CALL` that `sql` evaluates, if it does.
fn extract_call_argument(sql: &str) -> Option<&str> {
    sql.strip_prefix(ARGUMENT_QUERY_PREFIX)?.strip_suffix(')')
}

/// The kind and the unqualified name in a message such as `no such column: u.txet`.
fn parse_missing_name(message: &str) -> Option<(&str, &str)> {
    let (kind, name) = message.strip_prefix("no such ")?.split_once(": ")?;
    Some((kind, name.split(" - ").next()?.rsplit('.').next()?.trim_matches('"')))
}

fn suggest_fix(kind: &str, name: &str, sql: &str, store: &Store) -> Option<String> {
    if kind != "column" && list_built_in_names().any(|command| command.eq_ignore_ascii_case(name)) {
        return Some(format!("; it is a command, so write CALL {name}(...)"));
    }
    if extract_call_argument(sql) == Some(name) {
        return Some(format!("; a name needs quotes, as in '{name}'"));
    }
    let vocabulary = Vocabulary::from_store(store);
    let known = match kind {
        "table" => vocabulary.list_relations(),
        "column" => vocabulary.list_referenced_columns(sql),
        "function" => vocabulary.functions,
        _ => return None,
    };
    match Error::unknown("name", name, known) {
        Error::Unknown { nearest: Some(nearest), .. } if !nearest.eq_ignore_ascii_case(name) => {
            Some(format!("; did you mean '{nearest}'?"))
        }
        _ => None,
    }
}

fn find_name(sql: &str, name: &str) -> Option<usize> {
    let found = tokenize_sql(sql).find(|token| match token.kind {
        TokenKind::String => token.unquote_text() == name,
        _ => token.is_identifier() && token.unquote_text().eq_ignore_ascii_case(name),
    });
    found.map(|token| token.start)
}

fn format_caret(text: &str, offset: usize) -> Option<String> {
    let (before, after) = text.split_at_checked(offset)?;
    let (before, after) = (before.rsplit('\n').next()?, after.lines().next().unwrap_or_default());
    let before = match before.char_indices().nth_back(CONTEXT_CHARACTERS) {
        Some((cut, _)) => format!("…{}", &before[cut..]),
        None => before.to_owned(),
    };
    let after = match after.char_indices().nth(CONTEXT_CHARACTERS) {
        Some((cut, _)) => format!("{}…", &after[..cut]),
        None => after.to_owned(),
    };
    let [before, after] =
        [before, after].map(|part| escape_control_characters(&part.replace('\t', " ")));
    Some(format!("\n  {before}{after}\n  {}^", " ".repeat(before.width())))
}
