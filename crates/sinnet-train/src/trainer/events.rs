//! What a training run tells its caller.

use serde::{Deserialize, Serialize};

/// The results of one pass over the training data: a line of `metrics.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// Counted from 1.
    pub epoch: usize,
    /// The mean over batches of the sum of the gradient's squares.
    pub loss: f64,
    /// The score on the development data, with averaged weights.
    #[serde(flatten)]
    pub score: DevScore,
    /// Words, or rows of a table, for each second of training.
    pub words_per_second: f64,
    /// The time spent on training, without evaluating and saving.
    pub seconds: f64,
    /// Whether this epoch was the best so far, and so was saved.
    pub saved: bool,
    /// Whether the weights fit the training data far worse than before any training. Such an
    /// epoch is never saved, and a run that ends on one fails.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub diverged: bool,
    /// The number of workers that finished the epoch together.
    #[serde(default = "one")]
    pub workers: usize,
}

fn one() -> usize {
    1
}

/// The score by which epochs are compared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DevScore {
    /// See [`ClassScores::accuracy`](crate::ClassScores::accuracy).
    #[serde(rename = "dev_accuracy")]
    Accuracy(f64),
    /// See [`NumberScores::r2`](crate::NumberScores::r2).
    #[serde(rename = "dev_r2")]
    R2(f64),
}

impl DevScore {
    /// The number. Higher is better.
    pub fn value(self) -> f64 {
        let (Self::Accuracy(value) | Self::R2(value)) = self;
        value
    }
}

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
        /// The labels to learn. A regression has none.
        labels: &'a [String],
        /// The number of batches that a resumed run has behind it.
        steps_taken: u64,
        /// Whether the run that the folder holds will be kept in its subfolder `previous`.
        keeps_previous: bool,
        /// A resumed run's best epoch, if that model is missing or damaged and cannot be rebuilt.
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
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it ended.
    pub ending: Ending,
    /// The epoch whose weights the folder holds. Only an interrupted run can have none.
    pub best: Option<Epoch>,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It reached `training.max_epochs`.
    Complete,
    /// For `training.patience` epochs, none was better than the best.
    StoppedEarly,
    /// It was asked to stop, and can be resumed.
    Interrupted,
}
