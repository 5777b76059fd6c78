//! Activations as formulas in opset 18, with the engine's limits on their arguments.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use sinnet::ops::Activation;
use sinnet::{Error, Result};

use super::builder::Wire;

pub(super) fn activate(function: Activation, x: Wire) -> Result<Wire> {
    Ok(match function {
        Activation::Relu => x.unary("Relu"),
        Activation::ClippedLinear { slope, offset, min, max } => {
            clip(x * slope as f32 + offset as f32, min as f32, max as f32)
        }
        Activation::Sigmoid => sigmoid(x),
        Activation::Swish => x * sigmoid(x),
        Activation::HardSwish => x * clip(x * 0.2f32 + 0.5f32, 0.0, 1.0),
        Activation::HardSwishMobilenet => x * clip(x / 6f32 + 0.5f32, 0.0, 1.0),
        Activation::Dish => {
            let bounded = clip(x, -1e9, 1e9);
            gated(x, bounded / (bounded * bounded + 1f32).unary("Sqrt"))
        }
        Activation::Gelu => gated(x, (x * FRAC_1_SQRT_2).unary("Erf")),
        Activation::GeluApprox => {
            gated(x, ((x + x * x * x * 0.044715f32) * FRAC_2_PI.sqrt()).unary("Tanh"))
        }
        Activation::Mish { threshold } => x
            .binary("Less", threshold.min(20.0) as f32)
            .choose(x * x.unary("Softplus").unary("Tanh"), x),
        Activation::Tanh => x.unary("Tanh"),
        Activation::SechSquared => {
            let cosh = clip(x, -20.0, 20.0).unary("Cosh");
            (cosh * cosh).unary("Reciprocal")
        }
        Activation::Erf => x.unary("Erf"),
        Activation::Exp => x.unary("Exp"),
        Activation::Log => x.unary("Log"),
        Activation::Sqrt => x.unary("Sqrt"),
        Activation::Reciprocal => x.unary("Reciprocal"),
        other => return Err(Error::invalid(format!("the activation {other:?} has no ONNX form"))),
    })
}

pub(super) fn clip(x: Wire, min: f32, max: f32) -> Wire {
    let bounds = [("Max", min), ("Min", max)].into_iter().filter(|(_, bound)| bound.is_finite());
    bounds.fold(x, |x, (op, bound)| x.binary(op, bound))
}

/// Runtimes' own `Sigmoid` is less exact for small results.
fn sigmoid(x: Wire) -> Wire {
    (clip(x, -20.0, 20.0).unary("Neg").unary("Exp") + 1f32).unary("Reciprocal")
}

/// `x` times a curve that is moved from between -1 and 1 to between 0 and 1.
fn gated<'a>(x: Wire<'a>, curve: Wire<'a>) -> Wire<'a> {
    x * (curve + 1f32) * 0.5f32
}
