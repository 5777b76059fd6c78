//! A summary of an ONNX model.

use std::collections::BTreeMap;

use sinnet_onnx::{AttributeValue, Graph, Model, Tensor, ValueInfo};

use super::outline::grouped;
use crate::report::printable;

pub(super) fn summary(model: &Model) -> String {
    let graphs = model.graphs();
    let opset = |opset: &sinnet_onnx::Opset| match &opset.domain[..] {
        "" => opset.version.to_string(),
        domain => format!("{domain} {}", opset.version),
    };
    let opsets: Vec<String> = model.opsets.iter().map(opset).collect();
    let mut lines =
        vec![format!("ONNX model, IR version {}, opset {}", model.ir_version, opsets.join(", "))];
    lines.extend(
        Some(model.producer())
            .filter(|name| !name.is_empty())
            .map(|name| format!("made by {name}")),
    );

    let declared = |info: &ValueInfo| {
        (info.name.clone(), info.value_type.as_ref().map_or("?".into(), ToString::to_string))
    };
    let required = model.required_inputs();
    section(&mut lines, "inputs", required.iter().copied().map(declared));
    section(&mut lines, "outputs", model.graph.outputs.iter().map(declared));
    let mut counts = BTreeMap::<String, usize>::new();
    for node in graphs.iter().flat_map(|graph| &graph.nodes) {
        let name = if node.domain.is_empty() {
            node.op_type.clone()
        } else {
            format!("{}::{}", node.domain, node.op_type)
        };
        *counts.entry(name).or_default() += 1;
    }
    let mut operators: Vec<_> = counts.into_iter().collect();
    operators.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    section(
        &mut lines,
        "operators",
        operators.iter().map(|(name, count)| (name.clone(), grouped(*count))),
    );
    let shortened = |(key, value): (String, String)| match value.char_indices().nth(80) {
        Some((end, _)) => (key, format!("{}...", &value[..end])),
        None => (key, value),
    };
    section(&mut lines, "metadata", model.metadata().into_iter().map(shortened));

    let tensors: Vec<&Tensor> = graphs.iter().flat_map(|graph| weights(graph)).collect();
    let total = |size: fn(&Tensor) -> usize| {
        grouped(tensors.iter().map(|tensor| size(tensor)).fold(0, usize::saturating_add))
    };
    let nodes = grouped(operators.iter().map(|(_, count)| count).sum());
    lines.push(String::new());
    lines.push(format!(
        "{nodes} nodes, {} parameters in {} bytes",
        total(Tensor::len),
        total(|tensor| tensor.bytes().len())
    ));
    let defaults = if model.ir_version < 4 { 0 } else { model.graph.inputs.len() - required.len() };
    let others = [
        (graphs.len() - 1 - model.functions.len(), "subgraphs"),
        (model.functions.len(), "functions"),
        (defaults, "weights that are also inputs, and so are not constant"),
    ];
    lines.extend(
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{what}: {}", grouped(*count))),
    );
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn weights(graph: &Graph) -> impl Iterator<Item = &Tensor> {
    let attributes = graph.nodes.iter().flat_map(|node| &node.attributes);
    let held = attributes.filter_map(|attribute| match &attribute.value {
        AttributeValue::Tensor(tensor) => Some(&**tensor),
        _ => None,
    });
    graph
        .initializers
        .iter()
        .chain(graph.sparse_initializers.iter().map(|sparse| &sparse.values))
        .chain(held)
}

fn section(lines: &mut Vec<String>, title: &str, rows: impl Iterator<Item = (String, String)>) {
    let rows: Vec<_> = rows.map(|(name, value)| (printable(&name), value)).collect();
    if let Some(width) = rows.iter().map(|(name, _)| name.chars().count().min(60)).max() {
        lines.extend([String::new(), title.into()]);
        lines.extend(rows.iter().map(|(name, value)| format!("  {name:width$}  {value}")));
    }
}
