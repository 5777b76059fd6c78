//! A summary of an ONNX model.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sinnet_onnx::{AttributeValue, Graph, Model, Tensor, ValueInfo};

use super::text::{shortened, with_thousands_commas};
use crate::report::printable;

/// A longer name does not widen its whole section.
const MAX_NAME_COLUMN_WIDTH: usize = 60;

/// A name and its value, on one line of a section.
type Entry = (String, String);

pub(super) fn summary(model: &Model) -> String {
    let mut lines = vec![title(model)];
    let producer = model.producer();
    if !producer.is_empty() {
        lines.push(format!("made by {producer}"));
    }

    let inputs = model.required_inputs().into_iter().map(name_and_type).collect();
    let outputs = model.graph.outputs.iter().map(name_and_type).collect();
    add_section(&mut lines, "inputs", inputs);
    add_section(&mut lines, "outputs", outputs);
    add_section(&mut lines, "operators", operator_counts(model));
    add_section(&mut lines, "metadata", metadata(model));

    lines.push(String::new());
    lines.push(totals(model));
    add_other_counts(&mut lines, model);

    let printable_lines: Vec<String> = lines.iter().map(|line| printable(line)).collect();
    printable_lines.join("\n")
}

fn title(model: &Model) -> String {
    let mut opsets = Vec::new();
    for opset in &model.opsets {
        if opset.domain.is_empty() {
            opsets.push(opset.version.to_string());
        } else {
            opsets.push(format!("{} {}", opset.domain, opset.version));
        }
    }
    format!("ONNX model, IR version {}, opset {}", model.ir_version, opsets.join(", "))
}

fn name_and_type(info: &ValueInfo) -> Entry {
    let value_type = match &info.value_type {
        Some(value_type) => value_type.to_string(),
        None => "?".to_owned(),
    };
    (info.name.clone(), value_type)
}

/// How often each operator occurs, the most frequent first.
fn operator_counts(model: &Model) -> Vec<Entry> {
    let mut counts = BTreeMap::<String, usize>::new();
    for node in model.graphs().iter().flat_map(|graph| &graph.nodes) {
        let name = if node.domain.is_empty() {
            node.op_type.clone()
        } else {
            format!("{}::{}", node.domain, node.op_type)
        };
        *counts.entry(name).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter().map(|(name, count)| (name, with_thousands_commas(count))).collect()
}

fn metadata(model: &Model) -> Vec<Entry> {
    model.metadata().into_iter().map(|(key, value)| (key, shortened(&value, "..."))).collect()
}

/// Adds a blank line, a title and the aligned entries, unless there are none.
fn add_section(lines: &mut Vec<String>, title: &str, entries: Vec<Entry>) {
    let name_lengths = entries.iter().map(|(name, _)| printable(name).chars().count());
    let Some(longest) = name_lengths.max() else { return };
    let width = longest.min(MAX_NAME_COLUMN_WIDTH);

    lines.push(String::new());
    lines.push(title.to_owned());
    for (name, value) in entries {
        lines.push(format!("  {:width$}  {value}", printable(&name)));
    }
}

fn totals(model: &Model) -> String {
    let mut node_count = 0;
    let mut param_count: usize = 0;
    let mut byte_count: usize = 0;
    for graph in model.graphs() {
        node_count += graph.nodes.len();
        for tensor in weights(graph) {
            param_count = param_count.saturating_add(tensor.len());
            byte_count = byte_count.saturating_add(tensor.bytes().len());
        }
    }
    format!(
        "{} nodes, {} parameters in {} bytes",
        with_thousands_commas(node_count),
        with_thousands_commas(param_count),
        with_thousands_commas(byte_count)
    )
}

/// The initializers of a graph, and the tensors in its nodes' attributes.
fn weights(graph: &Graph) -> Vec<&Tensor> {
    let mut tensors = Vec::from_iter(&graph.initializers);
    tensors.extend(graph.sparse_initializers.iter().map(|sparse| &sparse.values));
    for attribute in graph.nodes.iter().flat_map(|node| &node.attributes) {
        if let AttributeValue::Tensor(tensor) = &attribute.value {
            tensors.push(tensor);
        }
    }
    tensors
}

/// Adds a line for each of the rarer things that the model has.
fn add_other_counts(lines: &mut Vec<String>, model: &Model) {
    let function_count = model.functions.len();
    // `graphs` has the main graph and each function's body too.
    let subgraph_count = model.graphs().len() - 1 - function_count;
    // Before IR version 4, every weight had to be listed as an input.
    let overridable_count = if model.ir_version < 4 {
        0
    } else {
        model.graph.inputs.len() - model.required_inputs().len()
    };
    for (what, count) in [
        ("subgraphs", subgraph_count),
        ("functions", function_count),
        ("weights that are also inputs, and so are not constant", overridable_count),
    ] {
        if count > 0 {
            lines.push(format!("{what}: {}", with_thousands_commas(count)));
        }
    }
}
