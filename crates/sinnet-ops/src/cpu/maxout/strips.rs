//! Weighted sums of chosen rows of a matrix.
//!
//! Unlike a matmul, such a sum needs one load for every multiplication, which is fast only from the
//! L1 cache. So the matrix is cut twice:
//!
//! - into vertical *strips*, narrow enough for one row of running sums to stay in registers;
//! - each strip into *blocks* of rows, short enough for a block to stay in the L1 cache.
//!
//! A caller loops over the blocks, and adds a block's rows to all of its sums before it moves on.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::Result;
use crate::cpu::recycle::Scratch;
use crate::cpu::simd::lanes;
use crate::cpu::threads::for_each;

/// The widest strip, in SIMD vectors. Its running sums fill 12 of AVX2's 16 registers.
const MAX_STRIP_VECTORS: usize = 12;
/// The most values in a block: 27 KiB, for a 32 KiB L1 cache.
const MAX_BLOCK_LEN: usize = 72 * 96;
/// Rows of one strip that a packing task copies.
const PACK_TASK_ROWS: usize = 256;

/// A `(rows, width)` matrix, cut into vertical strips of equal width.
pub(super) struct Strips {
    /// `(strips, rows, strip_width)`. The last strip is padded with zeros on the right.
    values: Scratch,
    rows: usize,
    width: usize,
    strip_width: usize,
}

/// Some rows of a matrix, and the part of one strip that they are copied to.
struct PackTask<'a> {
    source: &'a [f32],
    first_column: usize,
    target: &'a mut [f32],
}

impl Strips {
    /// A matrix of arbitrary values, in as few strips as possible.
    fn allocate(rows: usize, width: usize) -> Result<Self> {
        let row_vectors = width.div_ceil(lanes());
        let strip_count = row_vectors.div_ceil(MAX_STRIP_VECTORS);
        // The kernel is compiled for even widths only.
        let strip_vectors = row_vectors.div_ceil(strip_count).next_multiple_of(2);
        let strip_width = strip_vectors * lanes();
        let values = Scratch::new(width.div_ceil(strip_width) * rows * strip_width)?;
        Ok(Self { values, rows, width, strip_width })
    }

    pub(super) fn zeros(rows: usize, width: usize) -> Result<Self> {
        let mut strips = Self::allocate(rows, width)?;
        strips.values.fill(0.0);
        Ok(strips)
    }

    /// Copies a row-major matrix, on all threads.
    pub(super) fn pack(matrix: &[f32], width: usize) -> Result<Self> {
        let rows = matrix.len() / width;
        let mut strips = Self::allocate(rows, width)?;
        let strip_width = strips.strip_width;

        let mut tasks = Vec::new();
        for (index, strip) in strips.values.chunks_mut(rows * strip_width).enumerate() {
            let sources = matrix.chunks(PACK_TASK_ROWS * width);
            let targets = strip.chunks_mut(PACK_TASK_ROWS * strip_width);
            for (source, target) in sources.zip(targets) {
                tasks.push(PackTask { source, first_column: index * strip_width, target });
            }
        }
        for_each(tasks.into_iter(), |PackTask { source, first_column, target }| {
            let columns = strip_width.min(width - first_column);
            let target_rows = target.chunks_exact_mut(strip_width);
            for (source_row, target_row) in source.chunks_exact(width).zip(target_rows) {
                let (used, padding) = target_row.split_at_mut(columns);
                used.copy_from_slice(&source_row[first_column..][..columns]);
                padding.fill(0.0);
            }
            Ok(())
        })?;
        Ok(strips)
    }

    /// Copies the values to a row-major matrix.
    pub(super) fn unpack(&self, matrix: &mut [f32]) {
        for (row, target_row) in matrix.chunks_exact_mut(self.width).enumerate() {
            for (strip, target) in target_row.chunks_mut(self.strip_width).enumerate() {
                let padded_row = self.block(strip, row..row + 1).values;
                target.copy_from_slice(&padded_row[..target.len()]);
            }
        }
    }

    pub(super) fn strip_count(&self) -> usize {
        self.width.div_ceil(self.strip_width)
    }

    /// The most rows that a block can have and still stay in the L1 cache.
    pub(super) fn rows_per_block(&self) -> usize {
        (MAX_BLOCK_LEN / self.strip_width).min(self.rows)
    }

    pub(super) fn block(&self, strip: usize, rows: Range<usize>) -> Block<'_> {
        let start = (strip * self.rows + rows.start) * self.strip_width;
        let values = &self.values[start..][..rows.len() * self.strip_width];
        Block { values, width: self.strip_width }
    }

    /// All rows of one strip.
    pub(super) fn strip_mut(&mut self, strip: usize) -> &mut [f32] {
        let len = self.rows * self.strip_width;
        &mut self.values[strip * len..][..len]
    }
}

/// Consecutive rows of one strip.
pub(super) struct Block<'a> {
    values: &'a [f32],
    width: usize,
}

impl Block<'_> {
    /// `sums[i] += weight * self[row]`, for each row `i` of `sums` and each `(row, weight)` that
    /// `terms(i)` yields. `sums` is a strip as wide as this one.
    pub(super) fn add_weighted_rows<T: Iterator<Item = (usize, f32)>>(
        self,
        sums: &mut [f32],
        terms: impl Fn(usize) -> T,
    ) {
        WeightedSums { block: self, sums, terms }.dispatch();
    }
}

/// The kernel behind [`Block::add_weighted_rows`].
struct WeightedSums<'a, F> {
    block: Block<'a>,
    sums: &'a mut [f32],
    terms: F,
}

impl<F: Fn(usize) -> T, T: Iterator<Item = (usize, f32)>> SimdOp for WeightedSums<'_, F> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        // The running sums can live in registers only if their number is a constant.
        match self.block.width / isa.f32().len() {
            2 => self.run::<I, 2>(isa),
            4 => self.run::<I, 4>(isa),
            6 => self.run::<I, 6>(isa),
            8 => self.run::<I, 8>(isa),
            10 => self.run::<I, 10>(isa),
            _ => self.run::<I, MAX_STRIP_VECTORS>(isa),
        }
    }
}

impl<F: Fn(usize) -> T, T: Iterator<Item = (usize, f32)>> WeightedSums<'_, F> {
    #[inline(always)]
    fn run<I: Isa, const VECTORS: usize>(self, isa: I) {
        let ops = isa.f32();
        let lanes = ops.len();
        let width = VECTORS * lanes;
        for (index, sum_row) in self.sums.chunks_exact_mut(width).enumerate() {
            let mut totals = [ops.zero(); VECTORS];
            for (total, values) in totals.iter_mut().zip(sum_row.chunks_exact(lanes)) {
                *total = ops.load(values);
            }
            for (row, weight) in (self.terms)(index) {
                let block_row = &self.block.values[row * width..][..width];
                let weight = ops.splat(weight);
                for (total, values) in totals.iter_mut().zip(block_row.chunks_exact(lanes)) {
                    *total = ops.mul_add(weight, ops.load(values), *total);
                }
            }
            for (total, values) in totals.into_iter().zip(sum_row.chunks_exact_mut(lanes)) {
                ops.store(total, values);
            }
        }
    }
}
