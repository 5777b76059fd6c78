//! Running a layer for tensors on the rows of anything else.

use super::axes::Axes;
use super::windows::{correct_if_windowed, window_radius};
use crate::config::Registry;
use crate::config::checked::{Named, required};
use crate::layers::Forward;
use crate::layers::children::{adopt_dims, init_child, with_dims_of, wrap_child};
use crate::layers::fast_paths::Blocks;
use crate::layers::form::Form;
use crate::lower::{Graph, Id, Op, Storage, Traced, Type};
use crate::model::Role;
use crate::model::version::{CORRECTED, VERSION, is_corrected};
use crate::{
    AnyModel, Backprop, Data, Error, Lowering, Mode, Model, Node, Ops, Presence, Result, Rows,
    Sequences, Tensor, Value,
};

/// Runs a layer for tensors on the joined rows of a batch of sequences.
///
/// [`Sequences`] get `pad` rows of zeros between and around them, which run through the layer like
/// any other. If the layer has [windows](crate::layers::expand_window), `pad` is raised to as far as
/// they read together, and every kind of sequences is padded. So no sequence reads another.
pub fn with_array<T: Rows>(layer: Model<Tensor, Tensor>, pad: usize) -> Model<T, T> {
    keep_sequences_apart(with_array_v1(layer, pad)).typed()
}

/// Like [`with_array`], but the layer always gets two axes from a [`Padded`](crate::Padded) or a
/// [`Ragged`](crate::Ragged).
pub fn with_array2d<T: Rows>(layer: Model<Tensor, Tensor>, pad: usize) -> Model<T, T> {
    keep_sequences_apart(with_array2d_v1(layer, pad)).typed()
}

/// Thinc's form, which pads only [`Sequences`], and only by `pad`.
fn with_array_v1(layer: Model<Tensor, Tensor>, pad: usize) -> AnyModel {
    build(&layer, pad, LayerInput::AnyAxes)
}

/// Thinc's form of [`with_array2d`].
fn with_array2d_v1(layer: Model<Tensor, Tensor>, pad: usize) -> AnyModel {
    build(&layer, pad, LayerInput::Matrix)
}

/// What the layer gets. It is all that sets the two adapters apart.
#[derive(Clone, Copy, PartialEq)]
enum LayerInput {
    AnyAxes,
    Matrix,
}

impl LayerInput {
    fn axes_for(self, x: &Value) -> Axes {
        match (self, x) {
            (Self::Matrix, Value::Padded(_)) => Axes::JoinLeading,
            (Self::Matrix, Value::Ragged(_)) => Axes::JoinTrailing,
            _ => Axes::Keep,
        }
    }
}

fn build(layer: &Node, pad: usize, input: LayerInput) -> AnyModel {
    let model = wrap_child("with_array", layer, move |node, x, mode| forward(node, x, mode, input));
    with_dims_of(model, layer)
        .with_init(move |node, x, y| init(node, x, y, |sample| input.axes_for(sample)))
        .with_lowering_for_training(move |lowering, node, x| lower(lowering, node, &x, input))
        .with_role(Role::Padding)
        .with_attr("pad", pad)
}

/// Corrects Thinc's form, if its layer has windows.
fn keep_sequences_apart(model: AnyModel) -> AnyModel {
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

/// Initializes the child on the rows of the samples, joined as `axes_for` says.
pub(super) fn init(
    node: &Node,
    x: Option<&Value>,
    y: Option<&Value>,
    axes_for: impl Fn(&Value) -> Axes,
) -> Result<()> {
    let x = x.filter(|x| !is_shapeless(x));
    let y = y.filter(|y| !is_shapeless(y));
    if is_corrected(node) {
        // A window may have been widened since the layer was built.
        raise_pad(node);
        if matches!(x, Some(Value::Ragged(_) | Value::Padded(_))) {
            mark_as_unlike_thinc(node)?;
        }
    }
    init_child(node, x, y, |sample| {
        if matches!(sample, Value::Padded(_)) && is_corrected(node) {
            let list = Form::List.convert(sample, &node.ops())?;
            return Ok(list.rows()?.clone().into());
        }
        let batch = sample.clone().tuple_as_list();
        Ok(axes_for(sample).join(batch.rows()?)?.into())
    })?;
    adopt_dims(node)
}

fn forward(node: &Node, x: Value, mode: Mode, input: LayerInput) -> Forward<Value, Value> {
    let axes = input.axes_for(&x);
    let x = x.tuple_as_list();
    if is_shapeless(&x) {
        return Ok((x, Backprop::new(Ok)));
    }
    if matches!(x, Value::Ragged(_) | Value::Padded(_)) && is_corrected(node) {
        return call_as_list(node, &x, mode, axes);
    }
    call_on_rows(node, &x, mode, axes)
}

/// Runs a `Ragged` or a `Padded` as a list, which gets rows of zeros between its sequences.
fn call_as_list(node: &Node, x: &Value, mode: Mode, axes: Axes) -> Forward<Value, Value> {
    mark_as_unlike_thinc(node)?;
    let ops = node.ops();
    let form = Form::of(x)?;
    let list = Form::List.convert(x, &ops)?;
    let shape = list.rows()?.shape().to_vec();
    let list = list.with_rows(axes.join(list.rows()?)?)?;
    let (y, backprop_list) = call_on_rows(node, &list, mode, Axes::Keep)?;
    let y = form.convert(&y, &ops)?;
    let backprop = move |dy: Value| {
        let dx = backprop_list.call(Form::List.convert(&dy, &ops)?)?;
        form.convert(&dx.with_rows(dx.rows()?.reshape(&shape[..])?)?, &ops)
    };
    Ok((y, Backprop::new(backprop)))
}

fn call_on_rows(node: &Node, x: &Value, mode: Mode, axes: Axes) -> Forward<Value, Value> {
    let ops = node.ops();
    let pad = node.get_attr("pad")?;
    let rows = flatten(&ops, x, pad)?;
    let (output, backprop_child) = call_layer(&node.child(0)?, x, axes.join(&rows)?, pad, mode)?;
    let output = Tensor::from_value(output)?;
    let input_shape = rows.shape().to_vec();
    let output_shape = output.shape().to_vec();
    let y = unflatten(&ops, x, pad, axes.restore(output, &input_shape)?)?;

    let backprop = move |dy: Value, wanted| {
        let d_output = flatten(&ops, &dy, pad)?.reshape(&output_shape[..])?;
        let Some(d_rows) = backprop_child.call_for(d_output.into(), wanted)? else {
            return Ok(None);
        };
        let mut d_rows = Tensor::from_value(d_rows)?;
        if axes != Axes::Keep {
            d_rows = d_rows.reshape(&input_shape[..])?;
        }
        Ok(Some(unflatten(&ops, &dy, pad, d_rows)?))
    };
    Ok((y, Backprop::on_demand(backprop)))
}

/// Runs `layer` on `rows`, which are those of `batch`, by a fast path if there is one.
fn call_layer(
    layer: &Node,
    batch: &Value,
    rows: Tensor,
    pad: usize,
    mode: Mode,
) -> Forward<Value, Value> {
    let (lengths, pad) = match batch {
        Value::Sequences(list) => (list.lengths(), pad),
        _ => (&[][..], 0),
    };
    match Blocks::find_in_padded(layer, &rows, pad) {
        Some(blocks) => blocks.run(rows, lengths, mode),
        None => layer.call(rows.into(), mode),
    }
}

/// The rows of `batch`. Only a list gets pad rows.
fn flatten(ops: &Ops, batch: &Value, pad: usize) -> Result<Tensor> {
    match batch {
        Value::Sequences(list) => Ok(ops.flatten(&list.clone().into(), pad)?),
        other => Ok(other.rows()?.clone()),
    }
}

/// Undoes [`flatten`]: a value like `batch` around other `rows`.
fn unflatten(ops: &Ops, batch: &Value, pad: usize, rows: Tensor) -> Result<Value> {
    match batch {
        Value::Sequences(list) => {
            Ok(Sequences::from(ops.unflatten(&rows, list.lengths(), pad)?).into())
        }
        other => other.with_rows(rows),
    }
}

fn lower(
    lowering: &mut Lowering<'_>,
    node: &Node,
    x: &Traced,
    input: LayerInput,
) -> Result<Traced> {
    let as_matrix = input == LayerInput::Matrix;
    if matches!(x.storage(), Some(Storage::Ragged | Storage::Padded)) && is_corrected(node) {
        let mut list = lowering.graph.convert(x, Storage::List)?;
        if as_matrix {
            list = list.with_rows(join_trailing(lowering.graph, &list)?);
        }
        let y = lower(lowering, node, &list, input)?;
        return lowering.graph.convert_like(&y, x);
    }
    let rows = x.rows()?;
    let pad = node.get_attr("pad")?;
    let y = match *x {
        Traced::Rows { storage: Storage::List, lengths, .. } if pad > 0 => {
            let padded_x = lowering.graph.push_same_type(Op::Flatten { pad }, &[rows, lengths]);
            let padded_y = lowering.only_child(node, padded_x)?;
            let output = lowering.graph.type_of(padded_y).with_any_rows();
            lowering.graph.push(Op::Unflatten { pad }, [padded_y, lengths], output)
        }
        Traced::Rows { storage: Storage::Ragged, .. } if as_matrix => {
            let matrix = join_trailing(lowering.graph, x)?;
            lowering.only_child(node, matrix)?
        }
        Traced::Padded { .. } if as_matrix => lower_on_matrix(lowering, node, rows)?,
        _ => lowering.only_child(node, rows)?,
    };
    let axis_count = lowering.graph.type_of(y).dims.len();
    let holds_sequences = match x {
        Traced::Padded { .. } => axis_count == 3,
        Traced::Rows { .. } => axis_count >= 1,
        _ => true,
    };
    if !holds_sequences {
        return Err(Error::mismatch("an output with the axes of its sequences", axis_count));
    }
    Ok(x.with_rows(y))
}

/// Lowers the child of `node` on `x` with all leading axes joined.
pub(super) fn lower_on_matrix(lowering: &mut Lowering<'_>, node: &Node, x: Id) -> Result<Id> {
    let matrix = lowering.graph.join_leading(x)?;
    let y = lowering.only_child(node, matrix)?;
    lowering.graph.restore_leading(y, x)
}

/// The rows of `x`, with all axes but the first joined.
fn join_trailing(graph: &mut Graph, x: &Traced) -> Result<Id> {
    let rows = x.rows()?;
    let Type { dtype, dims } = graph.type_of(rows);
    if dims.len() == 2 {
        return Ok(rows);
    }
    let Some(width) = dims[1..].iter().copied().product::<Option<usize>>() else {
        return Err(x.is_not("rows of a fixed size"));
    };
    let matrix = Type::new(*dtype, [None, Some(width)]);
    Ok(graph.push(Op::ReshapeRows, [rows], matrix))
}

pub(super) fn register(registry: &mut Registry) {
    type Build = fn(Model<Tensor, Tensor>, usize) -> AnyModel;

    let versions: [Named<Build>; 4] = [
        ("with_array.v1", with_array_v1),
        ("with_array.v2", with_array),
        ("with_array2d.v1", with_array2d_v1),
        ("with_array2d.v2", with_array2d),
    ];
    for (name, build) in versions {
        registry.register_layer(name, required(&["layer"]).optional("pad", 0), move |args| {
            Ok(build(args.get("layer")?, args.get("pad")?))
        });
    }
}
