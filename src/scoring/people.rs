//! Which speakers of different dialogues are the same person.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use crate::store::corpus::is_label;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PersonKey<'a> {
    pub speaker: &'a str,
    /// Set for a label, such as `A` or `user`, which is another person in each dialogue.
    pub dialogue: Option<usize>,
}

/// The person behind each (dialogue, speaker id). An id that `is_one_person` accepts is no label.
pub fn identify_people<'a>(
    appearances: &[(usize, &'a str)],
    is_one_person: impl Fn(&str) -> bool,
) -> Vec<PersonKey<'a>> {
    let distinct: HashSet<_> = appearances.iter().copied().collect();
    let total = distinct.iter().map(|&(dialogue, _)| dialogue).collect::<HashSet<_>>().len();
    let mut dialogue_counts: HashMap<&str, usize> = HashMap::default();
    distinct.iter().for_each(|(_, speaker)| *dialogue_counts.entry(speaker).or_default() += 1);
    dialogue_counts.retain(|speaker, count| is_label(*count, total) && !is_one_person(speaker));
    let keys = appearances.iter().map(|&(dialogue, speaker)| PersonKey {
        speaker,
        dialogue: dialogue_counts.contains_key(speaker).then_some(dialogue),
    });
    keys.collect()
}

/// Numbers the keys from 0 in the order in which they first occur, and counts the distinct ones.
pub fn enumerate_keys<T: Hash + Eq>(keys: impl Iterator<Item = T>) -> (Vec<usize>, usize) {
    let mut numbers = HashMap::default();
    let numbered = keys.map(|key| {
        let next = numbers.len();
        *numbers.entry(key).or_insert(next)
    });
    (numbered.collect(), numbers.len())
}
