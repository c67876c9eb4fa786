//! AVX2 and AVX-512, each with and without VNNI.

#![expect(clippy::undocumented_unsafe_blocks, reason = "in each, `self` proves the CPU features")]

use std::arch::asm;
use std::arch::x86_64::*;

use super::interface::{InstructionSet, OffsetCorrection, define_instruction_set};

define_instruction_set!(Avx2, is_x86_feature_detected, ["avx2", "fma"]);
define_instruction_set!(AvxVnni, is_x86_feature_detected, ["avx2", "fma", "avxvnni"]);
define_instruction_set!(Avx512, is_x86_feature_detected, ["avx512f", "avx512bw"]);
define_instruction_set!(Avx512Vnni, is_x86_feature_detected, ["avx512f", "avx512bw", "avx512vnni"]);

impl InstructionSet for Avx2 {
    type Register = __m256i;
    type Registers = [__m256i; 2];

    #[inline(always)]
    fn splat(self, bits: u32) -> __m256i {
        unsafe { _mm256_set1_epi32(bits as i32) }
    }

    #[inline(always)]
    fn add_word_products(self, sums: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
        unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(weights, inputs)) }
    }

    #[inline(always)]
    fn select_correction(correction: &OffsetCorrection) -> u32 {
        correction.halves
    }

    /// A lane holds two sums of 16 bits. They may wrap around, but their final values fit.
    #[inline(always)]
    fn add_byte_products(self, sums: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
        unsafe {
            prevent_reassociation(_mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, inputs)))
        }
    }

    #[inline(always)]
    fn scale_byte_sums(self, sums: __m256i, multipliers: __m256i) -> __m256i {
        unsafe { _mm256_castps_si256(_mm256_cvtepi32_ps(_mm256_madd_epi16(sums, multipliers))) }
    }

    #[inline(always)]
    fn multiply_add(self, a: __m256i, b: __m256i, c: __m256i) -> __m256i {
        unsafe {
            let (a, b) = (_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
            _mm256_castps_si256(_mm256_fmadd_ps(a, b, _mm256_castsi256_ps(c)))
        }
    }
}

/// Returns `sums`. The compiler would otherwise reorder a chain of additions, and run out of registers.
#[inline]
#[target_feature(enable = "avx2")]
fn prevent_reassociation(mut sums: __m256i) -> __m256i {
    unsafe { asm!("/* {0} */", inout(ymm_reg) sums, options(nomem, nostack, preserves_flags)) };
    sums
}

impl InstructionSet for AvxVnni {
    type Register = __m256i;
    type Registers = [__m256i; 2];

    #[inline(always)]
    fn splat(self, bits: u32) -> __m256i {
        Avx2(()).splat(bits)
    }

    #[inline(always)]
    fn add_word_products(self, sums: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
        unsafe { _mm256_dpwssd_avx_epi32(sums, weights, inputs) }
    }

    #[inline(always)]
    fn add_byte_products(self, sums: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
        unsafe { _mm256_dpbusd_avx_epi32(sums, weights, inputs) }
    }

    #[inline(always)]
    fn scale_byte_sums(self, sums: __m256i, multipliers: __m256i) -> __m256i {
        unsafe {
            let multipliers = _mm256_cvtepi32_ps(_mm256_srli_epi32::<16>(multipliers));
            _mm256_castps_si256(_mm256_mul_ps(_mm256_cvtepi32_ps(sums), multipliers))
        }
    }

    #[inline(always)]
    fn multiply_add(self, a: __m256i, b: __m256i, c: __m256i) -> __m256i {
        Avx2(()).multiply_add(a, b, c)
    }
}

impl InstructionSet for Avx512 {
    type Register = __m512i;
    type Registers = [__m512i; 1];
    const FITS_TWO_PANELS: bool = true;

    #[inline(always)]
    fn splat(self, bits: u32) -> __m512i {
        unsafe { _mm512_set1_epi32(bits as i32) }
    }

    #[inline(always)]
    fn add_word_products(self, sums: __m512i, weights: __m512i, inputs: __m512i) -> __m512i {
        unsafe { _mm512_add_epi32(sums, _mm512_madd_epi16(weights, inputs)) }
    }

    #[inline(always)]
    fn select_correction(correction: &OffsetCorrection) -> u32 {
        correction.halves
    }

    #[inline(always)]
    fn add_byte_products(self, sums: __m512i, weights: __m512i, inputs: __m512i) -> __m512i {
        unsafe {
            prevent_reassociation_512(_mm512_add_epi16(sums, _mm512_maddubs_epi16(weights, inputs)))
        }
    }

    #[inline(always)]
    fn scale_byte_sums(self, sums: __m512i, multipliers: __m512i) -> __m512i {
        unsafe { _mm512_castps_si512(_mm512_cvtepi32_ps(_mm512_madd_epi16(sums, multipliers))) }
    }

    #[inline(always)]
    fn multiply_add(self, a: __m512i, b: __m512i, c: __m512i) -> __m512i {
        unsafe {
            let (a, b) = (_mm512_castsi512_ps(a), _mm512_castsi512_ps(b));
            _mm512_castps_si512(_mm512_fmadd_ps(a, b, _mm512_castsi512_ps(c)))
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn prevent_reassociation_512(mut sums: __m512i) -> __m512i {
    unsafe { asm!("/* {0} */", inout(zmm_reg) sums, options(nomem, nostack, preserves_flags)) };
    sums
}

impl InstructionSet for Avx512Vnni {
    type Register = __m512i;
    type Registers = [__m512i; 1];
    const FITS_TWO_PANELS: bool = true;
    const WORD_ACCUMULATORS: usize = 2;

    #[inline(always)]
    fn splat(self, bits: u32) -> __m512i {
        Avx512(()).splat(bits)
    }

    #[inline(always)]
    fn add_word_products(self, sums: __m512i, weights: __m512i, inputs: __m512i) -> __m512i {
        unsafe { _mm512_dpwssd_epi32(sums, weights, inputs) }
    }

    #[inline(always)]
    fn add_byte_products(self, sums: __m512i, weights: __m512i, inputs: __m512i) -> __m512i {
        unsafe { _mm512_dpbusd_epi32(sums, weights, inputs) }
    }

    #[inline(always)]
    fn scale_byte_sums(self, sums: __m512i, multipliers: __m512i) -> __m512i {
        unsafe {
            let multipliers = _mm512_cvtepi32_ps(_mm512_srli_epi32::<16>(multipliers));
            _mm512_castps_si512(_mm512_mul_ps(_mm512_cvtepi32_ps(sums), multipliers))
        }
    }

    #[inline(always)]
    fn multiply_add(self, a: __m512i, b: __m512i, c: __m512i) -> __m512i {
        Avx512(()).multiply_add(a, b, c)
    }
}
