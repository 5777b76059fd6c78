//! The launches of `layout.cu`.

use sinnet_ops::Result;
use sinnet_ops::backend::{Columns, Span, Windows};

use super::arguments::Arguments;
use super::launcher::{Grid, Launcher, MAX_BLOCKS};
use crate::kernels::BLOCK;
use crate::memory::Memory;

/// A span longer than this is shared among several blocks.
const SPAN_VALUES_PER_BLOCK: usize = 4 * BLOCK;

impl Launcher {
    pub(super) fn copy_spans(
        &self,
        spans: &[Span],
        source: &Memory,
        target: &Memory,
    ) -> Result<()> {
        let table: Vec<usize> =
            spans.iter().flat_map(|span| [span.source, span.target, span.len]).collect();
        let table = self.upload_sizes(&table)?;

        let longest = spans.iter().map(|span| span.len).max().unwrap_or(1);
        let max_blocks_per_span = MAX_BLOCKS.div_ceil(spans.len());
        let blocks_per_span = longest.div_ceil(SPAN_VALUES_PER_BLOCK).min(max_blocks_per_span);

        let grid = Grid::of_blocks(spans.len() * blocks_per_span);
        let arguments: Arguments =
            &[&source.dtype.size(), &table, &blocks_per_span, source, target];
        self.launch("copy_spans", source.dtype, grid, arguments)
    }

    pub(super) fn copy_columns(
        &self,
        columns: Columns,
        source: &Memory,
        target: &Memory,
    ) -> Result<()> {
        let grid = Grid::thread_for_each(columns.rows * columns.width);
        let arguments: Arguments = &[
            &source.dtype.size(),
            &columns.rows,
            &columns.width,
            source,
            &columns.source_width,
            &columns.source_start,
            target,
            &columns.target_width,
            &columns.target_start,
        ];
        self.launch("copy_columns", source.dtype, grid, arguments)
    }

    /// Launches `seq2col` or `seq2col_backward`, which take the same arguments.
    pub(super) fn windows(
        &self,
        kernel: &'static str,
        windows: Windows<'_>,
        input: &Memory,
        output: &Memory,
    ) -> Result<()> {
        let Windows { width, radius, bounds } = windows;
        let sequences = bounds.len() - 1;
        let rows = bounds[sequences];
        // One sequence is the usual case. The kernel needs no bounds for it, which saves a copy.
        let bounds = self.upload_sizes(if sequences > 1 { bounds } else { &[] })?;
        let arguments: Arguments = &[&rows, &width, &radius, &sequences, &bounds, input, output];
        self.launch(kernel, input.dtype, Grid::warp_for_each(rows), arguments)
    }
}
