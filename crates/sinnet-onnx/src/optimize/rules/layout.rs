//! Chains of nodes that only move elements.

use super::{on, with_list, x};
use crate::graph::Tensor;
use crate::infer::{Call, Size, axis};
use crate::rewrite::{Expr, Match, Rule, constant, one_of, op, value, var};

pub(super) fn rules() -> Vec<Rule> {
    let reshapes = |input: Expr| {
        one_of(["Reshape", "Flatten", "Squeeze", "Unsqueeze"].map(|name| on(name, input.clone())))
    };
    let twice = |name| on(name, on(name, x()).label("first"));
    vec![
        Rule::computed("merge_transposes", twice("Transpose"), |found| {
            let (first, second) =
                (found.call("first")?.permutation()?, found.root().permutation()?);
            let order: Vec<i64> =
                second.iter().map(|&axis| Some(*first.get(axis)? as i64)).collect::<Option<_>>()?;
            (first.len() == second.len() && !order.is_empty())
                .then(|| op("Transpose", [x()]).attr("perm", order))
        })
        .sharing(),
        Rule::computed("merge_unsqueezes", twice("Unsqueeze"), |found| {
            let (first, second) = (found.call("first")?.new_axes()?, found.root().new_axes()?);
            let older: Vec<usize> =
                (0..found.root().output().rank()?).filter(|axis| !second.contains(axis)).collect();
            let mut axes: Vec<i64> = first
                .iter()
                .map(|&axis| older[axis])
                .chain(second)
                .map(|axis| axis as i64)
                .collect();
            axes.sort_unstable();
            Some(with_list(op("Unsqueeze", [x()]), "axes", axes, found.opset(), 13))
        })
        .sharing(),
        Rule::computed("merge_reshapes", reshapes(reshapes(x())), |found| {
            let (from, to) =
                (found.fact("x").shape.as_deref(), found.root().output().shape.as_deref());
            if from.is_some() && from == to {
                return Some(x());
            }
            // A target with no 0 does not depend on the shape of its input.
            let own = found.root().constant(1).filter(|target| {
                found.root().op() == "Reshape"
                    && target.integers().is_some_and(|sizes| !sizes.contains(&0))
            });
            Some(op("Reshape", [x(), own.cloned().or_else(|| target(from, to?))?.into()]))
        })
        .sharing(),
        Rule::computed(
            "make_reshape_constant",
            op("Reshape", [x(), var("target")]).open(),
            |found| {
                let call = found.root();
                let sizes = call
                    .constant(1)
                    .is_none()
                    .then(|| target(call.shape(0), call.output().shape.as_ref()?))??;
                Some(op("Reshape", [x(), sizes.into()]))
            },
        ),
        Rule::computed("flatten_to_reshape", on("Flatten", x()), |found| {
            let call = found.root();
            Some(op("Reshape", [x(), target(call.shape(0), call.output().shape.as_ref()?)?.into()]))
        }),
        Rule::computed("merge_slices", twice("Slice"), merge_slices),
        Rule::computed("merge_concats", on("Concat", on("Concat", x()).label("first")), |found| {
            let (first, second) = (found.node("first")?, found.root().node);
            let inputs = first.inputs.iter().chain(&second.inputs[1..]).map(|name| value(name));
            // Each merge copies the inputs, so a long chain would take quadratic time.
            (first.int("axis") == second.int("axis") && first.inputs.len() < 64)
                .then_some(op("Concat", inputs).attr("axis", second.int("axis")?))
        }),
        Rule::computed(
            "index_known_sequence",
            op("SequenceAt", [known_sequence(), constant("at")]),
            |found| {
                let items = &found.node("items")?.inputs;
                Some(value(&items[axis(found.number("at")? as i64, items.len())?]))
            },
        )
        .sharing(),
        Rule::computed(
            "join_known_sequence",
            on("ConcatFromSequence", known_sequence()),
            |found| {
                let (node, items) =
                    (found.root().node, found.node("items")?.inputs.iter().map(|name| value(name)));
                (!node.flag("new_axis"))
                    .then_some(op("Concat", items).attr("axis", node.int("axis")?))
            },
        )
        .sharing(),
    ]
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

/// Two slices of different axes.
fn merge_slices(found: &Match) -> Option<Expr> {
    let rows = |call: Call| -> Option<Vec<[i64; 4]>> {
        let spans = call.spans()?.into_iter();
        spans
            .map(|span| {
                Some([span.start?.fixed()?, span.end?.fixed()?, span.axis as i64, span.step])
            })
            .collect()
    };
    let (first, second) = (rows(found.call("first")?)?, rows(found.root())?);
    let are_apart = first.iter().all(|a| second.iter().all(|b| a[2] != b[2]));
    let column = |at: usize| {
        Tensor::vector(&first.iter().chain(&second).map(|row| row[at]).collect::<Vec<_>>()).into()
    };
    (are_apart && found.opset() >= 10)
        .then(|| op("Slice", [x(), column(0), column(1), column(2), column(3)]))
}
