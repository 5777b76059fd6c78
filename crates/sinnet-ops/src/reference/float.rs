//! The two float types, with an exponential that the compiler can vectorize.

use crate::Element;

/// A type that kernels compute in.
pub(crate) trait Float:
    Element + num_traits::Float + num_traits::NumAssign + std::iter::Sum
{
    /// The nearest value to an `f64`.
    fn of(value: f64) -> Self;

    /// `exp(x)`, in a form that the compiler can vectorize.
    fn fast_exp(self) -> Self;

    /// `exp(x) - 1`, likewise, for `x` from -87 to 88.
    fn fast_exp_m1(self) -> Self;
}

impl Float for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    fn fast_exp(self) -> Self {
        self.exp()
    }

    fn fast_exp_m1(self) -> Self {
        self.exp_m1()
    }
}

/// Both exponentials are within 3e-7 of the true value, relatively, and give the same bits on every
/// CPU. `exp` is zero below -87 and infinite above 88.3, just inside the range of normal numbers.
impl Float for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn fast_exp(self) -> Self {
        let (power, rest) = split_exp(self);
        let y = if self < -87.0 { 0.0 } else { power * (rest + 1.0) };
        if self > 88.3 { f32::INFINITY } else { y }
    }

    #[inline(always)]
    fn fast_exp_m1(self) -> Self {
        let (power, rest) = split_exp(self);
        power * rest + (power - 1.0)
    }
}

/// Splits `exp(x)` into `2ⁿ exp(r)`, for the whole number `n` that brings `r` nearest to zero.
/// Returns `2ⁿ` and `exp(r) - 1`. The first is exact, and a short series is enough for the second.
#[inline(always)]
fn split_exp(x: f32) -> (f32, f32) {
    /// Adding this leaves a number's nearest whole number in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    /// The leading bits of `log 2`, few enough that multiplying by `n` is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const EXPONENT_BIAS: u32 = 127;
    const MANTISSA_BITS: u32 = 23;

    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = (x - n * LN_2_HIGH) - n * LN_2_LOW;

    // Taylor's series to the seventh power, in parts that the CPU can compute side by side.
    let square = r * r;
    let low = (1.0 / 2.0 + r * (1.0 / 6.0)) + square * (1.0 / 24.0 + r * (1.0 / 120.0));
    let series = low + square * square * (1.0 / 720.0 + r * (1.0 / 5040.0));

    // The low bits of `shifted` are `n`. Moved into a float's exponent, they make `2ⁿ`.
    let power = f32::from_bits(shifted.to_bits().wrapping_add(EXPONENT_BIAS) << MANTISSA_BITS);
    (power, r + square * series)
}

#[test]
fn exponentials_are_as_exact_as_stated() {
    for step in -870_000..=880_000 {
        let x = step as f32 / 10_000.0;
        let pairs = [(x.fast_exp(), f64::from(x).exp()), (x.fast_exp_m1(), f64::from(x).exp_m1())];
        for (fast, exact) in pairs {
            assert!((f64::from(fast) - exact).abs() <= 3e-7 * exact.abs(), "{x}: {fast} {exact}");
        }
    }
    assert_eq!([f32::NEG_INFINITY, -88.0, 89.0].map(f32::fast_exp), [0.0, 0.0, f32::INFINITY]);
    assert!(f32::NAN.fast_exp().is_nan() && f32::NAN.fast_exp_m1().is_nan());
}
