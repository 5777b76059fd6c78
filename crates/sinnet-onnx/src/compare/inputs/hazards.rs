//! Which edge cases are not safe to try.
//!
//! Evaluators run in this process, and many of ONNX Runtime's kernels crash or hang on inputs that
//! their authors did not think of: `InstanceNormalization` does on an empty tensor. So odd sizes go
//! only to operators that are known to take or refuse them.

use std::collections::HashMap;

use crate::graph::{Graph, Model, Node};
use crate::infer::Facts;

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

/// Operators that turn floats into places in memory, or into the length of a loop.
const NEED_FINITE_VALUES: [&str; 4] = ["DeformConv", "GridSample", "MaxRoiPool", "RoiAlign"];

/// For inputs of a model, by name, an operator that they reach and that an edge case may crash.
pub(super) struct Hazards {
    pub(super) if_empty: HashMap<String, String>,
    pub(super) at_unequal_sizes: HashMap<String, String>,
    pub(super) if_not_finite: HashMap<String, String>,
}

impl Hazards {
    /// `model` must be flattened.
    pub(super) fn of(model: &Model) -> Self {
        let facts = Facts::of(&model.graph, model.opset());
        let minds_sizes = |node: &Node| match node.standard_op() {
            // Their weights or lengths must not be odd themselves.
            "Conv" | "Split" => {
                node.input(1).is_some_and(|name| facts.get(name).constant.is_none())
            }
            op => !SAFE_AT_ANY_SIZE.split(' ').any(|safe| safe == op),
        };
        // Sizes can disagree only between two inputs.
        let minds_unequal_sizes = |node: &Node| {
            let reads = node.reads().into_iter();
            let variables = reads.filter(|name| facts.get(name).constant.is_none());
            minds_sizes(node) && variables.count() > 1
        };
        let minds_values = |node: &Node| NEED_FINITE_VALUES.contains(&node.standard_op());
        Self {
            if_empty: values_that_reach(&model.graph, &minds_sizes),
            at_unequal_sizes: values_that_reach(&model.graph, &minds_unequal_sizes),
            if_not_finite: values_that_reach(&model.graph, &minds_values),
        }
    }
}

/// Each value on which a node that `is_hazard` picks depends, with that node's operator.
fn values_that_reach(graph: &Graph, is_hazard: &dyn Fn(&Node) -> bool) -> HashMap<String, String> {
    let mut reached: HashMap<String, String> = HashMap::new();
    for node in graph.nodes.iter().rev() {
        let inner = node.subgraphs().flat_map(Graph::family).flat_map(|graph| &graph.nodes);
        let own = std::iter::once(node).chain(inner).find(|node| is_hazard(node));
        let later = || node.writes().find_map(|name| reached.get(name));
        if let Some(op_type) = own.map(|node| &node.op_type).or_else(later).cloned() {
            reached.extend(node.reads().into_iter().map(|name| (name.into(), op_type.clone())));
        }
    }
    reached
}

/// Whether a `Concat` gets inputs that do not fit together. If one of them is empty, ONNX Runtime does
/// not refuse them, and returns memory that it never wrote.
pub(super) fn joins_unfit_shapes(graph: &Graph, facts: &Facts) -> bool {
    let has_shape = |name: &String| facts.get(name).shape.is_some();
    let mut nodes = graph.family().into_iter().flat_map(|graph| &graph.nodes);
    nodes.any(|node| {
        node.standard_op() == "Concat"
            && node.inputs.iter().all(has_shape)
            && !node.outputs.iter().all(has_shape)
    })
}
