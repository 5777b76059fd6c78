//! An affine layer whose output is kept between two bounds.

use sinnet_ops::Activation;

use super::{
    activated_affine, configure_hidden, hidden_signature, lower_activated_affine, with_weights,
};
use crate::config::Registry;
use crate::config::checked::{positive, size};
use crate::initializers::glorot_uniform_init;
use crate::layers::Forward;
use crate::lower::Traced;
use crate::{Error, Lowering, Mode, Model, Node, Result, Tensor};

/// [`linear`](super::linear()), then `slope * y + offset` kept between `min_val` and `max_val`. All
/// four are attrs.
pub fn clipped_linear(
    n_out: impl Into<Option<usize>>,
    slope: f64,
    offset: f64,
    min_val: f64,
    max_val: f64,
) -> Model<Tensor, Tensor> {
    let layer = Model::new("clipped_linear", forward).with_lowering_for_training(lower);
    with_weights(layer, n_out.into(), glorot_uniform_init())
        .with_attr("slope", slope)
        .with_attr("offset", offset)
        .with_attr("min_val", min_val)
        .with_attr("max_val", max_val)
}

/// [`linear`](super::linear()), then [`Activation::HARD_SIGMOID`].
pub fn hard_sigmoid(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    clipped_linear(n_out, 0.2, 0.5, 0.0, 1.0)
}

/// [`linear`](super::linear()), kept between -1 and 1.
pub fn hard_tanh(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    clipped_linear(n_out, 1.0, 0.0, -1.0, 1.0)
}

/// [`linear`](super::linear()), kept between 0 and `k`.
pub fn relu_k(n_out: impl Into<Option<usize>>, k: f64) -> Model<Tensor, Tensor> {
    clipped_linear(n_out, 1.0, 0.0, 0.0, k)
}

fn forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    activated_affine(node, x, mode, activation_of(node)?)
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    lower_activated_affine(lowering, node, &x, activation_of(node)?)
}

fn activation_of(node: &Node) -> Result<Activation> {
    Ok(Activation::ClippedLinear {
        slope: node.get_attr("slope")?,
        offset: node.get_attr("offset")?,
        min: node.get_attr("min_val")?,
        max: node.get_attr("max_val")?,
    })
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("HardSigmoid.v1", hidden_signature(), |args| {
        configure_hidden(hard_sigmoid(size(args, "nO")?), args)
    });
    registry.register_layer("HardTanh.v1", hidden_signature(), |args| {
        configure_hidden(hard_tanh(size(args, "nO")?), args)
    });
    registry.register_layer("ReluK.v1", hidden_signature().optional("k", 6.0), |args| {
        configure_hidden(relu_k(size(args, "nO")?, positive(args, "k")?), args)
    });
    let signature = hidden_signature()
        .optional("slope", 1.0)
        .optional("offset", 0.0)
        .optional("min_val", 0.0)
        .optional("max_val", 1.0);
    registry.register_layer("ClippedLinear.v1", signature, |args| {
        let min: f64 = args.get("min_val")?;
        let max = args.get_with("max_val", |max: f64| {
            if max >= min {
                return Ok(max);
            }
            Err(Error::mismatch(format!("min_val {min} or more"), max))
        })?;
        let n_out = size(args, "nO")?;
        let layer = clipped_linear(n_out, args.get("slope")?, args.get("offset")?, min, max);
        configure_hidden(layer, args)
    });
}
