//! Picking the largest piece of each output, in registers.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

use crate::backend::DenseSize;
use crate::cpu::recycle::CACHE_LINE_LEN;
use crate::cpu::vector::{Span, Vector, for_each_span};

/// Writes up to `ROWS` rows of outputs to `y`. `candidates_at` computes a span of each of those rows'
/// candidates, which are in piece-major order.
#[inline(always)]
pub(super) fn write_largest<I: Isa, const ROWS: usize>(
    isa: I,
    size: DenseSize,
    y: &mut [f32],
    candidates_at: impl Fn(Span<I>) -> [Vector<I>; ROWS],
) {
    let DenseSize { n_out, pieces, .. } = size;
    for_each_span(
        isa,
        n_out,
        #[inline(always)]
        |span| {
            let mut largest = candidates_at(span);
            for piece in 1..pieces {
                let candidates = candidates_at(span.shifted(piece * n_out));
                for row in 0..ROWS {
                    largest[row] = largest[row].max(candidates[row]);
                }
            }
            for (row, largest) in largest.into_iter().enumerate() {
                if row * n_out < y.len() {
                    span.shifted(row * n_out).store(largest, y);
                }
            }
        },
    );
}

/// Writes a row of `y` for each row of `candidates`.
pub(super) struct KeepLargest<'a> {
    pub(super) size: DenseSize,
    pub(super) candidates: &'a [f32],
    pub(super) y: &'a mut [f32],
}

impl SimdOp for KeepLargest<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { size, candidates, y } = self;
        let candidate_rows = candidates.chunks_exact(size.pieces * size.n_out);
        for (candidates, y) in candidate_rows.zip(y.chunks_exact_mut(size.n_out)) {
            write_largest_of_sum(isa, size, candidates, &[], y);
        }
    }
}

/// Writes one row of outputs, whose candidates are `bias + terms[0] + terms[1] + ...`.
#[inline(always)]
pub(super) fn write_largest_of_sum<I: Isa>(
    isa: I,
    size: DenseSize,
    bias: &[f32],
    terms: &[&[f32]],
    y: &mut [f32],
) {
    write_largest(
        isa,
        size,
        y,
        #[inline(always)]
        |span| {
            let mut sum = span.load(bias);
            for term in terms {
                sum = sum + span.load(term);
            }
            [sum]
        },
    );
}

/// Starts to load `values` into the cache.
#[inline(always)]
pub(super) fn prefetch<I: Isa>(isa: I, values: &[f32]) {
    for value in values.iter().step_by(CACHE_LINE_LEN) {
        isa.f32().prefetch(value);
    }
}
