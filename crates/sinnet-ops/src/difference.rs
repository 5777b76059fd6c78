//! How far apart two results are. Comparing ONNX models, checking an export and quantizing a plan
//! all measure it here.

/// The absolute difference of two numbers.
///
/// NaN agrees only with NaN, and an infinity only with itself. The error is 0 where they agree, and
/// infinite where they do not.
#[inline]
pub fn absolute_error(a: f64, b: f64) -> f64 {
    if a.is_finite() && b.is_finite() {
        return (a - b).abs();
    }
    let are_equal = a == b || (a.is_nan() && b.is_nan());
    if are_equal { 0.0 } else { f64::INFINITY }
}

/// The largest magnitude among the finite `values`, or 0 if there are none.
pub fn largest_finite_magnitude(values: &[f64]) -> f64 {
    let mut largest = 0.0;
    for value in values {
        if value.is_finite() && value.abs() > largest {
            largest = value.abs();
        }
    }
    largest
}

/// The cosine of the angle between two vectors of finite numbers, from -1 to 1.
///
/// A vector of zeros has no direction. Its cosine is 1 with another such vector, and 0 with any other.
pub fn cosine(a: &[f64], b: &[f64]) -> f64 {
    Closeness::of(a.iter().copied().zip(b.iter().copied())).cosine
}

/// How close a tensor is to the one that it should equal.
///
/// NaNs and infinities that agree are left out. If one does not agree, the errors are infinite, the
/// cosine is 0, and the signal-to-noise ratio is minus infinity.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Closeness {
    /// The mean of the [absolute errors](absolute_error).
    pub mean_error: f64,
    /// The largest of them.
    pub max_error: f64,
    /// The [`cosine`] of the two tensors, each as one vector.
    pub cosine: f64,
    /// The signal-to-noise ratio in decibels: `10 log10(Σ expected² / Σ error²)`. Errors of 1% give 40,
    /// and none give infinity.
    pub snr_db: f64,
}

impl Closeness {
    /// That of two equal tensors.
    pub const EXACT: Self =
        Self { mean_error: 0.0, max_error: 0.0, cosine: 1.0, snr_db: f64::INFINITY };

    /// Measures `pairs` of an expected and an actual number, in two passes.
    pub fn of(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let mut largest_expected = 0.0f64;
        let mut largest_actual = 0.0f64;
        let mut max_error = 0.0f64;
        pairs.clone().for_each(|(expected, actual)| {
            max_error = max_error.max(absolute_error(expected, actual));
            if expected.is_finite() {
                largest_expected = largest_expected.max(expected.abs());
                largest_actual = largest_actual.max(actual.abs());
            }
        });
        if max_error == 0.0 {
            return Self::EXACT;
        }
        if max_error.is_infinite() {
            return Self { mean_error: max_error, max_error, cosine: 0.0, snr_db: -f64::INFINITY };
        }

        // Each sum is of numbers up to 1, which keeps the squares from overflowing or vanishing.
        let expected_unit = largest_expected.max(f64::MIN_POSITIVE);
        let actual_unit = largest_actual.max(f64::MIN_POSITIVE);
        let mut sums = Sums::default();
        pairs.filter(|(expected, _)| expected.is_finite()).for_each(|(expected, actual)| {
            let error = (expected - actual).abs() / max_error;
            sums.add(expected / expected_unit, actual / actual_unit, error);
        });

        let norms = (sums.expected_squares * sums.actual_squares).sqrt();
        let cosine = if norms == 0.0 { 0.0 } else { (sums.products / norms).clamp(-1.0, 1.0) };
        let units_db = 20.0 * (expected_unit.log10() - max_error.log10());
        Self {
            mean_error: sums.errors / sums.count * max_error,
            max_error,
            cosine,
            snr_db: 10.0 * (sums.expected_squares / sums.error_squares).log10() + units_db,
        }
    }
}

#[derive(Default)]
struct Sums {
    count: f64,
    products: f64,
    expected_squares: f64,
    actual_squares: f64,
    errors: f64,
    error_squares: f64,
}

impl Sums {
    #[inline]
    fn add(&mut self, expected: f64, actual: f64, error: f64) {
        self.count += 1.0;
        self.products += expected * actual;
        self.expected_squares += expected * expected;
        self.actual_squares += actual * actual;
        self.errors += error;
        self.error_squares += error * error;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_are_not_finite_agree_only_with_themselves() {
        assert_eq!(absolute_error(1.0, -0.5), 1.5);
        assert_eq!(absolute_error(f64::NAN, f64::NAN), 0.0);
        assert_eq!(absolute_error(f64::INFINITY, f64::INFINITY), 0.0);
        assert_eq!(absolute_error(f64::INFINITY, f64::NEG_INFINITY), f64::INFINITY);
        assert_eq!(absolute_error(f64::NAN, 1.0), f64::INFINITY);
        assert_eq!(largest_finite_magnitude(&[1.0, f64::NAN, -3.0, f64::INFINITY]), 3.0);
    }

    #[test]
    fn closeness_holds_at_any_scale() {
        for scale in [1.0, 1e300, 1e-300] {
            let pairs = [(3.0, 3.0), (4.0, 3.5), (f64::NAN, f64::NAN)];
            let found = Closeness::of(pairs.into_iter().map(|(a, b)| (a * scale, b * scale)));
            assert!((found.mean_error / scale - 0.25).abs() < 1e-12);
            assert!((found.max_error / scale - 0.5).abs() < 1e-12);
            assert!((found.snr_db - 20.0).abs() < 1e-9);
        }
        let overflow = Closeness::of([(1.0, 1.0), (7e4, f64::INFINITY)].into_iter());
        assert_eq!((overflow.cosine, overflow.snr_db), (0.0, f64::NEG_INFINITY));
        assert_eq!(Closeness::of([(0.0, 1.0)].into_iter()).snr_db, f64::NEG_INFINITY);
    }

    #[test]
    fn cosines_hold_at_any_scale() {
        for scale in [1.0, 1e300, 1e-300] {
            let a = [3.0 * scale, 4.0 * scale];
            assert_eq!(cosine(&a, &a), 1.0);
            assert!((cosine(&a, &[4.0, 3.0]) - 0.96).abs() < 1e-12);
            assert!((cosine(&a, &[-3.0, -4.0]) + 1.0).abs() < 1e-12);
        }
        assert_eq!(cosine(&[0.0, 0.0], &[0.0, -0.0]), 1.0);
        assert_eq!(cosine(&[0.0, 0.0], &[0.0, 1e-30]), 0.0);
    }
}
