//! Constant folding: choosing and running the kernel for a node whose inputs are all constants.

use std::cmp::Ordering;

use super::call::{Call, resolve_index};
use super::facts::Facts;
use crate::fold::{self, AxisCut, BinaryOp, Comparison, Reduction, Triangle};
use crate::graph::{DataType, Node, Tensor, element_count};

/// The outputs of `node` as constants, each under its name, if they can be computed now.
///
/// The node must be inferred already. `is_affordable` is asked beforehand, with the outputs' size in bytes.
pub(crate) fn fold_node(
    facts: &Facts,
    node: &Node,
    is_affordable: impl Fn(usize) -> bool,
) -> Option<Vec<Tensor>> {
    let call = Call::new(node, facts)?;
    if call.op() == "Constant" {
        return None;
    }
    // Inference may know every element although an input is no constant, as for the `Shape` of a
    // value of fixed size.
    if let [name] = &node.outputs[..]
        && let Some(tensor) = call.output().known_contents()
    {
        return Some(vec![tensor.named(name)]);
    }

    let mut inputs = Vec::new();
    for name in node.inputs.iter().filter(|name| !name.is_empty()) {
        inputs.push(facts.get(name).constant.as_ref()?);
    }
    let first = *inputs.first()?;
    let mut shapes = Vec::new();
    for name in &node.outputs {
        shapes.push(facts.get(name).fixed_shape()?);
    }
    let data_type = call.output().data_type?;
    let bytes = output_bytes(data_type, &shapes, first)?;
    if !is_affordable(bytes) || has_disputed_input(call.op(), &inputs) {
        return None;
    }

    let outputs = if call.op() == "Split" {
        fold::split(first, call.axis(0)?, &shapes)?
    } else {
        let [shape] = &shapes[..] else { return None };
        vec![rearrange(call, &inputs, shape).or_else(|| compute(call, &inputs, data_type, shape))?]
    };
    Some(outputs.into_iter().zip(&node.outputs).map(|(tensor, name)| tensor.named(name)).collect())
}

/// The memory that outputs of these shapes take. Each string counts as the first input's longest.
fn output_bytes(data_type: DataType, shapes: &[Vec<usize>], first_input: &Tensor) -> Option<usize> {
    let mut count = 0usize;
    for shape in shapes {
        count = count.checked_add(element_count(shape)?)?;
    }
    if data_type == DataType::STRING {
        let longest = first_input.strings().map(<[u8]>::len).max()?;
        return count.checked_mul(longest + size_of::<bytes::Bytes>());
    }
    data_type.byte_count(count)
}

/// Whether an input holds a number that runtimes treat differently in this operator.
fn has_disputed_input(op: &str, inputs: &[&Tensor]) -> bool {
    let is_disputed: fn(f64) -> bool = match op {
        "Where" => fold::is_negative_zero,
        "Max" | "Min" | "ReduceMax" | "ReduceMin" | "Relu" => {
            |value| value.is_nan() || fold::is_negative_zero(value)
        }
        _ => return false,
    };
    let mut floats = inputs.iter().filter(|input| input.data_type().is_float());
    floats.any(|input| !input.all_elements(|value| !is_disputed(value)))
}

/// Runs an operator that only moves elements.
///
/// `inputs` must have the shapes from which the output's `shape` was inferred.
pub(super) fn rearrange(call: Call, inputs: &[&Tensor], shape: &[usize]) -> Option<Tensor> {
    let first = *inputs.first()?;
    let count = element_count(shape)?;
    match call.op() {
        "Flatten" | "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" if count == first.len() => {
            Some(first.reshaped(shape.to_vec()))
        }
        "Transpose" => fold::transpose(first, &call.permutation()?),
        "Expand" => fold::expand(first, shape),
        "Tile" => fold::tile(first, shape),
        "Concat" => fold::concat(inputs, call.axis(0)?, shape),
        "Slice" => {
            let mut cuts: Vec<AxisCut> = Vec::new();
            for span in call.spans()? {
                cuts.push(span.cut(first.shape()[span.axis] as i64)?);
            }
            fold::slice(first, &cuts, shape)
        }
        "Gather" => {
            let axis = call.axis(0)?;
            let mut positions = Vec::new();
            for index in call.constant(1)?.integers()? {
                positions.push(resolve_index(index, first.shape()[axis])?);
            }
            fold::gather(first, axis, &positions, shape)
        }
        "Where" => {
            let &[condition, if_true, if_false] = inputs else { return None };
            fold::choose(condition, if_true, if_false, shape)
        }
        _ => None,
    }
}

/// Runs an operator that computes new elements. `data_type` and `shape` are the output's.
fn compute(call: Call, inputs: &[&Tensor], data_type: DataType, shape: &[usize]) -> Option<Tensor> {
    let op = call.op();
    if op == "ConstantOfShape" {
        return constant_of_shape(call.node, data_type, shape);
    }
    let are_computable = inputs.iter().all(|input| fold::is_computable(input.data_type()));
    if !are_computable || !fold::is_computable(data_type) {
        return None;
    }
    let first = inputs[0];
    let have_one_type = inputs.iter().all(|input| input.data_type() == first.data_type());
    match (op, inputs) {
        ("Cast" | "CastLike", _) => fold::cast(first, data_type),
        ("Trilu", _) => {
            let diagonal = *call.ints_or("k", 1, || vec![0])?.first()?;
            let is_lower = call.node.int("upper") == Some(0);
            fold::triangle(
                first,
                if is_lower { Triangle::Lower } else { Triangle::Upper },
                diagonal,
            )
        }
        _ if data_type.is_float() && data_type.bits() == Some(16) => {
            compute_if_exact(call, inputs, data_type, shape)
        }
        _ if let Some(reduction) = reduction(op) => {
            fold::reduce(reduction, first, &call.reduced_axes()?, shape)
        }
        ("Pow", [base, exponent]) if data_type.is_float() => {
            fold::binary(BinaryOp::Pow, base, exponent, shape)
        }
        // The operators below take inputs of one type.
        _ if !have_one_type => None,
        ("Range", [start, _limit, step]) => {
            let start = start.item()?;
            let step = step.item()?;
            let values = (0..shape[0]).map(|index| start + index as f64 * step);
            Some(Tensor::from_floats(data_type, shape.to_vec(), values))
        }
        ("MatMul", [a, b]) => fold::matmul(a, b, shape),
        ("Max" | "Min" | "Sum", _) => {
            let step = binary_op(call.node)?;
            let mut total = first.clone();
            for input in &inputs[1..] {
                total = fold::binary(step, &total, input, shape)?;
            }
            Some(total)
        }
        (_, [a, b]) if let Some(comparison) = comparison(op) => {
            fold::compare(comparison, a, b, shape)
        }
        (_, [a, b]) => fold::binary(binary_op(call.node)?, a, b, shape),
        (_, [input]) if data_type == input.data_type() => fold::unary(op, input),
        _ => None,
    }
}

fn constant_of_shape(node: &Node, data_type: DataType, shape: &[usize]) -> Option<Tensor> {
    let pattern = match node.tensor("value") {
        None => 0,
        Some(value) if value.item().is_some() => value.pattern_at(0),
        Some(_) => return None,
    };
    let patterns = std::iter::repeat_n(pattern, shape.iter().product());
    Some(Tensor::from_patterns(data_type, shape.to_vec(), patterns))
}

/// Computes in `f64`, and declines unless the 16-bit `data_type` holds the result exactly.
///
/// Runtimes keep more than 16 bits from one such node to the next, so rounding here would change results.
fn compute_if_exact(
    call: Call,
    inputs: &[&Tensor],
    data_type: DataType,
    shape: &[usize],
) -> Option<Tensor> {
    let mut widened = Vec::new();
    for &input in inputs {
        if input.data_type() == data_type {
            widened.push(fold::cast(input, DataType::F64)?);
        } else {
            widened.push(input.clone());
        }
    }
    let widened: Vec<&Tensor> = widened.iter().collect();
    let exact = compute(call, &widened, DataType::F64, shape)?;
    let rounded = fold::cast(&exact, data_type)?;
    let is_exact = rounded.floats() == exact.floats();
    if is_exact { Some(rounded) } else { None }
}

fn binary_op(node: &Node) -> Option<BinaryOp> {
    Some(match node.standard_op() {
        "Add" | "Sum" => BinaryOp::Add,
        "Sub" => BinaryOp::Sub,
        "Mul" => BinaryOp::Mul,
        "Div" => BinaryOp::Div,
        "Pow" => BinaryOp::Pow,
        "Mod" if node.flag("fmod") => BinaryOp::Remainder,
        "Mod" => BinaryOp::Modulo,
        "Max" => BinaryOp::Max,
        "Min" => BinaryOp::Min,
        "And" | "BitwiseAnd" => BinaryOp::And,
        "Or" | "BitwiseOr" => BinaryOp::Or,
        "Xor" | "BitwiseXor" => BinaryOp::Xor,
        _ => return None,
    })
}

fn comparison(op: &str) -> Option<Comparison> {
    Some(match op {
        "Equal" => Ordering::is_eq,
        "Greater" => Ordering::is_gt,
        "GreaterOrEqual" => Ordering::is_ge,
        "Less" => Ordering::is_lt,
        "LessOrEqual" => Ordering::is_le,
        _ => return None,
    })
}

fn reduction(op: &str) -> Option<Reduction> {
    Some(match op {
        "ReduceSum" => Reduction::Sum,
        "ReduceMean" => Reduction::Mean,
        "ReduceProd" => Reduction::Prod,
        "ReduceMax" => Reduction::Max,
        "ReduceMin" => Reduction::Min,
        _ => return None,
    })
}
