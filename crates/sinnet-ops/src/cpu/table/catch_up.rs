//! Applying a [`Drift`] to the values of one row.

use super::history::{Drift, TERMS};
use super::records::Row;
use crate::reference::step::flush_to_zero;

/// A [`Drift`] in `f32`.
///
/// It has the fractions that the weight and the average lose, and not those that they keep. Those are
/// so close to 1 that their rounding would add up over a long run.
pub(super) struct CatchUp {
    eps: f32,
    first_kept: f32,
    second_kept: f32,
    weight_lost: f32,
    average_lost: f32,
    weight_in_average: f32,
    weight_push: [f32; TERMS],
    average_push: [f32; TERMS],
}

/// The two numbers by which a value's moments enter the closed form.
#[derive(Clone, Copy)]
struct Momentum {
    direction: f32,
    u: f32,
}

impl Momentum {
    /// How far it moves a value.
    #[inline(always)]
    fn push(self, polynomial: &[f32; TERMS]) -> f32 {
        let mut sum = polynomial[TERMS - 1];
        for power in (0..TERMS - 1).rev() {
            sum = sum * self.u + polynomial[power];
        }
        self.direction * sum
    }
}

/// Tiny coefficients become zero, since products with them could be slow subnormal numbers.
#[inline(always)]
fn narrow(coefficient: f64) -> f32 {
    flush_to_zero(coefficient) as f32
}

#[inline(always)]
fn narrow_all(polynomial: &[f64; TERMS]) -> [f32; TERMS] {
    let mut narrowed = [0.0; TERMS];
    for (narrowed, &coefficient) in narrowed.iter_mut().zip(polynomial) {
        *narrowed = narrow(coefficient);
    }
    narrowed
}

impl CatchUp {
    #[inline(always)]
    pub(super) fn new(drift: &Drift, eps: f32) -> Self {
        Self {
            eps,
            first_kept: narrow(drift.first_kept),
            second_kept: narrow(drift.root_kept * drift.root_kept),
            weight_lost: narrow(1.0 - drift.weight_kept),
            average_lost: narrow(1.0 - drift.average_kept),
            weight_in_average: narrow(drift.weight_in_average),
            weight_push: narrow_all(&drift.weight_push),
            average_push: narrow_all(&drift.average_push),
        }
    }

    #[inline(always)]
    fn momentum(&self, first: f32, second: f32) -> Momentum {
        let reciprocal = 1.0 / (second.sqrt() + self.eps);
        Momentum { direction: first * reciprocal, u: 1.0 - self.eps * reciprocal }
    }

    #[inline(always)]
    fn weight(&self, weight: f32, push: f32) -> f32 {
        weight - (self.weight_lost * weight + push)
    }

    #[inline(always)]
    fn average(&self, average: f32, weight: f32, push: f32) -> f32 {
        average + (self.weight_in_average * weight - self.average_lost * average - push)
    }

    /// Adds the weights that [`apply`](Self::apply) would give `row` to `sums`.
    #[inline(always)]
    pub(super) fn add_weights(&self, row: Row<&[f32]>, sums: &mut [f32]) {
        let pairs = sums.iter_mut().zip(row.weights);
        if row.first.is_empty() {
            for (sum, &weight) in pairs {
                *sum += self.weight(weight, 0.0);
            }
            return;
        }
        for (((sum, &weight), &first), &second) in pairs.zip(row.first).zip(row.second) {
            *sum += self.weight(weight, self.momentum(first, second).push(&self.weight_push));
        }
    }

    /// Brings `row` up to date.
    #[inline(always)]
    pub(super) fn apply(&self, row: &mut Row<&mut [f32]>) {
        let Row { weights, first, second, average } = row;
        if first.is_empty() {
            for (average, &weight) in average.iter_mut().zip(weights.iter()) {
                *average = self.average(*average, weight, 0.0);
            }
            for weight in weights.iter_mut() {
                *weight = self.weight(*weight, 0.0);
            }
            return;
        }

        // Two loops, so that neither has a branch. Both need the division, which is most of the work.
        let values = weights.iter_mut().zip(first.iter_mut().zip(second.iter_mut()));
        if average.is_empty() {
            for (weight, (first, second)) in values {
                let momentum = self.momentum(*first, *second);
                *weight = self.weight(*weight, momentum.push(&self.weight_push));
                self.decay_moments(first, second);
            }
            return;
        }
        for ((weight, (first, second)), average) in values.zip(average.iter_mut()) {
            let momentum = self.momentum(*first, *second);
            *average = self.average(*average, *weight, momentum.push(&self.average_push));
            *weight = self.weight(*weight, momentum.push(&self.weight_push));
            self.decay_moments(first, second);
        }
    }

    #[inline(always)]
    fn decay_moments(&self, first: &mut f32, second: &mut f32) {
        *first = flush_to_zero(*first * self.first_kept);
        *second = flush_to_zero(*second * self.second_kept);
    }
}
