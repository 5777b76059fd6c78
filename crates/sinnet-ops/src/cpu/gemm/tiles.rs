//! The innermost loops of a matmul, for operands that are in cache.
//!
//! The output is cut into *tiles* of a few rows by a few SIMD vectors. A tile's sums stay in
//! registers while it goes along the depth. At each step it loads a few vectors of `b`, and
//! multiplies them with one value of `a` for each row.
//!
//! | Instructions | Registers | Full tile | Registers for its sums |
//! |---|---|---|---|
//! | AVX2 | 16 of 8 lanes | 6 by 16 | 12 |
//! | AVX-512 | 32 of 16 lanes | 6 by 64 | 24 |
//! | NEON | 32 of 4 lanes | 6 by 16 | 24 |
//! | WebAssembly | About 13 of 4 lanes | 4 by 8 | 8 |

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::view::{ViewMut, ranges};
use crate::cpu::recycle::CACHE_LINE_LEN;
use crate::cpu::simd::{MAX_LANES, lanes, register_count};

/// The width of a panel, in SIMD vectors.
const PANEL_VECTORS: usize = 2;
/// The rows of a full tile. In a browser on x86, the sums of more than four would spill to memory, which
/// nearly halves the speed.
pub(super) const TILE_ROWS: usize = if cfg!(target_family = "wasm") { 4 } else { 6 };
/// The width of the widest tile, in SIMD vectors.
const MAX_TILE_VECTORS: usize = 2 * PANEL_VECTORS;
/// Registers that the widest tile needs beside its sums, for a row of `b` and a value of `a`.
const OPERAND_REGISTERS: usize = MAX_TILE_VECTORS + 1;

/// The number of columns in a panel, on this CPU.
pub(super) fn panel_width() -> usize {
    PANEL_VECTORS * lanes()
}

/// The right-hand matrix, as groups of [`panel_width`] columns. The last panel is whole too.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a> {
    pub(super) values: &'a [f32],
    /// The distance from one panel to the next.
    pub(super) panel_stride: usize,
    /// The distance from one row of a panel to the next.
    pub(super) row_stride: usize,
}

/// What the sums start from.
#[derive(Clone, Copy)]
pub(in crate::cpu) enum Start<'a> {
    Zero,
    /// A value for each column.
    Bias(&'a [f32]),
    /// What the output holds.
    Output,
}

impl Start<'_> {
    /// The same for the part of the output that begins at `first_column`, and for the range of the
    /// depth that begins at `first_step`. Later ranges go on from the sums that earlier ones left.
    #[inline(always)]
    pub(super) fn at(self, first_step: usize, first_column: usize) -> Self {
        match self {
            _ if first_step > 0 => Self::Output,
            Self::Bias(bias) => Self::Bias(&bias[first_column..]),
            other => other,
        }
    }
}

/// `c = start + a b`, on this thread. `a` gives a row for each row of `c`, all of one length.
pub(super) fn multiply<'a>(
    a: impl Iterator<Item = &'a [f32]>,
    b: Panels<'_>,
    start: Start<'_>,
    c: ViewMut<'_>,
) {
    multiply_and_fetch(a, b, start, c, &[]);
}

/// [`multiply`], which meanwhile brings the `upcoming` values into the cache. Weights that are used
/// for few rows would otherwise be waited for.
pub(super) fn multiply_and_fetch<'a>(
    mut a: impl Iterator<Item = &'a [f32]>,
    b: Panels<'_>,
    start: Start<'_>,
    mut c: ViewMut<'_>,
    upcoming: &[f32],
) {
    let width = c.width();
    let mut shares = upcoming.chunks(upcoming.len().div_ceil(c.rows().div_ceil(TILE_ROWS)).max(1));
    let mut a_rows: [&[f32]; TILE_ROWS] = [&[]; TILE_ROWS];
    for rows in ranges(c.rows(), TILE_ROWS) {
        let a_rows = &mut a_rows[..rows.len()];
        a_rows.fill_with(|| a.next().expect("a row of the input for each row of the output"));
        multiply_band(a_rows, b, start, c.part(rows, 0..width), shares.next().unwrap_or_default());
    }
}

/// [`multiply_and_fetch`] for at most [`TILE_ROWS`] rows.
fn multiply_band(a: &[&[f32]], b: Panels<'_>, start: Start<'_>, c: ViewMut<'_>, upcoming: &[f32]) {
    // The sums can live in registers only if their number is a constant.
    match a.len() {
        1 => Band::<1> { a, b, start, c, upcoming }.dispatch(),
        2 => Band::<2> { a, b, start, c, upcoming }.dispatch(),
        3 => Band::<3> { a, b, start, c, upcoming }.dispatch(),
        4 => Band::<4> { a, b, start, c, upcoming }.dispatch(),
        5 if TILE_ROWS > 5 => Band::<5> { a, b, start, c, upcoming }.dispatch(),
        _ => Band::<TILE_ROWS> { a, b, start, c, upcoming }.dispatch(),
    }
}

/// A matmul with `ROWS` rows.
struct Band<'a, const ROWS: usize> {
    a: &'a [&'a [f32]],
    b: Panels<'a>,
    start: Start<'a>,
    c: ViewMut<'a>,
    upcoming: &'a [f32],
}

/// Values that a tile asks the CPU to fetch, a few at each step along the depth.
#[derive(Clone, Copy)]
struct Fetch {
    start: *const f32,
    per_step: usize,
}

impl<const ROWS: usize> SimdOp for Band<'_, ROWS> {
    type Output = ();

    /// Goes from left to right, with the widest tiles whose sums fit in the registers.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn eval<I: Isa>(self, isa: I) {
        let lanes = isa.f32().len();
        let width = self.c.width();
        self.check_bounds(lanes);

        let has_wide_tiles = ROWS * MAX_TILE_VECTORS + OPERAND_REGISTERS <= register_count(isa);
        let tile_width = lanes * if has_wide_tiles { MAX_TILE_VECTORS } else { PANEL_VECTORS };
        let depth = self.a[0].len();
        let mut fetch = self.first_fetch(width.div_ceil(tile_width) * depth);
        for columns in ranges(width, tile_width) {
            // SAFETY: the bounds are checked. The columns are the output's, begin with a panel, and
            // end in the tile's last vector.
            unsafe {
                match columns.len().div_ceil(lanes) {
                    4 if has_wide_tiles => self.multiply_tile::<I, 4>(isa, columns, fetch),
                    3 if has_wide_tiles => self.multiply_tile::<I, 3>(isa, columns, fetch),
                    2 => self.multiply_tile::<I, 2>(isa, columns, fetch),
                    _ => self.multiply_tile::<I, 1>(isa, columns, fetch),
                }
            }
            if !self.upcoming.is_empty() {
                fetch.start = fetch.start.wrapping_add(depth * fetch.per_step);
            }
        }
    }
}

impl<const ROWS: usize> Band<'_, ROWS> {
    /// What the first tile fetches, if all tiles together take `step_count` steps.
    #[inline(always)]
    fn first_fetch(&self, step_count: usize) -> Fetch {
        if self.upcoming.is_empty() {
            // The next band's rows usually follow these, and may have to come from main memory.
            return Fetch { start: self.a[ROWS - 1].as_ptr_range().end, per_step: ROWS };
        }
        let per_step = self.upcoming.len().div_ceil(step_count).min(CACHE_LINE_LEN);
        Fetch { start: self.upcoming.as_ptr(), per_step }
    }

    /// Checks once what every tile relies on. In a shallow matmul, checks within each tile would
    /// take as long as its arithmetic.
    #[inline(always)]
    fn check_bounds(&self, lanes: usize) {
        let depth = self.a[0].len();
        assert!(self.a.len() == ROWS && self.c.rows() == ROWS);
        assert!(depth > 0 && self.a.iter().all(|row| row.len() == depth));

        let panel_width = PANEL_VECTORS * lanes;
        let last_panel = (self.c.width() - 1) / panel_width;
        let last_row_start = last_panel * self.b.panel_stride + (depth - 1) * self.b.row_stride;
        assert!(last_row_start + panel_width <= self.b.values.len());
        if let Start::Bias(bias) = self.start {
            assert!(self.c.width() <= bias.len());
        }
    }

    /// Computes these columns of the output.
    ///
    /// # Safety
    /// [`check_bounds`](Self::check_bounds) has passed. The columns lie within the output, begin at
    /// the start of a panel, and take `VECTORS` vectors, of which the last may be partial.
    #[inline(always)]
    #[allow(unsafe_code)]
    unsafe fn multiply_tile<I: Isa, const VECTORS: usize>(
        &self,
        isa: I,
        columns: Range<usize>,
        fetch: Fetch,
    ) {
        let ops = isa.f32();
        let lanes = ops.len();
        let corner = self.c.address(0, columns.start);
        // Zeros and the bias are matrices whose rows are all the same.
        let (start, start_stride) = match self.start {
            Start::Zero => (ZEROS.as_ptr(), 0),
            Start::Bias(bias) => (bias.as_ptr().wrapping_add(columns.start), 0),
            Start::Output => (corner.cast_const(), self.c.stride()),
        };
        let mut sums = [[ops.zero(); VECTORS]; ROWS];
        for row in 0..ROWS {
            // SAFETY: each kind of start has these columns.
            sums[row] = unsafe { load_row(isa, start.add(row * start_stride), columns.len()) };
        }
        // The output is often far from the cache, so the next tile's part is asked for in advance.
        for row in 0..ROWS {
            for offset in (0..VECTORS * lanes).step_by(CACHE_LINE_LEN) {
                ops.prefetch(self.c.address(row, columns.end + offset + CACHE_LINE_LEN - 1));
            }
        }

        let first_panel = columns.start / (PANEL_VECTORS * lanes);
        let mut b_row = self.b.values.as_ptr().wrapping_add(first_panel * self.b.panel_stride);
        let a_rows: [*const f32; ROWS] = std::array::from_fn(|row| self.a[row].as_ptr());
        let depth = self.a[0].len();
        for step in 0..depth {
            ops.prefetch(fetch.start.wrapping_add(step * fetch.per_step));
            let mut b_vectors = [ops.zero(); VECTORS];
            for vector in 0..VECTORS {
                let panel = vector / PANEL_VECTORS;
                let offset = panel * self.b.panel_stride + vector % PANEL_VECTORS * lanes;
                // SAFETY: `b` has whole panels for all the output's columns, down to the last step.
                b_vectors[vector] = unsafe { ops.load_ptr(b_row.add(offset)) };
            }
            for row in 0..ROWS {
                // SAFETY: every row of `a` is as long as the first.
                let a_value = ops.splat(unsafe { *a_rows[row].add(step) });
                for vector in 0..VECTORS {
                    sums[row][vector] = ops.mul_add(a_value, b_vectors[vector], sums[row][vector]);
                }
            }
            b_row = b_row.wrapping_add(self.b.row_stride);
        }

        for row in 0..ROWS {
            // SAFETY: the output has this row and these columns, and only this band can reach them.
            unsafe { store_row(isa, sums[row], corner.add(row * self.c.stride()), columns.len()) };
        }
    }
}

static ZEROS: [f32; MAX_TILE_VECTORS * MAX_LANES] = [0.0; _];

/// Loads `len` values, which end in the last of the vectors.
///
/// # Safety
/// `source` points to `len` values.
#[inline(always)]
#[allow(unsafe_code)]
unsafe fn load_row<I: Isa, const VECTORS: usize>(
    isa: I,
    source: *const f32,
    len: usize,
) -> [I::F32; VECTORS] {
    let ops = isa.f32();
    let mut vectors = [ops.zero(); VECTORS];
    for index in 0..VECTORS {
        let start = index * ops.len();
        // SAFETY: each load ends within `len`.
        vectors[index] = unsafe {
            if index + 1 < VECTORS || len == VECTORS * ops.len() {
                ops.load_ptr(source.add(start))
            } else {
                ops.load_ptr_mask(source.add(start), ops.first_n_mask(len - start))
            }
        };
    }
    vectors
}

/// Stores `len` values, which end in the last of the vectors.
///
/// # Safety
/// `target` points to `len` values that may be written.
#[inline(always)]
#[allow(unsafe_code)]
unsafe fn store_row<I: Isa, const VECTORS: usize>(
    isa: I,
    vectors: [I::F32; VECTORS],
    target: *mut f32,
    len: usize,
) {
    let ops = isa.f32();
    for index in 0..VECTORS {
        let start = index * ops.len();
        // SAFETY: each store ends within `len`.
        unsafe {
            // A store with a mask is slow on some CPUs, so whole vectors go without one.
            if index + 1 < VECTORS || len == VECTORS * ops.len() {
                ops.store_ptr(vectors[index], target.add(start));
            } else {
                ops.store_ptr_mask(
                    vectors[index],
                    target.add(start),
                    ops.first_n_mask(len - start),
                );
            }
        }
    }
}
