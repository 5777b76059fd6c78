//! The optimizer step, in two passes, because clipping needs the norm of the whole gradient.

use super::Float;
use super::elementwise::sum_squares;
use crate::backend::Step;

/// The first pass: adds the L2 penalty to the gradient. Returns the sum of the gradient's squares if
/// clipping needs it, and else zero.
#[inline(always)]
pub(crate) fn penalize<F: Float>(step: &Step, weights: &[F], gradient: &mut [F]) -> f64 {
    if step.l2 != 0.0 {
        for (gradient, &weight) in gradient.iter_mut().zip(weights) {
            *gradient += F::of(step.l2) * weight;
        }
    }
    if step.clip > 0.0 { sum_squares(gradient) } else { 0.0 }
}

/// What to multiply a gradient by, so that its norm is at most `step.clip`.
pub(crate) fn clip_factor(step: &Step, sum_of_squares: f64) -> f64 {
    let norm = sum_of_squares.sqrt();
    if norm > step.clip { step.clip / norm } else { 1.0 }
}

/// The moments of rows without a gradient decay towards subnormal numbers, on which many CPUs are
/// a hundred times slower. They are far too small to move a weight, so they become zero.
#[inline(always)]
fn flush_to_zero<F: Float>(moment: F) -> F {
    if moment.abs() < F::of(1e-30) { F::zero() } else { moment }
}

/// The second pass: clips the gradient, moves the weights and their average, and zeroes the gradient.
/// `first` and `second` are Adam's moments. State that the step does not use is empty.
#[inline(always)]
pub(crate) fn update<F: Float>(
    step: &Step,
    clip_factor: f64,
    [weights, gradient, first, second, average]: [&mut [F]; 5],
) {
    let mut factor = F::of(clip_factor);
    if let Some(adam) = step.adam {
        let beta1 = F::of(adam.beta1);
        let beta2 = F::of(adam.beta2);
        let eps = F::of(adam.eps);
        for ((gradient, first), second) in gradient.iter_mut().zip(first).zip(second) {
            let clipped = *gradient * factor;
            *first = flush_to_zero(*first * beta1 + clipped * (F::one() - beta1));
            *second = flush_to_zero(*second * beta2 + clipped * clipped * (F::one() - beta2));
            *gradient = if adam.is_momentum_only { *first } else { *first / (second.sqrt() + eps) };
        }
        // The gradient has become Adam's direction, which must not be clipped again.
        factor = F::one();
    }

    let learn_rate = F::of(step.learn_rate);
    let decay = F::of(step.decay);
    for (weight, direction) in weights.iter_mut().zip(gradient) {
        let moved = *weight - learn_rate * (*direction * factor);
        *weight = moved - decay * moved;
        *direction = F::zero();
    }

    if let Some(rate) = step.average_rate.map(F::of) {
        for (average, &weight) in average.iter_mut().zip(&*weights) {
            *average += rate * (weight - *average);
        }
    }
}
