//! Batches of sequences of different lengths.

use std::sync::Arc;

use crate::error::expect;
use crate::{Error, Result, Tensor};

/// Sequences of different lengths with their rows joined: `data` is `(sum of lengths, ...)`.
///
/// ```
/// # use sinnet_ops::{Ragged, Tensor};
/// let rows = Tensor::new([3, 1], vec![1.0f32, 3.0, 5.0])?;
/// assert_eq!(Ragged::new(rows.clone(), [2, 0, 1])?.len(), 3);
/// assert!(Ragged::new(rows, [2, 2]).is_err());
/// # Ok::<(), sinnet_ops::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Ragged {
    data: Tensor,
    lengths: Arc<[usize]>,
}

impl Ragged {
    /// Cuts the rows of `data` into sequences. The lengths must add up to the row count.
    pub fn new(data: Tensor, lengths: impl Into<Arc<[usize]>>) -> Result<Self> {
        let lengths = lengths.into();
        if data.shape().is_empty() {
            return Err(Error::Invalid("a scalar cannot be cut into sequences".into()));
        }
        expect("row count", saturating_sum(&lengths), data.rows())?;
        Ok(Self { data, lengths })
    }

    /// The joined rows.
    pub fn data(&self) -> &Tensor {
        &self.data
    }

    /// The number of rows in each sequence. Lengths always stay in main memory.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// The number of sequences.
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Whether there are no sequences.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The same sequences with other `data`, which must have as many rows.
    pub fn with_data(&self, data: Tensor) -> Result<Self> {
        Self::new(data, self.lengths.clone())
    }
}

/// Sequences padded with zeros, time-major and longest first: `data` is `(steps, batch, width)`.
///
/// [`Ops::to_padded`](crate::Ops::to_padded) makes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Padded {
    pub(crate) data: Tensor,
    lengths: Arc<[usize]>,
    indices: Arc<[usize]>,
}

impl Padded {
    /// Column `i` of `data` holds a sequence of `lengths[i]` steps, whose position in the batch before
    /// sorting was `indices[i]`.
    pub fn new(
        data: Tensor,
        lengths: impl Into<Arc<[usize]>>,
        indices: impl Into<Arc<[usize]>>,
    ) -> Result<Self> {
        let lengths = lengths.into();
        let indices = indices.into();
        expect("axis count", 3, data.shape().len())?;
        expect("sequence count", lengths.len(), data.shape()[1])?;

        let steps = data.rows();
        let longest = lengths.first().copied().unwrap_or(0);
        if !lengths.is_sorted_by(|a, b| a >= b) || longest > steps {
            return Err(Error::Invalid(format!(
                "padded lengths must descend from at most {steps}, got {lengths:?}"
            )));
        }

        let mut sorted = indices.to_vec();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..lengths.len()) {
            return Err(Error::Invalid(format!(
                "padded indices must name each of {} sequences once, got {indices:?}",
                lengths.len()
            )));
        }
        Ok(Self { data, lengths, indices })
    }

    /// The values, `(steps, batch, width)`.
    pub fn data(&self) -> &Tensor {
        &self.data
    }

    /// The length of the sequence in each column, descending.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// The original position of the sequence in each column.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// How many sequences are still running at each step.
    pub fn size_at_t(&self) -> Vec<usize> {
        (0..self.data.rows()).map(|t| self.lengths.partition_point(|&length| length > t)).collect()
    }

    /// The same sequences with other `data`.
    pub fn with_data(&self, data: Tensor) -> Result<Self> {
        Self::new(data, self.lengths.clone(), self.indices.clone())
    }
}

/// The sum of `lengths`, or `usize::MAX` if it overflows, which then fails the caller's size check.
pub(crate) fn saturating_sum(lengths: &[usize]) -> usize {
    lengths.iter().fold(0, |total, &length| total.saturating_add(length))
}
