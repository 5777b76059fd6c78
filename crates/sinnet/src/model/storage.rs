//! The two forms in which a layer keeps a param, and the two of its gradient.
//!
//! Only tables have the second forms, in which a step costs what its batch touches. Whoever asks for a
//! whole tensor gets a dense one. Changing the form changes no value, and no later step.

use sinnet_ops::table::{Layout, LazyTable, Part, RowGradient};

use crate::{DType, Result, Tensor};

/// The values of a param.
#[derive(Clone, Debug)]
pub enum Weights {
    /// A plain tensor.
    Dense(Tensor),
    /// A table whose rows are brought up to date as they are read. The optimizer has a clone of it.
    Lazy(LazyTable),
}

impl Weights {
    /// The size along each axis.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Dense(tensor) => tensor.shape().to_vec(),
            Self::Lazy(table) => table.layout().shape(),
        }
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Dense(tensor) => tensor.dtype(),
            Self::Lazy(_) => DType::F32,
        }
    }

    /// The tensor, if this is one.
    pub fn as_dense(&self) -> Option<&Tensor> {
        match self {
            Self::Dense(tensor) => Some(tensor),
            Self::Lazy(_) => None,
        }
    }

    /// The present values.
    pub fn to_dense(&self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor.clone()),
            Self::Lazy(table) => Ok(table.to_dense(Part::Weights)?),
        }
    }

    /// Changes to the dense form, and returns its tensor.
    pub(crate) fn make_dense(&mut self) -> Result<&mut Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor),
            Self::Lazy(table) => {
                *self = Self::Dense(table.open(Part::Weights)?);
                self.make_dense()
            }
        }
    }
}

/// The gradient of a param.
#[derive(Clone, Debug)]
pub enum Gradient {
    /// A plain tensor.
    Dense(Tensor),
    /// The rows of a table that have a gradient.
    Rows(RowGradient),
}

impl Gradient {
    /// The tensor, if this is one.
    pub fn as_dense(&self) -> Option<&Tensor> {
        match self {
            Self::Dense(tensor) => Some(tensor),
            Self::Rows(_) => None,
        }
    }

    /// The gradient of every value.
    pub fn to_dense(&self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor.clone()),
            Self::Rows(rows) => Ok(rows.to_dense()?),
        }
    }

    /// The rows that hold anything but zeros, in no particular order.
    pub fn nonzero_rows(&self, layout: Layout) -> Result<Vec<u32>> {
        match self {
            Self::Dense(tensor) => Ok(layout.nonzero_rows(tensor.as_slice()?)),
            Self::Rows(rows) => Ok(rows.nonzero_rows()),
        }
    }

    /// Changes to the dense form, and returns its tensor.
    pub(crate) fn make_dense(&mut self) -> Result<&mut Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor),
            Self::Rows(_) => {
                *self = Self::Dense(self.to_dense()?);
                self.make_dense()
            }
        }
    }
}

/// The dense copy of a table, for a caller that cannot return an error. Like a clone of a `Vec`, it
/// fails only if memory runs out.
pub(crate) fn expect_memory(dense_copy: Result<Tensor>) -> Tensor {
    dense_copy.unwrap_or_else(|error| panic!("cannot make a dense copy of a table: {error}"))
}
