//! The launches of `sums.cu`. Each block writes a partial sum, and a second launch adds those up.

use sinnet_ops::backend::{Adam, Matrix, Step};
use sinnet_ops::{DType, Result};

use super::arguments::{Arguments, NULL};
use super::launcher::{Grid, Launcher};
use crate::kernels::{BLOCK, WARP};
use crate::memory::Memory;

/// The rows that one block of `sum_rows` adds up.
const CHUNK_ROWS: usize = 4096;
/// A sum over a whole tensor has a block for every so many values, up to [`MAX_PARTIAL_SUMS`] blocks.
const VALUES_PER_PARTIAL_SUM: usize = 4 * BLOCK;
const MAX_PARTIAL_SUMS: usize = 256;

/// The grid for a sum over `len` values. It depends on nothing else, so neither does the result.
fn grid_for_sum(len: usize) -> Grid {
    Grid::of_blocks(len.div_ceil(VALUES_PER_PARTIAL_SUM).min(MAX_PARTIAL_SUMS))
}

impl Launcher {
    pub(super) fn sum_rows(&self, size: Matrix, x: &Memory, sum: &Memory) -> Result<()> {
        let chunks = size.rows.div_ceil(CHUNK_ROWS);
        let blocks = chunks * size.width.div_ceil(WARP);
        let grid = Grid { blocks, threads_per_block: WARP * WARP };
        if chunks == 1 {
            return self.launch("sum_rows", x.dtype, grid, &[&size, &CHUNK_ROWS, x, sum]);
        }
        let chunk_sums = self.scratch(x.dtype, chunks * size.width)?;
        self.launch("sum_rows", x.dtype, grid, &[&size, &CHUNK_ROWS, x, &chunk_sums])?;
        self.sum_rows(Matrix { rows: chunks, ..size }, &chunk_sums, sum)
    }

    pub(super) fn sum_squares(&self, x: &Memory, sum: &Memory) -> Result<()> {
        let partials = self.partial_squares(x, 0.0, NULL)?;
        self.sum_partials(x.dtype, &partials, sum)
    }

    pub(super) fn masked_difference(
        &self,
        factor: f64,
        [guess, target, mask]: [&Memory; 3],
        [d, summary]: [&Memory; 2],
    ) -> Result<()> {
        let grid = grid_for_sum(d.len);
        let partials = self.scratch(DType::F64, summary.len * grid.blocks)?;
        let arguments: Arguments = &[&d.len, &factor, guess, target, mask, d, &partials];
        self.launch("masked_difference", d.dtype, grid, arguments)?;
        self.sum_partials(d.dtype, &partials, summary)
    }

    pub(super) fn step(
        &self,
        step: &Step,
        [weights, gradient, first, second, average]: [&Memory; 5],
    ) -> Result<()> {
        let partials = if step.clip > 0.0 {
            self.partial_squares(gradient, step.l2, Some(weights))?
        } else {
            self.scratch(DType::F64, 0)?
        };
        // Without Adam the moments are empty, and the kernel ignores these. So it is with the average.
        const UNUSED: Adam = Adam { beta1: 0.0, beta2: 0.0, eps: 0.0, is_momentum_only: false };
        let adam = step.adam.unwrap_or(UNUSED);
        let arguments: Arguments = &[
            &weights.len,
            &step.l2,
            &step.clip,
            &partials.len,
            &partials,
            &adam.beta1,
            &adam.beta2,
            &adam.eps,
            &adam.is_momentum_only,
            &step.learn_rate,
            &step.decay,
            &step.average_rate.unwrap_or(0.0),
            weights,
            gradient,
            first,
            second,
            average,
        ];
        self.launch("step", weights.dtype, grid_for_sum(weights.len), arguments)
    }

    /// Partial sums of the squares of `x + l2 * weights`.
    fn partial_squares(&self, x: &Memory, l2: f64, weights: Option<&Memory>) -> Result<Memory> {
        let grid = grid_for_sum(x.len);
        let partials = self.scratch(DType::F64, grid.blocks)?;
        self.launch("partial_squares", x.dtype, grid, &[&x.len, &l2, &weights, x, &partials])?;
        Ok(partials)
    }

    /// Adds up an equal run of `partials` for each of `totals`.
    ///
    /// The kernel works in `double` whatever `dtype` is. That only picks a module which is loaded.
    fn sum_partials(&self, dtype: DType, partials: &Memory, totals: &Memory) -> Result<()> {
        let run_len = partials.len / totals.len;
        self.launch(
            "sum_partials",
            dtype,
            Grid::of_blocks(totals.len),
            &[&run_len, partials, totals],
        )
    }
}
