//! From an optimizer's settings to the numbers that the update kernel needs.

use std::ops::Range;

use sinnet_ops::backend::{Adam, Step};

use super::Optimizer;
use crate::schedules::Schedule;
use crate::{Error, ParamKey, Result};

/// The limit that the decay of the weights' moving average approaches, as in Thinc.
const MAX_AVERAGE_DECAY: f64 = 0.9999;

/// The values of an optimizer's schedules at one step.
struct Settings {
    eps: f64,
    beta1: f64,
    beta2: f64,
    learn_rate: f64,
    l2: f64,
    grad_clip: f64,
}

/// How much of an average is still the zero that it started from. It is 0 once that is lost in rounding.
pub(super) fn share_of_zero(steps: u64) -> f64 {
    let mut share = 1.0;
    for t in 1..=steps {
        share *= 1.0 - Step::average_rate(t, MAX_AVERAGE_DECAY);
        if share < f64::from(f32::EPSILON) {
            return 0.0;
        }
    }
    share
}

impl Optimizer {
    /// Fails if a setting is out of its range at the present step.
    pub(crate) fn check_settings(&self) -> Result<()> {
        self.settings()?;
        Ok(())
    }

    /// The rule for the next update of the tensor `key`.
    pub(super) fn next_rule(&self, key: &ParamKey, rate_scale: f64) -> Result<Step> {
        // The number of that update, counting from 1.
        let t = self.memory.get(key).map_or(0, |memory| memory.steps) + 1;
        let Settings { eps, beta1, beta2, learn_rate, l2, grad_clip } = self.settings()?;
        let learn_rate = rate_scale * learn_rate;

        // Thinc's RAdam counts from 2.
        let age = if self.is_rectified { (t + 1) as f64 } else { t as f64 };
        let rectifier = if self.is_rectified { rectification(beta2, age) } else { Some(1.0) };

        let mut adam = None;
        let mut bias_correction = 1.0;
        if beta2 > 0.0 || self.is_rectified {
            adam = Some(Adam { beta1, beta2, eps, is_momentum_only: rectifier.is_none() });
            let second_moment_correction = match rectifier {
                Some(rectifier) => rectifier * (1.0 - beta2.powf(age)).sqrt(),
                None => 1.0,
            };
            bias_correction = second_moment_correction / (1.0 - beta1.powf(age));
        }

        let weight_decay = if self.l2_is_weight_decay { l2 } else { 0.0 };
        let gradient_penalty = if self.l2_is_weight_decay { 0.0 } else { l2 };
        let average_rate =
            if self.use_averages { Some(Step::average_rate(t, MAX_AVERAGE_DECAY)) } else { None };
        Ok(Step {
            l2: gradient_penalty,
            clip: grad_clip,
            adam,
            learn_rate: learn_rate * bias_correction,
            decay: learn_rate * weight_decay,
            average_rate,
        })
    }

    fn settings(&self) -> Result<Settings> {
        let positive = |name, schedule| {
            self.value_in_range(name, schedule, f64::MIN_POSITIVE..f64::INFINITY, "above 0")
        };
        let non_negative =
            |name, schedule| self.value_in_range(name, schedule, 0.0..f64::INFINITY, "0 or more");
        let fraction =
            |name, schedule| self.value_in_range(name, schedule, 0.0..1.0, "from 0 to below 1");
        Ok(Settings {
            eps: positive("eps", &self.eps)?,
            beta1: fraction("beta1", &self.beta1)?,
            beta2: fraction("beta2", &self.beta2)?,
            learn_rate: non_negative("learn_rate", &self.learn_rate)?,
            l2: non_negative("L2", &self.l2)?,
            grad_clip: non_negative("grad_clip", &self.grad_clip)?,
        })
    }

    /// The present value of the setting `name`. `expected` is `range` in words, for the error.
    fn value_in_range(
        &self,
        name: &str,
        schedule: &Schedule,
        range: Range<f64>,
        expected: &str,
    ) -> Result<f64> {
        let value = schedule.at(self.step, &self.scores);
        if !range.contains(&value) {
            return Err(Error::mismatch(format!("{name} to be {expected}"), value));
        }
        Ok(value)
    }
}

/// RAdam's factor on the learning rate at step `t`. It is `None` in the first steps, while the second
/// moment averages too few gradients to be used.
fn rectification(beta2: f64, t: f64) -> Option<f64> {
    // The length of the simple moving average that the second moment amounts to, and its limit.
    let max_length = 2.0 / (1.0 - beta2) - 1.0;
    let length = max_length - 2.0 * t * beta2.powf(t) / (1.0 - beta2.powf(t));
    let term = |length: f64| (length - 4.0) * (length - 2.0) / length;
    if length >= 5.0 { Some((term(length) / term(max_length)).sqrt()) } else { None }
}
