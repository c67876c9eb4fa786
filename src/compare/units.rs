//! Scoring windows: a unit is one speaker in one window, or one turn.

use std::sync::Arc;

use foldhash::HashMap;
use ndarray::Array2;

use super::windows::{Window, Windows};
use crate::error::Result;
use crate::progress::note;
use crate::scoring::{Feature, Group, Method, score_groups};
use crate::store::Store;
use crate::text::measure::{Measure, Score};

/// On one side. A feature that would have more units, or more numbers in its vectors, is scored on
/// an even sample of the dialogues.
const MAX_UNITS: usize = 600_000;
const MAX_CELLS: usize = 12_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Speaker,
    Turn,
}

pub struct Unit<'a> {
    /// The index of its window.
    pub window: usize,
    pub source_window: &'a Window,
    pub speaker: Arc<str>,
    pub tokens: usize,
    pub score: Score,
}

/// One feature's units. Those that could not be scored are left out.
pub struct Scores<'a> {
    pub feature: &'a Feature,
    pub human: Vec<Unit<'a>>,
    pub simulated: Vec<Unit<'a>>,
    pub floor: Option<[Vec<Unit<'a>>; 2]>,
    /// Whether each simulated unit is the partner of the human one at its index.
    pub are_pairs: bool,
}

impl<'a> Scores<'a> {
    /// In the order of `features`.
    pub fn from_windows(
        store: &Store,
        windows: &'a Windows,
        features: &'a [Feature],
        level: Level,
    ) -> Result<Vec<Self>> {
        let units = |window: &Window| match level {
            Level::Speaker => window.participants.min(window.turns.len()),
            Level::Turn => window.turns.len(),
        };
        let count = |side: &[Window]| side.iter().map(units).sum::<usize>();
        let max_unit_count = count(&windows.human).max(count(&windows.simulated));
        let step = |feature: &Feature| {
            let width = match &feature.method {
                Method::Text(Measure::Vector(lexicon)) => lexicon.categories().len(),
                _ => 1,
            };
            (max_unit_count * width)
                .div_ceil(MAX_CELLS)
                .max(max_unit_count.div_ceil(MAX_UNITS))
                .max(1)
        };
        let mut by_step: Vec<_> = features.iter().enumerate().collect();
        by_step.sort_by_key(|(_, feature)| step(feature));
        let mut all = Vec::new();
        for group in by_step.chunk_by(|a, b| step(a.1) == step(b.1)) {
            let (indices, features): (Vec<usize>, Vec<_>) = group.iter().copied().unzip();
            let step = step(features[0]);
            if step > 1 {
                let names =
                    Vec::from_iter(features.iter().map(|feature| &*feature.name)).join(", ");
                note(format!("Scored on one dialogue in {step}, to bound memory: {names}."));
            }
            let score = |side: &'a [Window]| {
                score_windows(store, windows, side, step, &features, level).map(Vec::into_iter)
            };
            let (mut human, mut simulated) = (score(&windows.human)?, score(&windows.simulated)?);
            let mut floor = windows
                .floor
                .as_ref()
                .map(|[a, b]| Ok::<_, crate::Error>([score(a)?, score(b)?]))
                .transpose()?;
            for (insertion_index, &feature) in indices.into_iter().zip(&features) {
                let next = |units: &mut std::vec::IntoIter<_>| units.next().unwrap_or_default();
                let floor = floor.as_mut().map(|sides| sides.each_mut().map(next));
                let are_pairs = windows.is_paired() && level == Level::Speaker;
                let mut scores = Self {
                    feature,
                    human: next(&mut human),
                    simulated: next(&mut simulated),
                    floor,
                    are_pairs,
                };
                if are_pairs {
                    retain_paired_units(&mut scores.human, &mut scores.simulated);
                }
                all.push((insertion_index, scores));
            }
        }
        all.sort_by_key(|&(insertion_index, _)| insertion_index);
        Ok(all.into_iter().map(|(_, scores)| scores).collect())
    }

    pub fn has_vectors(&self) -> bool {
        matches!(self.feature.method, Method::Text(Measure::Vector(_)))
    }
}

/// Speakers are in the order of their ids, so paired windows list them alike.
fn group_turns(windows: &Windows, window: &Window, level: Level) -> Result<Vec<(Arc<str>, Group)>> {
    let mut groups: Vec<(Arc<str>, Group)> = Vec::new();
    windows.for_each_turn(window, |turn| {
        let (speaker, text) = (window.resolve_speaker(turn.get_speaker()?), turn.get_text()?);
        let insertion_index = match level {
            Level::Speaker => groups.binary_search_by_key(&speaker, |(known, _)| known),
            Level::Turn => Err(groups.len()),
        };
        let index = insertion_index.unwrap_or_else(|index| {
            groups.insert(index, (speaker.into(), Group::default()));
            index
        });
        groups[index].1.push_turn(text);
        Ok(())
    })?;
    Ok(groups)
}

/// The units of every `step`th window, for each feature.
fn score_windows<'a>(
    store: &Store,
    windows: &Windows,
    side: &'a [Window],
    step: usize,
    features: &[&Feature],
    level: Level,
) -> Result<Vec<Vec<Unit<'a>>>> {
    let mut units: Vec<Vec<Unit>> = features.iter().map(|_| Vec::new()).collect();
    score_groups(
        store,
        features,
        &Vec::from_iter((0..side.len()).step_by(step)),
        |&window| {
            let groups = group_turns(windows, &side[window], level)?.into_iter();
            Ok(groups.map(|(speaker, texts)| ((window, speaker), texts)).collect())
        },
        |batch| {
            for ((window, speaker), scored) in batch {
                let (source_window, tokens) = (&side[window], scored.tokens);
                for (units, score) in units.iter_mut().zip(scored.scores) {
                    let speaker = speaker.clone();
                    units.extend(score.map(|score| Unit {
                        window,
                        source_window,
                        speaker,
                        tokens,
                        score,
                    }));
                }
            }
            Ok(())
        },
    )?;
    Ok(units)
}

fn retain_paired_units<'a>(human: &mut Vec<Unit<'a>>, simulated: &mut Vec<Unit<'a>>) {
    let key = |unit: &Unit| (unit.window, unit.speaker.clone());
    let mut sides: HashMap<_, u8> = HashMap::default();
    human.iter().chain(&*simulated).for_each(|unit| *sides.entry(key(unit)).or_default() += 1);
    for units in [human, simulated] {
        units.retain(|unit| sides[&key(unit)] == 2);
    }
}

/// A row for each unit.
pub fn build_matrix(units: &[&Unit]) -> Array2<f64> {
    let width = match units.first().map(|unit| &unit.score) {
        Some(Score::Vector(vector)) => vector.len(),
        _ => 1,
    };
    let mut cells = Vec::with_capacity(units.len() * width);
    for unit in units {
        match &unit.score {
            Score::Scalar(value) => cells.push(*value),
            Score::Vector(vector) => cells.extend(vector.iter().copied().map(f64::from)),
        }
    }
    Array2::from_shape_vec((units.len(), width), cells).expect("a feature's scores have one length")
}
