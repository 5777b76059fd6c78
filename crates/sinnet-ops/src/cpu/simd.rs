//! Run-time choice of vector instructions.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

/// The most `f32` that a vector of any instruction set holds.
pub(super) const MAX_LANES: usize = 16;

/// Evaluates an expression compiled for the best instruction set of this CPU. That reaches only
/// the functions that are inlined into it.
macro_rules! vectorized {
    ($body:expr) => {
        rten_simd::SimdOp::dispatch($crate::cpu::simd::Vectorized(
            #[inline(always)]
            || $body,
        ))
    };
}
pub(super) use vectorized;

pub(super) struct Vectorized<F>(pub F);

impl<R, F: FnOnce() -> R> SimdOp for Vectorized<F> {
    type Output = R;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> R {
        (self.0)()
    }
}

/// The number of `f32` in one vector of this CPU.
pub(super) fn lanes() -> usize {
    struct Lanes;
    impl SimdOp for Lanes {
        type Output = usize;

        fn eval<I: Isa>(self, isa: I) -> usize {
            isa.f32().len()
        }
    }
    Lanes.dispatch()
}
