//! Formulas that newer opsets have one operator for.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use super::common::{is_f32_or_f64, op_on, x};
use crate::graph::{DataType, Tensor, element_count};
use crate::infer::fixed_shape;
use crate::rewrite::{Expr, Match, Rule, constant, near, one_of, op, var};

const GELU_SINCE_OPSET: i64 = 20;
const LAYER_NORM_SINCE_OPSET: i64 = 17;
/// The most features of a fused layer normalization, each of which needs a gain to be stored.
const MAX_FEATURES: usize = 1 << 20;

pub(super) fn rules() -> Vec<Rule> {
    vec![
        fuse_gelu(erf_curve(), "none"),
        fuse_gelu(tanh_curve(), "tanh"),
        scale_into_layer_norm(),
        shift_into_layer_norm(),
    ]
}

/// A constant that is `value` up to the rounding of float32.
fn about(value: f64) -> Expr {
    near(value, 1e-6)
}

/// `erf(x / sqrt(2))`, in the ways that exporters write it.
fn erf_curve() -> Expr {
    op("Erf", [one_of([x() / about(SQRT_2), x() * about(FRAC_1_SQRT_2)])])
}

/// `tanh((x + 0.044715 x^3) * sqrt(2 / pi))`, in the ways that exporters write it.
fn tanh_curve() -> Expr {
    let cube = one_of([op("Pow", [x(), 3.0.into()]), x() * x() * x()]);
    let cubic_term = one_of([cube * about(0.044715), x() * about(0.044715) * x() * x()]);
    op("Tanh", [(x() + cubic_term) * about(FRAC_2_PI.sqrt())])
}

/// `x * (curve + 1) / 2` → `Gelu(x)`, for float32.
///
/// ONNX Runtime has no `Gelu` for float64. In 16 bits the formula overflows before it is halved, where
/// `Gelu` does not.
fn fuse_gelu(curve: Expr, approximation: &str) -> Rule {
    let gate = curve + 1.0;
    let pattern =
        one_of([x() * &gate * 0.5, x() * 0.5 * &gate, &gate * 0.5 * x(), x() * &gate / 2.0]);
    Rule::new("fuse_gelu", pattern, op("Gelu", [x()]).attr("approximate", approximation))
        .when(|found| found.opset() >= GELU_SINCE_OPSET)
        .when(|found| found.data_type("x") == Some(DataType::F32))
}

fn layer_norm() -> Expr {
    op("LayerNormalization", [x(), var("gain")]).open().label("norm")
}

/// `LayerNormalization(x, ones) * factor` → `LayerNormalization(x, factor)`.
fn scale_into_layer_norm() -> Rule {
    Rule::computed("scale_into_layer_norm", layer_norm() * var("factor"), |found| {
        let norm = found.call("norm")?;
        let has_bias = norm.node.input(2).is_some();
        if has_bias || !found.constant("gain")?.is_filled_with(1.0) {
            return None;
        }
        Some(Expr::copy(norm.node).with_input(1, var("factor")))
    })
    .when(|found| is_per_feature(found, "factor") && is_f32_or_f64(found.data_type("x")))
}

/// `LayerNormalization(x, gain) + bias` → `LayerNormalization(x, gain, bias)`.
fn shift_into_layer_norm() -> Rule {
    Rule::computed("shift_into_layer_norm", layer_norm() + var("bias"), |found| {
        let norm = found.node("norm")?;
        if norm.input(2).is_some() {
            return None;
        }
        Some(Expr::copy(norm).with_input(2, var("bias")))
    })
    .when(|found| is_per_feature(found, "bias") && is_f32_or_f64(found.data_type("x")))
}

/// Whether the variable `operand` has the shape of the axes that are normalized.
fn is_per_feature(found: &Match, operand: &str) -> bool {
    let Some(norm) = found.call("norm") else { return false };
    let Some(shape) = norm.shape(0) else { return false };
    let Some(first_axis) = norm.axis(-1) else { return false };
    found.fact(operand).shape.as_deref() == Some(&shape[first_axis..])
}

/// `(x - mean) / sqrt(variance + epsilon)` → `LayerNormalization(x, ones)`.
///
/// This applies only on request, since it needs a runtime that subtracts the mean before it squares.
/// ONNX Runtime 1.23 takes the variance as `mean(x^2) - mean(x)^2`, and loses it where the mean is large.
pub(super) fn fuse_layer_norm() -> Rule {
    let centred = (x() - op_on("ReduceMean", x()).label("mean")).label("centred");
    let square = one_of([op("Pow", [centred.clone(), 2.0.into()]), &centred * &centred]);
    let variance = op_on("ReduceMean", square).label("variance");
    let deviation = op("Sqrt", [variance + constant("epsilon")]);
    let normalized = one_of([&centred / &deviation, &centred * op("Reciprocal", [deviation])]);
    Rule::computed("fuse_layer_norm", normalized, fused_layer_norm)
}

/// A `LayerNormalization` with a gain of ones. The two rules above then move the real gain and bias in.
fn fused_layer_norm(found: &Match) -> Option<Expr> {
    // The operator keeps its statistics and its epsilon in float32, which would change other types' results.
    if found.opset() < LAYER_NORM_SINCE_OPSET || found.data_type("x")? != DataType::F32 {
        return None;
    }
    let shape = found.fact("x").shape.as_ref()?;
    let epsilon = found.constant("epsilon")?;
    if epsilon.rank() > shape.len() {
        return None;
    }

    // The operator normalizes every axis from one of them to the last.
    let axes = averaged_axes(found, "mean")?;
    let first_axis = *axes.first()?;
    if first_axis + axes.len() != shape.len() || averaged_axes(found, "variance")? != axes {
        return None;
    }
    let feature_shape = fixed_shape(&shape[first_axis..])?;
    let feature_count = element_count(&feature_shape)?;
    if !(1..=MAX_FEATURES).contains(&feature_count) {
        return None;
    }

    let ones = std::iter::repeat_n(1.0, feature_count);
    let gain = Tensor::from_floats(DataType::F32, feature_shape, ones);
    let norm = op("LayerNormalization", [x(), gain.into()]);
    Some(norm.attr("axis", -(axes.len() as i64)).attr("epsilon", epsilon.item()? as f32))
}

/// The sorted axes of the `ReduceMean` with this label, if it keeps them in its output.
fn averaged_axes(found: &Match, label: &str) -> Option<Vec<usize>> {
    let mean = found.call(label)?;
    if mean.node.int("keepdims") == Some(0) {
        return None;
    }
    let mut axes = mean.reduced_axes()?;
    axes.sort_unstable();
    Some(axes)
}
