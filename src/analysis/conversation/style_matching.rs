//! Language style matching: how alike two speakers' rates of function words are.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{PartnerScore, draw_substitutes, list_exchanges};
use crate::analysis::population::Population;
use crate::error::Result;
use crate::interrupt;
use crate::text::Tokens;
use crate::text::lexicon::{Lexicon, TermMatches};
use crate::text::measure::compute_mean;

/// In percent. With it, a category that neither speaker uses matches fully.
const SMOOTHING: f64 = 0.0001;

/// `1 - |a - b| / (a + b + SMOOTHING)` for each category's rates in percent.
fn compare_rates(a: &[f32], b: &[f32]) -> impl Iterator<Item = f64> {
    a.iter().zip(b).map(|(&a, &b)| {
        let [a, b] = [a, b].map(|rate| 100.0 * f64::from(rate));
        1.0 - (a - b).abs() / (a.abs() + b.abs() + SMOOTHING)
    })
}

/// A score for each two speakers of a dialogue of whom one replies to the other.
pub fn measure_style_matching(
    population: &Population,
    lexicon: &Lexicon,
    seed: u64,
) -> Result<Vec<PartnerScore>> {
    let rates = population.participations.par_iter().map(|participation| {
        let (mut tokens, mut matches) = (Tokens::default(), TermMatches::default());
        for text in participation.turns.iter() {
            tokens = tokens.retokenize_text(text);
            lexicon.add_matches(&tokens, &mut matches);
        }
        interrupt::check().map(|()| lexicon.score_all_categories(&matches))
    });
    let rates: Vec<_> = rates.collect::<Result<_>>()?;
    let compare = |a: usize, b: usize| Some(compare_rates(rates[a].as_ref()?, rates[b].as_ref()?));
    let exchanges = list_exchanges(population);
    // The measure is symmetric, so the two directions of a pair are pooled.
    let mut pairs: BTreeMap<_, (usize, Vec<f64>)> = BTreeMap::new();
    for (exchange, substitutes) in
        exchanges.iter().zip(draw_substitutes(population, &exchanges, seed))
    {
        let (a, b) = (exchange.speaker, exchange.partner);
        let (reply_count, baselines) = pairs.entry((a.min(b), a.max(b))).or_default();
        *reply_count += exchange.replies.len();
        let others = substitutes.into_iter().map(|index| exchanges[index].partner);
        baselines.extend(others.filter_map(|other| compute_mean(compare(a, other)?)));
    }
    let scores = pairs.into_iter().map(|((speaker, partner), (reply_count, baselines))| {
        let categories = compare(speaker, partner).map(|scores| scores.map(Some).collect());
        PartnerScore {
            speaker,
            partner,
            is_pooled: false,
            reply_count,
            score: compare(speaker, partner).and_then(compute_mean),
            baseline: compute_mean(baselines),
            categories: categories.unwrap_or_else(|| vec![None; lexicon.categories().len()]),
        }
    });
    Ok(scores.collect())
}
