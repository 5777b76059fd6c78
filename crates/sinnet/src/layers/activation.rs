//! Activations without weights.

use sinnet_ops::Activation;

use super::Forward;
use crate::config::{Registry, Signature};
use crate::lower::Traced;
use crate::{Backprop, Mode, Model, Node, Ops, Tensor};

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

fn named(name: &str, function: Activation) -> Model<Tensor, Tensor> {
    Model::new(name, move |node, x, mode| activate(node.ops(), function, mode.keep(x)?))
        .with_lowering_for_training(move |lowering, _, x| {
            Ok(Traced::Tensor(lowering.graph.activate(function, x.tensor()?)?))
        })
}

/// The forward pass of an activation, for any layer that has one. The callback keeps `x`.
pub(super) fn activate(ops: Ops, function: Activation, x: Tensor) -> Forward<Tensor, Tensor> {
    let y = ops.activate(function, &x)?;
    let backprop = move |dy| Ok(ops.backprop_activate(function, &dy, &x)?);
    Ok((y, Backprop::new(backprop)))
}

/// The softmax of each row. Unlike [`softmax`](super::softmax), its callback takes the gradient of
/// the probabilities.
pub fn softmax_activation() -> Model<Tensor, Tensor> {
    Model::new("softmax_activation", softmax_forward).with_lowering(|lowering, _, x| {
        Ok(Traced::Tensor(lowering.graph.softmax(x.tensor()?, 1.0)?))
    })
}

fn softmax_forward(node: &Node, x: Tensor, _: Mode) -> Forward<Tensor, Tensor> {
    let ops = node.ops();
    let y = ops.softmax(&x, 1.0)?;
    let probabilities = y.clone();
    let backprop = move |dy| Ok(ops.backprop_softmax(&dy, &probabilities, 1.0)?);
    Ok((y, Backprop::new(backprop)))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("Logistic.v1", Signature::new(), |_| Ok(logistic()));
    registry.register_layer(
        "sigmoid_activation.v1",
        Signature::new(),
        |_| Ok(sigmoid_activation()),
    );
    registry.register_layer(
        "softmax_activation.v1",
        Signature::new(),
        |_| Ok(softmax_activation()),
    );
}
