//! The time that a comparison may take, and telling the caller how far it is.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use sinnet_base::Result;

/// How far a comparison is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What it is working through, in the plural: `trials`, `edge cases`, `inner values` and so on.
    pub stage: &'static str,
    /// How many of those are done.
    pub done: usize,
    /// How many there are. A stage may end sooner.
    pub total: usize,
}

/// A function that a comparison calls between its runs. An error ends the comparison.
#[derive(Clone)]
pub struct OnProgress(Arc<dyn Fn(Progress) -> Result<()> + Send + Sync>);

impl OnProgress {
    /// Wraps `function`.
    pub fn new(function: impl Fn(Progress) -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(function))
    }

    pub(super) fn call(&self, progress: Progress) -> Result<()> {
        (self.0)(progress)
    }
}

impl fmt::Debug for OnProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnProgress")
    }
}

/// Says whether there is time for another trial. A run cannot be stopped, so it goes by the pace so far.
pub(super) struct Clock {
    start: Instant,
    max_seconds: f64,
    /// The estimated work of the trials so far.
    work_done: f64,
}

impl Clock {
    pub(super) fn start(max_seconds: f64) -> Self {
        Self { start: Instant::now(), max_seconds, work_done: 0.0 }
    }

    pub(super) fn note_trial(&mut self, work: usize) {
        self.work_done += work as f64;
    }

    /// Whether a trial of this much `work` would end within the first `share` of the time, from 0 to 1.
    pub(super) fn has_time_for(&self, work: usize, share: f64) -> bool {
        let elapsed = self.start.elapsed().as_secs_f64();
        let expected =
            if self.work_done > 0.0 { elapsed * work as f64 / self.work_done } else { 0.0 };
        elapsed + expected <= share * self.max_seconds
    }
}
