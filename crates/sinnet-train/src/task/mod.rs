//! The [`Task`] trait, and the types that a task exchanges with the trainer.

mod answers_only;
mod epoch;
mod example;
mod input;
mod losses;
mod record;
mod registry;
mod state;

use std::io::Write;
use std::path::Path;

pub use epoch::{DevScore, Epoch};
pub use example::Example;
pub use input::{Input, TextFormat};
pub use losses::Losses;
pub use record::{Answer, Record};
pub(crate) use registry::BuiltTask;
pub use registry::{TaskConfig, TaskType};
use sinnet::config::Config;
use sinnet::{AnyModel, Error, Quantization, QuantizeOptions, Result, Tensor, Value};
use sinnet_transformer::Encoder;
pub use state::TaskState;

use crate::scores::{Metric, Scores};

/// A problem to learn: its data, models, losses, scores and predictions.
///
/// The [`Trainer`](crate::Trainer) supplies the rest: batches, the optimizer, checkpoints, workers
/// and reports. Register a task with a [`TaskType`]. `docs/tasks.md` has a whole example.
///
/// | Command | Calls, in order |
/// |---|---|
/// | `train` | [`read_training`](Self::read_training), [`read`](Self::read) for a development file, [`initialize`](Self::initialize), [`update`](Self::update) for each batch, and after each epoch [`evaluate`](Self::evaluate) and [`save`](Self::save) |
/// | `evaluate` | [`load`](Self::load), [`read`](Self::read), [`evaluate`](Self::evaluate) |
/// | `predict` | [`load`](Self::load), [`predict`](Self::predict) |
/// | A [`Predictor`](crate::Predictor) | [`load`](Self::load), [`compile`](Self::compile), and then [`answer`](Self::answer) or [`probabilities`](Self::probabilities) from any thread |
///
/// With `--quantize`, [`quantize`](Self::quantize) is called right after `load`.
///
/// A resumed run initializes the task again and then loads the models from the checkpoint. So
/// whatever changes after `initialize` must be kept in the models, as params or attrs.
pub trait Task: Send + Sync {
    /// The models to train and save, of which there must be at least one. They may share layers.
    ///
    /// It is called once, right after the task is built. Weights are saved by position, so the
    /// order must always be the same.
    fn models(&self) -> Vec<AnyModel>;

    /// Reads a file of examples with their right answers.
    fn read(&self, input: Input<'_>) -> Result<Vec<Example>>;

    /// Gives the models their first weights, and learns what the task needs from the data, such as
    /// its labels. The models are already on their device, and seeded.
    fn initialize(&mut self, data: &TrainingData<'_>) -> Result<()>;

    /// Runs the forward and backward passes on a batch, which is never empty. The trainer applies
    /// the gradients.
    ///
    /// Divide the gradients by `batch.len()`, as Sinnet's losses do. The trainer relies on that
    /// when several workers share a batch, unless the task [sums them](Self::sums_gradients).
    fn update(&self, batch: &[&Example]) -> Result<Losses>;

    /// The score by which epochs are compared, unless `training.best_by` names another. Higher must
    /// be better.
    fn main_score(&self) -> Metric;

    /// Scores the models on some examples. The scores must include the [main one](Self::main_score).
    fn evaluate(&self, examples: &[&Example]) -> Result<Scores>;

    /// Reads `input`, and writes the models' answers to `output`.
    fn predict(&self, input: Input<'_>, output: &mut dyn Write) -> Result<()>;

    /// What a model folder must hold besides the config and the weights, such as labels or a
    /// vocabulary. It is also called before the first epoch, to check the output folder.
    fn save(&self) -> Result<TaskState> {
        Ok(TaskState::default())
    }

    /// Restores what [`save`](Self::save) gave. The models already have their saved weights.
    fn load(&mut self, _state: &TaskState) -> Result<()> {
        Ok(())
    }

    /// Reads the training file. Override it to learn about the file itself, such as its columns.
    fn read_training(&mut self, input: Input<'_>) -> Result<Vec<Example>> {
        self.read(input)
    }

    /// The labels that `train` lists at its start, and that `export` stores in an ONNX file.
    fn labels(&self) -> &[String] {
        &[]
    }

    /// The scores that `train` shows beside the main one.
    fn shown_scores(&self) -> Vec<Metric> {
        Vec::new()
    }

    /// Whether [`update`](Self::update) sums the gradients over a batch, instead of dividing them
    /// by its size. The gradients of several workers are then added up as they are.
    fn sums_gradients(&self) -> bool {
        false
    }

    /// For each of some shuffled examples, whether it is held out where there is no development
    /// file. By default those are the last `count`.
    fn choose_held_out(&self, examples: &[&Example], count: usize) -> Result<Vec<bool>> {
        Ok((0..examples.len()).map(|position| position + count >= examples.len()).collect())
    }

    /// What the config's learning rate is multiplied by. It is asked once, after
    /// [`initialize`](Self::initialize).
    fn learn_rate_factor(&self) -> f64 {
        1.0
    }

    /// Sentences that `train` prints at its start, such as how each column was read.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// A sentence that says how many inputs were too long and were read only in part, if any were
    /// since this was last called.
    fn take_cut_warning(&self) -> Option<String> {
        None
    }

    /// The pretrained encoder that its network stands on, if there is one.
    fn encoder(&self) -> Option<&Encoder> {
        None
    }

    /// [`evaluate`](Self::evaluate) after an epoch. Override it to fit something on the development
    /// examples, such as a temperature, and return that among the scores.
    fn evaluate_epoch(&self, dev: &[&Example]) -> Result<Scores> {
        self.evaluate(dev)
    }

    /// Gives the models the attrs that [`evaluate_epoch`](Self::evaluate_epoch) found for `epoch`.
    /// It is called just before they are saved, and then with `None` to restore those for training.
    fn set_calibration(&self, _epoch: Option<&Epoch>) -> Result<()> {
        Ok(())
    }

    /// Takes over what [`save`](Self::save) gave for the folder that `training.start_from` names.
    /// It is called before any data is read.
    ///
    /// After [`initialize`](Self::initialize), the trainer copies each saved param into the start of
    /// the new one. So new labels, or new words of a vocabulary, must come after the old ones.
    fn go_on_from(&mut self, _state: &TaskState) -> Result<()> {
        Err(Error::invalid("this task cannot go on from a trained folder"))
    }

    /// Has [`predict`](Self::predict) write the `count` likeliest labels, each with its probability.
    fn set_top(&mut self, _count: usize) -> Result<()> {
        Err(Error::invalid("this task does not rank its answers"))
    }

    /// Prepares a loaded task for many small calls, as by compiling its models.
    fn compile(&mut self) -> Result<()> {
        Ok(())
    }

    /// An answer for each record. By default, [`predict`](Self::predict) gets a line for each and
    /// must write one for each.
    fn answer(&self, records: &[Record<'_>]) -> Result<Vec<Answer<'_>>> {
        record::answer_by_lines(records, |input, output| self.predict(input, output))
    }

    /// For each record, the probability of each of the [`labels`](Self::labels): `(records, labels)`.
    fn probabilities(&self, _records: &[Record<'_>]) -> Result<Tensor> {
        Err(Error::invalid("this task gives no probabilities"))
    }

    /// A made-up batch for a task with one model. `export` and `inspect --plan` need it, and
    /// `inspect` infers a config's dims from it.
    fn sample(&self) -> Result<Option<Sample>> {
        Ok(None)
    }

    /// Makes a [quantized plan](sinnet::Model::compile_quantized_with) from the inputs in `sample`,
    /// for [`evaluate`](Self::evaluate) and [`predict`](Self::predict) to use, and returns its report.
    /// It is called only on a task that has been loaded, and that is not trained any further.
    fn quantize(&mut self, _sample: Input<'_>, _options: QuantizeOptions) -> Result<Quantization> {
        Err(Error::invalid("this task has no way to quantize its models"))
    }

    /// Measures the models as they are before training, for [`has_diverged`](Self::has_diverged)
    /// to compare with. It is called once as the run starts, before any checkpoint is loaded, so it
    /// sees weights that a program has loaded since [`initialize`](Self::initialize).
    ///
    /// Like `has_diverged`, it is called only on the first worker.
    fn set_divergence_baseline(&mut self, _train: &[&Example]) -> Result<()> {
        Ok(())
    }

    /// Whether training has blown up, judging by the training examples. It is asked after each
    /// epoch. A diverged epoch is never saved, and a run that ends on one fails.
    ///
    /// The trainer itself stops at a loss or a weight that is not finite.
    fn has_diverged(&self, _train: &[&Example]) -> Result<bool> {
        Ok(false)
    }

    /// What [`has_diverged`](Self::has_diverged) looks for, as the end of the sentence "training
    /// diverged, and the model ...".
    fn divergence_symptom(&self) -> &str {
        "fits its training data far worse than at the start"
    }
}

/// What [`Task::initialize`] is given.
#[non_exhaustive]
pub struct TrainingData<'a> {
    /// The examples to train on. There is at least one. With `training.refit`, those that are held
    /// out at first are among them.
    pub train: &'a [&'a Example],
    /// The examples to evaluate on. There are none only if `training.dev_fraction` is 0.
    pub dev: &'a [&'a Example],
    /// The training file.
    pub train_path: &'a Path,
    /// The development file, or `None` if `dev` was held out from the training file.
    pub dev_path: Option<&'a Path>,
    /// The run's config, whose [`locate`](Config::locate) gives an error the line of a setting.
    pub config: &'a Config,
}

/// A made-up batch, from which a model's dims can be inferred.
pub struct Sample {
    /// An input of the kind and width that the model takes.
    pub input: Value,
    /// An output of the right shape, if the task fixes that without seeing any data.
    pub output: Option<Value>,
}
