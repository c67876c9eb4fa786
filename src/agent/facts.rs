//! Finding a simulated user who contradicts their own facts. A bot that acts on a wrong order number
//! would fail a check through no fault of its own.

use std::sync::LazyLock;

use regex::Regex;

use crate::store::corpus::Dialogue;
use crate::store::scenarios::ASSISTANT;
use crate::text::compile_pattern;

/// An email address, or a number too long to be a count.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]{3,}")
});
/// A shorter number is too often one digit away from an unrelated one.
const MIN_TYPO_DIGITS: usize = 5;

/// In lower case, and without thousands separators.
fn list_values(text: &str) -> Vec<String> {
    VALUE.find_iter(text).map(|found| found.as_str().to_lowercase().replace(',', "")).collect()
}

/// Describes a value in the user's latest turn that resembles one in their goal or facts, but is
/// neither there, nor in their persona, nor in an earlier turn.
pub fn find_contradiction(dialogue: &Dialogue) -> Option<String> {
    let (latest, earlier) = dialogue.turns.split_last().filter(|(t, _)| t.speaker != ASSISTANT)?;
    let facts = [&dialogue.goal, &dialogue.facts].into_iter().flatten().map(String::as_str);
    let personas = dialogue.participants.iter().filter_map(|person| person.get_persona_text());
    let known_texts = facts.clone().chain(personas).chain(earlier.iter().map(|turn| &*turn.text));
    let known_text = known_texts.collect::<Vec<_>>().join("\n");
    let (own_values, known_values) =
        (Vec::from_iter(facts.flat_map(list_values)), list_values(&known_text));
    // Without separators, "555-0142" in the facts covers "5550142" in the turn.
    let joined_text = known_text.replace([' ', '-', ','], "");
    let is_confusable = |own: &str, value: &str| match (own.contains('@'), value.contains('@')) {
        (true, true) => true,
        (false, false) => {
            own.len() >= MIN_TYPO_DIGITS && strsim::levenshtein(own, value) == 1
                || own.len() == value.len() && !joined_text.contains(value)
        }
        _ => false,
    };
    let mut new_values =
        list_values(&latest.text).into_iter().filter(|value| !known_values.contains(value));
    new_values.find_map(|value| {
        let own = own_values.iter().find(|own| is_confusable(own, &value))?;
        Some(format!("the simulated user wrote '{value}', but their facts have '{own}'"))
    })
}
