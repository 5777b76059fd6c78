//! Applying a [`Drift`] to the values of one row.

use super::history::{Drift, TERMS};
use super::records::{Part, Row};
use crate::cpu::simd::MAX_LANES;
use crate::reference::step::flush_to_zero;

/// This fraction of any finite moment is flushed to zero. Yet an infinite moment stays so, as in dense
/// steps, where a factor of zero would make it NaN.
const MIN_MOMENT_KEPT: f64 = 1e-100;

/// A [`Drift`] in `f32`.
///
/// It has the fractions that the weight and the average lose, and not those that they keep. Those are
/// so close to 1 that their rounding would add up over a long run.
pub(super) struct CatchUp {
    eps: f32,
    /// These two are in `f64`, since a fraction too small for `f32` can leave much of a huge moment.
    first_kept: f64,
    second_kept: f64,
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

#[inline(always)]
fn decayed(moment: f32, kept: f64) -> f32 {
    narrow(f64::from(moment) * kept)
}

/// Sets each output to `function` of the inputs at its position.
///
/// It takes groups of a fixed size, since the compiler's own loop leaves much of a short row unvectorized.
#[inline(always)]
fn map_values<const N: usize>(
    inputs: [&[f32]; N],
    outputs: &mut [f32],
    function: impl Fn([f32; N]) -> f32,
) {
    let (groups, rest) = outputs.as_chunks_mut::<MAX_LANES>();
    let mut start = 0;
    for group in groups {
        let mut input_groups = [[0.0; MAX_LANES]; N];
        for (input_group, input) in input_groups.iter_mut().zip(inputs) {
            input_group.copy_from_slice(&input[start..start + MAX_LANES]);
        }
        for (lane, output) in group.iter_mut().enumerate() {
            *output = function(std::array::from_fn(|input| input_groups[input][lane]));
        }
        start += MAX_LANES;
    }
    for (position, output) in (start..).zip(rest) {
        *output = function(std::array::from_fn(|input| inputs[input][position]));
    }
}

impl CatchUp {
    #[inline(always)]
    pub(super) fn new(drift: &Drift, eps: f32) -> Self {
        Self {
            eps,
            first_kept: drift.first_kept.max(MIN_MOMENT_KEPT),
            second_kept: (drift.root_kept * drift.root_kept).max(MIN_MOMENT_KEPT),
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

    /// Writes the bits that [`apply`](Self::apply) would give one part of `row` to `values`.
    #[inline(always)]
    pub(super) fn read(&self, row: Row<&[f32]>, part: Part, values: &mut [f32]) {
        let Row { weights, first, second, average } = row;
        match part {
            Part::FirstMoment => map_values([first], values, |[m]| decayed(m, self.first_kept)),
            Part::SecondMoment => map_values([second], values, |[v]| decayed(v, self.second_kept)),
            Part::Weights if first.is_empty() => {
                map_values([weights], values, |[weight]| self.weight(weight, 0.0));
            }
            Part::Weights => map_values(
                [weights, first, second],
                values,
                #[inline(always)]
                |[weight, first, second]| {
                    self.weight(weight, self.momentum(first, second).push(&self.weight_push))
                },
            ),
            Part::Average if first.is_empty() => {
                map_values([average, weights], values, |[average, weight]| {
                    self.average(average, weight, 0.0)
                });
            }
            Part::Average => map_values(
                [average, weights, first, second],
                values,
                #[inline(always)]
                |[average, weight, first, second]| {
                    let push = self.momentum(first, second).push(&self.average_push);
                    self.average(average, weight, push)
                },
            ),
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
        *first = decayed(*first, self.first_kept);
        *second = decayed(*second, self.second_kept);
    }
}
