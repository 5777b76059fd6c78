//! Matrix multiplication, affine layers and maxout, one output at a time.
//!
//! These loops are for checking other kernels, not for speed. A *unit* is one piece of one output of
//! a dense layer: it has a row of the weights `w` and a value of the bias `b`.

use super::Float;
use crate::backend::{DenseSize, MatmulSize};

/// `c = a b`.
pub(super) fn gemm<F: Float>(size: MatmulSize, a: &[F], b: &[F], c: &mut [F]) {
    c.fill(F::zero());
    add_gemm(size, a, b, c);
}

/// `c += a b`.
pub(super) fn add_gemm<F: Float>(size: MatmulSize, a: &[F], b: &[F], c: &mut [F]) {
    let MatmulSize { m, n, k, transpose_a, transpose_b } = size;
    let a_at = |row: usize, i: usize| if transpose_a { a[i * m + row] } else { a[row * k + i] };
    let b_at =
        |i: usize, column: usize| if transpose_b { b[column * k + i] } else { b[i * n + column] };
    for row in 0..m {
        for column in 0..n {
            c[row * n + column] += (0..k).map(|i| a_at(row, i) * b_at(i, column)).sum();
        }
    }
}

/// The dot product of two rows, added up from left to right.
pub(super) fn dot<F: Float>(a: &[F], b: &[F]) -> F {
    a.iter().zip(b).map(|(&a, &b)| a * b).sum()
}

/// The value of one unit for one row of the input.
fn unit_value<F: Float>(x_row: &[F], w: &[F], b: &[F], unit: usize) -> F {
    let n_in = x_row.len();
    b[unit] + dot(x_row, &w[unit * n_in..][..n_in])
}

/// `y = x wᵀ + b`.
pub(super) fn affine<F: Float>(size: DenseSize, x: &[F], w: &[F], b: &[F], y: &mut [F]) {
    for (x_row, y_row) in x.chunks_exact(size.n_in).zip(y.chunks_exact_mut(size.n_out)) {
        for (unit, y) in y_row.iter_mut().enumerate() {
            *y = unit_value(x_row, w, b, unit);
        }
    }
}

/// Whether a later candidate replaces the best so far. NaN does, so that it is never hidden.
#[inline(always)]
pub(crate) fn beats<F: Float>(value: F, best: F) -> bool {
    // `|` in place of `||` has no branch, so a loop around it can be vectorized.
    (value > best) | value.is_nan()
}

/// Writes the largest piece of each output, and which piece that is.
pub(super) fn maxout<F: Float>(
    size: DenseSize,
    [x, w, b]: [&[F]; 3],
    y: &mut [F],
    winners: &mut [u8],
) {
    for (row, x_row) in x.chunks_exact(size.n_in).enumerate() {
        for output in 0..size.n_out {
            let position = row * size.n_out + output;
            for piece in 0..size.pieces {
                let value = unit_value(x_row, w, b, output * size.pieces + piece);
                if piece == 0 || beats(value, y[position]) {
                    y[position] = value;
                    winners[position] = piece as u8;
                }
            }
        }
    }
}

/// The gradients of [`maxout`]. That of each output goes back through its winning piece alone.
pub(super) fn maxout_backward<F: Float>(
    size: DenseSize,
    [dy, x, w]: [&[F]; 3],
    winners: &[u8],
    [dx, dw, db]: [&mut [F]; 3],
) {
    let DenseSize { rows, n_in, n_out, pieces } = size;
    dx.fill(F::zero());
    dw.fill(F::zero());
    db.fill(F::zero());
    for row in 0..rows {
        for output in 0..n_out {
            let position = row * n_out + output;
            let unit = output * pieces + usize::from(winners[position]);
            db[unit] += dy[position];
            for i in 0..n_in {
                dw[unit * n_in + i] += dy[position] * x[row * n_in + i];
                if !dx.is_empty() {
                    dx[row * n_in + i] += dy[position] * w[unit * n_in + i];
                }
            }
        }
    }
}
