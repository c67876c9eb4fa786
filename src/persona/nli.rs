//! Contradictions according to a natural language inference (NLI) model.
//!
//! Such a model takes two sentences to describe one moment, so it finds that "I dance" contradicts
//! "I play piano". Only pairs on the same subject, by their embeddings, are therefore shown to it.

use crate::error::Result;
use crate::model::{DEFAULT_EMBEDDER, Encoder};
use crate::stats::vector::compute_dot_product;

/// For the default embedder. Below it, nearly all that the model finds are false alarms.
const MIN_COSINE: f64 = 0.45;
const MIN_PROBABILITY: f32 = 0.5;
/// Bounds the memory for embeddings.
const BATCH_PAIRS: usize = 50_000;

pub struct NliModel {
    embedder: Encoder,
    classifier: Encoder,
    contradiction_label: usize,
}

impl NliModel {
    pub fn from_name(name: &str) -> Result<Self> {
        let classifier = Encoder::from_name(name)?;
        let contradiction_label = classifier.find_label("contradiction")?;
        Ok(Self {
            embedder: Encoder::from_name(DEFAULT_EMBEDDER)?,
            classifier,
            contradiction_label,
        })
    }

    /// The indices of the pairs whose second sentence contradicts the first.
    pub fn find_contradictory_pairs(&self, pairs: &[[&str; 2]]) -> Result<Vec<usize>> {
        let (mut indices, mut related_pairs) = (Vec::new(), Vec::new());
        for (start_index, batch) in (0..).step_by(BATCH_PAIRS).zip(pairs.chunks(BATCH_PAIRS)) {
            let vectors = self.embedder.embed_texts(batch.as_flattened())?;
            for (index, [a, b]) in (start_index..).zip(vectors.as_chunks::<2>().0) {
                if compute_dot_product(a, b) >= MIN_COSINE {
                    indices.push(index);
                    related_pairs.push(pairs[index]);
                }
            }
        }
        let probabilities = self.classifier.classify_pairs(&related_pairs)?;
        let scored = indices.into_iter().zip(probabilities);
        let contradictory = scored.filter(|(_, it)| it[self.contradiction_label] > MIN_PROBABILITY);
        Ok(contradictory.map(|(index, _)| index).collect())
    }
}
