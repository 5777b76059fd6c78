//! The type and shape of each operator's outputs.

use super::call::Call;
use super::facts::Fact;
use super::size::{Size, broadcast};
use super::{layout, windows};
use crate::graph::{DataType, MAX_RANK};

/// The facts of a node's outputs, in order. Those at the end of which nothing is known may be missing.
pub(super) fn infer(call: Call) -> Vec<Fact> {
    let input = call.input(0);
    match call.op() {
        "Split" => layout::split(call),
        "If" => merge_branches(call).unwrap_or_default(),
        "TopK" => {
            let shape = top_k(call);
            vec![Fact::new(input.data_type, shape.clone()), Fact::new(Some(DataType::I64), shape)]
        }
        "DynamicQuantizeLinear" => {
            let quantized = Fact::new(Some(DataType::U8), input.shape.clone());
            let scale = Fact::new(Some(DataType::F32), Some(Vec::new()));
            let zero_point = Fact::new(Some(DataType::U8), Some(Vec::new()));
            vec![quantized, scale, zero_point]
        }
        _ => {
            let output = output_of_same_type(call).or_else(|| output_of_other_type(call));
            output.into_iter().collect()
        }
    }
}

/// The first output, if the operator is one that gives it the type of its first input.
fn output_of_same_type(call: Call) -> Option<Fact> {
    let input = call.input(0);
    let shape = match call.op() {
        op if keeps_shape(op) => input.shape.clone(),
        "Add" | "And" | "BitShift" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" | "Div" | "Max"
        | "Mean" | "Min" | "Mod" | "Mul" | "Or" | "PRelu" | "Pow" | "Sub" | "Sum" | "Xor" => {
            broadcast_inputs(call)
        }
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax"
        | "ReduceMean" | "ReduceMin" | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => {
            call.reduced_axes().and_then(|axes| reduce(call, &axes))
        }
        "MatMul" => matmul(call),
        "Gemm" => gemm(call),
        "Conv" => windows::convolution(call),
        "AveragePool" | "LpPool" | "MaxPool" => windows::pool(call),
        "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => windows::global_pool(call),
        "ConvTranspose" | "Resize" | "Upsample" => layout::same_rank(call),
        "Reshape" => layout::reshape(call),
        "Flatten" => layout::flatten(call),
        "Squeeze" => call.squeezed_axes().and_then(|axes| layout::without_axes(call, &axes)),
        "Unsqueeze" => layout::unsqueeze(call),
        "Transpose" => layout::transpose(call),
        "Concat" => layout::concat(call),
        "Slice" => layout::slice(call),
        "Gather" => layout::gather(call),
        "GatherElements" => call.input(1).shape.clone(),
        "Expand" => layout::expand(call),
        "Tile" => layout::tile(call),
        "Pad" => layout::pad(call),
        "Range" => Some(vec![range_length(call).unwrap_or_else(|| call.unknown_size(0))]),
        // Of these, only the type is inferred.
        "Einsum" | "GatherND" | "DepthToSpace" | "SpaceToDepth" | "GRU" | "LSTM" | "RNN" => None,
        _ => return None,
    };
    Some(Fact::new(input.data_type, shape))
}

/// The first output, if the operator is one whose type does not follow its first input.
fn output_of_other_type(call: Call) -> Option<Fact> {
    let node = call.node;
    let type_of = |index| call.input(index).data_type;
    let same_shape = || call.input(0).shape.clone();
    Some(match call.op() {
        "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" => {
            Fact::new(Some(DataType::BOOL), broadcast_inputs(call))
        }
        "IsInf" | "IsNaN" => Fact::new(Some(DataType::BOOL), same_shape()),
        "Where" => Fact::new(type_of(1).or(type_of(2)), broadcast_inputs(call)),
        "Cast" => Fact::new(call.type_attribute("to"), same_shape()),
        "CastLike" | "RMSNormalization" => Fact::new(type_of(1), same_shape()),
        "QuantizeLinear" => Fact::new(type_of(2), same_shape()),
        "DequantizeLinear" if !node.flag("output_dtype") => Fact::new(type_of(1), same_shape()),
        "Shape" => {
            let length = match returned_sizes(call) {
                Some(sizes) => Size::from(sizes.len() as i64),
                None => call.unknown_size(0),
            };
            Fact::new(Some(DataType::I64), Some(vec![length]))
        }
        "Size" => Fact::new(Some(DataType::I64), Some(Vec::new())),
        "NonZero" => Fact::new(Some(DataType::I64), non_zero(call)),
        "ConstantOfShape" => {
            let data_type = node.tensor("value").map_or(DataType::F32, |value| value.data_type());
            Fact::new(Some(data_type), layout::shape_from_input(call, 0))
        }
        "ArgMax" | "ArgMin" => {
            let shape = call.axis(0).and_then(|axis| reduce(call, &[axis]));
            Fact::new(Some(DataType::I64), shape)
        }
        "MatMulInteger" => Fact::new(Some(DataType::I32), matmul(call)),
        "ConvInteger" => Fact::new(Some(DataType::I32), windows::convolution(call)),
        _ => return None,
    })
}

/// Whether the operator's first output has the type and the shape of its first input.
#[rustfmt::skip]
fn keeps_shape(op: &str) -> bool {
    matches!(
        op,
        "Abs" | "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "BatchNormalization"
        | "BitwiseNot" | "Ceil" | "Celu" | "Clip" | "Cos" | "Cosh" | "CumProd" | "CumSum"
        | "Dropout" | "Elu" | "Erf" | "Exp" | "Expm1" | "Floor" | "Gelu" | "GroupNormalization"
        | "HardSigmoid" | "HardSwish" | "Hardmax" | "Identity" | "InstanceNormalization" | "LRN"
        | "LayerNormalization" | "LeakyRelu" | "Log" | "Log1p" | "LogSoftmax" | "LpNormalization"
        | "MeanVarianceNormalization" | "Mish" | "Neg" | "Not" | "Reciprocal" | "Relu"
        | "ReverseSequence" | "RotaryEmbedding" | "Round" | "Scatter" | "ScatterElements"
        | "ScatterND" | "Selu" | "Shrink" | "Sigmoid" | "Sign" | "Sin" | "Sinh" | "Softmax"
        | "Softplus" | "Softsign" | "Sqrt" | "Swish" | "Tan" | "Tanh" | "ThresholdedRelu" | "Trilu"
    )
}

/// The sizes that a `Shape` node returns: those of its input's axes from `start` up to `end`.
pub(super) fn returned_sizes<'a>(call: Call<'a>) -> Option<&'a [Size]> {
    let shape = call.shape(0)?;
    let rank = shape.len() as i64;
    let resolve = |axis: i64| {
        let from_start = if axis < 0 { axis + rank } else { axis };
        from_start.clamp(0, rank) as usize
    };
    let start = resolve(call.node.int("start").unwrap_or(0));
    let end = resolve(call.node.int("end").unwrap_or(rank));
    Some(&shape[start..end.max(start)])
}

fn broadcast_inputs(call: Call) -> Option<Vec<Size>> {
    let mut shape = Vec::new();
    for input in call.inputs() {
        shape = broadcast(&shape, input.shape.as_ref()?)?;
    }
    Some(shape)
}

fn matmul(call: Call) -> Option<Vec<Size>> {
    // As in numpy, a vector on the left has no axis of rows, and one on the right none of columns.
    let (left_batch, rows) = match call.shape(0)? {
        [] => return None,
        [_inner] => (&[][..], None),
        [batch @ .., rows, _inner] => (batch, Some(rows)),
    };
    let (right_batch, columns) = match call.shape(1)? {
        [] => return None,
        [_inner] => (&[][..], None),
        [batch @ .., _inner, columns] => (batch, Some(columns)),
    };
    let mut shape = broadcast(left_batch, right_batch)?;
    shape.extend(rows.cloned());
    shape.extend(columns.cloned());
    Some(shape)
}

fn gemm(call: Call) -> Option<Vec<Size>> {
    let [a_rows, a_columns] = call.shape(0)? else { return None };
    let [b_rows, b_columns] = call.shape(1)? else { return None };
    let rows = if call.node.flag("transA") { a_columns } else { a_rows };
    let columns = if call.node.flag("transB") { b_rows } else { b_columns };
    Some(vec![rows.clone(), columns.clone()])
}

fn reduce(call: Call, axes: &[usize]) -> Option<Vec<Size>> {
    if call.node.int("keepdims") == Some(0) {
        return layout::without_axes(call, axes);
    }
    let mut shape = call.shape(0)?.to_vec();
    for &axis in axes {
        shape[axis] = 1.into();
    }
    Some(shape)
}

fn non_zero(call: Call) -> Option<Vec<Size>> {
    match call.input(0).rank()? {
        0 => None,
        rank => Some(vec![Size::from(rank as i64), call.unknown_size(1)]),
    }
}

fn top_k(call: Call) -> Option<Vec<Size>> {
    let mut shape = call.shape(0)?.to_vec();
    let axis = call.axis(-1)?;
    let k = match call.node.int("k") {
        Some(k) => Some(Size::from(k)),
        None => call.input_sizes(1).and_then(|mut items| items.pop()).flatten(),
    };
    shape[axis] = k.unwrap_or_else(|| call.unknown_size(axis));
    Some(shape)
}

fn range_length(call: Call) -> Option<Size> {
    // `Range(0, n, 1)` has `n` elements, even if `n` is symbolic.
    let symbolic = |index| call.input(index).contents.as_ref()?.first()?.as_ref();
    if let (Some(start), Some(limit), Some(step)) = (symbolic(0), symbolic(1), symbolic(2))
        && start.is(0)
        && step.is(1)
        && !limit.may_be_negative()
    {
        return Some(limit.clone());
    }
    // With fractions or large numbers, the count depends on the precision in which a runtime divides.
    let small_integer = |index| {
        let value = call.constant(index)?.item()?;
        if value.fract() == 0.0 && value.abs() < 1e7 { Some(value) } else { None }
    };
    let start = small_integer(0)?;
    let limit = small_integer(1)?;
    let step = small_integer(2)?;
    if step == 0.0 {
        return None;
    }
    let length = ((limit - start) / step).ceil().max(0.0);
    Some(Size::from(length as i64))
}

/// For each output of an `If`, what its two branches agree on.
fn merge_branches(call: Call) -> Option<Vec<Fact>> {
    let then_outputs = &call.node.graph("then_branch")?.outputs;
    let else_outputs = &call.node.graph("else_branch")?.outputs;
    let mut merged = Vec::new();
    for (name, (a, b)) in call.node.outputs.iter().zip(then_outputs.iter().zip(else_outputs)) {
        let a = call.facts.get(&a.name);
        let b = call.facts.get(&b.name);
        let data_type = if a.data_type == b.data_type { a.data_type } else { None };
        merged.push(Fact::new(data_type, common_shape(name, a, b)));
    }
    Some(merged)
}

/// The shape of the value `name`, which is either `a` or `b`.
fn common_shape(name: &str, a: &Fact, b: &Fact) -> Option<Vec<Size>> {
    let a = a.shape.as_ref()?;
    let b = b.shape.as_ref()?;
    if a.len() != b.len() {
        return None;
    }
    let mut shape = Vec::new();
    for axis in 0..a.len().min(MAX_RANK) {
        shape.push(if a[axis] == b[axis] { a[axis].clone() } else { Size::symbol((name, axis)) });
    }
    Some(shape)
}
