//! Kernels that make one row of several.
//!
//! They go through the input row by row and update a whole output row each time. So the inner loops
//! run along consecutive values, and each column is combined in the order of the rows.

use super::Float;
use super::dense::beats;
use super::elementwise::accumulate;
use crate::backend::{RowPairs, Segments};

/// For each pair in turn, adds a row of `source` to a row of `target`.
#[inline(always)]
pub(crate) fn add_rows<F: Float>(rows: RowPairs<'_>, source: &[F], target: &mut [F]) {
    let RowPairs { width, pairs } = rows;
    // Setting up a vector loop would cost more than adding a single value.
    if width == 1 {
        for &(to, from) in pairs {
            target[to as usize] += source[from as usize];
        }
        return;
    }
    for &(to, from) in pairs {
        let source_row = &source[from as usize * width..][..width];
        let target_row = &mut target[to as usize * width..][..width];
        accumulate(source_row, target_row);
    }
}

/// The largest value in each column of each sequence, and the row within the sequence that has it.
#[inline(always)]
pub(crate) fn reduce_max<F: Float>(
    segments: Segments<'_>,
    x: &[F],
    y: &mut [F],
    winners: &mut [i32],
) {
    let Segments { width, bounds } = segments;
    let outputs = y.chunks_exact_mut(width).zip(winners.chunks_exact_mut(width));
    for (ends, (y, winners)) in bounds.windows(2).zip(outputs) {
        let sequence = &x[ends[0] * width..ends[1] * width];
        y.copy_from_slice(&sequence[..width]);
        winners.fill(0);
        for (row, values) in (0..).zip(sequence.chunks_exact(width)).skip(1) {
            for ((best, winner), &value) in y.iter_mut().zip(winners.iter_mut()).zip(values) {
                // Both are written either way: a loop without a branch can be vectorized.
                let is_better = beats(value, *best);
                *best = if is_better { value } else { *best };
                *winner = if is_better { row } else { *winner };
            }
        }
    }
}

/// The gradient of [`reduce_max`]: `dy` in the winning rows, and zero in the others.
#[inline(always)]
pub(crate) fn reduce_max_backward<F: Float>(
    segments: Segments<'_>,
    dy: &[F],
    winners: &[i32],
    dx: &mut [F],
) {
    let Segments { width, bounds } = segments;
    let inputs = dy.chunks_exact(width).zip(winners.chunks_exact(width));
    for (ends, (dy, winners)) in bounds.windows(2).zip(inputs) {
        let d_sequence = &mut dx[ends[0] * width..ends[1] * width];
        for (row, dx) in (0..).zip(d_sequence.chunks_exact_mut(width)) {
            for ((dx, &dy), &winner) in dx.iter_mut().zip(dy).zip(winners) {
                *dx = if winner == row { dy } else { F::zero() };
            }
        }
    }
}
