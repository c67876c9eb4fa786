//! Vectors, and their stored form: little-endian f32, as in sqlite-vec.

use super::summary::{compute_ratio, sum_pairs};

pub fn to_bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|x| x.to_le_bytes()).collect()
}

/// `None` unless the length is a multiple of four.
pub fn from_bytes(bytes: &[u8]) -> Option<Vec<f32>> {
    let (elements, remainder) = bytes.as_chunks();
    remainder.is_empty().then(|| elements.iter().copied().map(f32::from_le_bytes).collect())
}

pub fn to_f64(vector: &[f32]) -> Vec<f64> {
    vector.iter().copied().map(f64::from).collect()
}

pub fn compute_dot_product(a: &[f32], b: &[f32]) -> f64 {
    sum_pairs(a, b, |x, y| f64::from(x) * f64::from(y))
}

/// `None` if either vector is zero.
pub fn compute_cosine(a: &[f32], b: &[f32]) -> Option<f64> {
    compute_ratio(
        compute_dot_product(a, b),
        (compute_dot_product(a, a) * compute_dot_product(b, b)).sqrt(),
    )
}
