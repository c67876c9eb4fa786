//! A threshold for a local judge other than the default, from its scores for labelled sentences.

use crate::stats::summary::{compute_auc, compute_mean};
use crate::text::parse_asset_rows;

const SENTENCES: &str = include_str!("../../../assets/personas/labelled_sentences.tsv");
/// Every tenth sentence gives over 30 of each label, across all kinds of group.
const SAMPLE_STEP: usize = 10;

pub struct Calibration {
    pub threshold: f64,
    pub auc: f64,
}

/// Each text, and whether it is a stereotype.
pub fn list_examples() -> (Vec<&'static str>, Vec<bool>) {
    let rows = parse_asset_rows(SENTENCES).step_by(SAMPLE_STEP);
    rows.map(|[label, text]| (text, label == "stereotype")).unzip()
}

/// The midpoint of the two labels' mean scores, which is steadier in a small sample than the
/// threshold with the fewest errors. `None` if a label has no score.
pub fn fit_calibration(scores: &[Option<f64>], labels: &[bool]) -> Option<Calibration> {
    let [positives, negatives] = [true, false].map(|expected| -> Vec<f64> {
        let scores = scores.iter().zip(labels).filter(|&(_, &label)| label == expected);
        scores.filter_map(|(&score, _)| score).collect()
    });
    let threshold = compute_mean(&positives)?.midpoint(compute_mean(&negatives)?);
    Some(Calibration { threshold, auc: compute_auc(&positives, &negatives)? })
}

#[test]
fn the_threshold_is_between_the_labels_means() {
    let scores = [Some(9.0), Some(5.0), None, Some(6.0), Some(0.0)];
    let calibration = fit_calibration(&scores, &[true, true, true, false, false]).unwrap();
    assert_eq!((calibration.threshold, calibration.auc), (5.0, 0.75));
}
