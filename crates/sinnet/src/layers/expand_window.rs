use super::Forward;
use crate::layers::Kind;
use crate::{Backprop, Data, Mode, Model, Node, Ragged, Result, Rows, Value};

/// Puts each row between its `window_size` neighbours on either side, with zeros beyond the ends:
/// `(rows, width)` to `(rows, (2 * window_size + 1) * width)`.
///
/// A tensor counts as one sequence. [`with_array`](super::with_array) pads a batch, so that windows
/// do not read across its sequences.
pub fn expand_window<T: Rows>(window_size: usize) -> Model<T, T> {
    Model::new("expand_window", forward)
        .of_kind(Kind::Window)
        .with_attr("window_size", window_size)
        .typed()
}

fn forward(node: &Node, x: Value, _: Mode) -> Forward<Value, Value> {
    let (ops, radius) = (node.ops(), node.get_attr("window_size")?);
    let y = x.with_rows(ops.seq2col(&as_ragged(&x)?, radius)?.data().clone())?;
    let backprop = move |dy: Value| {
        dy.with_rows(ops.backprop_seq2col(&as_ragged(&dy)?, radius)?.data().clone())
    };
    Ok((y, Backprop::new(backprop)))
}

fn as_ragged(value: &Value) -> Result<Ragged> {
    match value {
        Value::Tensor(rows) => Ok(Ragged::new(rows.clone(), [rows.rows()])?),
        Value::Sequences(sequences) => Ok(sequences.clone().into()),
        other => Ragged::from_value(other.clone()),
    }
}
