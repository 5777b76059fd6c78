//! Nodes that return one of their inputs unchanged. The rules' names call such a node idle.

use super::common::{any_op_on, ignores_zero_sign, is_absent_or_zero, op_on, remove_if, x};
use crate::graph::{DataType, Tensor};
use crate::rewrite::{Expr, Match, Rule, absent, constant, op, var};

pub(super) fn rules() -> Vec<Rule> {
    vec![
        remove_add_zero(),
        remove_sub_zero(),
        remove_neutral_operand("remove_mul_one", "Mul", 1.0),
        remove_neutral_operand("remove_div_one", "Div", 1.0),
        remove_pow_one(),
        remove_dropout(),
        remove_idle_transpose(),
        remove_idle_pad(),
        remove_idle_slice(),
        remove_if_shape_is_kept("remove_idle_reshape", &["Reshape", "Flatten", "Squeeze"]),
        remove_if_shape_is_kept("remove_idle_expand", &["Expand", "Tile"]),
        remove_single_operand(),
        remove_idle_split(),
        remove_zero_bias(),
        remove_scatter_of_constant_rows(),
        remove_scatter_of_counted_rows(),
    ]
}

/// `op(x, c)` → `x`, if the constant `c` is all `neutral` and does not broadcast `x` to another shape.
///
/// It must be exactly that number, since `x + 1e-8` guards a logarithm.
fn remove_neutral_operand(name: &str, op_type: &str, neutral: f64) -> Rule {
    Rule::new(name, op(op_type, [x(), constant("c")]), x()).when(move |found| {
        let Some(c) = found.constant("c") else { return false };
        c.is_filled_with(neutral) && (c.rank() == 0 || keeps_shape(found))
    })
}

/// `x + 0` → `x`. As `-0.0 + 0.0` is `0.0`, the constant must be `-0.0` wherever the sign matters.
fn remove_add_zero() -> Rule {
    remove_neutral_operand("remove_add_zero", "Add", 0.0).when(|found| {
        let keeps_sign = found.constant("c").is_some_and(|c| c.all_elements(f64::is_sign_negative));
        keeps_sign || ignores_zero_sign(found)
    })
}

/// `x - 0` → `x`. As `-0.0 - -0.0` is `0.0`, the constant must be `0.0` wherever the sign matters.
fn remove_sub_zero() -> Rule {
    remove_neutral_operand("remove_sub_zero", "Sub", 0.0).when(|found| {
        let keeps_sign = found.constant("c").is_some_and(|c| c.all_elements(f64::is_sign_positive));
        keeps_sign || ignores_zero_sign(found)
    })
}

/// `Pow(x, 1)` → `x`, for floats. Runtimes take an integer through a float, which rounds a large one.
fn remove_pow_one() -> Rule {
    remove_neutral_operand("remove_pow_one", "Pow", 1.0)
        .when(|found| found.data_type("x").is_some_and(DataType::is_float))
}

/// `Dropout(x, ratio, training_mode)` → `x`, if it is not training or its ratio is 0.
fn remove_dropout() -> Rule {
    remove_if("remove_dropout", "Dropout", |call| {
        let ratio = call.constant(1).and_then(Tensor::item);
        is_absent_or_zero(call, 2) || ratio == Some(0.0)
    })
}

/// `Transpose(x)` → `x`, if every axis stays in its place.
fn remove_idle_transpose() -> Rule {
    remove_if("remove_idle_transpose", "Transpose", |call| {
        call.permutation().is_some_and(|order| order.is_sorted())
    })
}

/// `Pad(x)` → `x`, if every amount is 0.
fn remove_idle_pad() -> Rule {
    remove_if("remove_idle_pad", "Pad", |call| {
        call.ints("pads", 1).is_some_and(|amounts| amounts.iter().all(|&amount| amount == 0))
    })
}

/// `Slice(x)` → `x`, if it takes each axis whole, whatever the sizes of the open axes.
fn remove_idle_slice() -> Rule {
    remove_if("remove_idle_slice", "Slice", |call| {
        let Some(shape) = call.shape(0) else { return false };
        let Some(spans) = call.spans() else { return false };
        spans.iter().all(|span| span.is_whole(&shape[span.axis]))
    })
}

/// `op(x)` → `x`, if the output has the shape of `x`, whatever the sizes of the open axes.
fn remove_if_shape_is_kept(name: &str, op_types: &[&str]) -> Rule {
    Rule::new(name, any_op_on(op_types, x()), x()).when(keeps_shape)
}

fn keeps_shape(found: &Match) -> bool {
    let input_shape = &found.fact("x").shape;
    input_shape.is_some() && *input_shape == found.root().output().shape
}

/// `Concat(x)` → `x`, and the same for the other operators that take any number of inputs.
fn remove_single_operand() -> Rule {
    let pattern = any_op_on(&["Concat", "Max", "Mean", "Min", "Sum"], x());
    Rule::new("remove_single_operand", pattern, x())
        .when(|found| found.root().node.inputs.len() == 1)
}

/// `Split(x)` → `x`, if it has one output.
fn remove_idle_split() -> Rule {
    remove_if("remove_idle_split", "Split", |call| call.node.outputs.len() == 1)
}

/// `Conv(x, w, 0)` → `Conv(x, w)`, and the same for its like, where the sign of a zero does not matter.
fn remove_zero_bias() -> Rule {
    let pattern = any_op_on(&["Conv", "ConvTranspose", "Gemm", "QLinearConv"], x());
    Rule::computed("remove_zero_bias", pattern, |found| {
        let call = found.root();
        let bias_index = if call.op() == "QLinearConv" { 8 } else { 2 };
        let bias_is_required = call.op() == "Gemm" && found.opset() < 11;
        if bias_is_required || call.node.input(bias_index).is_none() {
            return None;
        }
        // A `Gemm` multiplies its bias by `beta`, and `0 * inf` is NaN.
        let has_finite_beta = call.node.float("beta").is_none_or(f64::is_finite);
        if !has_finite_beta || !call.constant(bias_index)?.is_filled_with(0.0) {
            return None;
        }
        Some(Expr::copy(call.node).with_input(bias_index, absent()))
    })
    .when(ignores_zero_sign)
}

/// `ScatterND(x, [[0], [1], ...], updates)` → `updates`, if every row is overwritten.
fn remove_scatter_of_constant_rows() -> Rule {
    let pattern = op("ScatterND", [x(), constant("indices"), var("updates")]);
    let counts_from_zero = |found: &Match| {
        let indices = found.constant("indices").and_then(Tensor::integers);
        indices.is_some_and(|indices| indices.iter().copied().eq(0..indices.len() as i64))
    };
    Rule::new("remove_whole_scatter", pattern, var("updates"))
        .when(has_one_update_per_row)
        .when(counts_from_zero)
}

/// The same, where a `Range` makes the indices at run time.
fn remove_scatter_of_counted_rows() -> Rule {
    let indices = op_on("Unsqueeze", op("Range", [0.0.into(), var("rows"), 1.0.into()]));
    let pattern = op("ScatterND", [x(), indices, var("updates")]);
    Rule::new("remove_whole_scatter", pattern, var("updates"))
        .when(has_one_update_per_row)
        .sharing()
}

/// Whether a `ScatterND` has one index and one update for each row of its data.
fn has_one_update_per_row(found: &Match) -> bool {
    let call = found.root();
    let Some(data_shape @ [rows, ..]) = call.shape(0) else { return false };
    let Some([index_count, index_length]) = call.shape(1) else { return false };
    index_count == rows && index_length.is(1) && call.shape(2) == Some(data_shape)
}
