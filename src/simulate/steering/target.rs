//! The closed loop: what a speaker's next turn should be like, given what they have said so far.

use super::act::{DialogueAct, MAX_SHORT_TURN_WORDS, TurnPlan};
use crate::compare::{self, PAPER_FEATURES};
use crate::error::Result;
use crate::scoring::Method;
use crate::store::Store;
use crate::store::corpus::Turn;
use crate::text::count_words;
use crate::text::measure::{Measure, TokenizedTurn};

/// Turn lengths are stretched or squeezed by at most this factor to meet a speaker's mean.
const MAX_STRETCH: f64 = 1.6;
/// A turn may be this many words off its plan, or a factor of two if that is more.
const MAX_LENGTH_ERROR: usize = 20;
/// Model tokens for each word, generously.
const TOKENS_PER_WORD: f64 = 1.7;
/// A turn this many times as long or short as planned costs as much as a feature that ends one
/// standard deviation off.
const LENGTH_TOLERANCE: f64 = 3.0;
/// And one that does another act than planned, as much as this many.
const WRONG_ACT_COST: f64 = 0.4;

/// One word can move a pooled score, so some of a simulated speaker's own noise survives the steering.
/// With a real opening's whole residual on top, people would differ too much.
const POOLED_RESIDUAL_SHARE: f64 = 0.85;
/// That noise would also flip the sign of a score near 0, and more often toward the rarer sign. So
/// such a score is aimed at least this many standard deviations from 0.
const SIGN_MARGIN: f64 = 0.6;

/// What a simulated dialogue is to be like.
pub struct DialogueSpec {
    pub turn_plans: Vec<TurnPlan>,
    /// How many first turns the targets apply to: those that are scored.
    pub opening_turns: usize,
    /// For each speaker, the target value of each steered feature.
    pub targets: [Vec<f64>; 2],
    /// The id of the real dialogue that `turn_plans` start with.
    pub matched_opening: Option<String>,
}

pub struct SteeredFeature {
    pub name: String,
    pub measure: Measure,
    /// The standard deviation among real speakers.
    pub spread: f64,
    /// Whether the feature is only the sign of this measure.
    pub is_sign: bool,
}

impl SteeredFeature {
    /// What to aim at, given a matched opening's `residual` from its own prediction.
    pub fn compute_target(&self, predicted: f64, residual: f64, spread: f64) -> f64 {
        let whole = predicted + residual;
        match self.measure {
            _ if self.is_sign => whole.abs().max(SIGN_MARGIN * spread).copysign(whole),
            Measure::Pooled(..) => predicted + POOLED_RESIDUAL_SHARE * residual,
            _ => whole,
        }
    }

    pub fn compute_value(&self, turns: &[&TokenizedTurn]) -> Option<f64> {
        self.measure.score_turns(turns)?.as_scalar()
    }
}

/// Those of the paper's scalar features that are measured by text alone. Other features are left
/// free, as a check on the steering.
pub fn load_features(store: &Store, corpus: &str) -> Result<Vec<SteeredFeature>> {
    let mut definitions = store.load_definitions()?;
    definitions.retain(|d| {
        PAPER_FEATURES.contains(&&*d.feature) && !["vector", "classifier"].contains(&&*d.measure)
    });
    let names: Vec<_> = definitions.into_iter().map(|definition| definition.feature).collect();
    let steered =
        compare::load_features(store, corpus, Some(&names))?.0.into_iter().filter_map(|feature| {
            let is_sign = matches!(feature.method, Method::Text(Measure::Sign(..)));
            let measure = match feature.method {
                // A sign gives nothing to steer by until it flips.
                Method::Text(Measure::Sign(lexicon, category)) => {
                    Measure::Pooled(lexicon, category)
                }
                Method::Text(measure) => measure,
                _ => return None,
            };
            Some(SteeredFeature { name: feature.name, measure, spread: 1.0, is_sign })
        });
    Ok(steered.collect())
}

pub struct TurnTarget<'a> {
    /// For this turn.
    pub words: usize,
    pub act: DialogueAct,
    features: &'a [SteeredFeature],
    targets: &'a [f64],
    /// The speaker's turns so far.
    own_turns: Vec<TokenizedTurn>,
    /// The planned words of their turns after this one.
    remaining_words: Vec<usize>,
}

impl<'a> TurnTarget<'a> {
    pub fn new(
        features: &'a [SteeredFeature],
        spec: &'a DialogueSpec,
        history: &[Turn],
        max_tokens: usize,
    ) -> Self {
        let position = history.len();
        // The opening meets the targets by itself, and so does the whole dialogue.
        let end =
            if position < spec.opening_turns { spec.opening_turns } else { spec.turn_plans.len() };
        let own = history.iter().skip(position % 2).step_by(2);
        let own_turns: Vec<_> = own.map(|turn| TokenizedTurn::new(&turn.text)).collect();
        let planned: Vec<usize> = spec
            .turn_plans
            .iter()
            .take(end)
            .skip(position)
            .step_by(2)
            .map(|plan| plan.words)
            .collect();
        let act = spec.turn_plans.get(position).map_or(DialogueAct::Statement, |plan| plan.act);
        let (mut words, targets) =
            (planned.first().copied().unwrap_or(1), &spec.targets[position % 2]);
        let length = features.iter().position(|feature| matches!(feature.measure, Measure::Length));
        if let Some(length) = length.filter(|_| words > MAX_SHORT_TURN_WORDS) {
            let (short, long): (Vec<usize>, Vec<usize>) =
                planned.iter().partition(|&&words| words <= MAX_SHORT_TURN_WORDS);
            let fixed =
                own_turns.iter().map(|turn| turn.word_count).chain(short).sum::<usize>() as f64;
            let missing_words = targets[length] * (own_turns.len() + planned.len()) as f64 - fixed;
            let stretch = (missing_words / long.iter().sum::<usize>() as f64)
                .clamp(1.0 / MAX_STRETCH, MAX_STRETCH);
            words = ((words as f64 * stretch).round() as usize).max(MAX_SHORT_TURN_WORDS + 1);
        }
        let words = words.min((max_tokens as f64 / TOKENS_PER_WORD) as usize).max(1);
        Self {
            words,
            act,
            features,
            targets,
            own_turns,
            remaining_words: planned.into_iter().skip(1).collect(),
        }
    }

    /// The length and the act of a real turn, with no feature targets.
    pub fn from_text(text: &str) -> Self {
        Self {
            words: count_words(text).max(1),
            act: DialogueAct::classify_text(text),
            features: &[],
            targets: &[],
            own_turns: Vec::new(),
            remaining_words: Vec::new(),
        }
    }

    /// The share of a feature's final value that `turns` decide, if `remaining_words` follow them.
    fn compute_weight(
        feature: &SteeredFeature,
        turns: &[&TokenizedTurn],
        remaining_words: &[usize],
    ) -> f64 {
        let (done, rest) = match feature.measure {
            Measure::Pooled(..) => {
                (turns.iter().map(|turn| turn.word_count).sum(), remaining_words.iter().sum())
            }
            _ => (turns.len(), remaining_words.len()),
        };
        done as f64 / (done + rest).max(1) as f64
    }

    /// For each feature, the value that the speaker's remaining turns need for the whole to meet its
    /// target.
    pub fn compute_required_values(&self) -> Vec<f64> {
        let own_turns: Vec<_> = self.own_turns.iter().collect();
        let remaining_words = [&[self.words], &self.remaining_words[..]].concat();
        let required = self.features.iter().zip(self.targets).map(|(feature, &target)| {
            let weight = Self::compute_weight(feature, &own_turns, &remaining_words);
            feature
                .compute_value(&own_turns)
                .map_or(target, |so_far| (target - weight * so_far) / (1.0 - weight))
        });
        required.collect()
    }

    /// Whether a candidate's length is further off than later turns could make up for.
    pub fn is_missed_by(&self, text: &str) -> bool {
        let words = count_words(text);
        words.abs_diff(self.words) > MAX_LENGTH_ERROR.max(words.max(self.words) / 2)
    }

    /// How far from their targets a candidate would leave the speaker, if all later turns were on
    /// target.
    pub fn compute_cost(&self, text: &str) -> f64 {
        let candidate = TokenizedTurn::new(text);
        let turns: Vec<_> = self.own_turns.iter().chain([&candidate]).collect();
        let gaps = self
            .features
            .iter()
            .zip(self.targets)
            .filter(|(feature, _)| !matches!(feature.measure, Measure::Length));
        let gaps = gaps.filter_map(|(feature, target)| {
            Some(
                (feature.compute_value(&turns)? - target)
                    * Self::compute_weight(feature, &turns, &self.remaining_words)
                    / feature.spread,
            )
        });
        let length = (candidate.word_count.max(1) as f64 / self.words as f64).log(LENGTH_TOLERANCE);
        let act = if DialogueAct::classify_text(text) == self.act { 0.0 } else { WRONG_ACT_COST };
        gaps.chain([length, act]).map(|gap| gap * gap).sum()
    }
}
