//! What the steps that a row has missed would have done to it, in closed form.
//!
//! A step with a gradient of zero still changes a row:
//!
//! ```text
//! first   *= beta1
//! second  *= beta2
//! weight   = (1 - decay) * (weight - learn_rate * first / (sqrt(second) + eps))
//! average += average_rate * (weight - average)
//! ```
//!
//! Replaying those steps would cost as much as taking them. But all of this is linear in the row's
//! values, apart from the division. Let `s` be `sqrt(second)` after the row's last step, and let it have
//! shrunk by the fraction `d` since. Then
//!
//! ```text
//! 1 / ((1 - d) * s + eps)  =  1 / (s + eps)  *  1 / (1 - d * u),   where u = s / (s + eps).
//! ```
//!
//! `u` lies between 0 and 1, and `d` stays small for as long as the momentum lasts. So a short
//! polynomial in `u` gives the last factor to the precision of `f32`. Any run of missed steps then comes
//! to a few numbers, a [`Drift`], which are the same for all rows that have missed that run.

use std::sync::LazyLock;

use crate::backend::Step;

/// The number of coefficients of the polynomial in `u`.
pub(super) const TERMS: usize = 7;

/// How fast `sqrt(second)` may decay, as a power of `beta1`. Up to here, the polynomial's error is that
/// of `f32`. With a `beta1` of 0.9, it takes a `beta2` of 0.98 or more.
const MAX_DECAY_EXPONENT: f64 = 0.096;
/// Each step works on all drifts whose momentum lasts, and those would be too many.
const MAX_BETA1: f64 = 0.99;
/// A dense step flushes tiny moments to zero, which matters beside a smaller `eps`.
const MIN_EPS: f64 = 1e-12;
/// Momentum that has shrunk to this fraction moves a weight by less than rounding does.
const MIN_MOMENTUM: f64 = 1e-8;
/// How often the old drifts are brought up to date.
const STEPS_PER_FOLD: usize = 64;

/// The numbers of a step that matter to a row without a gradient.
#[derive(Clone, Copy, Debug)]
pub(super) struct IdleStep {
    beta1: f64,
    beta2: f64,
    learn_rate: f64,
    decay: f64,
    average_rate: f64,
}

impl IdleStep {
    /// The length of [`to_numbers`](Self::to_numbers).
    pub(super) const NUMBER_COUNT: usize = 5;

    /// `None` if the closed form does not hold for `rule`.
    pub(super) fn of(rule: &Step) -> Option<Self> {
        // An L2 penalty gives every row a gradient.
        if rule.l2 != 0.0 {
            return None;
        }
        // Plain descent is like Adam whose momentum is gone at once.
        let mut betas = [0.0, 1.0];
        if let Some(adam) = rule.adam {
            if adam.is_momentum_only || adam.eps < MIN_EPS {
                return None;
            }
            betas = [adam.beta1, adam.beta2];
        }
        let average_rate = rule.average_rate.unwrap_or(0.0);
        Self::from_numbers([betas[0], betas[1], rule.learn_rate, rule.decay, average_rate])
    }

    /// `None` if the closed form does not hold for such a step.
    ///
    /// The order of the numbers is part of the checkpoint's format. So are the limits: a stored step
    /// outside them is refused, so they may widen but never narrow.
    pub(super) fn from_numbers(numbers: [f64; Self::NUMBER_COUNT]) -> Option<Self> {
        // A dense step rounds them so, and high powers of the betas would show the difference.
        let [beta1, beta2, learn_rate, decay, average_rate] = numbers.map(|x| f64::from(x as f32));
        let fraction = 0.0..=1.0;
        let is_covered = (0.0..=f64::from(MAX_BETA1 as f32)).contains(&beta1)
            && fraction.contains(&beta2)
            && beta2.sqrt() >= beta1.powf(MAX_DECAY_EXPONENT)
            && learn_rate.is_finite()
            && fraction.contains(&decay)
            && fraction.contains(&average_rate);
        if is_covered { Some(Self { beta1, beta2, learn_rate, decay, average_rate }) } else { None }
    }

    pub(super) fn to_numbers(self) -> [f64; Self::NUMBER_COUNT] {
        [self.beta1, self.beta2, self.learn_rate, self.decay, self.average_rate]
    }

    /// What this step does to a row that has no momentum.
    fn drift(self) -> Drift {
        Drift {
            first_kept: self.beta1,
            root_kept: self.beta2.sqrt(),
            weight_kept: 1.0 - self.decay,
            average_kept: 1.0 - self.average_rate,
            weight_in_average: self.average_rate * (1.0 - self.decay),
            ..Drift::NONE
        }
    }
}

/// What a run of steps does to a row without a gradient. With `direction = first / (s + eps)`:
///
/// ```text
/// first        = first_kept * first
/// sqrt(second) = root_kept * s
/// weight       = weight_kept * weight - direction * weight_push(u)
/// average      = average_kept * average + weight_in_average * weight - direction * average_push(u)
/// ```
#[derive(Clone, Copy, Debug)]
pub(super) struct Drift {
    pub(super) first_kept: f64,
    pub(super) root_kept: f64,
    pub(super) weight_kept: f64,
    pub(super) average_kept: f64,
    pub(super) weight_in_average: f64,
    /// The coefficients of a polynomial, from the constant term up.
    pub(super) weight_push: [f64; TERMS],
    pub(super) average_push: [f64; TERMS],
}

impl Drift {
    /// The drift of no steps.
    const NONE: Self = Self {
        first_kept: 1.0,
        root_kept: 1.0,
        weight_kept: 1.0,
        average_kept: 1.0,
        weight_in_average: 0.0,
        weight_push: [0.0; TERMS],
        average_push: [0.0; TERMS],
    };

    fn has_momentum(&self) -> bool {
        self.first_kept > MIN_MOMENTUM * self.root_kept
    }

    /// Adds how far the momentum moves the weight in the next step, whose drift is `next`.
    #[inline(always)]
    fn add_push(&mut self, next: &Drift, learn_rate: f64, nodes: &[f64; TERMS + 1]) {
        let scale = learn_rate * self.first_kept * next.first_kept;
        let polynomial = reciprocal_polynomial(1.0 - self.root_kept * next.root_kept, nodes);
        for (push, coefficient) in self.weight_push.iter_mut().zip(polynomial) {
            *push += scale * coefficient;
        }
    }

    /// Appends the steps of `later`, in which momentum moves nothing.
    #[inline(always)]
    fn append(&mut self, later: &Drift) {
        for (average, weight) in self.average_push.iter_mut().zip(&mut self.weight_push) {
            *average = later.average_kept * *average + later.weight_in_average * *weight;
            *weight *= later.weight_kept;
        }
        self.weight_in_average = later.average_kept * self.weight_in_average
            + later.weight_in_average * self.weight_kept;
        self.average_kept *= later.average_kept;
        self.weight_kept *= later.weight_kept;
        self.first_kept *= later.first_kept;
        self.root_kept *= later.root_kept;
    }
}

/// The coefficients of the polynomial that is zero at the Chebyshev nodes between 0 and 1.
static NODE_POLYNOMIAL: LazyLock<[f64; TERMS + 1]> = LazyLock::new(|| {
    // Chebyshev's recurrence for T(2u - 1), whose coefficients are whole numbers and so exact.
    let mut previous = [0.0; TERMS + 1];
    let mut current = [0.0; TERMS + 1];
    previous[0] = 1.0;
    current[..2].copy_from_slice(&[-1.0, 2.0]);
    for _ in 1..TERMS {
        let next = std::array::from_fn(|power| {
            let times_u = if power > 0 { current[power - 1] } else { 0.0 };
            4.0 * times_u - 2.0 * current[power] - previous[power]
        });
        previous = current;
        current = next;
    }
    current
});

/// The polynomial in `u` that equals `1 / (1 - d * u)` where the polynomial `nodes` is zero.
///
/// That is `(1 - nodes(u) / nodes(1 / d)) / (1 - d * u)`, whose division leaves no remainder.
#[inline(always)]
fn reciprocal_polynomial(d: f64, nodes: &[f64; TERMS + 1]) -> [f64; TERMS] {
    // Both parts of `1 / nodes(1 / d)` are multiplied by a power of `d`, since that may be zero.
    let mut denominator = 0.0;
    for &coefficient in nodes {
        denominator = denominator * d + coefficient;
    }
    let mut numerator = 1.0;
    for _ in 0..TERMS {
        numerator *= d;
    }
    let error = numerator / denominator;

    let mut polynomial = [0.0; TERMS];
    polynomial[0] = 1.0 - error * nodes[0];
    for power in 1..TERMS {
        polynomial[power] = d * polynomial[power - 1] - error * nodes[power];
    }
    polynomial
}

/// The steps that a table has taken since all its rows were last up to date.
///
/// Only the recent drifts are updated at each step. Old ones have no momentum left, so they can take
/// many steps at once.
#[derive(Clone, Debug)]
pub(super) struct History {
    steps: Vec<IdleStep>,
    /// At each position, the drift of that step and all later ones.
    drifts: Vec<Drift>,
    /// The drifts before this position lack the steps of `unfolded`.
    old_count: usize,
    unfolded: Drift,
}

impl History {
    pub(super) fn new() -> Self {
        Self { steps: Vec::new(), drifts: Vec::new(), old_count: 0, unfolded: Drift::NONE }
    }

    pub(super) fn steps(&self) -> &[IdleStep] {
        &self.steps
    }

    pub(super) fn push(&mut self, step: IdleStep) {
        let next = step.drift();
        let nodes = *NODE_POLYNOMIAL;
        self.steps.push(step);
        self.drifts.push(Drift::NONE);
        for drift in &mut self.drifts[self.old_count..] {
            if drift.has_momentum() {
                drift.add_push(&next, step.learn_rate, &nodes);
            }
            drift.append(&next);
        }
        self.unfolded.append(&next);
        if self.steps.len().is_multiple_of(STEPS_PER_FOLD) {
            self.fold();
        }
    }

    /// Brings the old drifts up to date, and counts all without momentum as old from now on.
    fn fold(&mut self) {
        let (old, recent) = self.drifts.split_at_mut(self.old_count);
        for drift in old {
            drift.append(&self.unfolded);
        }
        self.unfolded = Drift::NONE;
        self.old_count += recent.iter().take_while(|drift| !drift.has_momentum()).count();
    }

    /// The drift of a row that has taken the first `steps_taken` steps. `None` if those are all.
    #[inline(always)]
    pub(super) fn drift_after(&self, steps_taken: u32) -> Option<Drift> {
        let position = steps_taken as usize;
        let mut drift = *self.drifts.get(position)?;
        if position < self.old_count {
            drift.append(&self.unfolded);
        }
        Some(drift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How far the closed form is from the steps one by one, as a fraction of the weight's whole move.
    fn error_of_push(step: IdleStep, step_count: usize) -> f64 {
        let mut history = History::new();
        for _ in 0..step_count {
            history.push(step);
        }
        let push = history.drift_after(0).unwrap().weight_push;
        let mut worst: f64 = 0.0;
        for percent in 0..=100 {
            let u = f64::from(percent) / 100.0;
            let mut exact = 0.0;
            for age in 1..=step_count as i32 {
                exact += step.beta1.powi(age) / (1.0 - u * (1.0 - step.beta2.sqrt().powi(age)));
            }
            let closed_form = push.iter().rev().fold(0.0, |sum, coefficient| sum * u + coefficient);
            worst = worst.max((closed_form - exact).abs() / exact);
        }
        worst
    }

    #[test]
    fn the_closed_form_is_exact_to_f32_at_the_limit_of_the_betas() {
        for beta1 in [0.1, 0.5, 0.8, 0.9, 0.95, MAX_BETA1] {
            let lowest_beta2 = beta1.powf(2.0 * MAX_DECAY_EXPONENT);
            let step = IdleStep::from_numbers([beta1, lowest_beta2 + 1e-6, 1.0, 0.0, 0.0]).unwrap();
            let error = error_of_push(step, 3000);
            assert!(error < 4.0 * f64::from(f32::EPSILON), "{error} for a beta1 of {beta1}");
            assert!(IdleStep::from_numbers([beta1, lowest_beta2 - 1e-4, 1.0, 0.0, 0.0]).is_none());
        }
    }
}
