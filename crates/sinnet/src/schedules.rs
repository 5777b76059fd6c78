//! Numbers that change as training goes on: learning rates, batch sizes and the like.
//!
//! ```
//! use sinnet::Optimizer;
//! use sinnet::schedules::warmup_linear;
//!
//! let mut adam = Optimizer::adam(warmup_linear(0.01, 10.0, 1000.0));
//! (0..5).for_each(|_| adam.step_schedules());
//! assert_eq!(adam.learn_rate(), 0.005);
//! ```

use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

type Formula = dyn Fn(u64, &[f64]) -> f64 + Send + Sync;

/// A function of the step, counted from 0, and of the scores of all evaluations so far.
///
/// It holds no state, so a run resumes from those two alone. A number converts to a constant one.
#[derive(Clone)]
pub struct Schedule(Arc<Formula>);

impl Schedule {
    /// Wraps a function of your own.
    pub fn new(formula: impl Fn(u64, &[f64]) -> f64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(formula))
    }

    /// The values of a list in turn, and then its last one for ever.
    pub fn from_list(values: Vec<f64>) -> Result<Self> {
        let last =
            *values.last().ok_or_else(|| Error::invalid("a schedule needs at least one value"))?;
        Ok(Self::new(move |step, _| values.get(step as usize).copied().unwrap_or(last)))
    }

    /// The value at `step`, after evaluations that gave `scores`.
    pub fn at(&self, step: u64, scores: &[f64]) -> f64 {
        (self.0)(step, scores)
    }

    /// The value as the size of a batch: rounded down, and at least 1.
    pub fn batch_size(&self, step: u64, scores: &[f64]) -> Result<usize> {
        match self.at(step, scores) {
            size if size >= 1.0 => Ok(size as usize),
            size => Err(Error::mismatch("a batch size of 1 or more", size)),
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
/// To batch several lists alike, as Thinc's `multibatch` does, batch their pairs or their indices.
///
/// ```
/// use sinnet::schedules::{compounding, minibatch};
///
/// let batches = minibatch(&[1, 2, 3, 4, 5, 6], compounding(1.0, 8.0, 2.0))?;
/// assert_eq!(batches, [&[1][..], &[2, 3], &[4, 5, 6]]);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub fn minibatch<T>(mut items: &[T], sizes: impl Into<Schedule>) -> Result<Vec<&[T]>> {
    let (sizes, mut batches) = (sizes.into(), Vec::new());
    while !items.is_empty() {
        let batch;
        (batch, items) =
            items.split_at(sizes.batch_size(batches.len() as u64, &[])?.min(items.len()));
        batches.push(batch);
    }
    Ok(batches)
}

/// Always `rate`.
pub fn constant(rate: f64) -> Schedule {
    Schedule::new(move |_, _| rate)
}

/// `rate` for some steps, and then `schedule` from its own step 0.
pub fn constant_then(rate: f64, steps: u64, schedule: Schedule) -> Schedule {
    Schedule::new(move |step, scores| {
        step.checked_sub(steps).map_or(rate, |later| schedule.at(later, scores))
    })
}

/// `base_rate / (1 + decay * (step + start))`.
pub fn decaying(base_rate: f64, decay: f64, start: f64) -> Schedule {
    Schedule::new(move |step, _| base_rate / (1.0 + decay * (step as f64 + start)))
}

/// `start * compound ^ step`, until it reaches `stop`.
pub fn compounding(start: f64, stop: f64, compound: f64) -> Schedule {
    Schedule::new(move |step, _| {
        let value = if start == 0.0 { 0.0 } else { start * compound.powf(step as f64) };
        if start > stop { value.max(stop) } else { value.min(stop) }
    })
}

/// Rises from `max_rate / ratio` to `max_rate` over the share `cut_frac` of `num_steps`, and falls
/// back over the rest. `start` steps count as taken. As in Thinc, it goes on falling, below zero.
pub fn slanted_triangular(
    max_rate: f64,
    num_steps: u64,
    cut_frac: f64,
    ratio: f64,
    start: f64,
) -> Schedule {
    let cut = (num_steps as f64 * cut_frac).trunc();
    Schedule::new(move |step, _| {
        let t = start + step as f64 + 1.0;
        let height =
            if t < cut { t / cut } else { 1.0 - (t - cut) / (cut * (1.0 / cut_frac - 1.0)) };
        max_rate * (1.0 + height * (ratio - 1.0)) / ratio
    })
}

/// Rises from 0 to `rate` over `warmup_steps`, and falls to 0 at `total_steps`.
pub fn warmup_linear(rate: f64, warmup_steps: f64, total_steps: f64) -> Schedule {
    Schedule::new(move |step, _| {
        let step = step as f64;
        let (part, whole) = match step < warmup_steps {
            true => (step, warmup_steps),
            false => ((total_steps - step).max(0.0), total_steps - warmup_steps),
        };
        rate * part / whole.max(1.0)
    })
}

/// Goes from `min` to `max` in `period` steps, back in as many, and so on.
pub fn cyclic_triangular(min: f64, max: f64, period: f64) -> Schedule {
    Schedule::new(move |step, _| {
        let phase = ((step as f64 + 1.0) / period).rem_euclid(2.0);
        min + (max - min) * (1.0 - (phase - 1.0).abs())
    })
}

/// `schedule`, multiplied by `scale` once more whenever `max_patience` scores in a row fail to beat
/// the best one. Higher scores are better. See [`Optimizer::record_score`](crate::Optimizer::record_score).
pub fn plateau(max_patience: usize, scale: f64, schedule: Schedule) -> Schedule {
    Schedule::new(move |step, scores| {
        let (mut best, mut waited, mut factor) = (None, 0, 1.0);
        for &score in scores {
            if best.is_none_or(|best| score > best) {
                (best, waited) = (Some(score), 0);
            } else if waited + 1 >= max_patience {
                (factor, waited) = (factor * scale, 0);
            } else {
                waited += 1;
            }
        }
        factor * schedule.at(step, scores)
    })
}
