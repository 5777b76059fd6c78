//! `meta.json`: a model's labels, and how its inputs are made.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use sinnet::config::Json;
use sinnet::{Error, Result};

use crate::tasks::Task;

const FORMAT_VERSION: u64 = 1;
pub(super) const GENERATOR: &str = "sinnet";

/// The content of `meta.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Meta {
    format_version: u64,
    /// Tells our `meta.json` from another program's.
    generator: String,
    /// The names of the model's output columns.
    pub(crate) labels: Vec<String>,
    #[serde(flatten)]
    pub(crate) task: Task,
}

impl Meta {
    pub(crate) fn new(task: Task, labels: Vec<String>) -> Self {
        Self { format_version: FORMAT_VERSION, generator: GENERATOR.into(), labels, task }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let json: Json = serde_json::from_slice(bytes).map_err(Error::invalid)?;
        match json["format_version"].as_u64() {
            Some(FORMAT_VERSION) => {
                serde_json::from_slice::<Self>(bytes).map_err(Error::invalid)?.checked()
            }
            Some(newer) if newer > FORMAT_VERSION => Err(Error::invalid(format!(
                "format_version {newer} needs a newer Sinnet: this one reads up to {FORMAT_VERSION}"
            ))),
            _ => Err(Error::mismatch(
                format!("format_version {FORMAT_VERSION}"),
                &json["format_version"],
            )),
        }
    }

    fn checked(self) -> Result<Self> {
        let mut seen = HashSet::new();
        if let Some(label) = self.labels.iter().find(|&label| !seen.insert(label)) {
            return Err(Error::invalid(format!("label {label:?} occurs twice")));
        }
        if self.labels.is_empty() != self.task.job().target().is_some() {
            return Err(Error::invalid("a regression has no labels, and any other task has some"));
        }
        self.task.job().check().map(|()| self)
    }

    /// The width of the model's output.
    pub(crate) fn outputs(&self) -> usize {
        self.labels.len().max(1)
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok((serde_json::to_string_pretty(self).map_err(Error::invalid)? + "\n").into_bytes())
    }
}
