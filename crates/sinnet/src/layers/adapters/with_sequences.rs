//! Running a layer for one kind of sequences on any other kind.

use crate::config::Registry;
use crate::config::checked::required;
use crate::layers::Forward;
use crate::layers::children::{init_child, with_dims_of, wrap_child};
use crate::layers::form::Form;
use crate::lower::{Graph, Op, Storage, Traced, Type};
use crate::{
    AnyModel, Backprop, Data, Error, Lowering, Mode, Model, Node, Padded, Ragged, Result,
    Sequences, Value,
};

/// Runs a layer for lists on a list, a [`Ragged`] or a [`Padded`], and returns the same kind.
pub fn with_list<T: Data>(layer: Model<Sequences, Sequences>) -> Model<T, T> {
    with_dims_of(build("with_list", &layer, Storage::List), &layer).typed()
}

/// Runs a layer for [`Padded`] on any kind of sequences, and returns the same kind.
///
/// It also takes a tensor `(steps, batch, width)`, and a tuple of the tensors `data`, `size_at_t`,
/// `lengths` and `indices`.
pub fn with_padded<T: Data>(layer: Model<Padded, Padded>) -> Model<T, T> {
    with_dims_of(build("with_padded", &layer, Storage::Padded), &layer).typed()
}

/// Runs a layer for [`Ragged`] on any kind of sequences, and returns the same kind.
///
/// It also takes a tuple of the tensors `data` and `lengths`.
pub fn with_ragged<T: Data>(layer: Model<Ragged, Ragged>) -> Model<T, T> {
    build("with_ragged", &layer, Storage::Ragged).typed()
}

/// An adapter that converts its input to `storage` for `layer`, and converts the output back.
fn build(label: &'static str, layer: &Node, storage: Storage) -> AnyModel {
    wrap_child(label, layer, move |node, x, mode| forward(node, x, mode, storage))
        .with_init(move |node, x, y| init(node, x, y, storage))
        .with_lowering(move |lowering, node, x| lower(lowering, node, x, storage))
}

/// Initializes the child. Unlike `with_array`, the adapter does not then copy the child's dims,
/// because Thinc's does not, and the saved files must match.
fn init(node: &Node, x: Option<&Value>, y: Option<&Value>, storage: Storage) -> Result<()> {
    init_child(node, x, y, |sample| Form::from(storage).convert(sample, &node.ops()))
}

fn forward(node: &Node, x: Value, mode: Mode, storage: Storage) -> Forward<Value, Value> {
    let ops = node.ops();
    let child = node.child(0)?;
    let child_input_form = Form::from(storage);
    if child_input_form.holds(&x) {
        return child.call(x, mode);
    }
    let (child_y, backprop_child) = child.call(child_input_form.convert(&x, &ops)?, mode)?;
    // A `Padded` sorts its sequences. Its `Form` records that order, so that the gradient gets it too.
    let caller_form = Form::of(&x)?;
    let child_output_form = Form::of(&child_y)?;
    let y = caller_form.convert(&child_y, &ops)?;
    let backprop = move |dy| {
        let child_dx = backprop_child.call(child_output_form.convert(&dy, &ops)?)?;
        caller_form.convert(&child_dx, &ops)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced, storage: Storage) -> Result<Traced> {
    let child = node.child(0)?;
    if x.storage() == Some(storage) {
        return lowering.layer(&child, x);
    }
    let batch = as_sequences(lowering.graph, &x)?;
    let child_x = lowering.graph.convert(&batch, storage)?;
    let child_y = lowering.layer(&child, child_x)?;
    let y = lowering.graph.convert_like(&child_y, &batch)?;
    // An input that was a tensor or a tuple of tensors gives an output of the same kind.
    match x {
        Traced::Tensor(_) => Ok(Traced::Tensor(y.rows()?)),
        Traced::Tuple(mut items) => {
            // The tuple's lengths are passed on, so the child may have changed only the rows.
            let rows = y.rows()?;
            if batch.with_rows(rows) != y {
                return Err(Error::invalid("its layer changes the sequences"));
            }
            items[0] = Traced::Tensor(rows);
            Ok(Traced::Tuple(items))
        }
        Traced::Rows { .. } | Traced::Padded { .. } => Ok(y),
    }
}

/// Reads a tensor `(steps, batch, width)`, or a pair of rows and lengths, as a batch of sequences.
fn as_sequences(graph: &mut Graph, x: &Traced) -> Result<Traced> {
    match *x {
        Traced::Tensor(data) if graph.type_of(data).dims.len() == 3 => {
            // There is no padding: each sequence has all the steps, and sequence `i` is column `i`.
            let lengths = graph.push(Op::FullLengths, [data], Type::lengths());
            let columns = graph.push(Op::FullColumns, [data], Type::lengths());
            Ok(Traced::Padded { data, lengths, columns })
        }
        Traced::Tuple(_) => {
            let [rows, lengths] = x.items()?;
            let rows = rows.tensor()?;
            let lengths = graph.lengths(lengths.tensor()?)?;
            Ok(Traced::Rows { storage: Storage::Ragged, rows, lengths })
        }
        _ => Ok(x.clone()),
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("with_list.v1", required(&["layer"]), |args| {
        Ok(with_list::<Value>(args.get("layer")?))
    });
    registry.register_layer("with_padded.v1", required(&["layer"]), |args| {
        Ok(with_padded::<Value>(args.get("layer")?))
    });
    registry.register_layer("with_ragged.v1", required(&["layer"]), |args| {
        Ok(with_ragged::<Value>(args.get("layer")?))
    });
}
