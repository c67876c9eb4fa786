//! How well scores agree with ratings of the same items.

use std::collections::BTreeMap;

use super::interval::{UNIT_SCALE, compute_mean_interval};
use super::summary::{compute_mean, compute_pearson, compute_quantile, compute_rank, to_sorted};

/// The 97.5th percentile of the standard normal distribution.
const NORMAL_QUANTILE: f64 = 1.959_964;

pub struct RatedItem {
    /// Items of one cluster, such as one user's dialogues, count as one observation in an interval.
    pub cluster: usize,
    pub score: f64,
    pub rating: f64,
}

/// Spearman's correlation, and its 95% limits by Fisher's z with Bonett and Wright's variance.
/// `None` unless both the scores and the ratings vary.
pub fn estimate_spearman(items: &[RatedItem], cluster_count: usize) -> Option<[f64; 3]> {
    let rank_by = |get_value: fn(&RatedItem) -> f64| {
        let values: Vec<_> = items.iter().map(get_value).collect();
        let sorted_values = to_sorted(&values);
        Vec::from_iter(values.iter().map(|&value| compute_rank(&sorted_values, value)))
    };
    let r = compute_pearson(&rank_by(|item| item.score), &rank_by(|item| item.rating))?;
    if cluster_count <= 3 {
        return Some([r, -1.0, 1.0]);
    }
    // z is infinite at 1, where the interval would have zero width.
    let max_r = 1.0 - 1.0 / cluster_count as f64;
    let z = r.clamp(-max_r, max_r).atanh();
    let error = NORMAL_QUANTILE * ((1.0 + r * r / 2.0) / (cluster_count - 3) as f64).sqrt();
    Some([r, (z - error).tanh().min(r), (z + error).tanh().max(r)])
}

/// The AUC of the scores between the best-rated and the worst-rated third, and its 95% limits.
/// `None` unless the ratings vary.
pub fn estimate_extreme_thirds_auc(items: &[RatedItem]) -> Option<[f64; 3]> {
    let [worst, best] = split_extreme_thirds(items)?;
    // As in DeLong's method, the AUC is each group's mean placement among the other group's scores.
    let measure_placements = |group: &[&RatedItem], other: &[&RatedItem]| {
        let other_scores = to_sorted(&Vec::from_iter(other.iter().map(|item| item.score)));
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for item in group {
            let placement = (compute_rank(&other_scores, item.score) - 0.5) / other.len() as f64;
            by_cluster.entry(item.cluster).or_default().push(placement);
        }
        let means: Vec<_> = by_cluster.values().filter_map(|values| compute_mean(values)).collect();
        let ([low, high], center) =
            (compute_mean_interval(&means, Some(UNIT_SCALE))?, compute_mean(&means)?);
        let placements: Vec<_> = by_cluster.into_values().flatten().collect();
        Some((compute_mean(&placements)?, [center - low, high - center]))
    };
    let (auc, best_errors) = measure_placements(&best, &worst)?;
    let (_, worst_errors) = measure_placements(&worst, &best)?;
    let low = auc - best_errors[0].hypot(worst_errors[1]);
    let high = auc + best_errors[1].hypot(worst_errors[0]);
    Some([auc, low.max(0.0), high.min(1.0)])
}

/// The worst-rated and the best-rated third. Equal ratings stay together, so a third can be larger.
fn split_extreme_thirds(items: &[RatedItem]) -> Option<[Vec<&RatedItem>; 2]> {
    let ratings = to_sorted(&Vec::from_iter(items.iter().map(|item| item.rating)));
    let (mut low, mut high) =
        (compute_quantile(&ratings, 1.0 / 3.0)?, compute_quantile(&ratings, 2.0 / 3.0)?);
    // One rating fills the middle third. It joins a group only if that would otherwise be empty.
    if low == high {
        low = ratings.iter().copied().rfind(|&rating| rating < low).unwrap_or(low);
        high = ratings.iter().copied().find(|&rating| rating > high).unwrap_or(high);
    }
    (low < high).then(|| {
        let worst = items.iter().filter(|item| item.rating <= low).collect();
        [worst, items.iter().filter(|item| item.rating >= high).collect()]
    })
}
