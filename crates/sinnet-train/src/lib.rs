//! From a config and data files to a model folder, and from that folder to predictions.
//!
//! This is what the `sinnet` command runs. A [`Task`] knows its data, models, losses and scores. A
//! [`Trainer`] runs the training loop for any task, and a [`TrainedModel`] opens the folder that it
//! wrote. [`load`] gives a [`Predictor`], which answers for strings and rows in memory.
//!
//! ```
//! use sinnet::Ops;
//! use sinnet::config::Registry;
//! use sinnet_train::{TrainedModel, Trainer, load_config};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path();
//! # std::env::set_current_dir("../..")?;
//! let registry = Registry::new();
//! let ops = Ops::cpu();
//! let config = load_config("examples/digits.cfg", &[("training.max_epochs", "3")])?;
//! Trainer::new(&config, &registry, &ops)?.run(folder, |_event| {})?;
//!
//! let scores = TrainedModel::open(folder, &registry, &ops)?.evaluate("examples/digits.csv")?;
//! assert!(scores.main() > 0.9);
//! # Ok::<(), sinnet::Error>(())
//! ```
#![forbid(unsafe_code)]
// The folder and the tasks have parts that only the trainer calls.
#![cfg_attr(not(feature = "training"), allow(dead_code, unused_imports))]

mod builtin;
mod config_file;
mod folder;
mod lookup;
#[cfg(feature = "training")]
mod parallel;
mod pipeline;
mod predictor;
mod scores;
mod task;
mod trained;
#[cfg(feature = "training")]
mod trainer;

pub use config_file::load_config;
#[doc(hidden)]
pub use config_file::{clear_data_path, set_tokenizer_source, with_overrides};
#[cfg(feature = "training")]
pub use parallel::{DataParallel, Workers};
pub use predictor::{Predictor, load};
pub use scores::{
    ClassScores, Confusion, LabelScores, LabelSetScores, Metric, NumberScores, ProbabilityScores,
    Scores, printable,
};
#[doc(inline)]
pub use sinnet_base::text::{Encoding, Line, Lines};
pub use task::{
    Answer, DevScore, Epoch, Example, Input, Losses, Record, Sample, Task, TaskConfig, TaskState,
    TaskType, TextFormat, TrainingData,
};
pub use trained::TrainedModel;
#[cfg(feature = "training")]
pub use trainer::{Ending, Event, Outcome, Trainer, sketch_model};
