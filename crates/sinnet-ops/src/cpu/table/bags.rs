//! Weighted sums of a table's rows, such as a text's n-grams with their weights.
//!
//! A bag has hundreds of rows that lie anywhere in the table, so the time goes into waiting for
//! memory. The sums therefore stay in registers for a whole bag, which leaves the CPU nothing to do
//! for a row but to load it, and lets it wait for many rows at once.

use std::ops::Range;

use super::hints::prefetch;
use super::layout::Layout;
use crate::cpu::chunked::rows_per_chunk;
use crate::cpu::simd::{MAX_LANES, vectorized};
use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::{DType, Ops, Result, Tensor};

/// The most groups of [`MAX_LANES`] sums to keep in registers. They fill 12 of AVX2's 16.
const MAX_GROUPS: usize = 6;
/// How many rows ahead of the arithmetic the table is prefetched.
const PREFETCH_ROWS: usize = 12;

/// For each example of a batch, some rows of a table with a factor for each.
#[derive(Clone, Debug)]
pub struct Bags {
    /// `u32`: the rows of the first bag, then those of the second, and so on.
    rows: Tensor,
    /// `f32`, in the same order.
    factors: Tensor,
    /// Where each bag starts in both, and where the last one ends.
    starts: Vec<usize>,
}

impl Bags {
    pub(crate) fn new(rows: Tensor, factors: Tensor, lengths: &[usize]) -> Result<Self> {
        expect("values of shape", rows.shape(), factors.shape())?;
        let mut starts = Vec::with_capacity(lengths.len() + 1);
        let mut end: usize = 0;
        starts.push(end);
        for &length in lengths {
            end = end.saturating_add(length);
            starts.push(end);
        }
        expect("lengths that add up to", rows.len(), end)?;
        Ok(Self { rows, factors, starts })
    }

    pub(super) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where one bag lies in [`rows`](Self::rows) and [`factors`](Self::factors).
    pub(super) fn range(&self, bag: usize) -> Range<usize> {
        self.starts[bag]..self.starts[bag + 1]
    }

    /// The rows of all bags. Fails unless a table of this `layout` has them.
    pub(super) fn rows(&self, layout: Layout) -> Result<&[u32]> {
        let rows = self.rows.as_slice()?;
        layout.check_rows(rows)?;
        Ok(rows)
    }

    pub(super) fn factors(&self) -> Result<&[f32]> {
        self.factors.as_slice()
    }

    /// Each bag's sum of the rows of a dense `table` `(nV, nO)`, times their factors: `(bags, nO)`.
    pub(crate) fn sum_dense_rows(&self, table: &Tensor) -> Result<Tensor> {
        let width = table.width();
        let rows = self.rows(Layout { rows: table.rows(), width, is_by_column: false })?;
        let table = table.as_slice::<f32>()?;
        self.sum_rows(
            width,
            #[inline(always)]
            |pick| &table[rows[pick] as usize * width..][..width],
        )
    }

    /// Each bag's weighted sum: `(bags, width)`. `row_at` gives the `width` values of the row at a
    /// position of [`rows`](Self::rows).
    pub(super) fn sum_rows<'a>(
        &self,
        width: usize,
        row_at: impl Fn(usize) -> &'a [f32] + Sync,
    ) -> Result<Tensor> {
        let factors = self.factors()?;
        let mut sums = Ops::cpu().allocate([self.count(), width], DType::F32)?;
        if sums.is_empty() {
            return Ok(sums);
        }
        let mean_length = factors.len().div_ceil(self.count()).max(1);
        let bags_per_chunk = rows_per_chunk(width * mean_length).max(8);
        let chunks = sums.as_mut_slice::<f32>()?.chunks_mut(bags_per_chunk * width);
        for_each(chunks.enumerate(), |(chunk_index, chunk)| {
            let first_bag = chunk_index * bags_per_chunk;
            vectorized!({
                for (bag, sum) in (first_bag..).zip(chunk.chunks_exact_mut(width)) {
                    sum_bag(self.range(bag), factors, &row_at, sum);
                }
            });
            Ok(())
        })?;
        Ok(sums)
    }
}

/// `total += factor * x`.
#[inline(always)]
pub(super) fn add_scaled(factor: f32, x: &[f32], total: &mut [f32]) {
    for (total, &x) in total.iter_mut().zip(x) {
        *total += factor * x;
    }
}

/// Overwrites `sum` with the weighted sum of the rows at the positions `picks`.
#[inline(always)]
fn sum_bag<'a>(
    picks: Range<usize>,
    factors: &[f32],
    row_at: &impl Fn(usize) -> &'a [f32],
    sum: &mut [f32],
) {
    let width = sum.len();
    if width < MAX_LANES {
        for (column, sum) in sum.iter_mut().enumerate() {
            let terms = picks.clone().map(|pick| factors[pick] * row_at(pick)[column]);
            *sum = terms.fold(0.0, |total, term| total + term);
        }
        return;
    }
    for start in (0..width).step_by(MAX_GROUPS * MAX_LANES) {
        let picks = picks.clone();
        match (width - start).div_ceil(MAX_LANES) {
            1 => sum_groups::<1>(picks, factors, row_at, start, sum),
            2 => sum_groups::<2>(picks, factors, row_at, start, sum),
            3 => sum_groups::<3>(picks, factors, row_at, start, sum),
            4 => sum_groups::<4>(picks, factors, row_at, start, sum),
            5 => sum_groups::<5>(picks, factors, row_at, start, sum),
            _ => sum_groups::<MAX_GROUPS>(picks, factors, row_at, start, sum),
        }
    }
}

/// [`sum_bag`] for `N` groups of columns from `start` on. A group that would pass the row's end is
/// moved back, and so computes some columns a second time.
#[inline(always)]
fn sum_groups<'a, const N: usize>(
    picks: Range<usize>,
    factors: &[f32],
    row_at: &impl Fn(usize) -> &'a [f32],
    start: usize,
    sum: &mut [f32],
) {
    let last_offset = sum.len() - MAX_LANES;
    let offsets: [usize; N] =
        std::array::from_fn(|group| (start + group * MAX_LANES).min(last_offset));
    let columns = offsets[0]..offsets[N - 1] + MAX_LANES;

    let mut totals = [[0.0f32; MAX_LANES]; N];
    for pick in picks {
        if pick + PREFETCH_ROWS < factors.len() {
            prefetch(&row_at(pick + PREFETCH_ROWS)[columns.clone()]);
        }
        let row = row_at(pick);
        let factor = factors[pick];
        for (total, &offset) in totals.iter_mut().zip(&offsets) {
            let values = &row[offset..offset + MAX_LANES];
            *total = std::array::from_fn(|lane| total[lane] + factor * values[lane]);
        }
    }
    for (total, &offset) in totals.iter().zip(&offsets) {
        sum[offset..offset + MAX_LANES].copy_from_slice(total);
    }
}

#[test]
fn sums_have_the_bits_of_the_plain_loop_at_every_width() {
    let lengths = [3, 0, 40, 1];
    let rows: Vec<u32> = (0..44).map(|pick| pick * 5 % 7).collect();
    let factors: Vec<f32> = (0..44).map(|pick| (pick as f32).cos()).collect();
    let as_tensors = (Tensor::new([44], rows.clone()), Tensor::new([44], factors.clone()));
    let bags = Bags::new(as_tensors.0.unwrap(), as_tensors.1.unwrap(), &lengths).unwrap();
    for width in 1..=210 {
        let table = Tensor::from_fn([7, width], |at| (at as f32).sin()).unwrap();
        let mut expected = vec![0.0; lengths.len() * width];
        for (bag, sum) in expected.chunks_mut(width).enumerate() {
            for pick in bags.range(bag) {
                let row = &table.as_slice().unwrap()[rows[pick] as usize * width..][..width];
                add_scaled(factors[pick], row, sum);
            }
        }
        assert_eq!(bags.sum_dense_rows(&table).unwrap().to_vec::<f32>().unwrap(), expected);
    }
}
