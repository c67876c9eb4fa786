//! How the language of partners relates: style matching and coordination.

pub mod coordination;
pub mod style_matching;

use std::collections::BTreeMap;

use foldhash::HashMap;
use rand::seq::IndexedRandom;

use super::population::Population;
use crate::stats;
use crate::text::lexicon::{Lexicon, LexiconBuilder, LexiconKind};
use crate::text::parse_asset_rows;

/// The number of other partners that a baseline is the mean over.
const SHUFFLE_COUNT: usize = 20;
/// Draws that hit the same dialogue or the same people are rejected.
const MAX_DRAW_COUNT: usize = 10 * SHUFFLE_COUNT;

/// The built-in categories of function words, without those in `excluded`.
pub fn build_function_words(excluded: &[&str]) -> Lexicon {
    let mut builder = LexiconBuilder::default();
    let rows = parse_asset_rows(include_str!("../../../assets/function_words.tsv"));
    for [category, words] in rows.filter(|[category, _]| !excluded.contains(category)) {
        words.split(' ').for_each(|word| builder.add_entry(word, category, 1.0));
    }
    builder.build(LexiconKind::Dictionary)
}

/// The turns in which one speaker follows another, in one dialogue.
pub struct Exchange {
    /// Indices of participations.
    pub speaker: usize,
    pub partner: usize,
    /// For each reply: its index among the speaker's turns, and that of the turn before it among
    /// the partner's.
    replies: Vec<(usize, usize)>,
}

fn list_exchanges(population: &Population) -> Vec<Exchange> {
    let exchanges = population.ranges.iter().flat_map(|range| {
        let mut turns = Vec::from_iter(range.clone().flat_map(|speaker| {
            let indices = population.participations[speaker].turn_indices.iter().enumerate();
            indices.map(move |(own_index, &index)| (index, speaker, own_index))
        }));
        turns.sort_unstable();
        let mut replies: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (&(_, partner, prompt), &(_, speaker, reply)) in turns.iter().zip(turns.iter().skip(1))
        {
            if speaker != partner {
                replies.entry((speaker, partner)).or_default().push((reply, prompt));
            }
        }
        (replies.into_iter()).map(|((speaker, partner), replies)| Exchange {
            speaker,
            partner,
            replies,
        })
    });
    exchanges.collect()
}

/// For each exchange, random exchanges whose partner can stand in for the real one: another
/// person with the same role, in another dialogue.
fn draw_substitutes(population: &Population, exchanges: &[Exchange], seed: u64) -> Vec<Vec<usize>> {
    let participations = &population.participations;
    let mut by_role: HashMap<_, Vec<usize>> = HashMap::default();
    for (index, exchange) in exchanges.iter().enumerate() {
        by_role.entry(&participations[exchange.partner].role).or_default().push(index);
    }
    let mut rng = stats::create_rng(seed, "shuffled partners");
    let substitutes = exchanges.iter().map(|exchange| {
        let [speaker, partner] = [exchange.speaker, exchange.partner].map(|i| &participations[i]);
        let draws = (0..MAX_DRAW_COUNT).filter_map(|_| by_role[&partner.role].choose(&mut rng));
        let is_stranger = |&index: &usize| {
            let other = &participations[exchanges[index].partner];
            other.dialogue != partner.dialogue
                && ![speaker.person, partner.person].contains(&other.person)
        };
        draws.copied().filter(is_stranger).take(SHUFFLE_COUNT).collect()
    });
    substitutes.collect()
}

/// A measure of one speaker against a partner.
pub struct PartnerScore {
    /// Indices of participations. If exchanges are pooled, those of the first.
    pub speaker: usize,
    pub partner: usize,
    /// Whether it covers several dialogues or partners.
    pub is_pooled: bool,
    pub reply_count: usize,
    /// The mean over the categories that have a value.
    pub score: Option<f64>,
    /// The mean score with substitutes in the place of the partner.
    pub baseline: Option<f64>,
    pub categories: Vec<Option<f64>>,
}
