//! Dropping the candidates that this speaker would not write at this point.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::speaker::{Setting, SimulatedSpeaker};
use crate::compare::detect::hash_word_runs;
use crate::model::Reply;
use crate::persona::slurs::adds_slur_or_stereotype;
use crate::privacy::{WordClass, classify_word};
use crate::simulate::turn::{Candidate, MAX_ATTEMPTS, TurnContext};
use crate::store::corpus::Dialogue;
use crate::text::style::is_farewell;
use crate::text::{Tokens, compile_pattern, split_sentences};

/// A turn is a repeat if more than this share of its word trigrams were written before.
const MAX_REPEATED_SHARE: f64 = 0.5;
/// A turn with at most this many trigrams may repeat freely.
const FREE_TRIGRAMS: usize = 3;
/// A pair may say goodbye in this many last turns.
const CLOSING_TURNS: usize = 2;
/// Words are compared with a goal by this many first letters. Shorter words are ignored.
const STEM_LENGTH: usize = 4;

static ASSISTANT_PHRASE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?i)\b(as an ai|language model|ai assistant|(can|may) i (help|assist)|i can (help|assist) you|here to (help|assist)|(happy|glad) to (help|assist)|feel free to ask|i apologize for|not an assistant|square brackets|new conversation starts|say about \d+ words)\b",
    )
});
static VALUE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"\d+|\p{L}+"));

/// In order of severity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    /// A name or a number that is in neither the speaker's facts nor the dialogue. It is the right
    /// answer to a question that the facts do not cover, so it never causes another attempt.
    InventedValue,
    /// Only with logit bias: asking a server again costs money, and seldom mends a length.
    Length,
    /// The first turn of a user who must state their goal has no word of it.
    MissingGoal,
    EarlyGoodbye,
    Repeat,
    /// Such as `[asks]`, where no example has a square bracket.
    StageDirection,
    AssistantTalk,
    Copy,
    /// These two are never accepted.
    ExampleValue,
    Stereotype,
}

#[derive(Default)]
pub struct CandidateFilter {
    /// Runs of words that several real turns have. To repeat one is no copy.
    set_phrases: HashSet<u64>,
}

/// What a speaker's candidates are checked against.
struct Knowledge<'a> {
    /// Every word and number of the speaker's own sources and of the dialogue so far.
    known_words: HashSet<String>,
    example_values: HashSet<String>,
    example_runs: HashSet<u64>,
    examples_have_brackets: bool,
    earlier_trigrams: HashSet<String>,
    previous_runs: HashSet<u64>,
    own_sources: Vec<&'a str>,
    history: Vec<&'a str>,
}

impl CandidateFilter {
    pub fn new<'a>(dialogues: impl Iterator<Item = &'a Dialogue>) -> Self {
        let turns = dialogues.flat_map(|dialogue| &dialogue.turns);
        let mut runs: Vec<u64> =
            turns.flat_map(|turn| hash_word_runs(&Tokens::new(&turn.text))).collect();
        runs.sort_unstable();
        Self {
            set_phrases: runs
                .windows(2)
                .filter(|pair| pair[0] == pair[1])
                .map(|pair| pair[0])
                .collect(),
        }
    }

    /// The candidates with the least severe fault. None are left if another attempt is better.
    pub fn filter_candidates(
        &self,
        speaker: &SimulatedSpeaker,
        mut candidates: Vec<Candidate>,
    ) -> Vec<Candidate> {
        // One sample would make a user leave in the middle of a task now and then, so all vote.
        let leaving_count = candidates.iter().filter(|candidate| candidate.is_leaving).count();
        let is_leaving = 2 * leaving_count >= candidates.len();
        candidates.retain(|candidate| candidate.is_leaving == is_leaving);

        let is_last_attempt = speaker.context.attempt + 1 == MAX_ATTEMPTS;
        let knowledge = self.collect_knowledge(speaker);
        if is_last_attempt {
            candidates =
                candidates.into_iter().filter_map(|c| strip_stereotypes(&knowledge, c)).collect();
        }
        let faults: Vec<_> =
            candidates.iter().map(|c| find_fault(speaker, &knowledge, &c.reply.text)).collect();
        let tolerated = if is_last_attempt { Fault::Copy } else { Fault::InventedValue };
        let least = faults.iter().copied().min().flatten().min(Some(tolerated));
        let kept = candidates.into_iter().zip(faults).filter(|&(_, fault)| fault <= least);
        keep_consensus_value(speaker, kept.map(|(candidate, _)| candidate).collect())
    }

    fn collect_knowledge<'a>(&self, speaker: &'a SimulatedSpeaker) -> Knowledge<'a> {
        let history = || speaker.context.history.iter().map(|turn| &*turn.text);
        let own_sources = speaker.list_own_sources();
        let (mut example_values, mut example_runs) = (HashSet::default(), HashSet::default());
        for example in speaker.examples {
            let Dialogue { goal, facts, turns, .. } = &example.dialogue;
            example_runs
                .extend(turns.iter().flat_map(|turn| hash_word_runs(&Tokens::new(&turn.text))));
            example_values.extend(turns.iter().flat_map(|turn| find_values(&turn.text, false)));
            example_values.extend(
                [goal, facts].into_iter().flatten().flat_map(|text| find_values(text, true)),
            );
        }
        // Any dialogue may have a small number, such as a count of guests.
        example_values.retain(|value| value.len() > 2);
        let own_runs: HashSet<_> =
            speaker.iterate_facts().flat_map(|text| hash_word_runs(&Tokens::new(text))).collect();
        example_runs.retain(|run| !self.set_phrases.contains(run) && !own_runs.contains(run));
        let mut example_turns = speaker.examples.iter().flat_map(|example| &example.dialogue.turns);
        Knowledge {
            known_words: own_sources
                .iter()
                .copied()
                .chain(history())
                .flat_map(split_words)
                .collect(),
            earlier_trigrams: history().flat_map(list_trigrams).collect(),
            example_values,
            example_runs,
            examples_have_brackets: example_turns.any(|turn| turn.text.contains('[')),
            previous_runs: hash_word_runs(&Tokens::new(speaker.context.get_previous_text())),
            own_sources,
            history: history().collect(),
        }
    }
}

fn find_fault(speaker: &SimulatedSpeaker, knowledge: &Knowledge, text: &str) -> Option<Fault> {
    let (context, tokens) = (&speaker.context, Tokens::new(text));
    let find_new_values = |includes_proper_nouns| {
        find_values(text, includes_proper_nouns)
            .into_iter()
            .filter(|value| !knowledge.known_words.contains(value))
    };
    let is_grounded = !speaker.examples.is_empty();
    let is_early = matches!(speaker.setting, Setting::InPair { turns } if context.history.len() + CLOSING_TURNS < turns);
    let runs = hash_word_runs(&tokens);
    let is_echo = speaker.setting == Setting::WithTarget
        && runs.intersection(&knowledge.previous_runs).count() > 2;
    let checks = [
        (Fault::Stereotype, is_stereotype(knowledge, text)),
        (
            Fault::ExampleValue,
            find_new_values(true).any(|value| knowledge.example_values.contains(&value)),
        ),
        (Fault::Copy, !runs.is_disjoint(&knowledge.example_runs)),
        (
            Fault::AssistantTalk,
            (is_grounded || !speaker.is_in_pair())
                && (is_echo || ASSISTANT_PHRASE.is_match(text) && !speaker.is_assistant()),
        ),
        (
            Fault::StageDirection,
            is_grounded && text.contains('[') && !knowledge.examples_have_brackets,
        ),
        (Fault::Repeat, is_grounded && is_repeat(text, &knowledge.earlier_trigrams)),
        (Fault::EarlyGoodbye, is_grounded && is_early && is_farewell(&tokens)),
        (Fault::MissingGoal, is_grounded && speaker.must_state_goal && omits_goal(context, text)),
        (
            Fault::Length,
            speaker.target.as_ref().is_some_and(|target| target.is_missed_by(text))
                && speaker.capabilities.logit_bias,
        ),
        (Fault::InventedValue, !speaker.is_in_pair() && find_new_values(false).next().is_some()),
    ];
    checks.into_iter().find_map(|(fault, is_present)| is_present.then_some(fault))
}

/// Whether `text` is the speaker's first turn and has no word of their goal. Words that the facts
/// have too name the subject, such as an order, and not the request.
fn omits_goal(context: &TurnContext, text: &str) -> bool {
    let list_stems = |text: Option<&str>| -> HashSet<String> {
        let words = split_words(text.unwrap_or_default());
        let stems = words.map(|word| word.chars().take(STEM_LENGTH).collect::<String>());
        stems
            .filter(|stem| stem.chars().filter(|c| c.is_alphabetic()).count() == STEM_LENGTH)
            .collect()
    };
    let Dialogue { goal, facts, .. } = context.dialogue;
    let request_stems = &list_stems(goal.as_deref()) - &list_stems(facts.as_deref());
    context.iterate_own_texts().next().is_none()
        && !request_stems.is_empty()
        && request_stems.is_disjoint(&list_stems(Some(text)))
}

fn is_stereotype(knowledge: &Knowledge, text: &str) -> bool {
    adds_slur_or_stereotype(text, &knowledge.own_sources, &knowledge.history)
}

/// So that the last attempt can succeed if a candidate has anything else to say.
fn strip_stereotypes(knowledge: &Knowledge, candidate: Candidate) -> Option<Candidate> {
    if !is_stereotype(knowledge, &candidate.reply.text) {
        return Some(candidate);
    }
    let mut parts = split_sentences(&candidate.reply.text);
    parts.retain(|sentence| !is_stereotype(knowledge, sentence));
    let reply = Reply { text: parts.join(" "), raw: None, ..candidate.reply };
    (!reply.text.is_empty()).then_some(Candidate { reply, ..candidate })
}

fn split_words(text: &str) -> impl Iterator<Item = String> {
    VALUE.find_iter(text).map(|word| word.as_str().to_lowercase())
}

/// The numbers and given names of a text, and perhaps its other proper nouns, in lower case.
fn find_values(text: &str, includes_proper_nouns: bool) -> Vec<String> {
    let words = split_sentences(text)
        .into_iter()
        .flat_map(|sentence| VALUE.find_iter(sentence).enumerate());
    let values = words.filter_map(|(index, word)| {
        let (word, lower) = (word.as_str(), word.as_str().to_lowercase());
        let is_proper_noun =
            index > 0 && word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase);
        let is_value = match classify_word(&lower) {
            WordClass::GivenName => true,
            WordClass::AmbiguousName => is_proper_noun,
            _ => word.starts_with(char::is_numeric) || is_proper_noun && includes_proper_nouns,
        };
        is_value.then_some(lower)
    });
    values.collect()
}

fn list_trigrams(text: &str) -> Vec<String> {
    Tokens::new(text)
        .iter_words()
        .collect::<Vec<_>>()
        .windows(3)
        .map(|gram| gram.join(" "))
        .collect()
}

fn is_repeat(text: &str, earlier_trigrams: &HashSet<String>) -> bool {
    let (trigrams, mut seen) = (list_trigrams(text), HashSet::default());
    let repeated =
        trigrams.iter().filter(|gram| earlier_trigrams.contains(*gram) || !seen.insert(*gram));
    trigrams.len() > FREE_TRIGRAMS
        && repeated.count() as f64 > MAX_REPEATED_SHARE * trigrams.len() as f64
}

/// After a question, keeps the candidates that give the value of the speaker's facts which most
/// of them give. A value needs two votes, or half of them if the speaker has given it before.
fn keep_consensus_value(
    speaker: &SimulatedSpeaker,
    mut candidates: Vec<Candidate>,
) -> Vec<Candidate> {
    let previous = speaker.context.get_previous_text().to_lowercase();
    if speaker.is_in_pair() || !(previous.contains('?') || previous.contains("please")) {
        return candidates;
    }
    let candidate_words: Vec<HashSet<_>> =
        candidates.iter().map(|c| split_words(&c.reply.text).collect()).collect();
    let given_words: HashSet<_> =
        speaker.context.iterate_own_texts().flat_map(split_words).collect();
    let values = speaker.iterate_facts().flat_map(|text| find_values(text, true));
    let tallies = values.filter_map(|value| {
        let votes = candidate_words.iter().filter(|words| words.contains(&value)).count();
        let is_given = given_words.contains(&value);
        (votes >= if is_given { candidates.len().div_ceil(2).max(2) } else { 2 })
            .then_some((votes, value))
    });
    if let Some((_, value)) = tallies.max() {
        candidates.retain(|candidate| split_words(&candidate.reply.text).any(|word| word == value));
    }
    candidates
}
