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
pub(crate) fn flush_to_zero<F: Float>(moment: F) -> F {
    if moment.abs() < F::of(1e-30) { F::zero() } else { moment }
}

/// The second pass: clips the gradient, moves the weights and their average, and zeroes the gradient.
/// `first` and `second` are Adam's moments. State that the step does not use is empty.
#[inline(always)]
pub(crate) fn update<F: Float>(step: &Step, clip_factor: f64, arrays: [&mut [F]; 5]) {
    // Each combination gets a loop of its own, which has no branches and can be vectorized.
    match (step.adam.is_some(), step.average_rate.is_some()) {
        (true, true) => update_with::<F, true, true>(step, clip_factor, arrays),
        (true, false) => update_with::<F, true, false>(step, clip_factor, arrays),
        (false, true) => update_with::<F, false, true>(step, clip_factor, arrays),
        (false, false) => update_with::<F, false, false>(step, clip_factor, arrays),
    }
}

#[inline(always)]
fn update_with<F: Float, const HAS_ADAM: bool, const HAS_AVERAGE: bool>(
    step: &Step,
    clip_factor: f64,
    [weights, gradient, first, second, average]: [&mut [F]; 5],
) {
    let adam = step.adam.unwrap_or_default();
    let clip_factor = F::of(clip_factor);
    let beta1 = F::of(adam.beta1);
    let beta2 = F::of(adam.beta2);
    let eps = F::of(adam.eps);
    let learn_rate = F::of(step.learn_rate);
    let decay = F::of(step.decay);
    let average_rate = F::of(step.average_rate.unwrap_or_default());

    // Cutting the arrays to length here removes the bounds checks from the loop.
    let len = weights.len();
    let gradient = &mut gradient[..len];
    let first = &mut first[..if HAS_ADAM { len } else { 0 }];
    let second = &mut second[..if HAS_ADAM { len } else { 0 }];
    let average = &mut average[..if HAS_AVERAGE { len } else { 0 }];

    for i in 0..len {
        let clipped = gradient[i] * clip_factor;
        let mut direction = clipped;
        if HAS_ADAM {
            let momentum = flush_to_zero(first[i] * beta1 + clipped * (F::one() - beta1));
            let square = flush_to_zero(second[i] * beta2 + clipped * clipped * (F::one() - beta2));
            first[i] = momentum;
            second[i] = square;
            let normalized = momentum / (square.sqrt() + eps);
            direction = if adam.is_momentum_only { momentum } else { normalized };
        }
        let moved = weights[i] - learn_rate * direction;
        let decayed = moved - decay * moved;
        weights[i] = decayed;
        gradient[i] = F::zero();
        if HAS_AVERAGE {
            average[i] += average_rate * (decayed - average[i]);
        }
    }
}
