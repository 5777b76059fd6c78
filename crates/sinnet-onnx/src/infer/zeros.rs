//! Where the sign of a zero matters.
//!
//! `0.0` and `-0.0` are equal numbers, and a rewrite may well turn one into the other: `-0.0 + 0.0`
//! is `0.0`. But a few operators tell them apart, as `1 / -0.0` is `-inf`. Such a rewrite is right
//! only if its result never reaches one of those.

use std::collections::{HashMap, HashSet};

use super::operators::is_known;
use crate::graph::{DataType, Graph, Node, Tensor};

/// Operators that give the very same result for both zeros.
const SIGN_ERASERS: &str = "Abs ArgMax ArgMin Cos Cosh Equal Exp Greater GreaterOrEqual Hardmax \
    IsInf IsNaN Less LessOrEqual Log LogSoftmax NonZero ReduceL1 ReduceL2 ReduceSumSquare Shape \
    Sigmoid Size Softmax Softplus";

/// The values in which the sign of a zero cannot change the outputs. `graph` must be sorted.
pub(super) fn values_ignoring_zero_sign(graph: &Graph) -> HashSet<String> {
    let mut walk = Walk::default();
    for inner in graph.with_subgraphs() {
        walk.constants.extend(inner.initializers.iter().map(|tensor| (&tensor.name[..], tensor)));
        // An initializer that a caller can replace is no constant.
        for input in &inner.inputs {
            walk.constants.remove(&input.name[..]);
        }
    }
    walk.visit(graph);
    walk.unobserved
}

/// A walk from the outputs back to the inputs.
#[derive(Default)]
struct Walk<'a> {
    constants: HashMap<&'a str, &'a Tensor>,
    /// The values whose sign of zero reaches an operator that tells the two apart.
    observed: HashSet<&'a str>,
    /// The outputs of nodes none of whose outputs is observed.
    unobserved: HashSet<String>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, graph: &'a Graph) {
        for node in graph.nodes.iter().rev() {
            let is_observed = node.writes().any(|name| self.observed.contains(name));
            if !is_observed {
                self.unobserved.extend(node.writes().map(String::from));
            }
            for inner in node.subgraphs() {
                // What a loop's body returns may come back to any of its nodes.
                if is_observed || node.standard_op() != "If" {
                    self.observed.extend(inner.outputs.iter().map(|output| &output.name[..]));
                }
                self.visit(inner);
            }
            let passes_sign_on = is_observed && !self.erases_sign(node);
            for (index, name) in node.inputs.iter().enumerate() {
                if passes_sign_on || self.reads_sign(node, index) {
                    self.observed.insert(name);
                }
            }
        }
    }

    /// Whether the sign of a zero in this input may change more than the sign of a zero in the output.
    fn reads_sign(&self, node: &Node, index: usize) -> bool {
        match node.standard_op() {
            // The empty name is that of every operator that is not standard.
            "" | "BitCast" | "CastLike" | "Reciprocal" => true,
            // These inputs are divisors.
            "Div" | "QuantizeLinear" => index == 1,
            "QLinearConv" | "QLinearMatMul" => index == 6,
            "Pow" => index == 0 && !self.is_constant_where(node, 1, |exponent| exponent >= 0.0),
            "Cast" => node.int("to") == Some(DataType::STRING.0.into()),
            _ => node.subgraphs().next().is_some() || !is_known(node),
        }
    }

    /// Whether the node gives the very same result for both zeros.
    fn erases_sign(&self, node: &Node) -> bool {
        match node.standard_op() {
            "Add" | "Sub" => {
                (0..2).any(|index| self.is_constant_where(node, index, |term| term != 0.0))
            }
            op => SIGN_ERASERS.split(' ').any(|eraser| eraser == op),
        }
    }

    /// Whether an input is a constant, and `holds` accepts each of its elements.
    fn is_constant_where(&self, node: &Node, index: usize, holds: fn(f64) -> bool) -> bool {
        let constant = node.input(index).and_then(|name| self.constants.get(name));
        constant.is_some_and(|tensor| tensor.all_elements(holds))
    }
}
