//! Running a layer for tensors on the rows of anything else.

use super::windows::{correct_if_windowed, window_radius};
use crate::layers::Kind;
use crate::layers::convert::Form;
use crate::layers::shortcuts::through_blocks;
use crate::layers::{Forward, adopt_dims, init_child, with_dims_of, wrapping};
use crate::model::version::{CORRECTED, VERSION, is_corrected};
use crate::{
    Backprop, Data, Error, Mode, Model, Node, Ops, Order, Presence, Result, Rows, Sequences,
    Tensor, Value,
};

/// Runs a layer for tensors on the joined rows of a batch of sequences.
///
/// [`Sequences`] get `pad` rows of zeros between and around them, which run through the layer like
/// any other. If the layer has [windows](crate::layers::expand_window), `pad` is raised to as far as
/// they read together, and every kind of sequences is padded. So no sequence reads another.
pub fn with_array<T: Rows>(layer: Model<Tensor, Tensor>, pad: usize) -> Model<T, T> {
    keeping_apart(with_array_v1(layer, pad))
}

/// Like [`with_array`], but the layer always gets two axes from a [`Padded`](crate::Padded) or a
/// [`Ragged`](crate::Ragged).
pub fn with_array2d<T: Rows>(layer: Model<Tensor, Tensor>, pad: usize) -> Model<T, T> {
    keeping_apart(with_array2d_v1(layer, pad))
}

/// Thinc's form, which pads only [`Sequences`], and only by `pad`.
pub(crate) fn with_array_v1<T: Rows>(layer: Model<Tensor, Tensor>, pad: usize) -> Model<T, T> {
    on_rows(&layer, pad, |_| Axes::Keep).of_kind(Kind::WithArray { as_matrix: false }).typed()
}

/// Thinc's form of [`with_array2d`].
pub(crate) fn with_array2d_v1<T: Rows>(layer: Model<Tensor, Tensor>, pad: usize) -> Model<T, T> {
    let axes = |x: &Value| match x {
        Value::Padded(_) => Axes::JoinLeading,
        Value::Ragged(_) => Axes::JoinTrailing,
        _ => Axes::Keep,
    };
    on_rows(&layer, pad, axes).of_kind(Kind::WithArray { as_matrix: true }).typed()
}

/// Corrects Thinc's form, if its layer has windows.
fn keeping_apart<T: Rows>(model: Model<T, T>) -> Model<T, T> {
    raise_pad(&model);
    correct_if_windowed(model)
}

fn raise_pad(node: &Node) {
    let pad: usize = node.get_attr("pad").unwrap_or(0);
    node.set_attr("pad", pad.max(window_radius(node)));
}

/// Thinc does not pad a `Ragged` or a `Padded`, so it must refuse the file of a layer that gets one.
fn mark_as_unlike_thinc(node: &Node) -> Result<()> {
    if node.has_dim(VERSION) == Presence::Declared {
        node.set_dim(VERSION, CORRECTED)?;
    }
    Ok(())
}

/// Fails if a `with_array` of `model` has too small a `pad` to keep its windows within one sequence.
pub fn check_windows_are_padded(model: &Node) -> Result<()> {
    for node in model.walk(Order::BreadthFirst) {
        if !matches!(node.read().kind, Some(Kind::WithArray { .. })) {
            continue;
        }
        let pad: usize = node.get_attr("pad")?;
        let radius = window_radius(&node);
        if pad < radius {
            return Err(Error::invalid(format!(
                "with_array has pad = {pad}, so its windows would read other sequences of the batch: \
                 set pad = {radius}, or use with_array.v2"
            )));
        }
    }
    Ok(())
}

fn on_rows(layer: &Node, pad: usize, axes: fn(&Value) -> Axes) -> Model<Value, Value> {
    let model = wrapping("with_array", layer, move |node, x, mode| {
        let (axes, x) = (axes(&x), x.listed());
        if is_shapeless(&x) {
            return Ok((x, Backprop::new(Ok)));
        }
        if matches!(x, Value::Ragged(_) | Value::Padded(_)) && is_corrected(node) {
            return forward_as_list(node, &x, mode, axes);
        }
        forward(node, x, mode, node.get_attr("pad")?, axes)
    });
    with_dims_of(model, layer)
        .with_init(move |node, x, y| init(node, x, y, axes))
        .with_attr("pad", pad)
}

/// Whether this is an empty list that does not even say how wide its tensors would be.
fn is_shapeless(x: &Value) -> bool {
    match x {
        Value::Sequences(sequences) => {
            sequences.lengths().is_empty() && sequences.data().width() == 0
        }
        Value::List(items) => items.is_empty(),
        _ => false,
    }
}

/// How a tensor becomes the one that the layer gets.
#[derive(Clone, Copy)]
pub(super) enum Axes {
    Keep,
    JoinLeading,
    JoinTrailing,
}

impl Axes {
    pub(super) fn join(self, x: &Tensor) -> Result<Tensor> {
        Ok(match (self, x.shape()) {
            (Self::JoinLeading, [leading @ .., width]) => {
                x.reshape([leading.iter().product(), *width])?
            }
            (Self::JoinTrailing, [rows, trailing @ ..]) => {
                x.reshape([*rows, trailing.iter().product()])?
            }
            _ => x.clone(),
        })
    }

    /// Gives `y` back the leading axes of `shape`.
    pub(super) fn restore(self, y: Tensor, shape: &[usize]) -> Result<Tensor> {
        match (self, shape) {
            (Self::JoinLeading, [leading @ .., _]) => {
                Ok(y.reshape([leading, &[y.width()]].concat())?)
            }
            _ => Ok(y),
        }
    }
}

pub(super) fn init(
    node: &Node,
    x: Option<&Value>,
    y: Option<&Value>,
    axes: fn(&Value) -> Axes,
) -> Result<()> {
    let (x, y) = (x.filter(|x| !is_shapeless(x)), y.filter(|y| !is_shapeless(y)));
    if is_corrected(node) {
        // A window may have been widened since the layer was built.
        raise_pad(node);
        if matches!(x, Some(Value::Ragged(_) | Value::Padded(_))) {
            mark_as_unlike_thinc(node)?;
        }
    }
    init_child(node, x, y, |sample| {
        if matches!(sample, Value::Padded(_)) && is_corrected(node) {
            return Ok(Form::List.convert(sample, &node.ops())?.rows()?.clone().into());
        }
        Ok(axes(sample).join(sample.clone().listed().rows()?)?.into())
    })?;
    adopt_dims(node)
}

/// Applies `function` to the rows of `value`, with any padding.
fn around(
    ops: &Ops,
    value: &Value,
    pad: usize,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Value> {
    let Value::Sequences(sequences) = value else {
        return value.with_rows(function(value.rows()?)?);
    };
    let flat = function(&ops.flatten(&sequences.clone().into(), pad)?)?;
    Ok(Sequences::from(ops.unflatten(&flat, sequences.lengths(), pad)?).into())
}

/// Runs a `Ragged` or a `Padded` as a list, which gets rows of zeros between its sequences.
fn forward_as_list(node: &Node, x: &Value, mode: Mode, axes: Axes) -> Forward<Value, Value> {
    mark_as_unlike_thinc(node)?;
    let ops = node.ops();
    let form = Form::of(x)?;
    let list = Form::List.convert(x, &ops)?;
    let shape = list.rows()?.shape().to_vec();
    let list = list.with_rows(axes.join(list.rows()?)?)?;
    let (y, backprop) = forward(node, list, mode, node.get_attr("pad")?, Axes::Keep)?;
    let y = form.convert(&y, &ops)?;
    let backprop = move |dy: Value| {
        let dx = backprop.call(Form::List.convert(&dy, &ops)?)?;
        form.convert(&dx.with_rows(dx.rows()?.reshape(&shape[..])?)?, &ops)
    };
    Ok((y, Backprop::new(backprop)))
}

fn forward(node: &Node, x: Value, mode: Mode, pad: usize, axes: Axes) -> Forward<Value, Value> {
    let (ops, mut backprop, mut shapes) = (node.ops(), Backprop::new(Ok), Default::default());
    let y = around(&ops, &x, pad, |rows| {
        let (child, input) = (node.child(0)?, axes.join(rows)?);
        let fused = match &x {
            Value::Sequences(list) => through_blocks(&child, &input, list.lengths(), pad, mode),
            _ => through_blocks(&child, &input, &[input.rows()], 0, mode),
        };
        let (y, callback) = fused.map_or_else(|| child.call(input.into(), mode), Ok)?;
        let y = Tensor::from_value(y)?;
        (backprop, shapes) = (callback, (rows.shape().to_vec(), y.shape().to_vec()));
        axes.restore(y, rows.shape())
    })?;
    let (input_shape, output_shape): (Vec<usize>, Vec<usize>) = shapes;
    let backprop = move |dy| {
        around(&ops, &dy, pad, |rows| {
            let dx = Tensor::from_value(backprop.call(rows.reshape(&output_shape[..])?.into())?)?;
            Ok(if matches!(axes, Axes::Keep) { dx } else { dx.reshape(&input_shape[..])? })
        })
    };
    Ok((y, Backprop::new(backprop)))
}
