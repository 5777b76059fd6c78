//! Layers that multiply their input by a matrix of weights.
//!
//! All map `(rows, nI)` to `(rows, nO)` with params `W` and `b`. Use
//! [`with_dim`](Model::with_dim) to fix `nI`, and [`set_initializer`](Node::set_initializer) to
//! change where the weights start.

use sinnet_ops::{Activation, Gradients};

use super::Forward;
use super::activation::activate;
use crate::initializers::{Initializer, glorot_uniform_init, he_normal_init, zero_init};
use crate::layers::Kind;
use crate::{Backprop, Error, Mode, Model, Node, Presence, Result, Tensor, Value};

/// `x Wᵀ + b`, with `W` `(nO, nI)` and `b` `(nO)`.
pub fn linear(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    dense(Model::new("linear", affine), n_out.into(), glorot_uniform_init())
        .of_kind(Kind::Affine(None))
}

/// Defines layers that differ only in their activation and in where their weights start.
macro_rules! activated_layers {
    ($($(#[$doc:meta])* $function:ident: $name:literal, $activation:expr, $weights:ident;)*) => {$(
        $(#[$doc])*
        pub fn $function(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
            dense(Model::new($name, |node, x, mode| activated(node, x, mode, $activation)), n_out.into(), $weights())
                .of_kind(Kind::Affine(Some($activation)))
        }
    )*};
}

activated_layers! {
    /// [`linear`], then [`Activation::Relu`].
    relu: "relu", Activation::Relu, glorot_uniform_init;
    /// [`linear`], then [`Activation::MISH`].
    mish: "mish", Activation::MISH, glorot_uniform_init;
    /// [`linear`], then [`Activation::Gelu`].
    gelu: "gelu", Activation::Gelu, he_normal_init;
    /// [`linear`], then [`Activation::Swish`].
    swish: "swish", Activation::Swish, he_normal_init;
    /// [`linear`], then [`Activation::Dish`].
    dish: "dish", Activation::Dish, he_normal_init;
    /// [`linear`], then [`Activation::HardSwish`].
    hard_swish: "hardswish", Activation::HardSwish, he_normal_init;
    /// [`linear`], then [`Activation::HardSwishMobilenet`].
    hard_swish_mobilenet: "hardswishmobilenet", Activation::HardSwishMobilenet, he_normal_init;
}

/// [`linear`] with weights of zero at first, then [`Activation::Sigmoid`].
pub fn sigmoid(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    let model =
        Model::new("sigmoid", |node, x, mode| activated(node, x, mode, Activation::Sigmoid));
    dense(model, n_out.into(), zero_init())
        .of_kind(Kind::Affine(Some(Activation::Sigmoid)))
        .with_init(output_init)
}

/// [`linear`], then `slope * y + offset` kept between `min_val` and `max_val`, all four of them attrs.
pub fn clipped_linear(
    n_out: impl Into<Option<usize>>,
    slope: f64,
    offset: f64,
    min_val: f64,
    max_val: f64,
) -> Model<Tensor, Tensor> {
    let model =
        Model::new("clipped_linear", |node, x, mode| activated(node, x, mode, clipping(node)?))
            .of_kind(Kind::ClippedAffine);
    let attrs = CLIPPING_ATTRS.into_iter().zip([slope, offset, min_val, max_val]);
    attrs.fold(dense(model, n_out.into(), glorot_uniform_init()), |model, (name, value)| {
        model.with_attr(name, value)
    })
}

const CLIPPING_ATTRS: [&str; 4] = ["slope", "offset", "min_val", "max_val"];

pub(crate) fn clipping(node: &Node) -> Result<Activation> {
    let [slope, offset, min, max] = CLIPPING_ATTRS.map(|name| node.get_attr(name));
    Ok(Activation::ClippedLinear { slope: slope?, offset: offset?, min: min?, max: max? })
}

/// [`linear`], then [`Activation::HARD_SIGMOID`].
pub fn hard_sigmoid(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    clipped_linear(n_out, 0.2, 0.5, 0.0, 1.0)
}

/// [`linear`], kept between -1 and 1.
pub fn hard_tanh(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    clipped_linear(n_out, 1.0, 0.0, -1.0, 1.0)
}

/// [`linear`], kept between 0 and `k`.
pub fn relu_k(n_out: impl Into<Option<usize>>, k: f64) -> Model<Tensor, Tensor> {
    clipped_linear(n_out, 1.0, 0.0, 0.0, k)
}

/// The largest of `pieces` affine functions for each output, with `W` `(nO, nP, nI)` and `b`
/// `(nO, nP)`. There may be up to 256 pieces.
pub fn maxout(
    n_out: impl Into<Option<usize>>,
    pieces: impl Into<Option<usize>>,
) -> Model<Tensor, Tensor> {
    dense(Model::new("maxout", maxout_forward), n_out.into(), glorot_uniform_init())
        .of_kind(Kind::Maxout)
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
    dense(Model::new("softmax", softmax_forward), n_out.into(), zero_init())
        .with_init(output_init)
        .of_kind(Kind::Softmax)
        .with_attr("softmax_normalize", true)
        .with_attr("softmax_temperature", 1.0)
}

pub(super) fn dense(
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

/// A sample of class numbers may lack the last classes, so it never overrules a width that is set.
pub(super) fn output_init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    init(node, x, y.filter(|_| node.has_dim("nO") != Presence::Set))
}

/// Adds to the gradients of `W` and `b`, and returns the input's.
fn collect(node: &Node, gradients: Gradients) -> Result<Tensor> {
    node.inc_grad("W", &gradients.weights)?;
    node.inc_grad("b", &gradients.bias)?;
    Ok(gradients.input)
}

pub(super) fn affine(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let x = mode.keep(x)?;
    let w = mode.keep(node.get_param("W")?)?;
    let y = ops.affine(&x, &w, &node.get_param("b")?)?;
    Ok((y, Backprop::new(move |dy| collect(&node, ops.backprop_affine(&dy, &x, &w)?))))
}

fn activated(
    node: &Node,
    x: Tensor,
    mode: Mode,
    activation: Activation,
) -> Forward<Tensor, Tensor> {
    let (z, backprop_affine) = affine(node, x, mode)?;
    let (y, backprop) = activate(node.ops(), activation, z)?;
    Ok((y, Backprop::new(move |dy| backprop_affine.call(backprop.call(dy)?))))
}

fn maxout_forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let x = mode.keep(x)?;
    let w = mode.keep(node.get_param("W")?)?;
    let (y, winners) = ops.maxout(&x, &w, &node.get_param("b")?)?;
    Ok((y, Backprop::new(move |dy| collect(&node, ops.backprop_maxout(&dy, &winners, &x, &w)?))))
}

fn softmax_forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let ops = node.ops();
    let (logits, backprop) = affine(node, x, mode)?;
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
