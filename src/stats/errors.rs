//! The three errors of DiverseDialogue's Table 2. A sample has a row for each speaker; a scalar
//! feature has one column. Each error is `None` where its denominator is zero.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, LinalgScalar, s};
use rayon::prelude::*;

use super::summary::{compute_mean, compute_ratio, compute_stddev};

/// Rows of a covariance matrix that are computed at a time.
const BAND_ROWS: usize = 128;

pub type Sample<'a> = ArrayView2<'a, f64>;

pub fn compute_norm(vector: ArrayView1<f64>) -> f64 {
    vector.dot(&vector).sqrt()
}

/// The relative error of each pair of rows; `None` where the human value is zero.
pub fn compute_pair_errors(human: Sample, simulated: Sample) -> Vec<Option<f64>> {
    let pairs = human.rows().into_iter().zip(simulated.rows());
    pairs.map(|(h, s)| compute_ratio(compute_norm((&h - &s).view()), compute_norm(h))).collect()
}

pub fn compute_average_error(human: Sample, simulated: Sample) -> Option<f64> {
    compute_mean(&compute_pair_errors(human, simulated).into_iter().flatten().collect::<Vec<_>>())
}

pub fn compute_error_of_average(human: Sample, simulated: Sample) -> Option<f64> {
    let (h, s) = (human.mean_axis(Axis(0))?, simulated.mean_axis(Axis(0))?);
    compute_ratio(compute_norm((&h - &s).view()), compute_norm(h.view()))
}

/// The relative error of the standard deviation or, for vectors, of the covariance matrix in the
/// Frobenius norm.
pub fn compute_error_of_dispersion(
    human: Sample,
    simulated: Sample,
    are_vectors: bool,
) -> Option<f64> {
    if are_vectors {
        return compute_error_of_covariance(human, simulated);
    }
    let (h, s) = (
        compute_stddev(&human.column(0).to_vec())?,
        compute_stddev(&simulated.column(0).to_vec())?,
    );
    compute_ratio((s - h).abs(), h)
}

fn compute_error_of_covariance(human: Sample, simulated: Sample) -> Option<f64> {
    let (h, s) = (compute_deviations(human)?, compute_deviations(simulated)?);
    let sum_squares = |matrix: Sample| matrix.iter().map(|x| x * x).sum::<f64>();
    let (squared_error, squared_norm) = if h.nrows() + s.nrows() < h.ncols() {
        // |H'H - S'S|^2 = |HH'|^2 - 2 |HS'|^2 + |SS'|^2, and these matrices are the smaller.
        let sum_gram_squares = |a: &Array2<f64>, b: &Array2<f64>| {
            sum_squares(multiply_matrices(a.view(), b.t()).view())
        };
        let squared_norm = sum_gram_squares(&h, &h);
        (squared_norm - 2.0 * sum_gram_squares(&h, &s) + sum_gram_squares(&s, &s), squared_norm)
    } else {
        // A covariance matrix is symmetric, so each band of rows starts at the diagonal.
        let bands = (0..h.ncols()).into_par_iter().step_by(BAND_ROWS).map(|start| {
            let width = BAND_ROWS.min(h.ncols() - start);
            let compute_band = |matrix: &Array2<f64>| {
                matrix.slice(s![.., start..start + width]).t().dot(&matrix.slice(s![.., start..]))
            };
            let sum_symmetric_squares = |band: &Array2<f64>| {
                2.0 * sum_squares(band.view()) - sum_squares(band.slice(s![.., ..width]))
            };
            let human = compute_band(&h);
            (sum_symmetric_squares(&(compute_band(&s) - &human)), sum_symmetric_squares(&human))
        });
        let bands: Vec<_> = bands.with_max_len(1).collect();
        bands.into_iter().fold((0.0, 0.0), |sums, band| (sums.0 + band.0, sums.1 + band.1))
    };
    compute_ratio(squared_error.max(0.0).sqrt(), squared_norm.sqrt())
}

/// The matrix D for which D'D is the sample's covariance.
fn compute_deviations(sample: Sample) -> Option<Array2<f64>> {
    let degrees_of_freedom =
        sample.nrows().checked_sub(1).filter(|&degrees_of_freedom| degrees_of_freedom > 0)?;
    let mut shifted = &sample - &sample.row(0);
    let mean: Array1<f64> = shifted.mean_axis(Axis(0))?;
    shifted -= &mean;
    Some(shifted / (degrees_of_freedom as f64).sqrt())
}

/// A matrix product on all cores.
pub fn multiply_matrices<T: LinalgScalar + Send + Sync>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) -> Array2<T> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    let chunk_rows = a.nrows().div_ceil(rayon::current_num_threads()).max(1);
    let chunks: Vec<_> = product.axis_chunks_iter_mut(Axis(0), chunk_rows).enumerate().collect();
    chunks.into_par_iter().for_each(|(index, mut chunk)| {
        let a = a.slice(s![index * chunk_rows..index * chunk_rows + chunk.nrows(), ..]);
        ndarray::linalg::general_mat_mul(T::one(), &a, &b, T::zero(), &mut chunk);
    });
    product
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        /// Columns of zeros change no covariance, but they switch to the Gram matrices.
        #[test]
        fn gram_and_banded_covariance_errors_agree(values in prop::collection::vec(-9.0..9.0, 24)) {
            let unpadded = Array2::from_shape_vec((8, 3), values).unwrap();
            let mut padded = Array2::zeros((8, 20));
            padded.slice_mut(s![.., ..3]).assign(&unpadded);
            let compute_error = |all: &Array2<f64>| {
                compute_error_of_covariance(all.slice(s![..5, ..]), all.slice(s![5.., ..])).unwrap()
            };
            prop_assert!((compute_error(&unpadded) - compute_error(&padded)).abs() < 1e-9 * compute_error(&unpadded).max(1.0));
        }
    }

    #[test]
    fn bands_give_the_error_of_the_whole_matrices() {
        let create_sample = |phase: f64| {
            Array2::from_shape_fn((80, BAND_ROWS + 5), |(row, column)| {
                (phase + (row * column) as f64).sin()
            })
        };
        let (human, simulated) = (create_sample(0.0), create_sample(1.0));
        let [h, s] = [&human, &simulated].map(|matrix| compute_deviations(matrix.view()).unwrap());
        let frobenius_norm = |matrix: Array2<f64>| compute_norm(matrix.flatten().view());
        let expected =
            frobenius_norm(s.t().dot(&s) - h.t().dot(&h)) / frobenius_norm(h.t().dot(&h));
        assert!(
            (compute_error_of_covariance(human.view(), simulated.view()).unwrap() - expected).abs()
                < 1e-12
        );
    }
}
