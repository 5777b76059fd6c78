//! What a model is for: how its files are read, turned into tensors, and written back.

mod labels;
mod stream;
mod table;
mod tagger;
mod text_classifier;
mod word_features;

use std::io::Write;

pub(crate) use labels::{check_any_known, check_same_spelling, distinct_labels};
use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Config, Registry, Signature};
use sinnet::{Error, Result, Value};
pub(crate) use table::Scaled;
use table::{TableClassifier, TableRegressor};
use tagger::Tagger;
pub use tagger::TextFormat;
use text_classifier::TextClassifier;

use sinnet_data::Lines;

/// Outside training, a batch ends once it has this many words or rows.
pub(crate) const PREDICTION_ROWS: usize = 1024;

/// A sentence, a text or a table's row.
#[derive(Default)]
pub(crate) struct Example {
    /// The features of a task on text.
    ids: Vec<u64>,
    /// The features of a task on a table.
    numbers: Vec<f64>,
    /// The number of words, or 1 for a table's row.
    pub(crate) size: usize,
    /// One for each row of the model's output. `None` where the file gives no label.
    pub(crate) labels: Vec<Option<String>>,
    /// Whether its label was a string of JSON.
    has_string_label: bool,
    /// The right answer of a regression.
    pub(crate) target: Option<f64>,
}

impl Example {
    pub(crate) fn has_answer(&self) -> bool {
        self.target.is_some() || self.labels.iter().any(Option::is_some)
    }

    /// Feeds all that training sees of it to a checksum.
    pub(crate) fn digest(&self, hasher: &mut crc32fast::Hasher) {
        let numbers = self.numbers.iter().chain(&self.target).map(|number| number.to_bits());
        for word in numbers.chain(self.ids.iter().copied()).chain([self.size as u64]) {
            hasher.update(&word.to_le_bytes());
        }
        for label in &self.labels {
            hasher.update(label.as_deref().unwrap_or_default().as_bytes());
            hasher.update(b"\n");
        }
    }
}

/// Gives the answer, as text, for each output row of some examples.
pub(crate) type Answer<'a> = dyn Fn(&[&Example]) -> Result<Vec<String>> + 'a;

/// What a task needs of a model to fill in a file.
pub(crate) struct Predictor<'a> {
    /// All labels that it can give.
    pub(crate) labels: &'a [String],
    pub(crate) answer: &'a Answer<'a>,
}

/// What each task does in its own way.
pub(crate) trait Job {
    /// Reads a file with answers.
    fn read(&self, lines: Lines<'_>) -> Result<Vec<Example>>;

    /// Reads the training file, from which a task may learn which columns there are.
    fn read_training(&mut self, lines: Lines<'_>) -> Result<Vec<Example>> {
        self.read(lines)
    }

    /// Learns what encoding needs from the examples that the model is trained on.
    fn fit(&mut self, _examples: &[Example]) {}

    /// Checks what was read from `meta.json`.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The model's input for a batch, in main memory.
    fn encode(&self, examples: &[&Example]) -> Result<Value>;

    /// An example of the right shape, if that is known without any data.
    fn sample(&self) -> Option<Example>;

    /// What a regression predicts. Other tasks predict labels.
    fn target(&self) -> Option<&Scaled> {
        None
    }

    /// Copies `input` to `output`, with answers filled in.
    fn annotate(
        &self,
        input: Lines<'_>,
        format: Option<TextFormat>,
        predictor: &Predictor<'_>,
        output: &mut dyn Write,
    ) -> Result<()>;
}

macro_rules! tasks {
    ($($name:literal => $type:ident),*) => {
        /// A task with all that `meta.json` records of it.
        #[derive(Clone, Serialize, Deserialize)]
        #[serde(tag = "task")]
        pub(crate) enum Task {
            $(#[serde(rename = $name)] $type($type)),*
        }

        impl Task {
            pub(crate) fn job(&self) -> &dyn Job {
                match self { $(Self::$type(job) => job),* }
            }

            pub(crate) fn job_mut(&mut self) -> &mut dyn Job {
                match self { $(Self::$type(job) => job),* }
            }

            /// The settings of the task of this name, and what builds it from them.
            fn find(name: &str) -> Result<(Signature, fn(&Arguments<'_>) -> Result<Self>)> {
                let base = Signature::new().required("name").optional("encoding", "utf-8");
                match name {
                    $($name => Ok(($type::signature(base), |args| $type::new(args).map(Self::$type))),)*
                    _ => Err(Error::unknown("task", name, [$($name),*])),
                }
            }
        }
    };
}

tasks!(
    "tagger" => Tagger,
    "text_classifier" => TextClassifier,
    "table_classifier" => TableClassifier,
    "table_regressor" => TableRegressor
);

impl Task {
    /// Reads `[task]`, and writes its defaults into the config.
    pub(crate) fn from_config(config: &mut Config, registry: &Registry) -> Result<Self> {
        let name: String = registry.resolve(config, "task.name")?;
        let (signature, build) =
            Self::find(&name).map_err(|error| config.locate("task.name", error))?;
        let task = build(&registry.resolve_section(config, "task", &signature)?)?;
        config.fill_defaults("task", &signature)?;
        Ok(task)
    }
}

/// Reads a file, which must have at least one answer.
pub(crate) fn read_file(
    lines: Lines<'_>,
    read: impl FnOnce(Lines<'_>) -> Result<Vec<Example>>,
) -> Result<Vec<Example>> {
    let name = lines.name().to_owned();
    let examples = read(lines)?;
    if !examples.iter().any(Example::has_answer) {
        return Err(Error::invalid("the file has no labelled examples").at(name));
    }
    Ok(examples)
}
