//! `Slice` nodes that cut one value into parts become a `Split`. No rule can do that, as a rule
//! replaces one node.

use indexmap::IndexMap;

use super::passes::Simplify;
use crate::graph::{Graph, Node, Tensor};
use crate::infer::Facts;
use crate::rewrite::Log;

pub(super) const NAME: &str = "slices_to_split";

/// The value and axis that a `Slice` cuts, and the start and length of its part.
fn cut(node: &Node, facts: &Facts) -> Option<((String, usize), (i64, i64))> {
    let call = facts.call(node).filter(|call| call.op() == "Slice" && !node.is_sharded())?;
    let (shape, mut spans) = (call.shape(0)?, call.spans()?);
    spans.retain(|span| !span.is_whole(&shape[span.axis]));
    let [span] = &spans[..] else { return None };
    let part =
        span.within(shape[span.axis].fixed()?).filter(|part| span.step == 1 && part.1 > 0)?;
    call.constant(0).is_none().then(|| ((node.inputs[0].clone(), span.axis), part))
}

/// Assumes that the axis has a fixed size, and that the slices cover it once with a step of 1.
pub(super) fn slices_to_split(
    graph: &mut Graph,
    facts: &Facts,
    names: &mut crate::graph::Names,
    passes: &Simplify,
    log: &mut Log,
) {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for (at, node) in graph.nodes.iter().enumerate() {
        if let Some((source, (start, length))) = cut(node, facts) {
            groups.entry(source).or_default().push((start, length, at));
        }
    }
    let mut nodes: Vec<Option<Node>> = graph.nodes.drain(..).map(Some).collect();
    for ((source, axis), mut parts) in groups {
        let first = parts[0].2;
        parts.sort_unstable();
        let end = parts
            .iter()
            .try_fold(0, |end, &(start, length, _)| (start == end).then_some(start + length));
        let size = facts.get(&source).shape.as_ref().and_then(|shape| shape[axis].fixed());
        if parts.len() < 2
            || end != size
            || !passes.allow(log, NAME, format_args!("slices of {source:?}"))
        {
            continue;
        }
        let outputs =
            parts.iter().filter_map(|part| nodes[part.2].take()).flat_map(|slice| slice.outputs);
        let mut split = Node::new("Split", [&source], outputs).with("axis", axis as i64);
        let lengths: Vec<i64> = parts.iter().map(|part| part.1).collect();
        if facts.opset() < 13 {
            split = split.with("split", lengths);
        } else {
            split.inputs.push(names.fresh(&format!("{source}/split")));
            graph.initializers.push(Tensor::vector(&lengths).named(&split.inputs[1]));
        }
        log.removed(parts.len() as isize - 1);
        nodes[first] = Some(split);
    }
    graph.nodes = nodes.into_iter().flatten().collect();
}
