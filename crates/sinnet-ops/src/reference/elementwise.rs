use super::{Float, sum_of};
use crate::backend::{Binary, Mask};
use crate::hash::finalize_32;

#[inline(always)]
fn zip_with<F: Float>(a: &[F], b: &[F], y: &mut [F], function: impl Fn(F, F) -> F) {
    for ((y, &a), &b) in y.iter_mut().zip(a).zip(b) {
        *y = function(a, b);
    }
}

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

#[inline(always)]
pub(crate) fn accumulate<F: Float>(x: &[F], total: &mut [F]) {
    for (total, &x) in total.iter_mut().zip(x) {
        *total += x;
    }
}

#[inline(always)]
pub(crate) fn scale<F: Float>(factor: f64, x: &[F], y: &mut [F]) {
    zip_with(x, x, y, |x, _| x * F::of(factor));
}

/// Adds in `f64`, where no square of an `f32` overflows.
#[inline(always)]
pub(crate) fn sum_squares<F: Float>(x: &[F]) -> f64 {
    sum_of(x, x, |x, _| x.widened() * x.widened())
}

/// The random bits for one position of a mask: two rounds of MurmurHash3's 32-bit finalizer, each
/// keyed with half of `key`. They need only 32-bit products, which every vector unit has.
#[inline(always)]
fn mask_bits(key: u64, position: u32) -> u32 {
    finalize_32(finalize_32(position ^ key as u32) ^ (key >> 32) as u32)
}

/// Masks values that begin at position `start` of their tensor.
#[inline(always)]
pub(crate) fn dropout<F: Float>(mask: Mask, start: usize, x: &[F], y: &mut [F]) {
    let scale = F::of(mask.scale);
    let mut done = 0;
    while done < y.len() {
        let first = (start + done) % mask.period;
        let run = done..y.len().min(done + mask.period - first);
        done = run.end;
        for (offset, (y, &x)) in y[run.clone()].iter_mut().zip(&x[run]).enumerate() {
            let bits = mask_bits(mask.key, (first as u32).wrapping_add(offset as u32));
            *y = x * if bits >= mask.threshold { scale } else { F::zero() };
        }
    }
}

pub(super) fn masked_difference<F: Float>(
    factor: f64,
    [guesses, targets, mask]: [&[F]; 3],
    d: &mut [F],
) -> [f64; 2] {
    for (((d, &guess), &target), &mask) in d.iter_mut().zip(guesses).zip(targets).zip(mask) {
        *d = (guess - target) * mask * F::of(factor);
    }
    let outside = guesses.iter().filter(|&&guess| guess < F::zero() || guess > F::one()).count();
    [sum_squares(d), outside as f64]
}
