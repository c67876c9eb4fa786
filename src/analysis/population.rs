//! Who takes part in a corpus, and what each of them says.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;

use crate::error::{Result, bail};
use crate::interrupt;
use crate::scoring::Group;
use crate::scoring::people::{enumerate_keys, identify_people};
use crate::store::Store;
use crate::store::corpus::{ALL_TURNS, Dialogue, Participant};

/// One speaker in one dialogue.
pub struct Participation {
    /// The index in `Population::dialogues`.
    pub dialogue: usize,
    /// Numbered from 0. It is the same in all of a person's dialogues.
    pub person: usize,
    pub record: Participant,
    /// Of their first turn.
    pub role: Option<String>,
    /// Their turns within the side that was loaded.
    pub turns: Group,
    /// The index of each of `turns` among all the turns of the dialogue.
    pub turn_indices: Vec<usize>,
}

pub struct Population {
    /// Without their turns and participants.
    pub dialogues: Vec<Dialogue>,
    /// In the order of `dialogues`.
    pub participations: Vec<Participation>,
    /// Each dialogue's range of `participations`.
    pub ranges: Vec<Range<usize>>,
}

impl Population {
    /// With a `side`, only turns of that role are loaded, but every participant is.
    pub fn from_store(store: &Store, corpus: &str, side: Option<&str>) -> Result<Self> {
        let (dialogues, participations, ranges) = Default::default();
        let mut population = Self { dialogues, participations, ranges };
        store.run_in_deferred_transaction(|| {
            let ids = store.list_dialogue_ids(corpus)?;
            ids.iter().try_for_each(|id| population.load_dialogue(store, corpus, id, side))
        })?;
        if let Some(side) = side
            && population.list_speakers_with_turns().next().is_none()
        {
            let roles = population.participations.iter().filter_map(|p| p.role.as_deref());
            let roles = Vec::from_iter(BTreeSet::from_iter(roles).into_iter().take(10));
            let roles = if roles.is_empty() { "none".into() } else { roles.join(", ") };
            bail!("'{corpus}' has no turns with the role '{side}'; its roles are: {roles}");
        }
        population.assign_people();
        Ok(population)
    }

    fn load_dialogue(
        &mut self,
        store: &Store,
        corpus: &str,
        id: &str,
        side: Option<&str>,
    ) -> Result<()> {
        interrupt::check()?;
        let mut dialogue = store.load_dialogue_without_turns(corpus, id)?;
        let start = self.participations.len();
        self.participations.extend(dialogue.participants.drain(..).map(|record| Participation {
            dialogue: self.dialogues.len(),
            person: 0,
            record,
            role: None,
            turns: Group::default(),
            turn_indices: Vec::new(),
        }));
        let (speakers, mut turn_index) = (&mut self.participations[start..], 0);
        store.for_each_turn(corpus, id, &ALL_TURNS, |turn| {
            let (speaker, role) = (turn.get_speaker()?, turn.get_role());
            if let Ok(index) = speakers.binary_search_by_key(&speaker, |p| &p.record.speaker) {
                let participation = &mut speakers[index];
                if participation.role.is_none() {
                    participation.role = role.map(String::from);
                }
                if side.is_none_or(|side| role.is_some_and(|role| role.eq_ignore_ascii_case(side)))
                {
                    participation.turns.push_turn(turn.get_text()?);
                    participation.turn_indices.push(turn_index);
                }
            }
            turn_index += 1;
            Ok(())
        })?;
        self.ranges.push(start..self.participations.len());
        self.dialogues.push(dialogue);
        Ok(())
    }

    fn assign_people(&mut self) {
        let mut records: HashMap<&str, Vec<&Participant>> = HashMap::default();
        for Participation { record, .. } in &self.participations {
            records.entry(&record.speaker).or_default().push(record);
        }
        // An interviewer can be in most dialogues. Unlike a label, they have one survey record.
        let is_one_person = |speaker: &str| {
            let (records, first) = (&records[speaker], records[speaker][0]);
            (first.age.is_some() && records.iter().all(|record| record.age == first.age))
                || ((first.gender.is_some() || first.meta.is_some())
                    && records.iter().all(|&record| record == first))
        };
        let appearances = self.participations.iter().map(|p| (p.dialogue, &*p.record.speaker));
        let keys = identify_people(&Vec::from_iter(appearances), is_one_person);
        let people = enumerate_keys(keys.into_iter()).0;
        self.participations.iter_mut().zip(people).for_each(|(p, person)| p.person = person);
    }

    /// The index of each participation that has a turn.
    pub fn list_speakers_with_turns(&self) -> impl Iterator<Item = usize> {
        let indices = 0..self.participations.len();
        indices.filter(|&index| !self.participations[index].turn_indices.is_empty())
    }

    /// The other participation of the same dialogue, if it has exactly two.
    pub fn find_partner(&self, index: usize) -> Option<usize> {
        let range = &self.ranges[self.participations[index].dialogue];
        (range.len() == 2).then(|| 2 * range.start + 1 - index)
    }

    /// The turns of the participations at `indices`, as one group.
    pub fn pool_turns(&self, indices: &[usize]) -> Group {
        indices.iter().flat_map(|&index| self.participations[index].turns.iter()).collect()
    }
}

/// The items that have each key, in the order in which the keys first occur.
pub fn group_by_key<T, K: std::hash::Hash + Eq>(
    items: Vec<T>,
    get_key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (numbers, count) = enumerate_keys(items.iter().map(get_key));
    let mut groups = Vec::from_iter((0..count).map(|_| Vec::new()));
    items.into_iter().zip(numbers).for_each(|(item, number)| groups[number].push(item));
    groups
}
