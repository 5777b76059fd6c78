//! Kernels that move values.
//!
//! A row's *window* is `2 * radius + 1` slots, each as wide as a row. They hold its neighbours in
//! order, with the row itself in the middle, and zeros where its sequence has no such neighbour.

use std::ops::Range;

use super::Float;
use super::elementwise::accumulate;
use crate::backend::{Columns, Span, Windows};

pub(super) fn copy_spans<T: Copy>(spans: &[Span], source: &[T], target: &mut [T]) {
    for span in spans {
        target[span.target..][..span.len].copy_from_slice(&source[span.source..][..span.len]);
    }
}

pub(crate) fn copy_columns<T: Copy>(block: Columns, source: &[T], target: &mut [T]) {
    let rows = source.chunks(block.source_width).zip(target.chunks_mut(block.target_width));
    for (source_row, target_row) in rows {
        let columns = &source_row[block.source_start..][..block.width];
        target_row[block.target_start..][..block.width].copy_from_slice(columns);
    }
}

/// The rows in the window around `row` that lie inside its sequence.
#[inline(always)]
fn neighbours(windows: Windows<'_>, row: usize) -> Range<usize> {
    let Windows { radius, bounds, .. } = windows;
    let next_sequence = bounds.partition_point(|&bound| bound <= row);
    let start = row.saturating_sub(radius).max(bounds[next_sequence - 1]);
    let end = (row + radius + 1).min(bounds[next_sequence]);
    start..end
}

/// Fills `y` with the windows of the rows from `first_row` on. `x` has all rows.
#[inline(always)]
pub(crate) fn seq2col<F: Float>(windows: Windows<'_>, first_row: usize, x: &[F], y: &mut [F]) {
    let Windows { width, radius, .. } = windows;
    for (row, window) in (first_row..).zip(y.chunks_exact_mut((2 * radius + 1) * width)) {
        let rows = neighbours(windows, row);
        // The neighbours are consecutive in `x`, so they are one copy.
        let first_slot = rows.start + radius - row;
        let (before, rest) = window.split_at_mut(first_slot * width);
        let (inside, after) = rest.split_at_mut(rows.len() * width);
        before.fill(F::zero());
        inside.copy_from_slice(&x[rows.start * width..rows.end * width]);
        after.fill(F::zero());
    }
}

/// Fills `dx` with the gradients of the rows from `first_row` on. `dy` has all windows.
///
/// Each row gathers from the windows that hold it, so that threads never write to the same row.
#[inline(always)]
pub(crate) fn seq2col_backward<F: Float>(
    windows: Windows<'_>,
    first_row: usize,
    dy: &[F],
    dx: &mut [F],
) {
    let Windows { width, radius, .. } = windows;
    for (row, dx) in (first_row..).zip(dx.chunks_exact_mut(width)) {
        dx.fill(F::zero());
        for neighbour in neighbours(windows, row) {
            let slot = neighbour * (2 * radius + 1) + (row + radius - neighbour);
            accumulate(&dy[slot * width..][..width], dx);
        }
    }
}
