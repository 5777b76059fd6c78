//! Which epoch is the best, and when to stop looking for a better one.

use sinnet::{Error, Result};

use super::events::{Ending, Epoch};

/// The settings of `[training]` that compare epochs.
#[derive(Default)]
pub(super) struct Stopping {
    pub(super) max_epochs: usize,
    /// Zero stands for no early stopping.
    pub(super) patience: usize,
    /// The share by which an epoch must beat the best one to start the `patience` anew.
    pub(super) min_gain: f64,
    /// The score that compares epochs, if it is not the task's main one.
    pub(super) best_by: Option<String>,
}

impl Stopping {
    /// How good an epoch is: higher is better. `None` if it was not scored.
    pub(super) fn merit(&self, epoch: &Epoch) -> Option<f64> {
        let main = epoch.score.as_ref()?;
        let Some(name) = &self.best_by else { return Some(main.value()) };
        let value =
            if name == main.name() { main.value() } else { *epoch.other_scores.get(name)? };
        Some(if name.ends_with("loss") { -value } else { value })
    }

    /// Fails if an epoch has scores, but not the one that is to compare it.
    pub(super) fn check_has_merit(&self, epoch: &Epoch) -> Result<()> {
        if let (Some(main), Some(name), None) = (&epoch.score, &self.best_by, self.merit(epoch)) {
            let others = epoch.other_scores.keys().map(String::as_str);
            return Err(Error::unknown("score", name, others.chain([main.name()])));
        }
        Ok(())
    }

    /// Why a run goes no further after these epochs, if so.
    pub(super) fn ending(&self, epochs: &[Epoch]) -> Option<Ending> {
        if epochs.len() >= self.max_epochs {
            Some(Ending::Complete)
        } else if self.patience > 0 && self.epochs_without_gain(epochs) >= self.patience {
            Some(Ending::StoppedEarly)
        } else {
            None
        }
    }

    /// Counts from the highest score and not from the saved epoch, so that a run that is still
    /// recovering from an unstable start goes on.
    fn epochs_without_gain(&self, epochs: &[Epoch]) -> usize {
        let mut highest: Option<f64> = None;
        let mut count = 0;
        for merit in epochs.iter().filter_map(|epoch| self.merit(epoch)) {
            if highest.is_none_or(|highest| merit > highest + self.min_gain * highest.abs()) {
                highest = Some(merit);
                count = 0;
            } else {
                count += 1;
            }
        }
        count
    }
}
