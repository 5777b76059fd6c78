//! A whole layer for prediction in one kernel: a window, an affine or maxout layer, and a [`Tail`].
//!
//! Run one after another, each of those operations would write a large matrix for the next to read
//! back. Here a task takes a few dozen rows through all of them while they are in cache:
//!
//! 1. It computes the *candidates* of all its rows: every piece of every output, in the piece-major
//!    order of [`maxout`]. Doing all rows at once makes good use of each panel of the weights.
//! 2. It finishes the rows in smaller *groups*, which fit in the L1 cache: it picks the largest
//!    pieces, applies the tail and writes the output.
//!
//! There are three ways to get the candidates, which [`Method`] lists.

use super::rows::{RowChoice, Share, Tile, gather_windows, row_count, share_out};
use super::source::Source;
use super::tail::{BoundTail, Tail};
use super::weights::{Packing, Weights};
use super::winograd::{InexactRow, Replacement, TILE_ROWS, Winograd};
use crate::backend::DenseSize;
use crate::cpu::gemm::Column;
use crate::cpu::maxout;
use crate::cpu::quantized::{IntegerKernel, Precision};
use crate::cpu::recycle::{split_front, with_workspace};
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::ops::check_pieces;
use crate::reference::elementwise;
use crate::{DType, Error, Ops, Result, Tensor};

/// Tiles in one task. The matmul takes six rows at a time, and this leaves it no remainder, whether it
/// gets four rows for each tile or, with Winograd's algorithm, one.
const TASK_TILES: usize = 12;
/// Tiles in a group, whose rows are finished together.
const GROUP_TILES: usize = 2;
/// Winograd's weights are twice as large, and with fewer rows it does not pay to load them.
const MIN_WINOGRAD_ROWS: usize = 32;
/// With narrower inputs or outputs, Winograd's transforms cost more than they save.
const MIN_WINOGRAD_WIDTH: usize = 16;

/// A window, then an affine or maxout layer, then any number of [`Tail`]s.
pub struct Dense {
    /// `n_in` is the width of a whole window. `rows` is not used.
    size: DenseSize,
    /// The width of one input row.
    width: usize,
    /// The window's rows on each side.
    radius: usize,
    /// A bias for each candidate.
    bias: Vec<f32>,
    /// `None` in a layer that runs only on precomputed sides.
    weights: Option<Weights>,
    /// `None` unless Winograd's algorithm is allowed and suits this layer.
    winograd: Option<Winograd>,
    precision: Precision,
    tail: Vec<Tail>,
}

/// How one run computes its candidates.
#[derive(Clone, Copy)]
enum Method<'a> {
    /// Gathers each row's window from `x`, and multiplies it with the weights.
    Direct { x: &'a [f32], weights: &'a Weights },
    /// Winograd's algorithm, with the direct method for the rows where it would be inexact.
    Winograd { x: &'a [f32], weights: &'a Weights, winograd: &'a Winograd },
    /// Adds up results that the caller has computed with [`Dense::side_weights`].
    Precomputed { sides: &'a [Option<&'a [f32]>] },
}

impl Dense {
    /// Packs a layer's weights. `weights` is `(nO, nP, nI)` and `bias` is `(nO, nP)`, where `nI` is the
    /// width of a window with `radius` rows on each side. An affine layer has one piece.
    pub fn new(
        weights: &Tensor,
        bias: &Tensor,
        radius: usize,
        tail: Vec<Tail>,
        allows_winograd: bool,
    ) -> Result<Self> {
        let layer = Self::for_precomputed_sides(weights, bias, radius, tail)?;
        layer.with_weights(weights.as_slice()?, Packing::Floats, allows_winograd)
    }

    /// Like [`new`](Self::new), for a layer that multiplies in `precision`. It uses more bits where
    /// fewer would be no faster on this CPU, and [`precision`](Self::precision) says how many.
    ///
    /// `input_ranges` has the largest magnitude of each column of the input in a sample. It guides
    /// the rounding. Larger inputs are not clipped, and far larger rows are multiplied in `f32`.
    pub fn quantized(
        weights: &Tensor,
        bias: &Tensor,
        radius: usize,
        tail: Vec<Tail>,
        allows_winograd: bool,
        precision: Precision,
        input_ranges: &[f32],
    ) -> Result<Self> {
        let layer = Self::for_precomputed_sides(weights, bias, radius, tail)?;
        expect("range count", layer.width, input_ranges.len())?;
        // Winograd's algorithm halves the products, but magnifies rounding errors too much for 8 bits.
        let prefers_winograd =
            allows_winograd && layer.suits_winograd() && !IntegerKernel::IS_I8_OVER_TWICE_AS_FAST;
        let precision = match precision {
            Precision::I8 if prefers_winograd => Precision::I16,
            other => other,
        };
        let packing = Packing::new(precision, layer.size.n_in, input_ranges);
        let allows_winograd = allows_winograd && packing.precision() != Precision::I8;
        layer.with_weights(weights.as_slice()?, packing, allows_winograd)
    }

    fn with_weights(
        mut self,
        weights: &[f32],
        packing: Packing<'_>,
        allows_winograd: bool,
    ) -> Result<Self> {
        let size = self.size;
        let weights_of = |column| column_weights(size, weights, column);
        let column_at = |column| Column { values: weights_of(column), bias: self.bias[column] };
        self.weights = Some(Weights::from_columns(packing, size.n_in, self.columns(), column_at)?);
        if allows_winograd && self.suits_winograd() {
            self.winograd = Some(Winograd::new(packing, self.width, weights_of, &self.bias)?);
        }
        self.precision = packing.precision();
        Ok(self)
    }

    fn suits_winograd(&self) -> bool {
        self.radius == 1 && self.width.min(self.columns()) >= MIN_WINOGRAD_WIDTH
    }

    /// Like [`new`](Self::new), for a layer whose input will always be [`Source::Rows`]. Such a layer
    /// multiplies nothing, so it keeps no copy of the weights.
    pub fn for_precomputed_sides(
        weights: &Tensor,
        bias: &Tensor,
        radius: usize,
        tail: Vec<Tail>,
    ) -> Result<Self> {
        let size = layer_size(weights)?;
        let columns = size.n_out * size.pieces;
        let window_rows = 2 * radius + 1;
        let width = size.n_in / window_rows;
        let bias = bias.as_slice::<f32>()?;
        expect("window width", size.n_in, width * window_rows)?;
        expect("bias count", columns, bias.len())?;
        for operation in &tail {
            operation.check_width(size.n_out)?;
        }
        let bias = (0..columns).map(|column| bias[maxout::unit_of_column(size, column)]).collect();
        let precision = Precision::F32;
        Ok(Self { size, width, radius, bias, weights: None, winograd: None, precision, tail })
    }

    /// Rearranges a window's weights, so that rows can be multiplied one by one and cached.
    ///
    /// A window's candidates are a sum with one term for each of its rows. That term depends only on
    /// the row and on its position, or *side*, in the window. The result is the weights of a layer
    /// without a window that computes a row's terms for every side: `(sides * nP * nO, 1, nI / sides)`.
    pub fn side_weights(weights: &Tensor, radius: usize) -> Result<Tensor> {
        let size = layer_size(weights)?;
        let weights = weights.as_slice::<f32>()?;
        let columns = size.n_out * size.pieces;
        let sides = 2 * radius + 1;
        let width = size.n_in / sides;
        let mut values = Vec::with_capacity(weights.len());
        for side in 0..sides {
            for column in 0..columns {
                let whole_window = column_weights(size, weights, column);
                values.extend_from_slice(&whole_window[side * width..][..width]);
            }
        }
        Tensor::new([sides * columns, 1, width], values)
    }

    /// Whether this layer uses Winograd's algorithm when it is given enough rows.
    pub fn has_winograd(&self) -> bool {
        self.winograd.is_some()
    }

    /// The kind of number that this layer multiplies.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Computes the output, `(rows, nO)`. The rows that are not wanted hold arbitrary values.
    ///
    /// There is one addend, shaped like the output, for each [`Tail::Add`].
    pub fn run(
        &self,
        source: Source<'_>,
        rows: &RowChoice,
        addends: &[Source<'_>],
    ) -> Result<Tensor> {
        let n_out = self.size.n_out;
        let method = self.choose_method(source, rows)?;
        let tail = BoundTail::new(&self.tail, addends, rows.count(), n_out)?;

        // Winograd's algorithm computes four rows for every tile, so its tiles may as well be full.
        let fill_tiles = matches!(method, Method::Winograd { .. });
        let tiles = rows.tiles(TILE_ROWS, fill_tiles);
        let mut y = Ops::cpu().allocate([rows.count(), n_out], DType::F32)?;
        let tasks = share_out(&tiles, tiles_per_task(tiles.len()), 0, y.as_mut_slice()?, n_out);
        for_each(tasks.into_iter(), |task| match method {
            Method::Direct { x, weights } => self.run_direct(x, weights, &tail, task),
            Method::Winograd { x, weights, winograd } => {
                self.run_winograd(x, weights, winograd, &tail, task)
            }
            Method::Precomputed { sides } => self.run_precomputed(sides, &tail, task),
        })?;
        Ok(y)
    }

    /// The number of candidates in a row.
    fn columns(&self) -> usize {
        self.bias.len()
    }

    /// The length of a buffer for the candidates of one group.
    fn group_len(&self) -> usize {
        GROUP_TILES * TILE_ROWS * self.columns()
    }

    /// Checks the input's shape, and decides how to compute the candidates.
    fn choose_method<'a>(&'a self, source: Source<'a>, rows: &RowChoice) -> Result<Method<'a>> {
        match source {
            Source::Rows(sides) => {
                source.check_shape(rows.count(), (2 * self.radius + 1) * self.columns())?;
                Ok(Method::Precomputed { sides })
            }
            Source::Whole(x) => {
                source.check_shape(rows.count(), self.width)?;
                let Some(weights) = &self.weights else {
                    return Err(Error::Invalid(
                        "this layer has no weights, so it takes only precomputed rows".into(),
                    ));
                };
                match &self.winograd {
                    Some(winograd) if rows.wanted_count() >= MIN_WINOGRAD_ROWS => {
                        Ok(Method::Winograd { x, weights, winograd })
                    }
                    _ => Ok(Method::Direct { x, weights }),
                }
            }
        }
    }

    /// One task of [`Method::Direct`].
    fn run_direct(
        &self,
        x: &[f32],
        weights: &Weights,
        tail: &BoundTail<'_>,
        (tiles, first_row, y): Share<'_>,
    ) -> Result<()> {
        let DenseSize { n_in, n_out, pieces, .. } = self.size;
        let rows = row_count(tiles);
        let has_unwanted_rows = y.len() > rows * n_out;
        let lengths = [rows * n_in, rows * self.columns(), self.group_len()];
        with_workspace(lengths, |[windows, mut candidates, spare]| {
            if pieces == 1 && self.tail.is_empty() && !has_unwanted_rows {
                // The candidates are the output.
                self.multiply_windows(tiles, x, weights, windows, y);
                return Ok(());
            }
            self.multiply_windows(tiles, x, weights, windows, candidates);
            for group @ (group_tiles, ..) in share_out(tiles, GROUP_TILES, first_row, y, n_out) {
                let len = row_count(group_tiles) * self.columns();
                self.finish_group(split_front(&mut candidates, len), spare, tail, group);
            }
            Ok(())
        })
    }

    /// Writes the candidates of the rows of `tiles`, of which there is at least one. `windows` is
    /// scratch space for their windows.
    fn multiply_windows(
        &self,
        tiles: &[Tile],
        x: &[f32],
        weights: &Weights,
        windows: &mut [f32],
        candidates: &mut [f32],
    ) {
        let rows = row_count(tiles);
        let start = tiles[0].rows.start;
        let end = tiles[tiles.len() - 1].rows.end;
        if self.radius == 0 && end - start == rows {
            // With no window and no gaps between the tiles, there is nothing to gather.
            weights.multiply_block(&x[start * self.width..end * self.width], candidates);
        } else {
            let windows = &mut windows[..rows * self.size.n_in];
            vectorized!(gather_windows(tiles, x, self.width, self.radius, windows));
            weights.multiply_block(windows, candidates);
        }
    }

    /// One task of [`Method::Winograd`].
    fn run_winograd(
        &self,
        x: &[f32],
        weights: &Weights,
        winograd: &Winograd,
        tail: &BoundTail<'_>,
        (tiles, first_row, y): Share<'_>,
    ) -> Result<()> {
        let columns = self.columns();
        let rows = row_count(tiles);
        // The same scratch space serves Winograd's transform and then the direct method's windows.
        let scratch_len = winograd.scratch_len(tiles.len()).max(rows * self.size.n_in);
        let components_len = winograd.components_len(tiles.len());
        let group_len = self.group_len();
        let lengths = [scratch_len, components_len, rows * columns, group_len, group_len];

        with_workspace(lengths, |[scratch, components, recomputed, candidates, spare]| {
            let inexact_rows = winograd.multiply(tiles, x, scratch, components);
            let mut exact_rows =
                self.compute_exactly(&inexact_rows, x, weights, scratch, recomputed).peekable();

            let groups = share_out(tiles, GROUP_TILES, first_row, y, self.size.n_out);
            let mut rows_before = 0;
            for (index, group @ (group_tiles, ..)) in groups.into_iter().enumerate() {
                let first_tile = index * GROUP_TILES;
                let tile_range = first_tile..first_tile + group_tiles.len();
                winograd.write_outputs(tiles, tile_range, components, candidates);

                let rows_after = rows_before + row_count(group_tiles);
                while let Some(exact) = exact_rows.next_if(|exact| exact.index < rows_after) {
                    let start = (exact.index - rows_before) * columns;
                    candidates[start..][..columns].copy_from_slice(exact.candidates);
                }
                self.finish_group(candidates, spare, tail, group);
                rows_before = rows_after;
            }
            Ok(())
        })
    }

    /// The right candidates for each of `inexact_rows`. Those that need a matmul get a single one
    /// together, with `windows` as scratch space and `recomputed` for the result.
    fn compute_exactly<'a>(
        &'a self,
        inexact_rows: &'a [InexactRow],
        x: &[f32],
        weights: &Weights,
        windows: &mut [f32],
        recomputed: &'a mut [f32],
    ) -> impl Iterator<Item = ExactRow<'a>> + use<'a> {
        let mut tiles = Vec::new();
        for row in inexact_rows {
            if let Replacement::Recompute(tile) = &row.replacement {
                tiles.push(tile.clone());
            }
        }
        let recomputed = &mut recomputed[..tiles.len() * self.columns()];
        if !tiles.is_empty() {
            self.multiply_windows(&tiles, x, weights, windows, recomputed);
        }

        let mut recomputed_rows = recomputed.chunks(self.columns());
        inexact_rows.iter().map(move |row| {
            let candidates = match row.replacement {
                Replacement::Bias => &self.bias,
                Replacement::Recompute(_) => recomputed_rows.next().unwrap_or_default(),
            };
            ExactRow { index: row.index, candidates }
        })
    }

    /// One task of [`Method::Precomputed`].
    fn run_precomputed(
        &self,
        sides: &[Option<&[f32]>],
        tail: &BoundTail<'_>,
        (tiles, first_row, y): Share<'_>,
    ) -> Result<()> {
        with_workspace([self.group_len(), self.group_len()], |[candidates, spare]| {
            let groups = share_out(tiles, GROUP_TILES, first_row, y, self.size.n_out);
            for group @ (group_tiles, ..) in groups {
                vectorized!(self.sum_sides(group_tiles, sides, candidates));
                self.finish_group(candidates, spare, tail, group);
            }
            Ok(())
        })
    }

    /// Writes the candidates of each row of `tiles`: the bias, plus a term from each row of its window.
    #[inline(always)]
    fn sum_sides(&self, tiles: &[Tile], sides: &[Option<&[f32]>], candidates: &mut [f32]) {
        let columns = self.columns();
        let mut sums = candidates.chunks_exact_mut(columns);
        for tile in tiles {
            for (row, sum) in tile.rows.clone().zip(&mut sums) {
                let terms = tile.window(row, self.radius).filter_map(|neighbour| {
                    let all_sides = sides[neighbour]?;
                    let side = neighbour + self.radius - row;
                    Some(&all_sides[side * columns..][..columns])
                });
                sum_terms(&self.bias, terms, sum);
            }
        }
    }

    /// Picks the largest of a group's `candidates`, applies the tail and writes the group's output.
    /// Both buffers are overwritten.
    fn finish_group(
        &self,
        candidates: &mut [f32],
        spare: &mut [f32],
        tail: &BoundTail<'_>,
        group @ (tiles, ..): Share<'_>,
    ) {
        let len = row_count(tiles) * self.size.n_out;
        let spare = &mut spare[..len];
        if self.size.pieces == 1 {
            tail.apply(&mut candidates[..len], spare, group);
        } else {
            vectorized!(maxout::max_of_pieces(self.size, candidates, spare));
            tail.apply(spare, &mut candidates[..len], group);
        }
    }
}

/// What replaces an [`InexactRow`].
struct ExactRow<'a> {
    /// Its position among the rows of its task.
    index: usize,
    candidates: &'a [f32],
}

/// The sizes of a layer with these weights, which must be `(nO, nP, nI)`.
fn layer_size(weights: &Tensor) -> Result<DenseSize> {
    let &[n_out @ (1..), pieces @ (1..), n_in @ (1..)] = weights.shape() else {
        return Err(Error::Invalid(format!(
            "a dense layer needs weights of shape [nO, nP, nI] with no empty axis, got {:?}",
            weights.shape()
        )));
    };
    check_pieces(pieces)?;
    Ok(DenseSize { rows: 0, n_in, n_out, pieces })
}

/// The weights that compute the candidate in `column`.
fn column_weights(size: DenseSize, weights: &[f32], column: usize) -> &[f32] {
    let unit = maxout::unit_of_column(size, column);
    &weights[unit * size.n_in..][..size.n_in]
}

/// With only a few tasks, two threads would get very unequal shares, so the tasks are then halved.
fn tiles_per_task(tile_count: usize) -> usize {
    let has_few_tasks = (TASK_TILES..4 * TASK_TILES).contains(&tile_count);
    if has_few_tasks { TASK_TILES / 2 } else { TASK_TILES }
}

/// `sum = bias + terms[0] + terms[1] + ...`, added in that order.
#[inline(always)]
fn sum_terms<'a>(bias: &[f32], mut terms: impl Iterator<Item = &'a [f32]>, sum: &mut [f32]) {
    // The terms are scattered over memory. Reading three in one loop overlaps their cache misses.
    match [terms.next(), terms.next(), terms.next()] {
        [Some(a), Some(b), Some(c)] => {
            let columns = bias.iter().zip(a).zip(b.iter().zip(c));
            for (sum, ((bias, a), (b, c))) in sum.iter_mut().zip(columns) {
                *sum = bias + a + b + c;
            }
        }
        fewer_than_three => {
            sum.copy_from_slice(bias);
            for term in fewer_than_three.into_iter().flatten() {
                elementwise::accumulate(term, sum);
            }
        }
    }
    for term in terms {
        elementwise::accumulate(term, sum);
    }
}
