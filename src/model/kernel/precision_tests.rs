//! Checks each instruction set of this processor. It uses only the standard library, so that
//! the scripts in `tests/kernels` can compile it without the rest of the crate.

use super::instruction_set::{Backend, InstructionSet, Kernel};
use super::int16::I16;
use super::precision::{INPUT_ALIGNMENT, Precision, Prefetch, TILE_ROWS};
use super::q8::Q8;
use super::vector::LANES;

const INPUT_COUNT: usize = 150;

type Products = [[f32; LANES]; TILE_ROWS];

/// Multiplies the first rows of `weights` with all of them.
struct SelfProduct<'a, P> {
    weights: &'a [Vec<f32>],
    products: &'a mut Products,
    precision: std::marker::PhantomData<P>,
}

impl<P: Precision> Kernel for SelfProduct<'_, P> {
    #[inline(always)]
    fn run<I: InstructionSet>(self, instructions: I) {
        let length = INPUT_COUNT.next_multiple_of(INPUT_ALIGNMENT) / P::GROUP_SIZE;
        let mut panel = vec![P::Weights::default(); length];
        let mut inputs = vec![vec![P::Inputs::default(); length]; LANES];
        let scales: Vec<_> = (self.weights.iter().zip(&mut inputs).enumerate())
            .map(|(lane, (row, inputs))| {
                (P::quantize_weights(row, lane, &mut panel), P::quantize_inputs(row, inputs))
            })
            .collect();
        let rows = std::array::from_fn(|row| &inputs[row][..]);
        [*self.products] = P::multiply_tile(instructions, [&panel], rows, Prefetch::NONE);
        let zeros = vec![P::Weights::default(); length];
        let [first, second] =
            P::multiply_tile(instructions, [&zeros, &panel], rows, Prefetch::NONE);
        assert_eq!((first, second), (Products::default(), *self.products));
        for (products, (_, input_scale)) in self.products.iter_mut().zip(&scales) {
            for (product, (weight_scale, _)) in products.iter_mut().zip(&scales) {
                *product *= weight_scale * input_scale;
            }
        }
    }
}

/// Each odd row is the negative of the previous one, so the products include the greatest and the
/// least possible sums. A high `power` makes outliers, and 0 makes all values equal.
fn generate_weights(mut state: u64, power: i32) -> Vec<Vec<f32>> {
    let mut draw_value = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 40) as f32 / (1 << 23) as f32 - 1.0).powi(power)
    };
    let mut rows = Vec::new();
    while rows.len() < LANES {
        let row: Vec<f32> = (0..INPUT_COUNT).map(|_| draw_value()).collect();
        rows.extend([row.iter().map(|value| -value).collect(), row]);
    }
    rows
}

/// `tolerance` is a fraction of the product of the two rows' norms.
fn check_precision<P: Precision>(tolerance: f64) {
    println!("{:?}", Backend::list_supported());
    for seed in 0..120 {
        let weights = &generate_weights(seed, seed as i32 % 12);
        let compute_products = |backend: Backend| {
            let mut products = Products::default();
            let precision = std::marker::PhantomData::<P>;
            backend.run_kernel(SelfProduct { weights, products: &mut products, precision });
            products
        };
        let reference = compute_products(Backend::Portable);
        for backend in Backend::list_supported() {
            assert_eq!(compute_products(backend), reference, "{backend:?}, seed {seed}");
        }
        let dot = |a: usize, b: usize| -> f64 {
            weights[a].iter().zip(&weights[b]).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
        };
        for (row, products) in reference.iter().enumerate() {
            for (lane, &product) in products.iter().enumerate() {
                let error = (f64::from(product) - dot(row, lane)).abs();
                assert!(
                    error < tolerance * (dot(row, row) * dot(lane, lane)).sqrt(),
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn q8_is_close_to_f64_and_identical_on_every_instruction_set() {
    check_precision::<Q8>(0.015);
}

#[test]
fn i16_is_close_to_f64_and_identical_on_every_instruction_set() {
    check_precision::<I16>(0.0002);
}
