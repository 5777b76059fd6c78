//! The kernel of maxout's backward pass: weighted sums of chosen runs of values.
//!
//! Unlike a matmul, such a sum needs a load for every multiplication, which is fast only from the
//! L1 cache. So a caller takes a *block* of values that fits there, and adds its share to all the
//! sums before it moves on to the next block.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::cpu::simd::lanes;

/// The widest run whose sum stays in registers, in SIMD vectors: 12 of AVX2's 16 registers.
pub(super) const MAX_RUN_VECTORS: usize = 12;
/// The most values in a block: 27 KiB, for a 32 KiB L1 cache.
pub(super) const MAX_BLOCK_LEN: usize = 27 * 256;

/// One term of a sum: `weight` times the run of values that begins at `start`.
#[derive(Clone, Copy, Default)]
pub(super) struct Term {
    pub(super) start: u32,
    pub(super) weight: f32,
}

/// One sum to compute, which is added to the run of values that begins at `start`.
pub(super) struct Sum<T> {
    pub(super) start: usize,
    pub(super) terms: T,
}

/// For each of `sums`, adds up its terms' runs of `block`, and adds that to its run of `totals`.
///
/// Every run is `run_len` values long, which is a whole number of vectors. Runs may overlap.
pub(super) fn add_weighted_sums<T: Iterator<Item = Term>>(
    run_len: usize,
    block: &[f32],
    totals: &mut [f32],
    sums: impl Iterator<Item = Sum<T>> + Clone,
) {
    let run_vectors = run_len / lanes();
    for first_vector in (0..run_vectors).step_by(MAX_RUN_VECTORS) {
        let first = first_vector * lanes();
        let part = WeightedSums {
            vectors: MAX_RUN_VECTORS.min(run_vectors - first_vector),
            block: &block[first..],
            totals: &mut totals[first..],
            sums: sums.clone(),
        };
        part.dispatch();
    }
}

struct WeightedSums<'a, S> {
    vectors: usize,
    block: &'a [f32],
    totals: &'a mut [f32],
    sums: S,
}

impl<S: Iterator<Item = Sum<T>>, T: Iterator<Item = Term>> SimdOp for WeightedSums<'_, S> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        // A sum can live in registers only if their number is a constant.
        match self.vectors {
            1 => self.run::<I, 1>(isa),
            2 => self.run::<I, 2>(isa),
            3 => self.run::<I, 3>(isa),
            4 => self.run::<I, 4>(isa),
            5 => self.run::<I, 5>(isa),
            6 => self.run::<I, 6>(isa),
            7 => self.run::<I, 7>(isa),
            8 => self.run::<I, 8>(isa),
            9 => self.run::<I, 9>(isa),
            10 => self.run::<I, 10>(isa),
            11 => self.run::<I, 11>(isa),
            _ => self.run::<I, MAX_RUN_VECTORS>(isa),
        }
    }
}

impl<S: Iterator<Item = Sum<T>>, T: Iterator<Item = Term>> WeightedSums<'_, S> {
    #[inline(always)]
    #[allow(unsafe_code)]
    fn run<I: Isa, const VECTORS: usize>(self, isa: I) {
        let ops = isa.f32();
        let lanes = ops.len();
        let run_len = VECTORS * lanes;
        assert!(run_len <= self.block.len());
        let last_start = self.block.len() - run_len;

        for Sum { start, terms } in self.sums {
            let mut sum = [ops.zero(); VECTORS];
            for term in terms {
                assert!(term.start as usize <= last_start);
                let run = self.block.as_ptr().wrapping_add(term.start as usize);
                let weight = ops.splat(term.weight);
                for vector in 0..VECTORS {
                    // SAFETY: the run lies within the block, as checked above.
                    let values = unsafe { ops.load_ptr(run.add(vector * lanes)) };
                    sum[vector] = ops.mul_add(weight, values, sum[vector]);
                }
            }
            // Reading the total only now gives it time to arrive from the L2 cache.
            let total = &mut self.totals[start..][..run_len];
            for vector in 0..VECTORS {
                let total = &mut total[vector * lanes..][..lanes];
                ops.store(ops.add(ops.load(total), sum[vector]), total);
            }
        }
    }
}
