//! What the 8-bit and 16-bit matrix products have in common.

use super::instruction_set::InstructionSet;
use super::vector::LANES;

/// Input rows that are multiplied together. Their accumulators fill the registers of AVX2 and NEON.
pub const TILE_ROWS: usize = 6;
/// Rows are padded with zeros to a multiple of this many inputs.
pub const INPUT_ALIGNMENT: usize = 32;
pub const CACHE_LINE_BYTES: usize = 64;

/// A quantisation format. Weights are stored in panels, each for [`LANES`] outputs.
pub trait Precision {
    /// The weights of [`Self::GROUP_SIZE`] inputs for each output of a panel.
    type Weights: Copy + Default + Send + Sync;
    /// [`Self::GROUP_SIZE`] inputs.
    type Inputs: Copy + Default + Send + Sync;
    const GROUP_SIZE: usize;

    /// Stores the weights of the output `lane`, and returns the scale of its products.
    fn quantize_weights(row: &[f32], lane: usize, panel: &mut [Self::Weights]) -> f32;

    /// Stores a row of inputs, and returns the scale of its products.
    fn quantize_inputs(row: &[f32], inputs: &mut [Self::Inputs]) -> f32;

    /// The unscaled products of `C` panels of one length with `N` rows.
    fn multiply_tile<I: InstructionSet, const N: usize, const C: usize>(
        instructions: I,
        panels: [&[Self::Weights]; C],
        rows: [&[Self::Inputs]; N],
        prefetch: Prefetch,
    ) -> [[[f32; LANES]; N]; C];
}

/// A cursor over memory to load into the cache during arithmetic. It requests each line once, because
/// repeated requests stall Intel's processors.
#[derive(Clone, Copy)]
pub struct Prefetch {
    address: *const i8,
    limit: *const i8,
    stride: usize,
}

impl Prefetch {
    pub const NONE: Self = Self::new(std::ptr::null(), 0);

    /// Loads `stride` bytes from `address` onwards for each cache line of the panels.
    pub const fn new(address: *const i8, stride: usize) -> Self {
        Self { address, limit: address, stride }
    }

    /// To be called for each `line_count` lines of the panels.
    #[inline(always)]
    pub fn prefetch_lines(&mut self, line_count: usize) {
        self.limit = self.limit.wrapping_add(line_count * self.stride);
        while self.address < self.limit {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 processor has this instruction, and it takes any address.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(self.address);
            }
            self.address = self.address.wrapping_add(CACHE_LINE_BYTES);
        }
    }
}
