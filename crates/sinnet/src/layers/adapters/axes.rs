//! Making a matrix of a tensor with more axes.

use crate::{Result, Tensor};

/// How a tensor becomes the one that an adapter's layer gets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axes {
    Keep,
    /// All axes but the last become one.
    JoinLeading,
    /// All axes but the first become one.
    JoinTrailing,
}

impl Axes {
    pub(super) fn join(self, x: &Tensor) -> Result<Tensor> {
        match (self, x.shape()) {
            (Self::JoinLeading, [leading @ .., width]) => {
                Ok(x.reshape([leading.iter().product(), *width])?)
            }
            (Self::JoinTrailing, [rows, trailing @ ..]) => {
                Ok(x.reshape([*rows, trailing.iter().product()])?)
            }
            _ => Ok(x.clone()),
        }
    }

    /// Gives the layer's output `y` back any leading axes that its input lost.
    pub(super) fn restore(self, y: Tensor, input_shape: &[usize]) -> Result<Tensor> {
        match (self, input_shape) {
            (Self::JoinLeading, [leading @ .., _]) => {
                Ok(y.reshape([leading, &[y.width()]].concat())?)
            }
            _ => Ok(y),
        }
    }
}
