//! The memory of a lazy table.
//!
//! The weights of a row, its moments and its average lie side by side, as one record. In a large table
//! every row is a miss in the caches and in the TLB, and so it is one miss rather than four.

use super::hints::{HUGE_PAGE_BYTES, zeros_on_huge_pages};
use crate::error::expect;
use crate::{Result, Tensor};

/// The records are cut into at most so many blocks. One tensor could not hold a large table four times
/// over, and loading needs a second copy of a block.
///
/// Part of the checkpoint's format, as is [`block_shapes`]: blocks of other shapes are refused.
const MAX_BLOCKS: usize = 32;

/// One of the arrays that an optimizer's step updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Part {
    Weights,
    FirstMoment,
    SecondMoment,
    Average,
}

/// The parts of one record. Those that the optimizer does not use are empty.
pub(super) struct Row<T> {
    pub(super) weights: T,
    pub(super) first: T,
    pub(super) second: T,
    pub(super) average: T,
}

impl<T> Row<T> {
    #[inline(always)]
    pub(super) fn into_part(self, part: Part) -> T {
        match part {
            Part::Weights => self.weights,
            Part::FirstMoment => self.first,
            Part::SecondMoment => self.second,
            Part::Average => self.average,
        }
    }
}

/// What a record holds. The order of its parts is part of the checkpoint's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    pub(super) width: usize,
    pub(super) has_moments: bool,
    pub(super) has_average: bool,
}

impl Format {
    pub(super) fn has(self, part: Part) -> bool {
        match part {
            Part::Weights => true,
            Part::FirstMoment | Part::SecondMoment => self.has_moments,
            Part::Average => self.has_average,
        }
    }

    #[inline(always)]
    fn moment_len(self) -> usize {
        if self.has_moments { self.width } else { 0 }
    }

    /// The number of values that the present weights depend on. They come first.
    #[inline(always)]
    pub(super) fn len_without_average(self) -> usize {
        self.width + 2 * self.moment_len()
    }

    #[inline(always)]
    pub(super) fn len(self) -> usize {
        self.len_without_average() + if self.has_average { self.width } else { 0 }
    }

    #[inline(always)]
    pub(super) fn split(self, record: &[f32]) -> Row<&[f32]> {
        let (weights, rest) = record.split_at(self.width);
        let (first, rest) = rest.split_at(self.moment_len());
        let (second, average) = rest.split_at(self.moment_len());
        Row { weights, first, second, average }
    }

    #[inline(always)]
    pub(super) fn split_mut(self, record: &mut [f32]) -> Row<&mut [f32]> {
        let (weights, rest) = record.split_at_mut(self.width);
        let (first, rest) = rest.split_at_mut(self.moment_len());
        let (second, average) = rest.split_at_mut(self.moment_len());
        Row { weights, first, second, average }
    }
}

/// A record for each row of a table.
#[derive(Clone, Debug)]
pub(super) struct Records {
    record_len: usize,
    /// A power of two. The last block may have fewer rows.
    rows_per_block: usize,
    /// `f32` matrices in main memory, with a record in each row.
    blocks: Vec<Tensor>,
}

fn rows_per_block(row_count: usize) -> usize {
    row_count.div_ceil(MAX_BLOCKS).next_power_of_two()
}

fn block_shapes(row_count: usize, record_len: usize) -> Vec<[usize; 2]> {
    let rows_per_block = rows_per_block(row_count);
    let first_rows = (0..row_count).step_by(rows_per_block);
    first_rows.map(|first| [rows_per_block.min(row_count - first), record_len]).collect()
}

impl Records {
    pub(super) fn zeros(row_count: usize, record_len: usize) -> Result<Self> {
        let mut blocks = Vec::new();
        for shape in block_shapes(row_count, record_len) {
            blocks.push(Tensor::new(shape, zeros_on_huge_pages(shape[0] * shape[1])?)?);
        }
        Ok(Self { record_len, rows_per_block: rows_per_block(row_count), blocks })
    }

    /// Checks and takes what [`blocks`](Self::blocks) returned.
    pub(super) fn from_blocks(
        row_count: usize,
        record_len: usize,
        mut blocks: Vec<Tensor>,
    ) -> Result<Self> {
        let shapes = block_shapes(row_count, record_len);
        expect("block count", shapes.len(), blocks.len())?;
        for (shape, block) in shapes.into_iter().zip(&mut blocks) {
            expect("a block of shape", &shape[..], block.shape())?;
            let values = block.as_slice::<f32>()?;
            if size_of_val(values) > HUGE_PAGE_BYTES {
                let mut moved = zeros_on_huge_pages(values.len())?;
                moved.copy_from_slice(values);
                *block = Tensor::new(shape, moved)?;
            }
        }
        Ok(Self { record_len, rows_per_block: rows_per_block(row_count), blocks })
    }

    pub(super) fn blocks(&self) -> &[Tensor] {
        &self.blocks
    }

    /// The records of `rows`, which must exist.
    pub(super) fn select(&self, rows: impl Iterator<Item = usize>) -> Result<Vec<&[f32]>> {
        let blocks: Vec<&[f32]> =
            self.blocks.iter().map(Tensor::as_slice).collect::<Result<_>>()?;
        let block_shift = self.rows_per_block.trailing_zeros();
        let record_of = |row: usize| {
            let row_in_block = row & (self.rows_per_block - 1);
            &blocks[row >> block_shift][row_in_block * self.record_len..][..self.record_len]
        };
        Ok(rows.map(record_of).collect())
    }

    /// The records of `rows` for writing. They must exist, and each be higher than the last.
    pub(super) fn select_mut(
        &mut self,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<&mut [f32]>> {
        let mut selected = Vec::with_capacity(rows.len());
        let mut rows = rows.peekable();
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let mut next_row = index * self.rows_per_block;
            let end = next_row + self.rows_per_block;
            if rows.peek().is_none_or(|&row| row >= end) {
                continue;
            }
            let mut records = block.as_mut_slice::<f32>()?.chunks_exact_mut(self.record_len);
            while let Some(row) = rows.next_if(|&row| row < end) {
                selected.extend(records.nth(row - next_row));
                next_row = row + 1;
            }
        }
        Ok(selected)
    }
}
