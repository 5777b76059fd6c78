//! A factor for each input, which evens out inputs of different sizes.
//!
//! All inputs of a row share one scale, so one that is always large would leave few bits for the
//! others. Multiplying an input by a factor and dividing its weights by it changes no product, but
//! moves bits between the two. The factor has two parts:
//!
//! 1. The size of the input's weights. Each input is then as large as its effect on the outputs,
//!    whatever its unit. This needs no sample, so it suits any input.
//! 2. A *boost* for the inputs whose effect was small in the sample, which shares their loss of bits
//!    equally with their weights. It is bounded, since such an input may be large later.

use super::layout::Precision;
use crate::cpu::gemm::Column;

/// On inputs that are unlike the sample, boosts cost at most two bits of 16.
const MAX_BOOST_I16: f32 = 4.0;
/// And at most one bit of 8.
const MAX_BOOST_I8: f32 = 2.0;

/// The factor for each input, from 0 to 1. It is 0 only if all the input's weights are.
pub(super) fn input_factors(
    columns: &[Column<'_>],
    ranges: &[f32],
    precision: Precision,
) -> Vec<f32> {
    let max_boost = if precision == Precision::I8 { MAX_BOOST_I8 } else { MAX_BOOST_I16 };
    let weight_sizes = weight_sizes(columns, ranges.len());
    let effects: Vec<f32> =
        weight_sizes.iter().zip(ranges).map(|(size, range)| size * range.abs()).collect();
    let largest_effect = largest_magnitude(&effects);

    let mut factors = Vec::with_capacity(ranges.len());
    for (size, effect) in weight_sizes.iter().zip(effects) {
        let boost = (largest_effect / effect).sqrt();
        // A sample of zeros, or one that is not finite, says nothing about this input.
        let boost = if boost.is_nan() { max_boost } else { boost.clamp(1.0, max_boost) };
        // With factors of at most 1, no finite input overflows.
        factors.push(size * (boost / max_boost));
    }
    factors
}

/// The largest magnitude that is expected of any input, once it has been multiplied with its factor.
pub(super) fn largest_input(ranges: &[f32], factors: &[f32]) -> f32 {
    let balanced = ranges.iter().zip(factors).map(|(range, factor)| (range * factor).abs());
    balanced.fold(0.0, f32::max)
}

/// Each input's largest weight. Weights count in proportion to the largest of their column, since
/// each column gets a scale of its own.
fn weight_sizes(columns: &[Column<'_>], depth: usize) -> Vec<f32> {
    let mut sizes = vec![0.0f32; depth];
    for column in columns {
        let largest = largest_magnitude(column.values);
        for (size, weight) in sizes.iter_mut().zip(column.values) {
            // In a column of zeros this is NaN, which `max` ignores.
            *size = size.max(weight.abs() / largest);
        }
    }
    sizes
}

/// Ignores NaN.
fn largest_magnitude(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}
