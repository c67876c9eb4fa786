//! Linguistic coordination, as ConvoKit computes it: for each category of words,
//! P(a reply has it | the turn before has it) - P(a reply has it).

use rayon::prelude::*;

use super::{Exchange, PartnerScore, SHUFFLE_COUNT, draw_substitutes, list_exchanges};
use crate::analysis::population::{Population, group_by_key};
use crate::error::{Result, bail};
use crate::interrupt;
use crate::scoring::Group;
use crate::text::Tokens;
use crate::text::lexicon::{Lexicon, TermMatches};
use crate::text::measure::compute_mean;

/// A category has no score unless this many of the partner's turns have it.
const MIN_PROMPT_COUNT: u32 = 3;

/// A bit for each category that a turn has.
type Markers = u64;

/// The markers of each turn. As in ConvoKit, the parts of `so-called` and the start of `there'd`
/// count as words too.
fn find_markers(turns: &Group, lexicon: &Lexicon) -> Vec<Markers> {
    let (mut tokens, mut parts) = (Tokens::default(), String::new());
    let markers = turns.iter().map(|text| {
        let mut matches = TermMatches::default();
        tokens = std::mem::take(&mut tokens).retokenize_text(text);
        lexicon.add_matches(&tokens, &mut matches);
        parts.clear();
        for compound in
            tokens.iter_words().filter(|word| word.bytes().any(|b| b == b'-' || b == b'\''))
        {
            for part in compound.split('-') {
                parts.extend([part.split('\'').next().unwrap_or(part), " , "]);
            }
        }
        if !parts.is_empty() {
            tokens = std::mem::take(&mut tokens).retokenize_text(&parts);
            lexicon.add_matches(&tokens, &mut matches);
        }
        let scores = lexicon.score_all_categories(&matches).unwrap_or_default();
        scores.iter().rfold(0, |bits, &score| bits << 1 | Markers::from(score != 0.0))
    });
    markers.collect()
}

/// Each category's coordination, from the markers of each reply and of the turn before it.
fn compute_coordination(pairs: &[[Markers; 2]], category_count: usize) -> Vec<Option<f64>> {
    let scores = (0..category_count).map(|category| {
        let [replies, prompts, both] = pairs.iter().fold([0; 3], |counts, pair| {
            let [reply, prompt] = pair.map(|markers| (markers >> category & 1) as u32);
            [counts[0] + reply, counts[1] + prompt, counts[2] + (reply & prompt)]
        });
        (prompts >= MIN_PROMPT_COUNT)
            .then(|| f64::from(both) / f64::from(prompts) - f64::from(replies) / pairs.len() as f64)
    });
    scores.collect()
}

/// A score for each speaker and partner in each dialogue or, if `pools_by_person`, for each person
/// over all their replies.
pub fn measure_coordination(
    population: &Population,
    lexicon: &Lexicon,
    pools_by_person: bool,
    seed: u64,
) -> Result<Vec<PartnerScore>> {
    let category_count = lexicon.categories().len();
    if category_count > Markers::BITS as usize {
        bail!("the lexicon has {category_count} categories, and the limit is {}", Markers::BITS);
    }
    let markers = (population.participations.par_iter())
        .map(|speaker| interrupt::check().map(|()| find_markers(&speaker.turns, lexicon)));
    let markers: Vec<_> = markers.collect::<Result<_>>()?;
    let exchanges = list_exchanges(population);
    let substitutes = draw_substitutes(population, &exchanges, seed);
    // The n-th reply of `exchange` gets the n-th prompt of `source`, which is repeated if shorter.
    let pair_turns = |exchange: &Exchange, source: &Exchange, pairs: &mut Vec<_>| {
        let replies = exchange.replies.iter().map(|&(reply, _)| markers[exchange.speaker][reply]);
        let prompts = source.replies.iter().map(|&(_, prompt)| markers[source.partner][prompt]);
        pairs.extend(replies.zip(prompts.cycle()).map(<[Markers; 2]>::from));
    };
    let units = group_by_key(Vec::from_iter(0..exchanges.len()), |&index| {
        if pools_by_person {
            population.participations[exchanges[index].speaker].person
        } else {
            index
        }
    });
    let scores = units.par_iter().map(|unit| {
        let mut pairs = Vec::new();
        unit.iter().for_each(|&index| pair_turns(&exchanges[index], &exchanges[index], &mut pairs));
        let (reply_count, categories) = (pairs.len(), compute_coordination(&pairs, category_count));
        let baselines = (0..SHUFFLE_COUNT).filter_map(|shuffle| {
            pairs.clear();
            for &index in unit {
                if let Some(&substitute) = substitutes[index].get(shuffle) {
                    pair_turns(&exchanges[index], &exchanges[substitute], &mut pairs);
                }
            }
            compute_mean(compute_coordination(&pairs, category_count).into_iter().flatten())
        });
        let Exchange { speaker, partner, .. } = exchanges[unit[0]];
        let (score, baseline) =
            (compute_mean(categories.iter().flatten().copied()), compute_mean(baselines));
        let is_pooled = unit.len() > 1;
        PartnerScore { speaker, partner, is_pooled, reply_count, score, baseline, categories }
    });
    Ok(scores.collect())
}
