//! What a model is for: how its files are read, turned into tensors, and written back.

mod table_classifier;
mod tagger;
mod word_features;

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sinnet::config::{Config, Registry, Signature};
use sinnet::{Error, Result, Value};
use table_classifier::TableClassifier;
use tagger::Tagger;
pub use tagger::TextFormat;

use crate::readers::Lines;

/// Outside training, a batch ends once it has this many rows.
pub(crate) const PREDICTION_ROWS: usize = 1024;

/// A sentence or a table's row, with one label for each row of the model's output.
#[derive(Default)]
pub(crate) struct Example {
    /// The features of a task on text, row by row.
    ids: Vec<u64>,
    /// The features of a task on a table.
    numbers: Vec<f64>,
    /// `None` where the file gives no label.
    pub(crate) labels: Vec<Option<String>>,
}

/// Gives the best label for each row of some examples.
pub(crate) type Classify<'a> = dyn Fn(&[&Example]) -> Result<Vec<&'a str>> + 'a;

/// A task with all that `meta.json` records of it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub(crate) enum Task {
    Tagger(Tagger),
    TableClassifier(TableClassifier),
}

impl Task {
    /// Reads `[task]`, and writes its defaults into the config.
    pub(crate) fn from_config(config: &mut Config, registry: &Registry) -> Result<Self> {
        let name: String = registry.resolve(config, "task.name")?;
        let base = Signature::new().required("name");
        let (signature, build): (_, fn(&_) -> _) = match name.as_str() {
            "tagger" => (Tagger::signature(base), |args| Tagger::new(args).map(Self::Tagger)),
            "table_classifier" => (TableClassifier::signature(base), |args| {
                TableClassifier::new(args).map(Self::TableClassifier)
            }),
            _ => {
                return Err(config.locate(
                    "task.name",
                    Error::unknown("task", &name, ["tagger", "table_classifier"]),
                ));
            }
        };
        let task = build(&registry.resolve_section(config, "task", &signature)?)?;
        config.fill_defaults("task", &signature)?;
        Ok(task)
    }

    /// Reads the training file, from which a task may learn which columns there are.
    pub(crate) fn read_training(&mut self, path: &Path) -> Result<Vec<Example>> {
        match self {
            Self::TableClassifier(task) => {
                require_labels(task.read_training(Lines::open(path)?)?, path)
            }
            Self::Tagger(_) => self.read(path),
        }
    }

    /// Reads a file that has at least one label.
    pub(crate) fn read(&self, path: &Path) -> Result<Vec<Example>> {
        let examples = match self {
            Self::Tagger(task) => task.read(Lines::open(path)?)?,
            Self::TableClassifier(task) => task.read(Lines::open(path)?)?,
        };
        require_labels(examples, path)
    }

    /// Checks what was read from `meta.json`.
    pub(crate) fn check(&self) -> Result<()> {
        if let Self::TableClassifier(task) = self { task.check() } else { Ok(()) }
    }

    /// Learns what encoding needs from the examples that the model is trained on.
    pub(crate) fn fit(&mut self, examples: &[Example]) {
        if let Self::TableClassifier(task) = self {
            task.fit(examples);
        }
    }

    /// The model's input for a batch, in main memory.
    pub(crate) fn encode(&self, examples: &[&Example]) -> Result<Value> {
        match self {
            Self::Tagger(task) => task.encode(examples),
            Self::TableClassifier(task) => task.encode(examples),
        }
    }

    /// Copies `input` to `output`, with labels filled in.
    pub(crate) fn annotate(
        &self,
        input: Lines<'_>,
        format: Option<TextFormat>,
        classify: &Classify<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        match (self, format) {
            (Self::Tagger(task), _) => task.annotate(input, format, classify, output),
            (Self::TableClassifier(task), None) => task.annotate(input, classify, output),
            (_, Some(_)) => {
                Err(Error::invalid("this model reads tables, so no text format applies"))
            }
        }
    }
}

fn require_labels(examples: Vec<Example>, path: &Path) -> Result<Vec<Example>> {
    if examples.iter().flat_map(|example| &example.labels).all(Option::is_none) {
        return Err(Error::invalid("the file has no labelled examples").at(path.display()));
    }
    Ok(examples)
}

fn output_error(error: std::io::Error) -> Error {
    Error::from(error).at("cannot write the output")
}

/// A piece of the input, on its way to the output.
struct Pending<R> {
    record: R,
    example: Example,
    /// Whether the input has run dry, in which case whoever writes it may be waiting for an answer.
    is_urgent: bool,
}

/// Labels records in batches, in bounded memory.
fn stream<R>(
    mut read: impl FnMut() -> Result<Option<Pending<R>>>,
    classify: &Classify<'_>,
    write: impl Fn(&R, &[&str], &mut dyn Write) -> std::io::Result<()>,
    output: &mut dyn Write,
) -> Result<()> {
    loop {
        let (mut batch, mut rows) = (Vec::new(), 0);
        // What came before a bad record is still written.
        let is_finished = loop {
            let pending = match read() {
                Ok(Some(pending)) => pending,
                end => break end.map(|_| true),
            };
            rows += pending.example.labels.len().max(1);
            let is_due = pending.is_urgent || rows >= PREDICTION_ROWS;
            batch.push(pending);
            if is_due {
                break Ok(false);
            }
        };
        let labels = classify(&batch.iter().map(|pending| &pending.example).collect::<Vec<_>>())?;
        let mut rest = &labels[..];
        for pending in &batch {
            let (own, later) = rest.split_at(pending.example.labels.len());
            write(&pending.record, own, output).map_err(output_error)?;
            rest = later;
        }
        output.flush().map_err(output_error)?;
        if is_finished? {
            return Ok(());
        }
    }
}
