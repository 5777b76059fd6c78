//! GELU in place, with fused multiply-adds.
//!
//! An encoder applies it to its widest rows. The plain loop avoids those instructions, to give the same
//! bits on every CPU, and takes twice as long.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use rten_simd::{Isa, SimdOp};

use crate::cpu::vector::{Vector, for_each_span};
use crate::reference::activation::{ERF_COEFFICIENTS, ERF_P};

/// `x/2 + |x|/2 erf(|x| / √2)` for each of `values`, with the plain loop's approximation of `erf`.
pub(super) struct Gelu<'a> {
    pub(super) values: &'a mut [f32],
}

impl SimdOp for Gelu<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let values = self.values;
        for_each_span(
            isa,
            values.len(),
            #[inline(always)]
            |span| span.store(gelu(isa, span.load(values)), values),
        );
    }
}

#[inline(always)]
fn gelu<I: Isa>(isa: I, x: Vector<I>) -> Vector<I> {
    let one = Vector::splat(isa, 1.0);
    let half_x = x * 0.5;
    let half_magnitude = half_x.abs();
    let t_factor = Vector::splat(isa, (2.0 * FRAC_1_SQRT_2 * ERF_P) as f32);
    let t = one / half_magnitude.mul_add(t_factor, one);

    let mut minus_polynomial = Vector::splat(isa, -ERF_COEFFICIENTS[0] as f32);
    for coefficient in &ERF_COEFFICIENTS[1..] {
        minus_polynomial = minus_polynomial.mul_add(t, Vector::splat(isa, -coefficient as f32));
    }
    let bell = (half_x * x * -LOG2_E as f32).exp2_of_negative();
    let erf = (minus_polynomial * t).mul_add(bell, one);
    half_magnitude.mul_add(erf, half_x)
}

#[test]
fn it_agrees_with_the_plain_loop() {
    use crate::Activation;
    use crate::reference::activation;

    let mut inputs: Vec<f32> = (-200_000..=200_000).map(|step| step as f32 / 10_000.0).collect();
    inputs.extend([1e-30, 1e20, -1e20, f32::MAX, f32::MIN]);
    let exact_inputs: Vec<f64> = inputs.iter().map(|&x| x.into()).collect();
    let mut expected = vec![0.0; inputs.len()];
    activation::forward(Activation::Gelu, &exact_inputs, &mut expected);
    let mut values = inputs.clone();
    Gelu { values: &mut values }.dispatch();
    for ((x, &actual), expected) in exact_inputs.iter().zip(&values).zip(expected) {
        assert!((f64::from(actual) - expected).abs() <= 4e-7 * x.abs(), "{x}: {actual} {expected}");
    }

    let mut values = [f32::INFINITY, f32::NAN];
    Gelu { values: &mut values }.dispatch();
    assert!(values[0] == f32::INFINITY && values[1].is_nan());
}
