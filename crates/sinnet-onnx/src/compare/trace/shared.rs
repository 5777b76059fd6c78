//! The values that two models both compute.

use std::collections::{HashMap, HashSet};

use crate::compare::side::Side;
use crate::graph::{Graph, Node};

/// A value of the first model, with the one that stands for it in the second.
pub(super) struct SharedValue<'a> {
    pub(super) names: [&'a str; 2],
    /// The nodes that compute it.
    pub(super) nodes: [&'a Node; 2],
}

/// The outputs that are partners, and the other values that nodes of both graphs write under one name.
///
/// They come in the second graph's order, so none depends there on one that comes later.
pub(super) fn shared_values<'a>(
    graphs: [&'a Graph; 2],
    output_partners: &[usize],
) -> Vec<SharedValue<'a>> {
    let mut first_nodes = HashMap::new();
    for node in &graphs[Side::First].nodes {
        first_nodes.extend(node.writes().map(|name| (name, node)));
    }
    let mut first_name_of_output = HashMap::new();
    for (output, &partner) in graphs[Side::First].outputs.iter().zip(output_partners) {
        let second_name = graphs[Side::Second].outputs[partner].name.as_str();
        first_name_of_output.insert(second_name, output.name.as_str());
    }
    let first_outputs: HashSet<&str> = first_name_of_output.values().copied().collect();

    let mut shared = Vec::new();
    for second_node in &graphs[Side::Second].nodes {
        for second_name in second_node.writes() {
            let first_name = match first_name_of_output.get(second_name) {
                Some(&partner) => partner,
                // That name's value in the first model has another partner.
                None if first_outputs.contains(second_name) => continue,
                None => second_name,
            };
            if let Some(first_node) = first_nodes.remove(first_name) {
                let names = [first_name, second_name];
                shared.push(SharedValue { names, nodes: [first_node, second_node] });
            }
        }
    }
    shared
}

/// The shared values that `second` computes from one of `sources`, with no other shared value between.
pub(super) fn computed_directly_from<'a>(
    sources: &HashSet<&'a str>,
    second: &'a Graph,
    shared: &[SharedValue<'a>],
) -> HashSet<&'a str> {
    let shared_names: HashSet<&str> =
        shared.iter().map(|value| value.names[Side::Second]).collect();
    let mut reached = sources.clone();
    let mut found = HashSet::new();
    for node in &second.nodes {
        if !node.reads().into_iter().any(|name| reached.contains(name)) {
            continue;
        }
        for name in node.writes() {
            if shared_names.contains(name) {
                found.insert(name);
            } else {
                reached.insert(name);
            }
        }
    }
    found
}
