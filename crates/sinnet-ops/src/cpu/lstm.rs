//! The recurrence of an LSTM, with a task for each group of sequences.

use super::gemm::Packed;
use super::simd::vectorized;
use super::threads::for_each;
use crate::Result;
use crate::backend::Recurrence;
use crate::reference::lstm::{self, rows_by_group, slices_by_group};

/// Two tiles of the product: enough to use each panel twice, while a step's gates stay in L1.
const GROUP: usize = 12;

pub(super) fn forward(
    shape: Recurrence<'_>,
    w: &[f32],
    start: &[f32],
    outputs: [&mut [f32]; 3],
) -> Result<()> {
    let width = shape.width;
    let w = Packed::from_columns(width, 4 * width, |unit| (&w[unit * width..][..width], 0.0))?;
    recur(shape, &w, start, outputs)
}

pub(super) fn recur(
    shape: Recurrence<'_>,
    w: &Packed,
    start: &[f32],
    outputs: [&mut [f32]; 3],
) -> Result<()> {
    let [gates, cells, hidden] = outputs.map(|values| slices_by_group(shape, GROUP, values));
    for_each(gates.into_iter().zip(cells).zip(hidden), |((gates, cells), hidden)| {
        vectorized!(lstm::forward(start, [gates, cells, hidden], |a, c| w.add_product(a, c)));
        Ok(())
    })
}

pub(super) fn backward(
    shape: Recurrence<'_>,
    saved: [&[f32]; 4],
    w: &[f32],
    [d_gates, d_cells, d_hidden]: [&mut [f32]; 3],
) -> Result<()> {
    let width = shape.width;
    let w = Packed::from_rows(4 * width, width, w)?;
    let steps = rows_by_group(shape, GROUP).into_iter().zip(slices_by_group(shape, GROUP, d_gates));
    let states = d_cells.chunks_mut(GROUP * width).zip(d_hidden.chunks_mut(GROUP * width));
    for_each(steps.zip(states), |((rows, d_gates), (d_cells, d_hidden))| {
        let steps = rows.into_iter().zip(d_gates);
        vectorized!(
            lstm::backward(width, steps, saved, [d_cells, d_hidden], |a, c| w.multiply_block(a, c))
        );
        Ok(())
    })
}
