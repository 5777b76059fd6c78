//! Rounding the weights to integers, and packing them.
//!
//! As for `f32`, a *panel* is a group of columns that is two vectors wide, and is contiguous. It has a
//! row of words for each step, after a row with the value that each column's sum starts from.

use super::inputs::first_on_cache_line;
use super::layout::Layout;
use crate::Result;
use crate::cpu::gemm::Column;
use crate::cpu::recycle::CACHE_LINE_LEN;
use crate::host::try_zeros;

/// A `(depth, width)` matrix of integers. Its last panel is padded with zeros.
pub(super) struct Panels {
    words: Vec<i32>,
    /// The position in `words` of the first panel, which starts on a cache line.
    start: usize,
    /// For each column, what its integer 1 stands for. It is NaN for a column that is not finite.
    pub(super) scales: Vec<f32>,
    pub(super) biases: Vec<f32>,
    pub(super) step_count: usize,
    pub(super) width: usize,
}

impl Panels {
    /// Packs `columns`, with each weight divided by the factor of its input.
    pub(super) fn new(layout: Layout, columns: &[Column<'_>], factors: &[f32]) -> Result<Self> {
        let step_count = layout.step_count(factors.len());
        let panel_width = layout.panel_width();
        let panel_len = (1 + step_count) * panel_width;
        let padded_width = columns.len().next_multiple_of(panel_width);
        let mut words: Vec<i32> = try_zeros((1 + step_count) * padded_width + CACHE_LINE_LEN)?;
        let start = first_on_cache_line(&words);

        let mut scales = vec![0.0; padded_width];
        let mut biases = vec![0.0; padded_width];
        for (index, column) in columns.iter().enumerate() {
            let (integers, scale) = round_column(layout, column.values, factors);
            scales[index] = scale;
            biases[index] = column.bias;
            let panel = &mut words[start + index / panel_width * panel_len..][..panel_len];
            write_column(layout, &integers, index % panel_width, panel);
        }
        Ok(Self { words, start, scales, biases, step_count, width: columns.len() })
    }

    /// All the panels, and a few words more.
    #[inline(always)]
    pub(super) fn words(&self) -> &[i32] {
        &self.words[self.start..]
    }
}

/// `weights / factors` as integers that are as large as `layout` allows, and their scale.
pub(super) fn round_column(layout: Layout, weights: &[f32], factors: &[f32]) -> (Vec<i32>, f32) {
    let depth = weights.len();
    if !weights.iter().all(|weight| weight.is_finite()) {
        return (vec![0; depth], f32::NAN);
    }
    let mut balanced = vec![0.0; depth];
    let mut largest = 0.0f64;
    let mut total = 0.0;
    for (balanced, (&weight, &factor)) in balanced.iter_mut().zip(weights.iter().zip(factors)) {
        if factor > 0.0 {
            *balanced = f64::from(weight) / f64::from(factor);
        }
        largest = largest.max(balanced.abs());
        total += balanced.abs();
    }
    if largest == 0.0 {
        return (vec![0; depth], 0.0);
    }

    // Rounding adds less than 1 to the magnitude of each weight.
    let max_total = f64::from(layout.max_weight_total(depth)) - depth as f64;
    let scale = f64::max(largest / f64::from(layout.max_weight), total / max_total);
    let integers = balanced.iter().map(|weight| (weight / scale).round() as i32).collect();
    (integers, scale as f32)
}

/// Writes one column of a panel, which must hold zeros.
fn write_column(layout: Layout, integers: &[i32], column: usize, panel: &mut [i32]) {
    let (first_sums, steps) = panel.split_at_mut(layout.panel_width());
    // Starting from here cancels what the inputs' offset adds to the sum.
    first_sums[column] = -layout.input_offset * integers.iter().sum::<i32>();

    let bits = i32::BITS as usize / layout.values_per_word();
    let mask = (1 << bits) - 1;
    for (part, integers) in integers.chunks(layout.step_count(integers.len())).enumerate() {
        for (step, integer) in steps.chunks_exact_mut(layout.panel_width()).zip(integers) {
            step[column] |= (integer & mask) << (part * bits);
        }
    }
}
