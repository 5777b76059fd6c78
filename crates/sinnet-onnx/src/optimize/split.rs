//! `Slice` nodes that cut one value into parts become one `Split`. No rule can do that, since a rule
//! replaces one node.

use indexmap::IndexMap;

use super::pass_names::Pass;
use crate::fold::AxisCut;
use crate::graph::{Graph, Names, Node, Tensor};
use crate::infer::{Call, Facts};
use crate::rewrite::Log;

/// From this opset on, the lengths of a `Split` are an input rather than an attribute.
const LENGTHS_ARE_INPUT_SINCE: i64 = 13;

/// An axis of a value.
#[derive(PartialEq, Eq, Hash)]
struct SlicedAxis {
    value: String,
    axis: usize,
}

/// What one `Slice` takes of that axis. Parts sort by their start.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    start: i64,
    length: i64,
    node_index: usize,
}

/// Applies where the axis has a fixed size, and the slices cover it exactly once with a step of 1.
pub(super) fn slices_to_split(graph: &mut Graph, facts: &Facts, names: &mut Names, log: &mut Log) {
    let mut groups: IndexMap<SlicedAxis, Vec<Part>> = IndexMap::new();
    for (node_index, node) in graph.nodes.iter().enumerate() {
        if let Some(AxisCut { axis, start, length, .. }) = contiguous_cut(node, facts) {
            let sliced = SlicedAxis { value: node.inputs[0].clone(), axis };
            groups.entry(sliced).or_default().push(Part { start, length, node_index });
        }
    }

    let mut nodes: Vec<Option<Node>> = graph.nodes.drain(..).map(Some).collect();
    for (SlicedAxis { value, axis }, mut parts) in groups {
        // The `Split` goes where the first slice stood, so that it runs before all their readers.
        let first_index = parts[0].node_index;
        parts.sort_unstable();
        let axis_size = facts.get(&value).shape.as_ref().and_then(|shape| shape[axis].fixed());
        if parts.len() < 2 || !axis_size.is_some_and(|size| cover_exactly(&parts, size)) {
            continue;
        }
        if !log.try_record(Pass::SlicesToSplit.name(), format_args!("slices of {value:?}")) {
            continue;
        }

        let slices = parts.iter().filter_map(|part| nodes[part.node_index].take());
        let outputs = slices.flat_map(|slice| slice.outputs);
        let mut split = Node::new("Split", [&value], outputs).with("axis", axis as i64);
        let lengths: Vec<i64> = parts.iter().map(|part| part.length).collect();
        if facts.opset() < LENGTHS_ARE_INPUT_SINCE {
            split = split.with("split", lengths);
        } else {
            let name = names.fresh(&format!("{value}/split"));
            graph.initializers.push(Tensor::vector(&lengths).named(&name));
            split.inputs.push(name);
        }
        log.note_removed(parts.len() - 1);
        nodes[first_index] = Some(split);
    }
    graph.nodes = nodes.into_iter().flatten().collect();
}

/// What `node` takes, if it is a `Slice` of adjacent indices on one axis of a value that is no constant.
fn contiguous_cut(node: &Node, facts: &Facts) -> Option<AxisCut> {
    let call = Call::new(node, facts)?;
    if call.op() != "Slice" || node.is_sharded() || call.constant(0).is_some() {
        return None;
    }
    let shape = call.shape(0)?;
    let mut spans = call.spans()?;
    spans.retain(|span| !span.is_whole(&shape[span.axis]));
    let [span] = &spans[..] else { return None };
    let cut = span.cut(shape[span.axis].fixed()?)?;
    if cut.step == 1 && cut.length > 0 { Some(cut) } else { None }
}

/// Whether sorted `parts` cover an axis of `size` with no gap and no overlap.
fn cover_exactly(parts: &[Part], size: i64) -> bool {
    let mut end = 0;
    for part in parts {
        if part.start != end {
            return false;
        }
        end += part.length;
    }
    end == size
}
