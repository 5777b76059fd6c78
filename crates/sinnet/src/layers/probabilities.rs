//! The last layer of a classifier whose scores come from layers of any kind.

use sinnet_ops::Activation;

use super::Forward;
use crate::config::{Registry, Signature};
use crate::lower::Traced;
use crate::{Backprop, Error, Lowering, Mode, Model, Node, Result, Tensor};

/// Turns scores `(rows, nO)` into probabilities. It has no weights.
///
/// If the attr `exclusive` is true, as it is at first, each row is `softmax(x / temperature)`.
/// Otherwise any number of labels may apply, and each value is `sigmoid(x / temperature + shift)`.
/// Calibration sets the attrs `temperature` and `shift`, which are 1 and 0 at first.
///
/// As with [`softmax`](super::softmax), its callback takes the gradient at the logits, which is what
/// the cross-entropy losses give.
pub fn probabilities() -> Model<Tensor, Tensor> {
    Model::new("probabilities", forward)
        .with_lowering(lower)
        .with_attr("exclusive", true)
        .with_attr("temperature", 1.0)
        .with_attr("shift", 0.0)
}

fn forward(node: &Node, x: Tensor, _: Mode) -> Forward<Tensor, Tensor> {
    let ops = node.ops();
    let temperature = temperature_of(node)?;
    let y = if node.get_attr("exclusive")? {
        ops.softmax(&x, temperature)?
    } else {
        ops.activate(Activation::Sigmoid, &ops.activate(to_logits(node)?, &x)?)?
    };
    Ok((y, Backprop::new(move |dy| Ok(ops.scale(&dy, 1.0 / temperature)?))))
}

fn temperature_of(node: &Node) -> Result<f64> {
    let temperature: f64 = node.get_attr("temperature")?;
    if !temperature.is_finite() || temperature <= 0.0 {
        return Err(Error::mismatch("a temperature above 0", temperature));
    }
    Ok(temperature)
}

/// What labels that are not exclusive go through before the sigmoid.
fn to_logits(node: &Node) -> Result<Activation> {
    Ok(Activation::linear(1.0 / temperature_of(node)?, node.get_attr("shift")?))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let graph = &mut *lowering.graph;
    if node.get_attr("exclusive")? {
        return Ok(Traced::Tensor(graph.softmax(x.tensor()?, temperature_of(node)?)?));
    }
    let logits = graph.activate(to_logits(node)?, x.tensor()?)?;
    Ok(Traced::Tensor(graph.activate(Activation::Sigmoid, logits)?))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().optional("exclusive", true);
    registry.register_layer("sinnet.Probabilities.v1", signature, |args| {
        Ok(probabilities().with_attr("exclusive", args.get::<bool>("exclusive")?))
    });
}
