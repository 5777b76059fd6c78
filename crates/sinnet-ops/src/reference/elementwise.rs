//! Kernels that treat their buffers as flat runs of values.
//!
//! A loop ends with its shortest slice. So a caller that works in chunks passes one chunk of the
//! output, and the inputs from that chunk's start onwards.

use super::Float;
use super::lanes::sum_of;
use crate::backend::{Binary, Mask};
use crate::hash::finalize_32;

#[inline(always)]
fn zip_with<F: Float>(a: &[F], b: &[F], y: &mut [F], function: impl Fn(F, F) -> F) {
    for ((y, &a), &b) in y.iter_mut().zip(a).zip(b) {
        *y = function(a, b);
    }
}

/// `y = a op b`. A shorter `b` repeats, as a bias does for each row.
#[inline(always)]
pub(crate) fn binary<F: Float>(operation: Binary, a: &[F], b: &[F], y: &mut [F]) {
    for (a, y) in a.chunks(b.len()).zip(y.chunks_mut(b.len())) {
        match operation {
            Binary::Add => zip_with(a, b, y, |a, b| a + b),
            Binary::Subtract => zip_with(a, b, y, |a, b| a - b),
            Binary::Multiply => zip_with(a, b, y, |a, b| a * b),
            Binary::Divide => zip_with(a, b, y, |a, b| a / b),
        }
    }
}

/// `total += x`.
#[inline(always)]
pub(crate) fn accumulate<F: Float>(x: &[F], total: &mut [F]) {
    for (total, &x) in total.iter_mut().zip(x) {
        *total += x;
    }
}

/// `y = x * factor`.
#[inline(always)]
pub(crate) fn scale<F: Float>(factor: f64, x: &[F], y: &mut [F]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = x * F::of(factor);
    }
}

/// The sum of the squares. It is kept in `f64`, where no square of an `f32` overflows.
#[inline(always)]
pub(crate) fn sum_squares<F: Float>(x: &[F]) -> f64 {
    sum_of(x, x, |x, _| x.widened() * x.widened())
}

/// The random bits for one position of a mask: two rounds of MurmurHash3's 32-bit finalizer, each
/// keyed with half of `key`. They need only 32-bit multiplication, which every vector unit has.
#[inline(always)]
fn mask_bits(key: u64, position: u32) -> u32 {
    let first_round = finalize_32(position ^ key as u32);
    finalize_32(first_round ^ (key >> 32) as u32)
}

/// `y = x * mask`, for values that begin at position `start` of their tensor.
#[inline(always)]
pub(crate) fn dropout<F: Float>(mask: Mask, start: usize, x: &[F], y: &mut [F]) {
    let scale = F::of(mask.scale);
    let mut done = 0;
    // Each pass ends where the mask starts over, which keeps the `%` out of the inner loop.
    while done < y.len() {
        let first_position = (start + done) % mask.period;
        let end = y.len().min(done + mask.period - first_position);
        for (offset, (y, &x)) in y[done..end].iter_mut().zip(&x[done..end]).enumerate() {
            let position = (first_position as u32).wrapping_add(offset as u32);
            let is_kept = mask_bits(mask.key, position) >= mask.threshold;
            *y = x * if is_kept { scale } else { F::zero() };
        }
        done = end;
    }
}

/// `d = (guesses - targets) * mask * factor`. The summary gets the sum of `d`'s squares, and the
/// count of guesses outside 0 to 1.
pub(super) fn masked_difference<F: Float>(
    factor: f64,
    [guesses, targets, mask]: [&[F]; 3],
    d: &mut [F],
    summary: &mut [f64],
) {
    for (((d, &guess), &target), &mask) in d.iter_mut().zip(guesses).zip(targets).zip(mask) {
        *d = (guess - target) * mask * F::of(factor);
    }
    let outside = guesses.iter().filter(|&&guess| guess < F::zero() || guess > F::one()).count();
    summary.copy_from_slice(&[sum_squares(d), outside as f64]);
}
