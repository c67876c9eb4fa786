//! UPCS: building personas, removing their stereotypes, filling their gaps, and
//! matching them to a population.

mod assignment;
pub mod classify;
pub mod contradiction;
pub mod debias;
mod demographics;
pub mod distribution;
mod donors;
mod facts;
pub mod fill;
pub mod generate;
mod grammar;
mod identity;
pub mod judge;
pub mod nli;
mod one_sentence;
mod partner;
mod places;
pub mod resample;
mod sampling;
pub mod slurs;
mod wording;

pub use donors::Similarity;

use regex::{Regex, RegexSet};

/// A built-in pattern, made to match whole words. ASCII classes keep it quick to build and to run.
fn add_word_boundaries(pattern: &str) -> String {
    format!(r"(?-u:\b)(?:{pattern})(?-u:\b)").replace(r"\w", "[a-z0-9]").replace(r"\d", "[0-9]")
}

fn compile_word_pattern(pattern: &str) -> Regex {
    Regex::new(&add_word_boundaries(pattern)).expect("the built-in patterns are valid")
}

fn compile_word_patterns<'a>(patterns: impl IntoIterator<Item = &'a str>) -> RegexSet {
    RegexSet::new(patterns.into_iter().map(add_word_boundaries))
        .expect("the built-in patterns are valid")
}

/// Labelled patterns from a built-in table, of which the first that matches counts.
struct Cues(Vec<(&'static str, Regex)>);

impl Cues {
    fn new(table: &'static str) -> Self {
        Self(
            crate::text::parse_asset_rows(table)
                .map(|[label, cue]| (label, compile_word_pattern(cue)))
                .collect(),
        )
    }

    fn find_label(&self, normalized: &str) -> Option<&'static str> {
        self.0.iter().find(|(_, cue)| cue.is_match(normalized)).map(|&(label, _)| label)
    }

    /// Whether any pattern with one of these labels matches.
    fn matches_any(&self, labels: &[&str], normalized: &str) -> bool {
        self.0.iter().any(|(label, cue)| labels.contains(label) && cue.is_match(normalized))
    }
}
