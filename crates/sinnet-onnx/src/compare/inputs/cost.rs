//! A rough estimate of the work of running a model, which decides how many trials it gets.
//!
//! One unit is the work of writing one element. A clock would be more exact, but the same seed would
//! then give different trials on different machines.

use crate::compare::guards::constant_iterations;
use crate::graph::{Graph, Node, element_count};
use crate::infer::Facts;

/// The work to spend on all ordinary trials together.
pub(super) const BUDGET: usize = 200_000_000;
/// The work of drawing one random element.
pub(super) const PER_GENERATED_ELEMENT: usize = 30;
/// The overhead of running any node.
const PER_NODE: usize = 500;
/// How many multiplications take as long as writing one element.
const MULTIPLICATIONS_PER_UNIT: usize = 32;
/// The number of elements that is assumed for a value of unknown shape.
const ASSUMED_ELEMENTS: usize = 20_000;
/// The multiplications for each output element that are assumed for a recurrence or a loop.
const ASSUMED_MULTIPLICATIONS: usize = 1000;

/// The work of one run of `graph`.
pub(super) fn of_run(graph: &Graph, facts: &Facts) -> usize {
    graph.all_nodes().map(|node| of_node(node, facts)).fold(0, usize::saturating_add)
}

fn of_node(node: &Node, facts: &Facts) -> usize {
    let elements_of = |name: &str| element_count(&facts.get(name).fixed_shape()?);

    let mut cost = PER_NODE;
    for output in node.writes() {
        cost = cost.saturating_add(elements_of(output).unwrap_or(ASSUMED_ELEMENTS));
    }
    if let Some(multiplications) = multiplications_per_output(node, facts) {
        cost = cost.saturating_mul(1 + multiplications / MULTIPLICATIONS_PER_UNIT);
        // Reading the weights can cost more than all else, if the batch is small.
        let weights = node.input(1).and_then(elements_of).unwrap_or(0);
        cost = cost.saturating_add(weights);
    }
    if node.standard_op() == "Loop"
        && let Some(iterations) = constant_iterations(node, facts)
    {
        let body_nodes: usize = node.subgraphs().map(|body| body.nodes.len()).sum();
        cost = cost.saturating_add(iterations.saturating_mul(PER_NODE * body_nodes));
    }
    cost
}

/// How many multiplications go into each output element. `None` if they are few, or not known.
fn multiplications_per_output(node: &Node, facts: &Facts) -> Option<usize> {
    let input_shape = |index: usize| facts.get(node.input(index)?).fixed_shape();
    match node.standard_op() {
        // The size of one filter.
        "Conv" | "ConvTranspose" => element_count(input_shape(1)?.get(1..)?),
        // The inner dimension.
        "Gemm" | "MatMul" => input_shape(0)?.last().copied(),
        "GRU" | "LSTM" | "RNN" | "Loop" | "Scan" => Some(ASSUMED_MULTIPLICATIONS),
        _ => None,
    }
}
