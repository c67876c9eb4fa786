//! Importance resampling: a candidate is drawn with a weight that grows with the odds that a person
//! wrote it, by two small classifiers of real turns against simulated ones.

use std::cell::LazyCell;

use foldhash::HashSet;
use rand::Rng;

use super::speaker::SimulatedSpeaker;
use crate::simulate::turn::{Candidate, TurnContext};
use crate::stats;
use crate::stats::linear::{LinearModel, SparseRow};
use crate::text::tf_idf::TfIdf;
use crate::text::{Tokens, count_words};

/// For the two classifiers' log-odds. 1 would be exact for a calibrated classifier and many
/// candidates, but regularisation shrinks the log-odds, and there are few candidates.
const CALIBRATION_WEIGHT: f64 = 2.0;
const FEEDBACK_WEIGHT: f64 = 3.0;
/// For the squared distance from a pair's feature targets, in standard deviations.
const TARGET_COST_WEIGHT: f64 = 4.0;
const MAX_NGRAM: usize = 4;
/// With fewer turns on either side, a classifier would learn only noise.
pub const MIN_TRAINING_TURNS: usize = 20;

/// Two blocks of terms, each of which becomes a vector of unit length.
pub type Features = [Vec<String>; 2];

#[derive(Default)]
pub struct Selector {
    /// Fitted before the run, on the model's versions of real turns.
    pub calibration: Option<TurnClassifier>,
    /// Fitted on the turns that the run has selected so far. It corrects what the first classifier
    /// missed or overdid, which would otherwise bias every dialogue in the same way.
    pub feedback: Option<TurnClassifier>,
}

pub struct TurnClassifier {
    vectorizers: [TfIdf; 2],
    model: LinearModel,
}

impl TurnClassifier {
    pub fn fit_features(real: &[Features], simulated: &[Features]) -> Option<Self> {
        if real.len().min(simulated.len()) < MIN_TRAINING_TURNS {
            return None;
        }
        let labels: Vec<_> =
            (0..real.len() + simulated.len()).map(|index| index < real.len()).collect();
        let [(first, first_rows), (second, second_rows)] = [0, 1].map(|block| {
            let documents =
                real.iter().chain(simulated).map(|features| Vec::from_iter(&features[block]));
            TfIdf::fit_transform(&documents.collect::<Vec<_>>())
        });
        let join = |(a, b)| join_rows([a, b], first.count_columns());
        let rows: Vec<_> = first_rows.into_iter().zip(second_rows).map(join).collect();
        let column_count = first.count_columns() + second.count_columns();
        let model = LinearModel::fit_logistic(&Vec::from_iter(&rows), &labels, column_count, 1.0);
        Some(Self { vectorizers: [first, second], model })
    }

    fn compute_log_odds(&self, features: &Features) -> f64 {
        let rows = [0, 1].map(|block| self.vectorizers[block].transform_document(&features[block]));
        self.model.predict_row(&join_rows(rows, self.vectorizers[0].count_columns()))
    }
}

/// The character n-grams of a turn, with marks for its start and end; then its length and how
/// many words it takes up from the dialogue.
pub fn extract_features(context: &TurnContext, text: &str) -> Features {
    let characters: Vec<char> = format!("\u{2}{text}\u{3}").chars().collect();
    let ngrams = (1..=MAX_NGRAM).flat_map(|length| characters.windows(length));
    let tokens = Tokens::new(text);
    let long_words: HashSet<_> = tokens.iter_words().filter(|word| word.len() > 4).collect();
    let count_shared = |other: &str| {
        let other = other.to_lowercase();
        long_words.iter().filter(|word| other.contains(*word)).count().min(3)
    };
    let earlier: Vec<_> =
        context.history.iter().rev().skip(1).take(16).map(|turn| &*turn.text).collect();
    let (previous, length) = (context.get_previous_text(), count_words(text).max(1).pow(2).ilog2());
    let cause = match context.history.len() {
        index @ 0..2 => index,
        _ => 2 + usize::from(previous.contains('?')),
    };
    let properties = vec![
        format!("length {length}"),
        format!("length {} after {cause}", length / 2),
        format!("previous {}", count_shared(previous)),
        format!("earlier {}", count_shared(&earlier.join(" "))),
        format!("goal {}", count_shared(context.dialogue.goal.as_deref().unwrap_or_default())),
        format!("repeat {}", earlier.contains(&text)),
    ];
    [ngrams.map(String::from_iter).collect(), properties]
}

fn join_rows([mut first, second]: [SparseRow; 2], offset: usize) -> SparseRow {
    first.extend(second.into_iter().map(|(column, value)| (column + offset as u32, value)));
    first
}

pub fn select_candidate(
    selector: &Selector,
    speaker: &SimulatedSpeaker,
    candidates: Vec<Candidate>,
) -> Option<Candidate> {
    let mut rng = stats::create_rng(speaker.context.seed, "selection");
    let scored = candidates.into_iter().map(|candidate| {
        let text = &candidate.reply.text;
        let classifiers =
            [(CALIBRATION_WEIGHT, &selector.calibration), (FEEDBACK_WEIGHT, &selector.feedback)];
        let features = LazyCell::new(|| extract_features(&speaker.context, text));
        let log_odds: f64 = (classifiers.into_iter())
            .filter_map(|(weight, classifier)| {
                Some(weight * classifier.as_ref()?.compute_log_odds(&features))
            })
            .sum();
        let cost = speaker.target.as_ref().map_or(0.0, |target| target.compute_cost(text));
        // The maximum of the log-weights plus Gumbel noise is a draw in proportion to the weights.
        let noise = -(-rng.random::<f64>().ln()).ln();
        (log_odds - TARGET_COST_WEIGHT * cost + noise, candidate)
    });
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}
