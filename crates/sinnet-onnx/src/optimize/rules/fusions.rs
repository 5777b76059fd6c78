//! Formulas that newer opsets have an operator for.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use super::{is_full_float, on, x};
use crate::graph::{DataType, Tensor};
use crate::infer::Size;
use crate::rewrite::{Expr, Match, Rule, constant, near, one_of, op, var};

pub(super) fn rules() -> Vec<Rule> {
    vec![
        fuse_gelu(erf_curve(), "none"),
        fuse_gelu(tanh_curve(), "tanh"),
        scale_into_layer_norm(),
        shift_into_layer_norm(),
    ]
}

/// A constant that is `value` up to the rounding of float32.
fn close(value: f64) -> Expr {
    near(value, 1e-6)
}

fn erf_curve() -> Expr {
    op("Erf", [one_of([x() / close(SQRT_2), x() * close(FRAC_1_SQRT_2)])])
}

fn tanh_curve() -> Expr {
    let cube = one_of([op("Pow", [x(), 3.0.into()]), x() * x() * x()]);
    let cubic = one_of([cube * close(0.044715), x() * close(0.044715) * x() * x()]);
    op("Tanh", [(x() + cubic) * close(FRAC_2_PI.sqrt())])
}

/// `x * (curve + 1) / 2`. Assumes float32: ONNX Runtime has no `Gelu` for float64, and in 16 bits
/// the product overflows before it is halved, where `Gelu` does not.
fn fuse_gelu(curve: Expr, approximation: &str) -> Rule {
    let gate = curve + 1.0;
    let pattern =
        one_of([x() * &gate * 0.5, x() * 0.5 * &gate, &gate * 0.5 * x(), x() * &gate / 2.0]);
    Rule::new("fuse_gelu", pattern, op("Gelu", [x()]).attr("approximate", approximation))
        .when(|found| found.opset() >= 20 && found.data_type("x") == Some(DataType::F32))
}

fn norm() -> Expr {
    op("LayerNormalization", [x(), var("gain")]).open().label("norm")
}

/// Assumes a gain of ones and no bias, and a factor of 32 or 64 bits with the normalized axes' shape.
fn scale_into_layer_norm() -> Rule {
    Rule::computed("scale_into_layer_norm", norm() * var("factor"), |found| {
        let call = found.call("norm")?;
        let is_plain = call.node.input(2).is_none() && call.constant(1)?.is_filled_with(1.0);
        is_plain.then(|| Expr::copy(call.node).input(1, var("factor")))
    })
    .when(|found| is_per_feature(found, "factor") && is_full_float(found.data_type("x")))
}

/// Assumes no bias yet, and one of 32 or 64 bits with the normalized axes' shape.
fn shift_into_layer_norm() -> Rule {
    Rule::computed("shift_into_layer_norm", norm() + var("bias"), |found| {
        let node = found.node("norm").filter(|node| node.input(2).is_none())?;
        Some(Expr::copy(node).input(2, var("bias")))
    })
    .when(|found| is_per_feature(found, "bias") && is_full_float(found.data_type("x")))
}

/// Assumes a runtime that subtracts the mean before it squares, which no model can prove, so this
/// applies only on request. ONNX Runtime 1.23 takes the variance as `mean(x^2) - mean(x)^2`, and
/// loses it where the mean is large.
pub(super) fn fuse_layer_norm() -> Rule {
    let centred = (x() - on("ReduceMean", x()).label("mean")).label("centred");
    let square = one_of([op("Pow", [centred.clone(), 2.0.into()]), &centred * &centred]);
    let deviation = op("Sqrt", [on("ReduceMean", square).label("variance") + constant("epsilon")]);
    let normal = one_of([&centred / &deviation, &centred * op("Reciprocal", [deviation])]);
    Rule::computed("fuse_layer_norm", normal, layer_norm)
}

/// A `LayerNormalization` with a gain of ones, which other rules fill in.
fn layer_norm(found: &Match) -> Option<Expr> {
    let axes = |label| {
        let mut axes = found
            .call(label)
            .filter(|call| call.node.int("keepdims") != Some(0))?
            .reduced_axes()?;
        axes.sort_unstable();
        Some(axes)
    };
    let (shape, reduced, epsilon) =
        (found.fact("x").shape.as_ref()?, axes("mean")?, found.constant("epsilon")?);
    let first = *reduced.first()?;
    let features = crate::infer::counts(&shape[first..])?;
    let count =
        crate::graph::element_count(&features).filter(|count| (1..=1 << 20).contains(count))?;
    // The operator keeps its statistics and its epsilon in float32, which would change other types' results.
    let can_fuse = found.opset() >= 17
        && found.data_type("x")? == DataType::F32
        && epsilon.rank() <= shape.len();
    (can_fuse && axes("variance")? == reduced && first + reduced.len() == shape.len())
        .then_some(())?;
    let ones = Tensor::from_floats(DataType::F32, features, std::iter::repeat_n(1.0, count));
    let norm = op("LayerNormalization", [x(), ones.into()]);
    Some(norm.attr("axis", -(reduced.len() as i64)).attr("epsilon", epsilon.item()? as f32))
}

/// Whether an operand has the shape of the axes that are normalized.
fn is_per_feature(found: &Match, name: &str) -> bool {
    let features = || -> Option<&[Size]> {
        found.call("norm").and_then(|call| Some(&call.shape(0)?[call.axis(-1)?..]))
    };
    features().is_some_and(|features| found.fact(name).shape.as_deref() == Some(features))
}
