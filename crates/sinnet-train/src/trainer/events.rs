//! What a training run tells its caller.

use crate::scores::Metric;
use crate::task::Epoch;

/// What [`Trainer::run`](crate::Trainer::run) reports as it goes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The output folder is ready, and training begins.
    #[non_exhaustive]
    Start {
        /// The number of examples to train on.
        train: usize,
        /// The number to evaluate on.
        dev: usize,
        /// The task's [labels](crate::Task::labels), if it has any.
        labels: &'a [String],
        /// What the task [has to say](crate::Task::notes) about its data.
        notes: &'a [String],
        /// The task's main score.
        main_score: &'a Metric,
        /// The task's [other scores to show](crate::Task::shown_scores).
        shown_scores: &'a [Metric],
        /// Whether the run goes by steps, as a pipeline's does, and not by epochs.
        counts_steps: bool,
        /// The score that `training.best_by` names, if it compares epochs in place of the main one.
        best_by: Option<&'a str>,
        /// The number of batches that a resumed run has already trained on.
        steps_taken: u64,
        /// Whether the run that the folder holds will be kept in its subfolder `previous`.
        keeps_previous: bool,
        /// The [position](Epoch::position) of a resumed run's best epoch, if that model is missing or damaged and cannot be rebuilt.
        /// The best of the epochs to come takes its place.
        lost_epoch: Option<usize>,
        /// The number of workers that share each batch.
        workers: usize,
    },
    /// A batch is done.
    #[non_exhaustive]
    Batch {
        /// The epoch, counted from 1.
        epoch: usize,
        /// The number of its batches that are done.
        done: usize,
        /// The number of its batches.
        total: usize,
    },
    /// An epoch is evaluated and saved.
    Epoch(&'a Epoch),
    /// The best number of epochs is known, and the model starts over to learn from all examples.
    #[non_exhaustive]
    Refit {
        /// The number of examples, with those that were held out.
        train: usize,
        /// The number of epochs that it takes, or of steps if the run counts those.
        epochs: usize,
    },
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it ended.
    pub ending: Ending,
    /// The epoch whose weights the folder holds, or after a refit the one that chose its length.
    /// Only an interrupted run can have none.
    pub best: Option<Epoch>,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It reached `training.max_epochs` or `training.max_steps`.
    Complete,
    /// For `training.patience` epochs or steps, none was better than the best.
    StoppedEarly,
    /// It was asked to stop, and can be resumed.
    Interrupted,
}
