//! Layer normalization.

use sinnet_ops::backend::LAYER_NORM_EPSILON;

use super::Forward;
use crate::config::checked::{positive, size};
use crate::config::{Registry, Signature};
use crate::initializers::{constant_init, zero_init};
use crate::lower::Traced;
use crate::model::version::{CORRECTED, VERSION};
use crate::{Backprop, Data, Lowering, Mode, Model, Node, Result, Tensor, Value};

/// `(x - mean) / sqrt(variance + 1e-8) * G + b` for each row of `(rows, nI)`.
pub fn layer_norm(width: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    let width = width.into();
    Model::new("layernorm", forward)
        .with_init(init)
        .with_lowering_for_training(lower)
        .with_dim("nI", width)
        .with_dim("nO", width)
        .with_param("G", &["nI"], constant_init(1.0))
        .with_param("b", &["nI"], zero_init())
}

/// [`layer_norm`] with its attr `epsilon` in place of 1e-8.
pub fn layer_norm_with_epsilon(
    width: impl Into<Option<usize>>,
    epsilon: f64,
) -> Model<Tensor, Tensor> {
    // Thinc would ignore the attr, so the dim makes it refuse this layer's file.
    layer_norm(width).with_attr("epsilon", epsilon).with_dim(VERSION, CORRECTED)
}

impl<In: Data> Model<In, Tensor> {
    /// This layer followed by [`layer_norm`], like the `normalize` option of Thinc's layers.
    pub fn normalize(self) -> Self {
        let width = self.maybe_get_dim("nO");
        self >> layer_norm(width)
    }
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.infer_dim("nI", x.or(y))?;
    node.allocate_params()?;
    node.set_dim("nO", node.get_dim("nI")?)
}

/// Thinc's layer has no such attr.
fn epsilon_of(node: &Node) -> Result<f64> {
    match node.maybe_get_attr("epsilon") {
        Some(_) => node.get_attr("epsilon"),
        None => Ok(LAYER_NORM_EPSILON),
    }
}

fn forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let x = mode.keep(x)?;
    let gain = mode.keep(node.get_param("G")?)?;
    let epsilon = epsilon_of(&node)?;
    let y = ops.layer_norm_with_epsilon(&x, &gain, &node.get_param("b")?, epsilon)?;
    let backprop = move |dy| {
        let gradients = ops.backprop_layer_norm_with_epsilon(&dy, &x, &gain, epsilon)?;
        node.inc_grad("G", &gradients.weights)?;
        node.inc_grad("b", &gradients.bias)?;
        Ok(gradients.input)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let gain = lowering.param(node, "G")?;
    let bias = lowering.param(node, "b")?;
    let y = lowering.graph.layer_norm_with_epsilon(x.tensor()?, gain, bias, epsilon_of(node)?)?;
    Ok(Traced::Tensor(y))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("LayerNorm.v1", Signature::new().nullable(&["nI"]), |args| {
        Ok(layer_norm(size(args, "nI")?))
    });
    let signature = Signature::new().nullable(&["nI"]).optional("epsilon", 1e-5);
    registry.register_layer("sinnet.LayerNorm.v1", signature, |args| {
        Ok(layer_norm_with_epsilon(size(args, "nI")?, positive(args, "epsilon")?))
    });
}
