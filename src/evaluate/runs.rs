//! Two versions of a bot, side by side on the same users.

use foldhash::HashMap;
use rusqlite::types::Value;

use super::EvaluatedCorpus;
use super::corpus::{average_by_user, has_same_user_and_scenario, is_reply};
use super::judge::SCORE_SCALE;
use crate::error::{Result, bail};
use crate::progress::note;
use crate::stats::interval::{Scale, UNIT_SCALE, compute_mean_interval};
use crate::stats::summary::compute_mean;
use crate::store::Store;
use crate::store::corpus::{Dialogue, Turn};
use crate::store::table::{Table, row};
use crate::text::count_words;

type Measure = fn(&Dialogue) -> Option<f64>;

/// What needs no judge, each with its scale if that is bounded.
const MEASURES: [(&str, Option<Scale>, Measure); 6] = [
    ("failure_rate", Some(UNIT_SCALE), |dialogue| Some(dialogue.is_broken().into())),
    ("restarts", None, |dialogue| Some(count_restarts(dialogue) as f64)),
    ("turns", None, |dialogue| Some(dialogue.turns.len() as f64)),
    ("reply_words", None, |dialogue| {
        average_over_replies(dialogue, |turn| Some(count_words(&turn.text) as f64))
    }),
    ("attempts", None, |dialogue| average_reply_meta(dialogue, "attempts")),
    ("latency_ms", None, |dialogue| average_reply_meta(dialogue, "latency_ms")),
];

/// The means of one measure over the users that have it in both runs.
pub struct PairedSummary {
    pub user_count: usize,
    pub dialogue_count: usize,
    pub baseline: Option<f64>,
    pub candidate: Option<f64>,
    pub difference: Option<f64>,
    pub limits: Option<[f64; 2]>,
}

impl PairedSummary {
    pub const COLUMNS: [&str; 7] =
        ["users", "dialogues", "baseline", "candidate", "difference", "low", "high"];

    /// With the 95% interval of the difference. `get_value` takes 0 for the baseline's dialogue and 1
    /// for the candidate's.
    pub fn new(
        pairs: &[[&Dialogue; 2]],
        scale: Option<Scale>,
        get_value: impl Fn(usize, &Dialogue) -> Option<f64>,
    ) -> Self {
        let values =
            pairs.iter().filter_map(|&[a, b]| Some((a, [get_value(0, a)?, get_value(1, b)?])));
        Self::from_values(&values.collect::<Vec<_>>(), scale)
    }

    /// `values` has the baseline's dialogue of each pair, with the value in each run.
    pub fn from_values(values: &[(&Dialogue, [f64; 2])], scale: Option<Scale>) -> Self {
        let [old, new] =
            [0, 1].map(|side| average_by_user(values.iter().map(|&(d, pair)| (d, pair[side]))));
        let differences: Vec<f64> = new.iter().zip(&old).map(|(new, old)| new - old).collect();
        Self {
            user_count: differences.len(),
            dialogue_count: values.len(),
            baseline: compute_mean(&old),
            candidate: compute_mean(&new),
            difference: compute_mean(&differences),
            limits: compute_mean_interval(
                &differences,
                scale.map(|[min, max]| [min - max, max - min]),
            ),
        }
    }

    /// Keeps as many decimals as the number of users has digits, and at least two. One user moves a
    /// rate by more than the last of them.
    pub fn round_figures(&mut self) {
        let factor = 10_f64.powi(self.user_count.max(10).ilog10() as i32 + 1);
        let means = [&mut self.baseline, &mut self.candidate, &mut self.difference];
        for figure in means.into_iter().flatten().chain(self.limits.iter_mut().flatten()) {
            // Adding 0 turns -0 into 0.
            *figure = (*figure * factor).round() / factor + 0.0;
        }
    }

    /// The values of [`Self::COLUMNS`].
    pub fn to_row(&self) -> Vec<Value> {
        let [low, high] = [0, 1].map(|side| self.limits.map(|limits| limits[side]));
        row![
            self.user_count,
            self.dialogue_count,
            self.baseline,
            self.candidate,
            self.difference,
            low,
            high
        ]
    }
}

pub fn compare_runs(store: &Store, baseline: &str, candidate: &str) -> Result<Table> {
    let old = EvaluatedCorpus::from_store(store, baseline, None)?;
    let new = EvaluatedCorpus::from_store(store, candidate, None)?;
    let pairs = old.require_pairs(&new, has_same_user_and_scenario)?;
    let to_row = |name: &str, summary: PairedSummary| [row![name], summary.to_row()].concat();
    let mut rows = Vec::new();
    for rubric in list_shared_rubrics(store, baseline, candidate)? {
        let load_scores = |corpus| -> Result<HashMap<_, _>> {
            let scores = store.load_dialogue_scores(corpus, &rubric)?;
            Ok(scores.into_iter().map(|score| (score.dialogue, score.mean)).collect())
        };
        let scores = [load_scores(baseline)?, load_scores(candidate)?];
        let summary =
            PairedSummary::new(&pairs, Some(SCORE_SCALE), |side, d| *scores[side].get(&d.id)?);
        let unjudged_count = pairs.len() - summary.dialogue_count;
        if unjudged_count > 0 {
            note(format!(
                "{unjudged_count} pairs lack a score for {rubric} and are left out; check_regression counts them."
            ));
        }
        rows.push(to_row(&rubric, summary));
    }
    for (name, scale, measure) in MEASURES {
        rows.push(to_row(name, PairedSummary::new(&pairs, scale, |_, dialogue| measure(dialogue))));
    }
    Ok(Table::new(&[&["measure"][..], &PairedSummary::COLUMNS].concat(), rows))
}

/// The sessions that were abandoned because the bot failed.
pub fn count_restarts(dialogue: &Dialogue) -> usize {
    let abandoned = dialogue.parse_meta().abandoned.unwrap_or_default();
    abandoned.iter().filter(|session| session.error.is_some()).count()
}

/// The mean of a number in the `meta` of the bot's turns.
pub fn average_reply_meta(dialogue: &Dialogue, key: &str) -> Option<f64> {
    average_over_replies(dialogue, |turn| turn.meta.as_ref()?[key].as_f64())
}

fn average_over_replies(
    dialogue: &Dialogue,
    get_value: impl Fn(&Turn) -> Option<f64>,
) -> Option<f64> {
    compute_mean(&Vec::from_iter(
        dialogue.turns.iter().filter(|turn| is_reply(turn)).filter_map(get_value),
    ))
}

fn list_shared_rubrics(store: &Store, baseline: &str, candidate: &str) -> Result<Vec<String>> {
    let (old, new) = (store.load_judgings(baseline)?, store.load_judgings(candidate)?);
    for (own_judgings, other_judgings, other) in [(&old, &new, candidate), (&new, &old, baseline)] {
        for judging in own_judgings {
            let rubric = &judging.rubric;
            match other_judgings.iter().find(|other_judgings| other_judgings.rubric == *rubric) {
                None => {
                    note(format!("'{other}' has no scores for {rubric}; CALL judge adds them."))
                }
                Some(other_judgings) if other_judgings != judging => bail!(
                    "'{baseline}' and '{candidate}' were judged on {rubric} with another model, level, side or wording; judge both alike"
                ),
                Some(_) => {}
            }
        }
    }
    Ok(old.into_iter().filter(|judging| new.contains(judging)).map(|j| j.rubric).collect())
}
