//! Running a layer for one kind of sequences on any other kind.

use crate::config::Registry;
use crate::config::checked::required;
use crate::layers::Forward;
use crate::layers::children::{init_child, with_dims_of, wrapping};
use crate::layers::form::Form;
use crate::lower::{Graph, Op, Storage, Traced, Type};
use crate::{
    AnyModel, Backprop, Data, Error, Lowering, Mode, Model, Node, Padded, Ragged, Result,
    Sequences, Value,
};

/// Runs a layer for lists on a list, a [`Ragged`] or a [`Padded`], and returns the same kind.
pub fn with_list<T: Data>(layer: Model<Sequences, Sequences>) -> Model<T, T> {
    with_dims_of(converting("with_list", &layer, Storage::List), &layer).typed()
}

/// Runs a layer for [`Padded`] on any kind of sequences, and returns the same kind.
///
/// It also takes a tensor `(steps, batch, width)`, and a tuple of the tensors `data`, `size_at_t`,
/// `lengths` and `indices`.
pub fn with_padded<T: Data>(layer: Model<Padded, Padded>) -> Model<T, T> {
    with_dims_of(converting("with_padded", &layer, Storage::Padded), &layer).typed()
}

/// Runs a layer for [`Ragged`] on any kind of sequences, and returns the same kind.
///
/// It also takes a tuple of the tensors `data` and `lengths`.
pub fn with_ragged<T: Data>(layer: Model<Ragged, Ragged>) -> Model<T, T> {
    converting("with_ragged", &layer, Storage::Ragged).typed()
}

/// An adapter for a layer that takes sequences stored as `inner`.
fn converting(label: &'static str, layer: &Node, inner: Storage) -> AnyModel {
    wrapping(label, layer, move |node, x, mode| forward(node, x, mode, inner))
        .with_init(move |node, x, y| init(node, x, y, inner))
        .with_lowering(move |lowering, node, x| lower(lowering, node, x, inner))
}

/// Unlike `with_array`, these keep the dims that they were built with, as Thinc's files show.
fn init(node: &Node, x: Option<&Value>, y: Option<&Value>, inner: Storage) -> Result<()> {
    init_child(node, x, y, |sample| Form::from(inner).convert(sample, &node.ops()))
}

fn forward(node: &Node, x: Value, mode: Mode, inner: Storage) -> Forward<Value, Value> {
    let ops = node.ops();
    let child = node.child(0)?;
    let inner = Form::from(inner);
    if inner.holds(&x) {
        return child.call(x, mode);
    }
    let (inner_y, backprop_child) = child.call(inner.convert(&x, &ops)?, mode)?;
    // A `Padded` has an order, which its gradient must have too.
    let outer_form = Form::of(&x)?;
    let inner_form = Form::of(&inner_y)?;
    let y = outer_form.convert(&inner_y, &ops)?;
    let backprop = move |dy| {
        let inner_dx = backprop_child.call(inner_form.convert(&dy, &ops)?)?;
        outer_form.convert(&inner_dx, &ops)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced, inner: Storage) -> Result<Traced> {
    let child = node.child(0)?;
    if x.storage() == Some(inner) {
        return lowering.layer(&child, x);
    }
    let batch = as_sequences(lowering.graph, &x)?;
    let inner_x = lowering.graph.convert(&batch, inner)?;
    let inner_y = lowering.layer(&child, inner_x)?;
    let y = lowering.graph.convert_like(&inner_y, &batch)?;
    // Sequences that came as plain tensors go back as such.
    match x {
        Traced::Tensor(_) => Ok(Traced::Tensor(y.rows()?)),
        Traced::Tuple(mut items) => {
            if batch.with_rows(y.rows()?) != y {
                return Err(Error::invalid("its layer changes the sequences"));
            }
            items[0] = Traced::Tensor(y.rows()?);
            Ok(Traced::Tuple(items))
        }
        Traced::Rows { .. } | Traced::Padded { .. } => Ok(y),
    }
}

/// Reads a tensor `(steps, batch, width)`, or a pair of rows and lengths, as a batch of sequences.
fn as_sequences(graph: &mut Graph, x: &Traced) -> Result<Traced> {
    match *x {
        Traced::Tensor(data) if graph.type_of(data).dims.len() == 3 => {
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
