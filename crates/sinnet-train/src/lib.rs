//! From a config and data files to a model folder, and from that folder to predictions.
//!
//! This is what the `sinnet` command runs. Call it yourself to use layers of your own in a config.
//!
//! ```
//! use sinnet::Ops;
//! use sinnet::config::Registry;
//! use sinnet_train::{TrainedModel, Trainer, load_config};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path();
//! # std::env::set_current_dir("../..")?;
//! let (registry, ops) = (Registry::new(), Ops::cpu());
//! let config = load_config("examples/digits.cfg", &[("training.max_epochs", "3")])?;
//! Trainer::new(&config, &registry, &ops)?.run(folder, |_event| {})?;
//!
//! let scores = TrainedModel::open(folder, &registry, &ops)?.evaluate("examples/digits.csv")?;
//! assert!(scores.main() > 0.9);
//! # Ok::<(), sinnet::Error>(())
//! ```
#![forbid(unsafe_code)]

mod folder;
mod parallel;
mod scores;
mod settings;
mod tasks;
mod trained;
mod trainer;

pub use parallel::{DataParallel, Workers};
pub use scores::{ClassScores, LabelScores, NumberScores, Scores};
pub use settings::load_config;
#[doc(inline)]
pub use sinnet_base::text::Encoding;
pub use tasks::TextFormat;
pub use trained::TrainedModel;
pub use trainer::{DevScore, Ending, Epoch, Event, Outcome, Trainer, sketch_model};
