//! Training a block of a convolutional encoder: window, maxout, layer norm, dropout and residual.

use super::rows::{RowChoice, Tile, gather_windows, row_count, share_out, spread};
use crate::backend::{Dense, Mask};
use crate::cpu::gemm::BLOCK_ROWS;
use crate::cpu::maxout;
use crate::cpu::recycle::Scratch;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::reference::{elementwise, rowwise};
use crate::{DType, DropoutMask, Error, Ops, Result, Tensor};

/// Short tiles make tasks of nearly equal size.
const TILE_ROWS: usize = 2;
const TASK_TILES: usize = BLOCK_ROWS / TILE_ROWS;

/// The weights and settings of a block.
#[derive(Clone)]
pub struct Block {
    /// The window's rows on each side.
    pub radius: usize,
    /// `(nO, nP, nI)` and `(nO, nP)`.
    pub weights: [Tensor; 2],
    /// The gain and bias of a layer norm.
    pub norm: Option<[Tensor; 2]>,
    /// The dropout after that.
    pub mask: Option<DropoutMask>,
    /// Whether the input is added at the end.
    pub is_residual: bool,
}

/// What the backward pass needs. The matrices have only the rows that were computed.
pub struct BlockState {
    block: Block,
    size: Dense,
    count: usize,
    tiles: Vec<Tile>,
    windows: Scratch,
    best: Scratch,
    winners: Vec<u8>,
}

/// The gradients of a block's input, of its `weights`, and of its `norm`.
pub type BlockGradients = (Tensor, [Tensor; 2], Option<[Tensor; 2]>);

/// Cuts a matrix of the computed rows into a part for each task.
fn by_task<'a, T>(tiles: &[Tile], mut matrix: &'a mut [T], width: usize) -> Vec<&'a mut [T]> {
    let part = |tiles| matrix.split_off_mut(..row_count(tiles) * width).unwrap_or_default();
    tiles.chunks(TASK_TILES).map(part).collect()
}

impl Block {
    /// `(rows, width)` to `(rows, nO)`, with zeros in the rows that are not wanted.
    pub fn forward(self, x: &Tensor, rows: &RowChoice) -> Result<(Tensor, BlockState)> {
        let [weights, bias] = &self.weights;
        let &[n_out @ (1..), pieces @ 1..=256, n_in @ (1..)] = weights.shape() else {
            return Err(Error::Invalid(format!(
                "weights of shape {:?} have no product",
                weights.shape()
            )));
        };
        let (count, width) = (rows.count(), x.width());
        expect("shape", &[count, width][..], x.shape())?;
        expect(
            "width",
            Some(n_in),
            self.radius.checked_mul(2).and_then(|sides| width.checked_mul(sides + 1)),
        )?;
        expect("bias shape", &[n_out, pieces][..], bias.shape())?;
        expect("width", n_out, if self.is_residual { width } else { n_out })?;
        self.norm
            .iter()
            .flatten()
            .try_for_each(|vector| expect("norm shape", &[n_out][..], vector.shape()))?;
        let size = Dense { rows: rows.wanted_count(), n_in, n_out, pieces };
        let (x, packed, norm, mask) = (
            x.as_slice()?,
            maxout::pack(size, weights.as_slice()?, bias.as_slice()?)?,
            self.norm_slices()?,
            self.mask(count, n_out),
        );
        let (tiles, mut y) =
            (rows.tiles(TILE_ROWS, false), Ops::cpu().allocate([count, n_out], DType::F32)?);
        let (mut windows, mut best, mut winners) = (
            Scratch::new(size.rows * n_in)?,
            Scratch::new(size.rows * n_out)?,
            vec![0; size.rows * n_out],
        );
        let saved = by_task(&tiles, &mut windows, n_in)
            .into_iter()
            .zip(by_task(&tiles, &mut best, n_out))
            .zip(by_task(&tiles, &mut winners, n_out));
        for_each(
            share_out(&tiles, TASK_TILES, 0, y.as_mut_slice()?, n_out).into_iter().zip(saved),
            |((tiles, first, share), ((windows, best), winners))| {
                vectorized!(gather_windows(tiles, x, width, self.radius, windows));
                maxout::forward_block(size, &packed, windows, best, winners)?;
                let mut scratch = Scratch::new(2 * best.len())?;
                let (normal, dropped) = scratch.split_at_mut(best.len());
                vectorized!({
                    let mut values = &*best;
                    if let Some([gain, bias]) = norm {
                        rowwise::layer_norm(values, gain, bias, normal);
                        values = normal;
                    }
                    if let Some(mask) = mask {
                        each_tile(
                            tiles,
                            n_out,
                            #[inline(always)]
                            |place, own| {
                                elementwise::dropout(
                                    mask,
                                    place,
                                    &values[own.clone()],
                                    &mut dropped[own],
                                )
                            },
                        );
                        values = dropped;
                    }
                    spread(tiles, values, self.is_residual.then_some(x), n_out, first, share);
                });
                Ok(())
            },
        )?;
        Ok((y, BlockState { block: self, size, count, tiles, windows, best, winners }))
    }

    fn norm_slices(&self) -> Result<Option<[&[f32]; 2]>> {
        self.norm.as_ref().map(|[gain, bias]| Ok([gain.as_slice()?, bias.as_slice()?])).transpose()
    }

    /// The mask that the whole matrix would get, so that skipping rows changes nothing.
    fn mask(&self, count: usize, n_out: usize) -> Option<Mask> {
        self.mask.map(|mask| mask.for_shape(count * n_out, n_out))
    }
}

/// Calls `work` with each tile's first position in the whole matrix, and its range in the compact one.
#[inline(always)]
fn each_tile(tiles: &[Tile], width: usize, mut work: impl FnMut(usize, std::ops::Range<usize>)) {
    let mut done = 0;
    for Tile { rows, .. } in tiles {
        work(rows.start * width, done..done + rows.len() * width);
        done += rows.len() * width;
    }
}

impl BlockState {
    /// `dy` must be zero in the rows that were not wanted.
    pub fn backward(&self, dy: &Tensor) -> Result<BlockGradients> {
        let (ops, size @ Dense { n_in, n_out, pieces, .. }) = (Ops::cpu(), self.size);
        expect("gradient shape", &[self.count, n_out][..], dy.shape())?;
        let (dy, mut d_best) = (dy.as_slice()?, Scratch::new(size.rows * n_out)?);
        let d_norm = self.through_tail(dy, &mut d_best)?;
        let (mut dw, mut db) = (
            ops.allocate([n_out, pieces, n_in], DType::F32)?,
            ops.allocate([n_out, pieces], DType::F32)?,
        );
        maxout::weight_gradients(
            size,
            &d_best,
            &self.winners,
            &self.windows,
            [dw.as_mut_slice()?, db.as_mut_slice()?],
        )?;
        let mut d_windows = Scratch::new(size.rows * n_in)?;
        maxout::input_gradient(
            size,
            &d_best,
            &self.winners,
            self.block.weights[0].as_slice()?,
            &mut d_windows,
        )?;
        Ok((self.through_windows(dy, &d_windows)?, [dw, db], d_norm))
    }

    /// Back through dropout and layer norm. Returns the norm's gradients.
    fn through_tail(&self, dy: &[f32], d_best: &mut [f32]) -> Result<Option<[Tensor; 2]>> {
        let (n_out, norm) = (self.size.n_out, self.block.norm_slices()?);
        let (mask, mut best) = (self.block.mask(self.count, n_out), &self.best[..]);
        let mut sums = vec![0.0; self.tiles.len().div_ceil(TASK_TILES) * 2 * n_out];
        let parts = self
            .tiles
            .chunks(TASK_TILES)
            .zip(by_task(&self.tiles, d_best, n_out))
            .zip(sums.chunks_mut(2 * n_out));
        let tasks: Vec<_> = parts
            .map(|((tiles, d_best), sums)| {
                (tiles, best.split_off(..d_best.len()).unwrap_or_default(), d_best, sums)
            })
            .collect();
        for_each(tasks.into_iter(), |(tiles, best, d_best, sums)| {
            let (mut d_normal, (d_gain, d_bias)) =
                (Scratch::new(best.len())?, sums.split_at_mut(n_out));
            vectorized!({
                each_tile(
                    tiles,
                    n_out,
                    #[inline(always)]
                    |place, own| match mask {
                        Some(mask) => {
                            elementwise::dropout(mask, place, &dy[place..], &mut d_normal[own])
                        }
                        None => d_normal[own.clone()].copy_from_slice(&dy[place..][..own.len()]),
                    },
                );
                match norm {
                    Some([gain, _]) => rowwise::layer_norm_backward(
                        &d_normal,
                        best,
                        gain,
                        [d_best, d_gain, d_bias],
                    ),
                    None => d_best.copy_from_slice(&d_normal),
                }
            });
            Ok(())
        })?;
        let mut total = vec![0.0f32; 2 * n_out];
        rowwise::sum_rows(&sums, &mut total);
        norm.map(|_| {
            Ok([
                Tensor::new([n_out], total[..n_out].to_vec())?,
                Tensor::new([n_out], total[n_out..].to_vec())?,
            ])
        })
        .transpose()
    }

    /// Each row gets its share of the gradient of every computed window that it is in.
    fn through_windows(&self, dy: &[f32], d_windows: &[f32]) -> Result<Tensor> {
        let (Block { radius, is_residual, .. }, n_in) = (&self.block, self.size.n_in);
        let (width, mut computed) = (n_in / (2 * radius + 1), vec![None; self.count]);
        let rows = self.tiles.iter().flat_map(|tile| tile.rows.clone().map(move |row| (row, tile)));
        rows.zip(d_windows.chunks_exact(n_in))
            .for_each(|((row, tile), window)| computed[row] = Some((&tile.sequence, window)));
        let mut dx = Ops::cpu().allocate([self.count, width], DType::F32)?;
        for_each(
            dx.as_mut_slice::<f32>()?.chunks_mut(2 * BLOCK_ROWS * width).enumerate(),
            |(task, dx)| {
                match is_residual {
                    true => dx.copy_from_slice(&dy[task * 2 * BLOCK_ROWS * width..][..dx.len()]),
                    false => dx.fill(0.0),
                }
                vectorized!(for (row, dx) in
                    (task * 2 * BLOCK_ROWS..).zip(dx.chunks_exact_mut(width))
                {
                    let first = row.saturating_sub(*radius);
                    for (neighbour, found) in
                        (first..).zip(&computed[first..self.count.min(row + radius + 1)])
                    {
                        if let Some((_, window)) =
                            found.filter(|(sequence, _)| sequence.contains(&row))
                        {
                            elementwise::accumulate(
                                &window[(row + radius - neighbour) * width..][..width],
                                dx,
                            );
                        }
                    }
                });
                Ok(())
            },
        )?;
        Ok(dx)
    }
}
