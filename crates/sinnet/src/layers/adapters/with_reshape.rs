//! Running a layer for matrices on a tensor with more axes.

use super::axes::Axes;
use super::windows::correct_if_windowed;
use super::with_array::{init, lower_on_matrix};
use super::with_flatten::call_on_joined;
use crate::config::Registry;
use crate::config::checked::required;
use crate::layers::Forward;
use crate::layers::children::wrap_child;
use crate::layers::combinators::lower_on_each_sequence;
use crate::lower::{Op, Traced, Type};
use crate::model::version::is_corrected;
use crate::{Backprop, Data, Lowering, Mode, Model, Node, Result, Tensor, Value};

/// Runs a layer for matrices on a tensor with more axes: `(..., nI)` to `(..., nO)`.
///
/// If the layer has [windows](crate::layers::expand_window), it runs once for each matrix of the last
/// two axes. So no sequence of a `(batch, length, nI)` tensor reads another.
pub fn with_reshape(layer: Model<Tensor, Tensor>) -> Model<Tensor, Tensor> {
    correct_if_windowed(with_reshape_v1(layer))
}

/// Thinc's form, which always joins all rows.
fn with_reshape_v1(layer: Model<Tensor, Tensor>) -> Model<Tensor, Tensor> {
    wrap_child("with_reshape", &layer, forward)
        .with_lowering(lower)
        .with_init(|node, x, y| init(node, x, y, |_| Axes::JoinLeading))
        .with_dim("nO", None)
        .with_dim("nI", None)
        .typed()
}

/// The rows of each matrix of the last two axes.
pub(crate) fn matrix_lengths(x: &Tensor) -> Vec<usize> {
    match x.shape() {
        // An empty tensor may have any number of matrices, too many to list.
        [leading @ .., length, _] if !x.is_empty() => vec![*length; leading.iter().product()],
        _ => Vec::new(),
    }
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let input_shape = x.rows()?.shape().to_vec();
    let matrix = Axes::JoinLeading.join(x.rows()?)?;
    let lengths = matrix_lengths(x.rows()?);
    let (y, backprop) = call_on_joined(node, matrix.into(), &lengths, mode)?;
    let y = Tensor::from_value(y)?;
    let output_shape = y.shape().to_vec();
    let y = x.with_rows(Axes::JoinLeading.restore(y, &input_shape)?)?;
    let backprop = move |dy: Value| {
        let d_matrix = backprop.call(dy.rows()?.reshape(&output_shape[..])?.into())?;
        dy.with_rows(Tensor::from_value(d_matrix)?.reshape(&input_shape[..])?)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let x = x.tensor()?;
    let is_one_matrix = lowering.graph.type_of(x).dims.len() <= 2;
    if is_one_matrix || !is_corrected(node) {
        return Ok(Traced::Tensor(lower_on_matrix(lowering, node, x)?));
    }
    let lengths = lowering.graph.push(Op::MatrixLengths, [x], Type::lengths());
    let matrix = lowering.graph.join_leading(x)?;
    let y = lower_on_each_sequence(lowering, node, matrix, lengths)?;
    Ok(Traced::Tensor(lowering.graph.restore_leading(y, x)?))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("with_reshape.v1", required(&["layer"]), |args| {
        Ok(with_reshape_v1(args.get("layer")?))
    });
    registry.register_layer("with_reshape.v2", required(&["layer"]), |args| {
        Ok(with_reshape(args.get("layer")?))
    });
}
