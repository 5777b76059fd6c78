//! Kernels that combine many elements into one: reductions and matmul.
//!
//! Runtimes take the elements in any order they like. These kernels decline wherever that order could
//! change more than the rounding.

use super::elementwise::BinaryOp;
use super::indices::broadcast_indices;
use super::{EXACT_INTEGER_LIMIT, is_negative_zero};
use crate::graph::Tensor;

/// The most multiplications in a matmul that is folded.
const MAX_MULTIPLICATIONS: usize = 1 << 26;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
}

impl Reduction {
    /// How one more element joins the total.
    fn step(self) -> BinaryOp {
        match self {
            Self::Sum | Self::Mean => BinaryOp::Add,
            Self::Prod => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }
}

pub(crate) fn reduce(
    reduction: Reduction,
    input: &Tensor,
    axes: &[usize],
    shape: &[usize],
) -> Option<Tensor> {
    if input.is_empty() {
        return None;
    }
    // Broadcasting the output back to the input's shape tells where each input element goes.
    let mut shape_with_ones = input.shape().to_vec();
    for &axis in axes {
        shape_with_ones[axis] = 1;
    }
    let output_indices = broadcast_indices(&shape_with_ones, input.shape())?;
    if input.data_type().is_float() {
        reduce_floats(reduction, input, output_indices, shape)
    } else {
        reduce_integers(reduction, input, output_indices, shape)
    }
}

fn reduce_floats(
    reduction: Reduction,
    input: &Tensor,
    output_indices: impl Iterator<Item = usize>,
    shape: &[usize],
) -> Option<Tensor> {
    if !is_same_in_any_order(reduction, input) {
        return None;
    }
    let step = reduction.step().on_floats()?;
    let mut totals: Vec<Option<f64>> = vec![None; shape.iter().product()];
    for (input_index, output_index) in output_indices.enumerate() {
        let value = input.float_at(input_index);
        if value.is_nan() {
            return None;
        }
        totals[output_index] = match totals[output_index] {
            Some(total) => Some(step(total, value)),
            None => Some(value),
        };
    }
    let divisor = if reduction == Reduction::Mean { input.len() / totals.len() } else { 1 };
    let values = totals.into_iter().flatten().map(|total| total / divisor as f64);
    Some(Tensor::from_floats(input.data_type(), shape.to_vec(), values))
}

fn reduce_integers(
    reduction: Reduction,
    input: &Tensor,
    output_indices: impl Iterator<Item = usize>,
    shape: &[usize],
) -> Option<Tensor> {
    if reduction == Reduction::Mean {
        return None;
    }
    let step = reduction.step().on_integers()?;
    let (min, max) = input.data_type().integer_range()?;
    let mut totals: Vec<Option<i128>> = vec![None; shape.iter().product()];
    for (input_index, output_index) in output_indices.enumerate() {
        let value = input.integer_at(input_index);
        let total = match totals[output_index] {
            Some(total) => step(total, value)?,
            None => value,
        };
        let overflows = !(min..=max).contains(&total);
        if overflows || value.abs().max(total.abs()) >= EXACT_INTEGER_LIMIT {
            return None;
        }
        totals[output_index] = Some(total);
    }
    Some(Tensor::from_integers(input.data_type(), shape.to_vec(), totals.into_iter().flatten()))
}

/// Whether a reduction of floats gives the same up to rounding, in whatever order it takes them.
fn is_same_in_any_order(reduction: Reduction, input: &Tensor) -> bool {
    let fits = |value: f64| input.data_type().round(value).is_finite();
    let magnitudes = || (0..input.len()).map(|index| input.float_at(index).abs());
    match reduction {
        // A sum of `-0.0` is `0.0` if a runtime starts from zero.
        Reduction::Sum | Reduction::Mean => {
            fits(magnitudes().sum()) && input.all_elements(|value| !is_negative_zero(value))
        }
        // The worst orders take all the large factors first, or all the small ones.
        Reduction::Prod => {
            let largest: f64 = magnitudes().filter(|&factor| factor > 1.0).product();
            let smallest: f64 =
                magnitudes().filter(|&factor| 0.0 < factor && factor < 1.0).product();
            fits(largest) && fits(smallest.recip())
        }
        Reduction::Max | Reduction::Min => true,
    }
}

/// `(..., inner)` times `(inner, columns)`, for floats.
pub(crate) fn matmul(a: &Tensor, b: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let data_type = a.data_type();
    let &[inner, columns] = b.shape() else { return None };
    if !data_type.is_float() || a.shape().last() != Some(&inner) {
        return None;
    }
    if a.len().checked_mul(columns)? > MAX_MULTIPLICATIONS {
        return None;
    }
    let left = a.floats()?;
    let right = b.floats()?;
    let has_nan = left.iter().chain(&right).any(|value| value.is_nan());
    let largest_sum = max_magnitude(&left) * max_magnitude(&right) * inner as f64;
    if has_nan || !data_type.round(largest_sum).is_finite() {
        return None;
    }
    let values = (0..shape.iter().product()).map(|index: usize| {
        let row = index / columns;
        let column = index % columns;
        // Runtimes start from `0.0`, where `Iterator::sum` would start from `-0.0`.
        let mut sum = 0.0;
        for k in 0..inner {
            sum += left[row * inner + k] * right[k * columns + column];
        }
        sum
    });
    Some(Tensor::from_floats(data_type, shape.to_vec(), values))
}

fn max_magnitude(values: &[f64]) -> f64 {
    values.iter().map(|value| value.abs()).fold(0.0, f64::max)
}
