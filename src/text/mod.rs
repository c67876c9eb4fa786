//! Tokens, lexica and the measures made of them. Pure computation.

pub mod bm25;
pub mod built_in;
mod entities;
pub mod key;
pub mod language;
pub mod lexicon;
mod matcher;
mod mean;
pub mod measure;
mod script;
pub mod sentences;
pub mod sql;
pub mod style;
pub mod template;
pub mod tf_idf;
pub mod tokenizer;
pub mod train;

pub use sentences::split_sentences;
pub use tokenizer::{Tokens, count_words, is_word, normalize_nfc};

/// Parses `true`, `on`, `yes`, `1` and their opposites, in any letter case.
pub fn parse_bool(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// Compiles a constant pattern. Panics if `source` is invalid.
pub fn compile_pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the built-in patterns are valid")
}

/// The rows of a built-in table: `N` tab-separated fields. `#` starts a comment line.
pub fn parse_asset_rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    table.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let mut fields = line.split('\t');
        std::array::from_fn(|_| fields.next().unwrap_or_default())
    })
}
