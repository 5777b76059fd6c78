//! Layers that multiply their input by a matrix of weights, and what they share.
//!
//! All map `(rows, nI)` to `(rows, nO)` with params `W` and `b`. Use
//! [`with_dim`](Model::with_dim) to fix `nI`, and [`set_initializer`](Node::set_initializer) to
//! change where the weights start.

mod clipped_linear;
mod linear;
mod maxout;
mod multi_softmax;
mod softmax;

pub use clipped_linear::{clipped_linear, hard_sigmoid, hard_tanh, relu_k};
pub use linear::{
    dish, gelu, hard_swish, hard_swish_mobilenet, linear, mish, relu, sigmoid, swish,
};
pub use maxout::maxout;
pub use multi_softmax::multi_softmax;
use sinnet_ops::Activation;
pub use softmax::softmax;

use super::Forward;
use super::activation::activate;
use crate::config::checked::{Rate, size};
use crate::config::{Arguments, Registry, Signature};
use crate::initializers::{Initializer, zero_init};
use crate::lower::{Id, Traced};
use crate::model::Wanted;
use crate::{Backprop, Lowering, Mode, Model, Node, Presence, Result, Tensor, Value};

type Dense = Model<Tensor, Tensor>;

/// Gives a layer the dims `nO` and `nI`, the params `W` `(nO, nI)` and `b` `(nO)`, and their init.
fn with_weights(layer: Dense, n_out: Option<usize>, initializer: Initializer) -> Dense {
    layer
        .with_init(init)
        .with_dim("nO", n_out)
        .with_dim("nI", None)
        .with_param("W", &["nO", "nI"], initializer)
        .with_param("b", &["nO"], zero_init())
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.infer_dim("nI", x)?;
    node.infer_dim("nO", y)?;
    node.allocate_params()
}

/// The init of a layer that gives class scores. A sample of class numbers may lack the last
/// classes, so it never overrules a width that is set.
fn init_classes(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    if node.has_dim("nO") == Presence::Set { init(node, x, None) } else { init(node, x, y) }
}

/// `x Wᵀ + b`.
fn affine(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let x = mode.keep(x)?;
    let w = mode.keep(node.get_param("W")?)?;
    let y = ops.affine(&x, &w, &node.get_param("b")?)?;
    let backprop = move |dy: Tensor, wanted| {
        // Adding to the total within the matmul saves writing a matrix as large as the weights.
        node.update_grad("W", |ops, total| Ok(ops.add_weight_gradient(total, &dy, &x)?))?;
        node.inc_grad("b", &ops.sum_rows(&dy)?)?;
        match wanted {
            Wanted::ParamsAndInput => Ok(Some(ops.backprop_affine_input(&dy, &w)?)),
            Wanted::Params => Ok(None),
        }
    };
    Ok((y, Backprop::on_demand(backprop)))
}

/// `function(x Wᵀ + b)`.
fn activated_affine(
    node: &Node,
    x: Tensor,
    mode: Mode,
    function: Activation,
) -> Forward<Tensor, Tensor> {
    let (preactivation, backprop_affine) = affine(node, x, mode)?;
    let (y, backprop_activation) = activate(node.ops(), function, preactivation)?;
    let backprop =
        move |dy, wanted| backprop_affine.call_for(backprop_activation.call(dy)?, wanted);
    Ok((y, Backprop::on_demand(backprop)))
}

/// The step of [`affine`].
fn lower_affine(lowering: &mut Lowering<'_>, node: &Node, x: &Traced) -> Result<Id> {
    let weights = lowering.param(node, "W")?;
    let bias = lowering.param(node, "b")?;
    lowering.graph.affine(x.tensor()?, &weights, &bias)
}

/// The steps of [`activated_affine`].
fn lower_activated_affine(
    lowering: &mut Lowering<'_>,
    node: &Node,
    x: &Traced,
    function: Activation,
) -> Result<Traced> {
    let preactivation = lower_affine(lowering, node, x)?;
    Ok(Traced::Tensor(lowering.graph.activate(function, preactivation)?))
}

pub(super) fn register(registry: &mut Registry) {
    clipped_linear::register(registry);
    linear::register(registry);
    maxout::register(registry);
    multi_softmax::register(registry);
    softmax::register(registry);
}

/// The arguments of every layer with weights and biases.
pub(super) fn weights_signature() -> Signature {
    Signature::new().nullable(&["nO", "nI", "init_W", "init_b"])
}

/// Applies the arguments of [`weights_signature`] but `nO`, which the layer was built with.
fn configure_weights(layer: Dense, args: &Arguments<'_>) -> Result<Dense> {
    if let Some(initializer) = args.get("init_W")? {
        layer.set_initializer("W", initializer)?;
    }
    if let Some(initializer) = args.get("init_b")? {
        layer.set_initializer("b", initializer)?;
    }
    Ok(layer.with_dim("nI", size(args, "nI")?))
}

/// The arguments of a hidden layer, which may be followed by a layer norm and dropout.
fn hidden_signature() -> Signature {
    weights_signature().nullable(&["dropout"]).optional("normalize", false)
}

/// Applies the arguments of [`hidden_signature`] but `nO`.
fn configure_hidden(layer: Dense, args: &Arguments<'_>) -> Result<Dense> {
    let mut layer = configure_weights(layer, args)?;
    if args.get("normalize")? {
        layer = layer.normalize();
    }
    if let Some(Rate(rate)) = args.get("dropout")? {
        layer = layer.dropout(rate);
    }
    Ok(layer)
}
