//! Matrix multiplication: `c = a b + bias`, for `a` of `(rows, depth)` and `b` of `(depth, width)`.
//!
//! # Layout
//!
//! `a` and `c` are row-major. `b` is first copied ("packed") into *panels*: groups of columns that
//! are two SIMD vectors wide. A panel is contiguous, so the innermost loop reads it front to back.
//!
//! ```text
//! panel 0: | bias[0..32]  | b[0, 0..32]  | b[1, 0..32]  | ... |    (with 16 lanes to a vector)
//! panel 1: | bias[32..64] | b[0, 32..64] | b[1, 32..64] | ... |
//! ```
//!
//! # Loops
//!
//! From the outermost to the innermost, over:
//!
//! 1. Blocks of [`BLOCK_ROWS`] rows. Each is a task for one thread.
//! 2. Ranges of the depth, short enough for that range of a panel to fit in the L1 cache.
//! 3. Panels.
//! 4. *Tiles* of [`TILE_ROWS`] rows, which all reuse the panel while it is in cache.
//! 5. Steps along the depth. The tile's sums stay in registers throughout.
//!
//! Every sum takes its terms in order of depth, so none of these sizes affects a result.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::recycle::{CACHE_LINE_LEN, Scratch};
use super::simd::{MAX_LANES, lanes};
use super::threads::for_each;
use crate::Result;
use crate::backend::{DenseSize, MatmulSize};

/// The width of a panel, in SIMD vectors.
const PANEL_VECTORS: usize = 2;
/// Rows in a tile. Their sums for one panel fill 12 of AVX2's 16 registers, and for two panels 24 of
/// AVX-512's 32.
const TILE_ROWS: usize = 6;
/// The number of values in the largest tile, which is two panels wide.
const MAX_TILE_LEN: usize = TILE_ROWS * 2 * PANEL_VECTORS * MAX_LANES;
/// The most values of a panel to use at once: 24 KiB, for a 32 KiB L1 cache.
const MAX_CACHED_PANEL_LEN: usize = 6 * 1024;
/// Rows in one task.
pub(super) const BLOCK_ROWS: usize = 8 * TILE_ROWS;
/// The fewest values that are worth a packing task of their own.
const MIN_PACK_TASK_LEN: usize = 16 * 1024;

/// `c = a b`, where `a` and `b` may each be stored transposed.
pub(super) fn gemm(size: MatmulSize, a: &[f32], b: &[f32], c: &mut [f32]) -> Result<()> {
    let MatmulSize { m, n, k, transpose_a, transpose_b } = size;
    let b = if transpose_b {
        Packed::from_transposed(k, n, b, None)?
    } else {
        Packed::from_rows(k, n, b)?
    };
    if !transpose_a {
        return b.multiply(a, c);
    }
    // The kernel needs contiguous rows, so each task transposes the part of `a` that it uses.
    for_each(c.chunks_mut(BLOCK_ROWS * n).enumerate(), |(block, c_block)| {
        let rows = c_block.len() / n;
        let mut a_block = Scratch::new(rows * k)?;
        transpose_columns(a, m, block * BLOCK_ROWS, &mut a_block, k);
        b.multiply_block(&a_block, c_block);
        Ok(())
    })
}

/// Fills the rows of `target` with the columns of `source`, from `first_column` on.
fn transpose_columns(
    source: &[f32],
    source_width: usize,
    first_column: usize,
    target: &mut [f32],
    target_width: usize,
) {
    // One band of source rows fills one cache line's worth of each target row.
    for (band_index, band) in source.chunks(CACHE_LINE_LEN * source_width).enumerate() {
        for (column, target_row) in (first_column..).zip(target.chunks_exact_mut(target_width)) {
            let from_column = &band[column..];
            let value_in_row = |row: usize| from_column[row * source_width];
            let unfilled = &mut target_row[band_index * CACHE_LINE_LEN..];
            if let Some(cache_line) = unfilled.first_chunk_mut::<CACHE_LINE_LEN>() {
                // With a constant length, the compiler unrolls the loop.
                *cache_line = std::array::from_fn(value_in_row);
            } else {
                for (row, slot) in unfilled.iter_mut().enumerate() {
                    *slot = value_in_row(row);
                }
            }
        }
    }
}

/// `y = x wᵀ + b`.
pub(super) fn affine(
    size: DenseSize,
    x: &[f32],
    w: &[f32],
    b: &[f32],
    y: &mut [f32],
) -> Result<()> {
    let weights = Packed::from_transposed(size.n_in, size.n_out, w, Some(b))?;
    weights.multiply(x, y)
}

/// The right-hand matrix of a multiplication, `(depth, width)`, with a bias for each column.
pub(super) struct Packed {
    /// Each panel is a row of biases and `depth` rows of values. The last is padded with zeros.
    panels: Scratch,
    depth: usize,
    width: usize,
}

/// One column of a matrix that is being packed.
pub(super) struct Column<'a> {
    pub(super) values: &'a [f32],
    pub(super) bias: f32,
}

impl Packed {
    /// Packs a row-major `(depth, width)` matrix, with no bias.
    pub(super) fn from_rows(depth: usize, width: usize, values: &[f32]) -> Result<Self> {
        Self::pack(depth, width, |columns, biases, rows| {
            biases.fill(0.0);
            let panel_width = biases.len();
            for (packed_row, row) in rows.chunks_exact_mut(panel_width).zip(values.chunks(width)) {
                packed_row[..columns.len()].copy_from_slice(&row[columns.clone()]);
            }
        })
    }

    /// Packs a matrix that is stored as `(width, depth)`, as a layer's weights are.
    pub(super) fn from_transposed(
        depth: usize,
        width: usize,
        values: &[f32],
        biases: Option<&[f32]>,
    ) -> Result<Self> {
        Self::from_columns(depth, width, |index| Column {
            values: &values[index * depth..][..depth],
            bias: biases.map_or(0.0, |biases| biases[index]),
        })
    }

    /// Packs the columns that `column_at` gives for the indices below `width`.
    pub(super) fn from_columns<'a>(
        depth: usize,
        width: usize,
        column_at: impl Fn(usize) -> Column<'a> + Sync,
    ) -> Result<Self> {
        Self::pack(depth, width, |columns, biases, rows| {
            let panel_width = biases.len();
            for (lane, index) in columns.enumerate() {
                let column = column_at(index);
                biases[lane] = column.bias;
                for (row, &value) in rows.chunks_exact_mut(panel_width).zip(column.values) {
                    row[lane] = value;
                }
            }
        })
    }

    /// Allocates the panels and calls `fill_panel(columns, biases, rows)` for each, in parallel.
    fn pack(
        depth: usize,
        width: usize,
        fill_panel: impl Fn(Range<usize>, &mut [f32], &mut [f32]) + Sync,
    ) -> Result<Self> {
        let panel_width = PANEL_VECTORS * lanes();
        let panel_len = (1 + depth) * panel_width;
        let mut panels = Scratch::new(width.div_ceil(panel_width) * panel_len)?;

        let panels_per_task = MIN_PACK_TASK_LEN.div_ceil(panel_len);
        let tasks = panels.chunks_mut(panels_per_task * panel_len).enumerate();
        for_each(tasks, |(task, task_panels)| {
            let first_panel = task * panels_per_task;
            for (index, panel) in (first_panel..).zip(task_panels.chunks_mut(panel_len)) {
                let columns = index * panel_width..width.min((index + 1) * panel_width);
                if columns.len() < panel_width {
                    panel.fill(0.0);
                }
                let (biases, rows) = panel.split_at_mut(panel_width);
                fill_panel(columns, biases, rows);
            }
            Ok(())
        })?;
        Ok(Self { panels, depth, width })
    }

    /// `c = a self + bias`, on all threads.
    pub(super) fn multiply(&self, a: &[f32], c: &mut [f32]) -> Result<()> {
        let a_blocks = a.chunks(BLOCK_ROWS * self.depth);
        let c_blocks = c.chunks_mut(BLOCK_ROWS * self.width);
        for_each(a_blocks.zip(c_blocks), |(a_block, c_block)| {
            self.multiply_block(a_block, c_block);
            Ok(())
        })
    }

    /// `c = a self + bias`, on this thread.
    pub(super) fn multiply_block(&self, a: &[f32], c: &mut [f32]) {
        BlockMatmul { a, b: self, c, adds_to_c: false }.dispatch();
    }

    /// `c += a self`, on this thread. The bias is not used.
    pub(super) fn multiply_add_block(&self, a: &[f32], c: &mut [f32]) {
        BlockMatmul { a, b: self, c, adds_to_c: true }.dispatch();
    }
}

/// The multiplication of one block of rows: loops 2 to 4 of the module's description.
struct BlockMatmul<'a> {
    a: &'a [f32],
    b: &'a Packed,
    c: &'a mut [f32],
    /// Whether the sums start from the values in `c`, rather than from the biases.
    adds_to_c: bool,
}

impl SimdOp for BlockMatmul<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        let Packed { depth, width, .. } = *self.b;
        let lanes = isa.f32().len();
        let panel_width = PANEL_VECTORS * lanes;
        let panel_count = width.div_ceil(panel_width);

        // Taking two panels at once halves the loads from `a`. Only AVX-512 has the registers.
        let pair_count = if lanes == MAX_LANES { panel_count / 2 } else { 0 };

        let range_count = (depth * panel_width).div_ceil(MAX_CACHED_PANEL_LEN);
        let range_len = depth.div_ceil(range_count);

        let mut edge_tile = [0.0; MAX_TILE_LEN];
        for start in (0..depth).step_by(range_len) {
            let steps = start..depth.min(start + range_len);
            for pair in 0..pair_count {
                self.multiply_panels::<I, 2>(isa, 2 * pair, steps.clone(), &mut edge_tile);
            }
            for panel in 2 * pair_count..panel_count {
                self.multiply_panels::<I, 1>(isa, panel, steps.clone(), &mut edge_tile);
            }
        }
    }
}

impl BlockMatmul<'_> {
    /// Multiplies all rows with the range `steps` of the depth of one panel or two.
    ///
    /// The tile kernel writes whole vectors. Where those would pass the right edge of `c`, it works
    /// in `edge_tile`, and only the columns that exist are copied to `c`.
    #[inline(always)]
    fn multiply_panels<I: Isa, const PANELS: usize>(
        &mut self,
        isa: I,
        first_panel: usize,
        steps: Range<usize>,
        edge_tile: &mut [f32],
    ) {
        let Packed { depth, width, .. } = *self.b;
        let panel_width = PANEL_VECTORS * isa.f32().len();
        let panel_len = (1 + depth) * panel_width;
        let panels: [&[f32]; PANELS] =
            std::array::from_fn(|index| &self.b.panels[(first_panel + index) * panel_len..]);

        // Later ranges of the depth go on from the partial sums that earlier ones left in `c`.
        let starts_from_bias = steps.start == 0 && !self.adds_to_c;
        let kernel = TileKernel {
            biases: if starts_from_bias { Some(panels) } else { None },
            panels: panels.map(|panel| &panel[(1 + steps.start) * panel_width..]),
            step_count: steps.len(),
            a_stride: depth,
        };

        let tile_width = PANELS * panel_width;
        let first_column = first_panel * panel_width;
        let columns = tile_width.min(width - first_column);
        let is_at_edge = columns < tile_width;

        for (a, c) in self.a.chunks(TILE_ROWS * depth).zip(self.c.chunks_mut(TILE_ROWS * width)) {
            // Only the last tile can be short, and the others are spared a division.
            let rows = if c.len() == TILE_ROWS * width { TILE_ROWS } else { c.len() / width };
            let a = &a[steps.start..];
            let c = &mut c[first_column..];
            if is_at_edge && !starts_from_bias {
                copy_corner(c, width, edge_tile, tile_width, rows, columns);
            }
            // There is a single call, because the whole kernel is inlined into it.
            let target = if is_at_edge { &mut *edge_tile } else { &mut *c };
            let target_stride = if is_at_edge { tile_width } else { width };
            kernel.multiply(isa, rows, a, target, target_stride);
            if is_at_edge {
                copy_corner(edge_tile, tile_width, c, width, rows, columns);
            }
        }
    }
}

/// Copies the top left `rows` by `columns` values of one matrix to another.
fn copy_corner(
    source: &[f32],
    source_stride: usize,
    target: &mut [f32],
    target_stride: usize,
    rows: usize,
    columns: usize,
) {
    for row in 0..rows {
        let source_row = &source[row * source_stride..][..columns];
        target[row * target_stride..][..columns].copy_from_slice(source_row);
    }
}

/// The innermost loop, which multiplies a few rows with a range of one panel or two.
struct TileKernel<'a, const PANELS: usize> {
    /// Each panel from its row of biases on, or `None` to add to what the output holds.
    biases: Option<[&'a [f32]; PANELS]>,
    /// Each panel from the first step on.
    panels: [&'a [f32]; PANELS],
    step_count: usize,
    /// The distance from one row of `a` to the next.
    a_stride: usize,
}

impl<const PANELS: usize> TileKernel<'_, PANELS> {
    /// Computes a tile of 1 to [`TILE_ROWS`] rows. `a` and `c` start at its top left corner.
    #[inline(always)]
    fn multiply<I: Isa>(&self, isa: I, rows: usize, a: &[f32], c: &mut [f32], c_stride: usize) {
        // The sums can live in registers only if their number is a constant.
        match rows {
            TILE_ROWS => self.multiply_rows::<I, TILE_ROWS>(isa, a, c, c_stride),
            5 => self.multiply_rows::<I, 5>(isa, a, c, c_stride),
            4 => self.multiply_rows::<I, 4>(isa, a, c, c_stride),
            3 => self.multiply_rows::<I, 3>(isa, a, c, c_stride),
            2 => self.multiply_rows::<I, 2>(isa, a, c, c_stride),
            _ => self.multiply_rows::<I, 1>(isa, a, c, c_stride),
        }
    }

    #[inline(always)]
    fn multiply_rows<I: Isa, const ROWS: usize>(
        &self,
        isa: I,
        a: &[f32],
        c: &mut [f32],
        c_stride: usize,
    ) {
        let ops = isa.f32();
        let lanes = ops.len();
        let panel_width = PANEL_VECTORS * lanes;
        let step_count = self.step_count;

        // Load the starting values. Cutting the rows of `a` to length here removes the bounds checks
        // from the main loop.
        let mut a_rows = [a; ROWS];
        let mut sums = [[[ops.zero(); PANEL_VECTORS]; PANELS]; ROWS];
        for row in 0..ROWS {
            a_rows[row] = &a[row * self.a_stride..][..step_count];
            let c_row = &c[row * c_stride..][..PANELS * panel_width];
            for panel in 0..PANELS {
                let start = match self.biases {
                    Some(biases) => &biases[panel][..panel_width],
                    None => &c_row[panel * panel_width..][..panel_width],
                };
                sums[row][panel] = [ops.load(start), ops.load(&start[lanes..])];
            }
        }

        // At each step, add `a[row, step] * b[step, ..]` to each row's sums. With one panel, the
        // loads from `second` are unused and compile to nothing.
        let first_panel = self.panels[0].chunks_exact(panel_width);
        let second_panel = self.panels[PANELS - 1].chunks_exact(panel_width);
        for (step, (first, second)) in (0..step_count).zip(first_panel.zip(second_panel)) {
            let b = [
                [ops.load(first), ops.load(&first[lanes..])],
                [ops.load(second), ops.load(&second[lanes..])],
            ];
            for row in 0..ROWS {
                let a_value = ops.splat(a_rows[row][step]);
                for panel in 0..PANELS {
                    let sum = &mut sums[row][panel];
                    sum[0] = ops.mul_add(a_value, b[panel][0], sum[0]);
                    sum[1] = ops.mul_add(a_value, b[panel][1], sum[1]);
                }
            }
        }

        for row in 0..ROWS {
            let c_row = &mut c[row * c_stride..][..PANELS * panel_width];
            for panel in 0..PANELS {
                ops.store(sums[row][panel][0], &mut c_row[panel * panel_width..]);
                ops.store(sums[row][panel][1], &mut c_row[panel * panel_width + lanes..]);
            }
        }
    }
}
