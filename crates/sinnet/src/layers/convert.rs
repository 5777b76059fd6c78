//! Conversions between kinds of sequences.

use crate::{Backprop, Model, Ragged, Sequences};

/// Turns a list of tensors into a [`Ragged`], without a copy.
pub fn list2ragged() -> Model<Sequences, Ragged> {
    Model::new("list2ragged", |_, x: Sequences, _| {
        Ok((x.into(), Backprop::new(|dy: Ragged| Ok(dy.into()))))
    })
}

/// Turns a [`Ragged`] into a list of tensors, without a copy.
pub fn ragged2list() -> Model<Ragged, Sequences> {
    Model::new("ragged2list", |_, x: Ragged, _| {
        Ok((x.into(), Backprop::new(|dy: Sequences| Ok(dy.into()))))
    })
}
