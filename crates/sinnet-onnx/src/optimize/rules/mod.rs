//! The rules that `optimize` applies by default.

mod bounds;
mod channels;
mod fusions;
mod idle;
mod layout;
mod products;

use crate::graph::Tensor;
use crate::infer::Call;
use crate::rewrite::{Expr, Rule, op, var};

pub(super) fn all() -> Vec<Rule> {
    [
        idle::rules(),
        layout::rules(),
        bounds::rules(),
        products::rules(),
        channels::rules(),
        fusions::rules(),
    ]
    .concat()
}

fn x() -> Expr {
    var("x")
}

/// A node with `first` as its first input, and anything else.
fn on(op_type: &str, first: Expr) -> Expr {
    op(op_type, [first]).open()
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
