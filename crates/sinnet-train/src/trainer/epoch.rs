//! The results of an epoch that has just ended.

use std::collections::BTreeMap;

use sinnet::{Error, Result};

use super::progress::Progress;
use super::session::Session;
use crate::task::{DevScore, Epoch, Example};

/// A floor under an epoch's time, so that its speed is finite.
const MIN_SECONDS: f64 = 1e-9;

/// Judges the weights that the model has now. The epoch is neither saved nor chosen yet.
pub(super) fn assess(session: &Session, progress: &Progress, workers: usize) -> Result<Epoch> {
    let mut words: usize = session.learnt().iter().map(Example::size).sum();
    let mut step = None;
    if session.counts_steps() {
        words = progress.words;
        step = Some(session.steps_taken());
    }
    let mut epoch = Epoch {
        epoch: progress.epoch(),
        step,
        loss: progress.mean_loss(),
        losses: progress.mean_named_losses(),
        score: None,
        other_scores: BTreeMap::new(),
        words_per_second: words as f64 / progress.seconds.max(MIN_SECONDS),
        seconds: progress.seconds,
        saved: false,
        chosen: false,
        refit: progress.refit.is_some(),
        diverged: session.has_diverged()?,
        workers,
    };
    // In a refit, the development examples are no longer unseen.
    if !epoch.refit && !session.data.dev().is_empty() {
        add_scores(&mut epoch, session)?;
    }
    Ok(epoch)
}

fn add_scores(epoch: &mut Epoch, session: &Session) -> Result<()> {
    let task = session.task();
    let dev: Vec<&Example> = session.data.dev().iter().collect();
    let scores = task.evaluate_epoch(&dev)?.with_main(task.main_score())?;
    let main = DevScore { name: task.main_score().name().into(), value: scores.main() };
    if !main.value.is_finite() {
        let expected = format!("the main score {:?} to be a finite number", main.name);
        return Err(Error::mismatch(expected, main.value));
    }
    for (name, value) in scores.iter() {
        // JSON has no NaN or infinity.
        if name != main.name && value.is_finite() {
            epoch.other_scores.insert(name.to_owned(), value);
        }
    }
    epoch.score = Some(main);
    let checked = session.settings.stopping.check_has_merit(epoch);
    checked.map_err(|error| session.config.locate("training.best_by", error))
}
