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
    for (source, target) in
        source.chunks(block.source_width).zip(target.chunks_mut(block.target_width))
    {
        target[block.target_start..][..block.width]
            .copy_from_slice(&source[block.source_start..][..block.width]);
    }
}

/// The rows in the window around `row` that lie inside its sequence.
#[inline(always)]
fn neighbours(windows: Windows<'_>, row: usize) -> Range<usize> {
    let next = windows.bounds.partition_point(|&bound| bound <= row);
    row.saturating_sub(windows.radius).max(windows.bounds[next - 1])
        ..(row + windows.radius + 1).min(windows.bounds[next])
}

/// Writes the windows from `first_row` on.
#[inline(always)]
pub(crate) fn seq2col<F: Float>(windows: Windows<'_>, first_row: usize, x: &[F], y: &mut [F]) {
    let Windows { width, radius, .. } = windows;
    for (row, window) in (first_row..).zip(y.chunks_exact_mut((2 * radius + 1) * width)) {
        let rows = neighbours(windows, row);
        let (before, rest) = window.split_at_mut((rows.start + radius - row) * width);
        let (inside, after) = rest.split_at_mut(rows.len() * width);
        before.fill(F::zero());
        inside.copy_from_slice(&x[rows.start * width..rows.end * width]);
        after.fill(F::zero());
    }
}

/// Writes the gradients from `first_row` on.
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
