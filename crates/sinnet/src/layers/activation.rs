//! Activations without weights.

use sinnet_ops::Activation;

use super::Forward;
use crate::layers::Kind;
use crate::{Backprop, Model, Ops, Tensor};

/// Applies any function to each value. Thinc has no such layer, apart from the two sigmoids.
pub fn activation(function: Activation) -> Model<Tensor, Tensor> {
    named("activation", function)
}

/// The sigmoid of each value.
pub fn logistic() -> Model<Tensor, Tensor> {
    named("logistic", Activation::Sigmoid)
}

/// [`logistic`] under Thinc's other name for it.
pub fn sigmoid_activation() -> Model<Tensor, Tensor> {
    named("sigmoid_activation", Activation::Sigmoid)
}

/// The softmax of each row. Unlike [`softmax`](super::softmax), its callback takes the gradient of
/// the probabilities.
pub fn softmax_activation() -> Model<Tensor, Tensor> {
    Model::new("softmax_activation", |node, x, _| {
        let ops = node.ops();
        let y = ops.softmax(&x, 1.0)?;
        Ok((y.clone(), Backprop::new(move |dy| Ok(ops.backprop_softmax(&dy, &y, 1.0)?))))
    })
    .of_kind(Kind::RowSoftmax)
}

fn named(name: &str, function: Activation) -> Model<Tensor, Tensor> {
    Model::new(name, move |node, x, mode| activate(node.ops(), function, mode.keep(x)?))
        .of_kind(Kind::Activation(function))
}

pub(super) fn activate(ops: Ops, function: Activation, x: Tensor) -> Forward<Tensor, Tensor> {
    let y = ops.activate(function, &x)?;
    Ok((y, Backprop::new(move |dy| Ok(ops.backprop_activate(function, &dy, &x)?))))
}
