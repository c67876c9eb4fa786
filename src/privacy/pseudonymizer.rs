//! Pseudonymising the dialogues of one corpus.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use regex::Regex;
use serde_json::Value;

use super::find::Detector;
use super::identifiers::{
    DIALOGUE_PREFIX, SPEAKER_PREFIX, compute_surrogate_id, find_labels, is_personal_id,
};
use super::kind::{Finding, Kind};
use super::patterns::Rule;
use super::replace::{Replacer, Substitution, match_case};
use super::surrogate::{SUBSCRIBER_DIGITS, extract_digits, generate_surrogate};
use super::vocabulary::{WordClass, classify_word};
use crate::error::{Result, invalid};
use crate::store::Store;
use crate::store::corpus::Dialogue;
use crate::{interrupt, stats};

/// A word outside the dictionary that this many people use is the vocabulary of the business, such
/// as a product, and identifies nobody.
const MIN_COMMON_WORD_USERS: usize = 5;
/// Draws of a surrogate that nobody in the corpus has as a name. A large corpus may have them all.
const PREFERRED_DRAWS: usize = 20;
const MAX_DRAWS: usize = 100;

pub struct Pseudonymizer {
    salt: String,
    detector: Detector,
    /// The words of the corpus that are not in the dictionary.
    corpus_names: HashSet<String>,
    id_labels: HashSet<String>,
}

/// The dialogues of `corpus` and, if it contains personal data, the pseudonymizer that has been
/// applied to their text. Their ids are still the real ones.
pub fn load_dialogues(
    store: &Store,
    corpus: &str,
) -> Result<(Vec<Dialogue>, Option<Pseudonymizer>)> {
    let mut dialogues = store.load_dialogues(corpus)?;
    let pseudonymizer = pseudonymize_dialogues(store, corpus, &mut dialogues)?;
    Ok((dialogues, pseudonymizer))
}

/// `dialogues` are all those of `corpus`. Changes nothing unless it contains personal data.
pub fn pseudonymize_dialogues(
    store: &Store,
    corpus: &str,
    dialogues: &mut [Dialogue],
) -> Result<Option<Pseudonymizer>> {
    if !store.load_corpus(corpus)?.contains_pii {
        return Ok(None);
    }
    let pseudonymizer = Pseudonymizer::new(store, corpus, dialogues)?;
    // What is made from these dialogues refers to them by surrogate ids.
    store.save_surrogate_salt(corpus, &pseudonymizer.salt)?;
    dialogues.par_iter_mut().try_for_each(|dialogue| pseudonymizer.replace_text(dialogue))?;
    Ok(Some(pseudonymizer))
}

impl Pseudonymizer {
    /// `None` unless `corpus` contains personal data.
    pub fn from_store(store: &Store, corpus: &str) -> Result<Option<Self>> {
        let create = || Self::new(store, corpus, &store.load_dialogues(corpus)?);
        store.load_corpus(corpus)?.contains_pii.then(create).transpose()
    }

    /// `dialogues` are all those of `corpus`.
    pub fn new(store: &Store, corpus: &str, dialogues: &[Dialogue]) -> Result<Self> {
        let compile = |(name, pattern): (String, String)| {
            let pattern = Regex::new(&pattern).map_err(|error| {
                invalid!(
                    "pii_patterns: the pattern '{name}' is not a valid regular expression: {error}"
                )
            })?;
            Ok(Rule { kind: Kind::Custom(name), pattern, accepts: |_| true, context: None })
        };
        let custom_rules =
            store.load_pii_patterns()?.into_iter().map(compile).collect::<Result<_>>()?;
        let (corpus_names, common_words) = collect_unknown_words(dialogues);
        let speakers = dialogues.iter().flat_map(|dialogue| &dialogue.participants);
        let ids = speakers.map(|person| &*person.speaker).chain(dialogues.iter().map(|d| &*d.id));
        Ok(Self {
            salt: store.get_or_create_surrogate_salt(corpus)?,
            detector: Detector { custom_rules, common_words },
            corpus_names,
            id_labels: find_labels(ids),
        })
    }

    /// Each value with its surrogate. No surrogate is a value of the dialogue or serves two.
    fn assign_surrogates(&self, dialogue: &Dialogue) -> Vec<Substitution> {
        // One number that is written in two formats has one key, and so gets the same digits.
        let to_key = |kind: &Kind, value: &str| match kind {
            Kind::Card => format!("{:?}", extract_digits(value)),
            Kind::Phone => format!("{:?}", extract_digits(value).rchunks(SUBSCRIBER_DIGITS).next()),
            _ => value.to_lowercase(),
        };
        let findings = self.detector.find_in_dialogue(dialogue);
        let mut owners: HashMap<String, String> =
            findings.iter().map(|f| (to_key(&f.kind, &f.value), String::new())).collect();
        let assign = |finding: Finding| {
            let key = to_key(&finding.kind, &finding.value);
            let mut rng = stats::create_rng(0, &format!("{} {} {key}", self.salt, dialogue.id));
            let mut surrogate = String::new();
            for draw in 0..MAX_DRAWS {
                surrogate = generate_surrogate(&finding, &mut rng);
                if (draw >= PREFERRED_DRAWS || !self.corpus_names.contains(&surrogate))
                    && *owners.entry(to_key(&finding.kind, &surrogate)).or_insert(key.clone())
                        == key
                {
                    break;
                }
            }
            Substitution { finding, surrogate }
        };
        let mut substitutions: Vec<_> = findings.into_iter().map(assign).collect();
        align_last_digits(&mut substitutions);
        substitutions
    }

    /// The kind, the value and the surrogate of each personal value and id of a dialogue.
    pub fn audit_dialogue(&self, dialogue: &Dialogue) -> Vec<[String; 3]> {
        let values = self.assign_surrogates(dialogue).into_iter().map(|substitution| {
            let Finding { kind, value } = substitution.finding;
            let surrogate = match_case(&kind, &value, &substitution.surrogate);
            [kind.get_label().to_owned(), value, surrogate]
        });
        let speakers = dialogue.participants.iter().map(|person| (SPEAKER_PREFIX, &person.speaker));
        let ids = speakers.chain([(DIALOGUE_PREFIX, &dialogue.id)]).filter_map(|(prefix, id)| {
            Some([format!("{prefix}_id"), id.clone(), self.find_surrogate_id(prefix, id)?])
        });
        values.chain(ids).collect()
    }

    /// Replaces the values in the turns, the roles, the topic, the goal, the facts, the tool calls
    /// and the records' text.
    pub fn replace_text(&self, dialogue: &mut Dialogue) -> Result<()> {
        interrupt::check()?;
        let substitutions = self.assign_surrogates(dialogue);
        if substitutions.is_empty() {
            return Ok(());
        }
        let replacer = Replacer::new(substitutions)?;
        let Dialogue { topic, goal, facts, turns, participants, meta, tool_calls, .. } = dialogue;
        let texts = [topic, goal, facts].into_iter().flatten();
        let turns = turns.iter_mut().flat_map(|turn| turn.role.iter_mut().chain([&mut turn.text]));
        for text in texts.chain(turns) {
            *text = replacer.replace_occurrences(text);
        }
        let payloads =
            tool_calls.iter_mut().flat_map(|call| [&mut call.arguments, &mut call.result]);
        payloads.flatten().for_each(|text| *text = replace_in_payload(&replacer, text));
        let records = participants.iter_mut().map(|person| &mut person.meta).chain([meta]);
        records.flatten().for_each(|record| replace_in_json(&replacer, record, false));
        Ok(())
    }

    fn find_surrogate_id(&self, prefix: &str, id: &str) -> Option<String> {
        is_personal_id(id, prefix, &self.id_labels)
            .then(|| compute_surrogate_id(&self.salt, prefix, id))
    }

    /// Replaces the ids that may name someone. Call it after [`Self::replace_text`].
    pub fn replace_ids(&self, dialogue: &mut Dialogue) {
        for person in &mut dialogue.participants {
            if let Some(surrogate) = self.find_surrogate_id(SPEAKER_PREFIX, &person.speaker) {
                let turns = dialogue.turns.iter_mut().filter(|turn| turn.speaker == person.speaker);
                turns.for_each(|turn| turn.speaker.clone_from(&surrogate));
                person.speaker = surrogate;
            }
        }
        if let Some(surrogate) = self.find_surrogate_id(DIALOGUE_PREFIX, &dialogue.id) {
            dialogue.id = surrogate;
        }
    }
}

/// Gives the number in "the card ending 4242" the last digits of that card's surrogate.
fn align_last_digits(substitutions: &mut [Substitution]) {
    let get_last_four = |text: &str| {
        extract_digits(text)
            .last_chunk::<4>()
            .map(|digits| digits.map(|digit| digit.to_string()).concat())
    };
    let suffixes: HashMap<_, _> = (substitutions.iter())
        .filter(|substitution| matches!(substitution.finding.kind, Kind::Card | Kind::Phone))
        .filter_map(|Substitution { finding, surrogate }| {
            get_last_four(&finding.value).zip(get_last_four(surrogate))
        })
        .collect();
    for Substitution { finding, surrogate } in substitutions {
        suffixes.get(&finding.value).inspect(|suffix| surrogate.clone_from(suffix));
    }
}

/// The arguments or the result of a tool call. JSON is parsed first, because an escape would hide a value.
fn replace_in_payload(replacer: &Replacer, text: &str) -> String {
    let Ok(original) = serde_json::from_str::<Value>(text) else {
        return replacer.replace_occurrences(text);
    };
    let mut json = original.clone();
    replace_in_json(replacer, &mut json, true);
    if json == original { text.to_owned() } else { json.to_string() }
}

/// In the payload of a tool call, a number or a key can be a personal value too.
fn replace_in_json(replacer: &Replacer, value: &mut Value, is_payload: bool) {
    match value {
        Value::String(text) => *text = replacer.replace_occurrences(text),
        Value::Number(number) if is_payload => {
            let text = replacer.replace_occurrences(&number.to_string());
            *value = text.parse().map_or(Value::String(text), Value::Number);
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| replace_in_json(replacer, item, is_payload));
        }
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                replace_in_json(replacer, &mut field, is_payload);
                fields.insert(
                    if is_payload { replacer.replace_occurrences(&key) } else { key },
                    field,
                );
            }
        }
        _ => {}
    }
}

/// The words of a corpus that are not in the dictionary: all of them, and the common ones.
fn collect_unknown_words(dialogues: &[Dialogue]) -> (HashSet<String>, HashSet<String>) {
    let uses = dialogues.par_iter().flat_map_iter(|Dialogue { id, turns, .. }| {
        turns.iter().flat_map(move |turn| {
            let words = turn.text.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 2);
            let words = words.map(str::to_lowercase);
            let words = words.filter(|word| classify_word(word) != WordClass::Known);
            words.map(move |word| (word, [id.as_str(), turn.speaker.as_str()]))
        })
    });
    let uses: Vec<_> = uses.collect();
    let mut users: HashMap<String, [HashSet<&str>; 2]> = HashMap::default();
    for (word, ids) in uses {
        for (seen, id) in users.entry(word).or_default().iter_mut().zip(ids) {
            seen.extend((seen.len() < MIN_COMMON_WORD_USERS).then_some(id));
        }
    }
    // If the speaker ids are labels, such as `user`, each dialogue has other people.
    let speakers = dialogues.iter().flat_map(|dialogue| &dialogue.participants);
    let speaker_count = speakers.map(|person| &person.speaker).collect::<HashSet<_>>().len();
    let is_common = |[dialogues, speakers]: &[HashSet<&str>; 2]| {
        dialogues.len() >= MIN_COMMON_WORD_USERS
            && (speakers.len() >= MIN_COMMON_WORD_USERS || speaker_count <= 2)
    };
    let common =
        users.iter().filter(|(_, ids)| is_common(ids)).map(|(word, _)| word.clone()).collect();
    (users.into_keys().collect(), common)
}
