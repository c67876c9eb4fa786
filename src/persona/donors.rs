//! The paper's similarity, and the exact search for each persona's most similar donors.
//!
//! Each pair is multiplied once, in 16-bit integers, at twice the rate of f32. That gives its
//! similarity a tight upper bound, and only a donor whose bound beats the best so far is computed
//! in full.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use ndarray::Array2;
use rayon::prelude::*;

use crate::error::Result;
use crate::model::kernel::{I16, Linear, Matrix};
use crate::stats::run_vectorized;
use crate::stats::summary::compute_pearson;
use crate::stats::vector::{compute_cosine, to_f64};
use crate::{interrupt, progress};

/// A block of products is under 1 MB, which stays in the cache while it is scanned.
const ROWS: usize = 240;
const COLUMNS: usize = 768;
const LANE: usize = 32;

/// alpha x cosine + beta x Pearson.
#[derive(Clone, Copy)]
pub struct Similarity {
    pub alpha: f64,
    pub beta: f64,
}

/// A set of dimensions, one bit each.
pub type Dimensions = u8;
/// For each dimension, the donor and its similarity.
pub type Donors = [Option<(usize, f32)>; 8];

/// Those of `rows`, in their order. With them, the cosine of two vectors gives their correlation.
#[derive(Default)]
struct Moments {
    rows: Vec<usize>,
    /// 1 / norm.
    scale: Vec<f32>,
    /// The norm, over the norm once the mean is taken away.
    norm_ratio: Vec<f32>,
    /// mean x sqrt(n), over the latter norm.
    offset: Vec<f32>,
}

impl Moments {
    fn new(vectors: &Array2<f32>, rows: Vec<usize>) -> Self {
        let inverse_root = |square: f64| if square > 1e-20 { square.sqrt().recip() } else { 0.0 };
        let mut moments = Self::default();
        for vector in rows.iter().map(|&row| vectors.row(row)) {
            let square: f64 = vector.iter().map(|&x| f64::from(x).powi(2)).sum();
            let mean = vector.iter().map(|&x| f64::from(x)).sum::<f64>() / vector.len() as f64;
            let centred = inverse_root(vector.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum());
            moments.scale.push(inverse_root(square) as f32);
            moments.norm_ratio.push((square.sqrt() * centred) as f32);
            moments.offset.push((mean * (vector.len() as f64).sqrt() * centred) as f32);
        }
        Self { rows, ..moments }
    }

    /// The vectors at these indices, at unit length.
    fn select_unit_rows(&self, vectors: &Array2<f32>, indices: Range<usize>) -> Matrix {
        let row = |index: usize| {
            vectors.row(self.rows[index]).into_iter().map(move |x| x * self.scale[index])
        };
        Matrix::new(indices.flat_map(row).collect(), vectors.ncols())
    }
}

/// The best donors so far of some personas.
struct BestDonors {
    donors: Vec<Donors>,
    /// For each, the least similarity that could change any of its donors.
    thresholds: Vec<f32>,
}

impl BestDonors {
    fn new(count: usize) -> Self {
        Self { donors: vec![Donors::default(); count], thresholds: vec![f32::MIN; count] }
    }
}

fn is_better(new: (usize, f32), old: Option<(usize, f32)>) -> bool {
    old.is_none_or(|old| new.1 > old.1 || (new.1 == old.1 && new.0 < old.0))
}

impl Similarity {
    /// `None` if a term that has weight is undefined.
    pub fn compute_similarity(self, a: &[f32], b: &[f32]) -> Option<f64> {
        let term = |weight: f64, value: Option<f64>| {
            if weight == 0.0 { Some(0.0) } else { Some(weight * value?) }
        };
        Some(
            term(self.alpha, compute_cosine(a, b))?
                + term(self.beta, compute_pearson(&to_f64(a), &to_f64(b)))?,
        )
    }

    /// For each row of `vectors` and each dimension that it lacks, the most similar other row that
    /// has the dimension and that `allows(persona, donor, dimension)`. Ties go to the earlier row.
    pub(super) fn find_donors(
        self,
        vectors: &Array2<f32>,
        has: &[Dimensions],
        allows: impl Fn(usize, usize, usize) -> bool + Sync,
    ) -> Result<Vec<Donors>> {
        let available = has.iter().fold(0, |all, has| all | has);
        let (incomplete, complete): (Vec<_>, Vec<_>) =
            (0..has.len()).partition(|&index| has[index] != available);
        let mut all = vec![Donors::default(); has.len()];
        if incomplete.is_empty() || vectors.ncols() == 0 {
            return Ok(all);
        }
        // Incomplete personas sort first, so each row scans only later indices.
        let moments = Moments::new(vectors, [&incomplete[..], &complete].concat());
        let block = |size, total: usize| move |start| start..total.min(start + size);
        let layers = (0..has.len()).into_par_iter().step_by(COLUMNS).map(block(COLUMNS, has.len()));
        let layers = layers.map(|indices: Range<usize>| {
            let best_donors = Mutex::new(BestDonors::new(indices.len()));
            Ok((
                Linear::<I16>::from_matrix(&moments.select_unit_rows(vectors, indices))?,
                best_donors,
            ))
        });
        let layers = layers.collect::<Result<Vec<_>>>()?;
        // Each element of each vector is rounded by at most half of 1 / 32,767.
        let error = 1.05 * (vectors.ncols() as f32).sqrt() / f32::from(i16::MAX);
        let consider = |best_donors: &mut BestDonors,
                        slot: usize,
                        indices: (usize, usize),
                        bound: f32| {
            let (persona, donor) = (moments.rows[indices.0], moments.rows[indices.1]);
            let similarity = LazyCell::new(|| {
                let (scale, mut one) = (moments.scale[indices.0] * moments.scale[indices.1], [0.0]);
                let cosine = vectors.row(persona).dot(&vectors.row(donor)) * scale;
                self.convert_cosines(&[cosine], 0.0, &moments, indices, &mut one);
                one[0]
            });
            let mut threshold = f32::MAX;
            for dimension in (0..8).filter(|index| (available & !has[persona]) >> index & 1 == 1) {
                let best = &mut best_donors.donors[slot][dimension];
                if has[donor] >> dimension & 1 == 1
                    && is_better((donor, bound), *best)
                    && allows(persona, donor, dimension)
                    && is_better((donor, *similarity), *best)
                {
                    *best = Some((donor, *similarity));
                }
                threshold = threshold.min(best.map_or(f32::MIN, |(_, similarity)| similarity));
            }
            best_donors.thresholds[slot] = threshold;
        };
        let bar = progress::create_bar("Finding donors", incomplete.len());
        let blocks =
            (0..incomplete.len()).into_par_iter().step_by(ROWS).map(block(ROWS, incomplete.len()));
        let blocks = blocks.with_max_len(1).map(|indices: Range<usize>| {
            let (mut own, mut bounds) = (BestDonors::new(indices.len()), [0.0; COLUMNS]);
            let rows = moments.select_unit_rows(vectors, indices.clone());
            let later = layers.iter().zip((0..).step_by(COLUMNS)).skip(indices.start / COLUMNS);
            for ((layer, others), start) in later {
                interrupt::check()?;
                let cosines = layer.forward(&rows);
                let others = &mut *others.lock().unwrap_or_else(PoisonError::into_inner);
                let bounds = &mut bounds[..others.thresholds.len()];
                for (slot, row) in cosines.iter_rows().enumerate() {
                    let index = indices.start + slot;
                    run_vectorized(
                        #[inline(always)]
                        || self.convert_cosines(row, error, &moments, (index, start), bounds),
                    );
                    let mut next = 0;
                    while let Some(other) =
                        find_next_candidate(bounds, own.thresholds[slot], &others.thresholds, next)
                    {
                        consider(&mut own, slot, (index, start + other), bounds[other]);
                        consider(others, other, (start + other, index), bounds[other]);
                        next = other + 1;
                    }
                }
            }
            bar.inc(indices.len() as u64);
            Ok(own.donors)
        });
        let as_rows = blocks.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let as_columns = layers.into_iter().flat_map(|(_, best_donors)| {
            best_donors.into_inner().unwrap_or_else(PoisonError::into_inner).donors
        });
        for (&persona, (a, b)) in incomplete.iter().zip(as_rows.zip(as_columns)) {
            all[persona] = std::array::from_fn(|index| {
                a[index].filter(|&a| is_better(a, b[index])).or(b[index])
            });
        }
        Ok(all)
    }

    /// The similarities of the row `index` to those from `start`, if their cosines were `increment` higher.
    #[inline(always)]
    fn convert_cosines(
        self,
        cosines: &[f32],
        increment: f32,
        Moments { norm_ratio, offset, .. }: &Moments,
        (index, start): (usize, usize),
        similarities: &mut [f32],
    ) {
        let (alpha, beta) = (self.alpha as f32, self.beta as f32);
        let (own_norm_ratio, own_offset) = (beta * norm_ratio[index], beta * offset[index]);
        let others = cosines.iter().zip(&norm_ratio[start..]).zip(&offset[start..]);
        for (similarity, ((cosine, norm_ratio), offset)) in similarities.iter_mut().zip(others) {
            *similarity =
                (cosine + increment) * (alpha + own_norm_ratio * norm_ratio) - own_offset * offset;
        }
    }
}

/// The first bound from `from` on that reaches `threshold`, or its own one among `thresholds`.
fn find_next_candidate(
    bounds: &[f32],
    threshold: f32,
    thresholds: &[f32],
    from: usize,
) -> Option<usize> {
    run_vectorized(
        #[inline(always)]
        || {
            let reaches = |(&bound, &own): (&f32, &f32)| (bound >= threshold) | (bound >= own);
            let (lanes, own) =
                (bounds[from..].as_chunks::<LANE>().0, thresholds[from..].as_chunks::<LANE>().0);
            let mut start = from;
            for (lane, own) in lanes.iter().zip(own) {
                // Without an early exit this compiles to vector instructions.
                if lane.iter().zip(own).fold(false, |any, pair| any | reaches(pair)) {
                    break;
                }
                start += LANE;
            }
            Some(start + bounds[start..].iter().zip(&thresholds[start..]).position(reaches)?)
        },
    )
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn blocks_find_the_donors_that_the_formula_gives() {
        let mut rng = crate::stats::create_rng(1, "donors");
        let count = COLUMNS + ROWS;
        let vectors = Array2::from_shape_fn((count, 5), |_| rng.random_range(-1.0..2.0));
        let has: Vec<Dimensions> =
            (0..count).map(|index| if index % 7 == 0 { !0 } else { rng.random() }).collect();
        let similarity = Similarity { alpha: 0.3, beta: 0.7 };
        let found = similarity.find_donors(&vectors, &has, |_, donor, _| donor % 3 != 0).unwrap();
        for index in (0..count).step_by(13) {
            let with = |other: usize| {
                similarity
                    .compute_similarity(&vectors.row(index).to_vec(), &vectors.row(other).to_vec())
                    .unwrap()
            };
            for (dimension, found) in found[index].into_iter().enumerate() {
                let holds = |other: usize| has[other] >> dimension & 1 == 1;
                let donors =
                    (0..count).filter(|&other| !holds(index) && holds(other) && other % 3 != 0);
                let best = donors.map(with).max_by(f64::total_cmp);
                assert_eq!(found.is_some(), best.is_some());
                if let (Some((donor, reported)), Some(best)) = (found, best) {
                    assert!(
                        (with(donor) - best).abs() < 1e-5
                            && (f64::from(reported) - best).abs() < 1e-5
                    );
                }
            }
        }
    }
}
