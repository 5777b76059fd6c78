//! A matrix that is cut into vertical *strips*, each of which is contiguous and aligned.
//!
//! Within a strip, a window of neighbouring rows is one run of values, so the backward pass needs no
//! copy of each window. A strip is narrow enough for the sum of such runs to stay in registers.
//!
//! ```text
//! strip 0: | x[0, 0..32]  | x[1, 0..32]  | x[2, 0..32]  | x[3, 0..32]  | ...
//!          |<------- window of row 1 ------------------>|
//! strip 1: | x[0, 32..64] | x[1, 32..64] | ...
//! ```
//!
//! The weights are cut in the same way. A unit's weights for each side of the window count as a row.

use std::ops::Range;

use super::weighted_sum::MAX_RUN_VECTORS;
use crate::Result;
use crate::cpu::recycle::Scratch;
use crate::cpu::simd::{copy_values, lanes, vectorized};
use crate::cpu::threads::for_each;

/// Rows of one strip that a packing task copies.
const PACK_TASK_ROWS: usize = 512;

/// How rows of some width are cut.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    width: usize,
    /// The rows in a window.
    pub(super) sides: usize,
    /// A whole number of vectors. The last strip is padded with zeros to this width.
    pub(super) strip_width: usize,
}

impl Cut {
    /// As few strips as possible, for windows of `sides` rows that have `n_in` values together.
    pub(super) fn new(n_in: usize, sides: usize) -> Self {
        let width = n_in / sides;
        let row_vectors = width.div_ceil(lanes());
        let max_strip_vectors = (MAX_RUN_VECTORS / sides).max(1);
        let strip_count = row_vectors.div_ceil(max_strip_vectors);
        Self { width, sides, strip_width: row_vectors.div_ceil(strip_count) * lanes() }
    }

    pub(super) fn width(self) -> usize {
        self.width
    }

    pub(super) fn strip_count(self) -> usize {
        self.width.div_ceil(self.strip_width)
    }

    /// The values that one window has in one strip.
    pub(super) fn run_len(self) -> usize {
        self.sides * self.strip_width
    }

    fn columns(self, strip: usize) -> Range<usize> {
        let start = strip * self.strip_width;
        start..self.width.min(start + self.strip_width)
    }
}

/// `(strips, rows, strip_width)`.
pub(super) struct Strips {
    values: Scratch,
    rows: usize,
    pub(super) cut: Cut,
}

/// Some rows of a matrix, and the part of one strip that they are copied to.
struct PackTask<'a> {
    source: &'a [f32],
    columns: Range<usize>,
    target: &'a mut [f32],
}

impl Strips {
    fn allocate(cut: Cut, rows: usize) -> Result<Self> {
        let values = Scratch::new(cut.strip_count() * rows * cut.strip_width)?;
        Ok(Self { values, rows, cut })
    }

    pub(super) fn zeros(cut: Cut, rows: usize) -> Result<Self> {
        let mut strips = Self::allocate(cut, rows)?;
        strips.values.fill(0.0);
        Ok(strips)
    }

    /// Copies a row-major matrix, on all threads. It gets `margin` rows of zeros above and below.
    pub(super) fn pack(cut: Cut, matrix: &[f32], margin: usize) -> Result<Self> {
        let Cut { width, strip_width, .. } = cut;
        let rows = matrix.len() / width;
        let mut strips = Self::allocate(cut, rows + 2 * margin)?;

        let mut tasks = Vec::new();
        for (index, strip) in strips.values.chunks_mut(strips.rows * strip_width).enumerate() {
            let (above, rest) = strip.split_at_mut(margin * strip_width);
            let (middle, below) = rest.split_at_mut(rows * strip_width);
            above.fill(0.0);
            below.fill(0.0);
            let sources = matrix.chunks(PACK_TASK_ROWS * width);
            let targets = middle.chunks_mut(PACK_TASK_ROWS * strip_width);
            for (source, target) in sources.zip(targets) {
                tasks.push(PackTask { source, columns: cut.columns(index), target });
            }
        }
        for_each(tasks.into_iter(), |PackTask { source, columns, target }| {
            if columns.len() < strip_width {
                target.fill(0.0);
            }
            let rows = source.chunks_exact(width).zip(target.chunks_exact_mut(strip_width));
            vectorized!(for (source_row, target_row) in rows {
                copy_values(&source_row[columns.clone()], &mut target_row[..columns.len()]);
            });
            Ok(())
        })?;
        Ok(strips)
    }

    /// Copies the rows from `first_row` on to a row-major matrix, as many as that has.
    pub(super) fn unpack(&self, first_row: usize, matrix: &mut [f32]) {
        let Cut { width, strip_width, .. } = self.cut;
        for strip in 0..self.cut.strip_count() {
            let columns = self.cut.columns(strip);
            let source = self.block(strip, first_row..self.rows);
            let rows = source.chunks_exact(strip_width).zip(matrix.chunks_exact_mut(width));
            vectorized!(for (source_row, target_row) in rows {
                copy_values(&source_row[..columns.len()], &mut target_row[columns.clone()]);
            });
        }
    }

    /// Consecutive rows of one strip.
    pub(super) fn block(&self, strip: usize, rows: Range<usize>) -> &[f32] {
        let start = (strip * self.rows + rows.start) * self.cut.strip_width;
        &self.values[start..][..rows.len() * self.cut.strip_width]
    }

    /// All rows of one strip.
    pub(super) fn strip_mut(&mut self, strip: usize) -> &mut [f32] {
        let len = self.rows * self.cut.strip_width;
        &mut self.values[strip * len..][..len]
    }
}
