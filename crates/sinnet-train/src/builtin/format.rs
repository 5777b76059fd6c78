//! What each built-in task does in its own way.

use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sinnet::config::{Arguments, Signature};
use sinnet::{Result, Tensor, Value};

use super::item::Item;
use super::scaled_column::ScaledColumn;
use crate::{Lines, TextFormat};

/// Outside training, a batch ends once it has this many words or rows.
pub(super) const PREDICTION_BATCH_SIZE: usize = 1024;

/// Gives the answer, as text, for each output row of a batch.
pub(super) type Answer<'a> = dyn Fn(&[&Item]) -> Result<Vec<String>> + 'a;

/// How a task's files are read, turned into tensors, and written back. It is saved in `meta.json`.
pub(super) trait DataFormat: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Adds its keys of `[task]` to `base`.
    fn signature(base: Signature) -> Signature;

    fn new(settings: &Arguments<'_>) -> Result<Self>;

    /// Reads a file with answers.
    fn read(&self, lines: Lines<'_>) -> Result<Vec<Item>>;

    /// Reads the training file, from which it may learn which columns there are.
    fn read_training(&mut self, lines: Lines<'_>) -> Result<Vec<Item>> {
        self.read(lines)
    }

    /// Learns what it needs from the training items, such as the mean of each column.
    fn fit(&mut self, _train: &[&Item]) {}

    /// Checks what was read from `meta.json`.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The model's input for a batch, in main memory.
    fn encode(&self, items: &[&Item]) -> Result<Value>;

    /// Gives `rows` the form that the model's output has for `input`.
    fn shape_output(&self, _input: &Value, rows: Tensor) -> Result<Value> {
        Ok(rows.into())
    }

    /// An item of the right shape, if that is known without any data.
    fn sample(&self) -> Result<Option<Item>>;

    /// The column that a regression predicts. Other tasks predict labels.
    fn target(&self) -> Option<&ScaledColumn> {
        None
    }

    /// Copies `input` to `output` with the answers filled in. `labels` are all that the model has.
    fn write_answers(
        &self,
        input: Lines<'_>,
        format: Option<TextFormat>,
        labels: &[String],
        answer: &Answer<'_>,
        output: &mut dyn Write,
    ) -> Result<()>;
}
