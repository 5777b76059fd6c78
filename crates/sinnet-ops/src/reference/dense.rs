use super::Float;
use crate::backend::{Dense, Product};

pub(super) fn gemm<F: Float>(size: Product, a: &[F], b: &[F], c: &mut [F]) {
    let Product { m, n, k, transpose_a, transpose_b } = size;
    let a_at = |i: usize, l: usize| if transpose_a { a[l * m + i] } else { a[i * k + l] };
    let b_at = |l: usize, j: usize| if transpose_b { b[j * k + l] } else { b[l * n + j] };
    for (position, c) in c.iter_mut().enumerate() {
        *c = (0..k).map(|l| a_at(position / n, l) * b_at(l, position % n)).sum();
    }
}

/// The value of one affine piece, where `unit` counts the rows of `w`.
fn piece<F: Float>(size: Dense, [x, w, b]: [&[F]; 3], row: usize, unit: usize) -> F {
    b[unit] + (0..size.n_in).map(|i| x[row * size.n_in + i] * w[unit * size.n_in + i]).sum()
}

pub(super) fn affine<F: Float>(size: Dense, x: &[F], w: &[F], b: &[F], y: &mut [F]) {
    for (position, y) in y.iter_mut().enumerate() {
        *y = piece(size, [x, w, b], position / size.n_out, position % size.n_out);
    }
}

/// Whether a later piece takes over from the best so far. NaN does, so that it is never hidden.
#[inline(always)]
pub(crate) fn beats<F: Float>(value: F, best: F) -> bool {
    (value > best) | value.is_nan()
}

pub(super) fn maxout<F: Float>(size: Dense, inputs: [&[F]; 3], y: &mut [F], winners: &mut [u8]) {
    for (position, (y, winner)) in y.iter_mut().zip(winners).enumerate() {
        let (row, output) = (position / size.n_out, position % size.n_out);
        for candidate in 0..size.pieces {
            let value = piece(size, inputs, row, output * size.pieces + candidate);
            if candidate == 0 || beats(value, *y) {
                (*y, *winner) = (value, candidate as u8);
            }
        }
    }
}

pub(super) fn maxout_backward<F: Float>(
    size: Dense,
    [dy, x, w]: [&[F]; 3],
    winners: &[u8],
    mut gradients: [&mut [F]; 3],
) {
    gradients.iter_mut().for_each(|gradient| gradient.fill(F::zero()));
    let [dx, dw, db] = gradients;
    for (position, (&dy, &winner)) in dy.iter().zip(winners).enumerate() {
        let (row, output) = (position / size.n_out, position % size.n_out);
        let unit = output * size.pieces + usize::from(winner);
        db[unit] += dy;
        for i in 0..size.n_in {
            dx[row * size.n_in + i] += dy * w[unit * size.n_in + i];
            dw[unit * size.n_in + i] += dy * x[row * size.n_in + i];
        }
    }
}
