//! The built-in rules.
//!
//! Each is a function whose comment says what it assumes, and it applies only where inference proves
//! that. Most give the very same bits. Those that reorder arithmetic give the same up to rounding,
//! which for a sum of products includes where it overflows, since runtimes add in any order they like.
//! They leave 16-bit floats alone, where both are within reach of ordinary values.

mod bounds;
mod casts;
mod channels;
mod fusions;
mod idle;
mod layout;
mod products;

use crate::graph::{DataType, Tensor};
use crate::infer::Call;
use crate::rewrite::{Expr, Match, Rule, one_of, op, var};

pub(super) fn by_default() -> Vec<Rule> {
    // These bring in other kernels or another order of sums, and either may give the other zero.
    let recomputing = [bounds::rules(), products::rules(), channels::rules(), fusions::rules()];
    let mut rules = [idle::rules(), casts::rules(), layout::rules()].concat();
    rules.extend(recomputing.concat().into_iter().map(|rule| rule.when(has_free_zero_sign)));
    rules
}

/// The rules whose result is not the same on every supported runtime.
pub(super) fn on_request() -> Vec<Rule> {
    vec![fusions::fuse_layer_norm().when(has_free_zero_sign)]
}

/// Whether no later node tells `0.0` from `-0.0` in the match's result.
fn has_free_zero_sign(found: &Match) -> bool {
    let root = found.root();
    root.facts.has_free_zero_sign(&root.node.outputs[0])
}

/// Whether a type has the precision and the range in which arithmetic may be reordered.
fn is_full_float(data_type: Option<DataType>) -> bool {
    matches!(data_type, Some(DataType::F32 | DataType::F64))
}

fn x() -> Expr {
    var("x")
}

/// A node with `first` as its first input, and anything else.
fn on(op_type: &str, first: Expr) -> Expr {
    op(op_type, [first]).open()
}

/// Any of these operators, with `first` as its first input.
fn on_any(op_types: &[&str], first: Expr) -> Expr {
    one_of(op_types.iter().map(|op_type| on(op_type, first.clone())))
}

/// Gives `node` a list of integers, which became an input in opset `since`.
fn with_list(node: Expr, name: &str, values: Vec<i64>, opset: i64, since: i64) -> Expr {
    if opset < since { node.attr(name, values) } else { node.input(1, Tensor::vector(&values)) }
}

/// Whether an optional input is left out or is all zeros.
fn is_zero(call: Call, index: usize) -> bool {
    call.node.input(index).is_none()
        || call.constant(index).is_some_and(|tensor| tensor.is_filled_with(0.0))
}
