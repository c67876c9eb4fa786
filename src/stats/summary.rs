//! Summaries of one or two samples. Each is `None` where it is not defined.

/// The sum of `term` over the pairs, in eight independent accumulators so that it vectorises.
pub fn sum_pairs<T: Copy>(a: &[T], b: &[T], term: impl Fn(T, T) -> f64) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_remainder), (b, b_remainder)) =
        (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(a[lane], b[lane]));
    }
    lanes.into_iter().chain(a_remainder.iter().zip(b_remainder).map(|(&x, &y)| term(x, y))).sum()
}

pub fn compute_mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample covariance, with n - 1 as the denominator.
pub fn compute_covariance(a: &[f64], b: &[f64]) -> Option<f64> {
    // Subtracting the first value makes a constant sample give exactly 0.
    let create_centering = |values: &[f64]| {
        let first = *values.first()?;
        let mean = sum_pairs(values, values, |x, _| x - first) / values.len() as f64;
        Some(move |x: f64| x - first - mean)
    };
    let (center_a, center_b) = (create_centering(a)?, create_centering(b)?);
    compute_ratio(sum_pairs(a, b, |x, y| center_a(x) * center_b(y)), a.len() as f64 - 1.0)
}

pub fn compute_stddev(values: &[f64]) -> Option<f64> {
    compute_covariance(values, values).map(f64::sqrt)
}

pub fn compute_pearson(a: &[f64], b: &[f64]) -> Option<f64> {
    compute_ratio(compute_covariance(a, b)?, compute_stddev(a)? * compute_stddev(b)?)
        .map(|r| r.clamp(-1.0, 1.0))
}

pub fn compute_ratio(numerator: f64, denominator: f64) -> Option<f64> {
    Some(numerator / denominator).filter(|ratio| ratio.is_finite())
}

pub fn to_sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// The rank of `value` among `sorted`, from 1. Equal values share the mean of their ranks.
pub fn compute_rank(sorted: &[f64], value: f64) -> f64 {
    let below_count = sorted.partition_point(|&other| other < value);
    (below_count + sorted.partition_point(|&other| other <= value) + 1) as f64 / 2.0
}

/// Replaces each value with its [`compute_rank`]. Zeros, which most rates of a term are, need no sort.
pub fn replace_with_ranks(values: &mut [f64]) {
    let mut nonzero = Vec::from_iter(values.iter().copied().zip(0..).filter(|&(x, _)| x != 0.0));
    nonzero.sort_unstable_by(|a: &(f64, usize), b| a.0.total_cmp(&b.0));
    let zero_count = values.len() - nonzero.len();
    let negative_count = nonzero.partition_point(|&(value, _)| value < 0.0);
    values.fill(negative_count as f64 + (zero_count + 1) as f64 / 2.0);
    let mut ranked_count = 0;
    for ties in nonzero.chunk_by(|a, b| a.0 == b.0) {
        let below_count = ranked_count + if ties[0].0 > 0.0 { zero_count } else { 0 };
        let rank = below_count as f64 + (ties.len() + 1) as f64 / 2.0;
        ties.iter().for_each(|&(_, index)| values[index] = rank);
        ranked_count += ties.len();
    }
}

/// Interpolates linearly, as NumPy does. `probability` is within 0..1.
pub fn compute_quantile(sorted: &[f64], probability: f64) -> Option<f64> {
    let position = sorted.len().checked_sub(1)? as f64 * probability;
    let (low, high) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    Some(if low == high { low } else { low + (high - low) * position.fract() })
}

/// Calls `visit` with the absolute difference of the two empirical distribution functions and the
/// width of the interval on which it is constant.
fn for_each_cdf_difference(a: &[f64], b: &[f64], mut visit: impl FnMut(f64, f64)) -> Option<()> {
    let (a, b, pooled) = (to_sorted(a), to_sorted(b), to_sorted(&[a, b].concat()));
    let compute_cdf = |values: &[f64], x| {
        compute_ratio(values.partition_point(|v| *v <= x) as f64, values.len() as f64)
    };
    for pair in pooled.windows(2) {
        visit((compute_cdf(&a, pair[0])? - compute_cdf(&b, pair[0])?).abs(), pair[1] - pair[0]);
    }
    (!pooled.is_empty()).then_some(())
}

pub fn compute_wasserstein_distance(a: &[f64], b: &[f64]) -> Option<f64> {
    let mut area = 0.0;
    for_each_cdf_difference(a, b, |difference, width| area += difference * width)?;
    Some(area)
}

pub fn compute_ks_statistic(a: &[f64], b: &[f64]) -> Option<f64> {
    let mut max_difference = 0.0;
    for_each_cdf_difference(a, b, |difference, _| max_difference = difference.max(max_difference))?;
    Some(max_difference)
}

/// The area under the ROC curve: how often a positive outscores a negative, ties counting half.
pub fn compute_auc(positives: &[f64], negatives: &[f64]) -> Option<f64> {
    let negatives = to_sorted(negatives);
    let doubled_win_count: usize = (positives.iter())
        .map(|p| negatives.partition_point(|n| n < p) + negatives.partition_point(|n| n <= p))
        .sum();
    compute_ratio(doubled_win_count as f64, 2.0 * positives.len() as f64 * negatives.len() as f64)
}

/// The two-sided p-value of a standard normal score.
pub fn compute_normal_p_value(z: f64) -> f64 {
    statrs::function::erf::erfc(z.abs() / std::f64::consts::SQRT_2)
}

/// The positive standard normal score that has the two-sided p-value `p`.
pub fn compute_normal_score(p: f64) -> f64 {
    std::f64::consts::SQRT_2 * statrs::function::erf::erfc_inv(p.max(f64::MIN_POSITIVE))
}

/// Benjamini and Hochberg's adjusted p-values, in the order given.
pub fn adjust_p_values(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut adjusted = vec![1.0; p_values.len()];
    let mut running_min = 1.0;
    for (rank, &index) in order.iter().enumerate().rev() {
        running_min =
            (p_values[index] * p_values.len() as f64 / (rank + 1) as f64).min(running_min);
        adjusted[index] = running_min;
    }
    adjusted
}
