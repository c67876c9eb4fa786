//! Measures of conversational style that a word list cannot measure.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::key::TokenKey;
use super::mean::compute_mean;
use super::tokenizer::{Tokens, is_word};

const ACKNOWLEDGEMENTS: [&str; 30] = [
    "uh-huh", "um-hum", "mm-hmm", "mhm", "mm", "hm", "hmm", "huh", "yeah", "yes", "yep", "yup",
    "right", "okay", "ok", "oh", "ah", "wow", "sure", "really", "exactly", "true", "cool", "nice",
    "great", "good", "alright", "gotcha", "lol", "haha",
];
/// The window of the moving-average type-token ratio.
const WINDOW_SIZE: usize = 25;

#[derive(Clone, Copy, Debug)]
pub enum Style {
    /// The fraction of turns with a question mark.
    Questions,
    /// The fraction of turns that only acknowledge, in up to three words.
    Backchannels,
    /// Distinct words as a fraction of words, averaged over a moving window so that it does not fall
    /// with the amount of text.
    Diversity,
    /// The fraction of word trigrams that the speaker has said before.
    Repetition,
}

impl Style {
    pub fn score_turns(self, turns: &[&Tokens]) -> Option<f64> {
        let compute_fraction = |predicate: fn(&Tokens) -> bool| {
            compute_mean(turns.iter().map(|&turn| f64::from(predicate(turn))))
        };
        match self {
            Self::Questions => compute_fraction(is_question),
            Self::Backchannels => compute_fraction(is_backchannel),
            Self::Diversity => compute_diversity(
                &turns.iter().flat_map(|t| t.iter_word_keys()).collect::<Vec<_>>(),
            ),
            Self::Repetition => compute_repetition(turns),
        }
    }
}

pub fn is_question(turn: &Tokens) -> bool {
    turn.iter().any(|token| matches!(token, "?" | "？" | "؟" | "¿"))
}

pub fn is_backchannel(turn: &Tokens) -> bool {
    (1..=3).contains(&turn.word_count())
        && turn.iter_words().all(|word| ACKNOWLEDGEMENTS.contains(&word))
}

/// Whether a turn is a farewell. A turn that only mentions a farewell is not.
pub fn is_farewell(turn: &Tokens) -> bool {
    const MAX_TRAILING_WORDS: usize = 7;
    let tokens: Vec<_> = turn.iter().collect();
    let is_in_clause = |token: &&str| is_word(token) || matches!(*token, "\"" | "'" | "“" | "”");
    let mut remaining_words = turn.word_count();
    tokens.split(|token| !is_in_clause(token)).any(|clause| {
        let words: Vec<_> = clause.iter().copied().filter(|token| is_word(token)).collect();
        (0..words.len()).any(|index| {
            remaining_words = remaining_words.saturating_sub(1);
            let (before, after) = (&words[..index], &words[index + 1..]);
            match (before, words[index]) {
                (_, "bye" | "goodbye" | "bye-bye" | "good-bye" | "farewell") => {
                    remaining_words <= MAX_TRAILING_WORDS && !is_farewell_mentioned(before, after)
                }
                _ if remaining_words > 0 => false,
                ([.., "to" | "will" | "i'll" | "should" | "must" | "not", "take"], "care") => false,
                ([.., "take"], "care") => true,
                (
                    [.., "see" | "catch", "you"] | [.., "talk" | "speak" | "chat", _, "you"],
                    "later",
                ) => true,
                _ => false,
            }
        })
    })
}

/// Whether the words around a farewell in its clause make it a noun, as in "say goodbye to my dad".
fn is_farewell_mentioned(before: &[&str], after: &[&str]) -> bool {
    const VERBS: [&str; 14] = [
        "say", "says", "said", "saying", "tell", "told", "telling", "kiss", "kissed", "wave",
        "waved", "hug", "hugged", "bid",
    ];
    const MODIFIERS: [&str; 17] = [
        "a", "the", "my", "our", "his", "her", "their", "your", "last", "final", "proper", "word",
        "of", "without", "about", "real", "hard",
    ];
    before.iter().rev().take(3).any(|word| VERBS.contains(word))
        || before.last().is_some_and(|word| MODIFIERS.contains(word))
        || matches!(after, ["to", next, ..] if *next != "you")
        || matches!(
            after,
            ["is" | "was" | "can" | "means" | "party" | "letter" | "card" | "gift" | "message", ..]
        )
}

fn compute_diversity(words: &[TokenKey]) -> Option<f64> {
    let window_size = WINDOW_SIZE.min(words.len());
    let last_start = words.len().checked_sub(window_size.max(1))?;
    let mut previous_ends = HashMap::with_capacity(words.len().min(1 << 12));
    let mut distinct_count = 0;
    for (index, word) in words.iter().enumerate() {
        // This word is new in each window that contains it and starts after its previous occurrence.
        let previous_end = previous_ends.insert(*word, index + 1).unwrap_or(0);
        distinct_count += (index.min(last_start) + 1)
            .saturating_sub(previous_end.max((index + 1).saturating_sub(window_size)));
    }
    Some(distinct_count as f64 / ((last_start + 1) * window_size) as f64)
}

fn compute_repetition(turns: &[&Tokens]) -> Option<f64> {
    let turns: Vec<Vec<_>> = turns.iter().map(|turn| turn.iter_word_keys().collect()).collect();
    let mut seen_trigrams = HashSet::with_capacity(turns.iter().map(Vec::len).sum());
    compute_mean(
        turns
            .iter()
            .flat_map(|words| words.windows(3))
            .map(|trigram| f64::from(!seen_trigrams.insert(trigram))),
    )
}
