//! Checking that two values have the same structure, such as an output and its gradient.

use super::Value;
use crate::{Error, Result};

/// The structure of a value, without its numbers.
pub(crate) struct Layout {
    kind: &'static str,
    /// The shape of [`Value::rows`]. A value without rows has none, and matches anything.
    shape: Option<Vec<usize>>,
    /// The length of each sequence.
    lengths: Vec<usize>,
    /// For a `Padded`, where each sequence stood before they were sorted by length.
    indices: Vec<usize>,
}

impl Value {
    pub(crate) fn layout(&self) -> Layout {
        let lengths = match self {
            Self::Ragged(ragged) => ragged.lengths().to_vec(),
            Self::Sequences(sequences) => sequences.lengths().to_vec(),
            Self::Padded(padded) => padded.lengths().to_vec(),
            _ => Vec::new(),
        };
        let indices = match self {
            Self::Padded(padded) => padded.indices().to_vec(),
            _ => Vec::new(),
        };
        let shape = self.rows().ok().map(|rows| rows.shape().to_vec());
        Layout { kind: self.kind(), shape, lengths, indices }
    }
}

impl Layout {
    /// Fails unless `value` has this kind, these lengths and this shape. `what` starts the error's
    /// description of it, as in "a gradient that is".
    pub(crate) fn expect(&self, what: &str, value: &Value) -> Result<()> {
        let Some(shape) = &self.shape else { return Ok(()) };
        self.expect_sequences(what, value)?;
        let actual = value.rows()?.shape();
        if actual != shape {
            let expected = format!("{what} of shape {shape:?}");
            return Err(Error::mismatch(expected, format!("{actual:?}")));
        }
        Ok(())
    }

    /// Fails unless `value` has this kind and these lengths.
    pub(crate) fn expect_sequences(&self, what: &str, value: &Value) -> Result<()> {
        let other = value.layout();
        if self.kind != other.kind {
            return Err(Error::mismatch(format!("{what} {}", self.kind), value.describe()));
        }
        if self.lengths != other.lengths || self.indices != other.indices {
            let expected = format!("{what} of lengths {:?} in the same order", self.lengths);
            return Err(Error::mismatch(expected, format!("{:?}", other.lengths)));
        }
        Ok(())
    }
}
