//! Running a layer for one kind of sequences on any other kind.

use crate::layers::convert::Form;
use crate::layers::{Forward, init_child, with_dims_of, wrapping};
use crate::layers::{Kind, Storage};
use crate::{AnyModel, Backprop, Data, Mode, Model, Node, Padded, Ragged, Sequences, Value};

/// Runs a layer for lists on a list, a [`Ragged`] or a [`Padded`], and returns the same kind.
pub fn with_list<T: Data>(layer: Model<Sequences, Sequences>) -> Model<T, T> {
    with_dims_of(converting("with_list", &layer, Form::List), &layer)
        .of_kind(Kind::WithSequences(Storage::List))
        .typed()
}

/// Runs a layer for [`Padded`] on any kind of sequences, and returns the same kind.
///
/// It also takes a tensor `(steps, batch, width)`, and a tuple of the tensors `data`, `size_at_t`,
/// `lengths` and `indices`.
pub fn with_padded<T: Data>(layer: Model<Padded, Padded>) -> Model<T, T> {
    with_dims_of(converting("with_padded", &layer, Form::Padded(None)), &layer)
        .of_kind(Kind::WithSequences(Storage::Padded))
        .typed()
}

/// Runs a layer for [`Ragged`] on any kind of sequences, and returns the same kind.
///
/// It also takes a tuple of the tensors `data` and `lengths`.
pub fn with_ragged<T: Data>(layer: Model<Ragged, Ragged>) -> Model<T, T> {
    converting("with_ragged", &layer, Form::Ragged)
        .of_kind(Kind::WithSequences(Storage::Ragged))
        .typed()
}

/// Unlike `with_array`, these keep the dims that they were built with, as Thinc's files show.
fn converting(kind: &'static str, layer: &Node, inner: Form) -> AnyModel {
    let form = inner.clone();
    wrapping(kind, layer, move |node, x, mode| forward(node, x, mode, &form)).with_init(
        move |node, x, y| init_child(node, x, y, |sample| inner.convert(sample, &node.ops())),
    )
}

fn forward(node: &Node, x: Value, mode: Mode, inner: &Form) -> Forward<Value, Value> {
    let (ops, child) = (node.ops(), node.child(0)?);
    if inner.holds(&x) {
        return child.call(x, mode);
    }
    let (y, backprop) = child.call(inner.convert(&x, &ops)?, mode)?;
    let (outer, inner) = (Form::of(&x)?, Form::of(&y)?);
    let y = outer.convert(&y, &ops)?;
    Ok((
        y,
        Backprop::new(move |dy| outer.convert(&backprop.call(inner.convert(&dy, &ops)?)?, &ops)),
    ))
}
