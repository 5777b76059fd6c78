//! The launches of `attention.cu`.

use sinnet_ops::Result;
use sinnet_ops::backend::{Heads, Matrix};

use super::arguments::{Arguments, ToArguments};
use super::launcher::{Grid, Launcher};
use crate::driver::Argument;
use crate::memory::Memory;

/// The number of values in the kernels' `QuerySummary`.
const SUMMARY_LEN: usize = 3;

/// The `ATTENTION_PARAMETERS` that come before its three arrays.
impl ToArguments for Heads<'_> {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        let sequences = self.bounds.len() - 1;
        for size in [self.count, self.head_width, sequences, self.max_length, self.bias_radius] {
            size.push_to(arguments);
        }
        self.scale().push_to(arguments);
        self.mask.push_to(arguments);
    }
}

impl Launcher {
    pub(super) fn attention(
        &self,
        shape: Heads<'_>,
        [qkv, bias]: [&Memory; 2],
        y: &Memory,
    ) -> Result<()> {
        let bounds = self.upload_sizes(shape.bounds)?;
        let grid = Grid::warp_for_each(y.len / shape.head_width);
        y.zero()?;
        self.launch("attention", y.dtype, grid, &[&shape, &bounds, qkv, bias, y])
    }

    pub(super) fn attention_backward(
        &self,
        shape: Heads<'_>,
        [dy, qkv, bias]: [&Memory; 3],
        [d_qkv, d_bias]: [&Memory; 2],
    ) -> Result<()> {
        let rows = dy.len / shape.width();
        let bounds = self.upload_sizes(shape.bounds)?;
        let summaries = self.scratch(dy.dtype, rows * shape.count * SUMMARY_LEN)?;
        let bias_terms = self.scratch(dy.dtype, rows * bias.len)?;
        if bias.len > 0 {
            bias_terms.zero()?;
        }
        d_qkv.zero()?;

        let grid = Grid::warp_for_each(rows * shape.count);
        let arguments: Arguments =
            &[&shape, &bounds, qkv, bias, dy, d_qkv, &summaries, &bias_terms];
        self.launch("attention_query_gradients", dy.dtype, grid, arguments)?;
        let arguments: Arguments = &[&shape, &bounds, qkv, bias, dy, &summaries, d_qkv];
        self.launch("attention_key_gradients", dy.dtype, grid, arguments)?;
        if bias.len == 0 {
            return Ok(());
        }
        self.sum_rows(Matrix { rows, width: bias.len }, &bias_terms, d_bias)
    }
}
