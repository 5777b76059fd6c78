//! An affine layer, alone or with a fixed activation.

use sinnet_ops::Activation;

use super::{
    Dense, activated_affine, affine, configure_hidden, configure_weights, hidden_signature,
    init_classes, lower_activated_affine, lower_affine, weights_signature, with_weights,
};
use crate::config::Registry;
use crate::config::checked::{Named, size};
use crate::initializers::{Initializer, glorot_uniform_init, he_normal_init, zero_init};
use crate::lower::Traced;
use crate::{Model, Tensor};

/// `x Wᵀ + b`, with `W` `(nO, nI)` and `b` `(nO)`.
pub fn linear(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    let layer = Model::new("linear", affine).with_lowering_for_training(|lowering, node, x| {
        Ok(Traced::Tensor(lower_affine(lowering, node, &x)?))
    });
    with_weights(layer, n_out.into(), glorot_uniform_init())
}

/// [`linear`], then [`Activation::Relu`].
pub fn relu(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("relu", Activation::Relu, n_out.into(), glorot_uniform_init())
}

/// [`linear`], then [`Activation::MISH`].
pub fn mish(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("mish", Activation::MISH, n_out.into(), glorot_uniform_init())
}

/// [`linear`], then [`Activation::Gelu`].
pub fn gelu(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("gelu", Activation::Gelu, n_out.into(), he_normal_init())
}

/// [`linear`], then [`Activation::Swish`].
pub fn swish(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("swish", Activation::Swish, n_out.into(), he_normal_init())
}

/// [`linear`], then [`Activation::Dish`].
pub fn dish(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("dish", Activation::Dish, n_out.into(), he_normal_init())
}

/// [`linear`], then [`Activation::HardSwish`].
pub fn hard_swish(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("hardswish", Activation::HardSwish, n_out.into(), he_normal_init())
}

/// [`linear`], then [`Activation::HardSwishMobilenet`].
pub fn hard_swish_mobilenet(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("hardswishmobilenet", Activation::HardSwishMobilenet, n_out.into(), he_normal_init())
}

/// [`linear`] with weights of zero at first, then [`Activation::Sigmoid`].
pub fn sigmoid(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    activated("sigmoid", Activation::Sigmoid, n_out.into(), zero_init()).with_init(init_classes)
}

fn activated(
    name: &str,
    function: Activation,
    n_out: Option<usize>,
    initializer: Initializer,
) -> Dense {
    let layer = Model::new(name, move |node, x, mode| activated_affine(node, x, mode, function))
        .with_lowering_for_training(move |lowering, node, x| {
            lower_activated_affine(lowering, node, &x, function)
        });
    with_weights(layer, n_out, initializer)
}

pub(super) fn register(registry: &mut Registry) {
    type Build = fn(Option<usize>) -> Dense;

    let output_layers: [Named<Build>; 2] = [("Linear.v1", linear), ("Sigmoid.v1", sigmoid)];
    for (name, build) in output_layers {
        registry.register_layer(name, weights_signature(), move |args| {
            configure_weights(build(size(args, "nO")?), args)
        });
    }
    let hidden_layers: [Named<Build>; 7] = [
        ("Relu.v1", relu),
        ("Mish.v1", mish),
        ("Gelu.v1", gelu),
        ("Swish.v1", swish),
        ("Dish.v1", dish),
        ("HardSwish.v1", hard_swish),
        ("HardSwishMobilenet.v1", hard_swish_mobilenet),
    ];
    for (name, build) in hidden_layers {
        registry.register_layer(name, hidden_signature(), move |args| {
            configure_hidden(build(size(args, "nO")?), args)
        });
    }
}
