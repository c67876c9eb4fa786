//! The operations that decide a model's speed.
//!
//! A row's result never depends on the other rows of its batch, on the number of threads or on the
//! instruction set, so a sequence gets the same logits however it is scheduled.

mod attention;
mod instruction_set;
mod int16;
mod linear;
mod matrix;
mod precision;
#[cfg(test)]
mod precision_tests;
mod q8;
mod rowwise;
mod vector;

pub use attention::{AttentionShape, Mask, PAGE_TOKENS, Page, Span, compute_attention};
pub use int16::I16;
pub use linear::Linear;
pub use matrix::Matrix;
pub use precision::Precision;
pub use q8::Q8;
pub use rowwise::{Norm, apply_gelu, apply_swiglu, rotate_head};
pub use vector::{apply_softmax, find_max_abs, sum_values};
