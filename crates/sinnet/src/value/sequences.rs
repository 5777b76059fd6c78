//! A list of tensors, stored as one.

use crate::{Ops, Ragged, Result, Tensor};

/// A list of tensors that differ only in their first axis: Thinc's `List[Floats2d]`.
///
/// It is stored like a [`Ragged`], so converting between the two costs nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequences(pub(super) Ragged);

impl Sequences {
    /// Cuts the rows of `data` into sequences.
    pub fn new(data: Tensor, lengths: &[usize]) -> Result<Self> {
        Ok(Self(Ragged::new(data, lengths)?))
    }

    /// Joins one or more tensors in main memory.
    pub fn from_tensors(tensors: &[Tensor]) -> Result<Self> {
        Ok(Self(Ops::cpu().join(tensors)?))
    }

    /// A copy of each sequence in main memory.
    pub fn to_tensors(&self) -> Result<Vec<Tensor>> {
        let on_host = self.0.with_data(self.data().to_host()?)?;
        Ok(Ops::cpu().split(&on_host)?)
    }

    /// The joined rows.
    pub fn data(&self) -> &Tensor {
        self.0.data()
    }

    /// The number of rows in each sequence.
    pub fn lengths(&self) -> &[usize] {
        self.0.lengths()
    }
}

impl From<Ragged> for Sequences {
    fn from(ragged: Ragged) -> Self {
        Self(ragged)
    }
}

impl From<Sequences> for Ragged {
    fn from(sequences: Sequences) -> Self {
        sequences.0
    }
}
