use super::elementwise::accumulate;
use super::{Float, sum_of};
use crate::backend::LAYER_NORM_EPSILON;

#[inline(always)]
pub(crate) fn sum_rows<F: Float>(x: &[F], sum: &mut [F]) {
    sum.fill(F::zero());
    for row in x.chunks_exact(sum.len()) {
        accumulate(row, sum);
    }
}

#[inline(always)]
pub(crate) fn scale_rows<F: Float>(width: usize, x: &[F], factors: &[F], y: &mut [F]) {
    for ((x, y), &factor) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)).zip(factors) {
        y.iter_mut().zip(x).for_each(|(y, &x)| *y = x * factor);
    }
}

#[inline(always)]
pub(crate) fn row_dots<F: Float>(width: usize, a: &[F], b: &[F], dots: &mut [F]) {
    for ((a, b), dot) in a.chunks_exact(width).zip(b.chunks_exact(width)).zip(dots) {
        *dot = sum_of(a, b, |a, b| a * b);
    }
}

/// Rows whose moments are found together. Each step for one row waits for the one before, and the other
/// rows fill those waits.
const MOMENT_ROWS: usize = 8;

/// The mean of each of the first rows, and one over its standard deviation.
#[inline(always)]
fn moments<F: Float>(rows: &[F], width: usize) -> [(F, F); MOMENT_ROWS] {
    let count = F::of(width as f64);
    let [mut sums, mut squares] = [[F::zero(); MOMENT_ROWS]; 2];
    for (sum, row) in sums.iter_mut().zip(rows.chunks_exact(width)) {
        *sum = sum_of(row, row, |x, _| x);
    }
    let means = sums.map(|sum| sum / count);
    for ((sum, row), mean) in squares.iter_mut().zip(rows.chunks_exact(width)).zip(means) {
        *sum = sum_of(row, row, |x, _| (x - mean) * (x - mean));
    }
    let scales = squares.map(|sum| (sum / count + F::of(LAYER_NORM_EPSILON)).sqrt().recip());
    std::array::from_fn(|row| (means[row], scales[row]))
}

#[inline(always)]
pub(crate) fn layer_norm<F: Float>(x: &[F], gain: &[F], bias: &[F], y: &mut [F]) {
    let width = gain.len();
    for (x, y) in x.chunks(MOMENT_ROWS * width).zip(y.chunks_mut(MOMENT_ROWS * width)) {
        let rows = x.chunks_exact(width).zip(y.chunks_exact_mut(width));
        for ((x, y), (mean, scale)) in rows.zip(moments(x, width)) {
            for (((y, &x), &gain), &bias) in y.iter_mut().zip(x).zip(gain).zip(bias) {
                *y = (x - mean) * scale * gain + bias;
            }
        }
    }
}

#[inline(always)]
pub(crate) fn layer_norm_backward<F: Float>(
    dy: &[F],
    x: &[F],
    gain: &[F],
    [dx, d_gain, d_bias]: [&mut [F]; 3],
) {
    let width = gain.len();
    let count = F::of(width as f64);
    sum_rows(dy, d_bias);
    d_gain.fill(F::zero());
    let mut block = [(F::zero(), F::zero()); MOMENT_ROWS];
    let rows = dy.chunks_exact(width).zip(dx.chunks_exact_mut(width));
    for (at, (dy, dx)) in rows.enumerate() {
        if at % MOMENT_ROWS == 0 {
            block = moments(&x[at * width..], width);
        }
        let (x, (mean, scale)) = (&x[at * width..][..width], block[at % MOMENT_ROWS]);
        for (d_normal, (&dy, &gain)) in dx.iter_mut().zip(dy.iter().zip(gain)) {
            *d_normal = dy * gain;
        }
        for (d_gain, (&dy, &x)) in d_gain.iter_mut().zip(dy.iter().zip(x)) {
            *d_gain += dy * (x - mean) * scale;
        }
        let through_mean = sum_of(dx, dx, |d, _| d) / count;
        let through_variance = sum_of(dx, x, |d, x| d * (x - mean)) * scale * scale / count;
        for (dx, &x) in dx.iter_mut().zip(x) {
            *dx = (*dx - through_mean - (x - mean) * through_variance) * scale;
        }
    }
}

#[inline(always)]
pub(crate) fn softmax<F: Float>(width: usize, temperature: f64, x: &[F], y: &mut [F]) {
    for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
        let largest = x.iter().fold(F::neg_infinity(), |largest, &x| largest.max(x));
        for (y, &x) in y.iter_mut().zip(x) {
            *y = ((x - largest) / F::of(temperature)).fast_exp();
        }
        let total = sum_of(y, y, |y, _| y);
        y.iter_mut().for_each(|y| *y /= total);
    }
}
