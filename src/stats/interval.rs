//! Confidence intervals of a mean.
//!
//! Scores and rates lie on a bounded scale, and are often all equal, where Student's interval has
//! zero width. [`BoundedSample`] uses Gaffke's bound instead: for the upper limit, add one
//! observation at the maximum of the scale, give the observations uniform Dirichlet weights, and
//! take a quantile of their weighted mean. That distribution is approximated by the beta
//! distribution with the same range, mean and variance. For binary data this is exactly the
//! Clopper-Pearson interval.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::beta::checked_beta_reg;

use super::summary::{compute_mean, compute_stddev};

/// The probability in each tail of a two-sided 95% interval.
const TAIL_95: f64 = 0.025;

/// The minimum and the maximum that a value can have.
pub type Scale = [f64; 2];
pub const UNIT_SCALE: Scale = [0.0, 1.0];

/// The moments of independent observations on a bounded scale.
#[derive(Clone, Copy)]
pub struct BoundedSample {
    /// Change it to predict the interval of a larger sample of the same distribution.
    pub count: usize,
    pub mean: f64,
    /// With `count` as the denominator.
    variance: f64,
    observed_range: [f64; 2],
    scale: Scale,
}

impl BoundedSample {
    /// `None` for no values. `scale` is extended to include any value outside it.
    pub fn new(values: &[f64], scale: Scale) -> Option<Self> {
        let (count, mean) = (values.len(), compute_mean(values)?);
        let variance = values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count as f64;
        let [min, max] = values.iter().fold([mean; 2], |[min, max], &x| [x.min(min), x.max(max)]);
        let scale = [scale[0].min(min), scale[1].max(max)];
        Some(Self { count, mean, variance, observed_range: [min, max], scale })
    }

    /// The lower and the upper limit. Each is wrong with a probability of at most about `tail`.
    pub fn compute_interval(&self, tail: f64) -> [f64; 2] {
        [0, 1].map(|side| self.compute_limit(self.scale[side], self.observed_range[1 - side], tail))
    }

    /// The limit towards `scale_end`. `origin` is the observation that is farthest from that end.
    fn compute_limit(&self, scale_end: f64, origin: f64, tail: f64) -> f64 {
        let (width, count) = (scale_end - origin, self.count as f64);
        if width.abs() < 1e-9 {
            return scale_end;
        }
        // In units in which `origin` is 0 and `scale_end` is 1, with the added observation.
        let sample_mean = (self.mean - origin) / width;
        let sample_square = self.variance / width.powi(2) + sample_mean.powi(2);
        let [mean, square] =
            [sample_mean, sample_square].map(|x| (count * x + 1.0) / (count + 1.0));
        let variance = (square - mean * mean) / (count + 2.0);
        let concentration = mean * (1.0 - mean) / variance - 1.0;
        let (a, b) = (mean * concentration, (1.0 - mean) * concentration);
        origin
            + width
                * bisect_interval([0.0, 1.0], |x| {
                    checked_beta_reg(a, b, x).is_ok_and(|p| p < 1.0 - tail)
                })
    }
}

/// The 95% interval of the mean: by [`BoundedSample`] or, with no `scale`, by
/// [`compute_margin_of_error`].
pub fn compute_mean_interval(values: &[f64], scale: Option<Scale>) -> Option<[f64; 2]> {
    match scale {
        Some(scale) => Some(BoundedSample::new(values, scale)?.compute_interval(TAIL_95)),
        None => compute_mean(values)
            .zip(compute_margin_of_error(values))
            .map(|(x, error)| [x - error, x + error]),
    }
}

/// Half the width of the 95% interval of the mean, by Student's t. `None` unless the values vary.
pub fn compute_margin_of_error(values: &[f64]) -> Option<f64> {
    // Equal differences of floating-point means can vary by their rounding error.
    let rounding_error = 1e-12 * compute_mean(values)?.abs();
    let deviation = compute_stddev(values).filter(|&deviation| deviation > rounding_error)?;
    Some(compute_critical_t(values.len() - 1)? * deviation / (values.len() as f64).sqrt())
}

/// The value that Student's t exceeds with probability [`TAIL_95`].
pub fn compute_critical_t(degrees_of_freedom: usize) -> Option<f64> {
    // Above this the value changes only in its sixth digit.
    let distribution = StudentsT::new(0.0, 1.0, degrees_of_freedom.min(100_000) as f64).ok()?;
    // `inverse_cdf` is imprecise for large degrees of freedom. The largest value is 12.71.
    Some(bisect_interval([0.0, 13.0], |t| distribution.sf(t) > TAIL_95))
}

/// The point in a range at which `is_below` changes from true to false.
pub fn bisect_interval([mut low, mut high]: [f64; 2], is_below: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..44 {
        let middle = (low + high) / 2.0;
        *(if is_below(middle) { &mut low } else { &mut high }) = middle;
    }
    (low + high) / 2.0
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn critical_values_match_the_t_table() {
        for (degrees_of_freedom, t) in
            [(1, 12.706), (2, 4.303), (3, 3.182), (10, 2.228), (1_000_000, 1.960)]
        {
            assert!(
                (compute_critical_t(degrees_of_freedom).unwrap() - t).abs() < 5e-4,
                "{degrees_of_freedom}"
            );
        }
    }

    #[test]
    fn equal_values_have_an_interval_of_positive_width() {
        // Two draws miss a fraction of 1 - sqrt(0.025) = 0.8419 of a population 2.5% of the time.
        let [low, high] = compute_mean_interval(&[4.0, 4.0], Some([1.0, 5.0])).unwrap();
        assert!((low - (4.0 - 3.0 * 0.8419)).abs() < 1e-3 && (high - 4.8419).abs() < 1e-3);
        assert_eq!(compute_mean_interval(&[0.1 + 0.2, 0.3, 0.3], None), None);
    }

    #[test]
    fn intervals_cover_the_mean_of_skewed_and_nearly_constant_scores() {
        const SIMULATION_COUNT: usize = 1000;
        // The probabilities of the scores 1 to 5.
        let distributions = [
            [0.2; 5],
            [0.5, 0.0, 0.0, 0.0, 0.5],
            [0.05, 0.0, 0.0, 0.0, 0.95],
            [0.02, 0.0, 0.0, 0.96, 0.02],
            [0.05, 0.05, 0.1, 0.3, 0.5],
        ];
        let mut rng = crate::stats::create_rng(0, "coverage");
        for probabilities in distributions {
            let expected: f64 = (1..).zip(probabilities).map(|(x, p)| f64::from(x) * p).sum();
            let scores = rand::distr::weighted::WeightedIndex::new(probabilities).unwrap();
            for count in [2, 6, 30, 200] {
                let is_covered = |_: &usize| {
                    let values =
                        Vec::from_iter((0..count).map(|_| 1.0 + rng.sample(&scores) as f64));
                    let [low, high] = compute_mean_interval(&values, Some([1.0, 5.0])).unwrap();
                    low < high && (low..=high).contains(&expected)
                };
                let covered_count = (0..SIMULATION_COUNT).filter(is_covered).count();
                println!("{probabilities:?}, {count} users: {covered_count} covered");
                // 950, less two standard errors of the simulation.
                assert!(covered_count >= 936, "{probabilities:?}, {count}: {covered_count}");
            }
        }
    }
}
