//! Scalar code, for any processor. It is also the reference for the other instruction sets.

use super::super::vector::LANES;
use super::interface::InstructionSet;

#[derive(Clone, Copy)]
pub struct Portable;

impl InstructionSet for Portable {
    type Register = i32;
    type Registers = [i32; LANES];

    #[inline(always)]
    fn splat(self, bits: u32) -> i32 {
        bits as i32
    }

    #[inline(always)]
    fn add_word_products(self, sums: i32, weights: i32, inputs: i32) -> i32 {
        let low = i32::from(weights as i16) * i32::from(inputs as i16);
        sums + low + (weights >> 16) * (inputs >> 16)
    }

    #[inline(always)]
    fn add_byte_products(self, sums: i32, weights: i32, inputs: i32) -> i32 {
        let pairs = weights.to_le_bytes().into_iter().zip(inputs.to_le_bytes());
        pairs.fold(sums, |sum, (weight, input)| sum + i32::from(weight) * i32::from(input as i8))
    }

    #[inline(always)]
    fn scale_byte_sums(self, sums: i32, multipliers: i32) -> i32 {
        ((sums * (multipliers >> 16)) as f32).to_bits() as i32
    }

    #[inline(always)]
    fn multiply_add(self, a: i32, b: i32, c: i32) -> i32 {
        let to_float = |bits: i32| f32::from_bits(bits as u32);
        to_float(a).mul_add(to_float(b), to_float(c)).to_bits() as i32
    }
}
