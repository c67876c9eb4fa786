//! Parsing the statements that colloq adds to SQLite's.
//!
//! Only the outer forms are parsed. All inner SQL stays as it was typed, because reprinting a query
//! would change its literals.

use crate::error::{Error, Result, bail, invalid};
use crate::text::sql::{Token, TokenKind, Tokens, tokenize_sql};

pub enum Statement<'a> {
    Sqlite(&'a str),
    /// Each argument is an SQL expression, with its name if it has one.
    Call {
        name: String,
        arguments: Vec<(Option<String>, &'a str)>,
    },
    CopyTo(Copy<'a>),
    CopyFrom(Copy<'a>),
    CreateCommand {
        script: Definition,
        replace: bool,
    },
    DropCommand {
        name: String,
        if_exists: bool,
    },
}

pub struct Copy<'a> {
    /// A table's name as typed, or a query with its parentheses: either can follow `SELECT * FROM`.
    pub relation: &'a str,
    /// An SQL expression.
    pub path: &'a str,
    /// `(NAME value, ...)`: names in lower case, values without their quotes.
    pub options: Vec<(String, Option<String>)>,
}

/// What `CREATE COMMAND` defines.
pub struct Definition {
    pub name: String,
    /// Each name, with the SQL expression that is its default.
    pub parameters: Vec<(String, Option<String>)>,
    pub body: String,
}

/// `sql` is one statement, without its semicolon.
pub fn parse_statement(sql: &str) -> Result<Statement<'_>> {
    // SQLite would stop there, and run a DELETE without its WHERE.
    if sql.contains('\0') {
        bail!("the statement holds a NUL byte");
    }
    // SQLite would skip the rest of the script, and its asserts, without a word.
    if sql.starts_with("/*") {
        bail!("a comment is never closed");
    }
    let mut parser = Parser { sql, tokens: tokenize_sql(sql) };
    let statement = if parser.consume_sequence(&["CALL"]) {
        parser.parse_call()?
    } else if parser.consume_sequence(&["COPY"]) {
        parser.parse_copy()?
    } else if parser.consume_sequence(&["CREATE", "COMMAND"]) {
        Statement::CreateCommand { script: parser.parse_definition()?, replace: false }
    } else if parser.consume_sequence(&["CREATE", "OR", "REPLACE", "COMMAND"]) {
        Statement::CreateCommand { script: parser.parse_definition()?, replace: true }
    } else if parser.consume_sequence(&["DROP", "COMMAND"]) {
        Statement::DropCommand {
            if_exists: parser.consume_sequence(&["IF", "EXISTS"]),
            name: parser.parse_name()?,
        }
    } else {
        return Ok(Statement::Sqlite(sql));
    };
    match parser.peek_token() {
        None => Ok(statement),
        Some(_) => Err(parser.build_error("the end of the statement")),
    }
}

struct Parser<'a> {
    sql: &'a str,
    tokens: Tokens<'a>,
}

impl<'a> Parser<'a> {
    fn peek_token(&self) -> Option<Token<'a>> {
        self.tokens.clone().next()
    }

    fn build_error(&self, expected: &str) -> Error {
        match self.peek_token() {
            None => invalid!("expected {expected}, but the statement ends"),
            Some(Token { kind: TokenKind::Unclosed, .. }) => {
                invalid!("a quote or a comment is never closed")
            }
            Some(token) => invalid!("expected {expected}, found {:.100}", token.text),
        }
    }

    /// Advances past these keywords or symbols if all of them come next.
    fn consume_sequence(&mut self, sequence: &[&str]) -> bool {
        let mut tokens = self.tokens.clone();
        let is_match =
            sequence.iter().all(|expected| tokens.next().is_some_and(|t| t.matches_text(expected)));
        if is_match {
            self.tokens = tokens;
        }
        is_match
    }

    fn consume_token_if(&mut self, predicate: impl FnOnce(&Token) -> bool) -> Option<Token<'a>> {
        self.peek_token().filter(predicate).and_then(|_| self.tokens.next())
    }

    fn parse_name(&mut self) -> Result<String> {
        let token = self.consume_token_if(|token| token.is_identifier());
        token
            .map(|token| token.unquote_text().to_lowercase())
            .ok_or_else(|| self.build_error("a name"))
    }

    /// The text up to the first of `terminators` outside parentheses.
    fn parse_until(&mut self, expected: &str, terminators: &[&str]) -> Result<&'a str> {
        let (mut depth, mut span) = (0_usize, None);
        while let Some(token) = self.consume_token_if(|token| {
            token.kind != TokenKind::Unclosed && (depth > 0 || !token.matches_any(terminators))
        }) {
            match token.text {
                "(" => depth += 1,
                ")" => depth = depth.saturating_sub(1),
                _ => {}
            }
            span.get_or_insert(token.start..token.start).end = token.get_end();
        }
        if depth > 0 && self.peek_token().is_none() {
            bail!("a parenthesis is never closed; a query inside one takes no semicolon");
        }
        span.map(|span| &self.sql[span]).ok_or_else(|| self.build_error(expected))
    }

    fn parse_expression(&mut self) -> Result<&'a str> {
        self.parse_until("a value", &[",", ")"])
    }

    /// `(item, ...)`, which may be empty or absent.
    fn parse_list<T>(&mut self, parse_item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        if self.consume_sequence(&["("]) {
            while !self.consume_sequence(&[")"]) {
                if !items.is_empty() && !self.consume_sequence(&[","]) {
                    return Err(self.build_error("a comma or a closing parenthesis"));
                }
                items.push(parse_item(self)?);
            }
        }
        Ok(items)
    }

    fn parse_call(&mut self) -> Result<Statement<'a>> {
        let name = self.parse_name()?;
        let arguments = self.parse_list(|parser| {
            // DuckDB's `name := value` and `name = value` mean the same.
            let mut lookahead = parser.tokens.clone();
            let is_named = lookahead.next().is_some_and(|token| token.is_identifier())
                && lookahead.next().is_some_and(|token| token.matches_any(&["=>", ":=", "="]));
            let name = is_named.then(|| parser.parse_name()).transpose()?;
            parser.consume_token_if(|_| is_named);
            Ok((name, parser.parse_expression()?))
        })?;
        Ok(Statement::Call { name, arguments })
    }

    fn parse_copy(&mut self) -> Result<Statement<'a>> {
        let relation = self.parse_until("a table or a (query)", &["TO", "FROM"])?;
        let is_export = self.consume_sequence(&["TO"]);
        if !is_export && !self.consume_sequence(&["FROM"]) {
            return Err(self.build_error("TO or FROM"));
        }
        let path = self.parse_until("a file name", &["(", "WITH"])?;
        self.consume_sequence(&["WITH"]);
        let options = self.parse_list(|parser| {
            let name = parser.parse_name()?;
            let value = parser.consume_token_if(|token| {
                token.is_identifier() || matches!(token.kind, TokenKind::String | TokenKind::Number)
            });
            Ok((name, value.map(|token| token.unquote_text().into_owned())))
        })?;
        let copy = Copy { relation, path, options };
        Ok(if is_export { Statement::CopyTo(copy) } else { Statement::CopyFrom(copy) })
    }

    fn parse_definition(&mut self) -> Result<Definition> {
        let name = self.parse_name()?;
        let parameters = self.parse_list(|parser| {
            let name = parser.parse_name()?;
            let has_default = parser.consume_sequence(&["DEFAULT"]);
            let default = has_default.then(|| parser.parse_expression()).transpose()?;
            Ok((name, default.map(String::from)))
        })?;
        if !self.consume_sequence(&["AS"]) {
            return Err(self.build_error("AS"));
        }
        let Some(body) = self.consume_token_if(|token| token.kind == TokenKind::DollarString)
        else {
            return Err(self.build_error("$$ a script $$"));
        };
        Ok(Definition { name, parameters, body: body.unquote_text().into_owned() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::command::split::split_statements;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn no_text_makes_the_parser_panic(text in r#"(CALL|COPY|CREATE COMMAND|TRIGGER|TO|AS|=>|\$\$|[a(),;$'"\[\]é\n ]){0,12}"#) {
            for source in split_statements(&text) {
                prop_assert!(text.contains(source.text));
                let _ = parse_statement(source.text);
            }
        }
    }
}
