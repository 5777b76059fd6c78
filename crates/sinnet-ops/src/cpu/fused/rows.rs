//! Which rows of a matrix a fused kernel computes, and how they are divided among tasks.
//!
//! A [`RowChoice`] says which rows are wanted. It is cut into [`Tile`]s of a few rows, and the tiles
//! are grouped into tasks. Within a task the rows are *compact*: those of its tiles follow each other
//! with no gaps. [`gather_windows`] goes from the full matrix to that form, and [`spread`] goes back.

use std::ops::Range;

use crate::backend::Windows;
use crate::cpu::recycle::split_front;
use crate::ops::bounds;
use crate::reference::layout::seq2col;

/// The sequences that the rows of a matrix form, and which of the rows need computing.
#[derive(Clone, Debug)]
pub struct RowChoice {
    /// The row at which each sequence starts, followed by the row count.
    bounds: Vec<usize>,
    /// The rows to compute. The ranges are sorted, and neither overlap nor touch.
    wanted: Vec<Range<usize>>,
}

/// A few consecutive rows of one sequence.
#[derive(Clone)]
pub(super) struct Tile {
    pub(super) rows: Range<usize>,
    /// All rows of the sequence. A window sees zeros beyond them.
    pub(super) sequence: Range<usize>,
}

impl RowChoice {
    /// Every row of sequences of these lengths.
    pub fn all(lengths: &[usize]) -> Self {
        let all_rows = 0..lengths.iter().sum();
        Self { bounds: bounds(lengths), wanted: vec![all_rows] }
    }

    /// For the output of [`Ops::flatten`](crate::Ops::flatten), which counts as a single sequence:
    /// the real rows, and the padding rows that are within `margin` of a real one.
    pub fn near_real_rows(lengths: &[usize], pad: usize, margin: usize) -> Self {
        let margin = margin.min(pad);
        let mut wanted: Vec<Range<usize>> = Vec::new();
        let mut end = 0;
        for &length in lengths {
            // An empty sequence gets no padding.
            if length == 0 {
                continue;
            }
            let start = end + pad;
            end = start + length;
            let with_margins = start - margin..end + margin;
            match wanted.last_mut() {
                Some(previous) if previous.end >= with_margins.start => {
                    previous.end = with_margins.end;
                }
                _ => wanted.push(with_margins),
            }
        }
        let count = if end == 0 { 0 } else { end + pad };
        Self { bounds: vec![0, count], wanted }
    }

    /// The number of rows, wanted or not.
    pub fn count(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }

    pub(crate) fn sequence_count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The number of wanted rows.
    pub fn wanted_count(&self) -> usize {
        self.wanted.iter().map(Range::len).sum()
    }

    /// Covers the wanted rows with tiles of up to `max_rows`.
    ///
    /// A tile always stops at the end of its sequence. It also stops where the wanted rows do, unless
    /// `fill_with_unwanted` is set. That suits a kernel for which a short tile costs as much as a full one.
    pub(super) fn tiles(&self, max_rows: usize, fill_with_unwanted: bool) -> Vec<Tile> {
        let mut tiles = Vec::new();
        let mut sequence_index = 0;
        let mut start = 0;
        for wanted in &self.wanted {
            // The previous tile may have covered the first of these rows already.
            start = start.max(wanted.start);
            while start < wanted.end {
                while self.bounds[sequence_index + 1] <= start {
                    sequence_index += 1;
                }
                let sequence = self.bounds[sequence_index]..self.bounds[sequence_index + 1];
                let mut end = sequence.end.min(start + max_rows);
                if !fill_with_unwanted {
                    end = end.min(wanted.end);
                }
                tiles.push(Tile { rows: start..end, sequence });
                start = end;
            }
        }
        tiles
    }
}

impl Tile {
    /// The rows of this tile's sequence that are within `radius` of `row`.
    #[inline(always)]
    pub(super) fn window(&self, row: usize, radius: usize) -> Range<usize> {
        let start = row.saturating_sub(radius).max(self.sequence.start);
        let end = (row + radius + 1).min(self.sequence.end);
        start..end
    }
}

/// The number of rows in all of `tiles`.
pub(super) fn row_count(tiles: &[Tile]) -> usize {
    tiles.iter().map(|tile| tile.rows.len()).sum()
}

/// The rows of `tiles`, with tiles that follow each other joined into one range.
pub(super) fn runs(tiles: &[Tile]) -> impl Iterator<Item = Range<usize>> {
    let runs = tiles.chunk_by(|tile, next| tile.rows.end == next.rows.start);
    runs.map(|run| run[0].rows.start..run[run.len() - 1].rows.end)
}

/// The part of an output matrix that one task writes.
pub(super) struct Output<'a> {
    pub(super) values: &'a mut [f32],
    pub(super) first_row: usize,
    pub(super) width: usize,
}

impl Output<'_> {
    /// Some rows, by their numbers in the whole matrix.
    #[inline(always)]
    pub(super) fn rows(&mut self, rows: Range<usize>) -> &mut [f32] {
        &mut self.values[(rows.start - self.first_row) * self.width..][..rows.len() * self.width]
    }

    /// Zeroes the rows that are in none of `tiles`.
    pub(super) fn zero_gaps(&mut self, tiles: &[Tile]) {
        let mut gap_start = self.first_row;
        for run in runs(tiles) {
            self.rows(gap_start..run.start).fill(0.0);
            gap_start = run.end;
        }
        self.values[(gap_start - self.first_row) * self.width..].fill(0.0);
    }
}

/// `(tiles, first_row, output)`: some tiles, and the part of the output matrix that is theirs to
/// write. That part starts at `first_row`, and includes the unwanted rows around the tiles.
pub(super) type Share<'a> = (&'a [Tile], usize, &'a mut [f32]);

/// Cuts `output`, which starts at `first_row`, into one share for every `tiles_per_share` tiles.
///
/// Each share ends where the next one's first tile begins, so every row is in some share. If there
/// are no tiles, and so no shares, `output` is zeroed here.
pub(super) fn share_out<'a>(
    tiles: &'a [Tile],
    tiles_per_share: usize,
    mut first_row: usize,
    mut output: &'a mut [f32],
    width: usize,
) -> Vec<Share<'a>> {
    let mut shares = Vec::with_capacity(tiles.len().div_ceil(tiles_per_share));
    for (index, own_tiles) in tiles.chunks(tiles_per_share).enumerate() {
        let rows = match tiles.get((index + 1) * tiles_per_share) {
            Some(next_tile) => next_tile.rows.start - first_row,
            None => output.len() / width,
        };
        shares.push((own_tiles, first_row, split_front(&mut output, rows * width)));
        first_row += rows;
    }
    output.fill(0.0);
    shares
}

/// Writes the window of each row of `tiles` as a compact matrix of `(2 * radius + 1) * width` columns.
#[inline(always)]
pub(super) fn gather_windows(
    tiles: &[Tile],
    x: &[f32],
    width: usize,
    radius: usize,
    mut windows: &mut [f32],
) {
    let window_width = (2 * radius + 1) * width;
    for tile in tiles {
        let shape = Windows { width, radius, bounds: &[tile.sequence.start, tile.sequence.end] };
        let tile_windows = split_front(&mut windows, tile.rows.len() * window_width);
        seq2col(shape, tile.rows.start, x, tile_windows);
    }
}

/// Copies the `compact` rows of `tiles` to their places in `output`, which starts at `first_row`, and
/// zeroes its other rows. If there is an `addend`, a full matrix, its rows are added on the way.
#[inline(always)]
pub(super) fn spread(
    tiles: &[Tile],
    mut compact: &[f32],
    addend: Option<&[f32]>,
    width: usize,
    first_row: usize,
    output: &mut [f32],
) {
    let mut written = 0;
    for tile in tiles {
        let start = (tile.rows.start - first_row) * width;
        if written < start {
            output[written..start].fill(0.0);
        }

        let (values, rest) = compact.split_at(tile.rows.len() * width);
        compact = rest;
        let target = &mut output[start..][..values.len()];
        if let Some(addend) = addend {
            let addend = &addend[tile.rows.start * width..];
            for ((sum, value), addend) in target.iter_mut().zip(values).zip(addend) {
                *sum = value + addend;
            }
        } else {
            target.copy_from_slice(values);
        }
        written = start + values.len();
    }
    output[written..].fill(0.0);
}
