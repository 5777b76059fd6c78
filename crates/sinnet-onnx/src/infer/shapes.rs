//! The type and shape of each operator's outputs.

use super::{Call, Fact, Size, broadcast, windows};
use crate::graph::{DataType, MAX_RANK};

type Shape = Option<Vec<Size>>;

fn fact(data_type: Option<DataType>, shape: Shape) -> Fact {
    Fact { data_type, shape, ..Fact::default() }
}

/// As many of the outputs as can be told.
pub(super) fn infer(call: &Call) -> Vec<Fact> {
    let (call, node, first) = (*call, call.node, call.input(0));
    let same_shape = || first.shape.clone();
    let typed = |data_type, shape| vec![fact(Some(data_type), shape)];
    let shape = match call.op() {
        "Abs"
        | "Acos"
        | "Acosh"
        | "Asin"
        | "Asinh"
        | "Atan"
        | "Atanh"
        | "BatchNormalization"
        | "BitwiseNot"
        | "Ceil"
        | "Celu"
        | "Clip"
        | "Cos"
        | "Cosh"
        | "CumProd"
        | "CumSum"
        | "Dropout"
        | "Elu"
        | "Erf"
        | "Exp"
        | "Expm1"
        | "Floor"
        | "Gelu"
        | "GroupNormalization"
        | "HardSigmoid"
        | "HardSwish"
        | "Hardmax"
        | "Identity"
        | "InstanceNormalization"
        | "LRN"
        | "LayerNormalization"
        | "LeakyRelu"
        | "Log"
        | "Log1p"
        | "LogSoftmax"
        | "LpNormalization"
        | "MeanVarianceNormalization"
        | "Mish"
        | "Neg"
        | "Not"
        | "Reciprocal"
        | "Relu"
        | "ReverseSequence"
        | "RotaryEmbedding"
        | "Round"
        | "Scatter"
        | "ScatterElements"
        | "ScatterND"
        | "Selu"
        | "Shrink"
        | "Sigmoid"
        | "Sign"
        | "Sin"
        | "Sinh"
        | "Softmax"
        | "Softplus"
        | "Softsign"
        | "Sqrt"
        | "Swish"
        | "Tan"
        | "Tanh"
        | "ThresholdedRelu"
        | "Trilu" => same_shape(),
        "Add" | "And" | "BitShift" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" | "Div" | "Max"
        | "Mean" | "Min" | "Mod" | "Mul" | "Or" | "PRelu" | "Pow" | "Sub" | "Sum" | "Xor" => {
            broadcast_all(call)
        }
        "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" => {
            return typed(DataType::BOOL, broadcast_all(call));
        }
        "IsInf" | "IsNaN" => return typed(DataType::BOOL, same_shape()),
        "Where" => {
            return vec![fact(
                call.input(1).data_type.or(call.input(2).data_type),
                broadcast_all(call),
            )];
        }
        "Cast" => return vec![fact(call.type_attribute("to"), same_shape())],
        "CastLike" | "RMSNormalization" => {
            return vec![fact(call.input(1).data_type, same_shape())];
        }
        "QuantizeLinear" => return vec![fact(call.input(2).data_type, same_shape())],
        "DequantizeLinear" if !node.flag("output_dtype") => {
            return vec![fact(call.input(1).data_type, same_shape())];
        }
        "DynamicQuantizeLinear" => {
            let scalars = [DataType::F32, DataType::U8].map(|ty| typed(ty, Some(Vec::new())));
            return [typed(DataType::U8, same_shape()), scalars.concat()].concat();
        }
        "Shape" => {
            return typed(
                DataType::I64,
                Some(vec![
                    measured(call).map_or(call.fresh(0), |sizes| (sizes.len() as i64).into()),
                ]),
            );
        }
        "Size" => return typed(DataType::I64, Some(Vec::new())),
        "NonZero" => {
            return typed(
                DataType::I64,
                first
                    .rank()
                    .filter(|&rank| rank > 0)
                    .map(|rank| vec![(rank as i64).into(), call.fresh(1)]),
            );
        }
        "ConstantOfShape" => {
            return typed(
                node.tensor("value").map_or(DataType::F32, |value| value.data_type()),
                listed(call, 0),
            );
        }
        "ArgMax" | "ArgMin" => {
            return typed(DataType::I64, call.axis(0).and_then(|axis| reduce(call, &[axis])));
        }
        "MatMulInteger" => return typed(DataType::I32, matmul(call)),
        "ConvInteger" => return typed(DataType::I32, windows::convolution(call)),
        "Split" => return split(call),
        "TopK" => {
            return [first.data_type, Some(DataType::I64)].map(|ty| fact(ty, top(call))).into();
        }
        "If" => return branches(call).unwrap_or_default(),
        "MatMul" => matmul(call),
        "Gemm" => gemm(call),
        "Conv" => windows::convolution(call),
        "AveragePool" | "LpPool" | "MaxPool" => windows::pool(call),
        "ConvTranspose" | "Resize" | "Upsample" => {
            first.rank().map(|rank| (0..rank).map(|axis| call.fresh(axis)).collect())
        }
        "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => same_shape().map(|shape| {
            (0..).zip(shape).map(|(axis, size)| if axis < 2 { size } else { 1.into() }).collect()
        }),
        "Reshape" => reshape(call),
        "Flatten" => flatten(call),
        "Squeeze" => call.squeezed_axes().and_then(|axes| squeeze(call, &axes)),
        "Unsqueeze" => unsqueeze(call),
        "Transpose" => call.permutation().and_then(|order| {
            order.iter().map(|&axis| Some(call.shape(0)?[axis].clone())).collect()
        }),
        "Concat" => concat(call),
        "Slice" => slice(call),
        "Gather" => gather(call),
        "GatherElements" => call.input(1).shape.clone(),
        "Expand" => listed(call, 1).and_then(|target| broadcast(call.shape(0)?, &target)),
        "Tile" => listed(call, 1).and_then(|repeats| {
            let shape = call.shape(0).filter(|shape| shape.len() == repeats.len())?;
            shape.iter().zip(&repeats).map(|(size, times)| size.times(times)).collect()
        }),
        "Pad" => pad(call),
        "Range" => Some(vec![range_length(call).unwrap_or(call.fresh(0))]),
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax"
        | "ReduceMean" | "ReduceMin" | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => {
            call.reduced_axes().and_then(|axes| reduce(call, &axes))
        }
        "Einsum" | "GatherND" | "DepthToSpace" | "SpaceToDepth" | "GRU" | "LSTM" | "RNN" => None,
        _ => return Vec::new(),
    };
    vec![fact(first.data_type, shape)]
}

/// The sizes that a `Shape` node returns.
pub(super) fn measured<'a>(call: Call<'a>) -> Option<&'a [Size]> {
    let (shape, node) = (call.shape(0)?, call.node);
    let rank = shape.len() as i64;
    let [start, end] = [node.int("start").unwrap_or(0), node.int("end").unwrap_or(rank)]
        .map(|at| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize);
    Some(&shape[start..end.max(start)])
}

/// An input that is a shape.
fn listed(call: Call, index: usize) -> Shape {
    let sizes = call.sizes("", index)?.into_iter().enumerate();
    Some(
        sizes
            .map(|(axis, size)| {
                size.unwrap_or_else(|| Size::symbol((&call.node.inputs[index], "item", axis)))
            })
            .collect(),
    )
}

fn broadcast_all(call: Call) -> Shape {
    call.inputs().try_fold(Vec::new(), |shape, input| broadcast(&shape, input.shape.as_ref()?))
}

fn matmul(call: Call) -> Shape {
    let (a, b) = (call.shape(0)?, call.shape(1)?);
    let (a_batch, rows) = a.split_last()?.1.split_at(a.len().saturating_sub(2));
    let (b_batch, matrix) = b.split_at(b.len().saturating_sub(2));
    Some([&broadcast(a_batch, b_batch)?, rows, matrix.get(1..)?].concat())
}

fn gemm(call: Call) -> Shape {
    let (a @ [_, _], b @ [_, _]) = (call.shape(0)?, call.shape(1)?) else { return None };
    let [rows, inner] = ["transA", "transB"].map(|name| usize::from(call.node.flag(name)));
    Some(vec![a[rows].clone(), b[1 - inner].clone()])
}

fn reshape(call: Call) -> Shape {
    let target = call.sizes("shape", 1)?;
    let mut shape: Vec<Option<Size>> = Vec::new();
    for (axis, item) in target.iter().enumerate() {
        shape.push(item.as_ref().and_then(|item| requested_size(call, axis, item)));
    }
    // The number of elements settles one open axis, unless the other axes leave none.
    let open: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis].is_none()).collect();
    if let [axis] = open[..]
        && let Some(total) = call.shape(0).and_then(Size::product)
        && let Some(others) = Size::product(shape.iter().flatten())
    {
        // With `allowzero`, ONNX Runtime makes up a size for -1 instead.
        let fails_if_others_are_empty =
            target[axis].as_ref().is_some_and(|item| item.is(-1)) && !call.node.flag("allowzero");
        if others.fixed().is_some() || fails_if_others_are_empty {
            shape[axis] = total.over(&others);
        }
    }
    let sizes = shape.into_iter().enumerate();
    Some(sizes.map(|(axis, size)| size.unwrap_or_else(|| call.fresh(axis))).collect())
}

/// The size that one item of a `Reshape`'s target gives its axis, if that item alone settles it.
fn requested_size(call: Call, axis: usize, item: &Size) -> Option<Size> {
    if item.may_be_negative() {
        return None;
    }
    if call.node.flag("allowzero") || item.fixed().is_some_and(|size| size > 0) {
        return Some(item.clone());
    }
    // A 0 copies the input's size, and so does a computed size that turns out to be 0.
    match call.shape(0)?.get(axis) {
        Some(copied) if item.is(0) => Some(copied.clone()),
        Some(copied) if !copied.is_zero_with(item) => None,
        // The copy is 0 too, or there is nothing to copy and the run fails.
        _ => Some(item.clone()),
    }
}

fn flatten(call: Call) -> Shape {
    let Some(shape) = call.shape(0) else { return Some(vec![call.fresh(0), call.fresh(1)]) };
    let at = call.node.int("axis").unwrap_or(1);
    let (front, back) =
        shape.split_at_checked(usize::try_from(at).ok().or(super::axis(at, shape.len()))?)?;
    Some(vec![Size::product(front)?, Size::product(back)?])
}

fn squeeze(call: Call, axes: &[usize]) -> Shape {
    let kept = call.shape(0)?.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
    Some(kept.map(|(_, size)| size.clone()).collect())
}

fn unsqueeze(call: Call) -> Shape {
    let (axes, shape) = (call.new_axes()?, call.shape(0)?);
    let mut old = shape.iter().cloned();
    (0..shape.len() + axes.len())
        .map(|axis| if axes.contains(&axis) { Some(1.into()) } else { old.next() })
        .collect()
}

fn reduce(call: Call, axes: &[usize]) -> Shape {
    if call.node.int("keepdims") == Some(0) {
        return squeeze(call, axes);
    }
    let mut shape = call.shape(0)?.to_vec();
    axes.iter().for_each(|&axis| shape[axis] = 1.into());
    Some(shape)
}

fn concat(call: Call) -> Shape {
    let joined = call.axis(0)?;
    let shapes: Vec<&[Size]> =
        call.inputs().map(|input| input.shape.as_deref()).collect::<Option<_>>()?;
    let first = shapes[0];
    if shapes.iter().any(|shape| shape.len() != first.len()) {
        return None;
    }
    let mut result = Vec::new();
    for axis in 0..first.len() {
        let mut sizes = shapes.iter().map(|shape| &shape[axis]);
        if axis == joined {
            result.push(sizes.try_fold(Size::from(0), |sum, size| sum.plus(size))?);
        } else if sizes.all(|size| *size == first[axis]) {
            result.push(first[axis].clone());
        } else if shapes.iter().all(|shape| shape[axis].fixed().is_some()) {
            return None;
        } else {
            // ONNX Runtime lets an empty input have any sizes, so one input says nothing of the others.
            result.push(call.fresh(axis));
        }
    }
    Some(result)
}

fn slice(call: Call) -> Shape {
    let mut shape = call.shape(0)?.to_vec();
    let Some(spans) = call.spans() else {
        return Some((0..shape.len()).map(|axis| call.fresh(axis)).collect());
    };
    for span in spans {
        let size = &mut shape[span.axis];
        if !span.is_whole(size) {
            let taken = size.fixed().and_then(|size| span.within(size));
            *size = taken.map_or_else(|| call.fresh(span.axis), |(_, count)| count.into());
        }
    }
    Some(shape)
}

fn gather(call: Call) -> Shape {
    let (shape, axis) = (call.shape(0)?, call.axis(0)?);
    Some([&shape[..axis], call.shape(1)?, &shape[axis + 1..]].concat())
}

fn pad(call: Call) -> Shape {
    let pads = call.pads();
    let padded = |axis: usize, size: &Size| {
        let [before, after] = pads.as_ref()?[axis];
        size.plus(&before.checked_add(after)?.into())
    };
    Some(
        call.shape(0)?
            .iter()
            .enumerate()
            .map(|(axis, size)| padded(axis, size).unwrap_or(call.fresh(axis)))
            .collect(),
    )
}

fn range_length(call: Call) -> Option<Size> {
    let item = |index| call.input(index).contents.as_ref()?.first()?.clone();
    if let (Some(start), Some(limit), Some(step)) = (item(0), item(1), item(2))
        && start.is(0)
        && step.is(1)
        && !limit.may_be_negative()
    {
        return Some(limit);
    }
    // With fractions the count depends on the precision in which a runtime divides.
    let whole = |index| call.constant(index)?.item().filter(|x| x.fract() == 0.0 && x.abs() < 1e7);
    let (start, limit, step) = (whole(0)?, whole(1)?, whole(2).filter(|&step| step != 0.0)?);
    Some((((limit - start) / step).ceil().max(0.0) as i64).into())
}

fn split(call: Call) -> Vec<Fact> {
    let sizes = call.split_sizes();
    let part = |(at, name): (usize, &String)| {
        let shape = call.axis(0).zip(call.input(0).shape.clone()).map(|(axis, mut shape)| {
            shape[axis] =
                sizes.as_ref().map_or_else(|| Size::symbol((name, axis)), |sizes| sizes[at].into());
            shape
        });
        fact(call.input(0).data_type, shape)
    };
    call.node.outputs.iter().enumerate().map(part).collect()
}

fn top(call: Call) -> Shape {
    let (mut shape, axis) = (call.shape(0)?.to_vec(), call.axis(-1)?);
    let count = call.node.int("k").map(Size::from).or_else(|| call.sizes("", 1)?.pop()?);
    shape[axis] = count.unwrap_or(call.fresh(axis));
    Some(shape)
}

/// What both branches of an `If` agree on.
fn branches(call: Call) -> Option<Vec<Fact>> {
    let [yes, no] = ["then_branch", "else_branch"].map(|name| call.node.graph(name));
    let merge = |(name, (a, b)): (&String, (&Fact, &Fact))| {
        let shapes = a.shape.as_ref().zip(b.shape.as_ref()).filter(|(a, b)| a.len() == b.len());
        let sizes = |(a, b): (&Vec<Size>, &Vec<Size>)| {
            let pairs = (0..MAX_RANK).zip(a.iter().zip(b));
            pairs
                .map(|(axis, (a, b))| if a == b { a.clone() } else { Size::symbol((name, axis)) })
                .collect()
        };
        fact(a.data_type.filter(|_| a.data_type == b.data_type), shapes.map(sizes))
    };
    let pairs = yes?
        .outputs
        .iter()
        .zip(&no?.outputs)
        .map(|(a, b)| (call.facts.get(&a.name), call.facts.get(&b.name)));
    Some(call.node.outputs.iter().zip(pairs).map(merge).collect())
}
