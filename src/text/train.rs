//! Lexica fitted to data: weights from labels, and topics from documents.

use foldhash::HashMap;
use rayon::prelude::*;

use super::lexicon::{INTERCEPT, Term};
use super::{Tokens, is_word};
use crate::error::{Result, bail};
use crate::interrupt;
use crate::stats::linear::{LinearModel, SparseRow};
use crate::stats::summary::compute_pearson;
use crate::stats::topics;

const FOLD_COUNT: usize = 5;
/// Tried in order, until the cross-validation loss stops decreasing.
const PENALTIES: [f64; 11] = [1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6];
const MAX_TOPIC_WORDS: usize = 10_000;
/// Smaller values of p(topic | word) are omitted, which keeps the lexicon sparse.
const MIN_TOPIC_PROBABILITY: f32 = 0.01;

/// The n-grams of one to `max_length` tokens, joined by spaces.
pub fn list_ngrams(tokens: &Tokens, max_length: usize) -> Vec<String> {
    let tokens: Vec<_> = tokens.iter().collect();
    (1..=max_length).flat_map(|n| tokens.windows(n).map(|ngram| ngram.join(" "))).collect()
}

/// Documents as counts of terms.
pub struct TermCounts {
    /// In descending order of document frequency.
    pub terms: Vec<String>,
    pub rows: Vec<SparseRow>,
}

impl TermCounts {
    /// Keeps up to `max_terms` terms, of those that pass `accepts_doc_freq`.
    pub fn new<S: AsRef<str>>(
        documents: &[Vec<S>],
        max_terms: usize,
        accepts_doc_freq: impl Fn(usize) -> bool,
    ) -> Self {
        let document_counts: Vec<HashMap<&str, f64>> = (documents.iter())
            .map(|document| {
                let mut counts = HashMap::default();
                document.iter().for_each(|term| *counts.entry(term.as_ref()).or_default() += 1.0);
                counts
            })
            .collect();
        let mut doc_freq: HashMap<&str, usize> = HashMap::default();
        document_counts
            .iter()
            .flat_map(HashMap::keys)
            .for_each(|term| *doc_freq.entry(term).or_default() += 1);
        let mut terms: Vec<_> =
            doc_freq.into_iter().filter(|&(_, count)| accepts_doc_freq(count)).collect();
        terms.sort_unstable_by_key(|&(term, count)| (std::cmp::Reverse(count), term));
        terms.truncate(max_terms);
        let columns: HashMap<&str, u32> = terms.iter().map(|&(term, _)| term).zip(0..).collect();
        let rows = document_counts.iter().map(|counts| {
            let mut row: SparseRow = (counts.iter())
                .filter_map(|(term, &count)| Some((*columns.get(term)?, count)))
                .collect();
            row.sort_unstable_by_key(|&(column, _)| column);
            row
        });
        Self {
            rows: rows.collect(),
            terms: terms.iter().map(|&(term, _)| term.to_owned()).collect(),
        }
    }
}

pub struct Example {
    pub tokens: Tokens,
    pub label: f64,
    /// From 0, without gaps. The examples of one group share a fold.
    pub group: usize,
}

pub struct RidgeTrainer {
    /// `None` chooses it by cross-validation.
    pub penalty: Option<f64>,
    pub max_phrase_length: usize,
    /// The minimum number of texts that must contain a term.
    pub min_doc_freq: usize,
}

pub struct FittedLexicon {
    pub terms: Vec<Term>,
    pub penalty: f64,
    /// Pearson's r of the labels and the out-of-fold predictions.
    pub correlation: Option<f64>,
}

impl RidgeTrainer {
    /// Fits weights to relative frequencies, so that the lexicon's score predicts the label.
    pub fn fit_lexicon(&self, examples: &[Example], category: &str) -> Result<FittedLexicon> {
        if examples.len() < 2 {
            bail!("a lexicon cannot be fitted to {} texts", examples.len());
        }
        if examples.iter().all(|example| example.group == 0) {
            bail!("every text has the same group_id, so none is left for cross-validation");
        }
        let list_terms = |example: &Example| list_ngrams(&example.tokens, self.max_phrase_length);
        let documents: Vec<_> = examples.iter().map(list_terms).collect();
        let TermCounts { terms, mut rows } =
            TermCounts::new(&documents, usize::MAX, |count| count >= self.min_doc_freq);
        for (row, example) in rows.iter_mut().zip(examples) {
            row.iter_mut().for_each(|(_, count)| *count /= example.tokens.len() as f64);
        }
        let labels: Vec<f64> = examples.iter().map(|example| example.label).collect();
        let get_fold = |index: usize| examples[index].group % FOLD_COUNT;
        let fit_without = |fold: usize, penalty: f64| {
            let (rows, labels): (Vec<_>, Vec<_>) = (0..rows.len())
                .filter(|&index| get_fold(index) != fold)
                .map(|index| (&rows[index], labels[index]))
                .unzip();
            LinearModel::fit_ridge(&rows, &labels, terms.len(), penalty)
        };
        let mut best = (f64::INFINITY, 1.0, None);
        for &penalty in self.penalty.as_ref().map_or(&PENALTIES[..], std::slice::from_ref) {
            interrupt::check()?;
            let models: Vec<_> =
                (0..FOLD_COUNT).into_par_iter().map(|fold| fit_without(fold, penalty)).collect();
            let predictions: Vec<_> = rows
                .iter()
                .enumerate()
                .map(|(index, row)| models[get_fold(index)].predict_row(row))
                .collect();
            let loss: f64 = predictions.iter().zip(&labels).map(|(x, y)| (x - y).powi(2)).sum();
            if loss >= best.0 {
                break;
            }
            best = (loss, penalty, compute_pearson(&predictions, &labels));
        }
        let (_, penalty, correlation) = best;
        let model = fit_without(FOLD_COUNT, penalty);
        let terms = (terms.iter().map(String::as_str).zip(model.iter_weights()))
            .filter(|&(term, _)| term != INTERCEPT)
            .chain([(INTERCEPT, model.get_intercept())])
            .map(|(term, weight)| Term {
                term: term.to_owned(),
                category: category.to_owned(),
                weight,
            });
        Ok(FittedLexicon { terms: terms.collect(), penalty, correlation })
    }
}

/// Fits topics, named from 0, in which a word's weight is p(topic | word).
pub fn fit_topics(documents: &[Tokens], topic_count: usize, seed: u64) -> Result<Vec<Term>> {
    let words: Vec<Vec<&str>> =
        documents.iter().map(|text| text.iter().filter(|token| is_word(token)).collect()).collect();
    // Words in most documents, or in only one, do not indicate a topic. A corpus of under 10
    // documents has too few other words to exclude them.
    let doc_freq_range = if words.len() < 10 { 1..=words.len() } else { 2..=words.len() / 2 };
    let mut counts =
        TermCounts::new(&words, MAX_TOPIC_WORDS, |doc_freq| doc_freq_range.contains(&doc_freq));
    if counts.terms.is_empty() {
        counts = TermCounts::new(&words, MAX_TOPIC_WORDS, |_| true);
    }
    if counts.terms.is_empty() {
        bail!("there are no words to fit topics to");
    }
    let probabilities = topics::fit_lda(&counts.rows, counts.terms.len(), topic_count, seed)?;
    let retained = probabilities.indexed_iter().filter(|&((word, _), &probability)| {
        // The first word keeps every topic, so that vectors have all their elements.
        probability >= MIN_TOPIC_PROBABILITY || word == 0
    });
    let terms = retained.map(|((word, topic), &probability)| Term {
        term: counts.terms[word].clone(),
        category: topic.to_string(),
        weight: f64::from(probability),
    });
    Ok(terms.collect())
}
