//! Layer normalization.

use super::Forward;
use crate::config::checked::size;
use crate::config::{Registry, Signature};
use crate::initializers::{constant_init, zero_init};
use crate::lower::Traced;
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

fn forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let x = mode.keep(x)?;
    let gain = mode.keep(node.get_param("G")?)?;
    let y = ops.layer_norm(&x, &gain, &node.get_param("b")?)?;
    let backprop = move |dy| {
        let gradients = ops.backprop_layer_norm(&dy, &x, &gain)?;
        node.inc_grad("G", &gradients.weights)?;
        node.inc_grad("b", &gradients.bias)?;
        Ok(gradients.input)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let gain = lowering.param(node, "G")?;
    let bias = lowering.param(node, "b")?;
    Ok(Traced::Tensor(lowering.graph.layer_norm(x.tensor()?, gain, bias)?))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("LayerNorm.v1", Signature::new().nullable(&["nI"]), |args| {
        Ok(layer_norm(size(args, "nI")?))
    });
}
