//! The activation functions, value by value.
//!
//! Each function gives its value and its slope together. All of them are inlined into the loops, so
//! the compiler drops whichever of the two a loop does not use.

use super::Float;
use crate::Activation;

/// A function's value at one point, and its derivative there.
#[derive(Clone, Copy)]
struct Curve<F> {
    value: F,
    slope: F,
}

/// The line `x * slope + offset`, clipped to `min..=max`.
#[derive(Clone, Copy)]
struct ClippedLine {
    slope: f64,
    offset: f64,
    min: f64,
    max: f64,
}

const HARD_SWISH_GATE: ClippedLine = ClippedLine { slope: 0.2, offset: 0.5, min: 0.0, max: 1.0 };
const MOBILENET_GATE: ClippedLine = ClippedLine { slope: 1.0 / 6.0, ..HARD_SWISH_GATE };

/// Inputs are clipped to this size before `exp`, so that it cannot overflow. The functions are all
/// but flat beyond it.
const MAX_EXP_INPUT: f64 = 20.0;

/// Keeps NaN, unlike `Float::max`.
#[inline(always)]
fn clip<F: Float>(x: F, min: f64, max: f64) -> F {
    let x = if x < F::of(min) { F::of(min) } else { x };
    if x > F::of(max) { F::of(max) } else { x }
}

#[inline(always)]
pub(super) fn sigmoid<F: Float>(x: F) -> F {
    let x = clip(x, -MAX_EXP_INPUT, MAX_EXP_INPUT);
    (F::one() + (-x).fast_exp()).recip()
}

/// `(exp(2x) - 1) / (exp(2x) + 1)`, in a form that stays exact near zero.
#[inline(always)]
pub(super) fn tanh<F: Float>(x: F) -> F {
    let x = clip(x, -MAX_EXP_INPUT, MAX_EXP_INPUT);
    let numerator = (x * F::of(2.0)).fast_exp_m1();
    numerator / (numerator + F::of(2.0))
}

#[inline(always)]
fn relu<F: Float>(x: F) -> Curve<F> {
    if x <= F::zero() {
        Curve { value: F::zero(), slope: F::zero() }
    } else {
        Curve { value: x, slope: F::one() }
    }
}

#[inline(always)]
fn clipped_linear<F: Float>(x: F, line: ClippedLine) -> Curve<F> {
    let y = x * F::of(line.slope) + F::of(line.offset);
    let is_clipped = (y <= F::of(line.min)) | (y >= F::of(line.max));
    Curve {
        value: clip(y, line.min, line.max),
        slope: if is_clipped { F::zero() } else { F::of(line.slope) },
    }
}

/// `x` times a gate that depends on it, with the slope by the product rule.
#[inline(always)]
fn gated<F: Float>(x: F, gate: Curve<F>) -> Curve<F> {
    Curve { value: x * gate.value, slope: gate.value + x * gate.slope }
}

/// The sigmoid with its slope.
#[inline(always)]
fn logistic<F: Float>(x: F) -> Curve<F> {
    let y = sigmoid(x);
    Curve { value: y, slope: y * (F::one() - y) }
}

/// `(1 + x / sqrt(1 + x²)) / 2`.
#[inline(always)]
fn dish_gate<F: Float>(x: F) -> Curve<F> {
    let half = F::of(0.5);
    // Beyond this the gate is constant even in `f64`, and the square would soon overflow.
    let x = clip(x, -1e9, 1e9);
    let scale = (F::one() + x * x).sqrt().recip();
    Curve { value: half + half * x * scale, slope: half * scale * scale * scale }
}

/// The `P` of [`erf`].
pub(crate) const ERF_P: f64 = 0.3275911;
/// The polynomial of [`erf`], from the fifth power of `t` down to the first.
pub(crate) const ERF_COEFFICIENTS: [f64; 5] =
    [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592];

/// The error function, approximated as `1 - polynomial(t) exp(-x²)` with `t = 1 / (1 + P |x|)`.
/// The slope is that of the approximation.
#[inline(always)]
fn erf<F: Float>(x: F) -> Curve<F> {
    let magnitude = clip(x.abs(), 0.0, 30.0);
    let t = (F::one() + F::of(ERF_P) * magnitude).recip();

    // Horner's rule, for the polynomial and its derivative at once.
    let mut polynomial = F::zero();
    let mut derivative = F::zero();
    for coefficient in ERF_COEFFICIENTS {
        derivative = derivative * t + polynomial + F::of(coefficient);
        polynomial = (polynomial + F::of(coefficient)) * t;
    }

    let bell = (-magnitude * magnitude).fast_exp();
    Curve {
        value: if x == F::zero() { x } else { (F::one() - polynomial * bell).copysign(x) },
        slope: bell * (F::of(2.0) * magnitude * polynomial + F::of(ERF_P) * t * t * derivative),
    }
}

/// `(1 + erf(x / √2)) / 2`.
#[inline(always)]
fn gelu_gate<F: Float>(x: F) -> Curve<F> {
    let half = F::of(0.5);
    let scale = F::of(std::f64::consts::FRAC_1_SQRT_2);
    let inner = erf(x * scale);
    Curve { value: half + half * inner.value, slope: half * scale * inner.slope }
}

/// `(1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`.
#[inline(always)]
fn gelu_approx_gate<F: Float>(x: F) -> Curve<F> {
    let half = F::of(0.5);
    let scale = F::of((2.0 / std::f64::consts::PI).sqrt());
    let cubic = F::of(0.044715);
    let x = clip(x, -MAX_EXP_INPUT, MAX_EXP_INPUT);
    let y = tanh(scale * x * (F::one() + cubic * x * x));
    Curve {
        value: half + half * y,
        slope: half * (F::one() - y * y) * scale * (F::one() + F::of(3.0) * cubic * x * x),
    }
}

/// With `e = exp(x)`, the gate `tanh(log(1 + e))` is `n / (n + 2)` for `n = e (e + 2)`.
#[inline(always)]
fn mish_gate<F: Float>(x: F, threshold: f64) -> Curve<F> {
    let two = F::of(2.0);
    let e = clip(x, f64::NEG_INFINITY, MAX_EXP_INPUT).fast_exp();
    let n = e * (e + two);
    let scale = (n + two).recip();
    let gate = Curve { value: n * scale, slope: F::of(4.0) * e * (e + F::one()) * scale * scale };
    let is_fully_open = x >= F::of(threshold.min(MAX_EXP_INPUT));
    if is_fully_open { Curve { value: F::one(), slope: F::zero() } } else { gate }
}

/// `1 / cosh(x)²`, which is the slope of `tanh`.
#[inline(always)]
fn sech_squared<F: Float>(x: F) -> Curve<F> {
    let e = (clip(x.abs(), 0.0, MAX_EXP_INPUT) * F::of(-2.0)).fast_exp();
    let y = F::of(4.0) * e / ((F::one() + e) * (F::one() + e));
    Curve { value: y, slope: F::of(-2.0) * y * tanh(x) }
}

/// Sets `y[i] = output(dy[i], curve)`, where `curve` is the activation at `x[i]`.
#[inline(always)]
fn apply<F: Float>(
    activation: Activation,
    x: &[F],
    dy: &[F],
    y: &mut [F],
    output: impl Fn(F, Curve<F>) -> F,
) {
    // A loop for each activation, so that each is vectorized on its own.
    macro_rules! each {
        (|$x:ident| $curve:expr) => {
            for ((y, &$x), &dy) in y.iter_mut().zip(x).zip(dy) {
                *y = output(dy, $curve);
            }
        };
    }
    use Activation::*;
    match activation {
        Relu => each!(|x| relu(x)),
        ClippedLinear { slope, offset, min, max } => {
            each!(|x| clipped_linear(x, ClippedLine { slope, offset, min, max }))
        }
        Sigmoid => each!(|x| logistic(x)),
        Swish => each!(|x| gated(x, logistic(x))),
        HardSwish => each!(|x| gated(x, clipped_linear(x, HARD_SWISH_GATE))),
        HardSwishMobilenet => each!(|x| gated(x, clipped_linear(x, MOBILENET_GATE))),
        Dish => each!(|x| gated(x, dish_gate(x))),
        Gelu => each!(|x| gated(x, gelu_gate(x))),
        GeluApprox => each!(|x| gated(x, gelu_approx_gate(x))),
        Mish { threshold } => each!(|x| gated(x, mish_gate(x, threshold))),
        Tanh => each!(|x| Curve { value: tanh(x), slope: sech_squared(x).value }),
        SechSquared => each!(|x| sech_squared(x)),
        Erf => each!(|x| erf(x)),
        Exp => each!(|x| Curve { value: x.fast_exp(), slope: x.fast_exp() }),
        Log => each!(|x| Curve { value: x.ln(), slope: x.recip() }),
        Sqrt => each!(|x| Curve { value: x.sqrt(), slope: F::of(0.5) / x.sqrt() }),
        Reciprocal => each!(|x| Curve { value: x.recip(), slope: -(x * x).recip() }),
    }
}

/// `y = f(x)`.
#[inline(always)]
pub(crate) fn forward<F: Float>(activation: Activation, x: &[F], y: &mut [F]) {
    // There is no gradient yet, so `x` fills its place and is ignored.
    apply(activation, x, x, y, |_, curve| curve.value);
}

/// `dx = dy f'(x)`.
#[inline(always)]
pub(crate) fn backward<F: Float>(activation: Activation, dy: &[F], x: &[F], dx: &mut [F]) {
    apply(activation, x, dy, dx, |dy, curve| dy * curve.slope);
}
