//! The one significance test of language against an outcome or a group.
//!
//! The statistic is the partial correlation. Its p-value is the largest of four, each of which
//! holds where another fails:
//!
//! - Student's t, which is exact for normal data.
//! - The same with an HC3 standard error, for unequal variances and for one influential person.
//! - The same with a cluster-robust standard error, for partners and for repeated people.
//! - Resampling of the outcome's residuals, for skewed outcomes, rare terms and small samples.

use super::clustering::{Cluster, Clustering};
use super::correlation::compute_t_p_value;
use super::interval::compute_critical_t;
use super::saddlepoint::EmpiricalDistribution;
use super::summary::{compute_normal_score, replace_with_ranks, sum_pairs, to_sorted};

/// A larger p-value is no finding at any usual level, so resampling is skipped.
const MAX_RESAMPLED_P: f64 = 0.1;
const ALPHA: f64 = 0.05;
const CRITICAL_Z: f64 = 1.959_963_984_540_054;
/// A residual below this fraction of a vector's norm is rounding error.
const RANK_TOLERANCE: f64 = 1e-10;
/// In the place of 0, for a perfect correlation.
const MIN_VARIANCE: f64 = 1e-24;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Pearson,
    /// Pearson's, on the ranks of the feature, the outcome and each control.
    Spearman,
}

/// One person, without their language.
pub struct Observation {
    pub outcome: f64,
    pub controls: Vec<f64>,
    pub clusters: Vec<Cluster>,
}

#[derive(Clone, Copy)]
pub struct Association {
    pub r: f64,
    /// The 95% interval of `r`.
    pub interval: [f64; 2],
    /// Two-sided.
    pub p: f64,
}

/// An outcome and its controls, prepared for testing any number of features.
pub struct AssociationTest {
    method: Method,
    /// Orthonormal vectors that span the intercept and the controls.
    basis: Vec<Vec<f64>>,
    /// The diagonal of the projection on `basis`.
    leverages: Vec<f64>,
    /// The outcome's residuals, divided by `outcome_norm`.
    outcome: Vec<f64>,
    outcome_norm: f64,
    /// For an outcome of two values: Satterthwaite's degrees of freedom, and their critical t.
    welch: Option<(f64, f64)>,
    degrees_of_freedom: f64,
    null_distribution: EmpiricalDistribution,
    /// Each with the critical value of t for its number of clusters.
    clusterings: Vec<(Clustering, f64)>,
}

fn compute_dot_product(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |x, y| x * y)
}

/// Removes from `values` its projection on `basis`, scales it to norm 1, and returns the norm that
/// it had. `None` if `basis` spans it.
fn orthonormalize_vector(values: &mut [f64], basis: &[Vec<f64>]) -> Option<f64> {
    let original_norm = compute_dot_product(values, values).sqrt();
    for vector in basis {
        let coefficient = compute_dot_product(values, vector);
        values.iter_mut().zip(vector).for_each(|(value, x)| *value -= coefficient * x);
    }
    let norm = compute_dot_product(values, values).sqrt();
    let scale = 1.0 / norm;
    values.iter_mut().for_each(|value| *value *= scale);
    (norm > RANK_TOLERANCE * original_norm).then_some(norm)
}

impl AssociationTest {
    /// `None` if there are too few observations, or if the controls determine the outcome.
    pub fn new(observations: &[&Observation], method: Method) -> Option<Self> {
        let collect_column = |get_value: &dyn Fn(&Observation) -> f64| {
            let mut column = Vec::from_iter(observations.iter().map(|row| get_value(row)));
            if method == Method::Spearman {
                replace_with_ranks(&mut column);
            }
            column
        };
        let control_count = observations.first()?.controls.len();
        let controls = (0..control_count).map(|index| collect_column(&|row| row.controls[index]));
        let mut basis = Vec::new();
        for mut column in std::iter::once(vec![1.0; observations.len()]).chain(controls) {
            if orthonormalize_vector(&mut column, &basis).is_some() {
                basis.push(column);
            }
        }
        let clusters = observations.iter().map(|row| &row.clusters[..]);
        Self::from_basis(method, basis, collect_column(&|row| row.outcome), clusters)
    }

    /// A test of whether the differences within pairs have mean 0. This is the regression of a
    /// constant on the differences with no intercept, and resampling flips their signs.
    pub fn new_paired(clusters: &[Vec<Cluster>]) -> Option<Self> {
        let (outcome, clusters) = (vec![1.0; clusters.len()], clusters.iter().map(Vec::as_slice));
        let test = Self::from_basis(Method::Pearson, Vec::new(), outcome, clusters)?;
        Some(Self { null_distribution: EmpiricalDistribution::new(&[-1.0, 1.0]), ..test })
    }

    fn from_basis<'a>(
        method: Method,
        basis: Vec<Vec<f64>>,
        mut outcome: Vec<f64>,
        clusters: impl Iterator<Item = &'a [Cluster]>,
    ) -> Option<Self> {
        let count = outcome.len();
        let degrees_of_freedom = count.checked_sub(basis.len() + 2)? as f64 + 1.0;
        let is_binary = to_sorted(&outcome).chunk_by(|a, b| a == b).count() <= 2;
        let outcome_norm = orthonormalize_vector(&mut outcome, &basis)?;
        let effective_count = 1.0 / outcome.iter().map(|x| x.powi(4)).sum::<f64>();
        let welch_degrees = effective_count.min(degrees_of_freedom).round();
        let welch = compute_critical_t(welch_degrees as usize).map(|t| (welch_degrees, t));
        let standardized = Vec::from_iter(outcome.iter().map(|x| x * (count as f64).sqrt()));
        let leverages = (0..count).map(|index| basis.iter().map(|x| x[index] * x[index]).sum());
        let clusterings = Clustering::build_all(clusters).into_iter().map(|clustering| {
            compute_critical_t(clustering.cluster_count - 1).map(|t| (clustering, t))
        });
        Some(Self {
            method,
            leverages: leverages.collect(),
            basis,
            outcome,
            outcome_norm,
            welch: welch.filter(|_| is_binary),
            degrees_of_freedom,
            null_distribution: EmpiricalDistribution::new(&standardized),
            clusterings: clusterings.collect::<Option<_>>()?,
        })
    }

    /// The largest fraction of the outcome's residual variance that one observation holds.
    pub fn compute_max_variance_share(&self) -> f64 {
        self.outcome.iter().map(|x| x * x).fold(0.0, f64::max)
    }

    /// For an outcome of 0 and 1: Cohen's d, as the adjusted difference of the feature's means
    /// over its residual standard deviation.
    pub fn convert_to_cohens_d(&self, r: f64) -> f64 {
        r * (self.degrees_of_freedom / (1.0 - r * r)).sqrt() / self.outcome_norm
    }

    /// `feature` has a value for each observation. `None` if it is constant, or if the controls
    /// determine it.
    pub fn test_feature(&self, mut feature: Vec<f64>) -> Option<Association> {
        if self.method == Method::Spearman {
            replace_with_ranks(&mut feature);
        }
        orthonormalize_vector(&mut feature, &self.basis)?;
        let r = compute_dot_product(&feature, &self.outcome).clamp(-1.0, 1.0);
        let classical_variance = ((1.0 - r * r) / self.degrees_of_freedom).max(MIN_VARIANCE);
        // Each variance of r, with its degrees of freedom and its critical value.
        let mut estimates = vec![(classical_variance, self.degrees_of_freedom, CRITICAL_Z)];
        let forward = (&feature, &self.outcome, (self.degrees_of_freedom, CRITICAL_Z));
        // Between two groups, the regression of the feature on the group is Welch's test.
        let reverse = self.welch.map(|distribution| (&self.outcome, &feature, distribution));
        for (predictor, response, (degrees, critical_value)) in [forward].into_iter().chain(reverse)
        {
            let influences = self.compute_influences(predictor, response, r);
            let robust_variance = compute_dot_product(&influences, &influences);
            estimates.push((robust_variance.max(MIN_VARIANCE), degrees, critical_value));
            estimates.extend(self.clusterings.iter().map(|(clustering, critical_t)| {
                let count = clustering.cluster_count as f64;
                let variance = robust_variance + clustering.sum_cross_products(&influences);
                ((variance * count / (count - 1.0)).max(MIN_VARIANCE), count - 1.0, *critical_t)
            }));
        }
        let (mut p, mut margin) = (0.0, 0.0);
        for (variance, degrees_of_freedom, critical_value) in estimates {
            p = compute_t_p_value(r * r / variance, degrees_of_freedom)?.max(p);
            margin = (critical_value * variance.sqrt()).max(margin);
        }
        if p <= MAX_RESAMPLED_P {
            p = p.max(self.compute_resampled_p(&feature, r));
        }
        let error_ratio = margin / classical_variance.sqrt();
        Some(Association { r, interval: self.compute_interval(r, error_ratio, p), p })
    }

    /// Each observation's effect on the slope, as in HC3. One that determines the slope has no
    /// residual, so it counts in full.
    fn compute_influences(&self, predictor: &[f64], response: &[f64], slope: f64) -> Vec<f64> {
        let rows = predictor.iter().zip(response).zip(&self.leverages);
        Vec::from_iter(rows.map(|((&x, y), leverage)| {
            let remainder = 1.0 - leverage - x * x;
            if remainder > 1e-9 { x * (y - slope * x) / remainder } else { x }
        }))
    }

    fn compute_resampled_p(&self, feature: &[f64], r: f64) -> f64 {
        let mean = r / feature.len() as f64;
        let products = Vec::from_iter(feature.iter().zip(&self.outcome).map(|(x, y)| x * y - mean));
        let variance = compute_dot_product(&products, &products).max(MIN_VARIANCE);
        let design_effect = (self.clusterings.iter())
            .map(|(clustering, _)| 1.0 + clustering.sum_cross_products(&products) / variance)
            .fold(1.0, f64::max);
        let z = r * (self.degrees_of_freedom + 1.0).sqrt();
        (2.0 * self.null_distribution.compute_tail(feature, z, design_effect)).min(1.0)
    }

    /// Fisher's interval, with a half-width of `standard_errors`. It includes 0 if `p` is not
    /// significant.
    fn compute_interval(&self, r: f64, standard_errors: f64, p: f64) -> [f64; 2] {
        let center = r.clamp(-1.0 + 1e-15, 1.0 - 1e-15).atanh();
        let mut margin = standard_errors / (self.degrees_of_freedom - 1.0).sqrt();
        if p > ALPHA && margin < center.abs() {
            margin = center.abs() * CRITICAL_Z / compute_normal_score(p);
        }
        [(center - margin).tanh().min(r), (center + margin).tanh().max(r)]
    }
}

#[cfg(test)]
mod tests;
