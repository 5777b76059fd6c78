//! A model's inputs and outputs as the flat tensors that an exported file has.

use sinnet::lower::{Graph, Op, Storage, Traced, Type};
use sinnet::{DType, Error, Ops, Ragged, RandomStream, Result, Sequences, Tensor, Value};

/// The rows of a value in their original order, and the lengths of any sequences.
fn rows_of(value: &Value) -> Result<(Tensor, Option<Vec<usize>>)> {
    let ragged = match value {
        Value::Tensor(tensor) if !tensor.shape().is_empty() => return Ok((tensor.clone(), None)),
        Value::Ragged(ragged) => ragged.clone(),
        Value::Sequences(list) => list.clone().into(),
        Value::Padded(padded) => Ops::cpu().to_ragged(padded)?,
        _ => {
            return Err(Error::invalid(
                "only a model on arrays, batches of sequences and tuples of those can be exported",
            ));
        }
    };
    Ok((ragged.data().clone(), Some(ragged.lengths().to_vec())))
}

/// Adds an input step for each tensor of `x`. Their first axis is open, and with `opens_middle` all but the last.
pub(super) fn declare(graph: &mut Graph, x: &Value, opens_middle: bool) -> Result<Traced> {
    if let Value::Tuple(items) = x {
        return items
            .iter()
            .map(|item| declare(graph, item, opens_middle))
            .collect::<Result<_>>()
            .map(Traced::Tuple);
    }
    let (tensor, lengths) = rows_of(x)?;
    let mut declared = Type::of(&tensor);
    if opens_middle && lengths.is_none() {
        declared.dims[..tensor.shape().len() - 1].fill(None);
    }
    let rows = graph.push(Op::Input, [], declared);
    let Some(lengths) = lengths.map(|_| graph.push(Op::Input, [], Type::lengths())) else {
        return Ok(Traced::Tensor(rows));
    };
    let lengths = graph.push(Op::AsLengths, [lengths], Type::lengths());
    match x {
        Value::Padded(_) => graph.pad(rows, lengths, None),
        Value::Ragged(_) => Ok(Traced::Rows { storage: Storage::Ragged, rows, lengths }),
        _ => Ok(Traced::Rows { storage: Storage::List, rows, lengths }),
    }
}

/// The tensors of `value` in the order of [`declare`], with or without the lengths.
pub(super) fn flatten(value: &Value, with_lengths: bool) -> Result<Vec<Tensor>> {
    match value {
        Value::Tuple(items) => Ok(items
            .iter()
            .map(|item| flatten(item, with_lengths))
            .collect::<Result<Vec<_>>>()?
            .concat()),
        Value::Tensor(tensor) => Ok(vec![tensor.clone()]),
        _ => {
            let (rows, lengths) = rows_of(value)?;
            let lengths =
                lengths.filter(|_| with_lengths).map(|lengths| numbers(&lengths)).transpose()?;
            Ok(std::iter::once(rows).chain(lengths).collect())
        }
    }
}

fn numbers(lengths: &[usize]) -> Result<Tensor> {
    Ok(Tensor::from_fn([lengths.len()], |at| lengths[at] as i64)?)
}

/// Makes batches like an example, of other sizes.
pub(super) struct Variation<'a> {
    pub(super) lengths: &'a [usize],
    /// Whether floats get noise and 64-bit ids are drawn anew. A model may refuse that.
    pub(super) changes_values: bool,
    /// For each tensor of the example, whether it is a vector of lengths.
    pub(super) are_lengths: std::slice::Iter<'a, bool>,
    pub(super) random: RandomStream,
}

impl Variation<'_> {
    pub(super) fn of(&mut self, x: &Value) -> Result<Value> {
        if let Value::Tuple(items) = x {
            return items.iter().map(|item| self.of(item)).collect::<Result<_>>().map(Value::Tuple);
        }
        if self.are_lengths.next() == Some(&true) {
            return Ok(numbers(self.lengths)?.into());
        }
        let ((tensor, lengths), ops) = (rows_of(x)?, Ops::cpu());
        let picks: Vec<usize> =
            (0..self.lengths.iter().sum()).map(|_| self.random.below(tensor.rows())).collect();
        let mut rows = ops.take_rows(&tensor, &picks)?;
        match rows.dtype() {
            DType::F32 if self.changes_values => rows
                .as_mut_slice::<f32>()?
                .iter_mut()
                .for_each(|x| *x += self.random.normal() as f32),
            DType::U64 if self.changes_values => {
                rows.as_mut_slice()?.fill_with(|| self.random.next_u64())
            }
            _ => {}
        }
        if lengths.is_some() {
            self.are_lengths.next();
        }
        Ok(match x {
            Value::Tensor(_) => rows.into(),
            Value::Sequences(_) => Sequences::new(rows, self.lengths)?.into(),
            Value::Padded(_) => ops.to_padded(&Ragged::new(rows, self.lengths)?)?.into(),
            _ => Ragged::new(rows, self.lengths)?.into(),
        })
    }
}
