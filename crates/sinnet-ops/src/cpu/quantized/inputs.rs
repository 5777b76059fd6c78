//! Rounding the input rows of a multiplication to integers.

use std::ops::Range;

use super::layout::{Layout, Precision};
use crate::cpu::simd::vectorized;

/// Adding this leaves a number's nearest whole number in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;
/// Rows that are smaller than this are scaled as if they were this large, so that the factor that
/// scales them stays finite.
const MIN_MAGNITUDE: f32 = 1e-33;

/// Rows of integers, each with its scale.
#[derive(Default)]
pub(super) struct Inputs {
    /// `(rows, steps)`. What follows those is left over from earlier rows.
    pub(super) words: Vec<i32>,
    /// For each row, what its integer 1 stands for. It is NaN for a row that is not finite.
    pub(super) scales: Vec<f32>,
    /// The rows times their factors, each padded with zeros to a whole number of words.
    balanced: Vec<f32>,
}

/// Rows are rounded this many at a time. Within one row each step needs the result of the step before,
/// so the CPU would idle without other rows to work on.
const GROUP_ROWS: usize = 4;

impl Inputs {
    /// Replaces these rows with those of `a`, which has a column for each of `factors`.
    pub(super) fn round(&mut self, layout: Layout, a: &[f32], factors: &[f32]) {
        let depth = factors.len();
        let rows = a.len() / depth;
        let step_count = layout.step_count(depth);
        let padded_depth = step_count * layout.values_per_word();
        self.scales.resize(rows, 0.0);
        if self.words.len() < rows * step_count {
            self.words.resize(rows * step_count, 0);
        }
        self.balanced.clear();
        self.balanced.resize(GROUP_ROWS * padded_depth, 0.0);

        let max_input = layout.max_input(depth) as f32;
        let rounder = ROUNDER + layout.input_offset as f32;
        let groups = a.chunks(GROUP_ROWS * depth).zip(self.scales.chunks_mut(GROUP_ROWS));
        let group_words = self.words.chunks_mut(GROUP_ROWS * step_count);
        let balanced = &mut self.balanced[..];
        vectorized!({
            for ((a, scales), words) in groups.zip(group_words) {
                let mut multipliers = [0.0; GROUP_ROWS];
                for (row, scale) in scales.iter_mut().enumerate() {
                    let target = &mut balanced[row * padded_depth..][..depth];
                    let magnitude = balance_row(&a[row * depth..][..depth], factors, target);
                    multipliers[row] = max_input / magnitude;
                    *scale = if magnitude.is_finite() { magnitude / max_input } else { f32::NAN };
                }
                for row in 0..scales.len() {
                    let values = &balanced[row * padded_depth..][..padded_depth];
                    let words = &mut words[row * step_count..][..step_count];
                    if layout.precision == Precision::I8 {
                        round_row::<4>(values, multipliers[row], rounder, words);
                    } else {
                        round_row::<2>(values, multipliers[row], rounder, words);
                    }
                }
            }
        });
    }

    /// The runs of rows whose scale is above `max_scale`, or is NaN.
    pub(super) fn rows_with_scale_above(&self, max_scale: f32) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (row, &scale) in self.scales.iter().enumerate() {
            if scale <= max_scale {
                continue;
            }
            match runs.last_mut() {
                Some(run) if run.end == row => run.end += 1,
                _ => runs.push(row..row + 1),
            }
        }
        runs
    }
}

/// Writes `row * factors`, and returns its largest magnitude.
#[inline(always)]
fn balance_row(row: &[f32], factors: &[f32], balanced: &mut [f32]) -> f32 {
    // Magnitudes are compared by their bits. That keeps their order, and puts NaN above all numbers.
    let mut largest = MIN_MAGNITUDE.to_bits();
    for (balanced, (value, factor)) in balanced.iter_mut().zip(row.iter().zip(factors)) {
        *balanced = value * factor;
        largest = largest.max(balanced.abs().to_bits());
    }
    f32::from_bits(largest)
}

/// Rounds `values * multiplier`, and puts one from each of their `PARTS` parts into each word.
#[inline(always)]
fn round_row<const PARTS: usize>(values: &[f32], multiplier: f32, rounder: f32, words: &mut [i32]) {
    let step_count = words.len();
    let bits = u32::BITS as usize / PARTS;
    let mask = (1 << bits) - 1;
    let parts: [&[f32]; PARTS] =
        std::array::from_fn(|part| &values[part * step_count..][..step_count]);
    for step in 0..step_count {
        let mut word = 0;
        for (part, values) in parts.iter().enumerate() {
            let rounded = (values[step] * multiplier + rounder).to_bits();
            word |= (rounded & mask) << (part * bits);
        }
        words[step] = word.cast_signed();
    }
}
