//! Adding steps on batches of sequences.

use sinnet_ops::Attention;

use super::{Graph, Id, Op, Storage, Traced, Type};
use crate::{Error, Result};

/// Steps on batches of sequences.
impl Graph {
    /// A vector of any integer type, as the lengths of sequences.
    pub fn lengths(&mut self, numbers: Id) -> Result<Id> {
        let found = self.type_of(numbers);
        if found.dtype.is_float() || found.dims.len() != 1 {
            return Err(Error::mismatch("a vector of lengths", format!("{found:?}")));
        }
        Ok(self.push(Op::AsLengths, [numbers], Type::lengths()))
    }

    /// [`Ops::attention`](crate::Ops::attention) within each sequence: `(rows, 3 * width)` to
    /// `(rows, width)`.
    pub fn attention(&mut self, qkv: Id, lengths: Id, settings: Attention) -> Result<Id> {
        if settings.dropout.is_some() {
            return Err(Error::invalid("a graph predicts, so its attention has no dropout"));
        }
        let width = settings.output_width(self.matrix_width(qkv)?)?;
        let output = self.type_of(qkv).with_width(width);
        Ok(self.push(Op::Attention(settings), [qkv, lengths], output))
    }

    /// Joined rows as a padded batch. Without `columns`, the longest sequence comes first.
    pub fn pad(&mut self, rows: Id, lengths: Id, columns: Option<Id>) -> Result<Traced> {
        let Type { dtype, dims } = self.type_of(rows);
        let [_, width] = dims[..] else {
            return Err(Error::mismatch("sequences of two axes", dims.len()));
        };
        let output = Type::new(*dtype, [None, None, width]);
        let columns = match columns {
            Some(columns) => columns,
            None => self.push(Op::Columns, [lengths], Type::lengths()),
        };
        let data = self.push(Op::Pad, [rows, lengths, columns], output);
        Ok(Traced::Padded { data, lengths, columns })
    }

    /// The joined rows of a padded batch.
    pub fn unpad(&mut self, data: Id, lengths: Id, columns: Id) -> Id {
        let step = &self.steps[data];
        // A batch that was only just padded still has its rows at hand.
        if matches!(step.op, Op::Pad) && step.inputs[1..] == [lengths, columns] {
            return step.inputs[0];
        }
        let output = Type::new(step.output.dtype, [None, step.output.width()]);
        self.push(Op::Unpad, [data, lengths, columns], output)
    }

    /// Any batch of sequences, stored in the way that is `wanted`.
    pub fn convert(&mut self, x: &Traced, wanted: Storage) -> Result<Traced> {
        if x.storage() == Some(wanted) {
            return Ok(x.clone());
        }
        let (rows, lengths) = self.joined_rows(x)?;
        match wanted {
            Storage::Padded => self.pad(rows, lengths, None),
            storage => Ok(Traced::Rows { storage, rows, lengths }),
        }
    }

    /// Any batch of sequences, stored as `like` is. If both are the same sequences, padding keeps
    /// the order of `like`.
    pub fn convert_like(&mut self, x: &Traced, like: &Traced) -> Result<Traced> {
        let Some(wanted) = like.storage() else {
            return Err(like.is_not("a batch of sequences"));
        };
        if let Traced::Rows { rows, lengths, .. } = *x
            && let Traced::Padded { lengths: like_lengths, columns, .. } = *like
            && lengths == like_lengths
        {
            return self.pad(rows, lengths, Some(columns));
        }
        self.convert(x, wanted)
    }

    /// The joined rows and the lengths of any batch of sequences.
    fn joined_rows(&mut self, x: &Traced) -> Result<(Id, Id)> {
        match *x {
            Traced::Rows { rows, lengths, .. } => Ok((rows, lengths)),
            Traced::Padded { data, lengths, columns } => {
                Ok((self.unpad(data, lengths, columns), lengths))
            }
            Traced::Tensor(_) | Traced::Tuple(_) => Err(x.is_not("a batch of sequences")),
        }
    }
}
