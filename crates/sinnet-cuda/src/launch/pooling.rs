//! The launches of `pooling.cu`.

use sinnet_ops::Result;
use sinnet_ops::backend::{RowPairs, Segments};

use super::arguments::Arguments;
use super::launcher::{Grid, Launcher};
use crate::memory::Memory;

impl Launcher {
    /// Groups the pairs by their target, so that one thread adds all that goes to one value.
    pub(super) fn add_rows(
        &self,
        rows: RowPairs<'_>,
        source: &Memory,
        target: &Memory,
    ) -> Result<()> {
        // The sort is stable, so each group keeps the order in which the CPU adds.
        let mut pairs = rows.pairs.to_vec();
        pairs.sort_by_key(|&(target_row, _)| target_row);

        // The kernel describes the layout of these two tables.
        let mut groups = vec![0];
        let mut source_rows = Vec::with_capacity(pairs.len());
        for group in pairs.chunk_by(|(one_target, _), (other_target, _)| one_target == other_target)
        {
            let (target_row, _) = group[0];
            source_rows.extend(group.iter().map(|&(_, source_row)| source_row as usize));
            groups.extend([target_row as usize, source_rows.len()]);
        }
        let group_count = groups.len() / 2;
        let groups = self.upload_sizes(&groups)?;
        let source_rows = self.upload_sizes(&source_rows)?;

        let grid = Grid::thread_for_each(group_count * rows.width);
        let arguments: Arguments =
            &[&group_count, &rows.width, &groups, &source_rows, source, target];
        self.launch("add_rows", source.dtype, grid, arguments)
    }

    pub(super) fn reduce_max(
        &self,
        segments: Segments<'_>,
        x: &Memory,
        [y, winners]: [&Memory; 2],
    ) -> Result<()> {
        let sequences = segments.bounds.len() - 1;
        let bounds = self.upload_sizes(segments.bounds)?;
        let arguments: Arguments = &[&sequences, &segments.width, &bounds, x, y, winners];
        self.launch("reduce_max", x.dtype, Grid::thread_for_each(y.len), arguments)
    }

    pub(super) fn reduce_max_backward(
        &self,
        segments: Segments<'_>,
        [dy, winners]: [&Memory; 2],
        dx: &Memory,
    ) -> Result<()> {
        let sequences = segments.bounds.len() - 1;
        let bounds = self.upload_sizes(segments.bounds)?;
        let arguments: Arguments = &[&sequences, &segments.width, &bounds, dy, winners, dx];
        self.launch("reduce_max_backward", dy.dtype, Grid::thread_for_each(dy.len), arguments)
    }
}
