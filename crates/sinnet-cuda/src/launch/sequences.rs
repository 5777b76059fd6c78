//! The launches of operations on sequences and on ids.

use sinnet_ops::backend::{HashedTable, Recurrence, RowPairs, Segments, Windows};
use sinnet_ops::{DType, Result};

use super::{Grid, Launcher};
use crate::kernels::WARP;
use crate::memory::Memory;

impl Launcher {
    pub(super) fn hash_embed_backward(
        &self,
        size: HashedTable,
        dy: &Memory,
        ids: &Memory,
        d_table: &Memory,
    ) -> Result<()> {
        let keys = self.scratch(DType::U32, 4 * ids.len)?;
        self.launch(
            "hash_keys",
            dy,
            Grid::Threads(ids.len),
            &[&ids.len, &size.rows, &size.seed, ids, &keys],
        )?;
        // Each owner reads all keys, so more of them pay off only with more to add.
        let owners = (ids.len / 4).min(size.rows).next_power_of_two().min(512);
        let grid = Grid::Warps(owners * size.width.div_ceil(WARP));
        self.launch(
            "scatter_rows",
            dy,
            grid,
            &[&keys.len, &size.width, &owners, &keys, dy, d_table],
        )
    }

    pub(super) fn windows(
        &self,
        kernel: &'static str,
        windows: Windows<'_>,
        input: &Memory,
        output: &Memory,
    ) -> Result<()> {
        let Windows { width, radius, bounds } = windows;
        let (sequences, rows) = (bounds.len() - 1, bounds[bounds.len() - 1]);
        // One sequence, the usual case, needs no table.
        let table = self.upload_sizes(bounds.iter().copied().filter(|_| sequences > 1))?;
        self.launch(
            kernel,
            input,
            Grid::Warps(rows),
            &[&rows, &width, &radius, &sequences, &table, input, output],
        )
    }

    /// One thread adds all that goes to one value, so that the order is the CPU's.
    pub(super) fn add_rows(
        &self,
        rows: RowPairs<'_>,
        source: &Memory,
        target: &Memory,
    ) -> Result<()> {
        let mut pairs = rows.pairs.to_vec();
        pairs.sort_by_key(|&(target, _)| target);
        let mut groups = vec![0];
        for run in pairs.chunk_by(|a, b| a.0 == b.0) {
            groups.extend([run[0].0 as usize, groups[groups.len() - 1] + run.len()]);
        }
        let count = groups.len() / 2;
        let groups = self.upload_sizes(groups.into_iter())?;
        let sources = self.upload_sizes(pairs.iter().map(|&(_, source)| source as usize))?;
        self.launch(
            "add_rows",
            source,
            Grid::Threads(count * rows.width),
            &[&count, &rows.width, &groups, &sources, source, target],
        )
    }

    /// Launches a kernel with a thread for each column of each sequence.
    pub(super) fn segments(
        &self,
        kernel: &'static str,
        segments: Segments<'_>,
        [first, second, third]: [&Memory; 3],
    ) -> Result<()> {
        let (count, bounds) =
            (segments.bounds.len() - 1, self.upload_sizes(segments.bounds.iter().copied())?);
        self.launch(
            kernel,
            first,
            Grid::Threads(count * segments.width),
            &[&count, &segments.width, &bounds, first, second, third],
        )
    }

    pub(super) fn lstm(
        &self,
        shape: Recurrence<'_>,
        [w, start, gates, cells, hidden]: [&Memory; 5],
    ) -> Result<()> {
        let (mut before, mut carried) = (0, 0);
        for (first, count) in steps(shape) {
            let grid = Grid::Warps(count * shape.width);
            self.launch(
                "lstm_step",
                w,
                grid,
                &[&shape.width, &first, &count, &before, &carried, w, start, gates, cells, hidden],
            )?;
            (before, carried) = (first, count);
        }
        Ok(())
    }

    pub(super) fn lstm_backward(
        &self,
        shape: Recurrence<'_>,
        [dy, gates, cells, last_cells, w]: [&Memory; 5],
        [d_gates, d_cells, d_hidden]: [&Memory; 3],
    ) -> Result<()> {
        let width = shape.width;
        for (first, count) in steps(shape).into_iter().rev() {
            self.launch(
                "lstm_gates_backward",
                w,
                Grid::Threads(count * width),
                &[&width, &first, &count, dy, gates, cells, last_cells, d_gates, d_cells, d_hidden],
            )?;
            self.launch(
                "lstm_hidden_backward",
                w,
                Grid::Warps(count * width),
                &[&width, &first, &count, d_gates, w, d_hidden],
            )?;
        }
        Ok(())
    }
}

/// The first row and the row count of each step, in reading order.
fn steps(shape: Recurrence<'_>) -> Vec<(usize, usize)> {
    let mut next = 0;
    let mut steps: Vec<_> = shape
        .sizes
        .iter()
        .map(|&count| {
            next += count;
            (next - count, count)
        })
        .collect();
    if shape.is_reversed {
        steps.reverse();
    }
    steps
}
