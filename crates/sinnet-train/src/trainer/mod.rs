//! The training loop.

mod agreement;
mod checkpoint;
mod curves;
mod difference;
mod divergence;
mod events;
mod output;
mod progress;
mod session;
mod start;

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub use events::{DevScore, Ending, Epoch, Event, Outcome};
use output::Output;
use progress::Progress;
use session::{Session, sample_output};
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, Ops, Result};
use start::Request;

use crate::parallel::{Alone, Workers, agree, broadcast};
use crate::tasks::Task;

/// One training run, with its data read and its model initialized.
pub struct Trainer {
    session: Session,
    progress: Progress,
    request: Request,
    /// Only the first worker has one, once it runs.
    output: Option<Output>,
    should_stop: Box<dyn Fn() -> bool + Send>,
    workers: Arc<dyn Workers>,
    /// Whether the workers have agreed to stop before the next batch.
    is_stopping: bool,
}

impl Trainer {
    /// Checks the config, reads the data, and initializes the model on the device of `ops`.
    pub fn new(config: &Config, registry: &Registry, ops: &Ops) -> Result<Self> {
        let session = Session::new(config, registry, ops)?;
        Ok(Self {
            session,
            progress: Progress::default(),
            request: Request::default(),
            output: None,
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
    pub fn resume(mut self, resumes: bool) -> Self {
        self.request.resume = resumes;
        self
    }

    /// Starts anew even if the output folder's run is unfinished, and discards that run.
    pub fn overwrite(mut self, overwrites: bool) -> Self {
        self.request.overwrite = overwrites;
        self
    }

    /// Names the launcher that started this worker. After a restart, the run resumes if the
    /// checkpoint was written under the same launcher.
    #[doc(hidden)]
    pub fn launched_by(mut self, launcher: &str, is_restart: bool) -> Self {
        self.request.launchers = vec![crc32fast::hash(launcher.as_bytes())];
        self.request.is_restart = is_restart;
        self
    }

    /// Loads the content of a `checkpoint.bin`, as resuming does.
    #[doc(hidden)]
    pub fn load_checkpoint(&mut self, bytes: &[u8]) -> Result<()> {
        self.progress = checkpoint::load(&mut Cursor::new(bytes), &mut self.session)?;
        Ok(())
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
    ///
    /// A finished run in that folder moves to its subfolder `previous`. An unfinished one is an
    /// error, unless this run is to [`resume`](Self::resume) or [`overwrite`](Self::overwrite) it.
    pub fn run(
        mut self,
        output: impl AsRef<Path>,
        mut report: impl FnMut(Event<'_>),
    ) -> Result<Outcome> {
        self.begin(output.as_ref())?;
        let output = self.output.as_ref();
        report(Event::Start {
            train: self.session.train.len(),
            dev: self.session.dev.len(),
            labels: self.session.trained.labels(),
            steps_taken: self.session.settings.optimizer.progress().0,
            keeps_previous: output.is_some_and(Output::will_keep_previous),
            lost_epoch: output.and_then(|output| output.lost_epoch),
            workers: self.workers.count(),
        });

        let epochs_before = self.progress.epochs.len();
        let ending = self.train(&mut report)?;
        if ending != Ending::Interrupted {
            let epochs = self.progress.epochs.len();
            if self.progress.epochs.last().is_some_and(|last| last.diverged) {
                return Err(self.stopped_in(epochs, divergence::error(&self.session)));
            }
            if epochs == epochs_before {
                self.on_first_worker(|output, session, progress| {
                    output.save_finished(session, progress)
                })?;
            }
        }
        Ok(Outcome { ending, best: self.saved_epoch().cloned() })
    }

    /// Claims the folder on the first worker, and brings all workers to the same state.
    fn begin(&mut self, folder: &Path) -> Result<()> {
        let workers = self.workers.clone();
        agreement::check(&self.session, &mut self.request, &*workers)?;
        let output = if workers.rank() == 0 {
            Output::open(folder, &self.request, &mut self.session, &mut self.progress).map(Some)
        } else {
            Ok(None)
        };
        self.output = agree(&*workers, output)?;
        let state = broadcast(&*workers, || checkpoint::to_bytes(&self.session, &self.progress))?;
        agree(&*workers, state.map_or(Ok(()), |state| self.load_checkpoint(&state)))
    }

    /// Runs the epochs that are left.
    fn train(&mut self, report: &mut dyn FnMut(Event<'_>)) -> Result<Ending> {
        loop {
            let settings = &self.session.settings;
            if let Some(ending) = self.progress.ending(settings.max_epochs, settings.patience) {
                return Ok(ending);
            }
            let epoch = self.progress.epochs.len() + 1;
            if !self.epoch(epoch, report).map_err(|error| self.stopped_in(epoch, error))? {
                return Ok(Ending::Interrupted);
            }
        }
    }

    /// Trains on the rest of an epoch, evaluates and saves. Returns false if it was interrupted.
    fn epoch(&mut self, epoch: usize, report: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        let workers = self.workers.clone();
        let mut saved_at = Instant::now();
        let batches = self.session.batches(epoch, self.progress.batches)?;
        for (done, batch) in (1..).zip(&batches).skip(self.progress.batches) {
            // Among several workers, the wish travels with this batch's gradients.
            let wants_to_stop = (self.should_stop)();
            if self.is_stopping || (wants_to_stop && workers.count() == 1) {
                self.on_first_worker(|output, session, progress| {
                    output.save_interrupted(session, progress)
                })?;
                return Ok(false);
            }
            let minutes_unsaved = saved_at.elapsed().as_secs_f64() / 60.0;
            if let Some(output) = &mut self.output
                && minutes_unsaved > self.session.settings.checkpoint_minutes
            {
                output.save_checkpoint(&self.session, &self.progress)?;
                saved_at = Instant::now();
            }
            let start = Instant::now();
            let stepped = self.session.step(batch, &*workers, wants_to_stop);
            let (loss, is_stopping) = stepped.map_err(|error| error.at(format!("batch {done}")))?;
            self.is_stopping = is_stopping;
            self.progress.loss += loss;
            self.progress.seconds += start.elapsed().as_secs_f64();
            self.progress.batches = done;
            report(Event::Batch { epoch, done, total: batches.len() });
        }

        self.on_first_worker(|output, session, progress| {
            output.finish_epoch(session, progress, workers.count())
        })?;
        let last = || serde_json::to_vec(&self.progress.epochs.last()).map_err(Error::invalid);
        if let Some(bytes) = broadcast(&*workers, last)? {
            let result: Epoch = serde_json::from_slice(&bytes).map_err(Error::invalid)?;
            self.session.settings.optimizer.record_score(result.score.value());
            self.progress.record(result);
        }
        report(Event::Epoch(&self.progress.epochs[epoch - 1]));
        Ok(true)
    }

    /// Runs `work` on the first worker. The others wait for it, and hear of its error.
    fn on_first_worker(
        &mut self,
        work: impl FnOnce(&mut Output, &mut Session, &mut Progress) -> Result<()>,
    ) -> Result<()> {
        let result = match &mut self.output {
            Some(output) => work(output, &mut self.session, &mut self.progress),
            None => Ok(()),
        };
        agree(&*self.workers, result)
    }

    /// The epoch whose weights the folder holds.
    fn saved_epoch(&self) -> Option<&Epoch> {
        let is_lost = self.output.as_ref().is_some_and(|output| output.lost_epoch.is_some());
        if is_lost { None } else { self.progress.best() }
    }

    /// Adds to an error what is left of the run.
    fn stopped_in(&self, epoch: usize, error: Error) -> Error {
        let kept = match self.saved_epoch() {
            Some(best) => format!("kept the model of epoch {}", best.epoch),
            None => "saved nothing".into(),
        };
        error.at(format!("training stopped in epoch {epoch} and {kept}"))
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
