//! Parts of patterns, and conditions, that several rules use.

use crate::graph::DataType;
use crate::infer::Call;
use crate::rewrite::{Expr, Match, Rule, one_of, op, var};

/// The variable `x`, which in every rule is the main input.
pub(super) fn x() -> Expr {
    var("x")
}

/// A node with `first_input`, and with any further inputs and any attributes.
pub(super) fn op_on(op_type: &str, first_input: Expr) -> Expr {
    op(op_type, [first_input]).open()
}

/// [`op_on`] for any of several operators.
pub(super) fn any_op_on(op_types: &[&str], first_input: Expr) -> Expr {
    one_of(op_types.iter().map(|op_type| op_on(op_type, first_input.clone())))
}

/// A rule that removes a node where `returns_input` holds, which proves that it returns its first input.
pub(super) fn remove_if(name: &str, op_type: &str, returns_input: fn(Call) -> bool) -> Rule {
    Rule::new(name, op_on(op_type, x()), x()).when(move |found| returns_input(found.root()))
}

/// Whether no later node tells `0.0` from `-0.0` in the match's result.
pub(super) fn ignores_zero_sign(found: &Match) -> bool {
    let root = found.root();
    root.facts.ignores_zero_sign(&root.node.outputs[0])
}

/// Only these types have the precision and the range in which arithmetic may be reordered.
pub(super) fn is_f32_or_f64(data_type: Option<DataType>) -> bool {
    matches!(data_type, Some(DataType::F32 | DataType::F64))
}

/// Whether an optional input is left out, or is a constant of zeros.
pub(super) fn is_absent_or_zero(call: Call, index: usize) -> bool {
    call.node.input(index).is_none()
        || call.constant(index).is_some_and(|tensor| tensor.is_filled_with(0.0))
}
