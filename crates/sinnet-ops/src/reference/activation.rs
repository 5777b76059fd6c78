//! Each activation as its value and its slope. A loop that needs only one drops the other.

use super::Float;
use crate::Activation;

/// Keeps NaN, unlike `Float::max`.
#[inline(always)]
fn clip<F: Float>(x: F, min: f64, max: f64) -> F {
    let x = if x < F::of(min) { F::of(min) } else { x };
    if x > F::of(max) { F::of(max) } else { x }
}

#[inline(always)]
pub(super) fn sigmoid<F: Float>(x: F) -> F {
    (F::one() + (-clip(x, -20.0, 20.0)).fast_exp()).recip()
}

#[inline(always)]
pub(super) fn tanh<F: Float>(x: F) -> F {
    let grown = (clip(x, -20.0, 20.0) * F::of(2.0)).fast_exp_m1();
    grown / (grown + F::of(2.0))
}

#[inline(always)]
fn clipped_linear<F: Float>(x: F, [slope, offset, min, max]: [f64; 4]) -> (F, F) {
    let y = x * F::of(slope) + F::of(offset);
    let is_clipped = (y <= F::of(min)) | (y >= F::of(max));
    (clip(y, min, max), if is_clipped { F::zero() } else { F::of(slope) })
}

/// `x` times a gate that depends on it.
#[inline(always)]
fn gated<F: Float>(x: F, (gate, slope): (F, F)) -> (F, F) {
    (x * gate, gate + x * slope)
}

#[inline(always)]
fn logistic<F: Float>(x: F) -> (F, F) {
    let y = sigmoid(x);
    (y, y * (F::one() - y))
}

#[inline(always)]
fn dish_gate<F: Float>(x: F) -> (F, F) {
    // Beyond this the gate is constant even in `f64`, and the square would soon overflow.
    let (x, half) = (clip(x, -1e9, 1e9), F::of(0.5));
    let scale = (F::one() + x * x).sqrt().recip();
    (half + half * x * scale, half * scale * scale * scale)
}

#[inline(always)]
fn erf<F: Float>(x: F) -> (F, F) {
    const P: f64 = 0.3275911;
    const COEFFICIENTS: [f64; 5] =
        [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592];
    let size = clip(x.abs(), 0.0, 30.0);
    let t = (F::one() + F::of(P) * size).recip();
    let (mut sum, mut sum_slope) = (F::zero(), F::zero());
    for coefficient in COEFFICIENTS {
        sum_slope = sum_slope * t + sum + F::of(coefficient);
        sum = (sum + F::of(coefficient)) * t;
    }
    let bell = (-size * size).fast_exp();
    let y = if x == F::zero() { x } else { (F::one() - sum * bell).copysign(x) };
    (y, bell * (F::of(2.0) * size * sum + F::of(P) * t * t * sum_slope))
}

#[inline(always)]
fn gelu_gate<F: Float>(x: F) -> (F, F) {
    let (scale, half) = (F::of(std::f64::consts::FRAC_1_SQRT_2), F::of(0.5));
    let (y, slope) = erf(x * scale);
    (half + half * y, half * scale * slope)
}

#[inline(always)]
fn gelu_approx_gate<F: Float>(x: F) -> (F, F) {
    let (scale, cubic) = (F::of((2.0 / std::f64::consts::PI).sqrt()), F::of(0.044715));
    let (x, half) = (clip(x, -20.0, 20.0), F::of(0.5));
    let y = tanh(scale * x * (F::one() + cubic * x * x));
    (half + half * y, half * (F::one() - y * y) * scale * (F::one() + F::of(3.0) * cubic * x * x))
}

/// With `e = exp(x)`, the gate `tanh(log(1 + e))` is `n / (n + 2)` for `n = e (e + 2)`.
#[inline(always)]
fn mish_gate<F: Float>(x: F, threshold: f64) -> (F, F) {
    let (e, two) = (clip(x, f64::NEG_INFINITY, 20.0).fast_exp(), F::of(2.0));
    let n = e * (e + two);
    let scale = (n + two).recip();
    let gate = (n * scale, F::of(4.0) * e * (e + F::one()) * scale * scale);
    if x >= F::of(threshold.min(20.0)) { (F::one(), F::zero()) } else { gate }
}

#[inline(always)]
fn sech_squared<F: Float>(x: F) -> (F, F) {
    let e = (clip(x.abs(), 0.0, 20.0) * F::of(-2.0)).fast_exp();
    let y = F::of(4.0) * e / ((F::one() + e) * (F::one() + e));
    (y, F::of(-2.0) * y * tanh(x))
}

/// Sets `y[i] = pick(other[i], value, slope)` for the activation at `x[i]`.
#[inline(always)]
fn apply<F: Float>(
    activation: Activation,
    x: &[F],
    other: &[F],
    y: &mut [F],
    pick: impl Fn(F, F, F) -> F,
) {
    // One loop for each activation, so that each is vectorized on its own.
    macro_rules! each {
        (|$x:ident| $function:expr) => {
            for ((y, &$x), &other) in y.iter_mut().zip(x).zip(other) {
                let (value, slope) = $function;
                *y = pick(other, value, slope);
            }
        };
    }
    use Activation::*;
    let (zero, one) = (F::zero(), F::one());
    match activation {
        Relu => each!(|x| if x <= zero { (zero, zero) } else { (x, one) }),
        ClippedLinear { slope, offset, min, max } => {
            each!(|x| clipped_linear(x, [slope, offset, min, max]))
        }
        Sigmoid => each!(|x| logistic(x)),
        Swish => each!(|x| gated(x, logistic(x))),
        HardSwish => each!(|x| gated(x, clipped_linear(x, [0.2, 0.5, 0.0, 1.0]))),
        HardSwishMobilenet => each!(|x| gated(x, clipped_linear(x, [1.0 / 6.0, 0.5, 0.0, 1.0]))),
        Dish => each!(|x| gated(x, dish_gate(x))),
        Gelu => each!(|x| gated(x, gelu_gate(x))),
        GeluApprox => each!(|x| gated(x, gelu_approx_gate(x))),
        Mish { threshold } => each!(|x| gated(x, mish_gate(x, threshold))),
        Tanh => each!(|x| (tanh(x), sech_squared(x).0)),
        SechSquared => each!(|x| sech_squared(x)),
        Erf => each!(|x| erf(x)),
        Exp => each!(|x| (x.fast_exp(), x.fast_exp())),
        Log => each!(|x| (x.ln(), x.recip())),
        Sqrt => each!(|x| (x.sqrt(), F::of(0.5) / x.sqrt())),
        Reciprocal => each!(|x| (x.recip(), -(x * x).recip())),
    }
}

#[inline(always)]
pub(crate) fn forward<F: Float>(activation: Activation, x: &[F], y: &mut [F]) {
    apply(activation, x, x, y, |_, value, _| value);
}

#[inline(always)]
pub(crate) fn backward<F: Float>(activation: Activation, dy: &[F], x: &[F], dx: &mut [F]) {
    apply(activation, x, dy, dx, |dy, _, slope| dy * slope);
}
