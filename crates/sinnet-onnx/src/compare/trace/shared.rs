//! The values that two models both compute.

use std::collections::{HashMap, HashSet};

use crate::compare::side::Side;
use crate::graph::{Graph, Node};
use crate::infer::is_random;

/// A value of the first model, with the one that stands for it in the second.
pub(super) struct SharedValue<'a> {
    pub(super) names: [&'a str; 2],
    /// The nodes that compute it.
    pub(super) nodes: [&'a Node; 2],
}

/// The outputs that are partners, and the other values that nodes of both graphs write under one name.
///
/// They come in the second graph's order, so none depends there on one that comes later. Both graphs
/// must be sorted.
pub(super) fn shared_values<'a>(
    [first, second]: [&'a Graph; 2],
    output_partners: &[usize],
) -> Vec<SharedValue<'a>> {
    let mut first_nodes = HashMap::new();
    for node in &first.nodes {
        first_nodes.extend(node.writes().map(|name| (name, node)));
    }

    // For each value of the second graph, the first graph's name for it. Outputs choose first.
    let mut first_names = HashMap::new();
    for (output, &partner) in first.outputs.iter().zip(output_partners) {
        first_names.insert(second.outputs[partner].name.as_str(), output.name.as_str());
    }
    let first_outputs: HashSet<&str> = first_names.values().copied().collect();
    // A constant's error counts at the node that reads it, as a weight's does. By itself it would
    // often rank first and mean nothing, like an epsilon that is too small for `float16`.
    let variables = variables(first);
    let dequantized = dequantized_forms(second);
    for name in second.nodes.iter().flat_map(Node::writes) {
        if variables.contains(name) && !first_outputs.contains(name) {
            let rounded = dequantized.get(name).filter(|form| !first_nodes.contains_key(**form));
            first_names.entry(rounded.copied().unwrap_or(name)).or_insert(name);
        }
    }

    let mut shared = Vec::new();
    for second_node in &second.nodes {
        for second_name in second_node.writes() {
            if let Some(&first_name) = first_names.get(second_name)
                && let Some(first_node) = first_nodes.remove(first_name)
            {
                let names = [first_name, second_name];
                shared.push(SharedValue { names, nodes: [first_node, second_node] });
            }
        }
    }
    shared
}

/// The values that depend on an input, or on chance.
fn variables(graph: &Graph) -> HashSet<&str> {
    let mut found: HashSet<&str> = graph.inputs.iter().map(|input| input.name.as_str()).collect();
    for node in &graph.nodes {
        if is_random(node) || node.reads().into_iter().any(|name| found.contains(name)) {
            found.extend(node.writes());
        }
    }
    found
}

/// For each value that is only quantized and dequantized again, the name of the result.
///
/// That result is what stands for the original's value. The rounding is part of the step, and a
/// quantizer even drops a `Relu` whose clipping the rounding does anyway.
fn dequantized_forms(graph: &Graph) -> HashMap<&str, &str> {
    let mut readers: HashMap<&str, Vec<&Node>> = HashMap::new();
    for node in &graph.nodes {
        for name in node.reads() {
            readers.entry(name).or_default().push(node);
        }
    }
    // ONNX Runtime has these two operators in a domain of its own as well.
    let output_of_only_reader = |name: &str, op_type: &str| {
        let [reader] = readers.get(name)?[..] else { return None };
        let is_match = reader.op_type == op_type && reader.input(0) == Some(name);
        if is_match { reader.writes().next() } else { None }
    };
    let mut forms = HashMap::new();
    for name in graph.nodes.iter().flat_map(Node::writes) {
        if let Some(quantized) = output_of_only_reader(name, "QuantizeLinear")
            && let Some(dequantized) = output_of_only_reader(quantized, "DequantizeLinear")
        {
            forms.insert(name, dequantized);
        }
    }
    forms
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
