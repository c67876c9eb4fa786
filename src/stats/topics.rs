//! A topic model: latent Dirichlet allocation, fitted by expectation-maximisation.

use ndarray::{Array1, Array2, Axis};
use rand::Rng;
use rayon::prelude::*;

use super::linear::SparseRow;
use crate::error::Result;
use crate::interrupt;

const ITERATION_COUNT: usize = 60;
const DOCUMENT_PRIOR: f32 = 0.1;
const WORD_PRIOR: f32 = 0.01;
/// Independent of the core count, so that rounding is identical on every machine.
const CHUNK_COUNT: usize = 8;

/// Fits topics to `documents` of word counts. Returns p(topic | word), with one row per word.
pub fn fit_lda(
    documents: &[SparseRow],
    word_count: usize,
    topic_count: usize,
    seed: u64,
) -> Result<Array2<f32>> {
    let mut rng = super::create_rng(seed, "topics");
    let mut counts =
        Array2::from_shape_simple_fn((word_count, topic_count), || rng.random_range(0.5..1.5));
    let mut mixtures = vec![Array1::<f32>::ones(topic_count); documents.len()];
    let chunk_size = documents.len().div_ceil(CHUNK_COUNT).max(1);
    for _ in 0..ITERATION_COUNT {
        interrupt::check()?;
        let smoothed = &counts + WORD_PRIOR;
        let word_given_topic = &smoothed / &smoothed.sum_axis(Axis(0));
        let chunk_counts: Vec<_> = (documents
            .par_chunks(chunk_size)
            .zip(mixtures.par_chunks_mut(chunk_size)))
        .map(|(documents, mixtures)| run_expectation_step(documents, mixtures, &word_given_topic))
        .collect();
        counts.fill(0.0);
        chunk_counts.iter().for_each(|chunk| counts += chunk);
    }
    let totals = counts.sum_axis(Axis(1)).mapv(|total| total.max(f32::MIN_POSITIVE));
    Ok(counts / totals.insert_axis(Axis(1)))
}

/// Updates `mixtures`, and returns the expected count of each word in each topic.
fn run_expectation_step(
    documents: &[SparseRow],
    mixtures: &mut [Array1<f32>],
    word_given_topic: &Array2<f32>,
) -> Array2<f32> {
    let mut counts = Array2::zeros(word_given_topic.raw_dim());
    for (document, mixture) in documents.iter().zip(mixtures) {
        let mut weighted_likelihood = Array1::zeros(mixture.len());
        for &(word, count) in document {
            let likelihood = word_given_topic.row(word as usize);
            let scale = count as f32 / likelihood.dot(mixture);
            weighted_likelihood.scaled_add(scale, &likelihood);
            counts.row_mut(word as usize).scaled_add(scale, mixture);
        }
        *mixture = weighted_likelihood * &*mixture + DOCUMENT_PRIOR;
    }
    counts * word_given_topic
}
