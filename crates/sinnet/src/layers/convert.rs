//! Layers that turn one kind of sequences into another.

use super::form::Form;
use crate::config::{Registry, Signature};
use crate::lower::{Storage, Traced};
use crate::{Backprop, Data, Model, Padded, Ragged, Sequences, Tensor};

/// Turns a list of tensors into a [`Ragged`], without a copy.
pub fn list2ragged() -> Model<Sequences, Ragged> {
    conversion("list2ragged", Storage::List, Storage::Ragged)
}

/// Turns a [`Ragged`] into a list of tensors, without a copy.
pub fn ragged2list() -> Model<Ragged, Sequences> {
    conversion("ragged2list", Storage::Ragged, Storage::List)
}

/// Pads a list of `(rows, width)` tensors.
pub fn list2padded() -> Model<Sequences, Padded> {
    conversion("list2padded", Storage::List, Storage::Padded)
}

/// Turns a [`Padded`] into a list of tensors, in their original order.
pub fn padded2list() -> Model<Padded, Sequences> {
    conversion("padded2list", Storage::Padded, Storage::List)
}

fn conversion<In: Data, Out: Data>(name: &str, from: Storage, to: Storage) -> Model<In, Out> {
    let model = Model::new(name, move |node, x: In, _| {
        let ops = node.ops();
        let x = x.into_value();
        let input_form = Form::of(&x)?;
        let y = Out::from_value(Form::from(to).convert(&x, &ops)?)?;
        let backprop = move |dy: Out| In::from_value(input_form.convert(&dy.into_value(), &ops)?);
        Ok((y, Backprop::new(backprop)))
    });
    model.with_lowering_for_training(move |lowering, _, x| {
        if x.storage() != Some(from) {
            return Err(x.is_not(&format!("a {from:?}")));
        }
        lowering.graph.convert(&x, to)
    })
}

/// Joins the rows of a list of tensors, without a copy.
pub fn list2array() -> Model<Sequences, Tensor> {
    let model = Model::new("list2array", |_, x: Sequences, _| {
        let lengths = x.lengths().to_vec();
        Ok((x.data().clone(), Backprop::new(move |dy| Sequences::new(dy, &lengths))))
    });
    model.with_lowering(|_, _, x| {
        let (rows, _) = x.stored_as(Storage::List)?;
        Ok(Traced::Tensor(rows))
    })
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("list2array.v1", Signature::new(), |_| Ok(list2array()));
    registry.register_layer("list2padded.v1", Signature::new(), |_| Ok(list2padded()));
    registry.register_layer("list2ragged.v1", Signature::new(), |_| Ok(list2ragged()));
    registry.register_layer("padded2list.v1", Signature::new(), |_| Ok(padded2list()));
    registry.register_layer("ragged2list.v1", Signature::new(), |_| Ok(ragged2list()));
}
