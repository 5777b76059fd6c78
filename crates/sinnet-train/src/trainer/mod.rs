//! The training loop. It works for any [`Task`](crate::Task), and knows nothing of what one learns.
//!
//! A `Session` is the task with its data and optimizer, and takes the steps. `Progress` is how far
//! the run has come. `Output` evaluates and writes the model folder, on the first worker alone.
//!
//! A spaCy pipeline's run goes by steps. Its "epochs" are the steps from one evaluation to the next.
//!
//! With `training.refit`, a run has two parts. The first finds the best number of epochs on held-out
//! examples, and saves no model. The second, the refit, starts over and learns from all examples.

mod agreement;
mod batchers;
mod batches;
mod checkpoint;
mod curves;
mod data;
mod difference;
mod epoch;
mod events;
mod output;
mod pipeline_settings;
mod progress;
mod random;
mod session;
mod settings;
mod sketch;
mod source;
mod spelling;
mod start;
mod stopping;

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use data::GivenInputs;
pub use events::{Ending, Event, Outcome};
use output::Output;
use progress::Progress;
use session::{FirstState, Session};
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, Ops, Result};
pub use sketch::sketch_model;
use start::Request;

use crate::parallel::{Alone, Workers, broadcast, fail_together};
use crate::task::{Epoch, Input};

/// Whether an epoch ran to its end.
#[derive(PartialEq)]
enum EpochEnd {
    Finished,
    Interrupted,
}

/// One training run, with its data read and its model initialized.
pub struct Trainer {
    session: Session,
    progress: Progress,
    request: Request,
    /// Only the first worker has one, from the start of [`run`](Self::run).
    output: Option<Output>,
    should_stop: Box<dyn Fn() -> bool + Send>,
    workers: Arc<dyn Workers>,
    /// Whether the workers have agreed to stop before the next batch.
    is_stopping: bool,
    /// Kept from the start of [`run`](Self::run) until the refit, if there is one.
    first_state: Option<FirstState>,
}

impl Trainer {
    /// Checks the config, reads the data, and initializes the task's models on the device of `ops`.
    pub fn new(config: &Config, registry: &Registry, ops: &Ops) -> Result<Self> {
        Self::from_inputs(config, registry, ops, None, None)
    }

    /// Like [`new`](Self::new), with data that need not be in files. `train` and `dev` take the
    /// place of `paths.train` and `paths.dev`, where they are given.
    pub fn from_inputs<'a>(
        config: &Config,
        registry: &Registry,
        ops: &Ops,
        train: Option<Input<'a>>,
        dev: Option<Input<'a>>,
    ) -> Result<Self> {
        let session = Session::new(config, registry, ops, GivenInputs { train, dev })?;
        Ok(Self {
            session,
            progress: Progress::default(),
            request: Request::default(),
            output: None,
            should_stop: Box::new(|| false),
            workers: Arc::new(Alone),
            is_stopping: false,
            first_state: None,
        })
    }

    /// The network. If the task has several models, they are its children, and it cannot run.
    pub fn model(&self) -> &AnyModel {
        self.session.model()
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
    /// the outcome. If one is told to resume, all resume. If one is told to stop, all stop after
    /// the next batch.
    pub fn workers(self, workers: Arc<dyn Workers>) -> Self {
        Self { workers, ..self }
    }

    /// Trains, and keeps the best epoch's averaged weights in the folder `output`.
    /// After an error the folder still holds the best model so far. With `training.refit`, only the
    /// last epoch of the refit is saved.
    ///
    /// A finished run in that folder moves to its subfolder `previous`. An unfinished one is an
    /// error, unless this run is to [`resume`](Self::resume) or [`overwrite`](Self::overwrite) it.
    pub fn run(
        mut self,
        output: impl AsRef<Path>,
        mut report: impl FnMut(Event<'_>),
    ) -> Result<Outcome> {
        self.begin(output.as_ref())?;
        self.report_start(&mut report);

        let epochs_before = self.progress.all_epochs().count();
        let ending = self.train(&mut report)?;
        if ending != Ending::Interrupted {
            self.check_not_diverged()?;
            // A resumed run may have had no epochs left, and so has saved nothing yet.
            if self.progress.all_epochs().count() == epochs_before {
                self.on_first_worker(|output, session, progress| {
                    output.save_finished(session, progress)
                })?;
            }
        }
        let best = self.saved_epoch().and(self.progress.best()).cloned();
        Ok(Outcome { ending, best })
    }

    /// Claims the folder on the first worker, and brings all workers to the same state.
    fn begin(&mut self, folder: &Path) -> Result<()> {
        let workers = self.workers.clone();
        agreement::check(&self.session, &mut self.request, &*workers)?;
        if self.session.refits() {
            self.first_state = Some(self.session.first_state()?);
        }
        let output = if workers.rank() == 0 {
            Output::open(folder, &self.request, &mut self.session, &mut self.progress).map(Some)
        } else {
            Ok(None)
        };
        self.output = fail_together(&*workers, output)?;
        self.follow_first_worker()
    }

    /// Has the other workers load a checkpoint of the first.
    fn follow_first_worker(&mut self) -> Result<()> {
        let workers = self.workers.clone();
        let state = broadcast(&*workers, || checkpoint::to_bytes(&self.session, &self.progress))?;
        let loaded = match state {
            Some(state) => self.load_checkpoint(&state),
            None => Ok(()),
        };
        fail_together(&*workers, loaded)
    }

    fn report_start(&self, report: &mut dyn FnMut(Event<'_>)) {
        let output = self.output.as_ref();
        report(Event::Start {
            train: self.session.data.train().len(),
            dev: self.session.data.dev().len(),
            labels: self.session.task().labels(),
            notes: &self.session.notes(),
            main_score: &self.session.task().main_score(),
            shown_scores: &self.session.task().shown_scores(),
            counts_steps: self.session.counts_steps(),
            best_by: self.session.settings.stopping.best_by.as_deref(),
            steps_taken: self.session.steps_taken(),
            keeps_previous: output.is_some_and(Output::will_keep_previous),
            lost_epoch: output.and_then(Output::lost_epoch),
            workers: self.workers.count(),
        });
    }

    /// Runs the epochs that are left.
    fn train(&mut self, report: &mut dyn FnMut(Event<'_>)) -> Result<Ending> {
        loop {
            let stopping = &self.session.settings.stopping;
            if let Some(ending) = self.progress.ending(stopping) {
                return Ok(ending);
            }
            if stopping.ending(&self.progress.epochs).is_some() {
                self.begin_refit(report)?;
            }
            let epoch = self.progress.epoch();
            let end =
                self.run_epoch(epoch, report).map_err(|error| self.stopped_in(epoch, error))?;
            if end == EpochEnd::Interrupted {
                return Ok(Ending::Interrupted);
            }
        }
    }

    /// Goes back to the first weights, unless the refit is under way.
    fn begin_refit(&mut self, report: &mut dyn FnMut(Event<'_>)) -> Result<()> {
        let Some(first_state) = self.first_state.take() else { return Ok(()) };
        if self.progress.refit.is_none() {
            self.session.begin_refit(first_state)?;
            self.progress.begin_refit();
            self.follow_first_worker()?;
        }
        let epochs = self.progress.best().map_or(0, |best| best.position() as usize);
        report(Event::Refit { train: self.session.learnt().len(), epochs });
        Ok(())
    }

    /// Trains on the rest of an epoch, evaluates and saves.
    fn run_epoch(&mut self, epoch: usize, report: &mut dyn FnMut(Event<'_>)) -> Result<EpochEnd> {
        let batches = self.session.batches(&self.progress)?;
        for position in self.progress.batches..batches.count() {
            // One worker can stop at once. Several must first hear of it, with the next gradients.
            let wants_to_stop = (self.should_stop)();
            if self.is_stopping || (wants_to_stop && self.workers.count() == 1) {
                self.on_first_worker(|output, session, progress| {
                    output.save_interrupted(session, progress)
                })?;
                return Ok(EpochEnd::Interrupted);
            }
            if let Some(output) = &mut self.output {
                output.save_checkpoint_if_due(&self.session, &self.progress)?;
            }
            let batch = self.session.batch(&batches, position)?;
            self.run_batch(&batch, wants_to_stop)?;
            report(Event::Batch { epoch, done: self.progress.batches, total: batches.count() });
        }
        self.finish_epoch()?;
        if let Some(result) = self.progress.all_epochs().next_back() {
            report(Event::Epoch(result));
        }
        Ok(EpochEnd::Finished)
    }

    fn run_batch(&mut self, batch: &[usize], wants_to_stop: bool) -> Result<()> {
        let start = Instant::now();
        let number = self.progress.batches + 1;
        let step = match self.session.step(batch, &*self.workers, wants_to_stop) {
            Ok(step) => step,
            // The number of the step is added later.
            Err(error) if self.session.counts_steps() => return Err(error),
            Err(error) => return Err(error.at(format!("batch {number}"))),
        };
        self.is_stopping = step.should_stop;
        let words = batch.iter().map(|&index| self.session.learnt()[index].size()).sum();
        self.progress.record_batch(step, words, start.elapsed());
        Ok(())
    }

    /// The first worker evaluates and saves, and then tells the others the result.
    fn finish_epoch(&mut self) -> Result<()> {
        let worker_count = self.workers.count();
        self.on_first_worker(|output, session, progress| {
            output.finish_epoch(session, progress, worker_count)
        })?;
        let last = self.progress.all_epochs().next_back();
        let write_result = || serde_json::to_vec(&last).map_err(Error::invalid);
        if let Some(bytes) = broadcast(&*self.workers, write_result)? {
            let result: Epoch = serde_json::from_slice(&bytes).map_err(Error::invalid)?;
            self.session.record_score(&result, &self.progress.epochs);
            self.progress.record_epoch(result);
        }
        Ok(())
    }

    /// A run that ends on a diverged epoch has failed.
    fn check_not_diverged(&self) -> Result<()> {
        let Some(last) = self.progress.all_epochs().next_back() else { return Ok(()) };
        if !last.diverged {
            return Ok(());
        }
        let symptom = self.session.task().divergence_symptom();
        let error = Error::invalid(format!(
            "training diverged, and the model {symptom}: try a lower learning rate"
        ));
        Err(self.stopped_in(last.epoch, error))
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
        fail_together(&*self.workers, result)
    }

    /// The epoch whose weights the folder holds.
    fn saved_epoch(&self) -> Option<&Epoch> {
        let is_lost = self.output.as_ref().is_some_and(|output| output.lost_epoch().is_some());
        if is_lost { None } else { self.progress.saved() }
    }

    /// Says in an error where the run stopped, and which model the folder holds.
    fn stopped_in(&self, epoch: usize, error: Error) -> Error {
        let kept = match self.saved_epoch() {
            Some(best) => format!("kept the model of {}", best.name()),
            None => "saved nothing".into(),
        };
        if self.session.counts_steps() {
            return error.at(format!(
                "training stopped after step {} and {kept}",
                self.session.steps_taken()
            ));
        }
        error.at(format!("training stopped in epoch {epoch} and {kept}"))
    }
}
