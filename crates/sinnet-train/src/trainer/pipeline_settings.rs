//! The section `[training]` of a spaCy config, which counts steps where a task's counts epochs.

use std::num::NonZero;

use serde_json::json;
use sinnet::config::{Config, Json, Registry, Signature};
use sinnet::schedules::Schedule;
use sinnet::{Error, Result};
use sinnet_pipeline::training::{Split, TrainablePipeline};

use super::batchers::{self, Batcher};
use super::settings::{Batching, Settings, checked_fraction, checked_minutes};
use super::stopping::Stopping;

/// The keys that the pipeline's defaults have filled in.
const SPACY_KEYS: [&str; 18] = [
    "train_corpus",
    "dev_corpus",
    "seed",
    "gpu_allocator",
    "max_steps",
    "max_epochs",
    "eval_frequency",
    "patience",
    "dropout",
    "accumulate_gradient",
    "frozen_components",
    "annotating_components",
    "before_update",
    "before_to_disk",
    "optimizer",
    "batcher",
    "logger",
    "score_weights",
];

/// A run that evaluates after so many steps, wherever in a pass over the examples that falls.
pub(super) struct Steps {
    pub(super) batcher: Batcher,
    pub(super) between_evaluations: u64,
    /// The most passes over the examples, or 0 for any number.
    pub(super) max_passes: u64,
    pub(super) shuffles: bool,
}

/// The keys that Sinnet adds. Their defaults are not written into the config, so that spaCy can
/// train with one that sets none of them.
fn own_keys() -> Vec<(String, Json)> {
    let keys = [
        ("start_from", Json::Null),
        ("fill_in", json!(true)),
        ("dev_fraction", json!(0.2)),
        ("refit", json!(false)),
        ("checkpoint_minutes", json!(5.0)),
        ("encoding", json!("utf-8")),
    ];
    keys.into_iter().map(|(name, default)| (name.to_owned(), default)).collect()
}

/// The settings, and the number of parts in which a batch is run.
pub(super) fn read(pipeline: &TrainablePipeline, registry: &Registry) -> Result<(Settings, usize)> {
    let config: &Config = pipeline.config();
    let mut registry = registry.clone();
    batchers::register(&mut registry);
    register_loggers(&mut registry);
    let mut defaults = own_keys();
    let mut signature =
        SPACY_KEYS.iter().fold(Signature::new(), |signature, key| signature.required(key));
    for (name, default) in &defaults {
        signature = signature.optional(name, default.clone());
    }
    let training = registry.resolve_section(config, "training", &signature)?;

    // Only a component with a source reads it.
    training.get::<bool>("fill_in")?;
    // Data is compared by its checksum, and not by how it was read.
    defaults.retain(|(name, _)| name != "encoding");

    // With -1, spaCy reads the file as a stream, and so cannot shuffle it.
    let max_epochs = training.get_with("max_epochs", |count: i64| match count {
        -1.. => Ok(count),
        _ => Err(Error::mismatch("-1 or more", count)),
    })?;
    let steps = Steps {
        batcher: training.get("batcher")?,
        between_evaluations: training.get::<NonZero<usize>>("eval_frequency")?.get() as u64,
        max_passes: max_epochs.max(0) as u64,
        shuffles: max_epochs >= 0,
    };
    let max_steps = match training.get("max_steps")? {
        0 => u64::MAX,
        count => count,
    };
    let data_key = |split| Ok::<_, Error>(format!("{}.path", pipeline.corpus_section(split)?));
    let settings = Settings {
        train_key: data_key(Split::Train)?,
        dev_key: data_key(Split::Dev)?,
        encoding: training.get_with("encoding", |label: String| label.parse())?,
        encoding_option: "--training.encoding",
        dev_fraction: training.get_with("dev_fraction", checked_fraction)?,
        seed: training.get::<Option<u64>>("seed")?.unwrap_or(0),
        stopping: Stopping {
            limit: max_steps,
            patience: training.get("patience")?,
            ..Stopping::default()
        },
        refit: training.get("refit")?,
        sources: pipeline.source_folders(),
        may_know_examples: pipeline.goes_on_from_own_run(),
        checkpoint_minutes: training.get_with("checkpoint_minutes", checked_minutes)?,
        batching: Batching::Steps(steps),
        dropout: Some(training.get_with("dropout", checked_dropout)?),
        optimizer: training.get("optimizer")?,
        defaults,
    };
    Ok((settings, training.get::<NonZero<usize>>("accumulate_gradient")?.get()))
}

fn checked_dropout(rates: Schedule) -> Result<Schedule> {
    checked_fraction(rates.at(0, &[]))?;
    Ok(rates)
}

/// Sinnet shows a run in its own way, and records it in `metrics.jsonl`.
fn register_loggers(registry: &mut Registry) {
    let signature = Signature::new()
        .optional("progress_bar", ())
        .optional("console_output", true)
        .optional("output_file", ());
    for name in ["spacy.ConsoleLogger.v1", "spacy.ConsoleLogger.v2", "spacy.ConsoleLogger.v3"] {
        registry.register("loggers", name, signature.clone(), |args| {
            args.get_with("output_file", |file: Option<String>| match file {
                None => Ok(()),
                Some(_) => Err(Error::invalid(
                    "Sinnet writes its log to metrics.jsonl in the output folder",
                )),
            })
        });
    }
}
