//! How far a run has come, and whether it is over.

use serde::{Deserialize, Serialize};

use super::{Ending, Epoch};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) epochs: Vec<Epoch>,
    /// The batches of the next epoch that are done, with their sums.
    pub(super) batches: usize,
    pub(super) loss: f64,
    pub(super) seconds: f64,
}

impl Progress {
    /// The epoch whose weights were saved last.
    pub(super) fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().rfind(|epoch| epoch.saved)
    }

    /// Closes the present epoch.
    pub(super) fn record(&mut self, result: Epoch) {
        let mut epochs = std::mem::take(&mut self.epochs);
        epochs.push(result);
        *self = Self { epochs, ..Self::default() };
    }

    /// Why a run with these settings goes no further, if so.
    pub(super) fn ending(&self, max_epochs: usize, patience: usize) -> Option<Ending> {
        if self.epochs.len() >= max_epochs {
            Some(Ending::Complete)
        } else if patience > 0 && self.epochs_without_gain() >= patience {
            Some(Ending::StoppedEarly)
        } else {
            None
        }
    }

    /// Counts from the highest score and not from the saved epoch, so that a run that is still
    /// recovering from a wild start goes on.
    fn epochs_without_gain(&self) -> usize {
        let mut highest = f64::NEG_INFINITY;
        let mut count = 0;
        for epoch in &self.epochs {
            if epoch.score.value() > highest {
                highest = epoch.score.value();
                count = 0;
            } else {
                count += 1;
            }
        }
        count
    }
}
