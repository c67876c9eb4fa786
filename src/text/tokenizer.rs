//! A tokenizer that agrees with DLATK's, on which the age, gender and topic lexica were trained.
//!
//! Unlike DLATK, it reads a curly apostrophe as `'`, joins an accent to its letter, and ends neither
//! an emoticon nor a URL in the middle of a word (`note:do`, `well.use`). A combining mark
//! stays in its word, an emoji sequence is one token, and scripts without spaces are segmented.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;

use super::entities::decode_entities;
use super::key::TokenKey;
use super::script::{find_word_ends, is_combining, is_unspaced, measure_grapheme};

const EYES: &[u8] = b":;=8";
const NOSES: &[u8] = b"-o*'";
const MOUTHS: &[u8] = b")(][dpx/:}{@|\\";
const DOMAINS: [&str; 24] = [
    "com", "net", "gov", "edu", "info", "org", "ly", "be", "gl", "co", "gs", "pr", "me", "cc",
    "us", "gd", "nl", "ws", "am", "im", "fm", "kr", "to", "jp",
];
const MAX_HOST_LENGTH: usize = 253;
/// The segmenter's time is quadratic in the length of its input, so a longer run is cut.
const MAX_UNSPACED_RUN_CHARS: usize = 512;

/// So that a key, or eight bytes at once, can be read from anywhere in a text.
const PADDING: &str = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
const _: () = assert!(PADDING.len() == TokenKey::INLINE_BYTES);

/// The tokens of one text, in lower case.
#[derive(Default)]
pub struct Tokens {
    padded: String,
    spans: Vec<Span>,
    word_count: usize,
    whitespace_word_count: usize,
    /// Whether a token is `&` or an unsegmented run. The first pass only detects those, so that
    /// other text pays nothing for them.
    needs_second_pass: bool,
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    length: u32,
    is_word: bool,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    padded: &'a str,
    span: Span,
}

impl<'a> Token<'a> {
    pub fn text(self) -> &'a str {
        &self.padded[self.span.start..][..self.span.length as usize]
    }

    #[inline(always)]
    pub fn key(self) -> TokenKey {
        TokenKey::from_prefix(self.span.length as usize, &self.padded.as_bytes()[self.span.start..])
    }
}

impl Tokens {
    pub fn new(text: &str) -> Self {
        Self::default().retokenize_text(text)
    }

    /// Tokenizes `text`, reusing the buffers of `self`.
    pub fn retokenize_text(self, text: &str) -> Self {
        let tokens = self.run_first_pass(text);
        if tokens.needs_second_pass { tokens.run_second_pass(text) } else { tokens }
    }

    fn run_first_pass(self, text: &str) -> Self {
        self.tokenize_with_fast_path(text, scan_plain_token)
    }

    #[cold]
    fn run_second_pass(mut self, text: &str) -> Self {
        if let Cow::Owned(decoded) = decode_entities(text) {
            let whitespace_word_count = self.whitespace_word_count;
            self = Self { whitespace_word_count, ..self.run_first_pass(&decoded) };
        }
        let mut spans = Vec::with_capacity(self.spans.len());
        for token in self.iter_tokens() {
            if !token.text().starts_with(is_unspaced) {
                spans.push(token.span);
                continue;
            }
            let mut start = 0;
            for end in find_word_ends(token.text()) {
                let (length, is_word) = ((end - start) as u32, is_word(&token.text()[start..end]));
                spans.push(Span { start: token.span.start + start, length, is_word });
                start = end;
            }
        }
        self.word_count = spans.iter().filter(|span| span.is_word).count();
        if text.contains(is_unspaced) {
            self.whitespace_word_count = self.word_count;
        }
        Self { spans, ..self }
    }

    #[inline(always)]
    fn tokenize_with_fast_path(
        self,
        text: &str,
        fast_path: impl Fn(&[u8]) -> Option<(usize, bool)>,
    ) -> Self {
        let Self { mut padded, mut spans, .. } = self;
        padded.clear();
        padded.reserve(text.len() + PADDING.len());
        spans.clear();
        spans.reserve(text.len() / 3 + 2);
        if text.is_ascii() {
            padded.push_str(text);
            padded.make_ascii_lowercase();
        } else {
            padded.push_str(&fold_text(text));
        }
        let end = padded.len();
        padded.push_str(PADDING);
        let bytes = padded.as_bytes();
        let (mut start, mut word_count, mut whitespace_word_count, mut is_after_space) =
            (0, 0, 0, true);
        let mut needs_second_pass = false;
        while start < end {
            let (length, is_word) = match fast_path(&bytes[start..]) {
                Some(scanned) => scanned,
                None => match scan_any_token(&padded[start..end]) {
                    Ok(token) => {
                        // Only a run of dots has spaces in it.
                        whitespace_word_count +=
                            if token.starts_with('.') { count_words(token) - 1 } else { 0 };
                        needs_second_pass |=
                            token == "&" || (!token.is_ascii() && token.contains(is_unspaced));
                        (token.len(), is_word(token))
                    }
                    Err(space) => {
                        (start, is_after_space) = (start + space.len_utf8(), true);
                        continue;
                    }
                },
            };
            spans.push(Span { start, length: length as u32, is_word });
            word_count += usize::from(is_word);
            whitespace_word_count += usize::from(is_after_space);
            is_after_space = bytes[start + length] == b' ';
            start += length + usize::from(is_after_space);
        }
        Self { padded, spans, word_count, whitespace_word_count, needs_second_pass }
    }

    /// The [`count_words`] of the text.
    pub fn whitespace_word_count(&self) -> usize {
        self.whitespace_word_count
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The number of tokens that are not punctuation.
    pub fn word_count(&self) -> usize {
        self.word_count
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Token<'_> {
        Token { padded: &self.padded, span: self.spans[index] }
    }

    #[inline(always)]
    fn iter_tokens(&self) -> impl ExactSizeIterator<Item = Token<'_>> + Clone {
        self.spans.iter().map(|&span| Token { padded: &self.padded, span })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.iter_tokens().map(Token::text)
    }

    /// The tokens that are not punctuation.
    pub fn iter_words(&self) -> impl Iterator<Item = &str> + Clone {
        self.iter_tokens().filter(|token| token.span.is_word).map(Token::text)
    }

    pub fn iter_word_keys(&self) -> impl Iterator<Item = TokenKey> {
        self.iter_tokens().filter(|token| token.span.is_word).map(Token::key)
    }
}

/// Unicode NFC. macOS may save `é` as `e` and a combining accent.
pub fn normalize_nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        text.into()
    } else {
        ComposingNormalizerBorrowed::new_nfc().normalize(text)
    }
}

/// Lower case and NFC, with straight apostrophes.
pub fn fold_text(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        normalize_nfc(&text.to_lowercase()).replace(['\u{2018}', '\u{2019}'], "'")
    }
}

pub fn is_word(token: &str) -> bool {
    token.chars().any(char::is_alphanumeric)
}

/// Words as the paper counts turn length: split on white space. In a text with a script that has no
/// spaces, the tokens that are words.
pub fn count_words(text: &str) -> usize {
    if !text.is_ascii() && text.contains(is_unspaced) {
        return Tokens::new(text).word_count();
    }
    text.split_whitespace().count()
}

/// The length of the first token and whether it is a word, where no rule for emoticons, addresses or
/// numbers can apply. That holds for nearly every token. `text` ends in [`PADDING`].
#[inline(always)]
fn scan_plain_token(text: &[u8]) -> Option<(usize, bool)> {
    let mut end = count_leading_letters(text);
    if end == 0 {
        let is_lone_dot =
            || text[0] == b'.' && matches!(text[1..], [0, ..] | [b' ', b'a'..=b'z', ..]);
        return (matches!(text[0], b',' | b'?' | b'!') || is_lone_dot()).then_some((1, false));
    }
    if matches!(text, [b'o', b'o' | b',' | b'.', ..]) {
        return None;
    }
    loop {
        // One test for the four bytes that end most words, since separate branches would be
        // unpredictable.
        const TERMINATORS: u64 = 1 | 1 << b' ' | 1 << b',' | 1 << b'?';
        if TERMINATORS.unbounded_shr(text[end].into()) & 1 == 1 {
            return Some((end, true));
        }
        match text[end..] {
            [b'!', ..] | [b'.', b' ' | 0, ..] => return Some((end, true)),
            [b'\'' | b'-', b'a'..=b'z', ..] => end += 1 + count_leading_letters(&text[end + 1..]),
            [b'a'..=b'z', ..] => end += count_leading_letters(&text[end..]),
            _ => return None,
        }
    }
}

/// The number of leading bytes from `a` to `z`, at most 8.
#[inline(always)]
fn count_leading_letters(text: &[u8]) -> usize {
    let broadcast = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let bytes = text.first_chunk().map_or(0, |&chunk| u64::from_le_bytes(chunk));
    // Sets the top bit of each byte that is at least `letter`. Only a non-letter can carry.
    let is_at_least = |letter: u8| bytes.wrapping_add(broadcast(0x80 - letter));
    let non_letters = (!is_at_least(b'a') | is_at_least(b'z' + 1) | bytes) & broadcast(0x80);
    non_letters.trailing_zeros() as usize / 8
}

/// The token that `text` starts with, or else its first character, which is white space.
#[inline(never)]
fn scan_any_token(text: &str) -> Result<&str, char> {
    match text.chars().next().unwrap_or(' ') {
        space if space.is_whitespace() => Err(space),
        first => Ok(&text[..measure_token(text, first)]),
    }
}

fn measure_token(text: &str, first: char) -> usize {
    let scanned =
        scan_emoticon(text).or_else(|| scan_kaomoji(text.as_bytes())).or_else(|| match first {
            '[' => scan_name(text).filter(|&end| text[end..].starts_with(']')).map(|end| end + 1),
            '@' => scan_name(text),
            '#' => Some(1 + scan_word(&text[1..])).filter(|&end| end > 2),
            '+' | '-' => scan_number(&text[1..]).map(|end| end + 1),
            '.' => scan_dots(text),
            _ if is_unspaced(first) => {
                let run = text.chars().take(MAX_UNSPACED_RUN_CHARS).take_while(|&c| is_unspaced(c));
                Some(run.map(char::len_utf8).sum())
            }
            _ if is_word_char(first) => scan_url(text).or_else(|| match scan_word(text) {
                // As in DLATK, three digits are a word already: `100.5` is three tokens.
                short @ ..3 => scan_number(text).or(Some(short)),
                long => Some(long),
            }),
            _ => None,
        });
    scanned.unwrap_or_else(|| match text.as_bytes().get(first.len_utf8()) {
        Some(0x80..) => measure_grapheme(text),
        _ => first.len_utf8(),
    })
}

fn is_word_char(c: char) -> bool {
    if c.is_ascii() {
        c.is_ascii_alphanumeric() || c == '_'
    } else {
        (c.is_alphanumeric() || is_combining(c)) && !is_unspaced(c)
    }
}

/// The length of the run of characters at the start of `text` that `predicate` accepts.
fn measure_prefix(text: &str, predicate: impl Fn(char) -> bool) -> usize {
    text.find(|c| !predicate(c)).unwrap_or(text.len())
}

fn scan_word(text: &str) -> usize {
    if !text.starts_with(is_word_char) {
        return 0;
    }
    let end = measure_prefix(text, |c| is_word_char(c) || c == '\'' || c == '-');
    text[..end].trim_end_matches(['\'', '-']).len()
}

/// A prefix such as `@`, then letters.
fn scan_name(text: &str) -> Option<usize> {
    Some(1 + measure_prefix(&text[1..], is_word_char)).filter(|&end| end > 1)
}

/// `3.14`, `1,000`, `7:30`, `3/4`.
fn scan_number(text: &str) -> Option<usize> {
    let scan_digits =
        |text| Some(measure_prefix(text, |c| c.is_ascii_digit())).filter(|&count| count > 0);
    let integer_length = scan_digits(text)?;
    let end = integer_length
        + 1
        + scan_digits(text[integer_length..].strip_prefix([',', '/', '.', ':', '-'])?)?;
    Some(end + usize::from(text[end..].starts_with(['+', '-'])))
}

/// `...` and `. . .`.
fn scan_dots(text: &str) -> Option<usize> {
    Some(text[..measure_prefix(text, |c| c == '.' || c.is_whitespace())].trim_end().len())
}

/// The scheme and the host; as in DLATK, a path is further tokens.
fn scan_url(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("http://").or_else(|| text.strip_prefix("https://"));
    let host = rest.unwrap_or(text);
    let scheme_length = text.len() - host.len();
    let is_host_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let mut host = &host[..host.bytes().take(MAX_HOST_LENGTH).take_while(is_host_byte).count()];
    while let Some((before, last)) = host.rsplit_once('.') {
        if DOMAINS.contains(&last) && !before.contains("..") && !before.ends_with('.') {
            return Some(scheme_length + host.len());
        }
        host = before;
    }
    rest.map(|_| scheme_length)
}

/// `index + 1` if `text[index]` is in `set`.
fn consume_byte(text: &[u8], index: usize, set: &[u8]) -> Option<usize> {
    text.get(index).filter(|byte| set.contains(byte)).map(|_| index + 1)
}

fn consume_optional_byte(text: &[u8], index: usize, set: &[u8]) -> usize {
    consume_byte(text, index, set).unwrap_or(index)
}

/// `:-)`, `>:(`, `(:`, `<3`.
fn scan_emoticon(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let scan_mouth =
        |index| consume_byte(bytes, consume_optional_byte(bytes, index, NOSES), MOUTHS);
    let scan_forward = |index| {
        scan_mouth(consume_byte(bytes, index, EYES).or_else(|| consume_byte(bytes, index, b">"))?)
    };
    let scan_backward = || {
        let index = consume_optional_byte(bytes, consume_byte(bytes, 0, MOUTHS)?, NOSES);
        let index =
            consume_byte(bytes, index, EYES).or_else(|| consume_byte(bytes, index, b"<"))?;
        Some(consume_optional_byte(bytes, index, b"<>"))
    };
    let scan_heart = || {
        consume_byte(
            bytes,
            consume_optional_byte(bytes, consume_byte(bytes, 0, b"<")?, b"/\\"),
            b"3",
        )
    };
    consume_byte(bytes, 0, b"<>")
        .and_then(scan_forward)
        .or_else(|| scan_forward(0))
        .or_else(scan_backward)
        .or_else(scan_heart)
        .filter(|&end| {
            !(bytes[end - 1].is_ascii_alphanumeric() && text[end..].starts_with(is_word_char))
        })
}

/// `^_^`, `o.o`, `(-_-)`.
fn scan_kaomoji(text: &[u8]) -> Option<usize> {
    let index = consume_optional_byte(text, consume_optional_byte(text, 0, b"("), b"(");
    let index = consume_byte(text, consume_optional_byte(text, index, b"#"), b">-^*+o~")?;
    let index = consume_byte(text, consume_byte(text, index, b"_.|o,")?, b"<-^*+o~")?;
    Some(consume_optional_byte(
        text,
        consume_optional_byte(text, consume_optional_byte(text, index, b"#;"), b")"),
        b")",
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn the_fast_path_agrees_with_the_general_rules(text in r"(o|d|x|com|abcdefgh|http://|z| | |[,.'-]|[?!_:8{`\t\x0b\x00éA]){0,200}") {
            let (fast, slow) = (Tokens::new(&text), Tokens::default().tokenize_with_fast_path(&text, |_| None));
            prop_assert_eq!(Vec::from_iter(fast.iter()), Vec::from_iter(slow.iter()));
            prop_assert!(fast.iter_word_keys().eq(slow.iter_words().map(TokenKey::new)));
            prop_assert_eq!(fast.whitespace_word_count(), count_words(&text));
        }

        #[test]
        fn tokens_contain_every_character_except_white_space(text in r"[a-dopx038 :;=<>()\[\]@#._'’+/^éİ😀🏽\u{200d}\u{fe0f}\u{600}开心のカดี्-]{0,40}|[\PC&&[^&]]{0,20}") {
            let remove_whitespace = |text: &str| text.split_whitespace().collect::<String>();
            let tokens = Tokens::new(&text);
            prop_assert_eq!(remove_whitespace(&tokens.iter().collect::<String>()), remove_whitespace(&fold_text(&text)));
            prop_assert_eq!(tokens.whitespace_word_count(), count_words(&text));
            prop_assert!(tokens.iter().all(|token| !token.trim().is_empty()));
        }
    }
}
