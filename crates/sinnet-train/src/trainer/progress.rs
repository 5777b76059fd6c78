//! How far a run has come, and whether it is over.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::events::Ending;
use super::session::Step;
use super::stopping::Stopping;
use crate::task::Epoch;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The epochs that learn from the training examples alone.
    pub(super) epochs: Vec<Epoch>,
    /// Once the run has started over on all examples, the epochs since then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) refit: Option<Vec<Epoch>>,
    /// How many batches of the unfinished epoch are done. The fields below are sums over them.
    pub(super) batches: usize,
    /// Each batch's loss counts by its weight.
    loss: f64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    named_losses: BTreeMap<String, f64>,
    /// Where a checkpoint lacks it, each batch had a weight of 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    weight: Option<f64>,
    pub(super) seconds: f64,
    #[serde(default)]
    pub(super) words: usize,
}

impl Progress {
    /// Every finished epoch, in order.
    pub(super) fn all_epochs(&self) -> impl DoubleEndedIterator<Item = &Epoch> {
        self.epochs.iter().chain(self.refit.iter().flatten())
    }

    /// The number of the unfinished epoch. A refit counts from 1 again.
    pub(super) fn epoch(&self) -> usize {
        self.refit.as_ref().unwrap_or(&self.epochs).len() + 1
    }

    /// The epoch whose weights were saved last.
    pub(super) fn saved(&self) -> Option<&Epoch> {
        self.all_epochs().rfind(|epoch| epoch.saved)
    }

    /// The epoch that did best on the development examples.
    pub(super) fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().rfind(|epoch| epoch.saved || epoch.chosen)
    }

    /// Whether a refit has had as many epochs as the best one took.
    pub(super) fn has_refitted(&self) -> bool {
        let Some(refit) = &self.refit else { return false };
        self.best().is_none_or(|best| refit.len() >= best.epoch)
    }

    /// Why the run goes no further, if so.
    pub(super) fn ending(&self, stopping: &Stopping) -> Option<Ending> {
        let awaits_refit = self.best().is_some_and(|best| best.chosen) && !self.has_refitted();
        if awaits_refit { None } else { stopping.ending(&self.epochs) }
    }

    pub(super) fn record_batch(&mut self, step: Step, words: usize, duration: Duration) {
        self.words += words;
        self.weight = Some(self.weight() + step.weight);
        self.batches += 1;
        self.loss += step.weight * step.loss;
        for (name, value) in step.named_losses {
            *self.named_losses.entry(name).or_default() += step.weight * value;
        }
        self.seconds += duration.as_secs_f64();
    }

    fn weight(&self) -> f64 {
        self.weight.unwrap_or(self.batches as f64)
    }

    /// The mean of the total loss over the unfinished epoch.
    pub(super) fn mean_loss(&self) -> f64 {
        self.loss / self.weight().max(1.0)
    }

    /// The same for each loss that has a name.
    pub(super) fn mean_named_losses(&self) -> BTreeMap<String, f64> {
        let mut losses = self.named_losses.clone();
        for loss in losses.values_mut() {
            *loss /= self.weight().max(1.0);
        }
        losses
    }

    /// Drops the batches of an unfinished epoch, which a run has if it resumed with lower limits.
    pub(super) fn begin_refit(&mut self) {
        let epochs = std::mem::take(&mut self.epochs);
        *self = Self { epochs, refit: Some(Vec::new()), ..Self::default() };
    }

    /// Closes the present epoch.
    pub(super) fn record_epoch(&mut self, result: Epoch) {
        let Self { mut epochs, mut refit, .. } = std::mem::take(self);
        refit.as_mut().unwrap_or(&mut epochs).push(result);
        *self = Self { epochs, refit, ..Self::default() };
    }
}
