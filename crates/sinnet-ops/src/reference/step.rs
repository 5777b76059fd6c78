//! The optimizer step, in two passes, because clipping needs the norm of the whole gradient.

use super::Float;
use super::elementwise::sum_squares;
use crate::backend::Step;

/// Adds the L2 penalty to the gradient, and returns the sum of its squares if clipping needs it.
#[inline(always)]
pub(crate) fn penalize<F: Float>(step: &Step, weights: &[F], gradient: &mut [F]) -> f64 {
    if step.l2 != 0.0 {
        for (gradient, &weight) in gradient.iter_mut().zip(weights) {
            *gradient += F::of(step.l2) * weight;
        }
    }
    if step.clip > 0.0 { sum_squares(gradient) } else { 0.0 }
}

pub(crate) fn clip_factor(step: &Step, sum_of_squares: f64) -> f64 {
    let norm = sum_of_squares.sqrt();
    if norm > step.clip { step.clip / norm } else { 1.0 }
}

/// The moments of rows without a gradient decay towards subnormal numbers, on which many CPUs are
/// a hundred times slower. They are far too small to move a weight, so they become zero.
#[inline(always)]
fn flushed<F: Float>(moment: F) -> F {
    if moment.abs() < F::of(1e-30) { F::zero() } else { moment }
}

#[inline(always)]
pub(crate) fn update<F: Float>(
    step: &Step,
    clip_factor: f64,
    [weights, gradient, first, second, average]: [&mut [F]; 5],
) {
    let (mut factor, learn_rate, decay) =
        (F::of(clip_factor), F::of(step.learn_rate), F::of(step.decay));
    if let Some(adam) = step.adam {
        let (beta1, beta2, eps) = (F::of(adam.beta1), F::of(adam.beta2), F::of(adam.eps));
        for ((gradient, first), second) in gradient.iter_mut().zip(first).zip(second) {
            let clipped = *gradient * factor;
            *first = flushed(*first * beta1 + clipped * (F::one() - beta1));
            *second = flushed(*second * beta2 + clipped * clipped * (F::one() - beta2));
            *gradient = if adam.is_momentum_only { *first } else { *first / (second.sqrt() + eps) };
        }
        factor = F::one();
    }
    for (weight, direction) in weights.iter_mut().zip(gradient) {
        let moved = *weight - learn_rate * (*direction * factor);
        (*weight, *direction) = (moved - decay * moved, F::zero());
    }
    if let Some(rate) = step.average_rate.map(F::of) {
        for (average, &weight) in average.iter_mut().zip(&*weights) {
            *average += rate * (weight - *average);
        }
    }
}
