//! A layer's outputs from *sides*: each input row's precomputed term for each place in a window.

use rten_simd::{Isa, SimdOp};

use super::pieces::{prefetch, write_largest_of_sum};
use super::rows::{Output, Tile};
use crate::backend::DenseSize;

/// The rows of `sides` are scattered over memory, so each is fetched this many rows before its turn.
const PREFETCH_DISTANCE: usize = 2;

/// Writes the rows of `tiles`. Their candidates are the bias, plus a term from each row of the window.
pub(super) struct SumSides<'a, 'y> {
    pub(super) size: DenseSize,
    pub(super) radius: usize,
    pub(super) bias: &'a [f32],
    /// For each input row, `(2 * radius + 1, candidates)`, or `None` for a row of zeros.
    pub(super) sides: &'a [Option<&'a [f32]>],
    pub(super) tiles: &'a [Tile],
    pub(super) output: &'a mut Output<'y>,
}

impl SimdOp for SumSides<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { size, radius, bias, sides, tiles, output } = self;
        let columns = bias.len();
        let mut terms = Vec::with_capacity(2 * radius + 1);
        for tile in tiles {
            for row in tile.rows.clone() {
                if let Some(Some(later)) = sides.get(row + radius + PREFETCH_DISTANCE) {
                    prefetch(isa, later);
                }
                terms.clear();
                for neighbour in tile.window(row, radius) {
                    if let Some(all_sides) = sides[neighbour] {
                        let side = neighbour + radius - row;
                        terms.push(&all_sides[side * columns..][..columns]);
                    }
                }
                write_largest_of_sum(isa, size, bias, &terms, output.rows(row..row + 1));
            }
        }
    }
}
