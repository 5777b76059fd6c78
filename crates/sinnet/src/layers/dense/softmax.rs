//! The output layer of a classifier.

use super::{
    affine, configure_weights, init_classes, lower_affine, weights_signature, with_weights,
};
use crate::config::Registry;
use crate::config::checked::{positive, size};
use crate::initializers::zero_init;
use crate::layers::Forward;
use crate::lower::Traced;
use crate::{Backprop, Error, Lowering, Mode, Model, Node, Result, Tensor};

/// `softmax((x Wᵀ + b) / temperature)`, with `W` `(nO, nI)` and `b` `(nO)`, both zero at first.
///
/// Its callback takes the gradient at the logits, which is what the cross-entropy losses give.
/// The attr `softmax_temperature` is 1. With `softmax_normalize` false it returns raw logits
/// outside training.
pub fn softmax(n_out: impl Into<Option<usize>>) -> Model<Tensor, Tensor> {
    let layer = Model::new("softmax", forward).with_lowering_for_training(lower);
    with_weights(layer, n_out.into(), zero_init())
        .with_init(init_classes)
        .with_attr("softmax_normalize", true)
        .with_attr("softmax_temperature", 1.0)
}

fn forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let ops = node.ops();
    let (logits, backprop_logits) = affine(node, x, mode)?;
    let normalizes = mode.is_train() || node.get_attr("softmax_normalize")?;
    if !normalizes {
        let refuse =
            |_| Err(Error::invalid("a softmax that returns raw logits has no backward pass"));
        return Ok((logits, Backprop::new(refuse)));
    }
    let temperature = node.get_attr("softmax_temperature")?;
    let y = ops.softmax(&logits, temperature)?;
    if temperature == 1.0 {
        return Ok((y, backprop_logits));
    }
    let backprop =
        move |dy, wanted| backprop_logits.call_for(ops.scale(&dy, 1.0 / temperature)?, wanted);
    Ok((y, Backprop::on_demand(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let mut y = lower_affine(lowering, node, &x)?;
    if node.get_attr("softmax_normalize")? {
        y = lowering.graph.softmax(y, node.get_attr("softmax_temperature")?)?;
    }
    // Training always normalizes, so these steps may not be what it computes.
    Ok(lowering.keep_out_of_patterns(y))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("Softmax.v1", weights_signature(), |args| {
        configure_weights(softmax(size(args, "nO")?), args)
    });
    let signature =
        weights_signature().optional("normalize_outputs", true).optional("temperature", 1.0);
    registry.register_layer("Softmax.v2", signature, |args| {
        let layer = configure_weights(softmax(size(args, "nO")?), args)?;
        Ok(layer
            .with_attr("softmax_normalize", args.get::<bool>("normalize_outputs")?)
            .with_attr("softmax_temperature", positive(args, "temperature")?))
    });
}
