//! Tf-idf vectors, as scikit-learn computes them by default: smoothed idf and unit length.

use foldhash::HashMap;

use super::train::TermCounts;
use crate::stats::linear::SparseRow;

/// A term in fewer documents has no column.
const MIN_DOC_FREQ: usize = 2;

pub struct TfIdf {
    columns: HashMap<String, u32>,
    idf: Vec<f64>,
}

impl TfIdf {
    /// Also returns the vector of each of `documents`.
    pub fn fit_transform<S: AsRef<str>>(documents: &[Vec<S>]) -> (Self, Vec<SparseRow>) {
        let TermCounts { terms, rows } =
            TermCounts::new(documents, usize::MAX, |doc_freq| doc_freq >= MIN_DOC_FREQ);
        let mut doc_freq = vec![0.0; terms.len()];
        rows.iter().flatten().for_each(|&(column, _)| doc_freq[column as usize] += 1.0);
        let compute_idf = |count: f64| 1.0 + ((1.0 + rows.len() as f64) / (1.0 + count)).ln();
        let idf = doc_freq.into_iter().map(compute_idf).collect();
        let model = Self { columns: terms.into_iter().zip(0..).collect(), idf };
        let rows = rows.into_iter().map(|counts| model.apply_idf(counts)).collect();
        (model, rows)
    }

    pub fn count_columns(&self) -> usize {
        self.idf.len()
    }

    pub fn transform_document(&self, document: &[String]) -> SparseRow {
        let mut columns: Vec<u32> =
            document.iter().filter_map(|term| self.columns.get(term).copied()).collect();
        columns.sort_unstable();
        let runs = columns.chunk_by(|a, b| a == b);
        self.apply_idf(runs.map(|run| (run[0], run.len() as f64)).collect())
    }

    fn apply_idf(&self, mut row: SparseRow) -> SparseRow {
        row.iter_mut().for_each(|(column, count)| *count *= self.idf[*column as usize]);
        let norm = row.iter().map(|(_, weight)| weight * weight).sum::<f64>().sqrt();
        row.iter_mut().for_each(|(_, weight)| *weight /= norm);
        row
    }
}
