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
    let mut sum = sum_of_lanes(a_chunks, b_chunks, &term);
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        sum += term(a, b);
    }
    sum
}

/// [`sum_of`] for whole groups of lanes.
#[inline(always)]
pub(crate) fn sum_of_lanes<F: Float, S: Float>(
    a: &[[F; LANES]],
    b: &[[F; LANES]],
    term: impl Fn(F, F) -> S,
) -> S {
    let mut totals = [S::zero(); LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            totals[lane] += term(a[lane], b[lane]);
        }
    }
    combine_lanes(totals, |left, right| left + right)
}

/// Combines the halves of `lanes`, and the halves of that, down to one value.
#[inline(always)]
fn combine_lanes<S: Float>(lanes: [S; LANES], combine: impl Fn(S, S) -> S) -> S {
    // Without this barrier the compiler shapes the caller's loop after the narrow steps below.
    let lanes = std::hint::black_box(lanes);
    let eighth = |lane: usize| combine(lanes[lane], lanes[lane + 8]);
    let quarter = |lane: usize| combine(eighth(lane), eighth(lane + 4));
    combine(combine(quarter(0), quarter(2)), combine(quarter(1), quarter(3)))
}
