//! Making ONNX Runtime round wherever a model says `float16`.
//!
//! Its CPU computes most `float16` nodes in `float32`, and leaves out the casts between two of them.
//! Values then keep digits that they do not have, and never overflow as they would on a GPU.
//! So each `float16` result goes through a *barrier*: two nodes that change nothing, but that ONNX
//! Runtime must give real `float16` elements. One such node alone would be computed in `float32` too.

use sinnet_base::Result;

use crate::graph::{DataType, Graph, Model, Names, Node, Tensor};
use crate::infer::Facts;

/// The first opset with sequences.
const SEQUENCE_OPSET: i64 = 11;

/// A copy of `model` with a barrier after each `float16` result. `None` if it has no such result.
pub(super) fn with_barriers(model: &Model) -> Result<Option<Model>> {
    let mut model = model.flattened()?;
    let facts = Facts::of(&model.graph, model.opset());
    let mut names = Names::make_unique(&mut model.graph);
    let mut has_barriers = false;
    model.graph.visit_graphs(&mut |graph| has_barriers |= add_barriers(graph, &facts, &mut names));
    if has_barriers { Ok(Some(model)) } else { Ok(None) }
}

/// Returns whether it added any.
fn add_barriers(graph: &mut Graph, facts: &Facts, names: &mut Names) -> bool {
    let node_count = graph.nodes.len();
    // Inference does not know every operator. What such a one makes of `float16` may be that too.
    let mut is_in_half_precision = false;
    for mut node in std::mem::take(&mut graph.nodes) {
        let is_half = |name: &str| facts.get(name).data_type == Some(DataType::F16);
        is_in_half_precision |= node.reads().into_iter().any(is_half);
        let mut barriers = Vec::new();
        for index in 0..node.outputs.len() {
            let name = node.outputs[index].clone();
            // The operators of classical machine learning have no `float16`, and some make maps.
            let may_be_half = is_in_half_precision
                && facts.get(&name).data_type.is_none()
                && node.domain != "ai.onnx.ml";
            if name.is_empty() || !(is_half(&name) || may_be_half) || only_holds_values(&node) {
                continue;
            }
            let unrounded = names.fresh("unrounded");
            let middle = names.fresh("barrier");
            if is_half(&name) && facts.opset() >= SEQUENCE_OPSET {
                let first = names.fresh("first");
                barriers.push(Node::from_constant(Tensor::scalar(0i64).named(&first)));
                barriers.push(Node::new("SequenceConstruct", [&unrounded], [&middle]));
                barriers.push(Node::new("SequenceAt", [middle, first], [name]));
            } else {
                // These take any value, but last only while ONNX Runtime's optimizations are off.
                barriers.push(Node::new("Identity", [&unrounded], [&middle]));
                barriers.push(Node::new("Identity", [middle], [name]));
            }
            node.outputs[index] = unrounded;
        }
        graph.nodes.push(node);
        graph.nodes.extend(barriers);
    }
    graph.nodes.len() > node_count
}

/// Whether `node` is a constant, or moves values that have been rounded into or out of a container.
fn only_holds_values(node: &Node) -> bool {
    let op = node.standard_op();
    matches!(op, "Constant" | "If" | "Loop" | "Scan")
        || op.contains("Sequence") && op != "ReverseSequence"
        || op.starts_with("Optional")
}
