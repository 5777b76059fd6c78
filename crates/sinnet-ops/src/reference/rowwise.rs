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

/// The mean of a row, and one over its standard deviation.
#[inline(always)]
fn moments<F: Float>(row: &[F]) -> (F, F) {
    let count = F::of(row.len() as f64);
    let mean = sum_of(row, row, |x, _| x) / count;
    let variance = sum_of(row, row, |x, _| (x - mean) * (x - mean)) / count;
    (mean, (variance + F::of(LAYER_NORM_EPSILON)).sqrt().recip())
}

#[inline(always)]
pub(crate) fn layer_norm<F: Float>(x: &[F], gain: &[F], bias: &[F], y: &mut [F]) {
    for (x, y) in x.chunks_exact(gain.len()).zip(y.chunks_exact_mut(gain.len())) {
        let (mean, scale) = moments(x);
        for (((y, &x), &gain), &bias) in y.iter_mut().zip(x).zip(gain).zip(bias) {
            *y = (x - mean) * scale * gain + bias;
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
    for ((dy, x), dx) in
        dy.chunks_exact(width).zip(x.chunks_exact(width)).zip(dx.chunks_exact_mut(width))
    {
        let (mean, scale) = moments(x);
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
