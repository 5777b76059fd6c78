//! Kernels that work on each row of a matrix.
//!
//! Matrices are row-major, so the inner loops run along a row, through consecutive values. A caller
//! that works in chunks passes some rows of the output, and the inputs from the same row onwards.

use super::Float;
use super::elementwise::accumulate;
use super::lanes::sum_of;

/// Adds up the rows of `x`, which are as wide as `sum`.
#[inline(always)]
pub(crate) fn sum_rows<F: Float>(x: &[F], sum: &mut [F]) {
    sum.fill(F::zero());
    for row in x.chunks_exact(sum.len()) {
        accumulate(row, sum);
    }
}

/// Multiplies each row by its own factor.
#[inline(always)]
pub(crate) fn scale_rows<F: Float>(width: usize, x: &[F], factors: &[F], y: &mut [F]) {
    for ((x, y), &factor) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)).zip(factors) {
        for (y, &x) in y.iter_mut().zip(x) {
            *y = x * factor;
        }
    }
}

/// The dot product of each row of `a` with the same row of `b`.
#[inline(always)]
pub(crate) fn row_dots<F: Float>(width: usize, a: &[F], b: &[F], dots: &mut [F]) {
    for ((a, b), dot) in a.chunks_exact(width).zip(b.chunks_exact(width)).zip(dots) {
        *dot = sum_of(a, b, |a, b| a * b);
    }
}

/// A row is normalized as `(x - mean) * scale`.
#[derive(Clone, Copy)]
struct Moments<F> {
    mean: F,
    /// One over the standard deviation.
    scale: F,
}

/// Moments are found for this many rows at a time. Within one row each step needs the result of the
/// step before, so the CPU would idle without other rows to work on.
const MOMENT_ROWS: usize = 8;

/// The moments of the first [`MOMENT_ROWS`] rows, or of as many as there are.
#[inline(always)]
fn moments<F: Float>(rows: &[F], width: usize, epsilon: f64) -> [Moments<F>; MOMENT_ROWS] {
    let count = F::of(width as f64);

    let mut sums = [F::zero(); MOMENT_ROWS];
    for (sum, row) in sums.iter_mut().zip(rows.chunks_exact(width)) {
        *sum = sum_of(row, row, |x, _| x);
    }
    let means = sums.map(|sum| sum / count);

    let mut squares = [F::zero(); MOMENT_ROWS];
    for ((sum, row), mean) in squares.iter_mut().zip(rows.chunks_exact(width)).zip(means) {
        *sum = sum_of(row, row, |x, _| (x - mean) * (x - mean));
    }
    let scales = squares.map(|sum| (sum / count + F::of(epsilon)).sqrt().recip());

    std::array::from_fn(|row| Moments { mean: means[row], scale: scales[row] })
}

/// Gives each row mean 0 and variance 1, then multiplies it by `gain` and adds `bias`.
#[inline(always)]
pub(crate) fn layer_norm<F: Float>(epsilon: f64, x: &[F], gain: &[F], bias: &[F], y: &mut [F]) {
    let width = gain.len();
    for (x, y) in x.chunks(MOMENT_ROWS * width).zip(y.chunks_mut(MOMENT_ROWS * width)) {
        let rows = x.chunks_exact(width).zip(y.chunks_exact_mut(width));
        for ((x, y), Moments { mean, scale }) in rows.zip(moments(x, width, epsilon)) {
            for (((y, &x), &gain), &bias) in y.iter_mut().zip(x).zip(gain).zip(bias) {
                *y = (x - mean) * scale * gain + bias;
            }
        }
    }
}

/// The gradients of [`layer_norm`]. It finds the moments again, so the forward pass saves nothing.
#[inline(always)]
pub(crate) fn layer_norm_backward<F: Float>(
    epsilon: f64,
    dy: &[F],
    x: &[F],
    gain: &[F],
    [dx, d_gain, d_bias]: [&mut [F]; 3],
) {
    let width = gain.len();
    let count = F::of(width as f64);
    sum_rows(dy, d_bias);
    d_gain.fill(F::zero());

    let mut recent_moments = [Moments { mean: F::zero(), scale: F::zero() }; MOMENT_ROWS];
    for (row, (dy, dx)) in dy.chunks_exact(width).zip(dx.chunks_exact_mut(width)).enumerate() {
        if row % MOMENT_ROWS == 0 {
            recent_moments = moments(&x[row * width..], width, epsilon);
        }
        let x = &x[row * width..][..width];
        let Moments { mean, scale } = recent_moments[row % MOMENT_ROWS];

        // Until the last loop, `dx` holds the gradient of the normalized row.
        for (d_normalized, (&dy, &gain)) in dx.iter_mut().zip(dy.iter().zip(gain)) {
            *d_normalized = dy * gain;
        }
        for (d_gain, (&dy, &x)) in d_gain.iter_mut().zip(dy.iter().zip(x)) {
            *d_gain += dy * (x - mean) * scale;
        }

        // Each value also moves the mean and the variance, and through them the whole row.
        let through_mean = sum_of(dx, dx, |d, _| d) / count;
        let through_variance = sum_of(dx, x, |d, x| d * (x - mean)) * scale * scale / count;
        for (dx, &x) in dx.iter_mut().zip(x) {
            *dx = (*dx - through_mean - (x - mean) * through_variance) * scale;
        }
    }
}

/// `softmax(x / temperature)` for each row.
#[inline(always)]
pub(crate) fn softmax<F: Float>(width: usize, temperature: f64, x: &[F], y: &mut [F]) {
    for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
        // Subtracting the largest value leaves the result alone, and keeps `exp` from overflowing.
        let largest = x.iter().copied().fold(F::neg_infinity(), F::max);
        for (y, &x) in y.iter_mut().zip(x) {
            *y = x - largest;
        }
    }
    // Rows are often narrow, and one loop over all of them fills its vectors.
    for y in y.iter_mut() {
        *y = (*y / F::of(temperature)).fast_exp();
    }
    for y in y.chunks_exact_mut(width) {
        let total = sum_of(y, y, |y, _| y);
        for y in y {
            *y /= total;
        }
    }
}
