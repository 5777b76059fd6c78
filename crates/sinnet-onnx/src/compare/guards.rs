//! Making a run fail where a generated input would make it hang or end the process.
//!
//! A run cannot be interrupted, and a generated input can keep a loop from ever ending. An integer
//! division by zero ends the whole process in ONNX Runtime 1.23. ONNX has no assertion, so each guard
//! is a `Reshape` of one element, whose target is 1 only while all is well.

use sinnet_base::Result;

use crate::graph::{DataType, Graph, Model, Names, Node, Tensor};
use crate::infer::Facts;

/// A guarded loop fails when it starts one more iteration than this.
pub(super) const MOST_ITERATIONS: i64 = 10_000;
/// A loop whose count is a constant up to this is sure to end soon enough, and gets no guard.
const MOST_CONSTANT_ITERATIONS: usize = 100_000;
/// The target with which a loop's guard fails. Evaluators quote it, which tells that failure from others.
const LOOP_ALARM: i64 = 987_654_321;

/// Whether an evaluator's error comes from a loop's guard.
pub(super) fn is_cut_loop(error: &str) -> bool {
    error.contains(&LOOP_ALARM.to_string())
}

/// The count of a `Loop` that needs no guard.
pub(super) fn constant_iterations(node: &Node, facts: &Facts) -> Option<usize> {
    let count = facts.get(node.input(0)?).constant.as_ref()?.item()?;
    Some(count as usize).filter(|&count| count <= MOST_CONSTANT_ITERATIONS)
}

/// `model` with a guard on each loop and integer division that needs one, if any does.
pub(super) fn guarded(model: &Model) -> Result<Option<Model>> {
    let mut model = model.flattened()?;
    let facts = Facts::of(&model.graph, model.opset());
    let mut names = Names::make_unique(&mut model.graph);
    let has_guards = add_guards(&mut model.graph, &facts, &mut names);
    Ok(has_guards.then_some(model))
}

/// Returns whether it added any.
fn add_guards(graph: &mut Graph, facts: &Facts, names: &mut Names) -> bool {
    let mut has_guards = false;
    for mut node in std::mem::take(&mut graph.nodes) {
        let may_not_end =
            node.standard_op() == "Loop" && constant_iterations(&node, facts).is_none();
        for inner in node.subgraphs_mut() {
            has_guards |= add_guards(inner, facts, names);
            if may_not_end {
                Writer { graph: inner, names }.guard_loop();
                has_guards = true;
            }
        }
        if may_divide_by_zero(&node, facts) {
            node.inputs[1] = Writer { graph, names }.guard_divisor(&node.inputs[1]);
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
struct Writer<'a> {
    graph: &'a mut Graph,
    names: &'a mut Names,
}

impl Writer<'_> {
    /// Guards the loop whose body this graph is.
    fn guard_loop(&mut self) {
        let Some(iteration) = self.graph.inputs.first().map(|input| input.name.clone()) else {
            return;
        };
        let Some(condition) = self.graph.outputs.first().map(|output| output.name.clone()) else {
            return;
        };
        let limit = self.constant(&[MOST_ITERATIONS]);
        let limits_passed = self.node("Div", &[&iteration, &limit]);
        let zero = self.zero_unless(&limits_passed, LOOP_ALARM);
        // The condition depends on the guard, so that no evaluator drops it.
        let no_axes = self.constant(&[]);
        let scalar = self.node("Reshape", &[&zero, &no_axes]);
        let is_true = self.node("Equal", &[&scalar, &scalar]);
        self.graph.outputs[0].name = self.node("And", &[&condition, &is_true]);
    }

    /// A copy of `divisor` that can be made only if it holds no zero.
    fn guard_divisor(&mut self, divisor: &str) -> String {
        let is_nonzero = self.cast(divisor, DataType::BOOL);
        let is_zero = self.node("Not", &[&is_nonzero]);
        let zero = self.zero_unless(&is_zero, 2);
        let shape = self.node("Shape", &[divisor]);
        let same_shape = self.node("Add", &[&shape, &zero]);
        self.node("Reshape", &[divisor, &same_shape])
    }

    /// The vector `[0]`. The run fails with the target `alarm` unless `faults` is all zeros.
    fn zero_unless(&mut self, faults: &str, alarm: i64) -> String {
        let [zero, one, step] = [0, 1, alarm - 1].map(|value| self.constant(&[value]));
        let numbers = self.cast(faults, DataType::F32);
        let count = self.node("ReduceSum", &[&numbers]);
        let count = self.node("Reshape", &[&count, &one]);
        let has_fault = self.cast(&count, DataType::BOOL);
        let flag = self.cast(&has_fault, DataType::I64);
        let excess = self.node("Mul", &[&flag, &step]);
        let target = self.node("Add", &[&excess, &one]);
        self.node("Reshape", &[&zero, &target])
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
