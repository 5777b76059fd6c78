//! A task with its data and its optimizer, and one step of training.

use std::collections::BTreeMap;

use sinnet::bindings::with_random_seed;
use sinnet::config::{Config, Json, Registry};
use sinnet::{AnyModel, Device, Error, ModelDict, Ops, Order, Result};
use sinnet_pipeline::training::{TrainablePipeline, is_pipeline_config};
use sinnet_transformer::Encoder;

use super::batchers::BatchStream;
use super::data::{Data, GivenInputs};
use super::pipeline_settings;
use super::random::{Purpose, stream};
use super::settings::{Batching, Settings};
use super::source::Source;
use super::spelling::{check_pipeline_spelling, check_unlisted_components};
use crate::config_file::check_spelling;
use crate::folder::load_keeping_ties;
use crate::lookup::configured_task;
use crate::parallel::{Workers, combine_gradients, gather_json, own_share};
use crate::pipeline;
use crate::task::{BuiltTask, Epoch, Example, Losses, Task, TrainingData};

pub(super) struct Session {
    /// With all defaults filled in.
    pub(super) config: Config,
    pub(super) settings: Settings,
    pub(super) built: BuiltTask,
    pub(super) data: Data,
    /// A checksum of the data, and of any trained weights that the run starts from.
    pub(super) checksum: u32,
    /// Whether batches come from the held-out examples too.
    pub(super) is_refitting: bool,
    /// In a run by steps, where its batches come from.
    pub(super) stream: Option<BatchStream>,
    /// What the user should know that the task does not say.
    pub(super) own_notes: Vec<String>,
}

/// What one step gave, over all workers.
pub(super) struct Step {
    /// The sum of the task's losses.
    pub(super) loss: f64,
    pub(super) named_losses: BTreeMap<String, f64>,
    /// How much these losses count in the epoch's mean.
    pub(super) weight: f64,
    /// Whether any worker was asked to stop.
    pub(super) should_stop: bool,
}

/// The weights and the optimizer's state before the first step, which a refit goes back to.
pub(super) struct FirstState {
    weights: Vec<u8>,
    optimizer: Vec<u8>,
}

impl Session {
    /// Builds the task, has it read its data, and has it initialize its models.
    pub(super) fn new(
        config: &Config,
        registry: &Registry,
        ops: &Ops,
        inputs: GivenInputs<'_>,
    ) -> Result<Self> {
        if is_pipeline_config(config) {
            return Self::for_pipeline(config, registry, ops, inputs);
        }
        // Its section `[nlp]` may be misspelt.
        if config.contains("components") && !config.contains("task") {
            check_pipeline_spelling(config)?;
        }
        check_spelling(config)?;
        let mut config = registry.fill(config)?;
        let task_type = configured_task(&config, registry)?;
        let settings = Settings::from_config(&mut config, registry, &task_type)?;

        let mut source = None;
        let mut own_notes = Vec::new();
        if let Some(folder) = settings.sources.first() {
            own_notes.push(format!("Going on from the weights in {}.", folder.display()));
            let opened = Source::open(folder, task_type.name(), &config, registry);
            source = Some(opened.map_err(|error| config.locate("training.start_from", error))?);
        }
        let saved = source.as_ref().map(|source| &source.state);
        let seed = stream(settings.seed, Purpose::Construction, 0).next_u64();
        let mut built = with_random_seed(seed, || task_type.build(&mut config, saved, registry))?;
        if let Some(state) = saved {
            let taken_over = built.task.go_on_from(state);
            taken_over.map_err(|error| config.locate("training.start_from", error))?;
        }
        let data = Data::read(&mut *built.task, inputs, &settings, &config, registry)?;

        let mut session = Self::from_parts(config, settings, built, data, own_notes);
        session.checksum ^= source.as_ref().map_or(0, |source| source.checksum);
        if let Some(encoder) = session.task().encoder() {
            session.checksum ^= checksum_of_encoder(encoder)?;
        }
        session.initialize(ops)?;
        if let Some(source) = source {
            let copied = source.copy_into(session.model());
            copied.map_err(|error| session.config.locate("training.start_from", error))?;
        }
        Ok(session)
    }

    fn for_pipeline(
        config: &Config,
        registry: &Registry,
        ops: &Ops,
        inputs: GivenInputs<'_>,
    ) -> Result<Self> {
        if ops.device() != Device::Cpu {
            return Err(Error::invalid("a spaCy pipeline trains only on the CPU"));
        }
        // A typo is best reported first, but a variable may name a setting that only a source has.
        if config.get("").is_ok() {
            check_pipeline_spelling(config)?;
        }
        let trainable = TrainablePipeline::new(config, registry)?;
        check_pipeline_spelling(trainable.config())?;
        let (settings, batch_parts) = pipeline_settings::read(&trainable, registry)?;
        let config = trainable.config().clone();
        let own_notes = check_unlisted_components(&config)?;
        let start_checksum = trainable.checksum();
        let mut built = pipeline::built_task(trainable, batch_parts);
        let data = Data::read(&mut *built.task, inputs, &settings, &config, registry)?;

        let mut session = Self::from_parts(config, settings, built, data, own_notes);
        session.checksum ^= start_checksum;
        session.initialize(ops)?;
        // Labels may come from a file, and in another order they would not fit a checkpoint's weights.
        let labels = session.task().save()?.fields.get("labels").map(Json::to_string);
        session.checksum ^= crc32fast::hash(labels.unwrap_or_default().as_bytes());
        session.plan_steps()?;
        Ok(session)
    }

    fn from_parts(
        config: Config,
        settings: Settings,
        built: BuiltTask,
        data: Data,
        own_notes: Vec<String>,
    ) -> Self {
        let checksum = data.checksum;
        Self {
            config,
            settings,
            built,
            data,
            checksum,
            is_refitting: false,
            stream: None,
            own_notes,
        }
    }

    fn initialize(&mut self, ops: &Ops) -> Result<()> {
        self.built.model.to_ops(ops)?;
        self.built.model.seed_random(stream(self.settings.seed, Purpose::Weights, 0).next_u64());
        let train = if self.refits() { self.data.training_file() } else { self.data.train() };
        self.built.task.initialize(&TrainingData {
            train: &train.iter().collect::<Vec<_>>(),
            dev: &self.data.dev().iter().collect::<Vec<_>>(),
            train_path: &self.data.train_path,
            dev_path: self.data.dev_path.as_deref(),
            config: &self.config,
        })?;
        self.settings.optimizer.scale_learn_rate(self.built.task.learn_rate_factor());
        Ok(())
    }

    /// What the user should know of the data before training starts.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = self.own_notes.clone();
        notes.extend(self.task().notes());
        if self.settings.may_know_examples && self.data.has_held_out() {
            notes.push(
                "If the trained folder has learnt some of these examples, holding them out flatters it: set paths.dev to unseen ones."
                    .into(),
            );
        }
        notes
    }

    /// Whether the run ends with a refit.
    pub(super) fn refits(&self) -> bool {
        self.settings.refit && self.data.has_held_out()
    }

    /// The examples that batches come from now.
    pub(super) fn learnt(&self) -> &[Example] {
        if self.is_refitting { self.data.training_file() } else { self.data.train() }
    }

    pub(super) fn first_state(&self) -> Result<FirstState> {
        Ok(FirstState {
            weights: self.model().to_bytes()?,
            optimizer: self.settings.optimizer.state_to_bytes(self.model())?,
        })
    }

    /// Starts over, to learn from all examples of the training file.
    pub(super) fn begin_refit(&mut self, first: FirstState) -> Result<()> {
        let model = &self.built.model;
        load_keeping_ties(model, &ModelDict::from_bytes(&first.weights)?)?;
        self.settings.optimizer.load_state(model, &first.optimizer)?;
        self.is_refitting = true;
        Ok(())
    }

    /// Tells schedules such as `plateau` how good an epoch was. `earlier` are the epochs that were
    /// scored before it: a refit hears their scores again, and so has the same schedule.
    pub(super) fn record_score(&mut self, epoch: &Epoch, earlier: &[Epoch]) {
        let scored = if epoch.refit { earlier.get(epoch.epoch - 1) } else { Some(epoch) };
        if let Some(merit) = scored.and_then(|scored| self.settings.stopping.merit(scored)) {
            self.settings.optimizer.record_score(merit);
        }
    }

    pub(super) fn task(&self) -> &dyn Task {
        &*self.built.task
    }

    /// All of the task's models as one tree.
    pub(super) fn model(&self) -> &AnyModel {
        &self.built.model
    }

    pub(super) fn counts_steps(&self) -> bool {
        matches!(self.settings.batching, Batching::Steps(_))
    }

    pub(super) fn steps_taken(&self) -> u64 {
        let (steps, _scores) = self.settings.optimizer.progress();
        steps
    }

    /// Has the task measure the weights that the run starts from.
    pub(super) fn set_divergence_baseline(&mut self) -> Result<()> {
        self.built.task.set_divergence_baseline(&self.data.train().iter().collect::<Vec<_>>())
    }

    /// Asks the task about the weights that the models have now.
    pub(super) fn has_diverged(&self) -> Result<bool> {
        self.task().has_diverged(&self.data.train().iter().collect::<Vec<_>>())
    }

    /// The sections of the config on which two runs must agree to be the same run.
    ///
    /// The files' paths and encoding are left out, since data is compared by its checksum.
    pub(super) fn compared_sections(&self) -> Result<Json> {
        let mut sections = Json::default();
        let names: &[&str] = if self.counts_steps() {
            &["nlp", "components", "training", "initialize.components"]
        } else {
            &["task", "training", "model"]
        };
        for &name in names {
            if self.config.contains(name) {
                sections[name] = self.config.get(name)?;
            }
        }
        for name in ["task", "training"] {
            if let Some(Json::Object(section)) = sections.get_mut(name) {
                section.shift_remove("encoding");
            }
        }
        Ok(sections)
    }

    /// Updates the models on one batch, of which this worker takes its share.
    pub(super) fn step(
        &mut self,
        batch: &[usize],
        workers: &dyn Workers,
        wants_to_stop: bool,
    ) -> Result<Step> {
        let examples: Vec<&Example> = batch.iter().map(|&index| &self.learnt()[index]).collect();
        if let Some(rates) = &self.settings.dropout {
            self.model().set_dropout_rate(rates.at(self.steps_taken(), &[]));
        }
        let step = if workers.count() == 1 {
            let losses = self.add_gradients(&examples, 0)?;
            Step {
                loss: losses.total(),
                named_losses: losses.by_name(),
                weight: losses.count().map_or(1.0, |count| count as f64),
                should_stop: wants_to_stop,
            }
        } else {
            self.add_gradients_together(&examples, workers, wants_to_stop)?
        };
        if !step.loss.is_finite() {
            return Err(Error::invalid(
                "the loss is NaN, so training diverged: try a lower learning rate",
            ));
        }
        self.built.model.finish_update(&mut self.settings.optimizer)?;
        self.settings.optimizer.step_schedules();
        Ok(step)
    }

    /// Has the task run both passes on the worker of this `rank`.
    fn add_gradients(&self, examples: &[&Example], rank: usize) -> Result<Losses> {
        let mut random = stream(self.settings.seed, Purpose::Dropout, self.steps_taken());
        // Each worker has its own dropout masks, and the first has those of a run without others.
        if rank > 0 {
            random = random.fork(rank as u64);
        }
        self.model().seed_random(random.next_u64());
        self.task().update(examples)
    }

    /// Runs this worker's share of a batch, and gives every worker the gradients of all of it.
    fn add_gradients_together(
        &self,
        batch: &[&Example],
        workers: &dyn Workers,
        wants_to_stop: bool,
    ) -> Result<Step> {
        let share = own_share(batch, Example::size, workers);
        let mut losses = Losses::new();
        if !share.is_empty() {
            losses = self.add_gradients(&share, workers.rank())?;
        }
        losses.scale_to_share(share.len() as f64 / batch.len() as f64);
        let own_named_losses = losses.by_name();

        // These numbers are summed along with the gradients, which saves a round trip.
        let has_named_losses = !own_named_losses.is_empty();
        let mut extras = [
            losses.total() as f32,
            losses.count().unwrap_or(0) as f32,
            losses.count().is_some().into(),
            wants_to_stop.into(),
            has_named_losses.into(),
        ];
        let example_count = if self.task().sums_gradients() { None } else { Some(share.len()) };
        combine_gradients(self.model(), workers, example_count, &mut extras)?;
        let [loss, count, workers_that_count, workers_that_stop, workers_with_named_losses] =
            extras;
        let weight = if workers_that_count > 0.0 { f64::from(count) } else { 1.0 };

        // Workers may have different names, so those take a message of their own. JSON has no NaN.
        let mut named_losses = BTreeMap::new();
        if workers_with_named_losses > 0.0 && loss.is_finite() {
            for (name, value) in gather_json(workers, &own_named_losses)?.into_iter().flatten() {
                *named_losses.entry(name).or_default() += value / weight.max(1.0);
            }
        }
        let loss = f64::from(loss) / weight.max(1.0);
        Ok(Step { loss, named_losses, weight, should_stop: workers_that_stop > 0.0 })
    }
}

/// A checkpoint's weights fit only the tokenizer that they had, and a refit starts from the first weights.
fn checksum_of_encoder(encoder: &Encoder) -> Result<u32> {
    let mut checksum = crc32fast::Hasher::new();
    for content in encoder.files().values() {
        checksum.update(content);
    }
    for layer in (encoder.model().clone() >> encoder.pooling()?).walk(Order::BreadthFirst) {
        // One from a trained folder has no weights yet, and that folder has a checksum of its own.
        for param in layer.param_names().iter().filter_map(|name| layer.maybe_get_param(name)) {
            checksum.update(&param.to_le_bytes()?);
        }
    }
    Ok(checksum.finalize())
}
