//! The right-hand matrix of a matmul, copied ("packed") into the order in which the tiles read it.
//!
//! A *panel* is a group of columns that is two SIMD vectors wide. Each is contiguous:
//!
//! ```text
//! panel 0: | b[0, 0..16]  | b[1, 0..16]  | ... |    (with 8 lanes to a vector)
//! panel 1: | b[0, 16..32] | b[1, 16..32] | ... |
//! ```

use super::BLOCK_ROWS;
use super::tiles::{self, Panels, Start, panel_width};
use super::transpose::write_columns;
use super::view::{Block, View, ViewMut, even_step, ranges};
use crate::Result;
use crate::cpu::recycle::Scratch;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::{for_each, num_threads};

/// The most values in a block: 256 KiB, which is half of a small L2 cache.
const MAX_BLOCK_LEN: usize = 64 * 1024;
/// The fewest values that are worth a packing task of their own.
const MIN_PACK_TASK_LEN: usize = 16 * 1024;
/// Rows that are copied to one panel before the next panel gets its part of them.
const PACK_BAND_ROWS: usize = 8;

/// A `(depth, width)` matrix that is packed once for many matmuls, with a bias for each column.
pub(in crate::cpu) struct Packed {
    panels: Scratch,
    bias: Vec<f32>,
    depth: usize,
}

/// One column of a matrix that is being packed.
pub(in crate::cpu) struct Column<'a> {
    pub(in crate::cpu) values: &'a [f32],
    pub(in crate::cpu) bias: f32,
}

impl Packed {
    /// Packs a row-major `(depth, width)` matrix, with no bias.
    pub(in crate::cpu) fn from_rows(depth: usize, width: usize, values: &[f32]) -> Result<Self> {
        let mut panels = Scratch::new(packed_len(depth, width))?;
        pack_rows(View::new(values, width), &mut panels);
        Ok(Self { panels, bias: vec![0.0; width], depth })
    }

    /// Packs a matrix that is stored as `(width, depth)`, as a layer's weights are.
    pub(in crate::cpu) fn from_transposed(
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

    /// Packs the columns that `column_at` gives for the indices below `width`, on all threads.
    pub(in crate::cpu) fn from_columns<'a>(
        depth: usize,
        width: usize,
        column_at: impl Fn(usize) -> Column<'a> + Sync,
    ) -> Result<Self> {
        let mut panels = Scratch::new(packed_len(depth, width))?;
        let task_width = MIN_PACK_TASK_LEN.div_ceil(depth).next_multiple_of(panel_width());
        for_each(panels.chunks_mut(task_width * depth).enumerate(), |(task, panels)| {
            let columns = task * task_width..width.min((task + 1) * task_width);
            pack_columns(depth, columns.map(|index| column_at(index).values), panels);
            Ok(())
        })?;
        let bias = (0..width).map(|index| column_at(index).bias).collect();
        Ok(Self { panels, bias, depth })
    }

    /// `c = a self + bias`, on all threads.
    pub(in crate::cpu) fn multiply(&self, a: &[f32], c: &mut [f32]) -> Result<()> {
        let a_blocks = a.chunks(BLOCK_ROWS * self.depth);
        let c_blocks = c.chunks_mut(BLOCK_ROWS * self.bias.len());
        for_each(a_blocks.zip(c_blocks), |(a_block, c_block)| {
            self.multiply_block(a_block, c_block);
            Ok(())
        })
    }

    /// Whether the matrix is large enough for threads to share its columns.
    pub(in crate::cpu) fn is_large(&self) -> bool {
        self.panels.len() >= 2 * MAX_BLOCK_LEN
    }

    /// `c = a self + bias` for at least one row. Each thread takes some columns, and so reads only
    /// its part of the matrix.
    pub(in crate::cpu) fn multiply_by_columns(&self, a: &[f32], c: &mut [f32]) -> Result<()> {
        let width = self.bias.len();
        let c = ViewMut::new(c, width);
        let rows = c.rows();
        let task_width = width.div_ceil(num_threads()?).next_multiple_of(2 * panel_width());
        for_each(
            c.into_blocks(rows, task_width).into_iter(),
            |Block { columns, values, .. }| {
                let a = a.chunks_exact(self.depth);
                self.multiply_columns(Start::Bias(&self.bias), a, columns.start, values);
                Ok(())
            },
        )
    }

    /// `c = a self + bias`, on this thread.
    pub(in crate::cpu) fn multiply_block(&self, a: &[f32], c: &mut [f32]) {
        self.multiply_rows(a.chunks_exact(self.depth), c);
    }

    /// The same for rows of `a` that can be anywhere in memory, and may overlap.
    pub(in crate::cpu) fn multiply_rows<'a>(
        &self,
        a: impl Iterator<Item = &'a [f32]> + Clone,
        c: &mut [f32],
    ) {
        self.multiply_from(Start::Bias(&self.bias), a, c);
    }

    /// `c += a self`, on this thread. The bias is not used.
    pub(in crate::cpu) fn multiply_add_block(&self, a: &[f32], c: &mut [f32]) {
        self.multiply_from(Start::Output, a.chunks_exact(self.depth), c);
    }

    fn multiply_from<'a>(
        &self,
        start: Start<'_>,
        a: impl Iterator<Item = &'a [f32]> + Clone,
        c: &mut [f32],
    ) {
        if !c.is_empty() {
            self.multiply_columns(start, a, 0, ViewMut::new(c, self.bias.len()));
        }
    }

    /// Computes the columns of the output from `first_column` on, which starts a panel.
    fn multiply_columns<'a>(
        &self,
        start: Start<'_>,
        a: impl Iterator<Item = &'a [f32]> + Clone,
        first_column: usize,
        mut c: ViewMut<'_>,
    ) {
        let rows = c.rows();
        let panels = &self.panels[first_column * self.depth..][..packed_len(self.depth, c.width())];
        let block_width = block_width(self.depth, c.width());
        let mut blocks = panels.chunks(block_width * self.depth).peekable();
        for columns in ranges(c.width(), block_width) {
            let b = as_panels(blocks.next().expect("a block for each range"), self.depth);
            let next_block = blocks.peek().copied().unwrap_or_default();
            let start = start.at(0, first_column + columns.start);
            tiles::multiply_and_fetch(a.clone(), b, start, c.part(0..rows, columns), next_block);
        }
    }
}

/// How many columns of a `(depth, width)` matrix to multiply with all rows before going on to the
/// next: as many pairs of panels as stay in the L2 cache.
pub(super) fn block_width(depth: usize, width: usize) -> usize {
    even_step(width, MAX_BLOCK_LEN / depth, 2 * panel_width())
}

/// The number of values that a `(depth, width)` matrix takes when it is packed.
pub(super) fn packed_len(depth: usize, width: usize) -> usize {
    depth * width.next_multiple_of(panel_width())
}

/// Packed values, as the tiles take them.
pub(super) fn as_panels(packed: &[f32], depth: usize) -> Panels<'_> {
    let panel_width = panel_width();
    Panels { values: packed, panel_stride: depth * panel_width, row_stride: panel_width }
}

/// Packs a matrix from its rows.
pub(super) fn pack_rows(source: View<'_>, panels: &mut [f32]) {
    // With a constant width, each copy is a few vector moves and not a call.
    match panel_width() {
        8 => vectorized!(pack_rows_into::<8>(source, panels)),
        16 => vectorized!(pack_rows_into::<16>(source, panels)),
        32 => vectorized!(pack_rows_into::<32>(source, panels)),
        other => unreachable!("no CPU has panels of {other} columns"),
    }
}

#[inline(always)]
fn pack_rows_into<const PANEL_WIDTH: usize>(source: View<'_>, panels: &mut [f32]) {
    let depth = source.rows();
    let (panel_rows, _) = panels.as_chunks_mut::<PANEL_WIDTH>();
    let whole_panels = source.width() / PANEL_WIDTH;
    // Going down a whole panel would touch a new page at each row of a wide matrix. Going along a
    // single row would write to addresses that compete for the same place in the cache.
    for band in ranges(depth, PACK_BAND_ROWS) {
        for panel in 0..whole_panels {
            for row in band.clone() {
                let (source_row, _) = source.row(row).as_chunks();
                panel_rows[panel * depth + row] = source_row[panel];
            }
        }
    }
    let last_columns = whole_panels * PANEL_WIDTH..source.width();
    if last_columns.is_empty() {
        return;
    }
    for (row, panel_row) in panel_rows[whole_panels * depth..][..depth].iter_mut().enumerate() {
        *panel_row = [0.0; PANEL_WIDTH];
        panel_row[..last_columns.len()].copy_from_slice(&source.row(row)[last_columns.clone()]);
    }
}

/// Packs a matrix from its columns, which have `depth` values each.
pub(super) fn pack_columns<'a>(
    depth: usize,
    mut columns: impl ExactSizeIterator<Item = &'a [f32]>,
    panels: &mut [f32],
) {
    let panel_width = panel_width();
    let len = packed_len(depth, columns.len());
    for panel in panels[..len].chunks_exact_mut(depth * panel_width) {
        if columns.len() < panel_width {
            panel.fill(0.0);
        }
        write_columns(columns.by_ref().take(panel_width), ViewMut::new(panel, panel_width));
    }
}
