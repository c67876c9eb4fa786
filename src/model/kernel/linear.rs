//! A linear layer in integers. Its weights are stored in panels of a few outputs, which stay in the
//! processor's cache while they are multiplied with each row of a batch.

use rayon::prelude::*;

use super::instruction_set::{Backend, InstructionSet, Kernel};
use super::matrix::Matrix;
use super::precision::{CACHE_LINE_BYTES, INPUT_ALIGNMENT, Precision, Prefetch, TILE_ROWS};
use super::vector::LANES;
use crate::error::{Error, Result};
use crate::stats::run_vectorized;

/// Outputs in one thread's task: an even number of panels.
const TASK_COLUMNS: usize = 6 * LANES;

pub struct Linear<P: Precision> {
    /// Panel after panel.
    weights: Vec<P::Weights>,
    scales: Vec<[f32; LANES]>,
    biases: Vec<[f32; LANES]>,
    input_count: usize,
    output_count: usize,
}

impl<P: Precision> Linear<P> {
    /// The layer has an output for each of `biases`. `read_row` writes the weights of one output.
    pub fn new(
        input_count: usize,
        mut biases: Vec<f32>,
        read_row: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Result<Self> {
        let (output_count, panel_length) = (biases.len(), count_groups::<P>(input_count));
        // Even, because some instruction sets multiply two panels at once.
        let panel_count = output_count.div_ceil(LANES).next_multiple_of(2);
        let mut weights = Vec::new();
        if weights.try_reserve_exact(panel_count * panel_length).is_err() {
            return Err(Error::Model("there is not enough memory for this model".into()));
        }
        weights
            .par_extend(rayon::iter::repeat_n(P::Weights::default(), panel_count * panel_length));
        let mut scales = vec![[0.0; LANES]; panel_count];
        let panels = weights.par_chunks_mut(panel_length).zip(&mut scales).enumerate();
        panels.for_each(|(panel_index, (panel, scales))| {
            let mut row = vec![0.0; input_count];
            for (lane, output) in (panel_index * LANES..output_count).take(LANES).enumerate() {
                read_row(output, &mut row);
                scales[lane] = run_vectorized(
                    #[inline(always)]
                    || P::quantize_weights(&row, lane, panel),
                );
            }
        });
        biases.resize(panel_count * LANES, 0.0);
        let biases = biases.as_chunks().0.to_vec();
        Ok(Self { weights, scales, biases, input_count, output_count })
    }

    /// A layer without biases, from a row of `weights` for each output.
    pub fn from_matrix(weights: &Matrix) -> Result<Self> {
        Self::new(weights.column_count(), vec![0.0; weights.count_rows()], |output, row| {
            row.copy_from_slice(weights.get_row(output));
        })
    }

    pub fn count_bytes(&self) -> usize {
        size_of_val(&self.weights[..])
    }

    pub fn forward(&self, input: &Matrix) -> Matrix {
        self.forward_onto(input, Matrix::new_zeroed(input.count_rows(), self.output_count))
    }

    /// `residual` plus the layer's output.
    pub fn forward_onto(&self, input: &Matrix, mut residual: Matrix) -> Matrix {
        let shape = (input.column_count(), residual.count_rows(), residual.column_count());
        assert_eq!(shape, (self.input_count, input.count_rows(), self.output_count));
        let row_length = count_groups::<P>(self.input_count);
        let mut inputs = vec![P::Inputs::default(); input.count_rows() * row_length];
        let quantize_row = |(row, inputs)| {
            run_vectorized(
                #[inline(always)]
                || P::quantize_inputs(row, inputs),
            )
        };
        let input_scales: Vec<f32> =
            input.par_rows().zip(inputs.par_chunks_mut(row_length)).map(quantize_row).collect();
        let mut tasks: Vec<_> = (0..self.output_count.div_ceil(TASK_COLUMNS))
            .map(|index| ColumnTask {
                layer: self,
                inputs: &inputs,
                input_scales: &input_scales,
                first_column: index * TASK_COLUMNS,
                outputs: Vec::with_capacity(input.count_rows()),
            })
            .collect();
        for row in residual.iter_rows_mut() {
            for (task, columns) in tasks.iter_mut().zip(row.chunks_mut(TASK_COLUMNS)) {
                task.outputs.push(columns);
            }
        }
        tasks.into_par_iter().for_each(|task| Backend::get_fastest().run_kernel(task));
        residual
    }
}

fn count_groups<P: Precision>(input_count: usize) -> usize {
    input_count.next_multiple_of(INPUT_ALIGNMENT) / P::GROUP_SIZE
}

/// Computes up to [`TASK_COLUMNS`] outputs for every row.
struct ColumnTask<'a, P: Precision> {
    layer: &'a Linear<P>,
    inputs: &'a [P::Inputs],
    input_scales: &'a [f32],
    first_column: usize,
    /// The task's columns of each row.
    outputs: Vec<&'a mut [f32]>,
}

impl<P: Precision> Kernel for ColumnTask<'_, P> {
    #[inline(always)]
    fn run<I: InstructionSet>(self, instructions: I) {
        if I::FITS_TWO_PANELS {
            self.compute_tiles::<I, 2>(instructions);
        } else {
            self.compute_tiles::<I, 1>(instructions);
        }
    }
}

impl<P: Precision> ColumnTask<'_, P> {
    /// Computes `C` panels at a time.
    #[inline(always)]
    fn compute_tiles<I: InstructionSet, const C: usize>(mut self, instructions: I) {
        let row_count = self.outputs.len();
        let columns = (self.first_column..self.layer.output_count).take(TASK_COLUMNS);
        for column in columns.step_by(C * LANES) {
            for row in (0..row_count).step_by(TILE_ROWS) {
                match row_count - row {
                    1 => self.compute_tile::<I, 1, C>(instructions, row, column),
                    2 => self.compute_tile::<I, 2, C>(instructions, row, column),
                    3 => self.compute_tile::<I, 3, C>(instructions, row, column),
                    4 => self.compute_tile::<I, 4, C>(instructions, row, column),
                    5 => self.compute_tile::<I, 5, C>(instructions, row, column),
                    _ => self.compute_tile::<I, TILE_ROWS, C>(instructions, row, column),
                }
            }
        }
    }

    /// Computes `N` rows from `first_row`, and `C` panels of outputs from `column`.
    #[inline(always)]
    fn compute_tile<I: InstructionSet, const N: usize, const C: usize>(
        &mut self,
        instructions: I,
        first_row: usize,
        column: usize,
    ) {
        let Linear { weights, scales, biases, input_count, .. } = self.layer;
        let (length, first_panel) = (count_groups::<P>(*input_count), column / LANES);
        let weights = &weights[first_panel * length..][..C * length];
        // Each tile prefetches its share of the next panels, so that memory is read during arithmetic.
        let stride = CACHE_LINE_BYTES.div_ceil(self.outputs.len().div_ceil(TILE_ROWS));
        let offset = first_row / TILE_ROWS * (size_of_val(weights) / CACHE_LINE_BYTES) * stride;
        let address = weights.as_ptr_range().end.cast::<i8>().wrapping_add(offset);
        let panels = std::array::from_fn(|panel| &weights[panel * length..][..length]);
        let rows = std::array::from_fn(|row| &self.inputs[(first_row + row) * length..][..length]);
        let products =
            P::multiply_tile::<I, N, C>(instructions, panels, rows, Prefetch::new(address, stride));
        let (outputs, input_scales) =
            (&mut self.outputs[first_row..][..N], &self.input_scales[first_row..][..N]);
        for (panel, products) in (first_panel..).zip(products) {
            let (biases, scales) = (biases[panel], scales[panel]);
            for row in 0..N {
                let mut values = biases;
                for lane in 0..LANES {
                    values[lane] += products[row][lane] * scales[lane] * input_scales[row];
                }
                let output = outputs[row].get_mut(panel * LANES - self.first_column..);
                let output = output.unwrap_or_default();
                match output.first_chunk_mut::<LANES>() {
                    Some(output) => {
                        for lane in 0..LANES {
                            output[lane] += values[lane];
                        }
                    }
                    None => add_partial_panel(values, output),
                }
            }
        }
    }
}

/// Not inlined, or the compiler would merge the fixed-length case into this slower one.
#[cold]
#[inline(never)]
fn add_partial_panel(values: [f32; LANES], output: &mut [f32]) {
    output.iter_mut().zip(values).for_each(|(output, value)| *output += value);
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};
    use proptest::prelude::*;
    use proptest::test_runner::TestCaseResult;

    use super::super::{I16, Q8};
    use super::*;

    const SHAPE: (usize, usize) = (101, 41);

    /// The inputs are rows of the weights, so that some products are as large as they can be: about
    /// 12,000.
    fn check_layer<P: Precision>(
        values: &[f32],
        row_count: usize,
        tolerance: f32,
    ) -> TestCaseResult {
        let weights = Matrix::new(values.to_vec(), SHAPE.1);
        let layer = Linear::<P>::new(SHAPE.1, vec![500.0; SHAPE.0], |output, row| {
            row.copy_from_slice(weights.get_row(output));
        })?;
        let actual = layer.forward(&weights.select_rows(&Vec::from_iter(0..row_count)));
        let array = Array2::from_shape_vec(SHAPE, values.to_vec())?;
        let expected = array.slice(s![..row_count, ..]).dot(&array.t()) + 500.0;
        for (actual, expected) in actual.values().iter().zip(&expected) {
            prop_assert!((actual - expected).abs() < tolerance);
        }
        let last_row = [row_count - 1];
        prop_assert_eq!(
            layer.forward(&weights.select_rows(&last_row)),
            actual.select_rows(&last_row)
        );
        Ok(())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::create_proptest_config() })]

        #[test]
        fn agrees_with_ndarray_and_ignores_the_batch(
            values in prop::collection::vec(-30.0_f32..30.0, SHAPE.0 * SHAPE.1),
            row_count in 1_usize..15,
        ) {
            check_layer::<I16>(&values, row_count, 1.0)?;
            check_layer::<Q8>(&values, row_count, 110.0)?;
        }
    }
}
