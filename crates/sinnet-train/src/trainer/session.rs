//! A model with its data, and one step of training.

use std::collections::HashMap;

use sinnet::bindings::with_random_seed;
use sinnet::config::{Config, Json, Registry};
use sinnet::loss::{CategoricalCrossentropy, L2Distance};
use sinnet::schedules::{Schedule, minibatch};
use sinnet::{AnyModel, DType, Error, Ops, RandomStream, Result, Tensor, Value};

use crate::TrainedModel;
use crate::folder::Meta;
use crate::parallel::{Workers, combine, share};
use crate::settings::{Settings, check_spelling};
use crate::tasks::{
    Example, Task, check_any_known, check_same_spelling, distinct_labels, read_file,
};

/// The class number of a word that has no label.
const MISSING: u32 = u32::MAX;

/// Each use of randomness has its own stream, so that none shifts another. A purpose's position
/// is part of its seed, so new ones go at the end.
#[derive(Clone, Copy)]
enum Stream {
    Split,
    Weights,
    Order,
    Dropout,
    /// Wrapped frameworks draw their first weights while the model is built.
    Construction,
}

fn stream(seed: u64, purpose: Stream, index: u64) -> RandomStream {
    RandomStream::new(seed).fork(purpose as u64).fork(index)
}

pub(super) struct Session {
    /// With all defaults filled in.
    pub(super) config: Config,
    pub(super) settings: Settings,
    pub(super) trained: TrainedModel,
    classes: HashMap<String, usize>,
    pub(super) train: Vec<Example>,
    pub(super) dev: Vec<Example>,
}

impl Session {
    pub(super) fn new(config: &Config, registry: &Registry, ops: &Ops) -> Result<Self> {
        check_spelling(config)?;
        let mut config = registry.fill(config)?;
        let mut task = Task::from_config(&mut config, registry)?;
        let settings = Settings::from_config(&mut config, registry)?;
        let seed = stream(settings.seed, Stream::Construction, 0).next_u64();
        let model: AnyModel = with_random_seed(seed, || registry.resolve(&config, "model"))?;

        for (key, path) in
            [("paths.train", Some(&settings.train)), ("paths.dev", settings.dev.as_ref())]
        {
            if let Some((path, Err(error))) = path.map(|path| (path, path.metadata())) {
                let hint = if path.to_string_lossy().contains(" #") {
                    " (a comment needs a line of its own)"
                } else {
                    ""
                };
                return Err(
                    config.locate(key, Error::from(error).at(format!("{}{hint}", path.display())))
                );
            }
        }
        let training_file = settings.open(&settings.train)?;
        let examples = read_file(training_file, |lines| task.job_mut().read_training(lines))?;
        let (train, dev) = match &settings.dev {
            Some(path) => {
                (examples, read_file(settings.open(path)?, |lines| task.job().read(lines))?)
            }
            None => split(examples, &settings)
                .map_err(|error| config.locate("training.dev_fraction", error))?,
        };
        task.job_mut().fit(&train);
        let labels = distinct_labels(&train);
        if labels.len() < 2 && task.job().target().is_none() {
            let error =
                Error::mismatch("two or more different labels to learn", format!("{labels:?}"));
            return Err(error.at(settings.train.display()));
        }
        let dev_path = settings.dev.as_ref().unwrap_or(&settings.train);
        let dev_labels = distinct_labels(&dev);
        check_any_known(&labels, &dev_labels).map_err(|error| error.at(dev_path.display()))?;
        // Within one file, a random split may well part two rare labels that look alike.
        if let Some(path) = &settings.dev {
            check_same_spelling(&labels, &dev_labels).map_err(|error| error.at(path.display()))?;
        }
        for (examples, kind) in [(&train, "training"), (&dev, "development")] {
            if examples
                .first()
                .and_then(|first| first.target)
                .is_some_and(|first| examples.iter().all(|example| example.target == Some(first)))
            {
                let error = Error::invalid(format!(
                    "all {kind} rows have the same target, so R² cannot score them"
                ));
                return Err(error.at(settings
                    .dev
                    .as_ref()
                    .filter(|_| kind != "training")
                    .unwrap_or(&settings.train)
                    .display()));
            }
        }
        if settings.label_smoothing > 0.0
            && settings.label_smoothing >= 1.0 - 1.0 / labels.len() as f64
        {
            let error = Error::invalid(match labels.len() {
                0 => "a regression has no labels to smooth".into(),
                count => format!("with {count} labels, the right one would not stay the likeliest"),
            });
            return Err(config.locate("training.label_smoothing", error));
        }

        model.to_ops(ops)?;
        let classes = labels.iter().cloned().zip(0..).collect();
        let trained = TrainedModel::new(model, Meta::new(task, labels));
        let session = Self { config, settings, trained, classes, train, dev };
        session.initialize().map_err(|error| session.config.locate("model", error))?;
        Ok(session)
    }

    fn initialize(&self) -> Result<()> {
        let (model, sample) = (&self.trained.model, self.train.iter().take(8).collect::<Vec<_>>());
        let x = self.trained.encode(&sample)?;
        let y = sample_output(&self.trained.meta.task, &x, &sample, self.trained.meta.outputs())?;
        model.seed_random(stream(self.settings.seed, Stream::Weights, 0).next_u64());
        model.initialize(&x, &y.to_ops(&model.ops())?)?;
        self.trained.outputs(None, &sample).map(drop)
    }

    /// The settings that training reads, but for the files' paths and encoding. Data counts by its
    /// content, which [`data_checksum`](Self::data_checksum) covers.
    pub(super) fn sections(&self) -> Result<Json> {
        let mut sections = Json::default();
        for name in ["task", "training", "model"] {
            sections[name] = self.config.get(name)?;
        }
        if let Some(task) = sections["task"].as_object_mut() {
            task.shift_remove("encoding");
        }
        Ok(sections)
    }

    /// A checksum of the examples as the model sees them, whatever their files look like.
    pub(super) fn data_checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&(self.train.len() as u64).to_le_bytes());
        self.train.iter().chain(&self.dev).for_each(|example| example.digest(&mut hasher));
        hasher.finalize()
    }

    /// The batches of an epoch, of which `done` have been trained on.
    pub(super) fn batches(&self, epoch: usize, done: usize) -> Result<Vec<Vec<usize>>> {
        let mut order: Vec<usize> = (0..self.train.len()).collect();
        stream(self.settings.seed, Stream::Order, epoch as u64).shuffle(&mut order);
        let ((step, scores), sizes) =
            (self.settings.optimizer.progress(), self.settings.batch_size.clone());
        let (first, scores) = (step.saturating_sub(done as u64), scores.to_vec());
        let batches =
            minibatch(&order, Schedule::new(move |step, _| sizes.at(first + step, &scores)));
        let batches = batches.map_err(|error| self.config.locate("training.batch_size", error))?;
        Ok(batches.into_iter().map(<[usize]>::to_vec).collect())
    }

    /// Updates the model on one batch, of which this worker takes its share. Returns the loss, and
    /// whether any worker `wants_to_stop`.
    pub(super) fn step(
        &mut self,
        batch: &[usize],
        workers: &dyn Workers,
        wants_to_stop: bool,
    ) -> Result<(f64, bool)> {
        let own = share(batch, |index| self.train[index].size, workers);
        let mut loss = if own.is_empty() { 0.0 } else { self.add_gradients(&own, workers)? };
        // The loss is a sum of squares of gradients that were divided by this worker's count.
        let part = own.len() as f64 / batch.len() as f64;
        let mut notes = [(loss * part * part) as f32, wants_to_stop.into()];
        combine(&self.trained.model, workers, Some(own.len()), &mut notes)?;
        if workers.count() > 1 {
            loss = notes[0].into();
        }
        if !loss.is_finite() {
            return Err(Error::invalid(
                "the loss is NaN, so training diverged: try a lower learning rate",
            ));
        }
        self.trained.model.finish_update(&mut self.settings.optimizer)?;
        self.settings.optimizer.step_schedules();
        Ok((loss, notes[1] > 0.0))
    }

    /// Runs both passes on some examples, and returns their loss.
    fn add_gradients(&self, indices: &[usize], workers: &dyn Workers) -> Result<f64> {
        let (model, (step, _)) = (&self.trained.model, self.settings.optimizer.progress());
        let examples: Vec<&Example> = indices.iter().map(|&index| &self.train[index]).collect();
        let mut random = stream(self.settings.seed, Stream::Dropout, step);
        if workers.rank() > 0 {
            random = random.fork(workers.rank() as u64);
        }
        model.seed_random(random.next_u64());
        let (guesses, backprop) = model.begin_update(&self.trained.encode(&examples)?)?;
        let (gradient, loss) = self.loss(&guesses, &examples)?;
        if loss.is_finite() {
            backprop.call(gradient)?;
        }
        Ok(loss)
    }

    fn loss(&self, guesses: &Value, examples: &[&Example]) -> Result<(Value, f64)> {
        if let Some(target) = self.trained.meta.task.job().target() {
            let truths = examples
                .iter()
                .filter_map(|example| example.target)
                .map(|cell| target.encode(cell));
            let (gradient, loss) = L2Distance::new()
                .call(guesses.rows()?, &Tensor::new([examples.len(), 1], truths.collect())?)?;
            return Ok((gradient.into(), loss));
        }
        let loss = CategoricalCrossentropy::new()
            .missing_class(MISSING.into())
            .label_smoothing(self.settings.label_smoothing);
        let class = |label: &Option<String>| {
            label.as_ref().map_or(MISSING as usize, |label| self.classes[label])
        };
        let truths: Vec<Vec<usize>> =
            examples.iter().map(|example| example.labels.iter().map(class).collect()).collect();
        match guesses {
            Value::Sequences(guesses) => {
                loss.for_sequences().call(guesses, &truths).map(|(d, loss)| (d.into(), loss))
            }
            Value::Ragged(guesses) => {
                let (gradient, loss) =
                    loss.for_sequences().call(&guesses.clone().into(), &truths)?;
                Ok((Value::Ragged(gradient.into()), loss))
            }
            other => loss.call(other.rows()?, &truths.concat()).map(|(d, loss)| (d.into(), loss)),
        }
    }
}

/// Zeros in the shape of the model's output for the input `x`.
pub(super) fn sample_output(
    task: &Task,
    x: &Value,
    examples: &[&Example],
    width: usize,
) -> Result<Value> {
    let rows = Ops::cpu()
        .zeros([examples.iter().map(|example| example.labels.len()).sum(), width], DType::F32)?;
    if let Task::Tagger(_) = task { x.with_rows(rows) } else { Ok(rows.into()) }
}

/// Holds out a random share of the examples, at least one.
fn split(mut examples: Vec<Example>, settings: &Settings) -> Result<(Vec<Example>, Vec<Example>)> {
    let held_out = (examples.len() as f64 * settings.dev_fraction).ceil() as usize;
    stream(settings.seed, Stream::Split, 0).shuffle(&mut examples);
    let dev = examples.split_off(examples.len() - held_out);
    if examples.is_empty() || !dev.iter().any(Example::has_answer) {
        return Err(Error::invalid(format!(
            "holding out {held_out} of {} examples leaves one side without labels: change it, or set paths.dev",
            examples.len() + held_out
        )));
    }
    Ok((examples, dev))
}
