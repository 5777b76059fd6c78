//! Run-time choice of vector instructions.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

/// The most `f32` that a vector of any instruction set holds.
pub(super) const MAX_LANES: usize = 16;

/// Evaluates an expression compiled for the best instruction set of this CPU. That reaches only
/// the functions that are inlined into it.
///
/// With `; Ok` after it, the expression may use `?`, and the whole gives a `Result<()>`.
macro_rules! vectorized {
    ($body:expr; Ok) => {
        vectorized!({
            $body;
            Ok(())
        })
    };
    ($body:expr) => {
        $crate::cpu::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorized;

/// The bound makes the closure a plain `FnOnce`. Otherwise it is called through a shim that is
/// not inlined, and so is compiled for the oldest CPU.
pub(super) fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    struct Body<F>(F);
    impl<R, F: FnOnce() -> R> SimdOp for Body<F> {
        type Output = R;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> R {
            (self.0)()
        }
    }
    Body(body).dispatch()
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
