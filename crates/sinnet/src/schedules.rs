//! Numbers that change as training goes on: learning rates, batch sizes and the like.
//!
//! ```
//! use sinnet::Optimizer;
//! use sinnet::schedules::warmup_linear;
//!
//! let mut adam = Optimizer::adam(warmup_linear(0.01, 10.0, 1000.0));
//! for _ in 0..5 {
//!     adam.step_schedules();
//! }
//! assert_eq!(adam.learn_rate(), 0.005);
//! ```

use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

/// From the step and the scores so far to the value.
type Formula = dyn Fn(u64, &[f64]) -> f64 + Send + Sync;

/// A function of the step, counted from 0, and of the scores of all evaluations so far.
///
/// A schedule holds no state, so a checkpoint needs only the step and the scores. An `f64` converts
/// into a constant schedule.
#[derive(Clone)]
pub struct Schedule(Arc<Formula>);

impl Schedule {
    /// A schedule that computes `formula(step, scores)`.
    pub fn new(formula: impl Fn(u64, &[f64]) -> f64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(formula))
    }

    /// The values of a list in turn, and then its last one for ever.
    pub fn from_list(values: Vec<f64>) -> Result<Self> {
        let Some(&last) = values.last() else {
            return Err(Error::invalid("a schedule needs at least one value"));
        };
        Ok(Self::new(move |step, _| values.get(step as usize).copied().unwrap_or(last)))
    }

    /// The value at `step`, after evaluations that gave `scores`.
    pub fn at(&self, step: u64, scores: &[f64]) -> f64 {
        (self.0)(step, scores)
    }

    /// The value as the size of a batch: rounded down, and at least 1.
    pub fn batch_size(&self, step: u64, scores: &[f64]) -> Result<usize> {
        let size = self.at(step, scores);
        if size >= 1.0 {
            Ok(size as usize)
        } else {
            Err(Error::mismatch("a batch size of 1 or more", size))
        }
    }
}

impl From<f64> for Schedule {
    fn from(value: f64) -> Self {
        constant(value)
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schedule({}, ...)", self.at(0, &[]))
    }
}

/// Cuts `items` into batches whose sizes follow a schedule. The last may be smaller.
///
/// To cut several lists at the same places, as Thinc's `multibatch` does, zip them first or batch
/// their indices.
///
/// ```
/// use sinnet::schedules::{compounding, minibatch};
///
/// let batches = minibatch(&[1, 2, 3, 4, 5, 6], compounding(1.0, 8.0, 2.0))?;
/// assert_eq!(batches, [&[1][..], &[2, 3], &[4, 5, 6]]);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub fn minibatch<T>(mut items: &[T], sizes: impl Into<Schedule>) -> Result<Vec<&[T]>> {
    let sizes = sizes.into();
    let mut batches = Vec::new();
    while !items.is_empty() {
        let step = batches.len() as u64;
        let size = sizes.batch_size(step, &[])?.min(items.len());
        let (batch, rest) = items.split_at(size);
        batches.push(batch);
        items = rest;
    }
    Ok(batches)
}

/// Always `rate`.
pub fn constant(rate: f64) -> Schedule {
    Schedule::new(move |_, _| rate)
}

/// `rate` for the first `steps` steps, and then `schedule`, which starts at its step 0.
pub fn constant_then(rate: f64, steps: u64, schedule: Schedule) -> Schedule {
    Schedule::new(
        move |step, scores| {
            if step < steps { rate } else { schedule.at(step - steps, scores) }
        },
    )
}

/// `base_rate / (1 + decay * (step + start))`.
pub fn decaying(base_rate: f64, decay: f64, start: f64) -> Schedule {
    Schedule::new(move |step, _| base_rate / (1.0 + decay * (step as f64 + start)))
}

/// `start * compound ^ step`, until it reaches `stop`.
pub fn compounding(start: f64, stop: f64, compound: f64) -> Schedule {
    Schedule::new(move |step, _| {
        // The power may overflow, and zero times infinity is NaN.
        let value = if start == 0.0 { 0.0 } else { start * compound.powf(step as f64) };
        if start > stop { value.max(stop) } else { value.min(stop) }
    })
}

/// Rises from `max_rate / ratio` to `max_rate` over the first `cut_frac * num_steps` steps, and falls
/// back over the rest. It begins as if `start` steps had been taken. As in Thinc, it goes on falling
/// after `num_steps`, even below zero.
pub fn slanted_triangular(
    max_rate: f64,
    num_steps: u64,
    cut_frac: f64,
    ratio: f64,
    start: f64,
) -> Schedule {
    let rising_steps = (num_steps as f64 * cut_frac).trunc();
    let falling_steps = rising_steps * (1.0 / cut_frac - 1.0);
    Schedule::new(move |step, _| {
        let t = start + step as f64 + 1.0;
        // The height is 0 at the start and the end, and 1 at the peak.
        let height = if t < rising_steps {
            t / rising_steps
        } else {
            1.0 - (t - rising_steps) / falling_steps
        };
        max_rate * (1.0 + height * (ratio - 1.0)) / ratio
    })
}

/// Rises from 0 to `rate` over `warmup_steps`, and falls to 0 at `total_steps`.
pub fn warmup_linear(rate: f64, warmup_steps: f64, total_steps: f64) -> Schedule {
    Schedule::new(move |step, _| {
        let step = step as f64;
        if step < warmup_steps {
            return rate * step / warmup_steps.max(1.0);
        }
        let steps_left = (total_steps - step).max(0.0);
        let decay_steps = total_steps - warmup_steps;
        rate * steps_left / decay_steps.max(1.0)
    })
}

/// Goes from `min` to `max` in `period` steps, back in as many, and so on.
pub fn cyclic_triangular(min: f64, max: f64, period: f64) -> Schedule {
    Schedule::new(move |step, _| {
        // The phase goes from 0 to 2 in each cycle, with the peak at 1.
        let phase = ((step as f64 + 1.0) / period).rem_euclid(2.0);
        min + (max - min) * (1.0 - (phase - 1.0).abs())
    })
}

/// Scales `schedule` when the scores stop improving.
///
/// Each time that `max_patience` scores in a row fail to beat the best so far, all later values are
/// multiplied by another factor of `scale`. Higher scores are better. See
/// [`Optimizer::record_score`](crate::Optimizer::record_score).
pub fn plateau(max_patience: usize, scale: f64, schedule: Schedule) -> Schedule {
    Schedule::new(move |step, scores| {
        let mut factor = 1.0;
        let mut best = None;
        let mut failures_in_a_row = 0;
        for &score in scores {
            if best.is_none_or(|best| score > best) {
                best = Some(score);
                failures_in_a_row = 0;
                continue;
            }
            failures_in_a_row += 1;
            if failures_in_a_row >= max_patience {
                factor *= scale;
                failures_in_a_row = 0;
            }
        }
        factor * schedule.at(step, scores)
    })
}
