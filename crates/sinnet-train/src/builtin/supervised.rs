//! The [`Task`] of one model that gives a label or a number for each word or row.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sinnet::config::Signature;
use sinnet::{AnyModel, DType, Error, Ops, Plan, Quantization, QuantizeOptions, Result, Value};

use super::divergence::DivergenceTest;
use super::format::DataFormat;
use super::item::{Item, output_rows};
use super::labels::{Labels, check_any_known, check_same_spelling};
use super::loss;
use super::predictor::Predictor;
use crate::{
    ClassScores, Example, Input, Losses, Metric, NumberScores, Sample, Scores, Task, TaskConfig,
    TaskState, TaskType, TrainingData,
};

const LABEL_SMOOTHING: &str = "training.label_smoothing";
/// The number of training items from which the model infers its dims.
const INITIALIZATION_BATCH_SIZE: usize = 8;
/// The number of made-up items in a [`Sample`].
const SAMPLE_SIZE: usize = 3;

pub(super) struct Supervised<F> {
    model: AnyModel,
    format: F,
    /// A regression has none.
    labels: Labels,
    label_smoothing: f64,
    /// Only a task that is being trained has one.
    divergence: Option<DivergenceTest>,
    /// Only a task that is no longer trained has one.
    quantized_plan: Option<Plan<Value, Value>>,
}

/// The task's keys of `meta.json`.
#[derive(Serialize, Deserialize)]
struct Saved<F> {
    labels: Vec<String>,
    #[serde(flatten)]
    format: F,
}

impl<F: DataFormat> Supervised<F> {
    pub(super) fn task_type(name: &str) -> TaskType {
        // Every task has these two keys. Naming them here puts them first in a saved config.
        let base = Signature::new().required("name").optional("encoding", "utf-8");
        TaskType::new(name, F::signature(base), Self::new).with_training_key("label_smoothing", 0.0)
    }

    fn new(config: &TaskConfig<'_>) -> Result<Self> {
        Ok(Self {
            format: F::new(config.settings())?,
            label_smoothing: read_label_smoothing(config)?,
            model: config.resolve("model")?,
            labels: Labels::default(),
            divergence: None,
            quantized_plan: None,
        })
    }

    fn is_regression(&self) -> bool {
        self.format.target().is_some()
    }

    fn predictor(&self) -> Predictor<'_, F> {
        Predictor::new(&self.model, &self.format, self.labels.names())
    }

    /// The predictor for a whole file.
    fn compiled_predictor(&self) -> Predictor<'_, F> {
        match &self.quantized_plan {
            Some(plan) => self.predictor().with_plan(plan.clone()),
            None => self.predictor().compiled(),
        }
    }

    /// The items of a file that needs no answers. It is read just as `predict` reads its input.
    fn read_unlabelled(&self, input: Input<'_>) -> Result<Vec<Item>> {
        let items = RefCell::new(Vec::new());
        let keep_items = |batch: &[&Item]| {
            let with_rows = batch.iter().filter(|item| item.output_rows() > 0);
            items.borrow_mut().extend(with_rows.map(|&item| item.clone()));
            // The copy of the file is thrown away, so any answer will do.
            Ok(vec!["0".to_owned(); output_rows(batch)])
        };
        let format = input.format();
        let labels = self.labels.names();
        self.format.write_answers(input.lines()?, format, labels, &keep_items, &mut io::sink())?;
        Ok(items.into_inner())
    }

    /// Fails if the labels cannot be learnt, or cannot be scored on `dev`.
    fn check_labels(&self, dev: &[&Item], data: &TrainingData<'_>) -> Result<()> {
        let names = self.labels.names();
        if names.len() < 2 {
            let error =
                Error::mismatch("two or more different labels to learn", format!("{names:?}"));
            return Err(error.at(data.train_path.display()));
        }
        let in_dev_file = |error: Error| error.at(dev_source(data).display());
        let dev_labels = Labels::of(dev)?;
        check_any_known(&self.labels, &dev_labels).map_err(in_dev_file)?;
        // Within one file, a random split may well separate two rare labels that look alike.
        if data.dev_path.is_some() {
            check_same_spelling(&self.labels, &dev_labels).map_err(in_dev_file)?;
        }
        Ok(())
    }

    fn check_label_smoothing(&self) -> Result<()> {
        if self.label_smoothing == 0.0 {
            return Ok(());
        }
        if self.is_regression() {
            return Err(Error::invalid("a regression has no labels to smooth"));
        }
        let count = self.labels.names().len();
        if self.label_smoothing >= 1.0 - 1.0 / count as f64 {
            let message =
                format!("with {count} labels, the right one would not stay the likeliest");
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    fn initialize_model(&self, train: &[&Item]) -> Result<()> {
        let batch = &train[..train.len().min(INITIALIZATION_BATCH_SIZE)];
        let predictor = self.predictor();
        let input = predictor.encode(batch)?;
        let output = self.zero_output(&input, batch)?.to_ops(&self.model.ops())?;
        self.model.initialize(&input, &output)?;
        // An output of the wrong shape is best reported now, as a fault of the config.
        predictor.outputs(batch)?;
        Ok(())
    }

    /// Zeros in the shape of the model's output for `items`, whose encoding is `input`.
    fn zero_output(&self, input: &Value, items: &[&Item]) -> Result<Value> {
        let rows = Ops::cpu().zeros([output_rows(items), self.predictor().width()], DType::F32)?;
        self.format.shape_output(input, rows)
    }
}

impl<F: DataFormat> Task for Supervised<F> {
    fn models(&self) -> Vec<AnyModel> {
        vec![self.model.clone()]
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Example>> {
        let name = input.name().to_owned();
        into_examples(self.format.read(input.lines()?)?, &name)
    }

    fn read_training(&mut self, input: Input<'_>) -> Result<Vec<Example>> {
        let name = input.name().to_owned();
        into_examples(self.format.read_training(input.lines()?)?, &name)
    }

    fn initialize(&mut self, data: &TrainingData<'_>) -> Result<()> {
        let train = Example::contents::<Item>(data.train)?;
        let dev = Example::contents::<Item>(data.dev)?;
        check_held_out_has_labels(&dev, data)?;
        self.format.fit(&train);
        if self.is_regression() {
            check_targets_vary(&train, "training", data.train_path)?;
            check_targets_vary(&dev, "development", dev_source(data))?;
        } else {
            self.labels = Labels::of(&train)?;
            self.check_labels(&dev, data)?;
        }
        self.check_label_smoothing().map_err(|error| data.config.locate(LABEL_SMOOTHING, error))?;
        self.initialize_model(&train).map_err(|error| data.config.locate("model", error))
    }

    fn update(&self, batch: &[&Example]) -> Result<Losses> {
        let items = Example::contents::<Item>(batch)?;
        let (guesses, backprop) = self.model.begin_update(&self.predictor().encode(&items)?)?;
        let (gradient, loss) = match self.format.target() {
            Some(target) => loss::regression(&guesses, &items, target)?,
            None => loss::classification(&guesses, &items, &self.labels, self.label_smoothing)?,
        };
        // The trainer stops at any other loss, so its gradient is of no use.
        if loss.is_finite() {
            backprop.call_for_params(gradient)?;
        }
        Ok(loss.into())
    }

    fn main_score(&self) -> Metric {
        if self.is_regression() { NumberScores::metric() } else { ClassScores::metric() }
    }

    fn evaluate(&self, examples: &[&Example]) -> Result<Scores> {
        self.compiled_predictor().score(&Example::contents(examples)?)
    }

    fn predict(&self, input: Input<'_>, output: &mut dyn Write) -> Result<()> {
        let text_format = input.format();
        let lines = input.lines()?;
        let predictor = self.compiled_predictor();
        let answer = |items: &[&Item]| predictor.answers(items);
        self.format.write_answers(lines, text_format, predictor.labels, &answer, output)
    }

    fn save(&self) -> Result<TaskState> {
        TaskState::new(&Saved { labels: self.labels.names().to_vec(), format: &self.format })
    }

    fn load(&mut self, state: &TaskState) -> Result<()> {
        let saved: Saved<F> = state.get()?;
        self.labels = Labels::new(saved.labels)?;
        self.format = saved.format;
        let label_count = self.labels.names().len();
        if (label_count == 0) != self.is_regression() {
            return Err(Error::invalid("a regression has no labels, and any other task has some"));
        }
        self.format.check()?;
        if let Some(width) = self.model.maybe_get_dim("nO")
            && width != self.predictor().width()
        {
            let expected = format!("a label for each of the model's {width} outputs");
            return Err(Error::mismatch(expected, label_count));
        }
        Ok(())
    }

    fn labels(&self) -> &[String] {
        self.labels.names()
    }

    fn sample(&self) -> Result<Option<Sample>> {
        let Some(item) = self.format.sample()? else { return Ok(None) };
        let items = [&item; SAMPLE_SIZE];
        let input = self.format.encode(&items)?;
        // The width of a classifier's output depends on the data's labels.
        let output =
            if self.is_regression() { Some(self.zero_output(&input, &items)?) } else { None };
        Ok(Some(Sample { input, output }))
    }

    fn quantize(&mut self, sample: Input<'_>, options: QuantizeOptions) -> Result<Quantization> {
        let name = sample.name().to_owned();
        let items = self.read_unlabelled(sample)?;
        let items: Vec<&Item> = items.iter().collect();
        let plan = self.predictor().quantized_plan(&items, options);
        let plan = plan.map_err(|error| error.at(name))?;
        let report = plan.quantization().cloned();
        self.quantized_plan = Some(plan);
        report.ok_or_else(|| Error::invalid("the quantized plan has no report"))
    }

    fn set_divergence_baseline(&mut self, train: &[&Example]) -> Result<()> {
        let train = Example::contents(train)?;
        self.divergence = Some(DivergenceTest::new(&self.predictor(), &self.labels, &train)?);
        Ok(())
    }

    fn has_diverged(&self, train: &[&Example]) -> Result<bool> {
        let Some(test) = &self.divergence else { return Ok(false) };
        test.has_diverged(&self.predictor(), &self.labels, &Example::contents(train)?)
    }

    fn divergence_symptom(&self) -> &str {
        if self.is_regression() {
            "fits its training data far worse than at the start"
        } else {
            "rules out the right label for many of its training examples"
        }
    }
}

fn read_label_smoothing(config: &TaskConfig<'_>) -> Result<f64> {
    let smoothing: f64 = config.training_key("label_smoothing")?;
    if !(0.0..1.0).contains(&smoothing) {
        let error = Error::mismatch("a number from 0 to below 1", smoothing);
        return Err(config.config().locate(LABEL_SMOOTHING, error));
    }
    Ok(smoothing)
}

/// Wraps the items of a file, at least one of which must have an answer.
fn into_examples(items: Vec<Item>, file_name: &str) -> Result<Vec<Example>> {
    if !items.iter().any(Item::has_answer) {
        return Err(Error::invalid("the file has no labelled examples").at(file_name));
    }
    let mut examples: Vec<Example> = items.into_iter().map(Item::into_example).collect();
    // `collect` reuses the items' buffer, which is more than twice as large as the examples need.
    examples.shrink_to_fit();
    Ok(examples)
}

/// The file that the development examples came from.
fn dev_source<'a>(data: &TrainingData<'a>) -> &'a Path {
    data.dev_path.unwrap_or(data.train_path)
}

/// A development file always has labels, but the held-out sentences of a partly tagged file may not.
fn check_held_out_has_labels(dev: &[&Item], data: &TrainingData<'_>) -> Result<()> {
    if dev.iter().any(|item| item.has_answer()) {
        return Ok(());
    }
    let error = Error::invalid(format!(
        "holding out {} of {} examples leaves one side without labels: change it, or set paths.dev",
        dev.len(),
        dev.len() + data.train.len()
    ));
    Err(data.config.locate("training.dev_fraction", error))
}

/// `kind` says which rows these are, and `path` is their file.
fn check_targets_vary(items: &[&Item], kind: &str, path: &Path) -> Result<()> {
    if items.iter().all(|item| item.target == items[0].target) {
        let message = format!("all {kind} rows have the same target, so R² cannot score them");
        return Err(Error::invalid(message).at(path.display()));
    }
    Ok(())
}
