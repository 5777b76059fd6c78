use super::Float;
use super::dense::beats;
use super::elementwise::accumulate;
use crate::backend::{RowPairs, Segments};

#[inline(always)]
pub(crate) fn add_rows<F: Float>(rows: RowPairs<'_>, source: &[F], target: &mut [F]) {
    let RowPairs { width, pairs } = rows;
    if width == 1 {
        return pairs.iter().for_each(|&(to, from)| target[to as usize] += source[from as usize]);
    }
    for &(to, from) in pairs {
        accumulate(
            &source[from as usize * width..][..width],
            &mut target[to as usize * width..][..width],
        );
    }
}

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
        let rows = &x[ends[0] * width..ends[1] * width];
        y.copy_from_slice(&rows[..width]);
        winners.fill(0);
        for (row, values) in (0..).zip(rows.chunks_exact(width)).skip(1) {
            for ((best, winner), &value) in y.iter_mut().zip(winners.iter_mut()).zip(values) {
                (*best, *winner) =
                    if beats(value, *best) { (value, row) } else { (*best, *winner) };
            }
        }
    }
}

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
        for (row, dx) in (0..).zip(dx[ends[0] * width..ends[1] * width].chunks_exact_mut(width)) {
            for ((dx, &dy), &winner) in dx.iter_mut().zip(dy).zip(winners) {
                *dx = if winner == row { dy } else { F::zero() };
            }
        }
    }
}
