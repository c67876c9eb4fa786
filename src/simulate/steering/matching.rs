//! Matches each simulated dialogue with a real opening, whose residuals and turn lengths it copies.
//!
//! The match is one of the openings whose speakers had the most similar predictions. Chance alone
//! would leave a run's mean and spread as far off as those of any small sample, so matches are
//! exchanged until both are those of a typical draw (rerandomisation: Morgan and Rubin 2012).

use ndarray::{Array1, Array2, Axis};
use rand::Rng;
use rayon::prelude::*;

use super::population::{Population, SpeakerValues};
use crate::stats;
use crate::stats::summary::{compute_quantile, to_sorted};

const NEIGHBOR_COUNT: usize = 16;
/// Draws that show what is typical.
const DRAWS: usize = 101;
const SWEEPS: usize = 3;
/// A smaller run has no spread to speak of.
const MIN_BALANCED_DIALOGUES: usize = 8;

/// For each dialogue's predictions, the index of its opening, unless the corpus has none.
pub fn match_openings(
    population: &Population,
    predictions: &[SpeakerValues],
    seed: u64,
) -> Option<Vec<usize>> {
    let choices = NEIGHBOR_COUNT.min(population.openings.len());
    if choices == 0 {
        return None;
    }
    let neighbors: Vec<_> = predictions
        .par_iter()
        .map(|predicted| find_nearest(population, predicted, choices))
        .collect();
    let mut rng = stats::create_rng(seed, "matches");
    let mut draw = || predictions.iter().map(|_| rng.random_range(0..choices)).collect::<Vec<_>>();
    let mut chosen = draw();
    if predictions.len() >= MIN_BALANCED_DIALOGUES {
        let moments = |dialogue: usize, choice: usize| {
            let opening = neighbors[dialogue][choice];
            compute_moments(
                population,
                &population.compute_targets(&predictions[dialogue], opening),
                opening,
            )
        };
        let total = |chosen: &[usize]| {
            let each = chosen.iter().enumerate().map(|(index, &choice)| moments(index, choice));
            each.reduce(|a, b| a + b).unwrap_or_default()
        };
        let mut gap = total(&chosen);
        let mut totals = Array2::zeros((DRAWS, gap.len()));
        totals.outer_iter_mut().for_each(|mut row| row.assign(&total(&draw())));
        gap -= &totals.map_axis(Axis(0), |all| {
            compute_quantile(&to_sorted(&all.to_vec()), 0.5).unwrap_or(0.0)
        });
        let variances = totals.var_axis(Axis(0), 1.0) + f64::EPSILON;
        let imbalance = |gap: &Array1<f64>| (gap * gap / &variances).sum();
        for index in (0..SWEEPS).flat_map(|_| 0..predictions.len()) {
            let others = &gap - moments(index, chosen[index]);
            for choice in 0..choices {
                let exchanged = &others + moments(index, choice);
                if imbalance(&exchanged) < imbalance(&gap) {
                    (gap, chosen[index]) = (exchanged, choice);
                }
            }
        }
    }
    Some(neighbors.iter().zip(chosen).map(|(openings, choice)| openings[choice]).collect())
}

fn find_nearest(population: &Population, predicted: &SpeakerValues, count: usize) -> Vec<usize> {
    let distance = |other: &SpeakerValues| -> f64 {
        let spreads = population.spreads.iter().cycle();
        let pairs = other.iter().flatten().zip(predicted.iter().flatten());
        pairs.zip(spreads).map(|((a, b), spread)| ((a - b) / spread).powi(2)).sum()
    };
    let mut openings: Vec<_> = population.predicted.iter().map(distance).zip(0..).collect();
    openings.sort_by(|a, b| a.0.total_cmp(&b.0));
    openings.iter().take(count).map(|&(_, index)| index).collect()
}

/// What a dialogue's two speakers add to each feature's sum and sum of squares, and how often its
/// turns change between short and long.
fn compute_moments(
    population: &Population,
    targets: &SpeakerValues,
    opening: usize,
) -> Array1<f64> {
    let of_feature = |(index, feature): (usize, &super::target::SteeredFeature)| {
        let [a, b] = targets.each_ref().map(|own| match feature.is_sign {
            true => own[index].signum(),
            false => (own[index] - population.get_mean(index)) / population.spreads[index],
        });
        [a + b, a * a + b * b]
    };
    let length_changes = population.openings[opening].length_changes as f64;
    population.features.iter().enumerate().flat_map(of_feature).chain([length_changes]).collect()
}
