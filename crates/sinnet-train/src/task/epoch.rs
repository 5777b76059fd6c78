//! The results of an epoch, which a task may calibrate its models by.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sinnet::config::Json;

/// In JSON, the main score's key is its name after this prefix, such as `dev_accuracy`.
const DEV_PREFIX: &str = "dev_";

/// The results of one pass over the training data: a line of `metrics.jsonl`. In a pipeline's run,
/// it stands for the steps from one evaluation to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// Counted from 1. A refit counts from 1 again.
    pub epoch: usize,
    /// In a pipeline's run, the number of steps so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    /// The sum of the task's losses, averaged over the batches.
    pub loss: f64,
    /// Each loss that the task named, averaged over the batches.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub losses: BTreeMap<String, f64>,
    /// The main score on the development data, with averaged weights. A refit has none, and nor has
    /// a run without development data.
    #[serde(flatten)]
    pub score: Option<DevScore>,
    /// The task's other scores, but for any that are not finite.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_scores: BTreeMap<String, f64>,
    /// Words, or rows of a table, for each second of training.
    pub words_per_second: f64,
    /// The time spent on training, without evaluating and saving.
    pub seconds: f64,
    /// Whether its weights were saved: it was the best so far, or it ended a refit.
    pub saved: bool,
    /// Whether it was the best so far, in a run that saves only its refit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub chosen: bool,
    /// Whether it belongs to the refit, which learns from the held-out examples too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refit: bool,
    /// Whether the task found that training had [diverged](crate::Task::has_diverged). Such an
    /// epoch is never saved, and a run that ends on one fails.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub diverged: bool,
    /// The number of workers that finished the epoch together.
    #[serde(default = "one")]
    pub workers: usize,
}

impl Epoch {
    /// How far the run had come: its number of steps if it counts those, and else of epochs.
    pub fn position(&self) -> u64 {
        self.step.unwrap_or(self.epoch as u64)
    }

    /// What people call it, such as `epoch 3` or `step 600`.
    pub fn name(&self) -> String {
        let unit = if self.step.is_some() { "step" } else { "epoch" };
        format!("{unit} {}", self.position())
    }
}

fn one() -> usize {
    1
}

/// The value of the score by which epochs are compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "BTreeMap<String, Json>", try_from = "BTreeMap<String, Json>")]
pub struct DevScore {
    pub(crate) name: String,
    pub(crate) value: f64,
}

impl DevScore {
    /// The name of the task's [main score](crate::Task::main_score).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number. Higher is better.
    pub fn value(&self) -> f64 {
        self.value
    }
}

/// One key of an [`Epoch`]'s JSON.
#[doc(hidden)]
impl From<DevScore> for BTreeMap<String, Json> {
    fn from(score: DevScore) -> Self {
        Self::from([(format!("{DEV_PREFIX}{}", score.name), score.value.into())])
    }
}

/// Finds the score among the keys that no other field of an [`Epoch`] has taken.
#[doc(hidden)]
impl TryFrom<BTreeMap<String, Json>> for DevScore {
    type Error = &'static str;

    fn try_from(keys: BTreeMap<String, Json>) -> Result<Self, Self::Error> {
        for (key, value) in keys {
            if let Some(name) = key.strip_prefix(DEV_PREFIX)
                && let Some(value) = value.as_f64()
            {
                return Ok(Self { name: name.into(), value });
            }
        }
        Err("an epoch has no development score")
    }
}
