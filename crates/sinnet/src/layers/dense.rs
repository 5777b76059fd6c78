//! Layers that multiply their input by a matrix of weights.
//!
//! All map `(rows, nI)` to `(rows, nO)` with params `W` and `b`. Use
//! [`with_dim`](Model::with_dim) to fix `nI`, and [`set_initializer`](Node::set_initializer) to
//! change where the weights start.

use sinnet_ops::{Activation, Gradients};

use super::Forward;
use crate::initializers::{Initializer, glorot_uniform_init, zero_init};
use crate::{Backprop, Error, Mode, Model, Node, Presence, Result, Tensor, Value};

/// `x Wᵀ + b`, with `W` `(nO, nI)` and `b` `(nO)`.
pub fn linear(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    dense(Model::new("linear", |node, x, _| affine(node, x)), n_out.into(), glorot_uniform_init())
}

/// `max(x Wᵀ + b, 0)`, with `W` `(nO, nI)` and `b` `(nO)`.
pub fn relu(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    let model = Model::new("relu", |node, x, _| activated(node, x, Activation::Relu));
    dense(model, n_out.into(), glorot_uniform_init())
}

/// The largest of `pieces` affine functions for each output, with `W` `(nO, nP, nI)` and `b`
/// `(nO, nP)`. There may be up to 256 pieces.
pub fn maxout(
    n_out: impl Into<Option<usize>>,
    pieces: impl Into<Option<usize>>,
) -> Model<Tensor, Tensor> {
    dense(Model::new("maxout", maxout_forward), n_out.into(), glorot_uniform_init())
        .with_dim("nP", pieces)
        .with_param("W", &["nO", "nP", "nI"], glorot_uniform_init())
        .with_param("b", &["nO", "nP"], zero_init())
}

/// `softmax((x Wᵀ + b) / temperature)`, with `W` `(nO, nI)` and `b` `(nO)`, both zero at first.
///
/// Its callback takes the gradient at the logits, which is what the cross-entropy losses give.
/// The attr `softmax_temperature` is 1. With `softmax_normalize` false it returns raw logits
/// outside training.
pub fn softmax(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    let init = |node: &Node, x: Option<&Value>, y: Option<&Value>| {
        init(node, x, y.filter(|_| node.has_dim("nO") != Presence::Set))
    };
    dense(Model::new("softmax", softmax_forward), n_out.into(), zero_init())
        .with_init(init)
        .with_attr("softmax_normalize", true)
        .with_attr("softmax_temperature", 1.0)
}

fn dense(
    model: Model<Tensor, Tensor>,
    n_out: Option<usize>,
    weights: Initializer,
) -> Model<Tensor, Tensor> {
    model
        .with_init(init)
        .with_dim("nO", n_out)
        .with_dim("nI", None)
        .with_param("W", &["nO", "nI"], weights)
        .with_param("b", &["nO"], zero_init())
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.infer_dim("nI", x)?;
    node.infer_dim("nO", y)?;
    node.allocate_params()
}

/// Adds to the gradients of `W` and `b`, and returns the input's.
fn collect(node: &Node, gradients: Gradients) -> Result<Tensor> {
    node.inc_grad("W", &gradients.weights)?;
    node.inc_grad("b", &gradients.bias)?;
    Ok(gradients.input)
}

fn affine(node: &Node, x: Tensor) -> Forward<Tensor, Tensor> {
    let (node, ops, w) = (node.clone(), node.ops(), node.get_param("W")?);
    let y = ops.affine(&x, &w, &node.get_param("b")?)?;
    Ok((y, Backprop::new(move |dy| collect(&node, ops.backprop_affine(&dy, &x, &w)?))))
}

fn activated(node: &Node, x: Tensor, activation: Activation) -> Forward<Tensor, Tensor> {
    let (ops, (z, backprop)) = (node.ops(), affine(node, x)?);
    let y = ops.activate(activation, &z)?;
    Ok((y, Backprop::new(move |dy| backprop.call(ops.backprop_activate(activation, &dy, &z)?))))
}

fn maxout_forward(node: &Node, x: Tensor, _: Mode) -> Forward<Tensor, Tensor> {
    let (node, ops, w) = (node.clone(), node.ops(), node.get_param("W")?);
    let (y, winners) = ops.maxout(&x, &w, &node.get_param("b")?)?;
    Ok((y, Backprop::new(move |dy| collect(&node, ops.backprop_maxout(&dy, &winners, &x, &w)?))))
}

fn softmax_forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let (ops, (logits, backprop)) = (node.ops(), affine(node, x)?);
    if !(mode.is_train() || node.get_attr("softmax_normalize")?) {
        let refuse =
            |_| Err(Error::invalid("a softmax that returns raw logits has no backward pass"));
        return Ok((logits, Backprop::new(refuse)));
    }
    let temperature = node.get_attr("softmax_temperature")?;
    let y = ops.softmax(&logits, temperature)?;
    if temperature == 1.0 {
        return Ok((y, backprop));
    }
    Ok((y, Backprop::new(move |dy| backprop.call(ops.scale(&dy, 1.0 / temperature)?))))
}
