//! A whole layer for prediction in one kernel: a window, an affine or maxout layer, and a [`Tail`].
//!
//! Run one after another, each of those operations would write a large matrix for the next to read
//! back. Here a task takes a few dozen rows through all of them while they are in cache:
//!
//! 1. It computes the *candidates* of all its rows: every piece of every output, in the piece-major
//!    order of [`maxout`]. Doing all rows at once makes good use of each panel of the weights.
//! 2. It writes the largest pieces to the output.
//! 3. It applies the tail there, in place.
//!
//! There are four ways to get the candidates, which [`Method`] lists.

use rten_simd::SimdOp;

use super::folded::{Embedding, FoldedTables, SumFoldedRows};
use super::pieces::KeepLargest;
use super::rows::{Output, RowChoice, Tile, gather_windows, row_count, runs, share_out};
use super::sides::SumSides;
use super::source::Source;
use super::tail::{BoundTail, Tail};
use super::weights::{Packing, Rounding, Weights};
use super::winograd::{TILE_ROWS, TransformOutputs, Winograd};
use crate::backend::DenseSize;
use crate::cpu::gemm::Column;
use crate::cpu::maxout;
use crate::cpu::quantized::{IntegerKernel, Precision};
use crate::cpu::recycle::with_workspace;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::{for_each, num_threads};
use crate::error::expect;
use crate::ops::check_pieces;
use crate::{DType, Error, Ops, Result, Tensor};

/// The tiles in a task are a multiple of this. The matmul takes six rows at a time, and is then left
/// no remainder, whether it gets four rows for each tile or, with Winograd's algorithm, one.
const MIN_TASK_TILES: usize = 6;
/// With more tiles, a task's candidates would crowd the weights out of the L2 cache.
const MAX_TASK_TILES: usize = 24;
/// Winograd's weights are twice as large, and with fewer rows it does not pay to load them.
const MIN_WINOGRAD_ROWS: usize = 10;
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
    /// `None` in a layer that runs only on precomputed sides, or on ids.
    weights: Option<Weights>,
    /// `None` unless Winograd's algorithm is allowed and suits this layer.
    winograd: Option<Winograd>,
    /// Only in a layer that runs on ids.
    folded: Option<FoldedTables>,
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
    /// Adds up the rows of the folded tables that each row of `ids` picks.
    Folded { ids: &'a [u64], id_width: usize, folded: &'a FoldedTables },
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

    /// Like [`new`](Self::new), for a layer that multiplies integers. [`precision`](Self::precision)
    /// says of how many bits.
    pub fn quantized(
        weights: &Tensor,
        bias: &Tensor,
        radius: usize,
        tail: Vec<Tail>,
        allows_winograd: bool,
        rounding: &Rounding,
    ) -> Result<Self> {
        let layer = Self::for_precomputed_sides(weights, bias, radius, tail)?;
        expect("range count", layer.width, rounding.input_ranges.len())?;
        // Winograd's algorithm halves the products, but magnifies rounding errors too much for 8 bits.
        let prefers_winograd =
            allows_winograd && layer.suits_winograd() && !IntegerKernel::IS_I8_OVER_TWICE_AS_FAST;
        let precision = match rounding.precision {
            Precision::I8 if prefers_winograd => Precision::I16,
            other => other,
        };
        let packing = Packing::new(precision, layer.size.n_in, rounding);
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
        let weights_of = |column| maxout::column_weights(size, weights, column);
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
        Ok(Self {
            size,
            width,
            radius,
            bias,
            weights: None,
            winograd: None,
            folded: None,
            precision,
            tail,
        })
    }

    /// Like [`new`](Self::new), for a layer without a window whose input is the concatenation of
    /// `embeddings`. It multiplies their tables now, and takes ids: see [`run_on_ids`](Self::run_on_ids).
    pub fn after_embeddings(
        weights: &Tensor,
        bias: &Tensor,
        tail: Vec<Tail>,
        embeddings: &[Embedding],
    ) -> Result<Self> {
        let layer = Self::for_precomputed_sides(weights, bias, 0, tail)?;
        let weights = weights.as_slice()?;
        let weights_of = |column| maxout::column_weights(layer.size, weights, column);
        let folded = FoldedTables::new(layer.size, weights_of, embeddings)?;
        Ok(Self { folded: Some(folded), ..layer })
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
                let whole_window = maxout::column_weights(size, weights, column);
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
        self.run_method(self.choose_method(source, rows)?, rows, addends)
    }

    /// [`run`](Self::run) for a layer from [`after_embeddings`](Self::after_embeddings). `ids` is
    /// `(rows, id_width)`.
    pub fn run_on_ids(
        &self,
        ids: &[u64],
        id_width: usize,
        rows: &RowChoice,
        addends: &[Source<'_>],
    ) -> Result<Tensor> {
        let Some(folded) = &self.folded else {
            return Err(Error::Invalid("this layer has no tables, so it takes no ids".into()));
        };
        expect("id count", rows.count() * id_width, ids.len())?;
        folded.check_columns(id_width)?;
        self.run_method(Method::Folded { ids, id_width, folded }, rows, addends)
    }

    fn run_method(
        &self,
        method: Method<'_>,
        rows: &RowChoice,
        addends: &[Source<'_>],
    ) -> Result<Tensor> {
        let n_out = self.size.n_out;
        let tail = BoundTail::new(&self.tail, addends, rows.count(), n_out)?;

        // Winograd's algorithm computes four rows for every tile, so its tiles may as well be full.
        let fill_tiles = matches!(method, Method::Winograd { .. });
        let tiles = rows.tiles(TILE_ROWS, fill_tiles);
        let mut y = Ops::cpu().allocate([rows.count(), n_out], DType::F32)?;
        let is_multiplied = self.multiply_by_columns(method, rows, y.as_mut_slice()?)?;
        let tasks = share_out(&tiles, tiles_per_task(tiles.len())?, 0, y.as_mut_slice()?, n_out);
        for_each(tasks.into_iter(), |(tiles, first_row, values)| {
            let mut output = Output { values, first_row, width: n_out };
            if !is_multiplied {
                output.zero_gaps(tiles);
                self.write_largest_pieces(method, tiles, &mut output)?;
            }
            with_workspace([row_count(tiles) * n_out], |[spare]| {
                for rows in runs(tiles) {
                    tail.apply(rows.clone(), output.rows(rows), spare);
                }
                Ok(())
            })
        })?;
        Ok(y)
    }

    /// Few rows spend their time waiting for large weights, so the threads share those and not the
    /// rows. Says whether that applied, and so whether `y` lacks only the tail.
    fn multiply_by_columns(
        &self,
        method: Method<'_>,
        rows: &RowChoice,
        y: &mut [f32],
    ) -> Result<bool> {
        let Method::Direct { x, weights } = method else { return Ok(false) };
        let Some(floats) = weights.as_floats() else { return Ok(false) };
        let is_plain =
            self.radius == 0 && self.size.pieces == 1 && rows.wanted_count() == rows.count();
        let has_few_rows = (1..=MAX_TASK_TILES * TILE_ROWS).contains(&rows.count());
        if !(is_plain && has_few_rows && floats.is_large() && num_threads()? > 1) {
            return Ok(false);
        }
        floats.multiply_by_columns(x, y)?;
        Ok(true)
    }

    /// The number of candidates in a row.
    fn columns(&self) -> usize {
        self.bias.len()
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

    /// Writes the rows of `tiles` as they are before the tail.
    fn write_largest_pieces(
        &self,
        method: Method<'_>,
        tiles: &[Tile],
        output: &mut Output<'_>,
    ) -> Result<()> {
        let size = self.size;
        match method {
            Method::Direct { x, weights } => self.run_direct(x, weights, tiles, output),
            Method::Winograd { x, weights, winograd } => {
                let lengths =
                    [winograd.scratch_len(tiles.len()), winograd.components_len(tiles.len())];
                let inexact_rows = with_workspace(lengths, |[scratch, components]| {
                    let inexact_rows = winograd.multiply(tiles, x, scratch, components);
                    TransformOutputs { size, tiles, components, output }.dispatch();
                    Ok(inexact_rows)
                })?;
                for row in inexact_rows.of_zeros {
                    self.keep_largest(&self.bias, output.rows(row..row + 1));
                }
                self.run_direct(x, weights, &inexact_rows.to_recompute, output)
            }
            Method::Precomputed { sides } => {
                SumSides { size, radius: self.radius, bias: &self.bias, sides, tiles, output }
                    .dispatch();
                Ok(())
            }
            Method::Folded { ids, id_width, folded } => {
                SumFoldedRows { size, bias: &self.bias, folded, ids, id_width, tiles, output }
                    .dispatch();
                Ok(())
            }
        }
    }

    /// [`write_largest_pieces`](Self::write_largest_pieces) for [`Method::Direct`].
    fn run_direct(
        &self,
        x: &[f32],
        weights: &Weights,
        tiles: &[Tile],
        output: &mut Output<'_>,
    ) -> Result<()> {
        let (Some(first), Some(last)) = (tiles.first(), tiles.last()) else { return Ok(()) };
        let all_rows = first.rows.start..last.rows.end;
        let row_count = row_count(tiles);
        let has_gaps = row_count < all_rows.len();
        let columns = self.columns();

        with_workspace(
            [row_count * self.size.n_in, row_count * columns],
            |[gathered, candidates]| {
                let windows = if self.radius == 0 && !has_gaps {
                    &x[all_rows.start * self.width..all_rows.end * self.width]
                } else {
                    vectorized!(gather_windows(tiles, x, self.width, self.radius, gathered));
                    gathered
                };
                if self.size.pieces == 1 && !has_gaps {
                    // The candidates are the output.
                    weights.multiply_block(windows, output.rows(all_rows));
                    return Ok(());
                }
                weights.multiply_block(windows, candidates);
                let mut rest = &candidates[..];
                for rows in runs(tiles) {
                    let (own, later) = rest.split_at(rows.len() * columns);
                    self.keep_largest(own, output.rows(rows));
                    rest = later;
                }
                Ok(())
            },
        )
    }

    /// Writes a row of `y` for each row of `candidates`.
    fn keep_largest(&self, candidates: &[f32], y: &mut [f32]) {
        if self.size.pieces == 1 {
            y.copy_from_slice(candidates);
        } else {
            KeepLargest { size: self.size, candidates, y }.dispatch();
        }
    }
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

/// Tasks are as large as they may be, as long as each thread gets a few, which evens out their loads.
/// No result depends on this, since each tile is computed on its own.
fn tiles_per_task(tile_count: usize) -> Result<usize> {
    const TASKS_PER_THREAD: usize = 2;
    let thread_count = num_threads()?;
    // Waking another thread takes longer than a few tiles do.
    if thread_count == 1 || tile_count < 2 * MIN_TASK_TILES {
        return Ok(MAX_TASK_TILES);
    }
    let even_share = tile_count.div_ceil(TASKS_PER_THREAD * thread_count);
    Ok(even_share.next_multiple_of(MIN_TASK_TILES).min(MAX_TASK_TILES))
}
