//! What can be shown with the embedded evaluator alone. The Python package's tests have the rest,
//! with ONNX's own test cases and ONNX Runtime as oracles.

mod bad_files;
#[cfg(feature = "embedded")]
mod checks;
mod random_graphs;
#[cfg(not(feature = "embedded"))]
mod without_embedded;

use sinnet_onnx::{CompareOptions, DataType, Evaluator, Graph, Model, Node, Tensor, ValueInfo};

/// A model from `x` to `y`, both of the shape `[batch, 4]`.
fn model(nodes: impl Into<Vec<Node>>, weights: impl Into<Vec<Tensor>>) -> Model {
    let mut graph = Graph::new("test");
    let declare = |name| vec![ValueInfo::tensor(name, DataType::F32, ["batch".into(), 4.into()])];
    (graph.inputs, graph.outputs) = (declare("x"), declare("y"));
    (graph.nodes, graph.initializers) = (nodes.into(), weights.into());
    Model::new(graph, 18)
}

fn unary(op: &str) -> Model {
    model([Node::new(op, ["x"], ["y"])], [])
}

fn embedded() -> CompareOptions {
    let mut options = CompareOptions::default();
    options.evaluator = Some(Evaluator::embedded());
    options
}
