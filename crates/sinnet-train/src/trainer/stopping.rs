//! Which epoch is the best, and when to stop looking for a better one.

use sinnet::{Error, Result};

use super::events::Ending;
use crate::task::Epoch;

/// The settings of `[training]` that compare epochs. Its counts are of epochs or, in a run by
/// steps, of steps.
#[derive(Default)]
pub(super) struct Stopping {
    /// Where the run ends at the latest.
    pub(super) limit: u64,
    /// Zero stands for no early stopping.
    pub(super) patience: u64,
    /// By how much an epoch must beat the best one to start the `patience` anew, as a share of the
    /// first epoch's score.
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
        if epochs.last().is_some_and(|last| last.position() >= self.limit) {
            Some(Ending::Complete)
        } else if self.patience > 0 && self.time_without_gain(epochs) >= self.patience {
            Some(Ending::StoppedEarly)
        } else {
            None
        }
    }

    /// Counts from the highest score and not from the saved epoch, so that a run that is still
    /// recovering from an unstable start goes on.
    fn time_without_gain(&self, epochs: &[Epoch]) -> u64 {
        let mut merits =
            epochs.iter().filter_map(|epoch| Some((self.merit(epoch)?, epoch.position())));
        let Some((mut highest, mut last_gain)) = merits.next() else { return 0 };
        // A share of the best so far would let a loss that sinks towards 0 go on gaining for ever.
        let min_gain = self.min_gain * highest.abs();
        let mut now = last_gain;
        for (merit, position) in merits {
            if merit > highest + min_gain {
                highest = merit;
                last_gain = position;
            }
            now = position;
        }
        now - last_gain
    }
}

#[test]
fn a_loss_that_sinks_towards_zero_stops_gaining() {
    let epoch = |number: usize| {
        let line = serde_json::json!({
            "epoch": number, "loss": 0.0, "dev_accuracy": 1.0, "words_per_second": 1.0,
            "seconds": 1.0, "saved": false, "other_scores": {"log_loss": 1.0 / number as f64},
        });
        serde_json::from_value::<Epoch>(line).unwrap()
    };
    let epochs: Vec<Epoch> = (1..=7).map(epoch).collect();
    let best_by = Some("log_loss".into());
    let stopping = Stopping { limit: 99, patience: 1, min_gain: 0.03, best_by };
    assert_eq!(stopping.ending(&epochs[..6]), None);
    assert_eq!(stopping.ending(&epochs), Some(Ending::StoppedEarly));
}
