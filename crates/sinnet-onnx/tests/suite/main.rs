//! What can be shown with the embedded evaluator alone. The Python package's tests have the rest,
//! with ONNX's own test cases and ONNX Runtime as oracles.

mod bad_files;
#[cfg(feature = "embedded")]
mod checks;
mod random_graphs;
#[cfg(not(feature = "embedded"))]
mod without_embedded;

use sinnet_onnx::{
    CompareOptions, DataType, Evaluator, Graph, Model, Node, OptimizeOptions, Tensor, ValueInfo,
};

/// A model from `x` to `y`, both of the shape `[batch, 4]`.
fn model(nodes: impl Into<Vec<Node>>, weights: impl Into<Vec<Tensor>>) -> Model {
    let declare = |name| ValueInfo::tensor(name, DataType::F32, ["batch".into(), 4.into()]);
    let mut graph = Graph::new("test");
    graph.inputs = vec![declare("x")];
    graph.outputs = vec![declare("y")];
    graph.nodes = nodes.into();
    graph.initializers = weights.into();
    Model::new(graph, 18)
}

/// The model `y = op(x)`.
fn unary(op: &str) -> Model {
    model([Node::new(op, ["x"], ["y"])], [])
}

/// Options to compare with the embedded evaluator.
fn embedded() -> CompareOptions {
    let mut options = CompareOptions::default();
    options.evaluator = Some(Evaluator::embedded());
    options
}

/// Options to optimize without running any model.
fn unverified() -> OptimizeOptions {
    let mut options = OptimizeOptions::default();
    options.verify = None;
    options
}
