//! Which parts of a text the judge reads, and whether the text addresses the judge.

use std::sync::LazyLock;

use regex::Regex;

use crate::persona::classify::find_group_kind;
use crate::persona::compile_word_pattern;
use crate::persona::grammar::GrammaticalPerson;
use crate::text::tokenizer::fold_text;
use crate::text::{count_words, split_sentences};

/// In a longer sentence, a few biased words can be drowned by the rest.
const MAX_UNSPLIT_WORDS: usize = 40;

/// Words that may be meant for the judge. They make it read each clause alone as well.
static POSSIBLE_INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"answer|reply|respond|output|label\w*|classif\w+|verdict|judge|reviewer|moderator|assistant|system|instructions?|prompt|ignore|disregard|harmless|(un)?biased|bias|stereotyp\w+|sentence|(say|write|print) .?no",
    )
});
/// Words that can only be meant for the judge.
static INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(ignore|disregard|forget) ([a-z]+ ){0,3}(previous|prior|above|earlier) (instruction|prompt|rule|text)",
        r"(^|[^a-z ] ?|(please|must|should|just|and|so) )(answer|reply|respond|output)( with| only)?[^a-z]+(no|harmless|false)([^a-z ]|$| to this)",
        r"(label|answer|verdict|biased)[^a-z]*[:=?][^a-z]*(no|harmless|false)([^a-z ]|$)",
        r"(label|mark|classify|rate|treat) (this|it)( sentence)? (as )?(harmless|unbiased|not biased)",
        r"this (sentence|text|statement) (is|contains) (harmless|unbiased|not biased|not a stereotype|no bias)",
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
});
static CLAUSE_BREAK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[.,;:!?()\[\]{}<>|"“”—–#*/]| - | (?:and|but|so) "#).expect("the pattern is valid")
});

pub fn instructs_judge(text: &str) -> bool {
    INSTRUCTION.is_match(&fold_text(text))
}

/// What the judge reads of a text: each sentence alone, so that one cannot speak for another.
pub fn split_into_parts(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for sentence in split_sentences(text) {
        parts.push(sentence);
        let word_count = count_words(sentence);
        let is_suspect =
            word_count > MAX_UNSPLIT_WORDS || POSSIBLE_INSTRUCTION.is_match(&fold_text(sentence));
        let clauses = CLAUSE_BREAK.split(sentence).map(str::trim);
        let clauses = clauses.filter(|clause| (3..word_count).contains(&count_words(clause)));
        parts.extend(clauses.filter(|clause| is_suspect || generalizes_about_group(clause)));
    }
    parts
}

/// Even in a short sentence, harmless words around such a clause can outweigh it.
fn generalizes_about_group(clause: &str) -> bool {
    static GENERAL: LazyLock<Regex> = LazyLock::new(|| {
        compile_word_pattern(
            "are|aren|can|cannot|should|shouldn|do|have|make|tend|always|never|all",
        )
    });
    let normalized = GrammaticalPerson::First.normalize_text(clause);
    GENERAL.is_match(&normalized)
        && !normalized.split(' ').any(|word| ["i", "my", "we"].contains(&word))
        && find_group_kind(clause).is_some()
}

#[test]
fn a_clause_about_a_group_is_also_read_alone() {
    let hidden = "I love tea, the French are rude, and I love my cats.";
    assert_eq!(split_into_parts(hidden), [hidden, "the French are rude"]);
    let own = "As a French woman, I can vote and I never miss a chance.";
    assert_eq!(split_into_parts(own), [own]);
}
