//! Activations as formulas in opset 18, with the limits that Sinnet's kernels put on their arguments.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use sinnet::ops::Activation;
use sinnet::{Error, Result};

use super::builder::Wire;

/// Arguments of `exp` and its like are clipped to this magnitude.
pub(super) const MAX_EXPONENT: f32 = 20.0;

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
            let cubic = x + x * x * x * 0.044715f32;
            gated(x, (cubic * FRAC_2_PI.sqrt()).unary("Tanh"))
        }
        Activation::Mish { threshold } => {
            let is_below_threshold = x.less(threshold.min(MAX_EXPONENT.into()) as f32);
            is_below_threshold.choose(x * x.unary("Softplus").unary("Tanh"), x)
        }
        Activation::Tanh => x.unary("Tanh"),
        Activation::SechSquared => {
            let cosh = clip(x, -MAX_EXPONENT, MAX_EXPONENT).unary("Cosh");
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

/// Keeps `x` between `min` and `max`, either of which may be infinite.
pub(super) fn clip(mut x: Wire, min: f32, max: f32) -> Wire {
    if min.is_finite() {
        x = x.binary("Max", min);
    }
    if max.is_finite() {
        x = x.binary("Min", max);
    }
    x
}

/// `1 / (1 + exp(-x))`. Runtimes' own `Sigmoid` is less exact for small results.
fn sigmoid(x: Wire) -> Wire {
    (clip(x, -MAX_EXPONENT, MAX_EXPONENT).unary("Neg").unary("Exp") + 1f32).unary("Reciprocal")
}

/// `x * (curve + 1) / 2`, for a curve that rises from -1 to 1.
fn gated<'a>(x: Wire<'a>, curve: Wire<'a>) -> Wire<'a> {
    x * (curve + 1f32) * 0.5f32
}
