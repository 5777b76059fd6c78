//! The activation functions. Their formulas and derivatives are in `reference/activation.rs`.

/// A function applied to each value. NaN stays NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// `slope * x + offset`, clipped to the range from `min` to `max`.
    #[allow(missing_docs)]
    ClippedLinear { slope: f64, offset: f64, min: f64, max: f64 },
    /// `1 / (1 + exp(-x))`, with `x` clipped to the range from -20 to 20.
    Sigmoid,
    /// `x * sigmoid(x)`.
    Swish,
    /// `x * clip(0.2 x + 0.5, 0, 1)`.
    HardSwish,
    /// `x * clip(x / 6 + 0.5, 0, 1)`.
    HardSwishMobilenet,
    /// `x / 2 * (1 + x / sqrt(1 + x²))`.
    Dish,
    /// `x / 2 * (1 + erf(x / sqrt(2)))`.
    Gelu,
    /// `x / 2 * (1 + tanh(sqrt(2 / π) * (x + 0.044715 x³)))`.
    GeluApprox,
    /// `x * tanh(log(1 + exp(x)))`, or `x` itself from `threshold` on.
    #[allow(missing_docs)]
    Mish { threshold: f64 },
    /// The hyperbolic tangent.
    Tanh,
    /// `1 / cosh(x)²`, with `x` clipped to the range from -20 to 20.
    SechSquared,
    /// The error function, by Abramowitz and Stegun's formula 7.1.26, as in Thinc.
    Erf,
    /// `exp(x)`.
    Exp,
    /// The natural logarithm.
    Log,
    /// The square root.
    Sqrt,
    /// `1 / x`.
    Reciprocal,
}

impl Activation {
    /// `clip(0.2 x + 0.5, 0, 1)`.
    pub const HARD_SIGMOID: Self =
        Self::ClippedLinear { slope: 0.2, offset: 0.5, min: 0.0, max: 1.0 };
    /// `clip(x, -1, 1)`.
    pub const HARD_TANH: Self = Self::clip(-1.0, 1.0);
    /// Mish with Thinc's threshold.
    pub const MISH: Self = Self::Mish { threshold: 20.0 };

    /// `x`, clipped to the range from `min` to `max`. Thinc's `relu_k` is `clip(0, k)`.
    pub const fn clip(min: f64, max: f64) -> Self {
        Self::ClippedLinear { slope: 1.0, offset: 0.0, min, max }
    }

    /// `slope * x + offset`.
    pub const fn linear(slope: f64, offset: f64) -> Self {
        Self::ClippedLinear { slope, offset, min: f64::NEG_INFINITY, max: f64::INFINITY }
    }
}
