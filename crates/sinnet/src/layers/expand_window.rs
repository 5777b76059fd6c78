//! The first half of a convolution: each row with its neighbours.

use super::Forward;
use crate::config::{Registry, Signature};
use crate::lower::{Op, Traced};
use crate::model::Role;
use crate::{
    Backprop, Data, Error, Lowering, Mode, Model, Node, Ragged, Result, Rows, Tensor, Value,
};

/// Puts each row between its `window_size` neighbours on either side, with zeros beyond the ends:
/// `(rows, width)` to `(rows, (2 * window_size + 1) * width)`.
///
/// A tensor counts as one sequence. [`with_array`](super::with_array()) pads a batch, so that windows
/// do not read across its sequences.
pub fn expand_window<T: Rows>(window_size: usize) -> Model<T, T> {
    Model::new("expand_window", forward)
        .with_lowering_for_training(lower)
        .with_role(Role::Window)
        .with_attr("window_size", window_size)
        .typed()
}

fn forward(node: &Node, x: Value, _: Mode) -> Forward<Value, Value> {
    let ops = node.ops();
    let radius = node.get_attr("window_size")?;
    let windows = ops.seq2col(&as_ragged(&x)?, radius)?;
    let y = x.with_rows(windows.data().clone())?;
    let backprop = move |dy: Value| {
        let dx = ops.backprop_seq2col(&as_ragged(&dy)?, radius)?;
        dy.with_rows(dx.data().clone())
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

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let graph = &mut *lowering.graph;
    let rows = x.rows()?;
    let radius: usize = node.get_attr("window_size")?;
    let rows_in_window = radius.saturating_mul(2).saturating_add(1);
    let width = rows_in_window.saturating_mul(graph.matrix_width(rows)?);
    if width > Tensor::MAX_LEN {
        return Err(Error::invalid("the window is too wide"));
    }
    let output = graph.type_of(rows).with_width(width);
    // The inputs are the rows, and the lengths if `x` has any.
    Ok(x.with_rows(graph.push(Op::Window { radius }, x.ids(), output)))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().optional("window_size", 1);
    registry.register_layer("expand_window.v1", signature, |args| {
        Ok(expand_window::<Value>(args.get("window_size")?))
    });
}
