//! Normalisation, activation functions and rotary positions.

use rayon::prelude::*;

use super::matrix::Matrix;
use super::vector::{approximate_exp, reduce_values, select_max, sum_values};
use crate::stats::run_vectorized;

/// RMS normalisation or, with biases, layer normalisation.
pub struct Norm {
    pub weights: Vec<f32>,
    pub biases: Option<Vec<f32>>,
    pub epsilon: f32,
}

impl Norm {
    pub fn forward(&self, mut input: Matrix) -> Matrix {
        input.par_rows_mut().for_each(|row| self.normalize_row(row));
        input
    }

    pub fn normalize_row(&self, row: &mut [f32]) {
        run_vectorized(
            #[inline(always)]
            || {
                let count = row.len() as f32;
                let mean = if self.biases.is_some() { sum_values(row) / count } else { 0.0 };
                let squares =
                    reduce_values(row, 0.0, |sum, x| sum + (x - mean) * (x - mean), |a, b| a + b);
                let scale = 1.0 / (squares / count + self.epsilon).sqrt();
                for (x, weight) in row.iter_mut().zip(&self.weights) {
                    *x = (*x - mean) * scale * weight;
                }
                for (x, bias) in row.iter_mut().zip(self.biases.as_deref().unwrap_or_default()) {
                    *x += bias;
                }
            },
        );
    }
}

/// `silu(gate) * value`, from rows that hold the gate and then the value.
pub fn apply_swiglu(input: &Matrix) -> Matrix {
    let mut output = Matrix::new_zeroed(input.count_rows(), input.column_count() / 2);
    output.par_rows_mut().zip(input.par_rows()).for_each(|(output, input)| {
        run_vectorized(
            #[inline(always)]
            || {
                let (gates, values) = input.split_at(output.len());
                for ((output, &gate), &value) in output.iter_mut().zip(gates).zip(values) {
                    *output = gate / (1.0 + approximate_exp(-gate)) * value;
                }
            },
        );
    });
    output
}

/// `x * P(X <= x)` for a standard normal X, by Abramowitz and Stegun's formula 7.1.28 for erf.
pub fn apply_gelu(mut input: Matrix) -> Matrix {
    const ERF_COEFFICIENTS: [f32; 6] = [
        0.070_523_08,
        0.042_282_01,
        0.009_270_527,
        0.000_152_014_3,
        0.000_276_567_2,
        0.000_043_063_8,
    ];
    input.par_rows_mut().for_each(|row| {
        run_vectorized(
            #[inline(always)]
            || {
                for x in row {
                    let z = -select_max(-x.abs(), -9.0) * std::f32::consts::FRAC_1_SQRT_2;
                    let [a, b, c, d, e, f] = ERF_COEFFICIENTS;
                    let series = 1.0 + z * (a + z * (b + z * (c + z * (d + z * (e + z * f)))));
                    let fourth = (series * series) * (series * series);
                    let power = (fourth * fourth) * (fourth * fourth);
                    *x = 0.5 * (*x + x.abs() * (1.0 - 1.0 / power));
                }
            },
        );
    });
    input
}

/// Rotates each dimension of the first half of `head` with its counterpart in the second half.
pub fn rotate_head(head: &mut [f32], sines: &[f32], cosines: &[f32]) {
    run_vectorized(
        #[inline(always)]
        || {
            let (first, second) = head.split_at_mut(sines.len());
            for ((a, b), (sin, cos)) in first.iter_mut().zip(second).zip(sines.iter().zip(cosines))
            {
                (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
            }
        },
    );
}
