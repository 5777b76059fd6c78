//! Formulas that newer opsets have an operator for.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use super::{on, x};
use crate::graph::{DataType, Tensor};
use crate::infer::Size;
use crate::rewrite::{Expr, Match, Rule, constant, near, one_of, op, var};

pub(super) fn rules() -> Vec<Rule> {
    let (x, close) = (x(), |value| near(value, 1e-6));
    let scaled = one_of([&x / close(SQRT_2), &x * close(FRAC_1_SQRT_2)]);
    let cube = one_of([op("Pow", [x.clone(), 3.0.into()]), &x * &x * &x]);
    let cubic = one_of([cube * close(0.044715), &x * close(0.044715) * &x * &x]);
    let gelu = |curve: Expr, approximation| {
        let gate = curve + 1.0;
        let pattern =
            one_of([&x * &gate * 0.5, &x * 0.5 * &gate, &gate * 0.5 * &x, &x * &gate / 2.0]);
        // ONNX Runtime has no `Gelu` for float64.
        let can_fuse = |found: &Match| {
            found.opset() >= 20
                && [DataType::F32, DataType::F16].map(Some).contains(&found.data_type("x"))
        };
        Rule::new("fuse_gelu", pattern, op("Gelu", [x.clone()]).attr("approximate", approximation))
            .when(can_fuse)
    };

    let centred = (&x - on("ReduceMean", x.clone()).label("mean")).label("centred");
    let square = one_of([op("Pow", [centred.clone(), 2.0.into()]), &centred * &centred]);
    let deviation = op("Sqrt", [on("ReduceMean", square).label("variance") + constant("epsilon")]);
    let normal = one_of([&centred / &deviation, &centred * op("Reciprocal", [deviation])]);
    let norm = op("LayerNormalization", [x.clone(), var("gain")]).open().label("norm");
    vec![
        gelu(op("Erf", [scaled]), "none"),
        gelu(op("Tanh", [(&x + cubic) * close(FRAC_2_PI.sqrt())]), "tanh"),
        Rule::computed("fuse_layer_norm", normal, layer_norm),
        Rule::computed("scale_into_layer_norm", &norm * var("factor"), |found| {
            let call = found
                .call("norm")
                .filter(|call| call.node.input(2).is_none() && is_per_feature(found, "factor"))?;
            call.constant(1)?
                .is_filled_with(1.0)
                .then(|| Expr::copy(call.node).input(1, var("factor")))
        }),
        Rule::computed("shift_into_layer_norm", &norm + var("bias"), |found| {
            let node = found
                .node("norm")
                .filter(|node| node.input(2).is_none() && is_per_feature(found, "bias"))?;
            Some(Expr::copy(node).input(2, var("bias")))
        }),
    ]
}

/// A `LayerNormalization` with a gain of ones, which the next two rules fill in.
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
