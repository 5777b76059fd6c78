//! The section `[training]`, and the encoding of the data files.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use serde_json::json;
use sinnet::config::{Config, Json, Registry, Signature};
use sinnet::schedules::Schedule;
use sinnet::{Error, Optimizer, Result};
use sinnet_base::text::Encoding;

use super::pipeline_settings::Steps;
use super::stopping::Stopping;
use crate::task::{Input, TaskType};

pub(super) struct Settings {
    /// The dotted paths of the settings that name the training and the development file.
    pub(super) train_key: String,
    pub(super) dev_key: String,
    /// The encoding of those files, and the command's option that sets it.
    pub(super) encoding: Encoding,
    pub(super) encoding_option: &'static str,
    pub(super) dev_fraction: f64,
    pub(super) seed: u64,
    pub(super) stopping: Stopping,
    /// Whether to start over once the best epoch is known, and learn the held-out examples too.
    pub(super) refit: bool,
    /// The trained folders that it goes on from. Only a pipeline can have several.
    pub(super) sources: Vec<PathBuf>,
    /// Whether such a folder may have learnt this run's examples, which a published pipeline has not.
    pub(super) may_know_examples: bool,
    pub(super) checkpoint_minutes: f64,
    pub(super) batching: Batching,
    /// The rate of all dropout, unless the layers keep their own.
    pub(super) dropout: Option<Schedule>,
    pub(super) optimizer: Optimizer,
    /// What each key of `[training]` is if the config does not set it.
    pub(super) defaults: Vec<(String, Json)>,
}

pub(super) enum Batching {
    /// An epoch is one pass, in batches of so many examples.
    Epochs(Schedule),
    Steps(Steps),
}

impl Settings {
    /// Reads the settings, and writes their defaults into the config.
    pub(super) fn from_config(
        config: &mut Config,
        registry: &Registry,
        task_type: &TaskType,
    ) -> Result<Self> {
        let defaults = defaults(task_type);
        let signature = training_signature(&defaults);
        let training = registry.resolve_section(config, "training", &signature)?;
        let settings = Self {
            train_key: "paths.train".into(),
            dev_key: "paths.dev".into(),
            seed: training.get("seed")?,
            stopping: Stopping {
                limit: training.get::<NonZero<usize>>("max_epochs")?.get() as u64,
                patience: training.get("patience")?,
                min_gain: training.get_with("min_gain", checked_fraction)?,
                best_by: training.get("best_by")?,
            },
            refit: training.get("refit")?,
            sources: Vec::from_iter(
                training.get::<Option<String>>("start_from")?.map(PathBuf::from),
            ),
            may_know_examples: training.get::<Option<String>>("start_from")?.is_some(),
            checkpoint_minutes: training.get_with("checkpoint_minutes", checked_minutes)?,
            batching: Batching::Epochs(training.get_with("batch_size", checked_batch_size)?),
            dropout: None,
            dev_fraction: training.get_with("dev_fraction", checked_fraction)?,
            optimizer: training.get("optimizer")?,
            encoding: read_encoding(config, registry)?,
            encoding_option: "--task.encoding",
            defaults,
        };
        config.fill_defaults("training", &signature)?;
        Ok(settings)
    }

    /// The training or the development file, with its encoding.
    pub(super) fn input<'a>(&self, path: &'a Path) -> Input<'a> {
        Input::from_path(path).with_encoding(self.encoding, self.encoding_option)
    }
}

/// Every key of `[training]` but the optimizer, with its default.
fn defaults(task_type: &TaskType) -> Vec<(String, Json)> {
    let own = [
        ("seed", json!(0)),
        ("max_epochs", json!(10)),
        ("patience", json!(0)),
        ("min_gain", json!(0.0)),
        ("best_by", Json::Null),
        ("checkpoint_minutes", json!(5.0)),
        ("batch_size", json!(64)),
        ("dev_fraction", json!(0.2)),
        ("refit", json!(false)),
        ("start_from", Json::Null),
    ];
    let own = own.into_iter().map(|(name, default)| (name.to_owned(), default));
    own.chain(task_type.training_keys().iter().cloned()).collect()
}

fn training_signature(defaults: &[(String, Json)]) -> Signature {
    let mut signature = Signature::new();
    for (name, default) in defaults {
        signature = signature.optional(name, default.clone());
    }
    signature.required("optimizer")
}

pub(super) fn checked_minutes(minutes: f64) -> Result<f64> {
    if minutes >= 0.0 { Ok(minutes) } else { Err(Error::mismatch("0 or more", minutes)) }
}

fn checked_batch_size(sizes: Schedule) -> Result<Schedule> {
    sizes.batch_size(0, &[])?;
    Ok(sizes)
}

pub(super) fn checked_fraction(value: f64) -> Result<f64> {
    if !(0.0..1.0).contains(&value) {
        return Err(Error::mismatch("a number from 0 to below 1", value));
    }
    Ok(value)
}

fn read_encoding(config: &Config, registry: &Registry) -> Result<Encoding> {
    const KEY: &str = "task.encoding";
    if !config.contains(KEY) {
        return Ok(Encoding::default());
    }
    let label: String = registry.resolve(config, KEY)?;
    label.parse().map_err(|error| config.locate(KEY, error))
}
