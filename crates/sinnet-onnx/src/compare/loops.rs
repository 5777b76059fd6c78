//! A generated input can keep a loop from ever ending, and a run cannot be interrupted.

use crate::graph::{Model, Names, Node, Tensor};

const MOST_ITERATIONS: i64 = 10_000;

/// `model` with a limit on each `Loop`, if it has any.
pub(super) fn bounded(model: &Model) -> sinnet::Result<Option<Model>> {
    let is_loop = |node: &Node| node.standard_op() == "Loop" && !node.inputs.is_empty();
    if !model.graphs().iter().flat_map(|graph| &graph.nodes).any(is_loop) {
        return Ok(None);
    }
    let mut model = model.flattened()?;
    // Before opset 12, `Min` takes no integers.
    let (mut names, has_min) = (Names::make_unique(&mut model.graph), model.opset() >= 12);
    model.graph.visit_graphs(&mut |graph| {
        for mut node in std::mem::take(&mut graph.nodes) {
            if is_loop(&node) && (has_min || node.input(0).is_none()) {
                let mut limit = names.fresh("most_iterations");
                graph.initializers.push(Tensor::scalar(MOST_ITERATIONS).named(&limit));
                if let Some(own) = node.input(0) {
                    let least = names.fresh("iterations");
                    graph.nodes.push(Node::new("Min", [own, &limit], [&least]));
                    limit = least;
                }
                node.inputs[0] = limit;
            }
            graph.nodes.push(node);
        }
    });
    Ok(Some(model))
}
