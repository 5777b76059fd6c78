//! What each built-in task does in its own way.

use std::io::Write;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sinnet::config::{Arguments, Signature};
use sinnet::{Error, Result, Tensor, Value};

use super::answers::Answerer;
use super::backbone::Backbone;
use super::item::Item;
use super::table::ScaledColumn;
use crate::{Input, Record, TaskState};

/// Outside training, a batch ends once it has this many words or rows.
pub(super) const PREDICTION_BATCH_SIZE: usize = 1024;

/// How a task's files are read, turned into tensors, and written back. It is saved in `meta.json`.
///
/// The methods for training add to `notes` what the user should know of how the data was read.
pub(super) trait DataFormat: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Whether the model gives a row for each word, rather than one for each item.
    const TAGS_WORDS: bool = false;

    /// Whether a pretrained encoder can read its items.
    const TAKES_ENCODER: bool = false;

    /// Adds its keys of `[task]` to `base`.
    fn signature(base: Signature) -> Signature;

    fn new(settings: &Arguments<'_>) -> Result<Self>;

    /// Hands it the task's pretrained encoder. Fails unless it has one exactly if it needs one.
    fn set_backbone(&mut self, _backbone: Option<Arc<Backbone>>) -> Result<()> {
        Ok(())
    }

    /// Keeps the features of a trained model, so that its weights mean what they did.
    fn go_on_from(&mut self, trained: Self) -> Result<()>;

    /// Reads a file with answers.
    fn read(&self, input: Input<'_>) -> Result<Vec<Item>>;

    /// Reads the training file, from which it may learn which columns there are.
    fn read_training(&mut self, input: Input<'_>, _notes: &mut Vec<String>) -> Result<Vec<Item>> {
        self.read(input)
    }

    /// An item for each record, without an answer.
    fn read_records(&self, records: &[Record<'_>]) -> Result<Vec<Item>>;

    /// Fails unless the caller can tell what each row of the records' probabilities stands for.
    fn check_rows_are_known(&self, _records: &[Record<'_>]) -> Result<()> {
        Ok(())
    }

    /// Learns what it needs from the training items, such as the mean of each column.
    fn fit(&mut self, _train: &[&Item], _label_count: usize, _notes: &mut Vec<String>) {}

    /// The number of different ids in the model's input, if they come from a vocabulary.
    fn vocabulary_size(&self) -> Option<usize> {
        None
    }

    /// Adds the files that it needs besides `meta.json`.
    fn save_files(&self, state: TaskState) -> TaskState {
        state
    }

    /// Checks what was read from `meta.json`, and reads its files.
    fn finish_loading(&mut self, _state: &TaskState) -> Result<()> {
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

    /// Copies `input` to `output` with the answers filled in.
    fn write_answers(
        &self,
        input: Input<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()>;
}

/// Fails unless the config describes a word or a text as that of the trained folder did.
pub(super) fn check_same_features(are_same: bool) -> Result<()> {
    if !are_same {
        let problem = "its features are not those of [task]: train with its config.cfg";
        return Err(Error::invalid(problem));
    }
    Ok(())
}

/// The error for a `meta.json` that describes its input twice, or not at all.
pub(super) fn unclear_features() -> Error {
    Error::invalid("a model has exactly one of \"features\", \"tfidf\" and \"encoder\"")
}
