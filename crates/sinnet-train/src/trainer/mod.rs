//! The training loop.

mod agreement;
mod checkpoint;
mod curves;
mod difference;
mod events;
mod session;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use checkpoint::Progress;
pub use events::{DevScore, Ending, Epoch, Event, Outcome};
use session::{Session, sample_output};
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, Ops, Result};

use crate::Scores;
use crate::folder::check_weights;
use crate::folder::{self, CHECKPOINT, CONFIG, CURVES, META, METRICS, MODEL, Writer};
use crate::parallel::{Alone, Workers, agree, broadcast};
use crate::tasks::Task;

/// One training run, with its data read and its model initialized.
pub struct Trainer {
    session: Session,
    progress: Progress,
    resumes: bool,
    should_stop: Box<dyn Fn() -> bool + Send>,
    workers: Arc<dyn Workers>,
    /// Whether the workers have agreed to stop before the next batch.
    is_stopping: bool,
}

/// The contents of some files of a model folder, by name.
type Files = Vec<(&'static str, Vec<u8>)>;

impl Trainer {
    /// Checks the config, reads the data, and initializes the model on the device of `ops`.
    pub fn new(config: &Config, registry: &Registry, ops: &Ops) -> Result<Self> {
        let session = Session::new(config, registry, ops)?;
        Ok(Self {
            session,
            progress: Progress::default(),
            resumes: false,
            should_stop: Box::new(|| false),
            workers: Arc::new(Alone),
            is_stopping: false,
        })
    }

    /// The network.
    pub fn model(&self) -> &AnyModel {
        &self.session.trained.model
    }

    /// Goes on from the output folder's checkpoint, or starts anew if the folder has no model either.
    pub fn resume(self, resumes: bool) -> Self {
        Self { resumes, ..self }
    }

    /// Asks `should_stop` before each batch. Once it says so, the run saves a checkpoint and ends.
    pub fn stop_when(self, should_stop: impl Fn() -> bool + Send + 'static) -> Self {
        Self { should_stop: Box::new(should_stop), ..self }
    }

    /// Trains as one of several `workers`, each of which has the same config and data and calls
    /// [`run`](Self::run).
    ///
    /// The first worker alone reads and writes the folder, and evaluates. All get the events and
    /// the outcome. If one resumes, all do, and if one should stop, all do so a batch later.
    pub fn workers(self, workers: Arc<dyn Workers>) -> Self {
        Self { workers, ..self }
    }

    /// Trains, and keeps the best epoch's averaged weights in the folder `output`.
    /// After an error the folder still holds the best model so far.
    pub fn run(
        mut self,
        output: impl AsRef<Path>,
        mut report: impl FnMut(Event<'_>),
    ) -> Result<Outcome> {
        let writer = self.begin(output.as_ref())?;
        let writer = writer.as_ref();
        report(Event::Start {
            train: self.session.train.len(),
            dev: self.session.dev.len(),
            labels: self.session.trained.labels(),
            steps_taken: self.session.settings.optimizer.progress().0,
            replaces_checkpoint: !self.resumes
                && writer.is_some_and(|writer| writer.has(CHECKPOINT)),
            workers: self.workers.count(),
        });
        let ending = loop {
            let (done, best) =
                (self.progress.epochs.len(), self.progress.best().map(|best| best.epoch));
            let settings = &self.session.settings;
            if done >= settings.max_epochs {
                break Ending::Complete;
            }
            if settings.patience > 0 && done.saturating_sub(best.unwrap_or(0)) >= settings.patience
            {
                break Ending::StoppedEarly;
            }
            let is_done = self.epoch(writer, &mut report).map_err(|error| {
                let kept = best.map_or("saved nothing".into(), |best| {
                    format!("kept the model of epoch {best}")
                });
                error.at(format!("training stopped in epoch {} and {kept}", done + 1))
            })?;
            if !is_done {
                break Ending::Interrupted;
            }
        };
        Ok(Outcome { ending, best: self.progress.best().cloned() })
    }

    /// Claims the folder on the first worker, and brings all workers to the same state.
    fn begin(&mut self, output: &Path) -> Result<Option<Writer>> {
        let workers = self.workers.clone();
        self.resumes = agreement::check(&self.session, self.resumes, &*workers)?;
        let writer = (workers.rank() == 0).then(|| self.open(output));
        let writer = agree(&*workers, writer.transpose())?;
        let session = &self.session;
        let state = broadcast(&*workers, || checkpoint::to_bytes(session, &self.progress))?;
        let loaded = state.map(|state| checkpoint::load(&state, &mut self.session));
        if let Some(progress) = agree(&*workers, loaded.transpose())? {
            self.progress = progress;
        }
        Ok(writer)
    }

    fn open(&mut self, output: &Path) -> Result<Writer> {
        let writer = Writer::open(output)?;
        if self.resumes && (writer.has(CHECKPOINT) || writer.has(MODEL)) {
            let loaded = checkpoint::load(&folder::read(output, CHECKPOINT)?, &mut self.session);
            self.progress = loaded.map_err(|error| error.at(output.join(CHECKPOINT).display()))?;
        }
        Ok(writer)
    }

    /// Trains on the rest of an epoch, evaluates and saves. Returns false if it was interrupted.
    fn epoch(
        &mut self,
        writer: Option<&Writer>,
        report: &mut dyn FnMut(Event<'_>),
    ) -> Result<bool> {
        let (epoch, mut saved_at) = (self.progress.epochs.len() + 1, Instant::now());
        let batches = self.session.batches(epoch, self.progress.batches)?;
        for (done, batch) in (1..).zip(&batches).skip(self.progress.batches) {
            // Among several workers, the wish travels with this batch's gradients.
            let wants_to_stop = (self.should_stop)();
            if self.is_stopping || (wants_to_stop && self.workers.count() == 1) {
                let saved = writer.map_or(Ok(()), |writer| self.save_interrupted(writer));
                return agree(&*self.workers, saved).map(|()| false);
            }
            if let Some(writer) = writer
                && saved_at.elapsed().as_secs_f64()
                    > 60.0 * self.session.settings.checkpoint_minutes
            {
                self.save(writer, Vec::new())?;
                saved_at = Instant::now();
            }
            let start = Instant::now();
            let stepped = self.session.step(batch, &*self.workers, wants_to_stop);
            let (loss, is_stopping) = stepped.map_err(|error| error.at(format!("batch {done}")))?;
            self.is_stopping = is_stopping;
            self.progress.loss += loss;
            self.progress.seconds += start.elapsed().as_secs_f64();
            self.progress.batches = done;
            report(Event::Batch { epoch, done, total: batches.len() });
        }

        let workers = self.workers.clone();
        agree(&*workers, writer.map_or(Ok(()), |writer| self.finish_epoch(epoch, writer)))?;
        let last = || serde_json::to_vec(&self.progress.epochs.last()).map_err(Error::invalid);
        if let Some(bytes) = broadcast(&*workers, last)? {
            self.record(serde_json::from_slice(&bytes).map_err(Error::invalid)?);
        }
        report(Event::Epoch(&self.progress.epochs[epoch - 1]));
        Ok(true)
    }

    fn save_interrupted(&self, writer: &Writer) -> Result<()> {
        // Half an epoch is better than no model, but replaces none.
        let is_first = !writer.has(MODEL) && self.progress.batches > 0;
        let files = if is_first { self.with_averages(|| self.model_files())? } else { Vec::new() };
        self.save(writer, files)
    }

    /// Evaluates, records and saves.
    fn finish_epoch(&mut self, epoch: usize, writer: &Writer) -> Result<()> {
        let (result, mut files) = self.with_averages(|| self.evaluate(epoch))?;
        self.record(result);
        let epochs = &self.progress.epochs;
        let lines = epochs
            .iter()
            .map(|epoch| Ok(serde_json::to_string(epoch).map_err(Error::invalid)? + "\n"));
        files.extend([
            (METRICS, lines.collect::<Result<String>>()?.into()),
            (CURVES, curves::to_svg(epochs)?.into()),
        ]);
        self.save(writer, files)
    }

    fn record(&mut self, result: Epoch) {
        self.session.settings.optimizer.record_score(result.score.value());
        let mut epochs = std::mem::take(&mut self.progress.epochs);
        epochs.push(result);
        self.progress = Progress { epochs, ..Progress::default() };
    }

    fn with_averages<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        self.model().use_params(&self.session.settings.optimizer.averages(), || {
            check_weights(self.model()).and_then(|()| body())
        })
    }

    /// Scores the present weights, and gives their files if they are the best so far.
    fn evaluate(&self, epoch: usize) -> Result<(Epoch, Files)> {
        let score = match self.session.trained.score(&self.session.dev)? {
            Scores::Classes(scores) => DevScore::Accuracy(scores.accuracy),
            Scores::Numbers(scores) => DevScore::R2(scores.r2),
        };
        let Progress { batches, loss, seconds, .. } = self.progress;
        let words_per_second = self.session.train.iter().map(|example| example.size).sum::<usize>()
            as f64
            / seconds.max(1e-9);
        let saved = self.progress.best().is_none_or(|best| score.value() > best.score.value());
        // The config goes along in any case, since a resumed run may have more epochs.
        let files = if saved { self.model_files()? } else { vec![self.config_file()] };
        let (loss, workers) = (loss / batches as f64, self.workers.count());
        Ok((Epoch { epoch, loss, score, words_per_second, seconds, saved, workers }, files))
    }

    fn config_file(&self) -> (&'static str, Vec<u8>) {
        (CONFIG, self.session.config.to_string().into())
    }

    fn model_files(&self) -> Result<Files> {
        Ok(vec![
            self.config_file(),
            (META, self.session.trained.meta.to_bytes()?),
            (MODEL, self.model().to_bytes()?),
        ])
    }

    /// Commits `files` together with a checkpoint.
    fn save(&self, writer: &Writer, mut files: Files) -> Result<()> {
        files.push((CHECKPOINT, checkpoint::to_bytes(&self.session, &self.progress)?));
        writer.commit(&files.iter().map(|(name, bytes)| (*name, &bytes[..])).collect::<Vec<_>>())
    }
}

/// Builds a config's `[model]`, and infers as many of its dims as can be.
///
/// If the config names a training file, that is read, and all dims are known. Otherwise the error
/// beside the model says where inference stopped.
pub fn sketch_model(config: &Config, registry: &Registry) -> Result<(AnyModel, Option<Error>)> {
    if config.contains("task") && config.get("paths.train").is_ok_and(|path| !path.is_null()) {
        return Ok((Session::new(config, registry, &Ops::cpu())?.trained.model, None));
    }
    let model: AnyModel = registry.resolve(config, "model")?;
    let task = config
        .contains("task")
        .then(|| Task::from_config(&mut config.clone(), registry))
        .transpose()?;
    let (mut x, mut y) = (None, None);
    if let Some(task) = &task
        && let Some(sample) = task.job().sample()
    {
        let x = x.insert(task.job().encode(&[&sample])?);
        y = task.job().target().map(|_| sample_output(task, x, &[&sample], 1)).transpose()?;
    }
    let stop = model.initialize(x.as_ref(), y.as_ref()).err();
    Ok((model, stop))
}
