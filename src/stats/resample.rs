//! The errors of many resamples at once: for bootstrap intervals, and for the human floor.
//!
//! A resample is a pair of weightings of the same rows, so its errors follow from sums, or for
//! vectors from matrix products, and no rows are copied.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use super::errors::{Sample, compute_norm, multiply_matrices};
use super::summary::{compute_quantile, compute_ratio, to_sorted};

const SCALAR_DRAW_COUNT: usize = 1000;
const VECTOR_DRAW_COUNT: usize = 200;
/// The Gram matrix grows with the square of the rows. Above this count it uses an evenly spaced
/// subsample, and the errors are scaled by the square root of the sampled fraction.
const MAX_GRAM_ROWS: usize = 1200;

/// Rows that are drawn in clusters.
pub struct ClusteredSample<'a> {
    pub rows: Sample<'a>,
    pub are_vectors: bool,
    /// Each row's cluster.
    pub clusters: &'a [usize],
    /// Each row's block. A subsample includes all rows of a block or none.
    pub blocks: &'a [usize],
}

/// The values of one error over all draws. A scalar's errors keep their sign.
pub struct ErrorDistribution {
    errors: Vec<f64>,
}

impl ErrorDistribution {
    pub fn new(errors: impl IntoIterator<Item = Option<f64>>, scale: f64) -> Self {
        Self { errors: errors.into_iter().flatten().map(|error| error * scale).collect() }
    }

    /// The median, and the 2.5th and 97.5th percentiles, of the absolute error.
    pub fn summarize_draws(&self) -> Option<[f64; 3]> {
        let sorted = to_sorted(&Vec::from_iter(self.errors.iter().map(|error| error.abs())));
        let get_quantile = |probability| compute_quantile(&sorted, probability);
        Some([get_quantile(0.5)?, get_quantile(0.025)?, get_quantile(0.975)?])
    }

    /// The 95% interval of the absolute error, extended to include `estimate`. It starts at 0 if
    /// the sign of the error is uncertain.
    pub fn compute_interval(&self, estimate: f64) -> Option<[f64; 2]> {
        let sorted = to_sorted(&self.errors);
        let (low, high) = (compute_quantile(&sorted, 0.025)?, compute_quantile(&sorted, 0.975)?);
        Some([low.max(-high).max(0.0).min(estimate), high.max(-low).max(estimate)])
    }
}

impl ClusteredSample<'_> {
    /// The errors of average and of dispersion. `draw_weights` gives the weight of each cluster on
    /// the human side and on the simulated side.
    pub fn resample_errors(
        &self,
        draw_weights: impl Fn(usize) -> [Vec<f64>; 2] + Sync,
    ) -> [ErrorDistribution; 2] {
        if self.are_vectors {
            self.resample_vectors(draw_weights)
        } else {
            self.resample_scalars(draw_weights)
        }
    }

    fn resample_scalars(
        &self,
        draw_weights: impl Fn(usize) -> [Vec<f64>; 2] + Sync,
    ) -> [ErrorDistribution; 2] {
        let origin = self.rows.first().copied().unwrap_or(0.0);
        let mut moments =
            vec![[0.0; 3]; self.clusters.iter().max().map_or(0, |max_cluster| max_cluster + 1)];
        for (x, &cluster) in self.rows.iter().map(|x| x - origin).zip(self.clusters) {
            let [count, sum, squares] = moments[cluster];
            moments[cluster] = [count + 1.0, sum + x, squares + x * x];
        }
        let compute_mean_and_stddev = |weights: Vec<f64>| {
            let add = |totals: [f64; 3], (weight, sums): (&f64, &[f64; 3])| {
                std::array::from_fn(|index| totals[index] + weight * sums[index])
            };
            let [count, sum, squares] = weights.iter().zip(&moments).fold([0.0; 3], add);
            (origin + sum / count, ((squares - sum * sum / count) / (count - 1.0)).sqrt())
        };
        let (averages, dispersions): (Vec<_>, Vec<_>) = (0..SCALAR_DRAW_COUNT)
            .into_par_iter()
            .map(|index| {
                let [(mean, sd), (other_mean, other_sd)] =
                    draw_weights(index).map(compute_mean_and_stddev);
                (compute_ratio(mean - other_mean, mean.abs()), compute_ratio(sd - other_sd, sd))
            })
            .unzip();
        [ErrorDistribution::new(averages, 1.0), ErrorDistribution::new(dispersions, 1.0)]
    }

    fn resample_vectors(
        &self,
        draw_weights: impl Fn(usize) -> [Vec<f64>; 2],
    ) -> [ErrorDistribution; 2] {
        let draws: Vec<Vec<f64>> = (0..VECTOR_DRAW_COUNT).flat_map(draw_weights).collect();
        let weights = Array2::from_shape_fn((draws.len(), self.rows.nrows()), |(index, row)| {
            draws[index][self.clusters[row]]
        });
        let list_side_indices = || (0..VECTOR_DRAW_COUNT).map(|index| (2 * index, 2 * index + 1));
        let means = multiply_in_f32(normalize_rows(&weights).0.view(), self.rows);
        let averages = list_side_indices().map(|(a, b)| {
            compute_ratio(
                compute_norm((&means.row(a) - &means.row(b)).view()),
                compute_norm(means.row(a)),
            )
        });

        let stride = self.rows.nrows().div_ceil(MAX_GRAM_ROWS).max(1);
        let subsample: Vec<_> = (0..self.rows.nrows())
            .filter(|&row| self.blocks[row].is_multiple_of(stride))
            .take(2 * MAX_GRAM_ROWS)
            .collect();
        let mut rows = self.rows.select(Axis(0), &subsample);
        rows -= &rows.mean_axis(Axis(0)).unwrap_or_else(|| Array1::zeros(rows.ncols()));
        let gram = multiply_in_f32(rows.view(), rows.t());
        let (u, counts) = normalize_rows(&weights.select(Axis(1), &subsample));
        let (linear, squared) = (
            multiply_matrices(u.view(), gram.view()),
            multiply_matrices(u.view(), gram.mapv(|x| x * x).view()),
        );
        // The Frobenius product of two weighted covariance matrices, from the Gram matrix alone.
        let compute_inner_product = |a: usize, b: usize| {
            let compute_cross_term =
                |a: usize, b: usize| u.row(a).dot(&linear.row(b).mapv(|x| x * x));
            let biased =
                u.row(a).dot(&squared.row(b)) - compute_cross_term(a, b) - compute_cross_term(b, a)
                    + u.row(a).dot(&linear.row(b)).powi(2);
            biased * counts[a] / (counts[a] - 1.0) * counts[b] / (counts[b] - 1.0)
        };
        let dispersions = list_side_indices().map(|(a, b)| {
            compute_ratio(
                (compute_inner_product(a, a) - 2.0 * compute_inner_product(a, b)
                    + compute_inner_product(b, b))
                .abs()
                .sqrt(),
                compute_inner_product(a, a).sqrt(),
            )
        });
        let scale = (subsample.len() as f64 / self.rows.nrows() as f64).sqrt();
        [ErrorDistribution::new(averages, 1.0), ErrorDistribution::new(dispersions, scale)]
    }
}

/// Single precision is twice as fast, and its rounding error is far below the sampling error.
fn multiply_in_f32(a: Sample, b: Sample) -> Array2<f64> {
    let (a, b) = rayon::join(|| a.mapv(|x| x as f32), || b.mapv(|x| x as f32));
    multiply_matrices(a.view(), b.view()).mapv(f64::from)
}

/// `weights` with each row divided by its sum, and the row sums.
fn normalize_rows(weights: &Array2<f64>) -> (Array2<f64>, Array1<f64>) {
    let totals = weights.sum_axis(Axis(1));
    (weights / &totals.view().insert_axis(Axis(1)), totals)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stats::errors::{compute_error_of_average, compute_error_of_dispersion};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..crate::create_proptest_config() })]

        #[test]
        fn weights_give_the_errors_of_repeated_rows(values in prop::collection::vec(1.0..9.0, 18), are_vectors: bool) {
            let width = if are_vectors { 3 } else { 1 };
            let rows = Array2::from_shape_vec((6, width), values[..6 * width].to_vec()).unwrap();
            let indices = [0, 1, 2, 3, 4, 5];
            let distributions = ClusteredSample { rows: rows.view(), are_vectors, clusters: &indices, blocks: &indices }
                .resample_errors(|_| [vec![2.0, 1.0, 1.0, 0.0, 0.0, 0.0], vec![0.0, 0.0, 1.0, 1.0, 3.0, 1.0]]);
            let (a, b) = (rows.select(Axis(0), &[0, 0, 1, 2]), rows.select(Axis(0), &[2, 3, 4, 4, 4, 5]));
            let expected = [compute_error_of_average(a.view(), b.view()), compute_error_of_dispersion(a.view(), b.view(), are_vectors)];
            for (distribution, expected) in distributions.iter().zip(expected) {
                prop_assert!((distribution.summarize_draws().unwrap()[0] - expected.unwrap()).abs() < 1e-4);
            }
        }
    }
}
