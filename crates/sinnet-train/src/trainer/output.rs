//! The first worker's part of a run: evaluating, and keeping the model folder.

use std::io::BufReader;
use std::path::Path;
use std::time::Instant;

use sinnet::bindings::check_windows_are_padded;
use sinnet::{Error, Result};

use super::progress::Progress;
use super::session::Session;
use super::start::{self, Request, Start};
use super::{checkpoint, curves, epoch};
use crate::folder::{
    self, CHECKPOINT, CONFIG, CURVES, METRICS, MODEL, Meta, Save, Writer, check_weights,
};
use crate::pipeline;
use crate::task::Epoch;

pub(super) struct Output {
    writer: Writer,
    /// The ids of the launchers, which each checkpoint records.
    launchers: Vec<u32>,
    /// While there is one, the next epoch is saved whatever its score.
    lost_model: Option<LostModel>,
    /// When the last checkpoint was saved, or else when the run began.
    last_checkpoint: Instant,
}

/// The best epoch's model, when the folder no longer has all of it.
struct LostModel {
    epoch: Epoch,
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
        let mut sources = session.settings.sources.iter();
        if sources.any(|source| same_file::is_same_file(source, folder).unwrap_or(false)) {
            let problem = "the run would replace the model that it starts from, and could then not be resumed: choose another output folder";
            let error = Error::invalid(problem);
            if session.config.contains("training.start_from") {
                return Err(session.config.locate("training.start_from", error));
            }
            return Err(error.at(folder.display()));
        }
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

        let launchers = request.launchers.clone();
        let mut output =
            Self { writer, launchers, lost_model: None, last_checkpoint: Instant::now() };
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
        self.lost_model.as_ref().map(|lost| lost.epoch.position() as usize)
    }

    /// Saves a model whose `file` is missing or damaged again if the checkpoint has its weights,
    /// or else notes that it is lost.
    fn recover_model(
        &mut self,
        session: &Session,
        progress: &mut Progress,
        file: String,
    ) -> Result<()> {
        if progress.has_refitted() {
            // Such a checkpoint has no weights, but the same run gives the same ones again.
            *progress = Progress::default();
        }
        let Some(best) = progress.saved() else { return Ok(()) };
        let is_in_checkpoint = best.epoch == progress.epochs.len() && progress.batches == 0;
        if !is_in_checkpoint {
            self.lost_model = Some(LostModel { epoch: best.clone(), file });
            return Ok(());
        }
        let mut save = self.writer.begin()?;
        with_averages(session, || add_model(&mut save, session, Some(best)))?;
        save.commit()
    }

    /// The name of a file that keeps the saved model from opening, if there is one.
    fn find_lost_file(&self, session: &Session) -> Option<String> {
        let is_pipeline = session.built.name == pipeline::NAME;
        if !is_pipeline && !self.has_whole_weights(session) {
            return Some(MODEL.into());
        }
        let folder = self.writer.folder();
        let task_files = folder::listed_task_files(folder);
        let missing = task_files.into_iter().find(|name| folder::open_file(folder, name).is_err());
        if missing.is_none() && is_pipeline {
            return find_damaged_file(folder);
        }
        missing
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

    pub(super) fn save_checkpoint_if_due(
        &mut self,
        session: &Session,
        progress: &Progress,
    ) -> Result<()> {
        let minutes_unsaved = self.last_checkpoint.elapsed().as_secs_f64() / 60.0;
        if minutes_unsaved > session.settings.checkpoint_minutes {
            commit_with_checkpoint(self.writer.begin()?, session, progress, &self.launchers)?;
            self.last_checkpoint = Instant::now();
        }
        Ok(())
    }

    pub(super) fn save_interrupted(
        &mut self,
        session: &Session,
        progress: &Progress,
    ) -> Result<()> {
        // The weights of a part of an epoch are better than no model, but never replace one. Those
        // of a run with a refit may have just started over, and be far worse than its scores.
        let is_first_model = !self.writer.has_model()
            && progress.saved().is_none()
            && progress.batches > 0
            && !session.refits();
        let mut save = self.writer.begin()?;
        if is_first_model {
            with_averages(session, || {
                if session.has_diverged()? {
                    return Ok(());
                }
                add_model(&mut save, session, None)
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
        let best = if self.lost_model.is_some() { None } else { progress.best() };
        let is_last_of_refit = best.is_some_and(|best| best.epoch == progress.epoch());
        let mut save = self.writer.begin()?;
        let result = if session.is_refitting && !is_last_of_refit {
            // Nothing is scored or saved, so the averaged weights are not worked out.
            epoch::assess(session, progress, workers)?
        } else {
            with_averages(session, || {
                let mut result = epoch::assess(session, progress, workers)?;
                let is_best =
                    !result.diverged && (result.refit || is_better(&result, best, session));
                result.chosen = is_best && session.refits() && !result.refit;
                result.saved = is_best && !result.chosen;
                if result.saved {
                    let scored = if result.refit { best } else { Some(&result) };
                    add_model(&mut save, session, scored)?;
                }
                Ok(result)
            })?
        };
        let has_new_model = result.saved;
        session.record_score(&result, &progress.epochs);
        // `progress` changes last, so that after a failed save it still names the epoch on the disk.
        let mut after = progress.clone();
        after.record_epoch(result);

        // A run that has saved no model so far leaves the folder to whatever was there.
        if after.saved().is_some() {
            if !has_new_model {
                // A resumed run may have more epochs than the saved config says.
                add_config(&mut save, session)?;
            }
            add_metrics(&mut save, session, &after)?;
            commit_with_checkpoint(save, session, &after, &self.launchers)?;
            self.last_checkpoint = Instant::now();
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
                "the model of {} is lost, since this file is missing or damaged and the checkpoint has later weights: restore it, or train on with a higher {} and patience",
                epoch.name(),
                if epoch.step.is_some() { "max_steps" } else { "max_epochs" }
            ));
            return Err(error.at(self.writer.folder().join(file).display()));
        }
        let mut save = self.writer.begin()?;
        add_config(&mut save, session)?;
        add_metrics(&mut save, session, progress)?;
        commit_with_checkpoint(save, session, progress, &self.launchers)
    }
}

/// The file that keeps a saved pipeline from loading, if one does.
fn find_damaged_file(folder: &Path) -> Option<String> {
    // A component keeps its error only as text.
    let message = sinnet_pipeline::load(folder).err()?.to_string().replace('\\', "/");
    let mut files = folder::listed_task_files(folder).into_iter();
    let named = files.find(|name| message.contains(&format!("/{name}:")));
    Some(named.unwrap_or(CONFIG.into()))
}

/// Runs `body` while the model has its averaged weights, which are those that get saved.
fn with_averages<R>(session: &Session, body: impl FnOnce() -> Result<R>) -> Result<R> {
    let model = session.model();
    let optimizer = &session.settings.optimizer;
    // New weights lose nothing by the bias, which Thinc's have too.
    let was_trained = !session.settings.sources.is_empty() || session.task().encoder().is_some();
    let averages = if was_trained { optimizer.unbiased_averages()? } else { optimizer.averages() };
    model.use_params(&averages, || {
        check_weights(model).map_err(|error| error.at("training diverged"))?;
        body()
    })
}

fn add_config(save: &mut Save<'_>, session: &Session) -> Result<()> {
    save.add_bytes(CONFIG, session.config.to_string().as_bytes())
}

/// Without development data, the later epoch counts as the better one.
fn is_better(epoch: &Epoch, best: Option<&Epoch>, session: &Session) -> bool {
    let stopping = &session.settings.stopping;
    match (stopping.merit(epoch), best.and_then(|best| stopping.merit(best))) {
        // As in spaCy, a tie goes to the later step. A small development set is soon all right.
        (Some(merit), Some(best_merit)) if session.counts_steps() => merit >= best_merit,
        (Some(merit), Some(best_merit)) => merit > best_merit,
        _ => true,
    }
}

/// Adds the files that a reader of the folder needs. The model is calibrated as the scores of the
/// epoch `scored` say.
fn add_model(save: &mut Save<'_>, session: &Session, scored: Option<&Epoch>) -> Result<()> {
    add_config(save, session)?;
    let mut meta = Meta::of(&session.built)?;
    // A pipeline's weights are among its own files.
    if session.built.name == pipeline::NAME {
        // The task has put in the scores of its last evaluation, which may be of other weights.
        let was_just_scored =
            scored.is_some_and(|epoch| epoch.score.is_some()) && !session.is_refitting;
        if !was_just_scored {
            meta.set_performance(
                &scored.map(|epoch| epoch.other_scores.clone()).unwrap_or_default(),
            );
        }
        meta.set_step(session.steps_taken());
        return save.add_meta(&meta);
    }
    save.add_meta(&meta)?;
    session.task().set_calibration(scored)?;
    let weights = session.model().to_dict();
    session.task().set_calibration(None)?;
    let weights = weights?;
    save.add(MODEL, |output| weights.write_to(output))
}

fn add_metrics(save: &mut Save<'_>, session: &Session, progress: &Progress) -> Result<()> {
    let mut lines = String::new();
    for epoch in progress.all_epochs() {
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
