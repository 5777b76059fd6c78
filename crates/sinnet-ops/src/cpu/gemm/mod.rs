//! Matrix multiplication: `c = a b`, for `a` of `(rows, depth)` and `b` of `(depth, width)`.
//!
//! The loops, from the outermost to the innermost, are over:
//!
//! 1. Parts of the output, one for each thread.
//! 2. Ranges of the depth. If `a` is stored transposed, that range of it is copied into rows.
//! 3. Blocks of `b`'s columns. Each is [`packed`], and then stays in the L2 cache.
//! 4. Bands of a few rows of `a`, which stay in the L1 cache.
//! 5. The [`tiles`] of a band, whose sums stay in registers.
//! 6. Steps along the depth.
//!
//! Every sum takes its terms in order of depth, so none of these sizes affects a result. The one
//! exception is in [`few_rows`]: dot products have a partial sum in each lane of a vector. A matrix
//! that is [`Packed`] beforehand never takes that way, so each of its output rows is the same in any batch.

mod few_rows;
mod packed;
mod tiles;
mod transpose;
mod view;

use std::ops::Range;

pub(super) use packed::{Column, Packed};
use packed::{as_panels, block_width, pack_columns, pack_rows, packed_len};
pub(super) use tiles::Start;
use tiles::{TILE_ROWS, panel_width};
use transpose::Transposed;
use view::{Block, even_step};
pub(super) use view::{View, ViewMut, ranges};

use super::recycle::{CACHE_LINE_LEN, with_workspace};
use super::threads::{for_each, num_threads};
use crate::Result;
use crate::backend::{DenseSize, MatmulSize};

/// Rows in one task of a matmul with [`Packed`] weights.
pub(super) const BLOCK_ROWS: usize = 8 * TILE_ROWS;
/// The longest range of the depth that is packed at once.
const MAX_BLOCK_DEPTH: usize = 1024;
/// Up to this many rows of `a`, packing a row-major `b` costs more than it saves.
const MAX_UNPACKED_ROWS: usize = 2 * TILE_ROWS;
/// So it does if no side is longer than this, as in the attention of a short text.
const MAX_UNPACKED_SIDE: usize = 32;
/// The most rows for which a transposed `b` is not packed. It holds for an output of as few columns
/// too, whose panel would be mostly padding.
const MAX_DOT_PRODUCT_ROWS: usize = 4;
/// The fewest multiply-adds that are worth a task of their own.
const MIN_TASK_WORK: usize = 256 * 1024;

/// `c = a b`, where `a` and `b` may each be stored transposed.
pub(super) fn gemm(size: MatmulSize, a: &[f32], b: &[f32], c: &mut [f32]) -> Result<()> {
    multiply(size, a, b, Start::Zero, c)
}

/// `c += a b`, where `a` and `b` may each be stored transposed.
pub(super) fn add_gemm(size: MatmulSize, a: &[f32], b: &[f32], c: &mut [f32]) -> Result<()> {
    multiply(size, a, b, Start::Output, c)
}

/// `y = x wᵀ + b`.
pub(super) fn affine(
    size: DenseSize,
    x: &[f32],
    w: &[f32],
    b: &[f32],
    y: &mut [f32],
) -> Result<()> {
    let DenseSize { rows: m, n_in: k, n_out: n, .. } = size;
    let size = MatmulSize { m, n, k, transpose_a: false, transpose_b: true };
    multiply(size, x, w, Start::Bias(b), y)
}

/// A matrix that may be stored transposed.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Rows(View<'a>),
    /// Each row of the view is a column of the matrix.
    Columns(View<'a>),
}

impl<'a> Operand<'a> {
    fn new(values: &'a [f32], [rows, width]: [usize; 2], is_transposed: bool) -> Self {
        if is_transposed {
            Self::Columns(View::new(values, rows))
        } else {
            Self::Rows(View::new(values, width))
        }
    }

    fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        match self {
            Self::Rows(view) => Self::Rows(view.part(rows, columns)),
            Self::Columns(view) => Self::Columns(view.part(columns, rows)),
        }
    }
}

/// `c = start + a b`, on all threads.
fn multiply(size: MatmulSize, a: &[f32], b: &[f32], start: Start<'_>, c: &mut [f32]) -> Result<()> {
    let MatmulSize { m, n, k, transpose_a, transpose_b } = size;
    // A single row is the same transposed, and a single column is best taken as a transposed row.
    let a = Operand::new(a, [m, k], transpose_a && m > 1);
    let b = Operand::new(b, [k, n], transpose_b || n == 1);

    // Each task packs the columns of `b` that it uses and reads its rows of `a`, so cutting the
    // longer side of the output repeats the least work.
    let task_count = num_threads()?.min((m * n).saturating_mul(k).div_ceil(MIN_TASK_WORK));
    let c = ViewMut::new(c, n);
    let tasks = if m > n {
        c.into_blocks(m.div_ceil(task_count).next_multiple_of(TILE_ROWS), n)
    } else {
        c.into_blocks(m, n.div_ceil(task_count).next_multiple_of(panel_width()))
    };
    for_each(tasks.into_iter(), |Block { rows, columns, values: c }| {
        let a = a.part(rows, 0..k);
        let b = b.part(0..k, columns.clone());
        multiply_task(size, a, b, start.at(0, columns.start), c)
    })
}

/// `c = start + a b` for parts of larger matrices, on this thread.
pub(super) fn multiply_views(
    a: Operand<'_>,
    b: Operand<'_>,
    start: Start<'_>,
    c: ViewMut<'_>,
) -> Result<()> {
    let (k, transpose_a) = match a {
        Operand::Rows(a) => (a.width(), false),
        Operand::Columns(a) => (a.rows(), true),
    };
    let transpose_b = matches!(b, Operand::Columns(_));
    let size = MatmulSize { m: c.rows(), n: c.width(), k, transpose_a, transpose_b };
    multiply_task(size, a, b, start, c)
}

/// One thread's part of a matmul. The method depends on the `size` of the whole, so that it is the
/// same on any number of threads.
fn multiply_task(
    size: MatmulSize,
    a: Operand<'_>,
    b: Operand<'_>,
    start: Start<'_>,
    mut c: ViewMut<'_>,
) -> Result<()> {
    if let (Operand::Rows(a), Operand::Columns(b)) = (a, b)
        && size.m.min(size.n) <= MAX_DOT_PRODUCT_ROWS
    {
        few_rows::multiply_transposed(a, b, start, c);
        return Ok(());
    }
    let rows = c.rows();
    let width = c.width();
    let is_unpacked =
        size.m <= MAX_UNPACKED_ROWS || size.m.max(size.k).max(size.n) <= MAX_UNPACKED_SIDE;
    for steps in ranges(size.k, even_step(size.k, MAX_BLOCK_DEPTH, CACHE_LINE_LEN)) {
        let transposed;
        let a = match a.part(0..rows, steps.clone()) {
            Operand::Rows(a) => a,
            Operand::Columns(a) => {
                transposed = Transposed::of(a)?;
                transposed.view()
            }
        };
        let start = start.at(steps.start, 0);
        let c = c.part(0..rows, 0..width);
        match b.part(steps, 0..width) {
            Operand::Rows(b) if is_unpacked => few_rows::multiply(a, b, start, c)?,
            b => multiply_in_blocks(a, b, start, c)?,
        }
    }
    Ok(())
}

/// `c = start + a b`. It packs one block of `b`'s columns at a time, and multiplies all of `a` with
/// it while it is in the L2 cache.
fn multiply_in_blocks(
    a: View<'_>,
    b: Operand<'_>,
    start: Start<'_>,
    mut c: ViewMut<'_>,
) -> Result<()> {
    let depth = a.width();
    let block_width = block_width(depth, c.width());
    with_workspace([packed_len(depth, block_width)], |[panels]| {
        for columns in ranges(c.width(), block_width) {
            match b.part(0..depth, columns.clone()) {
                Operand::Rows(block) => pack_rows(block, panels),
                Operand::Columns(block) => pack_columns(depth, block.iter_rows(), panels),
            }
            let start = start.at(0, columns.start);
            let c = c.part(0..a.rows(), columns);
            tiles::multiply(a.iter_rows(), as_panels(panels, depth), start, c);
        }
        Ok(())
    })
}
