//! The forms that a batch of sequences can have, and converting between them.

use crate::lower::Storage;
use crate::{Data, Error, Ops, Padded, Ragged, Result, Sequences, Tensor, Value};

/// A way to store a batch of sequences.
#[derive(Clone)]
pub(super) enum Form {
    List,
    Ragged,
    /// In the order of an earlier batch, if there was one.
    Padded(Option<PaddedOrder>),
    /// A tensor `(steps, batch, width)`.
    Full(PaddedOrder),
    /// The tensors `data` and `lengths`.
    RaggedTuple,
    /// The tensors `data`, `size_at_t`, `lengths` and `indices`.
    PaddedTuple(PaddedOrder),
}

/// A [`Padded`] without its values.
#[derive(Clone)]
pub(super) struct PaddedOrder {
    indices: Vec<usize>,
    lengths: Vec<usize>,
    steps: usize,
}

impl PaddedOrder {
    fn of(padded: &Padded) -> Self {
        Self {
            indices: padded.indices().to_vec(),
            lengths: padded.lengths().to_vec(),
            steps: padded.data().rows(),
        }
    }

    /// Whether `batch` still has these sequences. A layer may have changed their lengths.
    fn fits(&self, batch: &Ragged) -> bool {
        if self.indices.len() != batch.len() {
            return false;
        }
        let lengths_in_order = self.indices.iter().map(|&index| batch.lengths()[index]);
        lengths_in_order.eq(self.lengths.iter().copied())
    }
}

impl From<Storage> for Form {
    fn from(storage: Storage) -> Self {
        match storage {
            Storage::List => Self::List,
            Storage::Ragged => Self::Ragged,
            Storage::Padded => Self::Padded(None),
        }
    }
}

impl Form {
    pub(super) fn of(value: &Value) -> Result<Self> {
        Ok(match (value, as_sequences(value)?) {
            (Value::Tensor(_), Value::Padded(padded)) => Self::Full(PaddedOrder::of(&padded)),
            (Value::Tuple(_), Value::Padded(padded)) => Self::PaddedTuple(PaddedOrder::of(&padded)),
            (Value::Tuple(_), _) => Self::RaggedTuple,
            (_, Value::Padded(padded)) => Self::Padded(Some(PaddedOrder::of(&padded))),
            (_, Value::Ragged(_)) => Self::Ragged,
            _ => Self::List,
        })
    }

    /// Whether `value` has this form already.
    pub(super) fn holds(&self, value: &Value) -> bool {
        matches!(
            (self, value),
            (Self::List, Value::Sequences(_) | Value::List(_))
                | (Self::Ragged, Value::Ragged(_))
                | (Self::Padded(None), Value::Padded(_))
        )
    }

    /// Any kind of sequences, in this form.
    pub(super) fn convert(&self, value: &Value, ops: &Ops) -> Result<Value> {
        if self.holds(value) {
            return Ok(value.clone());
        }
        let batch = as_sequences(value)?;
        Ok(match self {
            Self::List => Sequences::from(to_ragged(batch, ops)?).into(),
            Self::Ragged => to_ragged(batch, ops)?.into(),
            Self::Padded(order) => to_padded(batch, order.as_ref(), ops)?.into(),
            Self::Full(order) => to_padded(batch, Some(order), ops)?.data().clone().into(),
            Self::RaggedTuple => {
                let ragged = to_ragged(batch, ops)?;
                (ragged.data().clone(), i32_vector(ragged.lengths())?).into_value()
            }
            Self::PaddedTuple(order) => {
                let padded = to_padded(batch, Some(order), ops)?;
                let size_at_t = i32_vector(&padded.size_at_t())?;
                let lengths = i32_vector(padded.lengths())?;
                let indices = i32_vector(padded.indices())?;
                (padded.data().clone(), size_at_t, lengths, indices).into_value()
            }
        })
    }
}

fn to_ragged(batch: Value, ops: &Ops) -> Result<Ragged> {
    match batch {
        Value::Padded(padded) => Ok(ops.to_ragged(&padded)?),
        Value::Sequences(sequences) => Ok(sequences.into()),
        other => Ragged::from_value(other),
    }
}

fn to_padded(batch: Value, order: Option<&PaddedOrder>, ops: &Ops) -> Result<Padded> {
    // As in Thinc, whatever a layer wrote to the padding stays there.
    if let Value::Padded(padded) = batch {
        return Ok(padded);
    }
    let ragged = to_ragged(batch, ops)?;
    match order {
        Some(order) if order.fits(&ragged) => {
            Ok(ops.to_padded_as(&ragged, &order.indices, order.steps)?)
        }
        _ => Ok(ops.to_padded(&ragged)?),
    }
}

/// Sequences that may have come as plain tensors, as a list, a `Ragged` or a `Padded`.
fn as_sequences(value: &Value) -> Result<Value> {
    match value {
        Value::Sequences(_) | Value::Ragged(_) | Value::Padded(_) => Ok(value.clone()),
        Value::Tensor(data) if data.shape().len() == 3 => {
            let count = data.shape()[1];
            let lengths = vec![data.rows(); count];
            Ok(Padded::new(data.clone(), lengths, Vec::from_iter(0..count))?.into())
        }
        Value::Tuple(items) if items.len() == 2 => {
            let (data, lengths) = Data::from_value(value.clone())?;
            Ok(Ragged::new(data, sizes(&lengths)?)?.into())
        }
        Value::Tuple(items) if items.len() == 4 => {
            let (data, _size_at_t, lengths, indices): (Tensor, Tensor, Tensor, Tensor) =
                Data::from_value(value.clone())?;
            Ok(Padded::new(data, sizes(&lengths)?, sizes(&indices)?)?.into())
        }
        Value::Tuple(_) => as_sequences(&value.clone().tuple_as_list()),
        other => Err(Error::mismatch("a batch of sequences", other.describe())),
    }
}

/// The values of a tensor of lengths or positions.
pub(crate) fn sizes(tensor: &Tensor) -> Result<Vec<usize>> {
    let size =
        |number| usize::try_from(number).map_err(|_| Error::mismatch("sizes of 0 or more", number));
    tensor.to_integers()?.into_iter().map(size).collect()
}

/// Lengths or positions, in the type that Thinc gives them.
fn i32_vector(sizes: &[usize]) -> Result<Tensor> {
    Ok(Tensor::from_fn([sizes.len()], |at| sizes[at] as i32)?)
}
