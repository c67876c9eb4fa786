//! The tail of a weighted sum of independent draws from one sample, without drawing.
//!
//! The saddlepoint approximation keeps its relative accuracy far into the tail of a skewed sum,
//! where the normal approximation is wrong by orders of magnitude and resampling would need
//! millions of draws.

use std::sync::OnceLock;

use super::summary::{compute_normal_p_value, to_sorted};

/// Grid nodes on each side of zero. Node `i` is at `g / (1 - |g|)`, where `g = i / NODE_COUNT`.
const NODE_COUNT: usize = 1024;
const MAX_ITERATIONS: usize = 60;
/// Of the saddlepoint equation, in standard deviations of the tilted sum.
const TOLERANCE: f64 = 1e-4;

/// A cumulant generating function at one point, and its first two derivatives.
type Cumulants = [f64; 3];

/// The distribution of one draw from a sample with mean 0 and variance 1.
pub struct EmpiricalDistribution {
    /// Each distinct value in ascending order, with its probability.
    atoms: Vec<(f64, f64)>,
    /// Each node's position and cumulants, computed on first use.
    nodes: Vec<OnceLock<(f64, Cumulants)>>,
}

impl EmpiricalDistribution {
    /// `values` must not be empty.
    pub fn new(values: &[f64]) -> Self {
        let sorted = to_sorted(values);
        let runs = sorted.chunk_by(|a, b| a == b);
        Self {
            atoms: runs.map(|run| (run[0], run.len() as f64 / values.len() as f64)).collect(),
            nodes: (1..2 * NODE_COUNT).map(|_| OnceLock::new()).collect(),
        }
    }

    /// The probability that the sum of `weights[i] * draw[i]` is at least as far from 0 as
    /// `threshold`, on the same side. `weights` has norm 1. `design_effect` is 1 for independent
    /// draws, and 2 if they are pairs of equal terms.
    pub fn compute_tail(&self, weights: &[f64], threshold: f64, design_effect: f64) -> f64 {
        let (sign, threshold) = (threshold.signum(), threshold.abs());
        let sum_cumulants = |tilt: f64| {
            weights.iter().fold([0.0; 3], |sums, weight| {
                let weight = sign * weight;
                let [value, slope, curvature] = self.interpolate_cumulants(tilt * weight);
                [sums[0] + value, sums[1] + weight * slope, sums[2] + weight * weight * curvature]
            })
        };
        // Newton's method for slope = threshold, with bisection where it leaves the bracket.
        let (mut tilt, mut low, mut high) = (threshold, 0.0, f64::INFINITY);
        let [mut value, mut slope, mut curvature] = sum_cumulants(tilt);
        for _ in 0..MAX_ITERATIONS {
            if (slope - threshold).abs() <= TOLERANCE * curvature.sqrt() + 1e-12 {
                break;
            }
            *(if slope < threshold { &mut low } else { &mut high }) = tilt;
            let (next, limit) = (tilt + (threshold - slope) / curvature, high.min(4.0 * tilt));
            tilt = if low < next && next < limit { next } else { (low + limit) / 2.0 };
            [value, slope, curvature] = sum_cumulants(tilt);
        }
        // Barndorff-Nielsen's formula. It diverges at the largest possible sum, where Chernoff's
        // bound is exact.
        let exponent = (tilt * threshold - value).max(0.0) / design_effect;
        let root = (2.0 * exponent).sqrt();
        let z = root + (tilt * (curvature / design_effect).sqrt() / root).ln() / root;
        let tail = if z > 0.0 && z.is_finite() { compute_normal_p_value(z) / 2.0 } else { 1.0 };
        tail.min((-exponent).exp())
    }

    /// By Taylor's formula at the nearest node.
    fn interpolate_cumulants(&self, tilt: f64) -> Cumulants {
        let center = (NODE_COUNT - 1) as f64;
        let offset = NODE_COUNT as f64 * tilt / (1.0 + tilt.abs());
        let index = ((center + offset + 0.5) as usize).min(self.nodes.len() - 1);
        let &(position, [value, slope, curvature]) = self.nodes[index].get_or_init(|| {
            let offset = index as f64 - center;
            let position = offset / (NODE_COUNT as f64 - offset.abs());
            let [value, slope, curvature] = self.compute_cumulants(position);
            // Beyond the last node the function is continued as a line.
            (position, [value, slope, if offset.abs() == center { 0.0 } else { curvature }])
        });
        let step = tilt - position;
        [value + step * (slope + step * curvature / 2.0), slope + step * curvature, curvature]
    }

    fn compute_cumulants(&self, tilt: f64) -> Cumulants {
        // Relative to the extreme value, no exponential overflows.
        let extreme = self.atoms[if tilt < 0.0 { 0 } else { self.atoms.len() - 1 }].0;
        let [total, first, second] = self.atoms.iter().fold([0.0; 3], |sums, (value, share)| {
            let distance = value - extreme;
            let weight = share * (tilt * distance).exp();
            [sums[0] + weight, sums[1] + weight * distance, sums[2] + weight * distance * distance]
        });
        let mean = first / total;
        [tilt * extreme + total.ln(), extreme + mean, (second / total - mean * mean).max(0.0)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_match_the_enumeration_of_all_draws() {
        // One draw in five is 2, and the others are -0.5.
        let distribution = EmpiricalDistribution::new(&[2.0, -0.5, -0.5, -0.5, -0.5]);
        let weights =
            Vec::from_iter((1..=16).map(|index| f64::from(index).sqrt() / 136_f64.sqrt()));
        let outcomes = Vec::from_iter((0..1_u32 << 16).map(|bits| {
            let get_draw = |index: usize| if bits >> index & 1 == 1 { 2.0 } else { -0.5 };
            let sum: f64 = (0..16).map(|index| weights[index] * get_draw(index)).sum();
            (sum, 0.25_f64.powi(bits.count_ones() as i32) * 0.8_f64.powi(16))
        }));
        for threshold in [2.0, 3.0, 4.0, 5.0] {
            let tail = outcomes.iter().filter(|(sum, _)| *sum >= threshold);
            let expected: f64 = tail.map(|(_, probability)| probability).sum();
            let ratio = distribution.compute_tail(&weights, threshold, 1.0) / expected;
            assert!((0.9..1.1).contains(&ratio), "{threshold}: {ratio}");
        }
    }

    #[test]
    fn the_largest_possible_sum_has_its_exact_probability() {
        let tail = EmpiricalDistribution::new(&[-1.0, 1.0]).compute_tail(&[0.25; 16], -4.0, 1.0);
        assert!((tail * 65_536.0 - 1.0).abs() < 1e-3, "{tail}");
    }
}
