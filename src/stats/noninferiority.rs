//! Tests of whether a candidate is worse than a baseline. Every input is a user's difference,
//! candidate minus baseline, as a fraction of the scale: from -1 to 1, and higher is better.

use super::correlation::compute_p_value;
use super::interval::{BoundedSample, bisect_interval};
use super::summary::{compute_mean, compute_stddev};

/// The error probability of each one-sided limit, and of all group tests of one measure together.
const SIGNIFICANCE_LEVEL: f64 = 0.05;
/// For a group's own t test, which guards against a group that is noisier than the others.
const GROUP_SIGNIFICANCE_LEVEL: f64 = 0.01;
const MAX_PREDICTED_USERS: usize = 100_000;

/// Ordered by severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Pass,
    Inconclusive,
    Regression,
}

pub struct NonInferiorityTest {
    sample: BoundedSample,
    margin: f64,
}

impl NonInferiorityTest {
    /// `None` for no differences.
    pub fn new(differences: &[f64], margin: f64) -> Option<Self> {
        Some(Self { sample: BoundedSample::new(differences, [-1.0, 1.0])?, margin })
    }

    /// The one-sided 95% limits of the mean difference.
    pub fn compute_limits(&self) -> [f64; 2] {
        self.sample.compute_interval(SIGNIFICANCE_LEVEL)
    }

    pub fn compute_verdict(&self) -> Verdict {
        match self.compute_limits() {
            [low, _] if low > -self.margin => Verdict::Pass,
            [_, high] if high < 0.0 && self.sample.mean <= -self.margin => Verdict::Regression,
            _ => Verdict::Inconclusive,
        }
    }

    /// The number of users at which differences like these would be conclusive. `None` if the mean
    /// is so near the margin that no practical number is enough.
    pub fn predict_user_count(&self) -> Option<usize> {
        let is_inconclusive = |count: f64| {
            let mut sample = self.sample;
            sample.count = count.round() as usize;
            Self { sample, ..*self }.compute_verdict() == Verdict::Inconclusive
        };
        let range = [self.sample.count as f64, MAX_PREDICTED_USERS as f64];
        (!is_inconclusive(range[1]))
            .then(|| bisect_interval(range, is_inconclusive).ceil() as usize)
    }
}

/// For each group, such as a scenario, whether its mean fell by more than `margin` and by more than
/// noise explains, with Bonferroni's correction for the number of groups.
///
/// A group has too few users to estimate the noise, so all groups estimate it: if nothing changed,
/// each difference is as likely as its negation.
pub fn find_regressed_groups(groups: &[Vec<f64>], margin: f64) -> Vec<bool> {
    let noise = groups.concat();
    let has_regressed = |differences: &Vec<f64>| {
        let (count, decrease) = (differences.len(), -compute_mean(differences)?);
        // Student's t as a correlation, for which the p-value is two-sided.
        let squared_error = compute_stddev(differences)?.powi(2) / count as f64;
        let r = decrease / (decrease * decrease + (count - 1) as f64 * squared_error).sqrt();
        Some(
            decrease > margin
                && compute_p_value(r.min(1.0), count as f64 + 1.0)?
                    < 2.0 * GROUP_SIGNIFICANCE_LEVEL
                && bound_tail_probability(&noise, count, decrease) * (groups.len() as f64)
                    < SIGNIFICANCE_LEVEL,
        )
    };
    groups.iter().map(|group| has_regressed(group) == Some(true)).collect()
}

/// Chernoff's bound on the probability that the mean of `count` draws from `noise`, each with a
/// random sign, reaches `threshold`. Unlike a normal tail, it holds for rare, large differences.
fn bound_tail_probability(noise: &[f64], count: usize, threshold: f64) -> f64 {
    let sum = |term: &dyn Fn(f64) -> f64| noise.iter().map(|&x| term(x)).sum::<f64>();
    let sum_cosh = |tilt: f64| sum(&|x| (tilt * x).cosh());
    let is_below = |tilt: f64| sum(&|x| x * (tilt * x).sinh()) < threshold * sum_cosh(tilt);
    let tilt = bisect_interval([0.0, 200.0], is_below);
    let log_generating_function = (sum_cosh(tilt) / noise.len() as f64).ln();
    (count as f64 * (log_generating_function - tilt * threshold)).exp()
}

#[cfg(test)]
mod tests;
