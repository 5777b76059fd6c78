//! Run-time choice of vector instructions.
//!
//! `rten-simd` compiles a function once for each instruction set (AVX-512, AVX2, NEON or none), and
//! calls the best one that this CPU has. A kernel with explicit vectors implements its `SimdOp` trait.
//! A plain loop goes inside [`vectorized!`], and is left to the compiler.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

/// The number of `f32` in the widest vector, which is AVX-512's.
pub(super) const MAX_LANES: usize = 16;

/// Evaluates an expression that is compiled for the best instruction set of this CPU.
///
/// Only code that is inlined into the expression is compiled that way, so every function with a hot
/// loop that it calls must be `#[inline(always)]`.
macro_rules! vectorized {
    ($body:expr) => {
        $crate::cpu::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorized;

/// The function behind [`vectorized!`].
///
/// The `FnOnce` bound matters. A closure that is inferred to be `Fn` or `FnMut` would be called through
/// a shim that is not inlined, and so would be compiled for the oldest CPU.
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

/// The number of vector registers that `isa` has.
#[inline(always)]
pub(super) fn register_count<I: Isa>(isa: I) -> usize {
    let is_avx512 = isa.f32().len() == MAX_LANES;
    if is_avx512 || cfg!(target_arch = "aarch64") { 32 } else { 16 }
}

/// `copy_from_slice` for short rows, inside [`vectorized!`]. It saves the call to `memcpy`.
#[inline(always)]
pub(super) fn copy_values(source: &[f32], target: &mut [f32]) {
    let (source_groups, source_rest) = source.as_chunks::<MAX_LANES>();
    let (target_groups, target_rest) = target.as_chunks_mut::<MAX_LANES>();
    for (source, target) in source_groups.iter().zip(target_groups) {
        *target = *source;
    }
    if !source_rest.is_empty() {
        target_rest.copy_from_slice(source_rest);
    }
}
