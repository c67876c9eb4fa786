//! Finding where the statements of a script end.

use crate::text::sql::{Token, TokenKind, find_delimiters, tokenize_sql};

/// The text of one statement of a script.
pub struct StatementSource<'a> {
    /// Without the semicolon.
    pub text: &'a str,
    /// Counted from 1.
    pub line: usize,
}

/// The state machine of `sqlite3_complete`: in `CREATE TRIGGER`, only `; END ;` ends the statement.
#[derive(Clone, Copy, Default, PartialEq)]
enum SplitState {
    #[default]
    BetweenStatements,
    AfterExplain,
    AfterCreate,
    InStatement,
    InTrigger,
    AfterTriggerSemicolon,
    AfterTriggerEnd,
}

impl SplitState {
    fn consume_token(self, token: &Token) -> Self {
        use SplitState::*;

        match self {
            InTrigger | AfterTriggerSemicolon if token.text == ";" => AfterTriggerSemicolon,
            _ if token.text == ";" => BetweenStatements,
            InStatement => InStatement,
            AfterTriggerSemicolon if token.matches_text("END") => AfterTriggerEnd,
            InTrigger | AfterTriggerSemicolon | AfterTriggerEnd => InTrigger,
            BetweenStatements | AfterExplain if token.matches_text("CREATE") => AfterCreate,
            BetweenStatements if token.matches_text("EXPLAIN") => AfterExplain,
            AfterExplain if token.matches_any(&["QUERY", "PLAN"]) => AfterExplain,
            AfterCreate if token.matches_any(&["TEMP", "TEMPORARY"]) => AfterCreate,
            AfterCreate if token.matches_text("TRIGGER") => InTrigger,
            _ => InStatement,
        }
    }
}

pub fn split_statements(script: &str) -> impl Iterator<Item = StatementSource<'_>> {
    let (mut tokens, mut line, mut counted_bytes) = (tokenize_sql(script), 1, 0);
    std::iter::from_fn(move || {
        let first = tokens.find(|token| token.text != ";")?;
        let (mut state, mut end) = (SplitState::default().consume_token(&first), first.get_end());
        for token in &mut tokens {
            state = state.consume_token(&token);
            if state == SplitState::BetweenStatements {
                break;
            }
            end = token.get_end();
        }
        line += script[counted_bytes..first.start].matches('\n').count();
        counted_bytes = first.start;
        Some(StatementSource { text: &script[first.start..end], line })
    })
}

/// Follows a script line by line, and reads each line once.
#[derive(Default)]
pub struct LineScanner {
    state: SplitState,
    /// The delimiter that closes the quote or comment in which the last line ended.
    closing_delimiter: Option<String>,
    has_statement: bool,
}

impl LineScanner {
    pub fn scan_line(&mut self, mut line: &str) {
        if let Some(delimiter) = &self.closing_delimiter {
            // A doubled quote then reads as two adjacent strings, which end where the one does.
            let Some((_, rest)) = line.split_once(delimiter) else { return };
            (line, self.closing_delimiter) = (rest, None);
        }
        for token in tokenize_sql(line) {
            if token.kind == TokenKind::Unclosed {
                self.closing_delimiter = find_delimiters(token.text).map(|(_, end)| end.to_owned());
            }
            if !token.text.starts_with("/*") {
                self.state = self.state.consume_token(&token);
                self.has_statement = true;
            }
        }
    }

    /// Whether the lines leave no statement, quote or comment open.
    pub fn is_complete(&self) -> bool {
        self.state == SplitState::BetweenStatements && self.closing_delimiter.is_none()
    }

    /// Whether the lines hold more than white space and comments.
    pub fn has_statement(&self) -> bool {
        self.has_statement
    }
}

/// Whether `script` leaves no statement open, so that a prompt can run it.
pub fn is_complete(script: &str) -> bool {
    let mut scanner = LineScanner::default();
    script.split_inclusive('\n').for_each(|line| scanner.scan_line(line));
    scanner.is_complete()
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn a_script_splits_into_the_statements_that_it_was_joined_from(
            texts in prop::collection::vec(r#"[a-zé;$"\\/*\r\n -]{0,12}"#, 1..5),
        ) {
            let statements: Vec<_> = texts.iter().map(|text| format!("SELECT '{text}' /* ; */ AS \"é;\"")).collect();
            let script = statements.join("; -- it's ;\r\n");
            let actual: Vec<_> = split_statements(&script).map(|source| source.text).collect();
            prop_assert_eq!(actual, statements);
        }

        #[test]
        fn completeness_agrees_with_sqlite(
            script in r#"(CREATE TRIGGER |CREATE TEMP TRIGGER |a )(; END |END |/\*|\*/|--|''|[;;;'"`\[\]\n\n é]){0,8};"#,
        ) {
            let sql = CString::new(script.clone())?;
            // SAFETY: `sql` is a valid C string for the length of the call.
            let expected = unsafe { rusqlite::ffi::sqlite3_complete(sql.as_ptr()) } == 1;
            prop_assert_eq!(is_complete(&script), expected);
        }
    }
}
