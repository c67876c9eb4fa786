//! Loops over slices, in forms that the compiler turns into vector instructions.

/// The number of 32-bit values in a cache line, which are computed in parallel.
pub const LANES: usize = 16;

/// Turns scores into probabilities.
#[inline(always)]
pub fn apply_softmax(scores: &mut [f32]) {
    let max_score = reduce_values(scores, f32::NEG_INFINITY, select_max, select_max);
    for score in scores.iter_mut() {
        *score = approximate_exp(*score - max_score);
    }
    let scale = 1.0 / sum_values(scores);
    for score in scores {
        *score *= scale;
    }
}

#[inline(always)]
pub fn sum_values(values: &[f32]) -> f32 {
    reduce_values(values, 0.0, |a, b| a + b, |a, b| a + b)
}

/// Unlike `f32::max`, this is one vector instruction.
#[inline(always)]
pub fn select_max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn find_max_abs(values: &[f32]) -> f32 {
    reduce_values(values, 0.0, |result, x| select_max(result, x.abs()), select_max)
}

/// A fold in independent lanes, which the compiler can put in vector registers.
#[inline(always)]
pub fn reduce_values(
    values: &[f32],
    initial: f32,
    step: impl Fn(f32, f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (chunks, remainder) = values.as_chunks::<LANES>();
    let mut lanes = [initial; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = step(lanes[lane], chunk[lane]);
        }
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    remainder.iter().copied().fold(lanes[0], step)
}

/// Adding this to a float of magnitude below 2^22 leaves the nearest integer in its low bits.
pub const ROUNDING_OFFSET: f32 = 12_582_912.0;

/// Rounds each `value * scale`, which must fit.
#[inline(always)]
pub fn quantize_values(values: &[f32], scale: f32, output: &mut [i16]) {
    for (output, value) in output.iter_mut().zip(values) {
        *output = (value * scale + ROUNDING_OFFSET).to_bits() as i16;
    }
}

/// The exponential to six digits, in a form that vectorises. Very small results are 0, because
/// subnormal numbers would slow all that follows.
#[inline(always)]
pub fn approximate_exp(x: f32) -> f32 {
    let clamped = select_max(if x < 80.0 { x } else { 80.0 }, -80.0);
    let rounded = clamped * std::f32::consts::LOG2_E + ROUNDING_OFFSET;
    let r = clamped - (rounded - ROUNDING_OFFSET) * std::f32::consts::LN_2;
    let series = 1.0
        + r * (1.0
            + r * (0.5
                + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x < -50.0 { 0.0 } else { series * power }
}
