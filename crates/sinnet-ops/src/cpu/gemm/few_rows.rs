//! Matmuls in which `a` has too few rows to repay packing `b`. They read `b` once, where it lies.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::packed::{as_panels, pack_rows, packed_len};
use super::tiles::{self, Panels, Start, panel_width};
use super::view::{View, ViewMut, ranges};
use crate::Result;
use crate::cpu::recycle::Scratch;

/// How many rows of `b` the tiles read side by side. Loading and storing the sums costs more with
/// more rows of `a`, and with fewer the wait for `b` does.
const MIN_STREAMS: usize = 8;
const MAX_STREAMS: usize = 32;

/// `c = start + a b`. The tiles go along a few rows of `b` at a time, which the CPU can prefetch.
pub(super) fn multiply(
    a: View<'_>,
    b: View<'_>,
    start: Start<'_>,
    mut c: ViewMut<'_>,
) -> Result<()> {
    let rows = a.rows();
    let depth = b.rows();
    let panel_width = panel_width();
    let whole_width = b.width() - b.width() % panel_width;
    let streams = if rows <= 2 { MIN_STREAMS } else { MAX_STREAMS };
    if whole_width > 0 && rows == 1 {
        let b = b.part(0..depth, 0..whole_width);
        OneRow { a: a.row(0), b, start, c: &mut c.row(0)[..whole_width] }.dispatch();
    } else if whole_width > 0 {
        for steps in ranges(depth, streams) {
            let values = b.part(steps.clone(), 0..whole_width).values();
            let panels = Panels { values, panel_stride: panel_width, row_stride: b.stride() };
            let start = start.at(steps.start, 0);
            let a = a.part(0..rows, steps);
            tiles::multiply(a.iter_rows(), panels, start, c.part(0..rows, 0..whole_width));
        }
    }

    // The tiles read whole panels, so a narrower last one has to be packed.
    let last_columns = whole_width..b.width();
    if !last_columns.is_empty() {
        let mut panel = Scratch::new(packed_len(depth, last_columns.len()))?;
        pack_rows(b.part(0..depth, last_columns.clone()), &mut panel);
        let c = c.part(0..rows, last_columns);
        tiles::multiply(a.iter_rows(), as_panels(&panel, depth), start.at(0, whole_width), c);
    }
    Ok(())
}

/// `c = start + a b` for one row, of a whole number of vectors. It is limited by the time that `b`
/// takes to arrive, which is least when each load instruction goes straight along one row.
struct OneRow<'a> {
    a: &'a [f32],
    b: View<'a>,
    start: Start<'a>,
    c: &'a mut [f32],
}

impl SimdOp for OneRow<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        match self.start {
            Start::Zero => self.c.fill(0.0),
            Start::Bias(bias) => self.c.copy_from_slice(&bias[..self.c.len()]),
            Start::Output => {}
        }
        let depth = self.a.len();
        let grouped_depth = depth - depth % MIN_STREAMS;
        for first_step in (0..grouped_depth).step_by(MIN_STREAMS) {
            self.add_steps::<I, MIN_STREAMS>(isa, first_step);
        }
        for step in grouped_depth..depth {
            self.add_steps::<I, 1>(isa, step);
        }
    }
}

impl OneRow<'_> {
    #[inline(always)]
    #[allow(unsafe_code)]
    fn add_steps<I: Isa, const STEPS: usize>(&mut self, isa: I, first_step: usize) {
        let ops = isa.f32();
        let lanes = ops.len();
        assert!(self.b.width() == self.c.len());
        let mut a_values = [ops.zero(); STEPS];
        let mut b_rows = [std::ptr::null(); STEPS];
        for step in 0..STEPS {
            a_values[step] = ops.splat(self.a[first_step + step]);
            b_rows[step] = self.b.row(first_step + step).as_ptr();
        }
        for (vector, c) in self.c.chunks_exact_mut(lanes).enumerate() {
            let mut sum = ops.load(c);
            for step in 0..STEPS {
                let b = b_rows[step].wrapping_add(vector * lanes);
                // SAFETY: each row of `b` is as long as `c`.
                sum = ops.mul_add(a_values[step], unsafe { ops.load_ptr(b) }, sum);
            }
            ops.store(sum, c);
        }
    }
}

/// `c = start + a bᵀ`: the dot product of each row of `a` with each row of `b`.
pub(super) fn multiply_transposed(a: View<'_>, b: View<'_>, start: Start<'_>, c: ViewMut<'_>) {
    DotProducts { a, b, start, c }.dispatch();
}

struct DotProducts<'a> {
    a: View<'a>,
    b: View<'a>,
    start: Start<'a>,
    c: ViewMut<'a>,
}

/// The rows of `a` and of `b` that are multiplied at once. Their sums fill 12 registers.
const A_GROUP: usize = 3;
const B_GROUP: usize = 4;

impl SimdOp for DotProducts<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        if self.a.rows() == 1 {
            for group in 0..self.b.rows().div_ceil(MIN_STREAMS) {
                self.write_group::<I, 1, MIN_STREAMS>(isa, 0, group);
            }
            return;
        }
        for group in 0..self.b.rows().div_ceil(B_GROUP) {
            for rows in ranges(self.a.rows(), A_GROUP) {
                // The sums can live in registers only if their number is a constant.
                match rows.len() {
                    A_GROUP => self.write_group::<I, A_GROUP, B_GROUP>(isa, rows.start, group),
                    2 => self.write_group::<I, 2, B_GROUP>(isa, rows.start, group),
                    _ => self.write_group::<I, 1, B_GROUP>(isa, rows.start, group),
                }
            }
        }
    }
}

impl DotProducts<'_> {
    /// Writes `ROWS` rows of the output, in one group of `COLUMNS` columns.
    #[inline(always)]
    fn write_group<I: Isa, const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        isa: I,
        first_row: usize,
        group: usize,
    ) {
        // A group's rows of `b` are far apart, and each is followed by one of the next group's. So
        // `b` is read as a few long runs, which the CPU prefetches better than many short ones.
        let width = self.b.rows();
        let spacing = width.div_ceil(COLUMNS);
        let mut a_rows = [self.a.row(0); ROWS];
        for row in 0..ROWS {
            a_rows[row] = self.a.row(first_row + row);
        }
        // A group that passes the end of `b` repeats its last row, and drops those results.
        let mut b_rows = [self.b.row(0); COLUMNS];
        for index in 0..COLUMNS {
            b_rows[index] = self.b.row((group + index * spacing).min(width - 1));
        }

        let dots = dot_products(isa, a_rows, b_rows);
        for (row, dots) in (first_row..).zip(dots) {
            let outputs = self.c.row(row);
            for (column, dot) in (group..width).step_by(spacing).zip(dots) {
                outputs[column] = match self.start {
                    Start::Zero => dot,
                    Start::Bias(bias) => bias[column] + dot,
                    Start::Output => outputs[column] + dot,
                };
            }
        }
    }
}

/// The dot product of each of `a_rows` with each of `b_rows`, which all have the same length.
#[inline(always)]
#[allow(unsafe_code)]
fn dot_products<I: Isa, const ROWS: usize, const COLUMNS: usize>(
    isa: I,
    a_rows: [&[f32]; ROWS],
    b_rows: [&[f32]; COLUMNS],
) -> [[f32; COLUMNS]; ROWS] {
    let ops = isa.f32();
    let lanes = ops.len();
    let depth = a_rows[0].len();
    let whole_len = depth - depth % lanes;
    assert!(a_rows.iter().chain(&b_rows).all(|row| row.len() == depth));

    let mut sums = [[ops.zero(); COLUMNS]; ROWS];
    for vector in 0..depth / lanes {
        let start = vector * lanes;
        let mut a_vectors = [ops.zero(); ROWS];
        for row in 0..ROWS {
            // SAFETY: the vector ends within `depth`, which is the length of every row.
            a_vectors[row] = unsafe { ops.load_ptr(a_rows[row].as_ptr().add(start)) };
        }
        for column in 0..COLUMNS {
            // SAFETY: as above.
            let b_vector = unsafe { ops.load_ptr(b_rows[column].as_ptr().add(start)) };
            for row in 0..ROWS {
                sums[row][column] = ops.mul_add(a_vectors[row], b_vector, sums[row][column]);
            }
        }
    }

    let mut dots = [[0.0; COLUMNS]; ROWS];
    for row in 0..ROWS {
        for column in 0..COLUMNS {
            let mut dot = ops.sum(sums[row][column]);
            for (a, b) in a_rows[row][whole_len..].iter().zip(&b_rows[column][whole_len..]) {
                dot += a * b;
            }
            dots[row][column] = dot;
        }
    }
    dots
}
