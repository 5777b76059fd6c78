//! Nodes that return their input.

use super::{has_free_zero_sign, is_zero, on, on_any, x};
use crate::graph::{DataType, Tensor};
use crate::infer::{Call, Size};
use crate::rewrite::{Expr, Match, Rule, absent, constant, op, var};

pub(super) fn rules() -> Vec<Rule> {
    vec![
        remove_add_zero(),
        remove_sub_zero(),
        neutral("remove_mul_one", "Mul", 1.0),
        neutral("remove_div_one", "Div", 1.0),
        remove_pow_one(),
        remove_dropout(),
        remove_idle_transpose(),
        remove_idle_pad(),
        remove_idle_slice(),
        same_shape("remove_idle_reshape", &["Reshape", "Flatten", "Squeeze"]),
        same_shape("remove_idle_expand", &["Expand", "Tile"]),
        remove_single_operand(),
        remove_idle_split(),
        remove_zero_bias(),
        remove_scatter_of_constant_rows(),
        remove_scatter_of_counted_rows(),
    ]
}

/// Removes a node of which `holds` proves that it returns its first input.
pub(super) fn idle(name: &str, op_type: &str, holds: fn(Call) -> Option<bool>) -> Rule {
    Rule::new(name, on(op_type, x()), x()).when(move |found| holds(found.root()) == Some(true))
}

/// Assumes that the constant is exactly `number`, since `x + 1e-8` guards a logarithm, and that it
/// does not broadcast `x` to another shape.
fn neutral(name: &str, op_type: &str, number: f64) -> Rule {
    Rule::new(name, op(op_type, [x(), constant("c")]), x()).when(move |found| {
        let Some(c) = found.constant("c") else { return false };
        c.is_filled_with(number) && (c.rank() == 0 || keeps_shape(found))
    })
}

/// `-0.0 + 0.0` is `0.0`, so this assumes that the constant is `-0.0` or that no node tells them apart.
fn remove_add_zero() -> Rule {
    neutral("remove_add_zero", "Add", 0.0).when(|found| {
        let is_exact = |c: &Tensor| c.all_elements(f64::is_sign_negative);
        found.constant("c").is_some_and(is_exact) || has_free_zero_sign(found)
    })
}

/// The same, with the signs the other way round.
fn remove_sub_zero() -> Rule {
    neutral("remove_sub_zero", "Sub", 0.0).when(|found| {
        let is_exact = |c: &Tensor| c.all_elements(f64::is_sign_positive);
        found.constant("c").is_some_and(is_exact) || has_free_zero_sign(found)
    })
}

/// Assumes floats, since runtimes take an integer through a float, which rounds a large one.
fn remove_pow_one() -> Rule {
    neutral("remove_pow_one", "Pow", 1.0)
        .when(|found| found.data_type("x").is_some_and(DataType::is_float))
}

/// Assumes that it is not training, or that its ratio is 0.
fn remove_dropout() -> Rule {
    idle("remove_dropout", "Dropout", |call| {
        Some(is_zero(call, 2) || call.constant(1)?.item()? == 0.0)
    })
}

/// Assumes that every axis stays in its place.
fn remove_idle_transpose() -> Rule {
    idle("remove_idle_transpose", "Transpose", |call| Some(call.permutation()?.is_sorted()))
}

/// Assumes that every amount is 0.
fn remove_idle_pad() -> Rule {
    idle("remove_idle_pad", "Pad", |call| Some(call.list("pads", 1)??.iter().all(|&pad| pad == 0)))
}

/// Assumes that it takes each axis whole, at every size.
fn remove_idle_slice() -> Rule {
    idle("remove_idle_slice", "Slice", |call| {
        let shape = call.shape(0)?;
        Some(call.spans()?.iter().all(|span| span.is_whole(&shape[span.axis])))
    })
}

/// Assumes that the output has the input's shape at every size.
fn same_shape(name: &str, op_types: &[&str]) -> Rule {
    Rule::new(name, on_any(op_types, x()), x()).when(keeps_shape)
}

fn keeps_shape(found: &Match) -> bool {
    found.fact("x").shape.is_some() && found.fact("x").shape == found.root().output().shape
}

/// Assumes that there is one input.
fn remove_single_operand() -> Rule {
    Rule::new("remove_single_operand", on_any(&["Concat", "Max", "Mean", "Min", "Sum"], x()), x())
        .when(|found| found.root().node.inputs.len() == 1)
}

/// Assumes that there is one output.
fn remove_idle_split() -> Rule {
    idle("remove_idle_split", "Split", |call| Some(call.node.outputs.len() == 1))
}

/// Assumes that the bias adds zeros, which it does not if `beta` is infinite, and that no node tells
/// `0.0` from `-0.0` in the result.
fn remove_zero_bias() -> Rule {
    let layer = on_any(&["Conv", "ConvTranspose", "Gemm", "QLinearConv"], x());
    Rule::computed("remove_zero_bias", layer, |found| {
        let call = found.root();
        let bias = if call.op() == "QLinearConv" { 8 } else { 2 };
        let is_optional = call.op() != "Gemm" || found.opset() >= 11;
        let adds_zeros = call.node.input(bias).is_some()
            && is_zero(call, bias)
            && call.node.float("beta").is_none_or(f64::is_finite);
        (is_optional && adds_zeros).then(|| Expr::copy(call.node).input(bias, absent()))
    })
    .when(has_free_zero_sign)
}

/// Assumes that the indices are `[[0], [1], ...]` up to the last row, and that there is no reduction.
fn remove_scatter_of_constant_rows() -> Rule {
    let scatter = op("ScatterND", [x(), constant("indices"), var("updates")]);
    Rule::new("remove_whole_scatter", scatter, var("updates")).when(has_whole_rows).when(|found| {
        let indices = found.constant("indices").and_then(Tensor::integers);
        indices.is_some_and(|indices| indices.iter().copied().eq(0..indices.len() as i64))
    })
}

/// The same, where a `Range` counts the rows at run time.
fn remove_scatter_of_counted_rows() -> Rule {
    let indices = on("Unsqueeze", op("Range", [0.0.into(), var("rows"), 1.0.into()]));
    let scatter = op("ScatterND", [x(), indices, var("updates")]);
    Rule::new("remove_whole_scatter", scatter, var("updates")).when(has_whole_rows).sharing()
}

/// Whether a `ScatterND` has one index and one update for each row of its data.
fn has_whole_rows(found: &Match) -> bool {
    let call = found.root();
    matches!((call.shape(0), call.shape(1)), (Some(data @ [rows, ..]), Some([count, one]))
        if rows == count && *one == Size::from(1) && call.shape(2) == Some(data))
}
