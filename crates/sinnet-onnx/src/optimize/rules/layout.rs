//! Chains of nodes that only move elements. These rules keep every bit.

use super::common::{any_op_on, op_on, x};
use crate::graph::Tensor;
use crate::infer::{Call, Size, resolve_index};
use crate::rewrite::{Expr, Match, Rule, constant, op, value, var};

const RESHAPES: [&str; 4] = ["Reshape", "Flatten", "Squeeze", "Unsqueeze"];
/// A `Concat` with this many inputs is not merged further. Each merge copies the inputs, so a long
/// chain would take quadratic time.
const MAX_CONCAT_INPUTS: usize = 64;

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

/// `op(op(x))`, with the inner node labelled `first`.
fn twice(op_type: &str) -> Expr {
    op_on(op_type, op_on(op_type, x()).label("first"))
}

/// `Transpose(Transpose(x))` → `Transpose(x)`.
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

/// `Unsqueeze(Unsqueeze(x))` → `Unsqueeze(x)`, if the rank and both lists of axes are known.
fn merge_unsqueezes() -> Rule {
    Rule::computed("merge_unsqueezes", twice("Unsqueeze"), |found| {
        let first = found.call("first")?.unsqueezed_axes()?;
        let second = found.root().unsqueezed_axes()?;
        // Where each axis of the first node's output ends up in the second's.
        let output_rank = found.root().output().rank()?;
        let moved_to: Vec<usize> = (0..output_rank).filter(|axis| !second.contains(axis)).collect();

        let mut axes: Vec<i64> = first.iter().map(|&axis| moved_to[axis] as i64).collect();
        axes.extend(second.iter().map(|&axis| axis as i64));
        axes.sort_unstable();
        if found.opset() < 13 {
            Some(op("Unsqueeze", [x()]).attr("axes", axes))
        } else {
            Some(op("Unsqueeze", [x(), Tensor::vector(&axes).into()]))
        }
    })
    .sharing()
}

/// Two reshapes of any kind → one `Reshape` with a constant target, or none if they undo each other.
fn merge_reshapes() -> Rule {
    let pattern = any_op_on(&RESHAPES, any_op_on(&RESHAPES, x()));
    Rule::computed("merge_reshapes", pattern, |found| {
        let second = found.root();
        let from = found.fact("x").shape.as_deref();
        let to = second.output().shape.as_deref();
        if from.is_some() && from == to {
            return Some(x());
        }
        let target = match independent_target(second) {
            Some(target) => target.clone(),
            None => constant_target(from, to?)?,
        };
        Some(op("Reshape", [x(), target.into()]))
    })
    .sharing()
}

/// The constant target of a `Reshape`, if it has no 0 and so copies no size from its input.
fn independent_target<'a>(call: Call<'a>) -> Option<&'a Tensor> {
    if call.op() != "Reshape" {
        return None;
    }
    let target = call.constant(1)?;
    if target.integers()?.contains(&0) { None } else { Some(target) }
}

/// `Reshape(x, computed target)` → `Reshape(x, constant target)`.
fn make_reshape_constant() -> Rule {
    let pattern = op("Reshape", [x(), var("target")]).open();
    Rule::computed("make_reshape_constant", pattern, reshape_with_constant_target)
        .when(|found| found.constant("target").is_none())
}

/// `Flatten(x)` → `Reshape(x, constant target)`.
fn flatten_to_reshape() -> Rule {
    Rule::computed("flatten_to_reshape", op_on("Flatten", x()), reshape_with_constant_target)
}

fn reshape_with_constant_target(found: &Match) -> Option<Expr> {
    let call = found.root();
    let target = constant_target(call.shape(0), call.output().shape.as_ref()?)?;
    Some(op("Reshape", [x(), target.into()]))
}

/// A target with which `Reshape` turns the shape `from` into `to`, whatever the sizes of the open axes.
fn constant_target(from: Option<&[Size]>, to: &[Size]) -> Option<Tensor> {
    const COPY_FROM_INPUT: i64 = 0;
    const REMAINING: i64 = -1;
    let mut target = Vec::new();
    for (axis, size) in to.iter().enumerate() {
        let input_size = from.and_then(|from| from.get(axis));
        target.push(match size.fixed() {
            Some(fixed) if fixed > 0 => fixed,
            Some(_) => return None,
            None if input_size == Some(size) => COPY_FROM_INPUT,
            None => REMAINING,
        });
    }
    // What remains cannot be worked out beside another open axis, which may turn out to be empty.
    let open_axes = to.iter().filter(|size| size.fixed().is_none()).count();
    if target.contains(&REMAINING) && open_axes > 1 {
        return None;
    }
    Some(Tensor::vector(&target))
}

/// `Slice(Slice(x))` → `Slice(x)`, if the two cut different axes, between constant ends.
fn merge_slices() -> Rule {
    Rule::computed("merge_slices", twice("Slice"), |found| {
        let mut starts = Vec::new();
        let mut ends = Vec::new();
        let mut axes = Vec::new();
        let mut steps = Vec::new();
        for span in found.call("first")?.spans()?.into_iter().chain(found.root().spans()?) {
            if axes.contains(&(span.axis as i64)) {
                return None;
            }
            starts.push(span.start?.fixed()?);
            ends.push(span.end?.fixed()?);
            axes.push(span.axis as i64);
            steps.push(span.step);
        }
        let list = |values: &[i64]| Expr::from(Tensor::vector(values));
        Some(op("Slice", [x(), list(&starts), list(&ends), list(&axes), list(&steps)]))
    })
    // Before that, `Slice` takes attributes and has no steps.
    .when(|found| found.opset() >= 10)
}

/// `Concat(Concat(a, b), c)` → `Concat(a, b, c)`, if both join along the same axis.
fn merge_concats() -> Rule {
    Rule::computed("merge_concats", twice("Concat"), |found| {
        let first = found.node("first")?;
        let second = found.root().node;
        let axis = second.int("axis")?;
        if first.int("axis") != Some(axis) || first.inputs.len() >= MAX_CONCAT_INPUTS {
            return None;
        }
        let inputs = first.inputs.iter().chain(&second.inputs[1..]).map(|name| value(name));
        Some(op("Concat", inputs).attr("axis", axis))
    })
}

fn sequence_construct() -> Expr {
    op_on("SequenceConstruct", x()).label("items")
}

/// `SequenceAt(SequenceConstruct(a, b, c), 1)` → `b`, if the index is a constant that is in range.
fn index_known_sequence() -> Rule {
    let pattern = op("SequenceAt", [sequence_construct(), constant("index")]);
    Rule::computed("index_known_sequence", pattern, |found| {
        let items = &found.node("items")?.inputs;
        let index = found.constant("index")?.item()? as i64;
        Some(value(&items[resolve_index(index, items.len())?]))
    })
    .sharing()
}

/// `ConcatFromSequence(SequenceConstruct(a, b))` → `Concat(a, b)`, unless it stacks them on a new axis.
fn join_known_sequence() -> Rule {
    let pattern = op_on("ConcatFromSequence", sequence_construct());
    Rule::computed("join_known_sequence", pattern, |found| {
        let node = found.root().node;
        if node.flag("new_axis") {
            return None;
        }
        let items = found.node("items")?.inputs.iter().map(|name| value(name));
        Some(op("Concat", items).attr("axis", node.int("axis")?))
    })
    .sharing()
}
