//! The first worker's part of a run: evaluating, and keeping the model folder.

use std::io::BufReader;
use std::path::Path;

use sinnet::bindings::check_windows_are_padded;
use sinnet::{Error, Result};

use super::divergence::DivergenceTest;
use super::progress::Progress;
use super::session::Session;
use super::start::{self, Request, Start};
use super::{DevScore, Epoch, checkpoint, curves};
use crate::Scores;
use crate::folder::{
    self, CHECKPOINT, CONFIG, CURVES, META, METRICS, MODEL, Save, Writer, check_weights,
};

pub(super) struct Output {
    writer: Writer,
    divergence: DivergenceTest,
    launchers: Vec<u32>,
    /// The best epoch, if its `model.bin` is missing or damaged. The next epoch is then saved
    /// whatever its score.
    pub(super) lost_epoch: Option<usize>,
}

impl Output {
    /// Claims a folder. To resume, it loads the checkpoint into `session` and `progress`.
    pub(super) fn open(
        folder: &Path,
        request: &Request,
        session: &mut Session,
        progress: &mut Progress,
    ) -> Result<Self> {
        let mut writer = Writer::open(folder)?;
        let start = start::decide(request, &mut writer)?;
        // A stored run goes on as it began.
        if start == Start::Anew {
            check_windows_are_padded(&session.trained.model)
                .map_err(|error| session.config.locate("model", error))?;
        }
        let mut output = Self {
            divergence: DivergenceTest::new(session)?,
            launchers: request.launchers.clone(),
            lost_epoch: None,
            writer,
        };
        if start == Start::FromCheckpoint {
            // Checking reads the weights, for which there is room until the checkpoint is loaded.
            let has_whole_model = output.has_whole_model(session);
            let mut file = BufReader::new(folder::open_file(folder, CHECKPOINT)?);
            *progress = checkpoint::load(&mut file, session)
                .map_err(|error| error.at(folder.join(CHECKPOINT).display()))?;
            if !has_whole_model {
                output.recover_model(session, progress)?;
            }
        }
        Ok(output)
    }

    pub(super) fn will_keep_previous(&self) -> bool {
        self.writer.will_keep_previous()
    }

    /// Rebuilds a missing or damaged `model.bin` if the checkpoint has its weights, or else notes the loss.
    fn recover_model(&mut self, session: &Session, progress: &Progress) -> Result<()> {
        let Some(best) = progress.best() else { return Ok(()) };
        let is_in_checkpoint = best.epoch == progress.epochs.len() && progress.batches == 0;
        if !is_in_checkpoint {
            self.lost_epoch = Some(best.epoch);
            return Ok(());
        }
        let mut save = self.writer.begin()?;
        with_averages(session, || add_model(&mut save, session))?;
        save.commit()
    }

    fn has_whole_model(&self, session: &Session) -> bool {
        let Ok(file) = folder::open_file(self.writer.folder(), MODEL) else { return false };
        let Ok(weights) = folder::read_weights(&file) else { return false };
        let params = weights.nodes.iter().flat_map(|node| &node.params);
        let are_finite = params
            .filter_map(|(_, value)| value.as_ref())
            .all(|value| value.ops().sum_squares(value).is_ok_and(f64::is_finite));
        are_finite && session.trained.model.can_from_dict(&weights, false)
    }

    pub(super) fn save_checkpoint(&mut self, session: &Session, progress: &Progress) -> Result<()> {
        let save = self.writer.begin()?;
        commit_with_checkpoint(save, session, progress, &self.launchers)
    }

    pub(super) fn save_interrupted(
        &mut self,
        session: &Session,
        progress: &Progress,
    ) -> Result<()> {
        // Half an epoch is better than no model, but replaces none.
        let is_first = !self.writer.has(MODEL) && progress.best().is_none() && progress.batches > 0;
        let mut save = self.writer.begin()?;
        if is_first {
            with_averages(session, || {
                if self.divergence.has_diverged(session)? {
                    return Ok(());
                }
                add_model(&mut save, session)
            })?;
        }
        commit_with_checkpoint(save, session, progress, &self.launchers)
    }

    /// Evaluates, records and saves.
    pub(super) fn finish_epoch(
        &mut self,
        session: &mut Session,
        progress: &mut Progress,
        workers: usize,
    ) -> Result<()> {
        let score_to_beat = match (progress.best(), self.lost_epoch) {
            (Some(best), None) => Some(best.score.value()),
            _ => None,
        };
        let mut save = self.writer.begin()?;
        let result = with_averages(session, || {
            let diverged = self.divergence.has_diverged(session)?;
            let mut result = Epoch { diverged, ..evaluate(session, progress, workers)? };
            result.saved =
                !result.diverged && score_to_beat.is_none_or(|best| result.score.value() > best);
            if result.saved {
                add_model(&mut save, session)?;
            }
            Ok(result)
        })?;
        let has_new_model = result.saved;
        session.settings.optimizer.record_score(result.score.value());
        // `progress` changes last, so that after a failed save it still names the epoch on the disk.
        let mut after = progress.clone();
        after.record(result);

        // A run that has only diverged so far leaves the folder to whatever was there.
        if after.best().is_some() {
            if !has_new_model {
                // A resumed run may have more epochs than the saved config says.
                add_config(&mut save, session)?;
            }
            add_metrics(&mut save, &after)?;
            commit_with_checkpoint(save, session, &after, &self.launchers)?;
        }
        if has_new_model {
            self.lost_epoch = None;
        }
        *progress = after;
        Ok(())
    }

    /// Records the end of a resumed run that had no epochs left, perhaps since `max_epochs` was lowered.
    pub(super) fn save_finished(&mut self, session: &Session, progress: &Progress) -> Result<()> {
        if let Some(epoch) = self.lost_epoch {
            let error = Error::invalid(format!(
                "the model of epoch {epoch} is lost, since this file is missing or damaged and the checkpoint has later weights: restore it, or train on with a higher max_epochs and patience"
            ));
            return Err(error.at(self.writer.folder().join(MODEL).display()));
        }
        let mut save = self.writer.begin()?;
        add_config(&mut save, session)?;
        add_metrics(&mut save, progress)?;
        commit_with_checkpoint(save, session, progress, &self.launchers)
    }
}

/// Runs `body` while the model has its averaged weights, which are those that get saved.
fn with_averages<R>(session: &Session, body: impl FnOnce() -> Result<R>) -> Result<R> {
    let model = &session.trained.model;
    model.use_params(&session.settings.optimizer.averages(), || {
        check_weights(model).map_err(|error| error.at("training diverged"))?;
        body()
    })
}

/// Scores the present weights on the development data.
fn evaluate(session: &Session, progress: &Progress, workers: usize) -> Result<Epoch> {
    let score = match session.trained.score(&session.dev)? {
        Scores::Classes(scores) => DevScore::Accuracy(scores.accuracy),
        Scores::Numbers(scores) => DevScore::R2(scores.r2),
    };
    let words: usize = session.train.iter().map(|example| example.size).sum();
    Ok(Epoch {
        epoch: progress.epochs.len() + 1,
        loss: progress.loss / progress.batches as f64,
        score,
        words_per_second: words as f64 / progress.seconds.max(1e-9),
        seconds: progress.seconds,
        saved: false,
        diverged: false,
        workers,
    })
}

fn add_config(save: &mut Save<'_>, session: &Session) -> Result<()> {
    save.add_bytes(CONFIG, session.config.to_string().as_bytes())
}

/// Adds the three files that a reader of the folder needs.
fn add_model(save: &mut Save<'_>, session: &Session) -> Result<()> {
    add_config(save, session)?;
    save.add_bytes(META, &session.trained.meta.to_bytes()?)?;
    let weights = session.trained.model.to_dict()?;
    save.add(MODEL, |output| weights.write_to(output))
}

fn add_metrics(save: &mut Save<'_>, progress: &Progress) -> Result<()> {
    let mut lines = String::new();
    for epoch in &progress.epochs {
        lines += &serde_json::to_string(epoch).map_err(Error::invalid)?;
        lines.push('\n');
    }
    save.add_bytes(METRICS, lines.as_bytes())?;
    save.add_bytes(CURVES, curves::to_svg(&progress.epochs)?.as_bytes())
}

fn commit_with_checkpoint(
    mut save: Save<'_>,
    session: &Session,
    progress: &Progress,
    launchers: &[u32],
) -> Result<()> {
    save.add(CHECKPOINT, |output| checkpoint::write(output, session, progress, launchers))?;
    save.commit()
}
