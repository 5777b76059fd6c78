//! Kernels that compute each element of the output from one element of each input.

use std::cmp::Ordering;

use super::indices::broadcast_indices;
use super::{EXACT_INTEGER_LIMIT, is_computable};
use crate::graph::{DataType, Tensor};

/// `input` as another type, if all runtimes agree on the result.
pub fn cast(input: &Tensor, to: DataType) -> Option<Tensor> {
    let from = input.data_type();
    if !is_computable(from) || !is_computable(to) {
        return None;
    }
    let shape = input.shape().to_vec();
    if to.is_integer() {
        if !from.is_float() {
            let values = (0..input.len()).map(|index| input.integer_at(index));
            return Some(Tensor::from_integers(to, shape, values));
        }
        // Runtimes differ on a float that the integer type cannot hold.
        let (min, max) = to.integer_range()?;
        if !input.all_elements(|x| x.is_finite() && (min..=max).contains(&(x as i128))) {
            return None;
        }
    }
    // A huge integer would be rounded twice here, first to `f64` and then to the narrower float.
    let may_round_twice = from.is_integer() && to.is_float() && to != DataType::F64;
    if may_round_twice && !input.all_elements(|x| x.abs() < EXACT_INTEGER_LIMIT as f64) {
        return None;
    }
    Some(Tensor::from_floats(to, shape, (0..input.len()).map(|index| input.float_at(index))))
}

/// Applies the ONNX operator `op`, such as `Sqrt`, to each element.
pub(crate) fn unary(op: &str, input: &Tensor) -> Option<Tensor> {
    let data_type = input.data_type();
    let shape = input.shape().to_vec();
    if data_type.is_float() {
        let function = unary_on_floats(op)?;
        let values = (0..input.len()).map(|index| canonical_nan(function(input.float_at(index))));
        Some(Tensor::from_floats(data_type, shape, values))
    } else {
        let function = unary_on_integers(op)?;
        let values = (0..input.len()).map(|index| function(input.integer_at(index)));
        Some(Tensor::from_integers(data_type, shape, values))
    }
}

fn unary_on_floats(op: &str) -> Option<fn(f64) -> f64> {
    // `libm` gives the same bits on every system.
    Some(match op {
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
    })
}

fn unary_on_integers(op: &str) -> Option<fn(i128) -> i128> {
    Some(match op {
        "Abs" => i128::abs,
        "Neg" => |n| -n,
        "Not" => |n| (n == 0).into(),
        "Relu" => |n| n.max(0),
        "Sign" => i128::signum,
        _ => return None,
    })
}

/// One bit pattern for every NaN, since the sign of a computed one depends on the processor.
fn canonical_nan(x: f64) -> f64 {
    if x.is_nan() { f64::NAN } else { x }
}

/// An operation on two numbers.
#[derive(Clone, Copy)]
pub(crate) enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    /// The remainder with the sign of the dividend, as in C.
    Remainder,
    /// The remainder with the sign of the divisor, as in Python.
    Modulo,
    Max,
    Min,
    And,
    Or,
    Xor,
}

impl BinaryOp {
    pub(super) fn on_floats(self) -> Option<fn(f64, f64) -> f64> {
        Some(match self {
            Self::Add => |a, b| a + b,
            Self::Sub => |a, b| a - b,
            Self::Mul => |a, b| a * b,
            Self::Div => |a, b| a / b,
            Self::Pow => libm::pow,
            Self::Remainder => |a, b| a % b,
            Self::Max => |a, b| if a.is_nan() || a > b { a } else { b },
            Self::Min => |a, b| if a.is_nan() || a < b { a } else { b },
            Self::Modulo | Self::And | Self::Or | Self::Xor => return None,
        })
    }

    /// The function returns `None` where the result is undefined, as in a division by zero.
    pub(super) fn on_integers(self) -> Option<fn(i128, i128) -> Option<i128>> {
        Some(match self {
            Self::Add => |a, b| Some(a + b),
            Self::Sub => |a, b| Some(a - b),
            Self::Mul => i128::checked_mul,
            Self::Div => i128::checked_div,
            Self::Remainder => |a, b| {
                let is_exact_as_f64 = a.abs().max(b.abs()) < EXACT_INTEGER_LIMIT;
                if is_exact_as_f64 { a.checked_rem(b) } else { None }
            },
            Self::Modulo => |a, b| (a.checked_rem(b)? + b).checked_rem(b),
            Self::Max => |a, b| Some(a.max(b)),
            Self::Min => |a, b| Some(a.min(b)),
            Self::And => |a, b| Some(a & b),
            Self::Or => |a, b| Some(a | b),
            Self::Xor => |a, b| Some(a ^ b),
            Self::Pow => return None,
        })
    }
}

/// `a op b` with broadcasting, in the type of `a`.
pub(crate) fn binary(op: BinaryOp, a: &Tensor, b: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let data_type = a.data_type();
    let pairs = broadcast_indices(a.shape(), shape)?.zip(broadcast_indices(b.shape(), shape)?);
    if data_type.is_float() {
        let function = op.on_floats()?;
        let values = pairs.map(|(i, j)| canonical_nan(function(a.float_at(i), b.float_at(j))));
        return Some(Tensor::from_floats(data_type, shape.to_vec(), values));
    }
    let function = op.on_integers()?;
    // The values go straight into the tensor, since a list of `i128` would be up to 16 times its size.
    let mut all_are_defined = true;
    let values = pairs.map(|(i, j)| {
        let value = function(a.integer_at(i), b.integer_at(j));
        all_are_defined &= value.is_some();
        value.unwrap_or(0)
    });
    let result = Tensor::from_integers(data_type, shape.to_vec(), values);
    if all_are_defined { Some(result) } else { None }
}

/// A test of how two numbers are ordered, such as [`Ordering::is_lt`].
pub(crate) type Comparison = fn(Ordering) -> bool;

/// Compares `a` with `b`, with broadcasting. Every comparison with NaN is false.
pub(crate) fn compare(
    comparison: Comparison,
    a: &Tensor,
    b: &Tensor,
    shape: &[usize],
) -> Option<Tensor> {
    let pairs = broadcast_indices(a.shape(), shape)?.zip(broadcast_indices(b.shape(), shape)?);
    let is_float = a.data_type().is_float();
    let patterns = pairs.map(|(i, j)| {
        let ordering = if is_float {
            a.float_at(i).partial_cmp(&b.float_at(j))
        } else {
            a.integer_at(i).partial_cmp(&b.integer_at(j))
        };
        u64::from(ordering.is_some_and(comparison))
    });
    Some(Tensor::from_patterns(DataType::BOOL, shape.to_vec(), patterns))
}
