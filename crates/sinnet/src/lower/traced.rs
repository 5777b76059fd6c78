//! What flows between layers while they are lowered.

use super::Id;
use crate::{Error, Result};

/// A [`Value`](crate::Value) with steps in the place of its tensors.
#[derive(Clone, Debug, PartialEq)]
pub enum Traced {
    /// One tensor.
    Tensor(Id),
    /// Sequences with their rows joined.
    Rows {
        /// Whether they are a list or a `Ragged`.
        storage: Storage,
        /// The joined rows.
        rows: Id,
        /// The number of rows in each sequence.
        lengths: Id,
    },
    /// Sequences that are padded to one length.
    Padded {
        /// `(steps, batch, width)`.
        data: Id,
        /// The number of rows in each sequence, in the sequences' original order.
        lengths: Id,
        /// Where each sequence is on the batch axis.
        columns: Id,
    },
    /// A fixed number of values.
    Tuple(Vec<Traced>),
}

/// How a batch of sequences is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// As [`Sequences`](crate::Sequences).
    List,
    /// As a [`Ragged`](crate::Ragged).
    Ragged,
    /// As a [`Padded`](crate::Padded).
    Padded,
}

impl Traced {
    /// The step, if this is a plain tensor.
    pub fn tensor(&self) -> Result<Id> {
        match self {
            Self::Tensor(id) => Ok(*id),
            _ => Err(self.is_not("a tensor")),
        }
    }

    /// The step that holds the rows, as in [`Value::rows`](crate::Value::rows).
    pub fn rows(&self) -> Result<Id> {
        match self {
            Self::Tensor(id) | Self::Rows { rows: id, .. } | Self::Padded { data: id, .. } => {
                Ok(*id)
            }
            Self::Tuple(_) => Err(self.is_not("a tensor or sequences")),
        }
    }

    /// The same sequences around other rows, as in [`Value::with_rows`](crate::Value::with_rows).
    pub fn with_rows(&self, rows: Id) -> Self {
        match *self {
            Self::Rows { storage, lengths, .. } => Self::Rows { storage, rows, lengths },
            Self::Padded { lengths, columns, .. } => Self::Padded { data: rows, lengths, columns },
            Self::Tensor(_) | Self::Tuple(_) => Self::Tensor(rows),
        }
    }

    /// How this is stored, if it is a batch of sequences.
    pub fn storage(&self) -> Option<Storage> {
        match self {
            Self::Rows { storage, .. } => Some(*storage),
            Self::Padded { .. } => Some(Storage::Padded),
            Self::Tensor(_) | Self::Tuple(_) => None,
        }
    }

    /// The rows and the lengths of a list or a `Ragged`, whichever is `wanted`.
    pub fn stored_as(&self, wanted: Storage) -> Result<(Id, Id)> {
        match *self {
            Self::Rows { storage, rows, lengths } if storage == wanted => Ok((rows, lengths)),
            _ => Err(self.is_not(&format!("a {wanted:?}"))),
        }
    }

    /// The items of a tuple of `N`.
    pub fn items<const N: usize>(&self) -> Result<&[Self; N]> {
        if let Self::Tuple(items) = self
            && let Some(items) = items.as_array()
        {
            return Ok(items);
        }
        Err(self.is_not(&format!("a tuple of {N}")))
    }

    /// All its steps, from left to right.
    pub fn ids(&self) -> Vec<Id> {
        match self {
            Self::Tensor(id) => vec![*id],
            Self::Rows { rows, lengths, .. } => vec![*rows, *lengths],
            Self::Padded { data, lengths, columns } => vec![*data, *lengths, *columns],
            Self::Tuple(items) => items.iter().flat_map(Self::ids).collect(),
        }
    }

    /// The error for a layer that got this where it `expected` something else.
    pub fn is_not(&self, expected: &str) -> Error {
        let found = match self {
            Self::Tensor(_) => "a tensor".into(),
            Self::Rows { storage, .. } => format!("a {storage:?}"),
            Self::Padded { .. } => "a Padded".into(),
            Self::Tuple(items) => format!("a tuple of {}", items.len()),
        };
        Error::mismatch(expected, found)
    }
}
