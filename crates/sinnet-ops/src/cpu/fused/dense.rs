//! A product with packed weights, the window before it, and the work on each row after it. A block
//! of rows goes through all of that while it is in cache.

use super::rows::{RowChoice, Tile, gather_windows, row_count, share_out, spread};
use super::winograd::{TILE_ROWS, Winograd};
use crate::cpu::gemm::Packed;
use crate::cpu::recycle::Scratch;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::reference::dense::beats;
use crate::reference::{activation, elementwise, rowwise};
use crate::{Activation, DType, Error, Ops, Result, Tensor};

/// Tiles in one task: whole register tiles of the product, whether it takes rows or Winograd's tiles.
const TASK_TILES: usize = 12;
/// Winograd's weights are twice as large, which a few rows do not repay.
const LEAST_WINOGRAD_ROWS: usize = 32;
/// For narrower rows its transforms cost more than they save.
const LEAST_WINOGRAD_WIDTH: usize = 16;

/// Work on each row after a product.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Tail {
    Activate(Activation),
    LayerNorm {
        gain: Tensor,
        bias: Tensor,
    },
    /// With its temperature.
    Softmax(f64),
    /// Adds the next of the addends.
    Add,
}

/// What a [`Dense`] reads.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A matrix.
    Rows(&'a [f32]),
    /// For each row, its product with [`Dense::side_weights`]. `None` stands for a row of zeros.
    SideProducts(&'a [Option<&'a [f32]>]),
}

/// A window, then an affine or maxout layer, then a [`Tail`].
pub struct Dense {
    /// Of one row, not of its window.
    width: usize,
    reach: usize,
    n_out: usize,
    /// Piece by piece, like the columns of the weights.
    bias: Vec<f32>,
    direct: Option<Packed>,
    winograd: Option<Winograd>,
    tail: Vec<Tail>,
}

impl Dense {
    /// `weights` is `(nO, nP, nI)` and `bias` `(nO, nP)`, where `nI` spans a window of `reach` rows on each side.
    pub fn new(
        weights: &Tensor,
        bias: &Tensor,
        reach: usize,
        tail: Vec<Tail>,
        allows_winograd: bool,
    ) -> Result<Self> {
        let dense = Self::for_side_products(weights, bias, reach, tail)?;
        let (w, n_in, columns) = (weights.as_slice::<f32>()?, weights.width(), dense.bias.len());
        let column =
            |at: usize| (&w[unit_of(at, dense.n_out, columns) * n_in..][..n_in], dense.bias[at]);
        let direct = Some(Packed::from_columns(n_in, columns, column)?);
        let is_worthwhile =
            allows_winograd && reach == 1 && dense.width.min(columns) >= LEAST_WINOGRAD_WIDTH;
        let winograd =
            is_worthwhile.then(|| Winograd::new(dense.width, columns, column)).transpose()?;
        Ok(Self { direct, winograd, ..dense })
    }

    /// The same, to run on [`Source::SideProducts`] only. It holds no weights.
    pub fn for_side_products(
        weights: &Tensor,
        bias: &Tensor,
        reach: usize,
        tail: Vec<Tail>,
    ) -> Result<Self> {
        let &[n_out @ (1..), pieces @ (1..), n_in @ (1..)] = weights.shape() else {
            return Err(Error::Invalid(format!(
                "weights of shape {:?} have no product",
                weights.shape()
            )));
        };
        let (width, b) = (n_in / (2 * reach + 1), bias.as_slice::<f32>()?);
        expect("window width", n_in, width * (2 * reach + 1))?;
        expect("bias count", n_out * pieces, b.len())?;
        for part in &tail {
            if let Tail::LayerNorm { gain, bias } = part {
                expect(
                    "gain and bias counts",
                    [n_out; 2],
                    [gain.as_slice::<f32>()?.len(), bias.as_slice::<f32>()?.len()],
                )?;
            }
        }
        let bias = (0..b.len()).map(|at| b[unit_of(at, n_out, b.len())]).collect();
        Ok(Self { width, reach, n_out, bias, direct: None, winograd: None, tail })
    }

    /// The weights of a plain layer that gives what a row adds to each window that it is in.
    pub fn side_weights(weights: &Tensor, reach: usize) -> Result<Tensor> {
        let (w, n_in, sides) = (weights.as_slice::<f32>()?, weights.width(), 2 * reach + 1);
        let (columns, width) = (w.len() / n_in, n_in / sides);
        let rows = (0..sides * columns).flat_map(|at| {
            &w[unit_of(at % columns, weights.rows(), columns) * n_in + at / columns * width..]
                [..width]
        });
        Tensor::new([sides * columns, 1, width], rows.copied().collect())
    }

    /// Whether many rows take Winograd's way.
    pub fn has_winograd(&self) -> bool {
        self.winograd.is_some()
    }

    /// `(rows, nO)`, in which rows that are not wanted are arbitrary. Each addend has that shape too.
    pub fn run(&self, source: Source<'_>, rows: &RowChoice, addends: &[&[f32]]) -> Result<Tensor> {
        let (count, columns) = (rows.count(), self.bias.len());
        match source {
            Source::Rows(x) => expect("value count", count * self.width, x.len())?,
            Source::SideProducts(all) => {
                expect("row count", count, all.len())?;
                all.iter().flatten().try_for_each(|row| {
                    expect("width", (2 * self.reach + 1) * columns, row.len())
                })?;
            }
        }
        expect(
            "addend count",
            self.tail.iter().filter(|part| matches!(part, Tail::Add)).count(),
            addends.len(),
        )?;
        addends
            .iter()
            .try_for_each(|addend| expect("value count", count * self.n_out, addend.len()))?;
        let winograd =
            self.winograd.as_ref().filter(|_| rows.wanted_count() >= LEAST_WINOGRAD_ROWS);
        let (tiles, mut y) = (
            rows.tiles(TILE_ROWS, winograd.is_some()),
            Ops::cpu().allocate([count, self.n_out], DType::F32)?,
        );
        for_each(
            share_out(&tiles, TASK_TILES, y.as_mut_slice()?, self.n_out).into_iter(),
            |(tiles, first, share)| {
                let mut candidates = Scratch::new((row_count(tiles) + TILE_ROWS) * columns)?;
                match (source, winograd) {
                    (Source::Rows(x), Some(winograd))
                        if winograd.multiply(tiles, x, &mut candidates)? => {}
                    (Source::Rows(x), _) => {
                        self.multiply(tiles, x, &mut candidates[..row_count(tiles) * columns])?
                    }
                    (Source::SideProducts(products), _) => {
                        vectorized!(self.add_sides(tiles, products, &mut candidates))
                    }
                }
                self.finish(tiles, &mut candidates, addends, first, share)
            },
        )?;
        Ok(y)
    }

    fn multiply(&self, tiles: &[Tile], x: &[f32], candidates: &mut [f32]) -> Result<()> {
        let direct = self
            .direct
            .as_ref()
            .ok_or_else(|| Error::Invalid("this layer takes only side products".into()))?;
        let (count, span) =
            (row_count(tiles), tiles[0].rows.start..tiles[tiles.len() - 1].rows.end);
        if self.reach == 0 && span.len() == count {
            direct.multiply_block(&x[span.start * self.width..span.end * self.width], candidates);
        } else {
            let mut windows = Scratch::new(count * (2 * self.reach + 1) * self.width)?;
            vectorized!(gather_windows(tiles, x, self.width, self.reach, &mut windows));
            direct.multiply_block(&windows, candidates);
        }
        Ok(())
    }

    #[inline(always)]
    fn add_sides(&self, tiles: &[Tile], products: &[Option<&[f32]>], candidates: &mut [f32]) {
        let (columns, mut sums) = (self.bias.len(), candidates.chunks_exact_mut(self.bias.len()));
        for tile in tiles {
            for (row, sum) in tile.rows.clone().zip(&mut sums) {
                sum.copy_from_slice(&self.bias);
                for neighbour in tile.window(row, self.reach) {
                    if let Some(sides) = products[neighbour] {
                        elementwise::accumulate(
                            &sides[(neighbour + self.reach - row) * columns..][..columns],
                            sum,
                        );
                    }
                }
            }
        }
    }

    /// Picks the best pieces, applies the tail, and writes the rows to their places.
    fn finish(
        &self,
        tiles: &[Tile],
        candidates: &mut [f32],
        addends: &[&[f32]],
        first: usize,
        share: &mut [f32],
    ) -> Result<()> {
        let (n_out, len, mut addends) = (self.n_out, row_count(tiles) * self.n_out, addends.iter());
        let mut other = Scratch::new(len)?;
        let (mut values, mut spare) = (candidates, &mut other[..]);
        if self.bias.len() > n_out {
            vectorized!(best_pieces(values, self.bias.len(), n_out, spare));
            std::mem::swap(&mut values, &mut spare);
        }
        for part in &self.tail {
            let (x, y) = (&mut values[..len], &mut spare[..len]);
            match part {
                Tail::Activate(function) => vectorized!(activation::forward(*function, x, y)),
                Tail::LayerNorm { gain, bias } => {
                    vectorized!(rowwise::layer_norm::<f32>(x, gain.as_slice()?, bias.as_slice()?, y); Ok)?
                }
                Tail::Softmax(temperature) => {
                    vectorized!(rowwise::softmax(n_out, *temperature, x, y))
                }
                Tail::Add => {
                    vectorized!(add_rows(
                        tiles,
                        addends.next().copied().unwrap_or_default(),
                        n_out,
                        x
                    ));
                    continue;
                }
            }
            std::mem::swap(&mut values, &mut spare);
        }
        vectorized!(spread(tiles, values, n_out, first, share));
        Ok(())
    }
}

/// Columns are ordered piece by piece, so that pieces are compared along whole vectors.
fn unit_of(column: usize, n_out: usize, columns: usize) -> usize {
    column % n_out * (columns / n_out) + column / n_out
}

#[inline(always)]
fn best_pieces(candidates: &[f32], columns: usize, n_out: usize, y: &mut [f32]) {
    for (candidates, y) in candidates.chunks_exact(columns).zip(y.chunks_exact_mut(n_out)) {
        let better = |value: f32, best: f32| {
            // Written as arithmetic, or the compiler makes the stores conditional and slow.
            let wins = u32::from(beats(value, best)).wrapping_neg();
            f32::from_bits(value.to_bits() & wins | best.to_bits() & !wins)
        };
        y.iter_mut()
            .zip(candidates.iter().zip(&candidates[n_out..]))
            .for_each(|(y, (&first, &second))| *y = better(second, first));
        for piece in candidates.chunks_exact(n_out).skip(2) {
            y.iter_mut().zip(piece).for_each(|(best, &value)| *best = better(value, *best));
        }
    }
}

/// Adds the rows of `tiles` in `matrix` to `compact`, which has only those.
#[inline(always)]
pub(super) fn add_rows(tiles: &[Tile], matrix: &[f32], width: usize, mut compact: &mut [f32]) {
    for Tile { rows, .. } in tiles {
        let part;
        (part, compact) = compact.split_at_mut(rows.len() * width);
        elementwise::accumulate(&matrix[rows.start * width..rows.end * width], part);
    }
}
