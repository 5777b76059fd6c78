//! An estimate of the memory that a trial takes, beyond that of the models themselves.

use std::collections::HashMap;

use crate::graph::{Graph, Node, element_count};
use crate::infer::{Fact, Facts};

/// Each input and output is held by the evaluator, and by the comparison for each model.
const COPIES_OF_INPUTS_AND_OUTPUTS: usize = 3;

/// The bytes of a value, if its shape is known.
pub(in crate::compare) fn value_bytes(fact: &Fact) -> Option<usize> {
    let element_bytes = fact.data_type.and_then(|data_type| data_type.size()).unwrap_or(4);
    Some(element_count(&fact.fixed_shape()?)?.saturating_mul(element_bytes))
}

/// The memory for one run.
pub(super) struct Estimate {
    pub(super) bytes: usize,
    /// Whether every value's shape is known. The others are left out, so `bytes` may be far too low.
    pub(super) is_complete: bool,
}

/// `graph` must be sorted.
pub(super) fn of_run(graph: &Graph, facts: &Facts) -> Estimate {
    // These sums cannot overflow.
    let bytes_of = |name: &str| value_bytes(facts.get(name)).unwrap_or(0) as u128;
    let mut last_reader = HashMap::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        last_reader.extend(node.reads().into_iter().map(|name| (name, index)));
    }

    // A value lives from the node that computes it to the last one that reads it.
    let mut freed_after = vec![0; graph.nodes.len()];
    let mut live = 0;
    let mut peak = 0;
    for (index, node) in graph.nodes.iter().enumerate() {
        for name in node.writes().filter(|name| !facts.get(name).is_fixed()) {
            live += bytes_of(name);
            freed_after[last_reader.get(name).copied().unwrap_or(index)] += bytes_of(name);
        }
        peak = peak.max(live);
        live -= freed_after[index];
    }

    let ends = graph.inputs.iter().chain(&graph.outputs);
    let end_bytes: u128 = ends.map(|value| bytes_of(&value.name)).sum();
    // A runtime keeps some buffers for later values, and cannot fill every gap between them.
    let total = peak + peak / 2 + COPIES_OF_INPUTS_AND_OUTPUTS as u128 * end_bytes;
    let mut values = graph.all_nodes().flat_map(Node::writes);
    Estimate {
        bytes: total.try_into().unwrap_or(usize::MAX),
        is_complete: values.all(|name| value_bytes(facts.get(name)).is_some()),
    }
}
