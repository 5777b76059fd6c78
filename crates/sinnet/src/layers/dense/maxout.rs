//! Maxout: several affine functions for each output, of which the largest wins.

use super::{configure_hidden, hidden_signature, with_weights};
use crate::config::Registry;
use crate::config::checked::size;
use crate::initializers::{glorot_uniform_init, zero_init};
use crate::layers::Forward;
use crate::lower::Traced;
use crate::model::Wanted;
use crate::{Backprop, Lowering, Mode, Model, Node, Result, Tensor};

/// The largest of `pieces` affine functions for each output, with `W` `(nO, nP, nI)` and `b`
/// `(nO, nP)`. There may be up to 256 pieces.
pub fn maxout(
    n_out: impl Into<Option<usize>>,
    pieces: impl Into<Option<usize>>,
) -> Model<Tensor, Tensor> {
    let layer = Model::new("maxout", forward).with_lowering_for_training(lower);
    with_weights(layer, n_out.into(), glorot_uniform_init())
        .with_dim("nP", pieces)
        .with_param("W", &["nO", "nP", "nI"], glorot_uniform_init())
        .with_param("b", &["nO", "nP"], zero_init())
}

fn forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let x = mode.keep(x)?;
    let w = mode.keep(node.get_param("W")?)?;
    let (y, winners) = ops.maxout(&x, &w, &node.get_param("b")?)?;
    let backprop = move |dy, wanted| {
        let gradients = match wanted {
            Wanted::ParamsAndInput => ops.backprop_maxout(&dy, &winners, &x, &w)?,
            Wanted::Params => ops.backprop_maxout_params(&dy, &winners, &x, &w)?,
        };
        node.inc_grad("W", &gradients.weights)?;
        node.inc_grad("b", &gradients.bias)?;
        match wanted {
            Wanted::ParamsAndInput => Ok(Some(gradients.input)),
            Wanted::Params => Ok(None),
        }
    };
    Ok((y, Backprop::on_demand(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let weights = lowering.param(node, "W")?;
    let bias = lowering.param(node, "b")?;
    Ok(Traced::Tensor(lowering.graph.maxout(x.tensor()?, weights, bias)?))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("Maxout.v1", hidden_signature().optional("nP", 3), |args| {
        configure_hidden(maxout(size(args, "nO")?, size(args, "nP")?), args)
    });
}
