//! Operators that compute. Floats go through `f64` and integers through `i128`.

use std::cmp::Ordering;

use super::broadcast_indices;
use crate::graph::{DataType, Tensor};
use crate::infer::Call;

/// The most multiplications in a folded `MatMul`.
const MOST_PRODUCTS: usize = 1 << 26;
/// Some runtimes take integers through `f64`, which holds them only below this.
const EXACT_INTEGERS: i128 = 1 << 53;

pub(super) fn compute(
    call: Call,
    inputs: &[&Tensor],
    data_type: DataType,
    shape: &[usize],
) -> Option<Tensor> {
    let (op, first) = (call.op(), inputs[0]);
    if op == "ConstantOfShape" {
        let value = call
            .node
            .tensor("value")
            .map_or(Some(0), |value| value.item().map(|_| value.pattern_at(0)))?;
        return Some(Tensor::from_patterns(
            data_type,
            shape.to_vec(),
            std::iter::repeat_n(value, shape.iter().product()),
        ));
    }
    if !is_plain(data_type) || !inputs.iter().all(|input| is_plain(input.data_type())) {
        return None;
    }
    let are_alike = inputs.iter().all(|input| input.data_type() == first.data_type());
    match (op, inputs) {
        ("Cast" | "CastLike", _) => cast(first, data_type),
        ("Trilu", _) => triangle(call, first),
        // Runtimes keep more bits from one such node to the next, so only exact results are safe.
        _ if data_type.is_float() && data_type.bits() == Some(16) => {
            let wide: Vec<Tensor> = inputs
                .iter()
                .map(|input| {
                    if input.data_type() == data_type {
                        cast(input, DataType::F64)
                    } else {
                        Some((*input).clone())
                    }
                })
                .collect::<Option<_>>()?;
            let exact = compute(call, &wide.iter().collect::<Vec<_>>(), DataType::F64, shape)?;
            cast(&exact, data_type).filter(|narrow| narrow.floats() == exact.floats())
        }
        (_, _) if op.starts_with("Reduce") => reduce(call, first, shape),
        ("Pow", [_, _]) if data_type.is_float() => combine(op, inputs, shape),
        _ if !are_alike => None,
        ("Range", [start, _, step]) => {
            let (start, step) = (start.item()?, step.item()?);
            Some(Tensor::from_floats(
                data_type,
                shape.to_vec(),
                (0..shape[0]).map(|at| start + at as f64 * step),
            ))
        }
        ("MatMul", [a, b]) => matmul(a, b, shape),
        ("Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual", [a, b]) => {
            compare(op, a, b, shape)
        }
        ("Mod", [_, _]) => {
            combine(if call.node.flag("fmod") { "Remainder" } else { op }, inputs, shape)
        }
        ("Max" | "Min" | "Sum", _) | (_, [_, _]) => combine(op, inputs, shape),
        (_, [input]) if data_type == input.data_type() => map(op, input),
        _ => None,
    }
}

/// Whether a type is one that operators compute in.
fn is_plain(data_type: DataType) -> bool {
    data_type.is_wide_float() || data_type.integer_range().and(data_type.size()).is_some()
}

/// `input` as another type, where all runtimes agree on the result.
pub fn cast(input: &Tensor, to: DataType) -> Option<Tensor> {
    (is_plain(input.data_type()) && is_plain(to)).then_some(())?;
    let (shape, indices) = (input.shape().to_vec(), 0..input.len());
    let mut floats = indices.clone().map(|at| input.float_at(at));
    match to.integer_range() {
        Some(_) if to == DataType::BOOL => {}
        Some(_) if !input.data_type().is_float() => {
            return Some(Tensor::from_integers(to, shape, indices.map(|at| input.integer_at(at))));
        }
        Some((low, high)) => {
            floats.all(|x| x.is_finite() && (low..=high).contains(&(x as i128))).then_some(())?
        }
        // Such an integer would be rounded twice.
        None if to != DataType::F64 && input.data_type().is_integer() => {
            floats.all(|x| x.abs() < 2f64.powi(53)).then_some(())?
        }
        None => {}
    }
    Some(Tensor::from_floats(to, shape, indices.map(|at| input.float_at(at))))
}

fn map(op: &str, input: &Tensor) -> Option<Tensor> {
    let (data_type, shape, indices) = (input.data_type(), input.shape().to_vec(), 0..input.len());
    if !data_type.is_float() {
        let function: fn(i128) -> i128 = match op {
            "Abs" => i128::abs,
            "Neg" => |n| -n,
            "Not" => |n| (n == 0).into(),
            "Relu" => |n| n.max(0),
            "Sign" => i128::signum,
            _ => return None,
        };
        return Some(Tensor::from_integers(
            data_type,
            shape,
            indices.map(|at| function(input.integer_at(at))),
        ));
    }
    // `libm` gives the same bits on every system.
    let function: fn(f64) -> f64 = match op {
        "Abs" => f64::abs,
        "Ceil" => f64::ceil,
        "Cos" => libm::cos,
        "Erf" => libm::erf,
        "Exp" => libm::exp,
        "Floor" => f64::floor,
        "Log" => libm::log,
        "Neg" => |x| -x,
        "Reciprocal" => f64::recip,
        "Relu" => |x| if x < 0.0 { 0.0 } else { x },
        "Round" => f64::round_ties_even,
        "Sigmoid" => |x| 1.0 / (1.0 + libm::exp(-x)),
        "Sin" => libm::sin,
        "Sqrt" => f64::sqrt,
        "Tanh" => libm::tanh,
        _ => return None,
    };
    // The sign of a computed NaN depends on the processor.
    let values = indices
        .map(|at| function(input.float_at(at)))
        .map(|x| if x.is_nan() { f64::NAN } else { x });
    Some(Tensor::from_floats(data_type, shape, values))
}

fn float_operator(op: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match op {
        "Add" | "Sum" => |a, b| a + b,
        "Sub" => |a, b| a - b,
        "Mul" | "Prod" => |a, b| a * b,
        "Div" => |a, b| a / b,
        "Pow" => libm::pow,
        "Remainder" => |a, b| a % b,
        "Max" => |a, b| if a.is_nan() || a > b { a } else { b },
        "Min" => |a, b| if a.is_nan() || a < b { a } else { b },
        _ => return None,
    })
}

fn integer_operator(op: &str) -> Option<fn(i128, i128) -> Option<i128>> {
    Some(match op {
        "Add" | "Sum" => |a, b| Some(a + b),
        "Sub" => |a, b| Some(a - b),
        "Mul" | "Prod" => i128::checked_mul,
        "Div" => i128::checked_div,
        "Remainder" => |a, b| a.checked_rem(b).filter(|_| a.abs().max(b.abs()) < EXACT_INTEGERS),
        "Mod" => |a, b| (a.checked_rem(b)? + b).checked_rem(b),
        "Max" => |a, b| Some(a.max(b)),
        "Min" => |a, b| Some(a.min(b)),
        "And" | "BitwiseAnd" => |a, b| Some(a & b),
        "Or" | "BitwiseOr" => |a, b| Some(a | b),
        "Xor" | "BitwiseXor" => |a, b| Some(a ^ b),
        _ => return None,
    })
}

/// Applies `op` to the inputs from left to right, with broadcasting.
fn combine(op: &str, inputs: &[&Tensor], shape: &[usize]) -> Option<Tensor> {
    let data_type = inputs[0].data_type();
    inputs[1..].iter().try_fold(inputs[0].clone(), |a, b| {
        let pairs = broadcast_indices(a.shape(), shape)?.zip(broadcast_indices(b.shape(), shape)?);
        if data_type.is_float() {
            let function = float_operator(op)?;
            let values = pairs.map(|(i, j)| function(a.float_at(i), b.float_at(j)));
            return Some(Tensor::from_floats(
                data_type,
                shape.to_vec(),
                values.map(|x| if x.is_nan() { f64::NAN } else { x }),
            ));
        }
        let (function, mut is_defined) = (integer_operator(op)?, true);
        let values = pairs
            .map(|(i, j)| function(a.integer_at(i), b.integer_at(j)))
            .inspect(|n| is_defined &= n.is_some());
        let result = Tensor::from_integers(data_type, shape.to_vec(), values.flatten());
        is_defined.then_some(result)
    })
}

fn compare(op: &str, a: &Tensor, b: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let holds = match op {
        "Equal" => Ordering::is_eq,
        "Greater" => Ordering::is_gt,
        "GreaterOrEqual" => Ordering::is_ge,
        "Less" => Ordering::is_lt,
        _ => Ordering::is_le,
    };
    let order = |(i, j)| match a.data_type().is_float() {
        true => a.float_at(i).partial_cmp(&b.float_at(j)),
        false => a.integer_at(i).partial_cmp(&b.integer_at(j)),
    };
    let pairs = broadcast_indices(a.shape(), shape)?.zip(broadcast_indices(b.shape(), shape)?);
    Some(Tensor::from_patterns(
        DataType::BOOL,
        shape.to_vec(),
        pairs.map(|pair| order(pair).is_some_and(holds).into()),
    ))
}

fn reduce(call: Call, input: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let (data_type, op, mut kept) =
        (input.data_type(), &call.op()["Reduce".len()..], input.shape().to_vec());
    call.reduced_axes()?.into_iter().for_each(|axis| kept[axis] = 1);
    let (count, targets) =
        (shape.iter().product(), broadcast_indices(&kept, input.shape())?.enumerate());
    if input.is_empty() {
        return None;
    }
    if data_type.is_float() {
        if !is_alike_in_any_order(op, input) {
            return None;
        }
        let (function, mut totals) =
            (float_operator(if op == "Mean" { "Sum" } else { op })?, vec![None; count]);
        for (from, to) in targets {
            let value = Some(input.float_at(from)).filter(|value| !value.is_nan())?;
            totals[to] = Some(totals[to].map_or(value, |total| function(total, value)));
        }
        let divisor = if op == "Mean" { input.len() / count } else { 1 } as f64;
        return Some(Tensor::from_floats(
            data_type,
            shape.to_vec(),
            totals.into_iter().flatten().map(|x| x / divisor),
        ));
    }
    let (function, mut totals, (low, high)) =
        (integer_operator(op)?, vec![None; count], data_type.integer_range()?);
    for (from, to) in targets {
        let value = Some(input.integer_at(from)).filter(|value| value.abs() < EXACT_INTEGERS)?;
        let total = totals[to].map_or(Some(value), |total| function(total, value));
        let fits = |total: &i128| (low..=high).contains(total) && total.abs() < EXACT_INTEGERS;
        totals[to] = Some(total.filter(fits)?);
    }
    Some(Tensor::from_integers(data_type, shape.to_vec(), totals.into_iter().flatten()))
}

/// Whether a reduction gives the same up to rounding, in whatever order a runtime takes the elements.
fn is_alike_in_any_order(op: &str, input: &Tensor) -> bool {
    let data_type = input.data_type();
    let sizes = || (0..input.len()).map(|at| input.float_at(at).abs());
    match op {
        // A sum of `-0.0` is `0.0` if a runtime starts from zero.
        "Mean" | "Sum" => {
            data_type.round(sizes().sum()).is_finite()
                && input.all_elements(|value| !super::is_negative_zero(value))
        }
        "Prod" => {
            let greatest: f64 = sizes().filter(|&size| size > 1.0).product();
            let least: f64 = sizes().filter(|&size| 0.0 < size && size < 1.0).product();
            data_type.round(greatest).is_finite() && data_type.round(least.recip()).is_finite()
        }
        _ => true,
    }
}

fn matmul(a: &Tensor, b: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let &[inner, columns] = b.shape() else { return None };
    if a.shape().last() != Some(&inner)
        || a.len().checked_mul(columns)? > MOST_PRODUCTS
        || !a.data_type().is_float()
    {
        return None;
    }
    let (left, right) = (a.floats()?, b.floats()?);
    let largest = |values: &[f64]| values.iter().fold(0.0, |most, value| value.abs().max(most));
    let has_nan = left.iter().chain(&right).any(|value| value.is_nan());
    if has_nan || !a.data_type().round(largest(&left) * largest(&right) * inner as f64).is_finite()
    {
        return None;
    }
    // Runtimes start from `0.0`, where `Iterator::sum` starts from `-0.0`.
    let dot = |at: usize| {
        let term = |k: usize| left[at / columns * inner + k] * right[k * columns + at % columns];
        (0..inner).fold(0.0, |sum, k| sum + term(k))
    };
    Some(Tensor::from_floats(a.data_type(), shape.to_vec(), (0..shape.iter().product()).map(dot)))
}

fn triangle(call: Call, input: &Tensor) -> Option<Tensor> {
    let &[.., rows, columns] = input.shape() else { return None };
    let diagonal = call.list("k", 1)?.map_or(Some(0), |values| values.first().copied())?;
    let is_upper = call.node.int("upper") != Some(0);
    let element = |at: usize| {
        let offset = (at % columns) as i64 - (at / columns % rows) as i64;
        if (is_upper && offset >= diagonal) || (!is_upper && offset <= diagonal) {
            input.pattern_at(at)
        } else {
            0
        }
    };
    Some(Tensor::from_patterns(
        input.data_type(),
        input.shape().to_vec(),
        (0..input.len()).map(element),
    ))
}
