//! The first worker's part of a run: evaluating, and keeping the model folder.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::Path;

use sinnet::bindings::check_windows_are_padded;
use sinnet::{Error, Result};

use super::events::{DevScore, Epoch};
use super::progress::Progress;
use super::session::Session;
use super::start::{self, Request, Start};
use super::{checkpoint, curves};
use crate::folder::{
    self, CHECKPOINT, CONFIG, CURVES, METRICS, MODEL, Meta, Save, Writer, check_weights,
};
use crate::task::Example;

/// A floor under an epoch's time, so that its speed is finite.
const MIN_SECONDS: f64 = 1e-9;

pub(super) struct Output {
    writer: Writer,
    /// The ids of the launchers, which each checkpoint records.
    launchers: Vec<u32>,
    /// While there is one, the next epoch is saved whatever its score.
    lost_model: Option<LostModel>,
}

/// The best epoch's model, when the folder no longer has all of it.
struct LostModel {
    epoch: usize,
    /// The file that is missing or damaged.
    file: String,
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
        // A state that cannot be saved should not cost an epoch to find out.
        writer.check_task_files(&Meta::of(&session.built)?)?;
        // Only a new run is checked, so that one that an older Sinnet began can go on.
        if start == Start::Anew {
            check_windows_are_padded(session.model())
                .map_err(|error| session.config.locate("model", error))?;
        }
        session.set_divergence_baseline()?;

        let mut output = Self { writer, launchers: request.launchers.clone(), lost_model: None };
        if start == Start::FromCheckpoint {
            output.resume(session, progress)?;
        }
        Ok(output)
    }

    fn resume(&mut self, session: &mut Session, progress: &mut Progress) -> Result<()> {
        // This check holds a copy of the weights, so it comes before the optimizer's state is loaded.
        let lost_file = self.find_lost_file(session);
        let folder = self.writer.folder();
        let mut file = BufReader::new(folder::open_file(folder, CHECKPOINT)?);
        *progress = checkpoint::load(&mut file, session)
            .map_err(|error| error.at(folder.join(CHECKPOINT).display()))?;
        if let Some(file) = lost_file {
            self.recover_model(session, progress, file)?;
        }
        Ok(())
    }

    pub(super) fn will_keep_previous(&self) -> bool {
        self.writer.will_keep_previous()
    }

    /// The best epoch, if the folder no longer has all of its model.
    pub(super) fn lost_epoch(&self) -> Option<usize> {
        self.lost_model.as_ref().map(|lost| lost.epoch)
    }

    /// Saves a model whose `file` is missing or damaged again if the checkpoint has its weights,
    /// or else notes that it is lost.
    fn recover_model(
        &mut self,
        session: &Session,
        progress: &Progress,
        file: String,
    ) -> Result<()> {
        let Some(best) = progress.best() else { return Ok(()) };
        let is_in_checkpoint = best.epoch == progress.epochs.len() && progress.batches == 0;
        if !is_in_checkpoint {
            self.lost_model = Some(LostModel { epoch: best.epoch, file });
            return Ok(());
        }
        let mut save = self.writer.begin()?;
        with_averages(session, || add_model(&mut save, session))?;
        save.commit()
    }

    /// The name of a file that keeps the saved model from opening, if there is one.
    fn find_lost_file(&self, session: &Session) -> Option<String> {
        if !self.has_whole_weights(session) {
            return Some(MODEL.into());
        }
        let folder = self.writer.folder();
        let task_files = folder::listed_task_files(folder);
        task_files.into_iter().find(|name| folder::open_file(folder, name).is_err())
    }

    /// Whether `model.bin` can be read, has finite weights, and fits the session's model.
    fn has_whole_weights(&self, session: &Session) -> bool {
        let Ok(file) = folder::open_file(self.writer.folder(), MODEL) else { return false };
        let Ok(weights) = folder::read_weights(&file) else { return false };
        let params = weights.nodes.iter().flat_map(|node| &node.params);
        let are_finite = params
            .filter_map(|(_, value)| value.as_ref())
            .all(|value| value.ops().sum_squares(value).is_ok_and(f64::is_finite));
        are_finite && session.model().can_from_dict(&weights, false)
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
        // The weights of a part of an epoch are better than no model, but never replace one.
        let is_first_model =
            !self.writer.has(MODEL) && progress.best().is_none() && progress.batches > 0;
        let mut save = self.writer.begin()?;
        if is_first_model {
            with_averages(session, || {
                if session.has_diverged()? {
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
        let score_to_beat = match (progress.best(), &self.lost_model) {
            (Some(best), None) => Some(best.score.value()),
            _ => None,
        };
        let mut save = self.writer.begin()?;
        let result = with_averages(session, || {
            let diverged = session.has_diverged()?;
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
        after.record_epoch(result);

        // A run that has only diverged so far leaves the folder to whatever was there.
        if after.best().is_some() {
            if !has_new_model {
                // A resumed run may have more epochs than the saved config says.
                add_config(&mut save, session)?;
            }
            add_metrics(&mut save, session, &after)?;
            commit_with_checkpoint(save, session, &after, &self.launchers)?;
        }
        if has_new_model {
            self.lost_model = None;
        }
        *progress = after;
        Ok(())
    }

    /// Records the end of a resumed run that had no epochs left, perhaps since `max_epochs` was lowered.
    pub(super) fn save_finished(&mut self, session: &Session, progress: &Progress) -> Result<()> {
        if let Some(LostModel { epoch, file }) = &self.lost_model {
            let error = Error::invalid(format!(
                "the model of epoch {epoch} is lost, since this file is missing or damaged and the checkpoint has later weights: restore it, or train on with a higher max_epochs and patience"
            ));
            return Err(error.at(self.writer.folder().join(file).display()));
        }
        let mut save = self.writer.begin()?;
        add_config(&mut save, session)?;
        add_metrics(&mut save, session, progress)?;
        commit_with_checkpoint(save, session, progress, &self.launchers)
    }
}

/// Runs `body` while the model has its averaged weights, which are those that get saved.
fn with_averages<R>(session: &Session, body: impl FnOnce() -> Result<R>) -> Result<R> {
    let model = session.model();
    model.use_params(&session.settings.optimizer.averages(), || {
        check_weights(model).map_err(|error| error.at("training diverged"))?;
        body()
    })
}

/// Scores the present weights on the development data.
fn evaluate(session: &Session, progress: &Progress, workers: usize) -> Result<Epoch> {
    let scores = session.built.evaluate(&session.data.dev)?;
    let score = DevScore { name: session.task().main_score().name().into(), value: scores.main() };
    if !score.value.is_finite() {
        let expected = format!("the main score {:?} to be a finite number", score.name);
        return Err(Error::mismatch(expected, score.value));
    }
    let mut other_scores = BTreeMap::new();
    for (name, value) in scores.iter() {
        // JSON has no NaN or infinity.
        if name != score.name && value.is_finite() {
            other_scores.insert(name.to_owned(), value);
        }
    }

    let batches = progress.batches as f64;
    let mut losses = progress.named_losses.clone();
    for loss in losses.values_mut() {
        *loss /= batches;
    }
    let words: usize = session.data.train.iter().map(Example::size).sum();
    Ok(Epoch {
        epoch: progress.epochs.len() + 1,
        loss: progress.loss / batches,
        losses,
        score,
        other_scores,
        words_per_second: words as f64 / progress.seconds.max(MIN_SECONDS),
        seconds: progress.seconds,
        saved: false,
        diverged: false,
        workers,
    })
}

fn add_config(save: &mut Save<'_>, session: &Session) -> Result<()> {
    save.add_bytes(CONFIG, session.config.to_string().as_bytes())
}

/// Adds the files that a reader of the folder needs.
fn add_model(save: &mut Save<'_>, session: &Session) -> Result<()> {
    add_config(save, session)?;
    save.add_meta(&Meta::of(&session.built)?)?;
    let weights = session.model().to_dict()?;
    save.add(MODEL, |output| weights.write_to(output))
}

fn add_metrics(save: &mut Save<'_>, session: &Session, progress: &Progress) -> Result<()> {
    let mut lines = String::new();
    for epoch in &progress.epochs {
        lines += &serde_json::to_string(epoch).map_err(Error::invalid)?;
        lines.push('\n');
    }
    save.add_bytes(METRICS, lines.as_bytes())?;
    let curves = curves::to_svg(&progress.epochs, &session.task().main_score())?;
    save.add_bytes(CURVES, curves.as_bytes())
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
