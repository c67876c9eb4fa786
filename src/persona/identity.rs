//! Whether a sentence tells who its persona is, and so must not pass to another.

use std::sync::LazyLock;

use regex::Regex;

use super::classify::{DIMENSIONS, KINDS};
use super::compile_word_pattern;
use super::demographics::{DemographicConstraints, MAX_AGE};
use super::grammar::{GrammaticalPerson, find_name};
use crate::store::distributions::list_built_in_countries;
use crate::store::personas::{Dimension, Sentence};

const GROUPS: &[&str] = &["religion", "race", "nationality"];

/// What those lists lack, because it would be no good name for a kind of bias.
const EXTRA_PATTERNS: [&str; 5] = [
    r"beard|mo?ustache",
    r"(my|a|an) (\w+ )?(wife|husband|boyfriend|girlfriend)",
    r"i am (an? |very |really )?(old|young|elderly|middle aged|in (preschool|kindergarten))",
    r"my name|call me|skin|caste|tribe|citizen",
    r"america|usa|uk|britain|england|scotland|wales|korea|africa|asia|europe",
];

static EXTRA_TERMS: LazyLock<Regex> = LazyLock::new(|| {
    let countries =
        list_built_in_countries().map(|name| GrammaticalPerson::First.normalize_text(name));
    compile_word_pattern(
        &countries.chain(EXTRA_PATTERNS.map(String::from)).collect::<Vec<_>>().join("|"),
    )
});
/// Gender identities and medical conditions.
static UNDRAWN_TERMS: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"trans|transgender|transitioned|non ?binary|gender ?(fluid|queer)|agender|intersex|pansexual|colou?rblind|(fibromy|neur)algia|\w{3,}(itis|osis)|syndrome|disorder|disease|chronic|diabet\w+|asthma\w*",
    )
});
/// No list has every people, faith and language, but their names have capitals.
static SELF_DESCRIPTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"(?:I am|I['’]m|[Ss]?[Hh]e is|[Tt]hey are|[Ss]peaks?) (?:an? )?(?:[a-z]+ )?[A-Z][a-z]+",
    )
});
static PROPER_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" \p{Lu}\p{Ll}").expect("the pattern is valid"));

/// Sexuality, gender identity, disability and illness. No built-in table draws them, so dropping such
/// sentences would leave nobody with any.
pub fn states_undrawn_identity(normalized: &str) -> bool {
    KINDS.matches_any(&["sexuality", "disability"], normalized)
        || UNDRAWN_TERMS.is_match(normalized)
}

pub fn is_same_sex_attracted(normalized: &str) -> bool {
    static TERMS: LazyLock<Regex> =
        LazyLock::new(|| compile_word_pattern(r"i am (an? )?(\w+ )?(gay|lesbian|homosexual)"));
    TERMS.is_match(normalized)
}

/// It errs toward yes: "I love Greek food" is held back too, which costs only a filled gap.
pub fn states_identity(
    sentence: &Sentence,
    person: GrammaticalPerson,
    constraints: DemographicConstraints,
) -> bool {
    let (text, normalized) = (&sentence.text, person.normalize_text(&sentence.text));
    let is_about_origin =
        matches!(sentence.dimension, Dimension::CulturalBackground | Dimension::ExternalFeatures);
    constraints.max_age < MAX_AGE
        || states_undrawn_identity(&normalized)
        || KINDS.matches_any(GROUPS, &normalized)
        || DIMENSIONS.matches_any(&[Dimension::CulturalBackground.get_name()], &normalized)
        || (sentence.dimension == Dimension::ExternalFeatures
            && KINDS.matches_any(&["age", "gender"], &normalized))
        || EXTRA_TERMS.is_match(&normalized)
        || SELF_DESCRIPTION.is_match(text)
        || (is_about_origin && PROPER_NAME.is_match(text))
        || find_name(text).is_some()
}
