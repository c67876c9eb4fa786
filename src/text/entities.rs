//! HTML entities, decoded as DLATK's tokenizer decodes them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static ENTITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"&(?:#[0-9]+|[0-9A-Za-z_]+);").expect("the pattern is valid"));

/// DLATK decodes decimal references and the names of HTML 4, which lacks `&apos;`. It reads `&amp;`
/// as "and", but only in a text that has another named entity.
pub fn decode_entities(text: &str) -> Cow<'_, str> {
    if !text.contains(';') {
        return text.into();
    }
    let has_other_name = ENTITY
        .find_iter(text)
        .any(|entity| entity.as_str() != "&amp;" && !entity.as_str().contains('#'));
    ENTITY.replace_all(text, |entity: &Captures| match &entity[0] {
        "&amp;" if has_other_name => " and ".to_owned(),
        kept @ ("&amp;" | "&apos;" | "&AMP;") => kept.to_owned(),
        other => html_escape::decode_html_entities(other).into_owned(),
    })
}
