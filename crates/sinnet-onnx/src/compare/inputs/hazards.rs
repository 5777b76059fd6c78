//! Which edge cases are not safe to try.
//!
//! Evaluators run in this process, and many of ONNX Runtime's kernels crash or hang on inputs that
//! their authors did not think of: `InstanceNormalization` does on an empty tensor. So unusual sizes
//! go only to operators that are known to take or refuse them.

use std::collections::HashMap;

use crate::graph::{Graph, Model, Node};
use crate::infer::Facts;

/// The operators that either run or fail cleanly at any size, separated by spaces.
const SAFE_AT_ANY_SIZE: &str = "\
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization \
    Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip \
    Compress Concat ConcatFromSequence Constant ConstantOfShape Cos Cosh CumSum DequantizeLinear \
    Div Dropout Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements Gelu Gemm \
    GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Identity If IsInf \
    IsNaN LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop MatMul Max MaxPool Mean \
    Min Mish Mod Mul Neg NonZero Not Or PRelu Pad Pow QuantizeLinear RandomNormalLike \
    RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax \
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Round ScatterElements \
    ScatterND Selu SequenceAt SequenceConstruct Shape Sigmoid Sign Sin Sinh Size Slice Softmax \
    Softplus Softsign Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Trilu Unsqueeze Where Xor";

/// Operators that turn floats into memory addresses, or into the length of a loop.
const NEED_FINITE_VALUES: [&str; 4] = ["DeformConv", "GridSample", "MaxRoiPool", "RoiAlign"];

/// A property of a value that can crash an operator.
#[derive(Clone, Copy)]
pub(super) enum Hazard {
    /// It has an axis of size 0.
    Empty,
    /// An axis differs in size from another of the same name.
    UnequalSizes,
    /// It holds NaN or an infinity.
    NotFinite,
}

/// For each [`Hazard`], a map from a value's name to an operator that depends on it and may crash.
pub(super) struct Hazards {
    empty: HashMap<String, String>,
    unequal_sizes: HashMap<String, String>,
    not_finite: HashMap<String, String>,
}

impl Hazards {
    /// `model` must be flattened.
    pub(super) fn of(model: &Model) -> Self {
        let graph = &model.graph;
        let facts = Facts::of(graph, model.opset());
        Self {
            empty: values_feeding(graph, |node| may_crash_at_unusual_sizes(node, &facts)),
            unequal_sizes: values_feeding(graph, |node| may_crash_at_unequal_sizes(node, &facts)),
            not_finite: values_feeding(graph, |node| {
                NEED_FINITE_VALUES.contains(&node.standard_op())
            }),
        }
    }

    /// An operator that may crash if the value of this name has `hazard`.
    pub(super) fn endangered_operator(&self, name: &str, hazard: Hazard) -> Option<&String> {
        match hazard {
            Hazard::Empty => self.empty.get(name),
            Hazard::UnequalSizes => self.unequal_sizes.get(name),
            Hazard::NotFinite => self.not_finite.get(name),
        }
    }
}

fn may_crash_at_unusual_sizes(node: &Node, facts: &Facts) -> bool {
    match node.standard_op() {
        // These are safe as long as their weights or lengths are constants.
        "Conv" | "Split" => node.input(1).is_some_and(|name| !facts.get(name).is_fixed()),
        op => !SAFE_AT_ANY_SIZE.split(' ').any(|safe| safe == op),
    }
}

fn may_crash_at_unequal_sizes(node: &Node, facts: &Facts) -> bool {
    // Sizes can disagree only between two inputs that are not constants.
    let variables = node.reads().into_iter().filter(|name| !facts.get(name).is_fixed());
    may_crash_at_unusual_sizes(node, facts) && variables.count() > 1
}

/// Maps each value that a fragile node depends on, directly or not, to that node's operator.
fn values_feeding(graph: &Graph, is_fragile: impl Fn(&Node) -> bool) -> HashMap<String, String> {
    let mut operator_by_value: HashMap<String, String> = HashMap::new();
    // Going backwards, all readers of a value are seen before the node that computes it.
    for node in graph.nodes.iter().rev() {
        let inner_nodes = node.subgraphs().flat_map(Graph::all_nodes);
        let fragile_node = std::iter::once(node).chain(inner_nodes).find(|node| is_fragile(node));
        let operator = match fragile_node {
            Some(fragile_node) => Some(fragile_node.op_type.clone()),
            None => node.writes().find_map(|name| operator_by_value.get(name)).cloned(),
        };
        if let Some(operator) = operator {
            for name in node.reads() {
                operator_by_value.insert(name.into(), operator.clone());
            }
        }
    }
    operator_by_value
}

/// Whether a `Concat` gets inputs whose shapes do not fit together. If one of them is empty, ONNX
/// Runtime does not refuse them, and returns memory that it never wrote.
pub(super) fn has_mismatched_concat(graph: &Graph, facts: &Facts) -> bool {
    let has_shape = |name: &String| facts.get(name).shape.is_some();
    // Inference finds the output's shape whenever the inputs' shapes are known and fit.
    graph.all_nodes().any(|node| {
        node.standard_op() == "Concat"
            && node.inputs.iter().all(has_shape)
            && !node.outputs.iter().all(has_shape)
    })
}
