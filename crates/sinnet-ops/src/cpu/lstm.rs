//! The recurrence of an LSTM.
//!
//! Rows are ordered by step and then by sequence. Steps depend on each other but sequences do not, so
//! the batch is cut into groups of sequences, and one task takes a group through all of its steps.
//! The arithmetic of the gates is the reference's; this file adds packed matmuls and threads.

use super::gemm::Packed;
use super::simd::vectorized;
use super::threads::for_each;
use crate::Result;
use crate::backend::Recurrence;
use crate::reference::lstm::{self, rows_by_group, slices_by_group};

/// Sequences in one task. That is two tiles of the matmul: enough to use each panel of the weights
/// twice, and few enough for a step's gates to stay in the L1 cache.
const GROUP_SEQUENCES: usize = 12;

/// [`Kernel::Lstm`](crate::backend::Kernel::Lstm).
pub(super) fn forward(
    shape: Recurrence<'_>,
    w: &[f32],
    start: &[f32],
    gates: &mut [f32],
    cells: &mut [f32],
    hidden: &mut [f32],
) -> Result<()> {
    let w = Packed::from_transposed(shape.width, 4 * shape.width, w, None)?;
    forward_packed(shape, &w, start, gates, cells, hidden)
}

/// [`forward`], with weights that are packed already.
pub(super) fn forward_packed(
    shape: Recurrence<'_>,
    w: &Packed,
    start: &[f32],
    gates: &mut [f32],
    cells: &mut [f32],
    hidden: &mut [f32],
) -> Result<()> {
    // For each group, its rows at each step.
    let gates = slices_by_group(shape, GROUP_SEQUENCES, gates);
    let cells = slices_by_group(shape, GROUP_SEQUENCES, cells);
    let hidden = slices_by_group(shape, GROUP_SEQUENCES, hidden);

    for_each(gates.into_iter().zip(cells).zip(hidden), |((gates, cells), hidden)| {
        let add_matmul = |hidden: &[f32], gates: &mut [f32]| w.multiply_add_block(hidden, gates);
        vectorized!(lstm::forward(start, [gates, cells, hidden], add_matmul));
        Ok(())
    })
}

/// [`Kernel::LstmBackward`](crate::backend::Kernel::LstmBackward). `saved` is its first four inputs.
pub(super) fn backward(
    shape: Recurrence<'_>,
    saved: [&[f32]; 4],
    w: &[f32],
    d_gates: &mut [f32],
    d_cells: &mut [f32],
    d_hidden: &mut [f32],
) -> Result<()> {
    let width = shape.width;
    let w = Packed::from_rows(4 * width, width, w)?;

    // For each group, its rows at each step.
    let rows = rows_by_group(shape, GROUP_SEQUENCES);
    let d_gates = slices_by_group(shape, GROUP_SEQUENCES, d_gates);
    // These have one row for each sequence, which is carried from step to step.
    let d_cells = d_cells.chunks_mut(GROUP_SEQUENCES * width);
    let d_hidden = d_hidden.chunks_mut(GROUP_SEQUENCES * width);

    let groups = rows.into_iter().zip(d_gates).zip(d_cells.zip(d_hidden));
    for_each(groups, |((rows, d_gates), (d_cells, d_hidden))| {
        let steps = rows.into_iter().zip(d_gates);
        let matmul = |d_gates: &[f32], d_hidden: &mut [f32]| w.multiply_block(d_gates, d_hidden);
        vectorized!(lstm::backward(width, steps, saved, [d_cells, d_hidden], matmul));
        Ok(())
    })
}
