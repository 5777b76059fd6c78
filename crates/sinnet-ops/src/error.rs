//! The errors of operations on tensors.

use std::fmt::Debug;

use crate::{DType, Device, Tensor};

/// The result of an operation on tensors.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on tensors failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Sizes that must agree do not.
    #[error("expected {what} {expected}, got {actual}")]
    #[non_exhaustive]
    Shape {
        /// Which size, such as `width`.
        what: &'static str,
        /// What the operation needs.
        expected: String,
        /// What it was given.
        actual: String,
    },
    /// A tensor has the wrong element type.
    #[error("expected {expected} values, got {actual}")]
    #[non_exhaustive]
    DType {
        /// What the operation needs.
        expected: &'static str,
        /// What it was given.
        actual: DType,
    },
    /// A tensor lives on another device than the operation.
    #[error("expected a tensor on {expected}, got one on {actual}")]
    #[non_exhaustive]
    Device {
        /// Where the operation runs.
        expected: Device,
        /// Where the tensor lives.
        actual: Device,
    },
    /// A shape has more values than [`Tensor::MAX_LEN`].
    #[error("shape {0:?} passes the limit of {max} values in a tensor", max = Tensor::MAX_LEN)]
    TooLarge(Vec<usize>),
    /// A device has no room for a tensor.
    #[error("{device} is out of memory: it has no room for {bytes} more bytes")]
    OutOfMemory {
        /// The device that is full.
        device: Device,
        /// The size of the request.
        bytes: usize,
    },
    /// An index is outside what it indexes.
    #[error("{0}")]
    Index(String),
    /// An argument is outside its range.
    #[error("{0}")]
    Invalid(String),
    /// A device or its libraries are missing, or failed.
    #[error("{0}")]
    Backend(String),
}

/// Fails with [`Error::Shape`] unless the two sizes are equal.
pub(crate) fn expect<T: PartialEq + Debug>(
    what: &'static str,
    expected: T,
    actual: T,
) -> Result<()> {
    if expected == actual {
        return Ok(());
    }
    Err(Error::Shape { what, expected: format!("{expected:?}"), actual: format!("{actual:?}") })
}

/// An [`Error::Shape`] for a shape that differs from the expected one.
pub(crate) fn shape_mismatch(what: &'static str, expected: &[usize], actual: &[usize]) -> Error {
    wrong_shape(what, &format!("{expected:?}"), actual)
}

/// An [`Error::Shape`] for a shape that does not match a pattern, such as `[rows, width]`.
pub(crate) fn wrong_shape(what: &'static str, pattern: &str, actual: &[usize]) -> Error {
    Error::Shape { what, expected: pattern.into(), actual: format!("{actual:?}") }
}
