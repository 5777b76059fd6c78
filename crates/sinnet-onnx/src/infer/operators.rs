//! Which operators Sinnet knows, and may therefore remove or merge.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::graph::Node;

/// The opsets whose operators Sinnet interprets. In older ones, broadcasting had other rules, and in
/// newer ones anything may have changed.
pub(crate) const KNOWN_OPSETS: RangeInclusive<i64> = 7..=29;

const STANDARD_OPERATORS: &str = "\
    Abs Acos Acosh Add AffineGrid And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool \
    BatchNormalization Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor \
    BlackmanWindow Cast CastLike CausalConvWithState Ceil Celu CenterCropPad Clip Col2Im \
    Compress Concat ConcatFromSequence Constant ConstantOfShape Conv ConvInteger ConvTranspose \
    Cos Cosh CumProd CumSum DFT DeformConv DepthToSpace DequantizeLinear DequantizePacked Det \
    Div Dropout DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand Expm1 EyeLike Flatten \
    Floor GRU Gather GatherElements GatherND GeGLU Gelu Gemm GlobalAveragePool GlobalLpPool \
    GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization GroupedMatMul \
    HammingWindow HannWindow HardSigmoid HardSwish Hardmax Identity If ImageDecoder \
    InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual \
    LinearAttention Log Log1p LogCumSumExp LogSoftmax Loop LpNormalization LpPool MatMul \
    MatMulInteger Max MaxPool MaxRoiPool MaxUnpool Mean MeanVarianceNormalization \
    MelWeightMatrix Min Mish Mod Mul Multinomial Neg NegativeLogLikelihoodLoss NonMaxSuppression \
    NonZero Not OneHot Optional OptionalGetElement OptionalHasElement Or PRelu Pack Pad Pow \
    QLinearConv QLinearMatMul QuantizeLinear RMSNormalization RNN RandomNormal RandomNormalLike \
    RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum \
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare \
    RegexFullMatch Relu Reshape Resize ReverseSequence RoiAlign RotaryEmbedding Round STFT Scan \
    Scatter ScatterElements ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty \
    SequenceErase SequenceInsert SequenceLength SequenceMap Shape Shrink Sigmoid Sign Sin Sinh \
    Size Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split \
    SplitToSequence Sqrt Squeeze StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish \
    Tan Tanh TensorScatter TfIdfVectorizer ThresholdedRelu Tile TopK Transpose Trilu Unique \
    Unpack Unsqueeze Upsample Where Xor";

/// Whether `node` and its subgraphs hold only known operators, which have no side effects.
pub(crate) fn is_known(node: &Node) -> bool {
    static NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| STANDARD_OPERATORS.split(' ').collect());
    let is_standard = NAMES.contains(node.standard_op()) || node.domain == "ai.onnx.ml";
    is_standard && node.subgraphs().flat_map(|graph| &graph.nodes).all(is_known)
}

/// Whether `node` draws random numbers, so that a second one just like it may make other values.
pub(crate) fn is_random(node: &Node) -> bool {
    match node.standard_op() {
        "Bernoulli" | "Dropout" | "Multinomial" => true,
        op if op.starts_with("Random") => true,
        _ => node.subgraphs().flat_map(|graph| &graph.nodes).any(is_random),
    }
}
