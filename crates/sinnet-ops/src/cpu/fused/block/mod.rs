//! The CPU's kernel for training a [`Block`]: window, maxout, layer norm, dropout and residual sum.
//!
//! Only the wanted rows are computed. The input, the output and their gradients are *full* matrices,
//! with every row. All that lies between them is *compact*: it has just the wanted rows, in order.
//!
//! The wanted rows are cut into tiles of consecutive rows, and a fixed number of tiles is one task
//! for a thread. A task takes its rows through all the stages, so that they stay in its cache.

mod candidates;

use candidates::Candidates;

use super::rows::{RowChoice, Tile, row_count, runs, share_out, spread};
use super::winograd::TILE_ROWS;
use crate::backend::{DenseSize, LAYER_NORM_EPSILON, Mask};
use crate::cpu::maxout;
use crate::cpu::recycle::Scratch;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::ops::{Block, BlockGradients, Norm};
use crate::reference::{elementwise, rowwise};
use crate::{DType, Ops, Result, Tensor};

/// Enough to repay loading the weights, and few enough for the threads' loads to be even. The matmul
/// takes six rows at a time, and Winograd's algorithm gives it one for each tile.
const TASK_TILES: usize = 18;

/// What the backward pass needs from the forward pass.
pub(crate) struct Saved {
    /// The maxout's size, with the rows of a compact matrix.
    size: DenseSize,
    tiles: Vec<Tile>,
    /// The block's input.
    x: Tensor,
    /// The maxout's output, which is compact.
    best: Scratch,
    /// The piece that won each value of `best`.
    winners: Vec<u8>,
}

/// The stages between the maxout and the residual sum.
#[derive(Clone, Copy)]
struct NormAndDropout<'a> {
    width: usize,
    norm: Option<NormValues<'a>>,
    /// The mask of the full matrix, so that skipping rows does not change which values are dropped.
    mask: Option<Mask>,
}

#[derive(Clone, Copy)]
struct NormValues<'a> {
    gain: &'a [f32],
    bias: &'a [f32],
}

impl<'a> NormAndDropout<'a> {
    fn of(block: &'a Block, full_rows: usize, width: usize) -> Result<Self> {
        let norm = match &block.norm {
            Some(norm) => {
                Some(NormValues { gain: norm.gain.as_slice()?, bias: norm.bias.as_slice()? })
            }
            None => None,
        };
        let mask = block.mask.map(|mask| mask.for_shape(full_rows * width, width));
        Ok(Self { width, norm, mask })
    }

    /// Applies both stages to the compact rows of `tiles`. `scratch` is at least twice as long as `best`.
    #[inline(always)]
    fn forward<'s>(self, tiles: &[Tile], best: &'s [f32], scratch: &'s mut [f32]) -> &'s [f32] {
        let (normalized, dropped) = scratch[..2 * best.len()].split_at_mut(best.len());
        let mut values = best;
        if let Some(NormValues { gain, bias }) = self.norm {
            rowwise::layer_norm(LAYER_NORM_EPSILON, values, gain, bias, normalized);
            values = normalized;
        }
        if let Some(mask) = self.mask {
            let mut start = 0;
            for rows in runs(tiles) {
                let compact = start..start + rows.len() * self.width;
                start = compact.end;
                let full_start = rows.start * self.width;
                elementwise::dropout(
                    mask,
                    full_start,
                    &values[compact.clone()],
                    &mut dropped[compact],
                );
            }
            values = dropped;
        }
        values
    }

    /// Copies the rows of `tiles` from the full `dy` to `compact`, through the dropout if there is one.
    #[inline(always)]
    fn backprop_dropout(self, tiles: &[Tile], dy: &[f32], compact: &mut [f32]) {
        let mut start = 0;
        for rows in runs(tiles) {
            let full_start = rows.start * self.width;
            let len = rows.len() * self.width;
            let source = &dy[full_start..][..len];
            let target = &mut compact[start..][..len];
            match self.mask {
                Some(mask) => elementwise::dropout(mask, full_start, source, target),
                None => target.copy_from_slice(source),
            }
            start += len;
        }
    }
}

/// Cuts a compact matrix into a part for each task.
fn split_by_task<'a, T>(tiles: &[Tile], mut matrix: &'a mut [T], width: usize) -> Vec<&'a mut [T]> {
    let mut parts = Vec::with_capacity(tiles.len().div_ceil(TASK_TILES));
    for task_tiles in tiles.chunks(TASK_TILES) {
        let (part, rest) = matrix.split_at_mut(row_count(task_tiles) * width);
        parts.push(part);
        matrix = rest;
    }
    parts
}

/// `(rows, width)` to `(rows, nO)`, with zeros in the rows that are not wanted.
///
/// `Ops` has checked the shapes. `full_size` is the size of the maxout on every row.
pub(crate) fn forward(
    block: &Block,
    full_size: DenseSize,
    x: &Tensor,
    rows: &RowChoice,
) -> Result<(Tensor, Saved)> {
    let DenseSize { rows: full_rows, n_out, .. } = full_size;
    let size = DenseSize { rows: rows.wanted_count(), ..full_size };
    let matmul = Candidates::new(block, size, x)?;
    let norm_and_dropout = NormAndDropout::of(block, full_rows, n_out)?;
    let residual = if block.is_residual { Some(x.as_slice()?) } else { None };

    let tiles = rows.tiles(TILE_ROWS, false);
    let mut y = Ops::cpu().allocate([full_rows, n_out], DType::F32)?;
    let mut best = Scratch::new(size.rows * n_out)?;
    let mut winners = vec![0; size.rows * n_out];

    let y_parts = share_out(&tiles, TASK_TILES, 0, y.as_mut_slice()?, n_out);
    let best_parts = split_by_task(&tiles, &mut best, n_out);
    let winner_parts = split_by_task(&tiles, &mut winners, n_out);
    let saved_parts = best_parts.into_iter().zip(winner_parts);
    for_each(y_parts.into_iter().zip(saved_parts), |(y_part, saved_part)| {
        let (tiles, first_row, y) = y_part;
        let (best, winners) = saved_part;
        // The later stages use the candidates' memory again, since it is in cache.
        let mut scratch = Scratch::new(size.pieces.max(2) * best.len())?;
        let candidates = &mut scratch[..size.pieces * best.len()];
        matmul.write(tiles, candidates)?;
        maxout::pick_winners(size, candidates, best, winners);
        vectorized!({
            let values = norm_and_dropout.forward(tiles, best, &mut scratch);
            spread(tiles, values, residual, n_out, first_row, y);
        });
        Ok(())
    })?;
    Ok((y, Saved { size, tiles, x: x.clone(), best, winners }))
}

/// The rows of the full matrix that `tiles` stand for.
fn rows_of(tiles: &[Tile]) -> impl Iterator<Item = usize> + Clone {
    tiles.iter().flat_map(|tile| tile.rows.clone())
}

/// The gradients of [`forward`]. `dy` is zero in the rows that were not wanted.
pub(crate) fn backward(block: &Block, saved: &Saved, dy: &Tensor) -> Result<BlockGradients> {
    let size = saved.size;
    let dy = dy.as_slice()?;

    let mut d_best = Scratch::new(size.rows * size.n_out)?;
    let d_norm = backprop_norm_and_dropout(block, saved, dy, &mut d_best)?;

    let centres: Vec<usize> = rows_of(&saved.tiles).collect();
    let backward = maxout::Backward {
        size,
        radius: block.radius,
        centres: &centres,
        dy: &d_best,
        winners: &saved.winners,
    };
    let mut d_weights = Ops::cpu().allocate(block.weights.shape(), DType::F32)?;
    let mut d_bias = Ops::cpu().allocate(block.bias.shape(), DType::F32)?;
    let d_params = [d_weights.as_mut_slice()?, d_bias.as_mut_slice()?];
    backward.weight_gradients(saved.x.as_slice()?, d_params)?;

    let mut dx = Ops::cpu().allocate(saved.x.shape(), DType::F32)?;
    let d_residual = if block.is_residual { Some(dy) } else { None };
    backward.input_gradient(block.weights.as_slice()?, d_residual, dx.as_mut_slice()?)?;
    Ok(BlockGradients { input: dx, weights: d_weights, bias: d_bias, norm: d_norm })
}

/// One task's part of the way back through dropout and layer norm.
struct NormBackwardTask<'a> {
    tiles: &'a [Tile],
    best: &'a [f32],
    d_best: &'a mut [f32],
    /// The gradients of the gain and then of the bias, summed over this task's rows only.
    d_params: &'a mut [f32],
}

/// Writes the gradient of the maxout's output, and returns the gradients of the layer norm's params.
fn backprop_norm_and_dropout(
    block: &Block,
    saved: &Saved,
    dy: &[f32],
    d_best: &mut [f32],
) -> Result<Option<Norm>> {
    let width = saved.size.n_out;
    let stages = NormAndDropout::of(block, saved.x.rows(), width)?;

    // Each task sums into a row of its own, so that the totals do not depend on the thread count.
    let task_count = saved.tiles.len().div_ceil(TASK_TILES);
    let mut d_params_by_task = vec![0.0; task_count * 2 * width];
    let parts = saved
        .tiles
        .chunks(TASK_TILES)
        .zip(split_by_task(&saved.tiles, d_best, width))
        .zip(d_params_by_task.chunks_mut(2 * width));
    let mut tasks = Vec::with_capacity(task_count);
    let mut start = 0;
    for ((tiles, d_best), d_params) in parts {
        let best = &saved.best[start..][..d_best.len()];
        start += best.len();
        tasks.push(NormBackwardTask { tiles, best, d_best, d_params });
    }

    for_each(tasks.into_iter(), |NormBackwardTask { tiles, best, d_best, d_params }| {
        let mut d_normalized = Scratch::new(best.len())?;
        let (d_gain, d_bias) = d_params.split_at_mut(width);
        vectorized!({
            stages.backprop_dropout(tiles, dy, &mut d_normalized);
            match stages.norm {
                Some(norm) => {
                    let gradients = [d_best, d_gain, d_bias];
                    rowwise::layer_norm_backward(
                        LAYER_NORM_EPSILON,
                        &d_normalized,
                        best,
                        norm.gain,
                        gradients,
                    );
                }
                None => d_best.copy_from_slice(&d_normalized),
            }
        });
        Ok(())
    })?;

    if block.norm.is_none() {
        return Ok(None);
    }
    let mut d_params = vec![0.0f32; 2 * width];
    rowwise::sum_rows(&d_params_by_task, &mut d_params);
    let (d_gain, d_bias) = d_params.split_at(width);
    Ok(Some(Norm {
        gain: Tensor::new([width], d_gain.to_vec())?,
        bias: Tensor::new([width], d_bias.to_vec())?,
    }))
}
