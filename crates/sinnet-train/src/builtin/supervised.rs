//! The [`Task`] of one model that gives labels or a number for each word or row.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sinnet::config::Signature;
use sinnet::{
    AnyModel, DType, Error, Node, Ops, Order, Passes, Plan, Quantization, QuantizeOptions, Result,
    Tensor, Value,
};

use sinnet_transformer::Encoder;

use super::answers::{AnswerKind, Answerer, RowAnswer, applying};
use super::backbone::{Backbone, SavedBackbone};
use super::checks::{check_held_out_has_labels, check_labels, check_one_label_each, check_targets};
use super::divergence::DivergenceTest;
use super::format::DataFormat;
use super::item::{Item, output_rows};
use super::labels::Labels;
use super::objective::{BatchLoss, Calibration, Objective, regression};
use super::runner::{Runner, compile, split_into_batches};
use super::scoring::score;
use super::tagger::show_words;
use crate::{
    Answer, ClassScores, Epoch, Example, Input, LabelSetScores, Losses, Metric, NumberScores,
    Record, Sample, Scores, Task, TaskConfig, TaskState, TaskType, TrainingData,
};

/// The number of training items from which the model infers its dims.
const INITIALIZATION_BATCH_SIZE: usize = 8;
/// The number of made-up items in a [`Sample`].
const SAMPLE_SIZE: usize = 3;

pub(super) struct Supervised<F> {
    /// The whole network.
    model: AnyModel,
    /// What `[model]` describes. That is all of the network, unless a `backbone` is below it.
    head: AnyModel,
    backbone: Option<Arc<Backbone>>,
    format: F,
    /// A regression has none.
    labels: Labels,
    objective: Objective,
    notes: Vec<String>,
    /// Whether it comes from a model folder.
    is_loaded: bool,
    /// The number of labels that `predict` ranks, if it does.
    top: Option<usize>,
    /// Only a task that is being trained has one.
    divergence: Option<DivergenceTest>,
    /// Only a task that is no longer trained has one.
    plan: Option<Plan<Value, Value>>,
}

/// The task's keys of `meta.json`.
#[derive(Serialize, Deserialize)]
struct Saved<F> {
    labels: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    multi_label: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoder: Option<SavedBackbone>,
    #[serde(flatten)]
    format: F,
}

impl<F: DataFormat> Saved<F> {
    fn read(state: &TaskState) -> Result<Self> {
        let mut saved: Self = state.get()?;
        if saved.labels.is_empty() != saved.format.target().is_some() {
            return Err(Error::invalid("a regression has no labels, and any other task has some"));
        }
        saved.format.finish_loading(state)?;
        Ok(saved)
    }
}

impl<F: DataFormat> Supervised<F> {
    pub(super) fn task_type(name: &str) -> TaskType {
        // Every task has these two keys. Naming them here puts them first in a saved config.
        let base = Signature::new().required("name").optional("encoding", "utf-8");
        let mut signature = F::signature(base);
        if F::TAKES_ENCODER {
            signature = Backbone::signature(signature);
        }
        Objective::add_keys(TaskType::new(name, signature, Self::new))
    }

    fn new(config: &TaskConfig<'_>) -> Result<Self> {
        let mut format = F::new(config.settings())?;
        let head: AnyModel = config.resolve("model")?;
        let mut backbone = None;
        if F::TAKES_ENCODER {
            backbone = Backbone::for_task(config, F::TAGS_WORDS)?.map(Arc::new);
        }
        // A trained folder's own format replaces this one when it is loaded.
        if backbone.is_some() && config.settings().get::<Option<String>>("encoder")?.is_some() {
            format.set_backbone(backbone.clone())?;
        }
        let model = match &backbone {
            Some(backbone) => backbone.below(&head),
            None => head.clone(),
        };
        Ok(Self {
            objective: Objective::new(config, &head)?,
            format,
            model,
            head,
            backbone,
            labels: Labels::default(),
            notes: Vec::new(),
            is_loaded: false,
            top: None,
            divergence: None,
            plan: None,
        })
    }

    fn is_regression(&self) -> bool {
        self.format.target().is_some()
    }

    fn is_multi_label(&self) -> bool {
        !self.is_regression() && self.objective.head.is_multi_label()
    }

    fn runner(&self) -> Runner<'_, F> {
        Runner {
            model: &self.model,
            format: &self.format,
            frozen: None,
            labels: self.labels.names(),
            is_multi_label: self.is_multi_label(),
            plan: self.plan.as_ref(),
        }
    }

    /// The runner for examples that come again in each epoch. Below a frozen encoder it runs only the head.
    fn example_runner(&self) -> Runner<'_, F> {
        match self.backbone.as_deref() {
            Some(backbone) if backbone.is_frozen() => {
                Runner { model: &self.head, frozen: Some(backbone), ..self.runner() }
            }
            _ => self.runner(),
        }
    }

    fn passes(&self, wanted: Passes) -> Passes {
        if self.backbone.is_some() { Encoder::passes() } else { wanted }
    }

    /// The plan for a whole file.
    fn plan_for_file(&self) -> Option<Plan<Value, Value>> {
        self.plan.clone().or_else(|| compile(&self.model, self.passes(Passes::default())))
    }

    /// The items of a file that needs no answers. It is read just as `predict` reads its input.
    fn read_unlabelled(&self, input: Input<'_>) -> Result<Vec<Item>> {
        let items = RefCell::new(Vec::new());
        let keep_items = |batch: &[&Item]| {
            let with_rows = batch.iter().filter(|item| item.output_rows() > 0);
            items.borrow_mut().extend(with_rows.map(|&item| item.clone()));
            // The copy of the file is thrown away, so any answer will do.
            Ok(vec![RowAnswer::One("0".into()); output_rows(batch)])
        };
        let labels = self.labels.names();
        let answerer = Answerer { labels, kind: AnswerKind::One, answer: Box::new(keep_items) };
        self.format.write_answers(input, &answerer, &mut io::sink())?;
        Ok(items.take())
    }

    /// Adds the labels of `train` to any that a trained folder gave, and sets the loss up for them.
    fn learn_labels(
        &mut self,
        train: &[&Item],
        dev: &[&Item],
        data: &TrainingData<'_>,
    ) -> Result<()> {
        let in_train_file = |error: Error| error.at(data.train_path.display());
        if train.iter().chain(dev).any(|item| item.label_set.is_some()) {
            self.objective.head.make_multi_label().map_err(in_train_file)?;
            self.notes.push("An example may have any number of labels.".into());
        }
        let changes = self.labels.compare_with_new_data(train, self.is_multi_label());
        self.notes.extend(changes.map_err(in_train_file)?);
        self.labels = self.labels.extended_by(train)?;
        if F::TAGS_WORDS && self.is_multi_label() {
            let error = Error::invalid("a word has one tag, so its labels must be exclusive");
            return Err(data.config.locate("model", error));
        }
        check_labels(&self.labels, self.is_multi_label(), train, dev, data)?;
        self.objective.prepare(&self.labels, train, data.config)
    }

    /// The layers that have a row for each id of the vocabulary.
    fn bag_layers(&self) -> Vec<Node> {
        let mut layers = self.model.walk(Order::BreadthFirst);
        layers.retain(|layer| layer.name() == "embed_bag");
        layers
    }

    fn initialize_model(&self, train: &[&Item]) -> Result<()> {
        if let Some(size) = self.format.vocabulary_size() {
            for layer in self.bag_layers() {
                layer.set_dim("nV", size).map_err(|error| self.model.locate(&layer, error))?;
            }
        }
        let batch = &train[..train.len().min(INITIALIZATION_BATCH_SIZE)];
        let runner = self.runner();
        let input = match &self.backbone {
            Some(backbone) => {
                backbone.prepare()?;
                backbone.predict(batch)?
            }
            None => runner.encode(batch)?,
        };
        let output = self.zero_output(&input, batch)?.to_ops(&self.model.ops())?;
        // An output of the wrong shape is best reported now, as a fault of the config.
        let tried = self.head.initialize(&input, &output).and_then(|_| runner.outputs(batch));
        match tried {
            Err(error) if self.backbone.is_some() => Err(error.at(
                "on the vectors of task.encoder, which `sinnet init tagger_encoder` and `text_encoder` have layers for",
            )),
            _ => tried.map(drop),
        }
    }

    /// Zeros in the shape of the model's output for `items`, whose encoding is `input`.
    fn zero_output(&self, input: &Value, items: &[&Item]) -> Result<Value> {
        let rows = Ops::cpu().zeros([output_rows(items), self.runner().width()], DType::F32)?;
        self.format.shape_output(input, rows)
    }

    /// Fails unless `meta.json` and the task's files belong to the loaded weights.
    fn check_fits_model(&self, is_multi_label: bool) -> Result<()> {
        if let Some(width) = self.head.maybe_get_dim("nO")
            && width != self.runner().width()
        {
            let expected = format!("a label for each of the model's {width} outputs");
            return Err(Error::mismatch(expected, self.labels.names().len()));
        }
        if is_multi_label != self.is_multi_label() {
            return Err(Error::invalid("\"multi_label\" does not suit the model's last layer"));
        }
        let Some(size) = self.format.vocabulary_size() else { return Ok(()) };
        for layer in self.bag_layers() {
            let rows = layer.get_dim("nV")?;
            if rows != size {
                let expected = format!("a vocabulary with a line for each of the {rows} rows");
                return Err(self.model.locate(&layer, Error::mismatch(expected, size)));
            }
        }
        Ok(())
    }

    /// The answer for an item whose rows of the model's output are `rows`.
    fn answer_for<'a>(&self, runner: &Runner<'a, F>, rows: &[f32]) -> Answer<'a> {
        if let Some(target) = self.format.target() {
            Answer::Number(target.decode(rows[0]))
        } else if F::TAGS_WORDS {
            Answer::Tags(rows.chunks(runner.width()).map(|row| runner.best_label(row)).collect())
        } else if runner.is_multi_label {
            Answer::Labels(applying(runner.labels, rows))
        } else {
            Answer::Label(runner.best_label(rows))
        }
    }

    /// Calls `work` on the records' items, a batch at a time. Each batch is dropped afterwards, with
    /// the features that were worked out for it.
    fn for_each_batch(
        &self,
        records: &[Record<'_>],
        mut work: impl FnMut(&[&Item]) -> Result<()>,
    ) -> Result<()> {
        let items = self.format.read_records(records)?;
        let all: Vec<&Item> = items.iter().collect();
        if all.len() == 1 {
            return work(&all);
        }
        let lengths: Vec<usize> = split_into_batches(&all).into_iter().map(<[_]>::len).collect();
        let mut items = items.into_iter();
        for length in lengths {
            let batch: Vec<Item> = items.by_ref().take(length).collect();
            work(&batch.iter().collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

impl<F: DataFormat> Task for Supervised<F> {
    fn models(&self) -> Vec<AnyModel> {
        vec![self.model.clone()]
    }

    fn go_on_from(&mut self, state: &TaskState) -> Result<()> {
        let saved = Saved::<F>::read(state)?;
        self.labels = Labels::new(saved.labels)?;
        if saved.multi_label {
            self.objective.head.make_multi_label()?;
        }
        self.format.go_on_from(saved.format)
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Example>> {
        let name = input.name().to_owned();
        let items = self.format.read(input)?;
        // While training, the development file may still make the model one of several labels.
        if self.is_loaded && !self.is_multi_label() {
            check_one_label_each(&items).map_err(|error| error.at(&name))?;
        }
        into_examples(items, &name)
    }

    fn read_training(&mut self, input: Input<'_>) -> Result<Vec<Example>> {
        let name = input.name().to_owned();
        into_examples(self.format.read_training(input, &mut self.notes)?, &name)
    }

    fn initialize(&mut self, data: &TrainingData<'_>) -> Result<()> {
        let train = Example::contents::<Item>(data.train)?;
        let dev = Example::contents::<Item>(data.dev)?;
        check_held_out_has_labels(&dev, data)?;
        if self.is_regression() {
            check_targets(&train, &dev, data)?;
            self.objective.check_unused(data.config)?;
        } else {
            self.learn_labels(&train, &dev, data)?;
        }
        self.notes.extend(self.take_cut_warning());
        self.format.fit(&train, self.labels.names().len(), &mut self.notes);
        self.initialize_model(&train).map_err(|error| data.config.locate("model", error))
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn update(&self, batch: &[&Example]) -> Result<Losses> {
        let items = Example::contents::<Item>(batch)?;
        let runner = self.example_runner();
        let (guesses, backprop) = runner.model.begin_update(&runner.encode(&items)?)?;
        let BatchLoss { gradient, losses } = match self.format.target() {
            Some(target) => regression(&guesses, &items, target)?,
            None => self.objective.loss(&guesses, &items, &self.labels)?,
        };
        // The trainer stops at any other loss, so its gradient is of no use.
        if losses.total().is_finite() {
            backprop.call_for_params(gradient)?;
        }
        Ok(losses)
    }

    fn main_score(&self) -> Metric {
        if self.is_regression() {
            NumberScores::metric()
        } else if self.is_multi_label() {
            LabelSetScores::metric()
        } else {
            ClassScores::metric()
        }
    }

    fn evaluate(&self, examples: &[&Example]) -> Result<Scores> {
        let runner = self.example_runner();
        let plan = if runner.frozen.is_some() { None } else { self.plan_for_file() };
        let runner = Runner { plan: plan.as_ref(), ..runner };
        score(&runner, &self.labels, &Example::contents(examples)?)
    }

    fn evaluate_epoch(&self, dev: &[&Example]) -> Result<Scores> {
        if !self.objective.calibrates {
            return self.evaluate(dev);
        }
        let items = Example::contents(dev)?;
        let calibration =
            self.objective.fit_calibration(&self.example_runner(), &self.labels, &items)?;
        self.objective.head.set_calibration(calibration);
        let scores = self.evaluate(dev);
        self.objective.head.set_calibration(Calibration::NONE);
        Ok(calibration.add_to(scores?))
    }

    fn set_calibration(&self, epoch: Option<&Epoch>) -> Result<()> {
        if self.objective.calibrates {
            let found = epoch.map(|epoch| Calibration::from_scores(&epoch.other_scores));
            self.objective.head.set_calibration(found.unwrap_or(Calibration::NONE));
        }
        Ok(())
    }

    fn set_top(&mut self, count: usize) -> Result<()> {
        if self.is_regression() || F::TAGS_WORDS {
            return Err(Error::invalid("only a classifier of texts or rows ranks its labels"));
        }
        self.top = Some(count.min(self.labels.names().len()));
        Ok(())
    }

    fn predict(&self, input: Input<'_>, output: &mut dyn Write) -> Result<()> {
        let kind = match self.top {
            Some(count) => AnswerKind::Top(count),
            None if self.is_multi_label() => AnswerKind::Several,
            None => AnswerKind::One,
        };
        let plan = self.plan_for_file();
        let runner = Runner { plan: plan.as_ref(), ..self.runner() };
        let answer = Box::new(|items: &[&Item]| runner.answers(items, kind));
        self.format.write_answers(input, &Answerer { labels: runner.labels, kind, answer }, output)
    }

    fn compile(&mut self) -> Result<()> {
        self.plan = self.plan_for_file();
        Ok(())
    }

    fn answer(&self, records: &[Record<'_>]) -> Result<Vec<Answer<'_>>> {
        let runner = self.runner();
        let mut answers = Vec::with_capacity(records.len());
        self.for_each_batch(records, |batch| {
            let outputs = runner.outputs(batch)?;
            let mut rest = &outputs[..];
            for item in batch {
                let (own, after) = rest.split_at(item.output_rows() * runner.width());
                let record = records[answers.len()];
                answers.push(show_words(self.answer_for(&runner, own), record, item));
                rest = after;
            }
            Ok(())
        })?;
        Ok(answers)
    }

    fn probabilities(&self, records: &[Record<'_>]) -> Result<Tensor> {
        if self.is_regression() {
            return Err(Error::invalid("a regression gives numbers, which have no probabilities"));
        }
        self.format.check_rows_are_known(records)?;
        let runner = self.runner();
        let mut values = Vec::new();
        self.for_each_batch(records, |batch| {
            values.extend(runner.probabilities(batch)?);
            Ok(())
        })?;
        Ok(Tensor::new([values.len() / runner.width(), runner.width()], values)?)
    }

    fn save(&self) -> Result<TaskState> {
        let labels = self.labels.names().to_vec();
        let encoder = self.backbone.as_ref().map(|backbone| backbone.saved());
        let saved =
            Saved { labels, multi_label: self.is_multi_label(), encoder, format: &self.format };
        let state = self.format.save_files(TaskState::new(&saved)?);
        Ok(match &self.backbone {
            Some(backbone) => backbone.save_files(state),
            None => state,
        })
    }

    fn load(&mut self, state: &TaskState) -> Result<()> {
        let saved = Saved::<F>::read(state)?;
        self.labels = Labels::new(saved.labels)?;
        self.format = saved.format;
        self.format.set_backbone(self.backbone.clone())?;
        self.is_loaded = true;
        self.check_fits_model(saved.multi_label)
    }

    fn labels(&self) -> &[String] {
        self.labels.names()
    }

    fn encoder(&self) -> Option<&Encoder> {
        Some(self.backbone.as_ref()?.encoder())
    }

    fn take_cut_warning(&self) -> Option<String> {
        let backbone = self.backbone.as_ref()?;
        backbone.encoder().cut_warning(backbone.take_cut_count())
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

    fn quantize(
        &mut self,
        sample: Input<'_>,
        mut options: QuantizeOptions,
    ) -> Result<Quantization> {
        options.passes = self.passes(options.passes);
        let name = sample.name().to_owned();
        let items = self.read_unlabelled(sample)?;
        let items: Vec<&Item> = items.iter().collect();
        // Only the cuts of the real input are worth a warning.
        self.take_cut_warning();
        let plan = self.runner().quantized_plan(&items, options);
        let plan = plan.map_err(|error| error.at(name))?;
        let report = plan.quantization().cloned();
        self.plan = Some(plan);
        report.ok_or_else(|| Error::invalid("the quantized plan has no report"))
    }

    fn set_divergence_baseline(&mut self, train: &[&Example]) -> Result<()> {
        let train = Example::contents(train)?;
        self.divergence = Some(DivergenceTest::new(&self.runner(), &self.labels, &train)?);
        Ok(())
    }

    fn has_diverged(&self, train: &[&Example]) -> Result<bool> {
        let Some(test) = &self.divergence else { return Ok(false) };
        test.has_diverged(&self.example_runner(), &self.labels, &Example::contents(train)?)
    }

    fn divergence_symptom(&self) -> &str {
        if self.is_regression() {
            "fits its training data far worse than at the start"
        } else {
            "rules out the right label for many of its training examples"
        }
    }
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
