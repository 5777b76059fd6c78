//! How large a layer's inputs are in a sample, leaving out its outliers.
//!
//! A quantized layer multiplies the rows that are far beyond these ranges in `f32`. A single huge row
//! in the sample must not widen them, or every row below it would count as tried.

use std::collections::BTreeMap;

/// The largest rows are left out, as long as they are at most one in this many.
const ROWS_PER_OUTLIER: usize = 20;

#[derive(Clone)]
pub(super) struct Ranges {
    width: usize,
    /// The rows, grouped by the power of two of their largest magnitude.
    groups: BTreeMap<i32, Group>,
}

#[derive(Clone)]
struct Group {
    rows: usize,
    /// The largest magnitude of each column.
    ranges: Vec<f32>,
}

impl Ranges {
    pub(super) fn new(width: usize) -> Self {
        Self { width, groups: BTreeMap::new() }
    }

    /// Counts a row, unless it is all zeros or is not finite.
    pub(super) fn add(&mut self, row: &[f32]) {
        let magnitude = row.iter().fold(0.0, |largest, value| value.abs().max(largest));
        if magnitude == 0.0 || !row.iter().all(|value| value.is_finite()) {
            return;
        }
        let power = magnitude.log2().floor() as i32;
        let empty = || Group { rows: 0, ranges: vec![0.0; self.width] };
        let group = self.groups.entry(power).or_insert_with(empty);
        group.rows += 1;
        widen(&mut group.ranges, row);
    }

    /// The largest magnitude of each column, among the rows that are not outliers.
    pub(super) fn of_usual_rows(&self) -> Vec<f32> {
        let all_rows: usize = self.groups.values().map(|group| group.rows).sum();
        let mut ranges = vec![0.0; self.width];
        let mut rows_left = all_rows;
        for group in self.groups.values() {
            if rows_left <= all_rows / ROWS_PER_OUTLIER {
                break;
            }
            widen(&mut ranges, &group.ranges);
            rows_left -= group.rows;
        }
        ranges
    }
}

fn widen(ranges: &mut [f32], row: &[f32]) {
    for (range, value) in ranges.iter_mut().zip(row) {
        *range = range.max(value.abs());
    }
}
