//! Replacing the personas of ConvAI2 dialogues with those of a set.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use rand::seq::IndexedRandom;

use crate::error::{Result, bail};
use crate::import::convai2::Episode;
use crate::progress::note;
use crate::stats::create_rng;
use crate::store::Store;
use crate::store::personas::Persona;

/// Replaces each persona with the one that was derived from it or, if there is none, with one drawn from
/// the set. With several sets, the dialogues take them in turn.
pub fn substitute_personas(
    store: &Store,
    episodes: &mut [Episode],
    sets: &[String],
    seed: u64,
) -> Result<()> {
    let sets: Vec<_> =
        sets.iter().map(|name| AncestorIndex::from_store(store, name)).collect::<Result<_>>()?;
    let (mut total_count, mut random_count) = (0, 0);
    for (episode_index, (episode, set)) in episodes.iter_mut().zip(sets.iter().cycle()).enumerate()
    {
        let has_partner = !episode.partner_persona.is_empty();
        let partner = has_partner.then_some(&mut episode.partner_persona);
        for sentences in std::iter::once(&mut episode.your_persona).chain(partner) {
            let original: BTreeSet<_> =
                sentences.iter().map(|sentence| normalize_sentence(sentence)).collect();
            // A file with no personas has only its words to tell its dialogues apart.
            let opening = episode.exchanges.first().filter(|_| original.is_empty());
            let rng_label = serde_json::json!([original, opening.map(|first| &first.reply)]);
            let persona =
                set.find_descendant(&original, episode_index / sets.len()).or_else(|| {
                    random_count += 1;
                    set.personas.choose(&mut create_rng(seed, &rng_label.to_string()))
                });
            *sentences =
                persona.iter().flat_map(|p| &p.sentences).map(|s| s.text.clone()).collect();
            total_count += 1;
        }
    }
    if random_count > 0 {
        note(format!(
            "{random_count} of {total_count} personas have no counterpart in the set; each got one at random."
        ));
    }
    Ok(())
}

fn normalize_sentence(sentence: &str) -> String {
    sentence.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

struct AncestorIndex {
    personas: Vec<Persona>,
    /// Each as the index of the persona that was made from it, and its number of sentences.
    ancestors: Vec<(usize, usize)>,
    /// For a sentence, the ancestors that have it.
    ancestors_by_sentence: HashMap<String, Vec<usize>>,
}

impl AncestorIndex {
    fn from_store(store: &Store, name: &str) -> Result<Self> {
        let personas = store.load_personas(name)?;
        if personas.is_empty() {
            bail!("the persona set '{name}' is empty");
        }
        let indices: HashMap<_, _> = personas.iter().map(|p| p.id.as_str()).zip(0..).collect();
        let (mut ancestors, mut ancestors_by_sentence) =
            (Vec::new(), HashMap::<_, Vec<_>>::default());
        for (id, sentences) in store.load_persona_ancestors(name)? {
            let Some(&index) = indices.get(id.as_str()) else { continue };
            let sentences: BTreeSet<_> =
                sentences.iter().map(|sentence| normalize_sentence(sentence)).collect();
            ancestors.push((index, sentences.len()));
            for sentence in sentences {
                ancestors_by_sentence.entry(sentence).or_default().push(ancestors.len() - 1);
            }
        }
        Ok(Self { personas, ancestors, ancestors_by_sentence })
    }

    /// The files show a persona with its sentences shuffled, and sometimes with one missing. In a
    /// combined set it has several descendants, of which `rotation` picks one.
    fn find_descendant(&self, sentences: &BTreeSet<String>, rotation: usize) -> Option<&Persona> {
        let mut shared_counts = BTreeMap::<usize, usize>::new();
        for &index in sentences
            .iter()
            .filter_map(|sentence| self.ancestors_by_sentence.get(sentence))
            .flatten()
        {
            *shared_counts.entry(index).or_default() += 1;
        }
        shared_counts.retain(|_, count| 2 * *count > sentences.len());
        let distance = |index: &usize| (Reverse(shared_counts[index]), self.ancestors[*index].1);
        let min_distance = shared_counts.keys().map(distance).min()?;
        let nearest = shared_counts.keys().filter(|index| distance(index) == min_distance);
        let descendants: BTreeSet<_> = nearest.map(|&index| self.ancestors[index].0).collect();
        descendants.iter().nth(rotation % descendants.len()).map(|&index| &self.personas[index])
    }
}
