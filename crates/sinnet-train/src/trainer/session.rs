//! A task with its data and its optimizer, and one step of training.

use std::collections::BTreeMap;

use sinnet::bindings::with_random_seed;
use sinnet::config::{Config, Json, Registry};
use sinnet::schedules::{Schedule, minibatch};
use sinnet::{AnyModel, Error, Ops, Result};

use super::data::Data;
use super::random::{Purpose, stream};
use super::settings::Settings;
use crate::config_file::check_spelling;
use crate::lookup::configured_task;
use crate::parallel::{Workers, combine_gradients, gather_json, own_share};
use crate::task::{BuiltTask, Example, Losses, Task, TrainingData};

pub(super) struct Session {
    /// With all defaults filled in.
    pub(super) config: Config,
    pub(super) settings: Settings,
    pub(super) built: BuiltTask,
    pub(super) data: Data,
}

/// What one step gave, over all workers.
pub(super) struct Step {
    /// The sum of the task's losses.
    pub(super) loss: f64,
    pub(super) named_losses: BTreeMap<String, f64>,
    /// Whether any worker was asked to stop.
    pub(super) should_stop: bool,
}

impl Session {
    /// Builds the task, has it read its data, and has it initialize its models.
    pub(super) fn new(config: &Config, registry: &Registry, ops: &Ops) -> Result<Self> {
        check_spelling(config)?;
        let mut config = registry.fill(config)?;
        let task_type = configured_task(&config, registry)?;
        let settings = Settings::from_config(&mut config, registry, &task_type)?;

        let seed = stream(settings.seed, Purpose::Construction, 0).next_u64();
        let mut built = with_random_seed(seed, || task_type.build(&mut config, registry))?;
        let data = Data::read(&mut *built.task, &settings, &config)?;

        built.model.to_ops(ops)?;
        built.model.seed_random(stream(settings.seed, Purpose::Weights, 0).next_u64());
        built.task.initialize(&TrainingData {
            train: &data.train.iter().collect::<Vec<_>>(),
            dev: &data.dev.iter().collect::<Vec<_>>(),
            train_path: &settings.train_path,
            dev_path: settings.dev_path.as_deref(),
            config: &config,
        })?;
        Ok(Self { config, settings, built, data })
    }

    pub(super) fn task(&self) -> &dyn Task {
        &*self.built.task
    }

    /// All of the task's models as one tree.
    pub(super) fn model(&self) -> &AnyModel {
        &self.built.model
    }

    pub(super) fn steps_taken(&self) -> u64 {
        let (steps, _scores) = self.settings.optimizer.progress();
        steps
    }

    /// Has the task measure the weights that the run starts from.
    pub(super) fn set_divergence_baseline(&mut self) -> Result<()> {
        self.built.task.set_divergence_baseline(&self.data.train.iter().collect::<Vec<_>>())
    }

    /// Asks the task about the weights that the models have now.
    pub(super) fn has_diverged(&self) -> Result<bool> {
        self.task().has_diverged(&self.data.train.iter().collect::<Vec<_>>())
    }

    /// The sections of the config on which two runs must agree to be the same run.
    ///
    /// The files' paths and encoding are left out, since data is compared by its checksum.
    pub(super) fn compared_sections(&self) -> Result<Json> {
        let mut sections = Json::default();
        for name in ["task", "training", "model"] {
            if self.config.contains(name) {
                sections[name] = self.config.get(name)?;
            }
        }
        if let Some(task) = sections["task"].as_object_mut() {
            task.shift_remove("encoding");
        }
        Ok(sections)
    }

    /// All batches of an epoch, as indices of training examples. `batches_done` of them have been
    /// trained on already.
    pub(super) fn batches(&self, epoch: usize, batches_done: usize) -> Result<Vec<Vec<usize>>> {
        let mut order: Vec<usize> = (0..self.data.train.len()).collect();
        stream(self.settings.seed, Purpose::Order, epoch as u64).shuffle(&mut order);

        // The schedule of sizes counts steps from the start of the run, and `minibatch` from 0.
        let (steps_taken, scores) = self.settings.optimizer.progress();
        let first_step = steps_taken.saturating_sub(batches_done as u64);
        let scores = scores.to_vec();
        let run_sizes = self.settings.batch_size.clone();
        let epoch_sizes = Schedule::new(move |step, _| run_sizes.at(first_step + step, &scores));

        let batches = minibatch(&order, epoch_sizes)
            .map_err(|error| self.config.locate("training.batch_size", error))?;
        Ok(batches.into_iter().map(<[usize]>::to_vec).collect())
    }

    /// Updates the models on one batch, of which this worker takes its share.
    pub(super) fn step(
        &mut self,
        batch: &[usize],
        workers: &dyn Workers,
        wants_to_stop: bool,
    ) -> Result<Step> {
        let examples: Vec<&Example> = batch.iter().map(|&index| &self.data.train[index]).collect();
        let step = if workers.count() == 1 {
            let losses = self.add_gradients(&examples, 0)?;
            Step {
                loss: losses.total(),
                named_losses: losses.by_name(),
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
        let mut extras = [losses.total() as f32, wants_to_stop.into(), has_named_losses.into()];
        combine_gradients(self.model(), workers, Some(share.len()), &mut extras)?;
        let [loss, workers_that_stop, workers_with_named_losses] = extras;

        // Workers may have different names, so those take a message of their own. JSON has no NaN.
        let mut named_losses = BTreeMap::new();
        if workers_with_named_losses > 0.0 && loss.is_finite() {
            for (name, value) in gather_json(workers, &own_named_losses)?.into_iter().flatten() {
                *named_losses.entry(name).or_default() += value;
            }
        }
        Ok(Step { loss: loss.into(), named_losses, should_stop: workers_that_stop > 0.0 })
    }
}
