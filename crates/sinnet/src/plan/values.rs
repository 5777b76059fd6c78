//! Between a layer's values and the plain tensors that a program reads and writes.

use super::plain::padded;
use crate::layers::sizes;
use crate::lower::{Storage, Traced};
use crate::{Device, Error, Ragged, Result, Sequences, Tensor, Value};

/// The tensors of `value`, and how they make it up.
///
/// There is no result for a value that programs do not take. A `Padded` has an order and a padding
/// of its own, and empty tensors have rules of their own, so both are left to the layers.
pub(super) fn take_apart(value: &Value) -> Result<Option<(Traced, Vec<Tensor>)>> {
    let mut tensors = Vec::new();
    let Some(form) = push_tensors(value, &mut tensors)? else { return Ok(None) };
    let is_plain = |tensor: &Tensor| {
        tensor.device() == Device::Cpu && !tensor.is_empty() && !tensor.shape().is_empty()
    };
    if !tensors.iter().all(is_plain) {
        return Ok(None);
    }
    Ok(Some((form, tensors)))
}

fn push_tensors(value: &Value, tensors: &mut Vec<Tensor>) -> Result<Option<Traced>> {
    let next = tensors.len();
    let (storage, rows, lengths) = match value {
        Value::Tensor(tensor) => {
            tensors.push(tensor.clone());
            return Ok(Some(Traced::Tensor(next)));
        }
        Value::Tuple(items) => {
            let mut forms = Vec::new();
            for item in items {
                let Some(form) = push_tensors(item, tensors)? else { return Ok(None) };
                forms.push(form);
            }
            return Ok(Some(Traced::Tuple(forms)));
        }
        Value::Ragged(ragged) => (Storage::Ragged, ragged.data(), ragged.lengths()),
        Value::Sequences(list) => (Storage::List, list.data(), list.lengths()),
        _ => return Ok(None),
    };
    tensors.push(rows.clone());
    tensors.push(size_vector(lengths)?);
    Ok(Some(Traced::Rows { storage, rows: next, lengths: next + 1 }))
}

/// The value of this `form`, from its tensors in the order of [`Traced::ids`].
pub(super) fn assemble(form: &Traced, tensors: Vec<Tensor>) -> Result<Value> {
    assemble_next(form, &mut tensors.into_iter())
}

fn assemble_next(form: &Traced, tensors: &mut impl Iterator<Item = Tensor>) -> Result<Value> {
    let mut next = || -> Result<Tensor> {
        let tensor = tensors.next().ok_or_else(|| Error::invalid("an output is missing"))?;
        // A program may hand an input through, which must not come back as the caller's own memory.
        Ok(tensor.detached()?)
    };
    match form {
        Traced::Tensor(_) => Ok(next()?.into()),
        Traced::Rows { storage, .. } => {
            let rows = next()?;
            let ragged = Ragged::new(rows, sizes(&next()?)?)?;
            match storage {
                Storage::List => Ok(Sequences::from(ragged).into()),
                _ => Ok(ragged.into()),
            }
        }
        Traced::Padded { .. } => {
            let data = next()?;
            let lengths = next()?;
            let columns = next()?;
            Ok(padded(&data, &lengths, &columns)?.into())
        }
        Traced::Tuple(forms) => {
            let items = forms.iter().map(|form| assemble_next(form, tensors));
            Ok(Value::Tuple(items.collect::<Result<_>>()?))
        }
    }
}

/// Lengths or positions, as the `i64` vector that steps take.
pub(super) fn size_vector(sizes: &[usize]) -> Result<Tensor> {
    Ok(Tensor::from_fn([sizes.len()], |at| sizes[at] as i64)?)
}
