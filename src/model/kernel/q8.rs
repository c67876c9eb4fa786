//! Products of 8-bit integers, with a scale for each group of 32, as in llama.cpp's Q8_0. The error
//! of a product is about 1% of a typical one.
//!
//! AVX2 multiplies bytes twice as fast as words only if their sums stay in 16 bits. So each half of
//! a group of weights or inputs is scaled to a Euclidean norm under sqrt(2^15), which by the
//! Cauchy-Schwarz inequality keeps the sum of their products there.

use super::instruction_set::{InstructionSet, Line, OffsetCorrection, load_line, store_line};
use super::precision::{Precision, Prefetch};
use super::vector::{LANES, ROUNDING_OFFSET, find_max_abs, select_max};

/// Rounding adds at most 2 to the norm of a half, and 181 squared is below 2^15.
const MAX_NORM: f32 = 179.0;
const MAX_VALUE: f32 = 127.0;
/// The x86 instructions take one operand unsigned, so this is added to each weight.
const WEIGHT_OFFSET: i32 = 128;
const STEP_COUNT: usize = 8;

/// The 32 values of a group. Step `s` takes `values[byte][s]` as each of its four bytes, and the
/// halves are the bytes 0 and 1, and 2 and 3.
type GroupValues = [[f32; STEP_COUNT]; 4];

/// The weights of 32 inputs for each output of a panel.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WeightGroup {
    steps: [Line<u32>; STEP_COUNT],
    /// The group's scale as a multiple of its row's, twice.
    multipliers: Line<[i16; 2]>,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct InputGroup {
    /// Four signed bytes each.
    steps: [u32; STEP_COUNT],
    correction: OffsetCorrection,
    scale: f32,
}

/// Repeats the body for each step. The compiler does not unroll a loop of this size.
macro_rules! unroll_steps {
    (|$step:ident| $body:block) => { unroll_steps!($step, $body, 0 1 2 3 4 5 6 7) };
    ($step:ident, $body:block, $($index:literal)+) => {{ $({ let $step = $index; $body })+ }};
}

pub struct Q8;

impl Precision for Q8 {
    type Weights = WeightGroup;
    type Inputs = InputGroup;
    const GROUP_SIZE: usize = 32;

    #[inline(always)]
    fn quantize_weights(row: &[f32], lane: usize, panel: &mut [WeightGroup]) -> f32 {
        let max_group_scale = (find_max_abs(row) * 4.0 / MAX_NORM).max(1e-20);
        let row_scale = max_group_scale / f32::from(i16::MAX - 1);
        for (index, group) in panel.iter_mut().enumerate() {
            let values @ [a, b, c, d] = read_group(row, index);
            let max_of_pair = |a: f32, b: f32| select_max(a.abs(), b.abs());
            let magnitudes =
                zip_with(zip_with(a, b, max_of_pair), zip_with(c, d, max_of_pair), select_max);
            let multiplier = (compute_scale(&values, magnitudes) / row_scale) as i16 + 1;
            group.multipliers.0[lane] = [multiplier; 2];
            let (steps, _) = round_group(&values, 1.0 / (f32::from(multiplier) * row_scale));
            for (line, bytes) in group.steps.iter_mut().zip(steps) {
                line.0[lane] = bytes ^ 0x8080_8080;
            }
        }
        row_scale
    }

    #[inline(always)]
    fn quantize_inputs(row: &[f32], groups: &mut [InputGroup]) -> f32 {
        for (index, group) in groups.iter_mut().enumerate() {
            let values @ [a, b, c, d] = read_group(row, index);
            // AVX2 adds two products first, and saturates if their inputs add up to more than 128.
            let max_of_pair =
                |a: f32, b: f32| select_max(select_max(a.abs(), b.abs()), (a + b).abs());
            let magnitudes =
                zip_with(zip_with(a, b, max_of_pair), zip_with(c, d, max_of_pair), select_max);
            let scale = select_max(compute_scale(&values, magnitudes), 1e-20);
            let (steps, sums) = round_group(&values, 1.0 / scale);
            let [low, high] = [-WEIGHT_OFFSET * sums[0], -WEIGHT_OFFSET * sums[1]];
            let halves = u32::from(low as u16) | u32::from(high as u16) << 16;
            let correction = OffsetCorrection { total: low + high, halves };
            *group = InputGroup { steps, correction, scale };
        }
        1.0
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "an index selects registers and inputs")]
    fn multiply_tile<I: InstructionSet, const N: usize, const C: usize>(
        instructions: I,
        panels: [&[WeightGroup]; C],
        rows: [&[InputGroup]; N],
        mut prefetch: Prefetch,
    ) -> [[[f32; LANES]; N]; C] {
        let length = panels[0].len();
        assert!(rows.iter().all(|row| row.len() >= length), "a row is shorter than the panels");
        assert!(panels.iter().all(|panel| panel.len() == length), "the panels differ in length");
        let zeros = [[instructions.splat_line(0); N]; C];
        let mut totals = zeros;
        for index in 0..length {
            // SAFETY: `index` is below the length of every row.
            let get_inputs = |row: usize| unsafe { rows[row].get_unchecked(index) };
            // SAFETY: `index` is below the length of every panel.
            let get_weights = |panel: usize| unsafe { panels[panel].get_unchecked(index) };
            prefetch.prefetch_lines(C * (STEP_COUNT + 1));
            let mut sums = zeros;
            for row in 0..N {
                let correction = I::select_correction(&get_inputs(row).correction);
                for panel in 0..C {
                    sums[panel][row].as_mut().fill(instructions.splat(correction));
                }
            }
            unroll_steps!(|step| {
                for row in 0..N {
                    let inputs = instructions.splat(get_inputs(row).steps[step]);
                    for panel in 0..C {
                        let weights = load_line::<I, _>(&get_weights(panel).steps[step]);
                        let sums = sums[panel][row].as_mut();
                        for (sums, &weights) in sums.iter_mut().zip(weights.as_ref()) {
                            *sums = instructions.add_byte_products(*sums, weights, inputs);
                        }
                    }
                }
            });
            for panel in 0..C {
                let multipliers = load_line::<I, _>(&get_weights(panel).multipliers);
                for row in 0..N {
                    let scale = instructions.splat(get_inputs(row).scale.to_bits());
                    for (register, total) in totals[panel][row].as_mut().iter_mut().enumerate() {
                        let sums = sums[panel][row].as_ref()[register];
                        let scaled =
                            instructions.scale_byte_sums(sums, multipliers.as_ref()[register]);
                        update_total::<I>(
                            total,
                            #[inline(always)]
                            |total| instructions.multiply_add(scaled, scale, total),
                        );
                    }
                }
            }
        }
        let mut products = [[[0.0; LANES]; N]; C];
        for panel in 0..C {
            for row in 0..N {
                products[panel][row] = store_line::<I, f32>(totals[panel][row]);
            }
        }
        products
    }
}

/// The totals stay in memory unless they fit in registers. Left to spill them, the compiler picks
/// unaligned slots, which costs a fifth of the speed on AVX2.
#[inline(always)]
fn update_total<I: InstructionSet>(
    total: &mut I::Register,
    update: impl FnOnce(I::Register) -> I::Register,
) {
    if I::FITS_TWO_PANELS {
        *total = update(*total);
    } else {
        let pointer = std::ptr::from_mut(total);
        // SAFETY: the pointer comes from an exclusive reference.
        unsafe { pointer.write_volatile(update(pointer.read_volatile())) }
    }
}

/// Values past the end of `row` are 0.
#[inline(always)]
fn read_group(row: &[f32], index: usize) -> GroupValues {
    let mut values = GroupValues::default();
    let (target, source) = (values.as_flattened_mut(), &row[32 * index..]);
    match source.first_chunk::<32>() {
        Some(group) => target.copy_from_slice(group),
        None => target[..source.len()].copy_from_slice(source),
    }
    values
}

/// The least scale at which each half fits [`MAX_NORM`], and each of `magnitudes` [`MAX_VALUE`].
#[inline(always)]
fn compute_scale(&[a, b, c, d]: &GroupValues, magnitudes: [f32; STEP_COUNT]) -> f32 {
    let norm = select_max(sum_squares(a, b), sum_squares(c, d)).sqrt();
    select_max(norm * (1.0 / MAX_NORM), reduce_steps(magnitudes, select_max) * (1.0 / MAX_VALUE))
}

#[inline(always)]
fn sum_squares(a: [f32; STEP_COUNT], b: [f32; STEP_COUNT]) -> f32 {
    reduce_steps(zip_with(a, b, |a, b| a * a + b * b), |a, b| a + b)
}

#[inline(always)]
fn zip_with<T: Copy>(
    mut a: [T; STEP_COUNT],
    b: [T; STEP_COUNT],
    join: impl Fn(T, T) -> T,
) -> [T; STEP_COUNT] {
    for step in 0..STEP_COUNT {
        a[step] = join(a[step], b[step]);
    }
    a
}

#[inline(always)]
fn reduce_steps<T: Copy>([a, b, c, d, e, f, g, h]: [T; STEP_COUNT], join: impl Fn(T, T) -> T) -> T {
    join(join(join(a, e), join(c, g)), join(join(b, f), join(d, h)))
}

/// The four bytes of each step, and the sum of each half.
#[inline(always)]
fn round_group(values: &GroupValues, factor: f32) -> ([u32; STEP_COUNT], [i32; 2]) {
    let (mut steps, mut sums) = ([0; STEP_COUNT], [[0; STEP_COUNT]; 2]);
    for byte in 0..4 {
        for step in 0..STEP_COUNT {
            let rounded = (values[byte][step] * factor + ROUNDING_OFFSET).to_bits();
            steps[step] |= (rounded & 0xFF) << (8 * byte);
            sums[byte / 2][step] += i32::from(rounded as i8);
        }
    }
    (steps, [reduce_steps(sums[0], |a, b| a + b), reduce_steps(sums[1], |a, b| a + b)])
}
