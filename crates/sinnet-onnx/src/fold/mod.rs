//! The kernels of constant folding: ONNX operators on constant tensors.
//!
//! They are Sinnet's own, so that an optimized model does not depend on which evaluator a machine
//! has. Floats are computed as `f64` and integers as `i128`.
//!
//! A kernel returns `None` for inputs that it does not support, and wherever runtimes may differ by
//! more than rounding, such as on a cast or a sum that overflows. The node then stays in the graph.
//! Where a kernel takes a `shape`, that is the shape which inference found for its output.

mod elementwise;
mod indices;
mod layout;
mod sums;

pub use elementwise::cast;
pub(crate) use elementwise::{BinaryOp, Comparison, binary, compare, unary};
pub(crate) use indices::broadcast_indices;
pub use layout::transpose;
pub(crate) use layout::{
    AxisCut, Triangle, choose, concat, expand, gather, slice, split, tile, triangle,
};
pub(crate) use sums::{Reduction, matmul, reduce};

use crate::graph::DataType;

/// `f64` holds every integer below this exactly. Some runtimes compute with integers as `f64`.
const EXACT_INTEGER_LIMIT: i128 = 1 << 53;

/// Whether operators compute in this type: floats of 16 bits or more, `bool`, and integers of whole bytes.
pub(crate) fn is_computable(data_type: DataType) -> bool {
    let is_whole_byte_integer = data_type.integer_range().is_some() && data_type.size().is_some();
    data_type.is_wide_float() || is_whole_byte_integer
}

pub(crate) fn is_negative_zero(value: f64) -> bool {
    value == 0.0 && value.is_sign_negative()
}
