//! One feature's errors, with their intervals and the human floor.

use foldhash::HashMap;
use ndarray::{Array2, Axis};
use rand::Rng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::units::{Scores, Unit, build_matrix};
use crate::scoring::people::{PersonKey, enumerate_keys, identify_people};
use crate::stats;
use crate::stats::errors::{self, Sample, compute_norm};
use crate::stats::resample::{ClusteredSample, ErrorDistribution};
use crate::stats::summary::{compute_mean, compute_ratio, compute_stddev};

const PAIR_DRAWS: usize = 1000;

/// The ends of a 95% range.
pub type Range = Option<[f64; 2]>;

pub struct Comparison {
    /// Human, then simulated. Vectors have neither.
    pub means: [Option<f64>; 2],
    pub deviations: [Option<f64>; 2],
    pub average_error: (Option<f64>, Range),
    pub error_of_average: (Option<f64>, Range),
    pub error_of_dispersion: (Option<f64>, Range),
    /// What sampling alone gives: the median, and its range.
    pub floor_of_average: (Option<f64>, Range),
    pub floor_of_dispersion: (Option<f64>, Range),
    pub difference_in_sd: Option<f64>,
    /// Pairs that `average_error` skips because the human value is zero.
    pub zero_pairs: Option<usize>,
}

impl Scores<'_> {
    /// The rows of both sides, human first.
    fn build_rows(&self) -> Array2<f64> {
        build_matrix(&self.human.iter().chain(&self.simulated).collect::<Vec<_>>())
    }

    pub fn compute_error_of_average(&self) -> Option<f64> {
        let rows = self.build_rows();
        let (human, simulated) = rows.view().split_at(Axis(0), self.human.len());
        errors::compute_error_of_average(human, simulated)
    }

    /// Simulated minus human, in human standard deviations. For vectors, a ratio of norms.
    fn compute_difference_in_sd(&self, human: Sample, simulated: Sample) -> Option<f64> {
        let difference = simulated.mean_axis(Axis(0))? - human.mean_axis(Axis(0))?;
        if self.has_vectors() {
            let variances = (human.nrows() > 1).then(|| human.var_axis(Axis(0), 1.0))?;
            return compute_ratio(compute_norm(difference.view()), variances.sum().sqrt());
        }
        compute_ratio(difference[0], compute_stddev(&human.column(0).to_vec())?)
    }

    /// Human, then simulated; `None` for vectors.
    fn summarize_sides(&self, summary: fn(&[f64]) -> Option<f64>) -> [Option<f64>; 2] {
        [&self.human, &self.simulated].map(|units| {
            summary(&units.iter().filter_map(|unit| unit.score.as_scalar()).collect::<Vec<_>>())
        })
    }

    pub fn compute_means(&self) -> [Option<f64>; 2] {
        self.summarize_sides(compute_mean)
    }

    pub fn compute_comparison(&self, seed: u64) -> Comparison {
        let [floor_of_average, floor_of_dispersion] = self.compute_floor(seed).map(|spread| {
            spread.summarize_draws().map(|[median, low, high]| (median, [low, high])).unzip()
        });
        let (rows, are_vectors) = (self.build_rows(), self.has_vectors());
        let (human, simulated) = rows.view().split_at(Axis(0), self.human.len());
        let pair_errors = self.are_pairs.then(|| errors::compute_pair_errors(human, simulated));
        let [of_average, of_dispersion] = self.bootstrap_errors(rows.view(), seed);
        // The norm of a noisy vector is biased upward, so its interval is centred on the estimate.
        let with_interval = |error: Option<f64>, spread: ErrorDistribution| {
            let range = error.and_then(|error| {
                if !are_vectors {
                    return spread.compute_interval(error);
                }
                let [median, low, high] = spread.summarize_draws()?;
                Some([(low - median + error).max(0.0), high - median + error])
            });
            (error, range)
        };
        Comparison {
            means: self.compute_means(),
            deviations: self.summarize_sides(compute_stddev),
            average_error: pair_errors
                .as_ref()
                .map_or((None, None), |pairs| self.estimate_average_error(pairs, seed)),
            error_of_average: with_interval(
                errors::compute_error_of_average(human, simulated),
                of_average,
            ),
            error_of_dispersion: with_interval(
                errors::compute_error_of_dispersion(human, simulated, are_vectors),
                of_dispersion,
            ),
            floor_of_average,
            floor_of_dispersion,
            difference_in_sd: self.compute_difference_in_sd(human, simulated),
            zero_pairs: pair_errors
                .map(|pairs| pairs.iter().filter(|error| error.is_none()).count()),
        }
    }

    /// Draws whole people. A real person and their simulations are drawn together.
    fn bootstrap_errors(&self, rows: Sample, seed: u64) -> [ErrorDistribution; 2] {
        let sides = [&self.human, &self.simulated].map(Vec::from_iter);
        let samples = if self.floor.is_some() { vec![sides.concat()] } else { sides.to_vec() };
        let keys = samples.iter().enumerate().flat_map(|(sample, units)| {
            list_resampling_keys(units).into_iter().map(move |key| (sample, key))
        });
        let (blocks, count) = enumerate_keys(keys);
        let is_simulated = |row: usize| usize::from(row >= self.human.len());
        let clusters: Vec<_> = blocks
            .iter()
            .enumerate()
            .map(|(row, block)| is_simulated(row) * count + block)
            .collect();
        let in_human = blocks[..self.human.len()].iter().max().map_or(0, |last| last + 1);
        ClusteredSample {
            rows,
            are_vectors: self.has_vectors(),
            clusters: &clusters,
            blocks: &blocks,
        }
        .resample_errors(|index| {
            let mut rng = create_draw_rng(seed, index);
            let weights = match self.floor {
                Some(_) => sample_with_replacement(count, &mut rng),
                None => [
                    sample_with_replacement(in_human, &mut rng),
                    sample_with_replacement(count - in_human, &mut rng),
                ]
                .concat(),
            };
            let none = vec![0.0; count];
            [[&weights[..], &none].concat(), [&none[..], &weights].concat()]
        })
    }

    fn estimate_average_error(&self, errors: &[Option<f64>], seed: u64) -> (Option<f64>, Range) {
        let keys = list_resampling_keys(&Vec::from_iter(&self.human));
        let (blocks, count) = enumerate_keys(keys.into_iter());
        let means = (0..PAIR_DRAWS).into_par_iter().map(|index| {
            let weights = sample_with_replacement(count, &mut create_draw_rng(seed, index));
            let weighted = errors
                .iter()
                .zip(&blocks)
                .filter_map(|(error, &block)| Some((weights[block], (*error)?)));
            let (total, sum) = weighted.fold((0.0, 0.0), |(total, sum), (weight, error)| {
                (total + weight, sum + weight * error)
            });
            compute_ratio(sum, total)
        });
        let distribution = ErrorDistribution::new(means.collect::<Vec<_>>(), 1.0);
        let estimate = compute_mean(&Vec::from_iter(errors.iter().flatten().copied()));
        (estimate, estimate.and_then(|estimate| distribution.compute_interval(estimate)))
    }

    fn compute_floor(&self, seed: u64) -> [ErrorDistribution; 2] {
        let resample =
            |units: &[&Unit],
             clusters: &[usize],
             blocks: &[usize],
             draw: &(dyn Fn(ChaCha8Rng) -> [Vec<f64>; 2] + Sync)| {
                ClusteredSample {
                    rows: build_matrix(units).view(),
                    are_vectors: self.has_vectors(),
                    clusters,
                    blocks,
                }
                .resample_errors(|index| draw(create_draw_rng(seed, index)))
            };
        if let Some([first, second]) = &self.floor {
            // The same people on both sides: each dialogue deals its two windows out at random.
            let units: Vec<_> = first.iter().chain(second).collect();
            let (blocks, count) =
                enumerate_keys(units.iter().map(|unit| unit.source_window.source));
            let clusters: Vec<_> = blocks
                .iter()
                .enumerate()
                .map(|(row, block)| 2 * block + usize::from(row >= first.len()))
                .collect();
            return resample(&units, &clusters, &blocks, &|mut rng| {
                let side: Vec<f64> = (0..count)
                    .flat_map(|_| if rng.random() { [1.0, 0.0] } else { [0.0, 1.0] })
                    .collect();
                [side.iter().map(|weight| 1.0 - weight).collect(), side]
            });
        }
        // Different people on the two sides, with all that a person said on one of them.
        let units: Vec<_> = self.human.iter().collect();
        let (people, count) = enumerate_keys(list_people(&units).into_iter());
        let mut sizes = vec![0; count];
        people.iter().for_each(|&person| sizes[person] += 1);
        let size = (units.len() / 2).min(self.simulated.len());
        resample(&units, &people, &people, &|mut rng| {
            let mut order: Vec<_> = (0..count).collect();
            order.shuffle(&mut rng);
            let mut order = order.into_iter();
            [(); 2].map(|()| {
                let (mut weights, mut taken) = (vec![0.0; count], 0);
                while taken < size
                    && let Some(person) = order.next()
                {
                    (weights[person], taken) = (1.0, taken + sizes[person]);
                }
                weights
            })
        })
    }
}

fn create_draw_rng(seed: u64, draw: usize) -> ChaCha8Rng {
    stats::create_rng(seed, &format!("draw {draw}"))
}

/// How often each of `count` things is drawn in `count` draws.
fn sample_with_replacement(count: usize, rng: &mut ChaCha8Rng) -> Vec<f64> {
    let mut weights = vec![0.0; count];
    (0..count).for_each(|_| weights[rng.random_range(0..count as u32) as usize] += 1.0);
    weights
}

fn list_people<'a>(units: &[&'a Unit]) -> Vec<PersonKey<'a>> {
    let appearances = units.iter().map(|unit| (unit.source_window.source, &*unit.speaker));
    identify_people(&Vec::from_iter(appearances), |_| false)
}

/// What each unit is drawn with: its person if they are in several dialogues, or else the others
/// of its dialogue who are in no other.
fn list_resampling_keys<'a>(units: &[&'a Unit]) -> Vec<PersonKey<'a>> {
    let dialogues = units.iter().map(|unit| unit.source_window.source);
    let appearances = Vec::from_iter(list_people(units).into_iter().zip(dialogues));
    let mut only_dialogues: HashMap<PersonKey, Option<usize>> = HashMap::default();
    for &(person, dialogue) in &appearances {
        only_dialogues.entry(person).or_insert(Some(dialogue)).take_if(|first| *first != dialogue);
    }
    let keys = appearances.iter().map(|(person, _)| match only_dialogues[person] {
        Some(dialogue) => PersonKey { speaker: "", dialogue: Some(dialogue) },
        None => *person,
    });
    keys.collect()
}
