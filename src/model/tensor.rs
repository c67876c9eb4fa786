//! A checkpoint's tensor, in the type that it was saved in.

use std::ops::Deref;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::kernel::Matrix;
use crate::stats::run_vectorized;

#[derive(Clone, Copy)]
pub enum FloatType {
    F32,
    F16,
    Bf16,
}

impl FloatType {
    pub fn count_bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
}

/// Little-endian values in row-major order. A vector is one row.
pub struct Tensor {
    pub bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    pub float_type: FloatType,
    pub column_count: usize,
}

impl Tensor {
    /// A copy that does not depend on the file.
    pub fn into_owned(self) -> Self {
        Self { bytes: Box::new(self.bytes.to_vec()), ..self }
    }

    pub fn count_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn count_rows(&self) -> usize {
        self.bytes.len() / self.float_type.count_bytes() / self.column_count
    }

    pub fn read_row(&self, index: usize, output: &mut [f32]) {
        let row_bytes = self.column_count * self.float_type.count_bytes();
        let bytes = &self.bytes[index * row_bytes..][..row_bytes];
        run_vectorized(
            #[inline(always)]
            || match self.float_type {
                FloatType::F32 => {
                    for (output, bytes) in output.iter_mut().zip(bytes.as_chunks().0) {
                        *output = f32::from_le_bytes(*bytes);
                    }
                }
                FloatType::Bf16 => {
                    for (output, bytes) in output.iter_mut().zip(bytes.as_chunks().0) {
                        *output = f32::from_bits(u32::from(u16::from_le_bytes(*bytes)) << 16);
                    }
                }
                FloatType::F16 => {
                    let values = bytes.as_chunks().0.iter().map(|bytes| f16::from_le_bytes(*bytes));
                    values.collect::<Vec<_>>().convert_to_f32_slice(output);
                }
            },
        );
    }

    pub fn select_rows(&self, indices: &[u32]) -> Matrix {
        let mut matrix = Matrix::new_zeroed(indices.len(), self.column_count);
        for (row, &index) in matrix.iter_rows_mut().zip(indices) {
            self.read_row(index as usize, row);
        }
        matrix
    }
}
