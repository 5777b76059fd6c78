//! How far a run has come, and whether it is over.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::events::{Ending, Epoch};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) epochs: Vec<Epoch>,
    /// How many batches of the unfinished epoch are done. The fields below are sums over them.
    pub(super) batches: usize,
    pub(super) loss: f64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) named_losses: BTreeMap<String, f64>,
    pub(super) seconds: f64,
}

impl Progress {
    /// The epoch whose weights were saved last.
    pub(super) fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().rfind(|epoch| epoch.saved)
    }

    pub(super) fn record_batch(
        &mut self,
        loss: f64,
        named_losses: BTreeMap<String, f64>,
        duration: Duration,
    ) {
        self.batches += 1;
        self.loss += loss;
        for (name, value) in named_losses {
            *self.named_losses.entry(name).or_default() += value;
        }
        self.seconds += duration.as_secs_f64();
    }

    /// Closes the present epoch.
    pub(super) fn record_epoch(&mut self, result: Epoch) {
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
    /// recovering from an unstable start goes on.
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
