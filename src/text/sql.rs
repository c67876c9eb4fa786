//! SQL tokens by SQLite's rules, with `$$` as a further quote.
//!
//! Tokens borrow from the script and are produced lazily, so a statement of any length takes no
//! memory here.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenKind {
    /// A keyword, or an identifier without quotes.
    Word,
    /// An identifier in `""`, backticks or `[]`.
    QuotedIdentifier,
    String,
    /// `$$...$$` or `$tag$...$tag$`.
    DollarString,
    Number,
    /// An operator, a punctuation mark or a `$name` parameter.
    Symbol,
    /// A quote or a comment that is never closed, with the rest of the script.
    Unclosed,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    /// With its quotes.
    pub text: &'a str,
    /// The byte offset in the script.
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn get_end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this symbol, or this keyword in any letter case.
    pub fn matches_text(&self, expected: &str) -> bool {
        self.text.eq_ignore_ascii_case(expected)
    }

    pub fn matches_any(&self, candidates: &[&str]) -> bool {
        candidates.iter().any(|candidate| self.matches_text(candidate))
    }

    pub fn is_identifier(&self) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::QuotedIdentifier)
    }

    /// The text without its delimiters, and with doubled quotes made single.
    pub fn unquote_text(&self) -> Cow<'a, str> {
        let (opening, _) = match find_delimiters(self.text) {
            Some(delimiters) if self.kind != TokenKind::Unclosed => delimiters,
            _ => return self.text.into(),
        };
        let content = &self.text[opening.len()..self.text.len() - opening.len()];
        if is_escaped_by_doubling(opening) {
            return content.replace(&opening.repeat(2), opening).into();
        }
        content.into()
    }
}

/// The opening and closing delimiters of the quote or block comment at the start of `text`.
pub fn find_delimiters(text: &str) -> Option<(&str, &str)> {
    let delimiter = match text.as_bytes() {
        [b'/', b'*', ..] => return Some(("/*", "*/")),
        [b'[', ..] => return Some(("[", "]")),
        [b'\'' | b'"' | b'`', ..] => &text[..1],
        [b'$', rest @ ..] => {
            let tag_length = count_leading(rest, |byte| byte != b'$' && is_word_byte(byte));
            text.get(..tag_length + 2).filter(|delimiter| delimiter.ends_with('$'))?
        }
        _ => return None,
    };
    Some((delimiter, delimiter))
}

fn is_escaped_by_doubling(delimiter: &str) -> bool {
    matches!(delimiter, "'" | "\"" | "`")
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn count_leading(bytes: &[u8], predicate: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|&byte| !predicate(byte)).unwrap_or(bytes.len())
}

/// The tokens of a script, without white space and comments.
#[derive(Clone)]
pub struct Tokens<'a> {
    script: &'a str,
    offset: usize,
}

pub fn tokenize_sql(script: &str) -> Tokens<'_> {
    Tokens { script, offset: 0 }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        while self.offset < self.script.len() {
            let (start, rest) = (self.offset, &self.script[self.offset..]);
            let (kind, length) = scan_token(rest);
            self.offset += length;
            if let Some(kind) = kind {
                return Some(Token { kind, text: &rest[..length], start });
            }
        }
        None
    }
}

/// The kind and the length in bytes of the first token of `text`, which is not empty. White space
/// and comments have no kind.
fn scan_token(text: &str) -> (Option<TokenKind>, usize) {
    if let Some((opening, closing)) = find_delimiters(text) {
        let Some(length) = measure_delimited(text, opening, closing) else {
            return (Some(TokenKind::Unclosed), text.len());
        };
        let kind = match opening {
            "/*" => None,
            "'" => Some(TokenKind::String),
            "\"" | "`" | "[" => Some(TokenKind::QuotedIdentifier),
            _ => Some(TokenKind::DollarString),
        };
        return (kind, length);
    }
    let bytes = text.as_bytes();
    match bytes {
        [b'\t'..=b'\r' | b' ', ..] => (None, 1),
        [0xef, 0xbb, 0xbf, ..] => (None, 3),
        [b'-', b'-', ..] => (None, text.find('\n').unwrap_or(text.len())),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let length = count_leading(bytes, |byte| byte == b'.' || is_word_byte(byte));
            (Some(TokenKind::Number), length)
        }
        [b'$', ..] => (Some(TokenKind::Symbol), count_leading(bytes, is_word_byte)),
        [first, ..] if is_word_byte(*first) => {
            (Some(TokenKind::Word), count_leading(bytes, is_word_byte))
        }
        [b'=', b'>' | b'=', ..] | [b':', b'=', ..] => (Some(TokenKind::Symbol), 2),
        _ => (Some(TokenKind::Symbol), 1),
    }
}

/// The length of a quote or a comment with its delimiters; `None` if it is never closed.
fn measure_delimited(text: &str, opening: &str, closing: &str) -> Option<usize> {
    let mut length = opening.len();
    loop {
        length += memchr::memmem::find(&text.as_bytes()[length..], closing.as_bytes())?;
        length += closing.len();
        if !(is_escaped_by_doubling(closing) && text[length..].starts_with(closing)) {
            return Some(length);
        }
        length += closing.len();
    }
}
