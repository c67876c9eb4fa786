//! How conversations open in a corpus, and how far a person's other talk predicts their opening.
//!
//! Openings differ from the rest of a conversation, and a few turns are a noisy sample of a person.
//! Both effects are measured here on dialogues outside the run, split as the run's own are.

use foldhash::HashMap;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::act::MAX_SHORT_TURN_WORDS;
use super::target::SteeredFeature;
use crate::compare::count_held_out_turns;
use crate::simulate::plan::Plan;
use crate::simulate::settings::Settings;
use crate::stats;
use crate::stats::summary::{compute_covariance, compute_mean, compute_ratio, compute_stddev};
use crate::store::corpus::{Dialogue, Turn};
use crate::text::count_words;
use crate::text::measure::TokenizedTurn;

/// With fewer dialogues outside the run, what is left of the run's own is split and used too.
const MIN_OPENINGS: usize = 20;
const MAX_OPENINGS: usize = 2000;
/// A person's profile reads at most this many turns.
const PROFILE_TURNS: usize = 200;
/// A profile of this many tokens is believed halfway; the other half is the population's mean.
const SHRINKAGE_TOKENS: f64 = 150.0;

/// A real dialogue, split where a held-out one would be.
pub struct Opening<'a> {
    pub dialogue: &'a Dialogue,
    pub turns: &'a [Turn],
    pub rest: &'a [Turn],
    /// Whoever speaks first, then the other.
    pub speakers: [&'a str; 2],
    /// How often a short turn follows a long one, or a long one a short.
    pub length_changes: usize,
}

/// A value of each steered feature, for each of a dialogue's two speakers.
pub type SpeakerValues = [Vec<f64>; 2];

pub struct Population<'a> {
    pub openings: Vec<Opening<'a>>,
    /// For each opening: its features, and those that its speakers' other talk predicts.
    observed: Vec<SpeakerValues>,
    pub predicted: Vec<SpeakerValues>,
    /// Each feature's standard deviation over openings.
    pub spreads: Vec<f64>,
    pub features: &'a [SteeredFeature],
    /// The dialogues of each person who recurs.
    elsewhere: HashMap<&'a str, Vec<&'a Dialogue>>,
    regressions: Vec<LinearRegression>,
}

/// A feature's regression on the profile, with a mean for each place in the order of speaking.
struct LinearRegression {
    opening_means: [f64; 2],
    profile_means: [f64; 2],
    slope: f64,
}

/// Features of some turns, and how many tokens they rest on.
type Profile = (Vec<Option<f64>>, usize);

pub fn list_openings<'a>(plan: &'a Plan, settings: &Settings) -> Vec<Opening<'a>> {
    let split = |dialogue: &'a Dialogue| {
        let [first, second] = dialogue.find_first_turns()[..] else { return None };
        let (turns, rest) =
            dialogue.turns.split_at(count_held_out_turns(settings.turns, dialogue.turns.len()));
        let is_short = |turn: &Turn| count_words(&turn.text) <= MAX_SHORT_TURN_WORDS;
        let length_changes =
            turns.windows(2).filter(|two| is_short(&two[0]) != is_short(&two[1])).count();
        let speakers = [&*first.speaker, &*second.speaker];
        Some(Opening { dialogue, turns, rest, speakers, length_changes })
    };
    let (inside, outside): (Vec<_>, Vec<_>) = plan.source.iter().partition(|real| real.is_scored);
    let mut openings: Vec<_> =
        outside.into_iter().map(|real| &real.dialogue).filter_map(split).collect();
    openings.shuffle(&mut stats::create_rng(settings.seed, "openings"));
    if openings.len() < MIN_OPENINGS {
        openings.extend(inside.into_iter().map(|real| &real.dialogue).filter_map(split));
    }
    openings.truncate(MAX_OPENINGS);
    openings
}

impl<'a> Population<'a> {
    pub fn new(plan: &'a Plan, settings: &Settings, features: &'a [SteeredFeature]) -> Self {
        let elsewhere = plan
            .group_by_person()
            .into_iter()
            .map(|(id, indices)| {
                (id, indices.into_iter().map(|i| &plan.source[i].dialogue).collect())
            })
            .collect();
        let openings = list_openings(plan, settings);
        let mut population = Self {
            openings,
            observed: Vec::new(),
            predicted: Vec::new(),
            spreads: Vec::new(),
            features,
            elsewhere,
            regressions: Vec::new(),
        };
        let (windows, profiles): (Vec<[Profile; 2]>, Vec<[Profile; 2]>) = (population
            .openings
            .par_iter())
        .map(|Opening { dialogue, turns, rest, speakers, .. }| {
            let window = speakers.map(|speaker| {
                population.measure_turns(turns.iter().filter(|turn| turn.speaker == speaker))
            });
            (window, speakers.map(|speaker| population.measure_profile(dialogue, rest, speaker)))
        })
        .unzip();
        for feature in 0..features.len() {
            let values = |all: &[[Profile; 2]], side: usize| {
                all.iter().filter_map(|pair| pair[side].0[feature]).collect::<Vec<_>>()
            };
            let means = |all| {
                [0, 1].map(|side| {
                    compute_mean(&values(all, side))
                        .or(compute_mean(&values(all, 0)))
                        .unwrap_or(0.0)
                })
            };
            let mut regression = LinearRegression {
                opening_means: means(&windows),
                profile_means: means(&profiles),
                slope: 1.0,
            };
            let pairs = windows.iter().zip(&profiles).flat_map(|(window, profile)| {
                [0, 1].map(|side| {
                    Some((
                        regression.compute_deviation(&profile[side], feature, side),
                        window[side].0[feature]? - regression.opening_means[side],
                    ))
                })
            });
            let (x, y): (Vec<f64>, Vec<f64>) = pairs.flatten().unzip();
            let slope = compute_covariance(&x, &y)
                .zip(compute_covariance(&x, &x))
                .and_then(|(xy, xx)| compute_ratio(xy, xx));
            regression.slope = slope
                .filter(|_| x.len() >= MIN_OPENINGS)
                .map_or(1.0, |slope| slope.clamp(0.0, 1.5));
            population.regressions.push(regression);
            population
                .spreads
                .push(compute_stddev(&y).filter(|&spread| spread > 0.0).unwrap_or(1.0));
        }
        population.predicted = profiles.iter().map(|pair| population.predict_from(pair)).collect();
        let observed = windows.iter().zip(&population.predicted).map(|(window, predicted)| {
            [0, 1].map(|side| {
                window[side]
                    .0
                    .iter()
                    .zip(&predicted[side])
                    .map(|(seen, prediction)| seen.unwrap_or(*prediction))
                    .collect()
            })
        });
        population.observed = observed.collect();
        population
    }

    /// The features to expect of two speakers in an opening, from all else that they said.
    pub fn predict_values(&self, real: &Dialogue, speakers: [&str; 2]) -> SpeakerValues {
        self.predict_from(&speakers.map(|speaker| self.measure_profile(real, &real.turns, speaker)))
    }

    /// What speakers aim at if they are matched with an opening: their predictions, and that
    /// opening's departures from its own.
    pub fn compute_targets(&self, predicted: &SpeakerValues, opening: usize) -> SpeakerValues {
        [0, 1].map(|side| {
            let targets = self.features.iter().enumerate().map(|(index, feature)| {
                let residual =
                    self.observed[opening][side][index] - self.predicted[opening][side][index];
                feature.compute_target(predicted[side][index], residual, self.spreads[index])
            });
            targets.collect()
        })
    }

    /// A feature's mean over openings.
    pub fn get_mean(&self, feature: usize) -> f64 {
        self.regressions[feature].opening_means.iter().sum::<f64>() / 2.0
    }

    /// The other dialogues that a speaker's profile may read.
    pub fn iterate_other_dialogues(
        &self,
        real: &Dialogue,
        speaker: &str,
    ) -> impl Iterator<Item = &'a Dialogue> {
        self.elsewhere
            .get(speaker)
            .into_iter()
            .flatten()
            .copied()
            .filter(|other| other.id != real.id)
    }

    fn predict_from(&self, profiles: &[Profile; 2]) -> SpeakerValues {
        [0, 1].map(|side| {
            let regressions = self.regressions.iter().enumerate();
            regressions
                .map(|(feature, regression)| {
                    regression.opening_means[side]
                        + regression.slope
                            * regression.compute_deviation(&profiles[side], feature, side)
                })
                .collect()
        })
    }

    fn measure_profile(&self, real: &Dialogue, rest: &[Turn], speaker: &str) -> Profile {
        let turns = rest
            .iter()
            .chain(self.iterate_other_dialogues(real, speaker).flat_map(|other| &other.turns));
        self.measure_turns(turns.filter(|turn| turn.speaker == speaker).take(PROFILE_TURNS))
    }

    fn measure_turns<'t>(&self, turns: impl Iterator<Item = &'t Turn>) -> Profile {
        let turns: Vec<_> = turns.map(|turn| TokenizedTurn::new(&turn.text)).collect();
        let turns: Vec<_> = turns.iter().collect();
        let tokens = turns.iter().map(|turn| turn.tokens.len()).sum();
        (self.features.iter().map(|feature| feature.compute_value(&turns)).collect(), tokens)
    }
}

impl LinearRegression {
    /// How far a profile is from the population's, shrunk by how little text it rests on.
    fn compute_deviation(&self, (values, tokens): &Profile, feature: usize, side: usize) -> f64 {
        let shrinkage = *tokens as f64 / (*tokens as f64 + SHRINKAGE_TOKENS);
        values[feature].map_or(0.0, |value| shrinkage * (value - self.profile_means[side]))
    }
}
