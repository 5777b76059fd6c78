//! How far apart two results are. Comparing ONNX models, checking an export and quantizing a plan
//! all measure it here.

/// The absolute difference of two numbers.
///
/// NaN agrees only with NaN, and an infinity only with itself. The error is 0 where they agree, and
/// infinite where they do not.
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
    let largest_a = largest_finite_magnitude(a);
    let largest_b = largest_finite_magnitude(b);
    if largest_a == 0.0 || largest_b == 0.0 {
        return if largest_a == largest_b { 1.0 } else { 0.0 };
    }
    let mut product = 0.0;
    let mut squares_a = 0.0;
    let mut squares_b = 0.0;
    for (a, b) in a.iter().zip(b) {
        // Scaling changes no angle, and keeps the squares from overflowing or vanishing.
        let a = a / largest_a;
        let b = b / largest_b;
        product += a * b;
        squares_a += a * a;
        squares_b += b * b;
    }
    (product / (squares_a * squares_b).sqrt()).clamp(-1.0, 1.0)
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
