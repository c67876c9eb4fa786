//! Cross-validated classifiers that try to tell simulated turns from human ones.

use foldhash::HashMap;
use ndarray::{Array2, Axis};
use rand::Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::windows::{Window, Windows, sample_windows};
use crate::error::Result;
use crate::model::Encoder;
use crate::stats;
use crate::stats::linear::{LinearModel, SparseRow};
use crate::stats::summary::{compute_auc, compute_mean};
use crate::text::Tokens;
use crate::text::tf_idf::TfIdf;
use crate::text::train::list_ngrams;

const FOLDS: usize = 5;
/// Of each side. Larger corpora are sampled evenly by dialogue.
pub const MAX_NGRAM_TURNS: usize = 20_000;
pub const MAX_ENCODED_TURNS: usize = 3_000;
/// Hundreds of dense features on a few thousand turns need strong regularisation: C = 0.003.
const ENCODER_PENALTY: f64 = 1.0 / 0.003;

/// 0.5 means that the classifier cannot tell the two sides apart.
#[derive(Clone, Copy, Default)]
pub struct Auc {
    pub turn: Option<f64>,
    /// A conversation's score is the mean of its turns' scores.
    pub conversation: Option<f64>,
}

#[derive(Clone, Copy, Default)]
pub struct Detection {
    /// Simulated against human turns.
    pub simulated: Auc,
    /// Two samples of the human turns.
    pub control: Auc,
}

/// The turns of one window.
struct Conversation {
    texts: Vec<String>,
    label: bool,
    fold: usize,
}

/// Logistic regression on tf-idf of word 1- and 2-grams.
pub fn detect_by_ngrams(windows: &Windows) -> Result<Detection> {
    let [simulated, control] = load_datasets(windows, MAX_NGRAM_TURNS)?.map(|dataset| {
        let documents: Vec<_> =
            iterate_texts(&dataset).map(|text| list_ngrams(&Tokens::new(text), 2)).collect();
        let (tf_idf, rows) = TfIdf::fit_transform(&documents);
        cross_validate(&dataset, &rows, tf_idf.count_columns(), 1.0)
    });
    Ok(Detection { simulated, control })
}

/// Logistic regression on the standardised hidden states of a frozen encoder.
pub fn detect_by_encoder(windows: &Windows, encoder: &Encoder) -> Result<Detection> {
    let datasets = load_datasets(windows, MAX_ENCODED_TURNS)?;
    // In one call, because the datasets share turns and the encoder reads each text once.
    let texts: Vec<_> = datasets.iter().flat_map(|dataset| iterate_texts(dataset)).collect();
    let mut states = encoder.pool_inner_layer(&texts)?.into_iter();
    let [simulated, control] = datasets.each_ref().map(|dataset| {
        let rows =
            standardize_vectors(states.by_ref().take(iterate_texts(dataset).count()).collect());
        cross_validate(dataset, &rows, rows.first().map_or(0, Vec::len), ENCODER_PENALTY)
    });
    Ok(Detection { simulated, control })
}

fn iterate_texts(dataset: &[Conversation]) -> impl Iterator<Item = &str> {
    dataset.iter().flat_map(|conversation| &conversation.texts).map(String::as_str)
}

fn standardize_vectors(vectors: Vec<Vec<f32>>) -> Vec<SparseRow> {
    let Some(first) = vectors.first() else { return Vec::new() };
    let get_value = |(row, column): (usize, usize)| f64::from(vectors[row][column]);
    let matrix = Array2::from_shape_fn((vectors.len(), first.len()), get_value);
    let centered = &matrix - matrix.sum_axis(Axis(0)) / vectors.len() as f64;
    let scaled = centered / (matrix.std_axis(Axis(0), 0.0) + 1e-9);
    scaled.outer_iter().map(|row| (0..).zip(row.iter().copied()).collect()).collect()
}

/// The dataset of human and simulated turns, then that of the control.
fn load_datasets(windows: &Windows, max_turns: usize) -> Result<[Vec<Conversation>; 2]> {
    let sides = [&windows.human, &windows.simulated].map(|side| sample_windows(side, max_turns));
    let pairs: Vec<[&Window; 2]> = match &windows.floor {
        Some([first, second]) => {
            let second = sample_windows(second, max_turns);
            sample_windows(first, max_turns).into_iter().zip(second).map(Into::into).collect()
        }
        None => sample_windows(&windows.human, 2 * max_turns).as_chunks().0.to_vec(),
    };
    let mut rng = stats::create_rng(windows.seed, "human samples");
    let shuffled_pairs = pairs.into_iter().map(|[a, b]| if rng.random() { (a, b) } else { (b, a) });
    Ok([load_dataset(windows, sides)?, load_dataset(windows, shuffled_pairs.unzip().into())?])
}

/// A real dialogue and its simulations share a fold, so that a topic gives nothing away.
fn load_dataset(windows: &Windows, sides: [Vec<&Window>; 2]) -> Result<Vec<Conversation>> {
    let mut rng = stats::create_rng(windows.seed, "folds");
    let (mut folds, mut dataset) = (HashMap::default(), Vec::new());
    for (label, mut side) in [false, true].into_iter().zip(sides) {
        side.shuffle(&mut rng);
        for window in side {
            let next_fold = folds.len() % FOLDS;
            let fold = *folds.entry(window.source).or_insert(next_fold);
            dataset.push(Conversation { texts: windows.load_texts(window)?, label, fold });
        }
    }
    Ok(dataset)
}

/// `rows` has the features of each turn of `dataset`, in order.
fn cross_validate(
    dataset: &[Conversation],
    rows: &[SparseRow],
    column_count: usize,
    penalty: f64,
) -> Auc {
    let mut remaining = rows;
    let conversations: Vec<_> = (dataset.iter())
        .filter_map(|conversation| {
            Some((conversation, remaining.split_off(..conversation.texts.len())?))
        })
        .collect();
    let evaluate_fold = |fold: usize| {
        let (test, train): (Vec<_>, Vec<_>) =
            conversations.iter().partition(|(conversation, _)| conversation.fold == fold);
        let (train_rows, labels): (Vec<&SparseRow>, Vec<bool>) = (train.into_iter())
            .flat_map(|(conversation, rows): (&Conversation, &[SparseRow])| {
                rows.iter().map(|row| (row, conversation.label))
            })
            .unzip();
        if !(labels.contains(&true) && labels.contains(&false)) {
            return None;
        }
        let model = LinearModel::fit_logistic(&train_rows, &labels, column_count, penalty);
        let (mut turn_scores, mut conversation_scores) = ([vec![], vec![]], [vec![], vec![]]);
        for (conversation, rows) in test {
            let scores: Vec<_> = rows.iter().map(|row| model.predict_row(row)).collect();
            conversation_scores[usize::from(conversation.label)].extend(compute_mean(&scores));
            turn_scores[usize::from(conversation.label)].extend(scores);
        }
        let compute_auc =
            |[negatives, positives]: [Vec<f64>; 2]| compute_auc(&positives, &negatives);
        compute_auc(turn_scores).zip(compute_auc(conversation_scores))
    };
    let (turn, conversation): (Vec<f64>, Vec<f64>) =
        (0..FOLDS).into_par_iter().filter_map(evaluate_fold).unzip();
    let summarize = |aucs: &[f64]| compute_mean(aucs).map(|auc| auc.max(1.0 - auc));
    Auc { turn: summarize(&turn), conversation: summarize(&conversation) }
}
