// The VNNI instructions as Intel's manual defines them, in scalar code. `run-vnni` appends this file to
// x86.rs, where these functions shadow those of `std::arch`.

macro_rules! define_dot_product {
    ($name:ident, $register:ty, $weight:ty, $input:ty) => {
        unsafe fn $name(sums: $register, weights: $register, inputs: $register) -> $register {
            const LANE_COUNT: usize = size_of::<$register>() / size_of::<i32>();
            const GROUP_SIZE: usize = size_of::<i32>() / size_of::<$input>();
            use std::mem::transmute;
            let mut sums: [i32; LANE_COUNT] = unsafe { transmute(sums) };
            let weights: [[$weight; GROUP_SIZE]; LANE_COUNT] = unsafe { transmute(weights) };
            let inputs: [[$input; GROUP_SIZE]; LANE_COUNT] = unsafe { transmute(inputs) };
            for (lane, sum) in sums.iter_mut().enumerate() {
                for (weight, input) in weights[lane].into_iter().zip(inputs[lane]) {
                    *sum = sum.wrapping_add(i32::from(weight) * i32::from(input));
                }
            }
            unsafe { transmute(sums) }
        }
    };
}

define_dot_product!(_mm256_dpbusd_avx_epi32, __m256i, u8, i8);
define_dot_product!(_mm256_dpwssd_avx_epi32, __m256i, i16, i16);
define_dot_product!(_mm512_dpbusd_epi32, __m512i, u8, i8);
define_dot_product!(_mm512_dpwssd_epi32, __m512i, i16, i16);
