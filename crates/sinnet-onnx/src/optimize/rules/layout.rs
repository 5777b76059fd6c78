//! Chains of nodes that only move elements. These rules keep every bit.

use super::{on, on_any, with_list, x};
use crate::graph::Tensor;
use crate::infer::{Call, Size, axis};
use crate::rewrite::{Expr, Rule, constant, op, value, var};

const RESHAPES: [&str; 4] = ["Reshape", "Flatten", "Squeeze", "Unsqueeze"];

pub(super) fn rules() -> Vec<Rule> {
    vec![
        merge_transposes(),
        merge_unsqueezes(),
        merge_reshapes(),
        make_reshape_constant(),
        flatten_to_reshape(),
        merge_slices(),
        merge_concats(),
        index_known_sequence(),
        join_known_sequence(),
    ]
}

/// An operator on the output of another such, which is labelled `first`.
fn twice(op_type: &str) -> Expr {
    on(op_type, on(op_type, x()).label("first"))
}

/// Assumes that both orders are known.
fn merge_transposes() -> Rule {
    Rule::computed("merge_transposes", twice("Transpose"), |found| {
        let first = found.call("first")?.permutation()?;
        let second = found.root().permutation()?;
        if first.len() != second.len() || first.is_empty() {
            return None;
        }
        let order: Vec<i64> = second.iter().map(|&axis| first[axis] as i64).collect();
        Some(op("Transpose", [x()]).attr("perm", order))
    })
    .sharing()
}

/// Assumes that the rank and both lists of axes are known.
fn merge_unsqueezes() -> Rule {
    Rule::computed("merge_unsqueezes", twice("Unsqueeze"), |found| {
        let first = found.call("first")?.new_axes()?;
        let second = found.root().new_axes()?;
        let older: Vec<usize> =
            (0..found.root().output().rank()?).filter(|axis| !second.contains(axis)).collect();
        let new_axes = first.iter().map(|&axis| older[axis]).chain(second);
        let mut axes: Vec<i64> = new_axes.map(|axis| axis as i64).collect();
        axes.sort_unstable();
        Some(with_list(op("Unsqueeze", [x()]), "axes", axes, found.opset(), 13))
    })
    .sharing()
}

/// Assumes that one constant target gives the last shape at every size.
fn merge_reshapes() -> Rule {
    Rule::computed("merge_reshapes", on_any(&RESHAPES, on_any(&RESHAPES, x())), |found| {
        let last = found.root();
        let from = found.fact("x").shape.as_deref();
        let to = last.output().shape.as_deref();
        if from.is_some() && from == to {
            return Some(x());
        }
        // A target with no 0 does not depend on the shape of its input.
        let own = last.constant(1).filter(|target| {
            last.op() == "Reshape" && target.integers().is_some_and(|sizes| !sizes.contains(&0))
        });
        Some(op("Reshape", [x(), own.cloned().or_else(|| target(from, to?))?.into()]))
    })
    .sharing()
}

/// Assumes that one constant target gives the computed shape at every size.
fn make_reshape_constant() -> Rule {
    Rule::computed("make_reshape_constant", op("Reshape", [x(), var("target")]).open(), |found| {
        if found.constant("target").is_some() {
            return None;
        }
        reshape_by_constant(found.root())
    })
}

/// Assumes the same.
fn flatten_to_reshape() -> Rule {
    Rule::computed("flatten_to_reshape", on("Flatten", x()), |found| {
        reshape_by_constant(found.root())
    })
}

fn reshape_by_constant(call: Call) -> Option<Expr> {
    let sizes = target(call.shape(0), call.output().shape.as_ref()?)?;
    Some(op("Reshape", [x(), sizes.into()]))
}

/// Assumes that both join along the same axis.
fn merge_concats() -> Rule {
    Rule::computed("merge_concats", twice("Concat"), |found| {
        let first = found.node("first")?;
        let second = found.root().node;
        // Each merge copies the inputs, so a long chain would take quadratic time.
        if first.int("axis") != second.int("axis") || first.inputs.len() >= 64 {
            return None;
        }
        let inputs = first.inputs.iter().chain(&second.inputs[1..]).map(|name| value(name));
        Some(op("Concat", inputs).attr("axis", second.int("axis")?))
    })
}

/// Assumes that the index is a constant within the sequence.
fn index_known_sequence() -> Rule {
    let pattern = op("SequenceAt", [known_sequence(), constant("at")]);
    Rule::computed("index_known_sequence", pattern, |found| {
        let items = &found.node("items")?.inputs;
        Some(value(&items[axis(found.number("at")? as i64, items.len())?]))
    })
    .sharing()
}

/// Assumes that the items are joined along an axis that they have.
fn join_known_sequence() -> Rule {
    Rule::computed("join_known_sequence", on("ConcatFromSequence", known_sequence()), |found| {
        let node = found.root().node;
        if node.flag("new_axis") {
            return None;
        }
        let items = found.node("items")?.inputs.iter().map(|name| value(name));
        Some(op("Concat", items).attr("axis", node.int("axis")?))
    })
    .sharing()
}

fn known_sequence() -> Expr {
    on("SequenceConstruct", x()).label("items")
}

/// A constant with which `Reshape` turns the shape `from` into `to`, at every size.
fn target(from: Option<&[Size]>, to: &[Size]) -> Option<Tensor> {
    let item = |(axis, size): (usize, &Size)| match size.fixed() {
        Some(fixed) => (fixed > 0).then_some(fixed),
        None => Some(if from.and_then(|from| from.get(axis)) == Some(size) { 0 } else { -1 }),
    };
    let sizes: Vec<i64> = to.iter().enumerate().map(item).collect::<Option<_>>()?;
    // -1 cannot be worked out beside another size that may turn out to be 0.
    let open = sizes.iter().filter(|&&size| size <= 0).count();
    (open == 1 || !sizes.contains(&-1)).then(|| Tensor::vector(&sizes))
}

/// Assumes that the two cut different axes, between constant ends.
fn merge_slices() -> Rule {
    // The start, end, axis and step of each cut.
    let rows = |call: Call| -> Option<Vec<[i64; 4]>> {
        let spans = call.spans()?.into_iter();
        spans
            .map(|span| {
                Some([span.start?.fixed()?, span.end?.fixed()?, span.axis as i64, span.step])
            })
            .collect()
    };
    Rule::computed("merge_slices", twice("Slice"), move |found| {
        let first = rows(found.call("first")?)?;
        let second = rows(found.root())?;
        let are_apart = first.iter().all(|a| second.iter().all(|b| a[2] != b[2]));
        let column = |at: usize| {
            let values: Vec<i64> = first.iter().chain(&second).map(|row| row[at]).collect();
            Tensor::vector(&values).into()
        };
        (are_apart && found.opset() >= 10)
            .then(|| op("Slice", [x(), column(0), column(1), column(2), column(3)]))
    })
}
