//! Making a run fail cleanly where a generated input would make it hang or crash the process.
//!
//! A run cannot be interrupted, and a generated input can keep a loop from ever ending. An integer
//! division by zero crashes the whole process in ONNX Runtime 1.23. A *guard* is an assertion against
//! those. ONNX has no operator for that, so a guard reshapes a tensor of one element to a computed
//! length. That length is 1 while all is well, and any other makes the run fail.

use sinnet_base::Result;

use crate::graph::{DataType, Graph, Model, Names, Node, Tensor};
use crate::infer::Facts;

/// A guarded loop fails when it starts one more iteration than this.
pub(super) const MAX_ITERATIONS: i64 = 10_000;
/// A loop whose count is a constant up to this is sure to end soon enough, and gets no guard.
const MAX_CONSTANT_ITERATIONS: usize = 100_000;
/// The length with which a loop's guard fails. Evaluators quote it in their message, which tells
/// that failure from others.
const LOOP_FAILURE_LENGTH: i64 = 987_654_321;
/// The length with which a divisor's guard fails. Any length but 1 would do.
const DIVISOR_FAILURE_LENGTH: i64 = 2;

/// Whether an evaluator's error message comes from a loop's guard.
pub(super) fn is_stopped_loop(message: &str) -> bool {
    message.contains(&LOOP_FAILURE_LENGTH.to_string())
}

/// The iteration count of a `Loop`, if it is a constant that is small enough to need no guard.
pub(super) fn constant_iterations(node: &Node, facts: &Facts) -> Option<usize> {
    let count = facts.get(node.input(0)?).constant.as_ref()?.item()? as usize;
    if count <= MAX_CONSTANT_ITERATIONS { Some(count) } else { None }
}

/// A copy of `model` with a guard on each loop and integer division that needs one. `None` if none does.
pub(super) fn with_guards(model: &Model) -> Result<Option<Model>> {
    let mut model = model.flattened()?;
    let facts = Facts::of(&model.graph, model.opset());
    let mut names = Names::make_unique(&mut model.graph);
    let has_guards = add_guards(&mut model.graph, &facts, &mut names);
    if has_guards { Ok(Some(model)) } else { Ok(None) }
}

/// Adds guards to `graph` and its subgraphs, and returns whether there were any to add.
fn add_guards(graph: &mut Graph, facts: &Facts, names: &mut Names) -> bool {
    let mut has_guards = false;
    for mut node in std::mem::take(&mut graph.nodes) {
        let may_not_end =
            node.standard_op() == "Loop" && constant_iterations(&node, facts).is_none();
        for subgraph in node.subgraphs_mut() {
            has_guards |= add_guards(subgraph, facts, names);
            if may_not_end {
                GuardBuilder { graph: subgraph, names }.guard_loop();
                has_guards = true;
            }
        }
        if may_divide_by_zero(&node, facts) {
            node.inputs[1] = GuardBuilder { graph, names }.guard_divisor(&node.inputs[1]);
            has_guards = true;
        }
        graph.nodes.push(node);
    }
    has_guards
}

fn may_divide_by_zero(node: &Node, facts: &Facts) -> bool {
    let ("Div" | "Mod", [dividend, divisor]) = (node.standard_op(), &node.inputs[..]) else {
        return false;
    };
    let data_type = facts.get(divisor).data_type.or(facts.get(dividend).data_type);
    data_type.is_some_and(DataType::is_integer) && facts.get(divisor).constant.is_none()
}

/// Adds nodes to the end of a graph. Each method returns the name of the value that it made.
struct GuardBuilder<'a> {
    graph: &'a mut Graph,
    names: &'a mut Names,
}

impl GuardBuilder<'_> {
    /// Guards the loop whose body this graph is.
    fn guard_loop(&mut self) {
        let Some(iteration) = self.graph.inputs.first().map(|input| input.name.clone()) else {
            return;
        };
        let Some(condition) = self.graph.outputs.first().map(|output| output.name.clone()) else {
            return;
        };
        let limit = self.constant(&[MAX_ITERATIONS]);
        // This integer quotient is 0 until the iteration reaches the limit.
        let is_past_limit = self.node("Div", &[&iteration, &limit]);
        let zero = self.assert_all_zero(&is_past_limit, LOOP_FAILURE_LENGTH);
        // The loop's condition is made to depend on the guard, so that no evaluator drops the guard.
        let no_axes = self.constant(&[]);
        let scalar = self.node("Reshape", &[&zero, &no_axes]);
        let is_true = self.node("Equal", &[&scalar, &scalar]);
        self.graph.outputs[0].name = self.node("And", &[&condition, &is_true]);
    }

    /// A copy of `divisor` that can be computed only if it holds no zero.
    fn guard_divisor(&mut self, divisor: &str) -> String {
        let is_nonzero = self.cast(divisor, DataType::BOOL);
        let is_zero = self.node("Not", &[&is_nonzero]);
        let zero = self.assert_all_zero(&is_zero, DIVISOR_FAILURE_LENGTH);
        // The copy depends on the guard, so that the guard runs before the division.
        let shape = self.node("Shape", &[divisor]);
        let same_shape = self.node("Add", &[&shape, &zero]);
        self.node("Reshape", &[divisor, &same_shape])
    }

    /// Computes the vector `[0]` if `faults` is all zeros. If not, the run fails, at a `Reshape` of
    /// that vector to `failure_length`.
    fn assert_all_zero(&mut self, faults: &str, failure_length: i64) -> String {
        let zero = self.constant(&[0]);
        let one = self.constant(&[1]);
        let step = self.constant(&[failure_length - 1]);
        let numbers = self.cast(faults, DataType::F32);
        let count = self.node("ReduceSum", &[&numbers]);
        let count = self.node("Reshape", &[&count, &one]);
        let has_fault = self.cast(&count, DataType::BOOL);
        let flag = self.cast(&has_fault, DataType::I64);
        // length = 1 + flag * (failure_length - 1)
        let excess = self.node("Mul", &[&flag, &step]);
        let length = self.node("Add", &[&excess, &one]);
        self.node("Reshape", &[&zero, &length])
    }

    fn constant(&mut self, values: &[i64]) -> String {
        let name = self.names.fresh("guard");
        self.graph.initializers.push(Tensor::vector(values).named(&name));
        name
    }

    fn cast(&mut self, input: &str, to: DataType) -> String {
        let name = self.names.fresh("guard");
        self.graph.nodes.push(Node::new("Cast", [input], [&name]).with("to", i64::from(to.0)));
        name
    }

    fn node(&mut self, op_type: &str, inputs: &[&str]) -> String {
        let name = self.names.fresh("guard");
        self.graph.nodes.push(Node::new(op_type, inputs.iter().copied(), [&name]));
        name
    }
}
