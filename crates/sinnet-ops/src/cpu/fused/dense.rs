//! A product with packed weights, the window before it, and the work on each row after it. A block
//! of rows goes through all of that while it is in cache.

use super::rows::{RowChoice, Share, Tile, gather_windows, row_count, share_out, spread};
use super::winograd::{Spoiled, TILE_ROWS, Winograd};
use crate::cpu::gemm::Packed;
use crate::cpu::maxout::unit_of;
use crate::cpu::recycle::with_workspace;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::reference::dense::beats;
use crate::reference::{activation, elementwise, rowwise};
use crate::{Activation, DType, Error, Ops, Result, Tensor};

/// Tiles in one task: whole register tiles of the product, whether it takes rows or Winograd's tiles.
const TASK_TILES: usize = 12;
/// Tiles that go through the work after the product together: few enough to stay in the L1 cache.
const GROUP_TILES: usize = 2;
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

/// A matrix that a [`Dense`] reads.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// In one piece.
    Whole(&'a [f32]),
    /// Row by row, with `None` for zeros. As the input, each row is one's product with [`Dense::side_weights`].
    Rows(&'a [Option<&'a [f32]>]),
}

impl Source<'_> {
    fn check(self, count: usize, width: usize) -> Result<()> {
        match self {
            Self::Whole(values) => expect("value count", count * width, values.len()),
            Self::Rows(rows) => {
                expect("row count", count, rows.len())?;
                rows.iter().flatten().try_for_each(|row| expect("width", width, row.len()))
            }
        }
    }
}

/// A window, then an affine or maxout layer, then a [`Tail`].
pub struct Dense {
    /// Of one row, not of its window.
    width: usize,
    radius: usize,
    n_out: usize,
    /// Piece by piece, like the columns of the weights.
    bias: Vec<f32>,
    direct: Option<Packed>,
    winograd: Option<Winograd>,
    tail: Vec<Tail>,
}

impl Dense {
    /// `weights` is `(nO, nP, nI)` and `bias` `(nO, nP)`, where `nI` spans a window of `radius` rows on each side.
    pub fn new(
        weights: &Tensor,
        bias: &Tensor,
        radius: usize,
        tail: Vec<Tail>,
        allows_winograd: bool,
    ) -> Result<Self> {
        let dense = Self::for_side_products(weights, bias, radius, tail)?;
        let (w, n_in, columns) = (weights.as_slice::<f32>()?, weights.width(), dense.bias.len());
        let column = |at: usize| {
            (&w[unit_of(at, dense.n_out, columns / dense.n_out) * n_in..][..n_in], dense.bias[at])
        };
        let direct = Some(Packed::from_columns(n_in, columns, column)?);
        let is_worthwhile =
            allows_winograd && radius == 1 && dense.width.min(columns) >= LEAST_WINOGRAD_WIDTH;
        let winograd =
            is_worthwhile.then(|| Winograd::new(dense.width, columns, column)).transpose()?;
        Ok(Self { direct, winograd, ..dense })
    }

    /// The same, to run on [`Source::Rows`] only. It holds no weights.
    pub fn for_side_products(
        weights: &Tensor,
        bias: &Tensor,
        radius: usize,
        tail: Vec<Tail>,
    ) -> Result<Self> {
        let &[n_out @ (1..), pieces @ (1..), n_in @ (1..)] = weights.shape() else {
            return Err(Error::Invalid(format!(
                "weights of shape {:?} have no product",
                weights.shape()
            )));
        };
        crate::ops::check_pieces(pieces)?;
        let (width, b) = (n_in / (2 * radius + 1), bias.as_slice::<f32>()?);
        expect("window width", n_in, width * (2 * radius + 1))?;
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
        let bias = (0..b.len()).map(|at| b[unit_of(at, n_out, pieces)]).collect();
        Ok(Self { width, radius, n_out, bias, direct: None, winograd: None, tail })
    }

    /// The weights of a plain layer that gives what a row adds to each window that it is in.
    pub fn side_weights(weights: &Tensor, radius: usize) -> Result<Tensor> {
        let (w, n_in, sides) = (weights.as_slice::<f32>()?, weights.width(), 2 * radius + 1);
        let (columns, width) = (w.len() / n_in, n_in / sides);
        let rows = (0..sides * columns).flat_map(|at| {
            &w[unit_of(at % columns, weights.rows(), columns / weights.rows()) * n_in
                + at / columns * width..][..width]
        });
        Tensor::new([sides * columns, 1, width], rows.copied().collect())
    }

    /// Whether many rows take Winograd's way.
    pub fn has_winograd(&self) -> bool {
        self.winograd.is_some()
    }

    /// `(rows, nO)`, in which rows that are not wanted are arbitrary. Each addend has that shape too.
    pub fn run(
        &self,
        source: Source<'_>,
        rows: &RowChoice,
        addends: &[Source<'_>],
    ) -> Result<Tensor> {
        let (count, columns, sides) = (rows.count(), self.bias.len(), 2 * self.radius + 1);
        source.check(
            count,
            if let Source::Whole(_) = source { self.width } else { sides * columns },
        )?;
        expect(
            "addend count",
            self.tail.iter().filter(|part| matches!(part, Tail::Add)).count(),
            addends.len(),
        )?;
        addends.iter().try_for_each(|addend| addend.check(count, self.n_out))?;
        let winograd =
            self.winograd.as_ref().filter(|_| rows.wanted_count() >= LEAST_WINOGRAD_ROWS);
        let (tiles, mut y) = (
            rows.tiles(TILE_ROWS, winograd.is_some()),
            Ops::cpu().allocate([count, self.n_out], DType::F32)?,
        );
        // Two threads get an equal share even of a few tasks.
        let task_tiles = if (TASK_TILES..4 * TASK_TILES).contains(&tiles.len()) {
            TASK_TILES / 2
        } else {
            TASK_TILES
        };
        let tasks = share_out(&tiles, task_tiles, 0, y.as_mut_slice()?, self.n_out);
        for_each(tasks.into_iter(), |task| self.run_task(task, source, winograd, addends))?;
        Ok(y)
    }

    /// Multiplies all of a task's rows at once, and then finishes a few at a time.
    fn run_task(
        &self,
        (tiles, first, share): Share<'_>,
        source: Source<'_>,
        winograd: Option<&Winograd>,
        addends: &[Source<'_>],
    ) -> Result<()> {
        let (columns, rows, room) =
            (self.bias.len(), row_count(tiles), (tiles.len() + 1) * TILE_ROWS);
        let (windows, few) =
            (room * (2 * self.radius + 1) * self.width, (GROUP_TILES + 1) * TILE_ROWS * columns);
        let lengths = [windows, 2 * room * columns, room * columns, few, few];
        with_workspace(lengths, |[inputs, products, exact, candidates, spare]| {
            let mut spoiled = Vec::new();
            match (source, winograd) {
                (Source::Whole(x), Some(winograd)) => {
                    spoiled = winograd.multiply(tiles, x, inputs, products);
                    let alone: Vec<Tile> =
                        spoiled.iter().filter_map(|row| row.tile.clone()).collect();
                    if !alone.is_empty() {
                        self.multiply(&alone, x, inputs, &mut exact[..alone.len() * columns])?;
                    }
                }
                // With one piece, no tail and no gaps, the products are the result.
                (Source::Whole(x), None)
                    if self.tail.is_empty()
                        && columns == self.n_out
                        && share.len() == rows * columns =>
                {
                    return self.multiply(tiles, x, inputs, share);
                }
                (Source::Whole(x), None) => {
                    self.multiply(tiles, x, inputs, &mut products[..rows * columns])?
                }
                (Source::Rows(_), _) => {}
            }
            let (mut spoiled, mut exact, mut done) =
                (spoiled.iter().peekable(), exact.chunks(columns), 0);
            let groups = share_out(tiles, GROUP_TILES, first, share, self.n_out);
            for (number, (group, first, share)) in groups.into_iter().enumerate() {
                let end = done + row_count(group);
                let candidates = match (source, winograd) {
                    (Source::Whole(_), Some(winograd)) => {
                        winograd.unmix(
                            group,
                            number * GROUP_TILES,
                            tiles.len(),
                            products,
                            candidates,
                        );
                        while let Some(Spoiled { place, tile }) =
                            spoiled.next_if(|row| row.place < end)
                        {
                            let row =
                                tile.as_ref().and_then(|_| exact.next()).unwrap_or(&self.bias);
                            candidates[(place - done) * columns..][..columns].copy_from_slice(row);
                        }
                        &mut *candidates
                    }
                    (Source::Whole(_), None) => &mut products[done * columns..],
                    (Source::Rows(sides), _) => {
                        vectorized!(self.add_sides(group, sides, candidates));
                        &mut *candidates
                    }
                };
                let (values, addend) = self.finish(group, [candidates, spare], addends)?;
                vectorized!(spread(group, values, addend, self.n_out, first, share));
                done = end;
            }
            Ok(())
        })
    }

    fn multiply(
        &self,
        tiles: &[Tile],
        x: &[f32],
        windows: &mut [f32],
        candidates: &mut [f32],
    ) -> Result<()> {
        let direct = self
            .direct
            .as_ref()
            .ok_or_else(|| Error::Invalid("this layer takes only side products".into()))?;
        let (count, span) =
            (row_count(tiles), tiles[0].rows.start..tiles[tiles.len() - 1].rows.end);
        if self.radius == 0 && span.len() == count {
            direct.multiply_block(&x[span.start * self.width..span.end * self.width], candidates);
        } else {
            let windows = &mut windows[..count * (2 * self.radius + 1) * self.width];
            vectorized!(gather_windows(tiles, x, self.width, self.radius, windows));
            direct.multiply_block(windows, candidates);
        }
        Ok(())
    }

    #[inline(always)]
    fn add_sides(&self, tiles: &[Tile], products: &[Option<&[f32]>], candidates: &mut [f32]) {
        let (columns, mut sums) = (self.bias.len(), candidates.chunks_exact_mut(self.bias.len()));
        for tile in tiles {
            for (row, sum) in tile.rows.clone().zip(&mut sums) {
                let side = |neighbour: usize| {
                    Some(
                        &products[neighbour]?[(neighbour + self.radius - row) * columns..]
                            [..columns],
                    )
                };
                let mut sides = tile.window(row, self.radius).filter_map(side);
                // The rows come from far away in memory, and three at once overlap their waits.
                match [sides.next(), sides.next(), sides.next()] {
                    [Some(a), Some(b), Some(c)] => {
                        let terms = self.bias.iter().zip(a).zip(b.iter().zip(c));
                        sum.iter_mut()
                            .zip(terms)
                            .for_each(|(sum, ((bias, a), (b, c)))| *sum = bias + a + b + c);
                    }
                    fewer => {
                        sum.copy_from_slice(&self.bias);
                        for side in fewer.into_iter().flatten() {
                            elementwise::accumulate(side, sum);
                        }
                    }
                }
                for side in sides {
                    elementwise::accumulate(side, sum);
                }
            }
        }
    }

    /// Picks the best pieces and applies the tail. A last addend in one piece is left for the caller to add.
    fn finish<'a, 'b>(
        &self,
        tiles: &[Tile],
        [mut values, mut spare]: [&'a mut [f32]; 2],
        addends: &[Source<'b>],
    ) -> Result<(&'a [f32], Option<&'b [f32]>)> {
        let (n_out, len, mut addends) = (self.n_out, row_count(tiles) * self.n_out, addends.iter());
        if self.bias.len() > n_out {
            vectorized!(best_pieces(values, self.bias.len(), n_out, &mut spare[..len]));
            std::mem::swap(&mut values, &mut spare);
        }
        for (at, part) in self.tail.iter().enumerate() {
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
                    match addends.next().copied() {
                        Some(Source::Whole(last)) if at + 1 == self.tail.len() => {
                            return Ok((values, Some(last)));
                        }
                        addend => addend
                            .into_iter()
                            .for_each(|addend| vectorized!(add_rows(tiles, addend, n_out, x))),
                    }
                    continue;
                }
            }
            std::mem::swap(&mut values, &mut spare);
        }
        Ok((values, None))
    }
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
fn add_rows(tiles: &[Tile], matrix: Source<'_>, width: usize, compact: &mut [f32]) {
    for (row, sum) in
        tiles.iter().flat_map(|tile| tile.rows.clone()).zip(compact.chunks_exact_mut(width))
    {
        match matrix {
            Source::Whole(values) => elementwise::accumulate(&values[row * width..], sum),
            Source::Rows(rows) => elementwise::accumulate(rows[row].unwrap_or_default(), sum),
        }
    }
}
