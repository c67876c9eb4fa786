//! The position and type of a tensor in a file.

use std::ops::Range;

use crate::model::tensor::FloatType;

/// How a tensor is stored in its file.
pub(super) struct Layout {
    pub byte_range: Range<usize>,
    /// The name of the type if it is not supported.
    pub float_type: Result<FloatType, String>,
    pub shape: Vec<usize>,
    /// In elements. `None` means row-major order.
    pub strides: Option<Vec<usize>>,
}
