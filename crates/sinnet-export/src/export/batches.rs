//! A model's inputs and outputs as the plain tensors that an exported file has.

use sinnet::{Error, Ops, Ragged, Result, Tensor, Value};

/// An array or a batch of sequences.
pub(super) struct Batch {
    /// The rows of all sequences, joined in their original order.
    pub(super) rows: Tensor,
    /// `None` for a plain array.
    pub(super) lengths: Option<Vec<usize>>,
}

impl Batch {
    pub(super) fn of(value: &Value) -> Result<Self> {
        let ragged: Ragged = match value {
            Value::Tensor(tensor) if !tensor.shape().is_empty() => {
                return Ok(Self { rows: tensor.clone(), lengths: None });
            }
            Value::Ragged(ragged) => ragged.clone(),
            Value::Sequences(list) => list.clone().into(),
            Value::Padded(padded) => Ops::cpu().to_ragged(padded)?,
            _ => {
                return Err(Error::invalid(
                    "only a model on arrays, batches of sequences and tuples of those can be exported",
                ));
            }
        };
        Ok(Self { rows: ragged.data().clone(), lengths: Some(ragged.lengths().to_vec()) })
    }
}

/// The items of nested tuples, from left to right.
fn batches(value: &Value) -> Result<Vec<Batch>> {
    match value {
        Value::Tuple(items) => {
            let mut all = Vec::new();
            for item in items {
                all.extend(batches(item)?);
            }
            Ok(all)
        }
        // Unlike an input, an output may be a scalar.
        Value::Tensor(tensor) => Ok(vec![Batch { rows: tensor.clone(), lengths: None }]),
        _ => Ok(vec![Batch::of(value)?]),
    }
}

/// The tensors of `value` without any lengths, which is how a file gives its outputs.
pub(super) fn row_tensors(value: &Value) -> Result<Vec<Tensor>> {
    Ok(batches(value)?.into_iter().map(|batch| batch.rows).collect())
}

/// The tensors of `value` with the lengths after each batch of sequences, which is how a file takes its inputs.
pub(super) fn input_tensors(value: &Value) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for batch in batches(value)? {
        tensors.push(batch.rows);
        if let Some(lengths) = batch.lengths {
            tensors.push(lengths_tensor(&lengths)?);
        }
    }
    Ok(tensors)
}

pub(super) fn lengths_tensor(lengths: &[usize]) -> Result<Tensor> {
    Ok(Tensor::from_fn([lengths.len()], |index| lengths[index] as i64)?)
}
