//! Products of 16-bit integers: half the memory of f32, and twice its multiplications for each
//! instruction.
//!
//! Each row of weights and of inputs is scaled to a Euclidean norm just under sqrt(2^31). By the
//! Cauchy-Schwarz inequality their product then fits an i32, and a typical element keeps about ten
//! bits, which is more than the bf16 in which models are published.

use super::instruction_set::{InstructionSet, Line, load_line, store_line};
use super::precision::{Precision, Prefetch};
use super::vector::{LANES, find_max_abs, quantize_values, reduce_values};

/// The margin under sqrt(2^31) covers rounding, for rows of up to 400,000 elements.
const MAX_NORM: f32 = 46_000.0;

pub type Pair = [i16; 2];

pub struct I16;

impl Precision for I16 {
    type Weights = Line<Pair>;
    type Inputs = Pair;
    const GROUP_SIZE: usize = 2;

    #[inline(always)]
    fn quantize_weights(row: &[f32], lane: usize, panel: &mut [Line<Pair>]) -> f32 {
        let scale = compute_scale(row);
        for (lines, values) in panel.chunks_mut(LANES).zip(row.chunks(2 * LANES)) {
            let mut pairs = [Pair::default(); LANES];
            quantize_values(values, 1.0 / scale, pairs.as_flattened_mut());
            for (line, pair) in lines.iter_mut().zip(pairs) {
                line.0[lane] = pair;
            }
        }
        scale
    }

    #[inline(always)]
    fn quantize_inputs(row: &[f32], pairs: &mut [Pair]) -> f32 {
        let scale = compute_scale(row);
        quantize_values(row, 1.0 / scale, pairs.as_flattened_mut());
        scale
    }

    #[inline(always)]
    fn multiply_tile<I: InstructionSet, const N: usize, const C: usize>(
        instructions: I,
        panels: [&[Line<Pair>]; C],
        rows: [&[Pair]; N],
        prefetch: Prefetch,
    ) -> [[[f32; LANES]; N]; C] {
        multiply_segments(instructions, std::iter::once(panels), rows, prefetch)
    }
}

#[inline(always)]
fn compute_scale(row: &[f32]) -> f32 {
    let norm = reduce_values(row, 0.0, |sum, x| sum + x * x, |a, b| a + b).sqrt();
    (norm / MAX_NORM).max(find_max_abs(row) / f32::from(i16::MAX)).max(1e-20)
}

/// The products of `N` rows with `C` panels that are stored in segments, each of an even length.
#[inline(always)]
pub fn multiply_segments<'a, I: InstructionSet, const N: usize, const C: usize>(
    instructions: I,
    segments: impl Iterator<Item = [&'a [Line<Pair>]; C]>,
    rows: [&[Pair]; N],
    mut prefetch: Prefetch,
) -> [[[f32; LANES]; N]; C] {
    let row_length = rows.iter().map(|row| row.len()).min().unwrap_or(0);
    // A second panel hides latency as well as a second accumulator does.
    let accumulator_count = I::WORD_ACCUMULATORS.div_ceil(C);
    let mut sums = [[[instructions.splat_line(0); N]; C]; 2];
    let mut index = 0;
    for segments in segments {
        let length = segments[0].len();
        assert!(index + length <= row_length, "a row is shorter than the panels");
        assert!(segments.iter().all(|lines| lines.len() == length), "the panels differ in length");
        for step in 0..length / 2 {
            prefetch.prefetch_lines(2 * C);
            for parity in 0..2 {
                for row in 0..N {
                    // SAFETY: `index` is below the length of every row.
                    let pair =
                        unsafe { rows[row].as_ptr().add(index).cast::<u32>().read_unaligned() };
                    let inputs = instructions.splat(pair);
                    for panel in 0..C {
                        // SAFETY: this index is below `length`.
                        let line = unsafe { segments[panel].get_unchecked(2 * step + parity) };
                        let weights = load_line::<I, _>(line);
                        let sums = sums[parity % accumulator_count][panel][row].as_mut();
                        for (sums, &weights) in sums.iter_mut().zip(weights.as_ref()) {
                            *sums = instructions.add_word_products(*sums, weights, inputs);
                        }
                    }
                }
                index += 1;
            }
        }
    }
    let mut products = [[[0.0; LANES]; N]; C];
    for panel in 0..C {
        for row in 0..N {
            let even = store_line::<I, i32>(sums[0][panel][row]);
            let odd = store_line::<I, i32>(sums[1][panel][row]);
            for lane in 0..LANES {
                products[panel][row][lane] = (even[lane] + odd[lane]) as f32;
            }
        }
    }
    products
}
