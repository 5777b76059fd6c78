//! Which rows of a matrix to compute, and what their windows may see.

use std::ops::Range;

/// The rows of a matrix, cut into sequences, with those that are wanted.
#[derive(Clone, Debug)]
pub struct RowChoice {
    /// The row at which each sequence starts, followed by the row count.
    pub(super) bounds: Vec<usize>,
    /// In order, and apart.
    wanted: Vec<Range<usize>>,
}

/// A few consecutive rows of one sequence.
#[derive(Clone)]
pub(super) struct Tile {
    pub(super) rows: Range<usize>,
    pub(super) sequence: Range<usize>,
}

impl RowChoice {
    /// Every row of sequences of these lengths.
    pub fn all(lengths: &[usize]) -> Self {
        let bounds = crate::ops::bounds(lengths);
        Self { wanted: std::iter::once(0..bounds[lengths.len()]).collect(), bounds }
    }

    /// Of the one sequence that [`Ops::flatten`](crate::Ops::flatten) makes, the real rows and the
    /// pad rows within `margin` of one.
    pub fn near_real_rows(lengths: &[usize], pad: usize, margin: usize) -> Self {
        let (margin, mut end, mut wanted) = (margin.min(pad), 0, Vec::<Range<usize>>::new());
        for &length in lengths.iter().filter(|&&length| length > 0) {
            let rows = end + pad - margin..end + pad + length + margin;
            match wanted.last_mut().filter(|last| last.end >= rows.start) {
                Some(last) => last.end = rows.end,
                None => wanted.push(rows),
            }
            end += pad + length;
        }
        Self { bounds: vec![0, if end == 0 { 0 } else { end + pad }], wanted }
    }

    /// The number of rows, wanted or not.
    pub fn count(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }

    /// The number of wanted rows.
    pub fn wanted_count(&self) -> usize {
        self.wanted.iter().map(Range::len).sum()
    }

    /// Covers the wanted rows with tiles of up to `size`. With `fills`, a tile goes on past them.
    pub(super) fn tiles(&self, size: usize, fills: bool) -> Vec<Tile> {
        let (mut tiles, mut next, mut sequence) = (Vec::new(), 0, 0);
        for wanted in &self.wanted {
            next = next.max(wanted.start);
            while next < wanted.end {
                while self.bounds[sequence + 1] <= next {
                    sequence += 1;
                }
                let sequence = self.bounds[sequence]..self.bounds[sequence + 1];
                let end = (next + size).min(sequence.end).min(if fills {
                    usize::MAX
                } else {
                    wanted.end
                });
                tiles.push(Tile { rows: next..end, sequence });
                next = end;
            }
        }
        tiles
    }
}

impl Tile {
    /// The rows of its sequence within `radius` of `row`.
    #[inline(always)]
    pub(super) fn window(&self, row: usize, radius: usize) -> Range<usize> {
        row.saturating_sub(radius).max(self.sequence.start)
            ..(row + radius + 1).min(self.sequence.end)
    }
}

/// Some tiles, the first row of their part of a matrix, and that part.
pub(super) type Share<'a> = (&'a [Tile], usize, &'a mut [f32]);

/// Cuts `matrix`, which starts at row `first`, into a share for every `size` tiles. They leave out no row.
pub(super) fn share_out<'a>(
    tiles: &'a [Tile],
    size: usize,
    mut first: usize,
    mut matrix: &'a mut [f32],
    width: usize,
) -> Vec<Share<'a>> {
    let mut tasks = Vec::with_capacity(tiles.len().div_ceil(size));
    for (at, group) in tiles.chunks(size).enumerate() {
        let rows =
            tiles.get((at + 1) * size).map_or(matrix.len() / width, |next| next.rows.start - first);
        let share;
        (share, matrix) = matrix.split_at_mut(rows * width);
        tasks.push((group, first, share));
        first += rows;
    }
    matrix.fill(0.0);
    tasks
}

/// Writes the window of each row of `tiles`, one after another.
#[inline(always)]
pub(super) fn gather_windows(
    tiles: &[Tile],
    x: &[f32],
    width: usize,
    radius: usize,
    mut windows: &mut [f32],
) {
    for tile in tiles {
        let shape = crate::backend::Windows {
            width,
            radius,
            bounds: &[tile.sequence.start, tile.sequence.end],
        };
        let part;
        (part, windows) = windows.split_at_mut(tile.rows.len() * (2 * radius + 1) * width);
        crate::reference::layout::seq2col(shape, tile.rows.start, x, part);
    }
}

/// Writes the rows of `tiles` from `compact` into a share that starts at row `first`, and zeros between
/// them. The same rows of any `addend`, which has all rows, are added on the way.
#[inline(always)]
pub(super) fn spread(
    tiles: &[Tile],
    mut compact: &[f32],
    addend: Option<&[f32]>,
    width: usize,
    first: usize,
    share: &mut [f32],
) {
    let mut done = 0;
    for Tile { rows, .. } in tiles {
        let (start, part) = ((rows.start - first) * width, &compact[..rows.len() * width]);
        if done < start {
            share[done..start].fill(0.0);
        }
        let target = &mut share[start..][..part.len()];
        match addend {
            Some(addend) => target
                .iter_mut()
                .zip(part)
                .zip(&addend[rows.start * width..])
                .for_each(|((y, a), b)| *y = a + b),
            None => target.copy_from_slice(part),
        }
        (done, compact) = (start + part.len(), &compact[part.len()..]);
    }
    share[done..].fill(0.0);
}

pub(super) fn row_count(tiles: &[Tile]) -> usize {
    tiles.iter().map(|tile| tile.rows.len()).sum()
}
