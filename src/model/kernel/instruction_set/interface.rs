//! The operations that each instruction set implements.

use super::super::vector::LANES;

/// [`LANES`] values of 32 bits: one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Line<T>(pub [T; LANES]);

/// A value of an implementing type proves that the processor has its instructions. Each method
/// works on every 32-bit lane of a register independently.
pub trait InstructionSet: Copy {
    type Register: Copy;
    /// The array of registers that holds a [`Line`].
    type Registers: Copy + AsRef<[Self::Register]> + AsMut<[Self::Register]>;
    /// How many accumulators a 16-bit product uses for each output, 1 or 2. A second one hides the
    /// latency of an instruction that both multiplies and adds, if there are registers to spare.
    const WORD_ACCUMULATORS: usize = 1;
    /// Whether the registers hold the accumulators of two panels. Each input is then loaded once for
    /// both, which makes a batch about a fifth faster.
    const FITS_TWO_PANELS: bool = false;

    fn splat(self, bits: u32) -> Self::Register;

    /// `sums` plus the dot product of two pairs of `i16`. `inputs` is a [`Self::splat`].
    fn add_word_products(
        self,
        sums: Self::Register,
        weights: Self::Register,
        inputs: Self::Register,
    ) -> Self::Register;

    /// The bits with which to start [`Self::add_byte_products`], so that the weights' offset cancels.
    #[inline(always)]
    fn select_correction(correction: &OffsetCorrection) -> u32 {
        correction.total as u32
    }

    /// `sums` plus the dot product of four `i8` inputs and four weights with an offset of 128. The
    /// representation of `sums` is private to the instruction set.
    fn add_byte_products(
        self,
        sums: Self::Register,
        weights: Self::Register,
        inputs: Self::Register,
    ) -> Self::Register;

    /// The `f32` nearest to `sums` times a positive `i16`, which is in both halves of `multipliers`.
    fn scale_byte_sums(self, sums: Self::Register, multipliers: Self::Register) -> Self::Register;

    /// `a * b + c` in `f32`, rounded once.
    fn multiply_add(
        self,
        a: Self::Register,
        b: Self::Register,
        c: Self::Register,
    ) -> Self::Register;

    #[inline(always)]
    fn splat_line(self, bits: u32) -> Self::Registers {
        load_line::<Self, _>(&Line([bits; LANES]))
    }
}

/// -128 times the sum of a group's inputs.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct OffsetCorrection {
    pub total: i32,
    /// For the first and the last two bytes of the lanes, each modulo 2^16.
    pub halves: u32,
}

/// Types of 32 bits, for which every bit pattern is a value.
pub trait Lane: Copy {}
impl Lane for u32 {}
impl Lane for i32 {}
impl Lane for f32 {}
impl Lane for [i16; 2] {}

#[inline(always)]
pub fn load_line<I: InstructionSet, T: Lane>(line: &Line<T>) -> I::Registers {
    const { assert!(size_of::<I::Registers>() == size_of::<Line<T>>()) };
    // SAFETY: the sizes are equal, and a register can hold any bits.
    unsafe { std::mem::transmute_copy(line) }
}

#[inline(always)]
pub fn store_line<I: InstructionSet, T: Lane>(registers: I::Registers) -> [T; LANES] {
    const { assert!(size_of::<I::Registers>() == size_of::<[T; LANES]>()) };
    // SAFETY: the sizes are equal, and a `Lane` can hold any bits.
    unsafe { std::mem::transmute_copy(&registers) }
}

/// A computation that is generic over the instruction set.
pub trait Kernel {
    /// This and all that it calls must be `#[inline(always)]`, to be compiled with `instructions`.
    fn run<I: InstructionSet>(self, instructions: I);
}

/// Defines a type whose values exist only on a processor with all of the features.
macro_rules! define_instruction_set {
    ($name:ident, $is_detected:ident, [$($feature:tt),+]) => {
        #[derive(Clone, Copy, Debug)]
        pub struct $name(());

        impl $name {
            pub fn detect() -> Option<Self> {
                ($(std::arch::$is_detected!($feature))&&+).then_some(Self(()))
            }

            pub fn run_kernel(self, kernel: impl super::interface::Kernel) {
                $(#[target_feature(enable = $feature)])+
                fn run_with_features(instructions: $name, kernel: impl super::interface::Kernel) {
                    kernel.run(instructions);
                }
                // SAFETY: `self` comes from `detect`.
                unsafe { run_with_features(self, kernel) }
            }
        }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use define_instruction_set;
