//! A sum whose order of additions is spelled out.
//!
//! The compiler may not reorder additions of floats, so it cannot vectorize a plain running total.
//! Here every sixteenth term goes to the same total, and the totals are added at the end. That fills
//! vectors of any width, and gives the same bits on all of them.

use super::Float;

const LANES: usize = 16;

/// The sum of `term(a[i], b[i])`, in the type `S`.
#[inline(always)]
pub(super) fn sum_of<F: Float, S: Float>(a: &[F], b: &[F], term: impl Fn(F, F) -> S) -> S {
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<LANES>();
    let mut totals = [S::zero(); LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            totals[lane] += term(a[lane], b[lane]);
        }
    }

    // Without this barrier the compiler shapes the loop above after the narrow additions below.
    let totals = std::hint::black_box(totals);
    let quarter =
        |lane: usize| (totals[lane] + totals[lane + 8]) + (totals[lane + 4] + totals[lane + 12]);
    let mut sum = (quarter(0) + quarter(2)) + (quarter(1) + quarter(3));
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        sum += term(a, b);
    }
    sum
}
