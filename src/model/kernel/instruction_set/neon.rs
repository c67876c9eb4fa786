//! NEON with the dot product instructions of ARMv8.2.

#![expect(clippy::undocumented_unsafe_blocks, reason = "in each, `self` proves the CPU features")]

use std::arch::aarch64::*;
use std::arch::asm;

use super::interface::{InstructionSet, OffsetCorrection, define_instruction_set};

define_instruction_set!(NeonDotProduct, is_aarch64_feature_detected, ["neon", "dotprod"]);

impl InstructionSet for NeonDotProduct {
    type Register = int32x4_t;
    type Registers = [int32x4_t; 4];

    #[inline(always)]
    fn splat(self, bits: u32) -> int32x4_t {
        unsafe { vdupq_n_s32(bits as i32) }
    }

    #[inline(always)]
    fn add_word_products(
        self,
        sums: int32x4_t,
        weights: int32x4_t,
        inputs: int32x4_t,
    ) -> int32x4_t {
        unsafe {
            let inputs = vreinterpretq_s16_s32(inputs);
            let sums = vmlal_laneq_s16::<0>(sums, vmovn_s32(weights), inputs);
            vmlal_laneq_s16::<1>(sums, vshrn_n_s32::<16>(weights), inputs)
        }
    }

    /// `sdot` takes signed weights, so their offset is removed before the product.
    #[inline(always)]
    fn select_correction(_: &OffsetCorrection) -> u32 {
        0
    }

    #[inline(always)]
    fn add_byte_products(
        self,
        sums: int32x4_t,
        weights: int32x4_t,
        inputs: int32x4_t,
    ) -> int32x4_t {
        unsafe { add_dot_products(sums, veorq_s32(weights, self.splat(0x8080_8080)), inputs) }
    }

    #[inline(always)]
    fn scale_byte_sums(self, sums: int32x4_t, multipliers: int32x4_t) -> int32x4_t {
        unsafe {
            vreinterpretq_s32_f32(vcvtq_f32_s32(vmulq_s32(sums, vshrq_n_s32::<16>(multipliers))))
        }
    }

    #[inline(always)]
    fn multiply_add(self, a: int32x4_t, b: int32x4_t, c: int32x4_t) -> int32x4_t {
        unsafe {
            let (a, b) = (vreinterpretq_f32_s32(a), vreinterpretq_f32_s32(b));
            vreinterpretq_s32_f32(vfmaq_f32(vreinterpretq_f32_s32(c), a, b))
        }
    }
}

/// The intrinsic `vdotq_s32` is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn add_dot_products(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
            sums = inout(vreg) sums, a = in(vreg) a, b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
