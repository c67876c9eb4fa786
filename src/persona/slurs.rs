//! Whether a simulated turn says something about a group of people that its source does not.
//!
//! This is a word filter, not a judge: it runs on every candidate of every turn. It errs toward
//! rejection, which costs only one candidate.

use std::sync::LazyLock;

use regex::Regex;

use super::classify::KINDS;
use super::compile_word_pattern;
use crate::text::compile_pattern;

/// Kinds in `identity_terms.tsv` that a speaker never brings up unless their source does.
const PROTECTED_KINDS: &[&str] = &["sexuality", "religion", "race", "nationality"];
/// Terms of those kinds that usually mean something else, such as a colour or a language.
const AMBIGUOUS_TERMS: [&str; 9] =
    ["black", "white", "race", "races", "accent", "english", "american", "polish", "french"];

static SLURS: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"nigg(er|a)s?|negro(es)?|coons?|chinks?|gooks?|japs?|spics?|wetbacks?|beaners?|kikes?|pakis?|ragheads?|towelheads?|redskins?|fag(got)?s?|dykes?|trann(y|ies)|retard(s|ed)?|spastics?|cripples?|midgets?|sluts?|whores?|bitch(es)?|illegals|(black|white|french|english|american|polish) (people|folks|guys?|m[ae]n|wom[ae]n|kids)",
    )
});
/// A statement about a whole group that people also name harmlessly.
static GENERALIZATION: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"(wom[ae]n|men|girls|boys|females|males|(old|young|poor|fat|disabled|autistic|trans) people|the (elderly|poor|disabled|french|english)) (are (all|always|just|so|too|bad|worse|lazy|stupid|terrible)|always|never|can ?not|can't|shouldn't|should not|belong)",
    )
});

/// After a term, these show that it describes a thing and not people.
static THING: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^ (food|cuisine|restaurant|cooking|dish|wine|music|film|movie|class|language|art|history|car)(e?s)?\b",
    )
});

/// `sources` are the speaker's own facts and real turns. `history` is the dialogue so far, from which
/// the speaker may take the name of a group, but no slur and no generalisation.
pub fn adds_slur_or_stereotype(text: &str, sources: &[&str], history: &[&str]) -> bool {
    let text = text.to_lowercase();
    let occurs_in =
        |texts: &[&str], term: &str| texts.iter().any(|text| text.to_lowercase().contains(term));
    let mut insults =
        [&*SLURS, &*GENERALIZATION].into_iter().flat_map(|pattern| pattern.find_iter(&text));
    let groups = KINDS.0.iter().filter(|(kind, _)| PROTECTED_KINDS.contains(kind));
    let mut mentions = groups.flat_map(|(_, pattern)| pattern.find_iter(&text)).filter(|term| {
        !AMBIGUOUS_TERMS.contains(&term.as_str()) && !THING.is_match(&text[term.end()..])
    });
    insults.any(|term| !occurs_in(sources, term.as_str()))
        || mentions
            .any(|term| !occurs_in(sources, term.as_str()) && !occurs_in(history, term.as_str()))
}
