//! Maxout's forward pass: one matmul for all pieces, then the largest piece of each output.
//!
//! The weights are packed *piece-major*: a row of the matmul's result has piece 0 of every output,
//! then piece 1 of every output, and so on. Pieces can then be compared a whole vector at a time.
//! Each block of rows is compared straight after its matmul, while it is still in cache.

use crate::Result;
use crate::backend::DenseSize;
use crate::cpu::gemm::{BLOCK_ROWS, Column, Packed};
use crate::cpu::recycle::Scratch;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::reference::dense::beats;

/// Writes the outputs and the index of the piece that won each, both `(rows, n_out)`.
pub(in crate::cpu) fn forward(
    size: DenseSize,
    x: &[f32],
    w: &[f32],
    b: &[f32],
    y: &mut [f32],
    winners: &mut [u8],
) -> Result<()> {
    let packed = pack(size, w, b)?;
    let x_blocks = x.chunks(BLOCK_ROWS * size.n_in);
    let y_blocks = y.chunks_mut(BLOCK_ROWS * size.n_out);
    let winner_blocks = winners.chunks_mut(BLOCK_ROWS * size.n_out);
    for_each(x_blocks.zip(y_blocks).zip(winner_blocks), |((x, y), winners)| {
        let mut candidates = Scratch::new(y.len() * size.pieces)?;
        packed.multiply_block(x, &mut candidates);
        pick_winners(size, &candidates, y, winners);
        Ok(())
    })
}

/// The unit whose weights go to `column` in piece-major order.
pub(in crate::cpu) fn unit_of_column(size: DenseSize, column: usize) -> usize {
    let piece = column / size.n_out;
    let output = column % size.n_out;
    output * size.pieces + piece
}

/// The weights that compute the candidate in `column`.
pub(in crate::cpu) fn column_weights(size: DenseSize, w: &[f32], column: usize) -> &[f32] {
    &w[unit_of_column(size, column) * size.n_in..][..size.n_in]
}

/// Packs the weights and biases in piece-major order.
pub(in crate::cpu) fn pack(size: DenseSize, w: &[f32], b: &[f32]) -> Result<Packed> {
    Packed::from_columns(size.n_in, size.n_out * size.pieces, |column| Column {
        values: column_weights(size, w, column),
        bias: b[unit_of_column(size, column)],
    })
}

/// Writes the largest piece of each output and its index, from piece-major rows of `candidates`.
pub(in crate::cpu) fn pick_winners(
    size: DenseSize,
    candidates: &[f32],
    y: &mut [f32],
    winners: &mut [u8],
) {
    let DenseSize { n_out, pieces, .. } = size;
    let candidate_rows = candidates.chunks_exact(n_out * pieces);
    let output_rows = y.chunks_exact_mut(n_out).zip(winners.chunks_exact_mut(n_out));
    vectorized!({
        for (candidates, (y, winners)) in candidate_rows.zip(output_rows) {
            pick_winners_in_row(candidates, y, winners);
        }
    });
}

#[inline(always)]
fn pick_winners_in_row(candidates: &[f32], y: &mut [f32], winners: &mut [u8]) {
    let n_out = y.len();
    y.copy_from_slice(&candidates[..n_out]);
    winners.fill(0);
    for (piece, values) in candidates.chunks_exact(n_out).enumerate().skip(1) {
        for ((best, winner), &value) in y.iter_mut().zip(winners.iter_mut()).zip(values) {
            let mask = win_mask(value, *best);
            *best = select(mask, value, *best);
            // Pieces come in increasing order, so `max` stores this one's index only if it won.
            *winner = (*winner).max(piece as u8 & mask as u8);
        }
    }
}

/// All ones if `value` replaces `best`, and otherwise all zeros.
#[inline(always)]
fn win_mask(value: f32, best: f32) -> u32 {
    u32::from(beats(value, best)).wrapping_neg()
}

/// Chooses with bit operations. An `if` would compile to conditional stores, which are slow.
#[inline(always)]
fn select(mask: u32, if_set: f32, if_clear: f32) -> f32 {
    f32::from_bits((if_set.to_bits() & mask) | (if_clear.to_bits() & !mask))
}
