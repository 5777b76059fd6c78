use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::Instant;

use serde::Serialize;
use sinnet::config::{Config, Registry};
use sinnet::loss::CategoricalCrossentropy;
use sinnet::{AnyModel, DType, Error, Ops, RandomStream, Result, Value};

use crate::TrainedModel;
use crate::folder::{CONFIG, META, METRICS, MODEL, Meta, Writer};
use crate::settings::{Settings, check_spelling};
use crate::tasks::{Example, Task};
use crate::trained::check_weights;

/// The class number of a word that has no label.
const MISSING: u32 = u32::MAX;

/// Each use of randomness has its own stream, so that none shifts another.
#[derive(Clone, Copy)]
enum Stream {
    Split,
    Weights,
    Order,
    Dropout,
}

fn stream(seed: u64, purpose: Stream, index: usize) -> RandomStream {
    RandomStream::new(seed).fork(purpose as u64).fork(index as u64)
}

/// The results of one pass over the training data: a line of `metrics.jsonl`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Epoch {
    /// Counted from 1.
    pub epoch: usize,
    /// The mean over batches of the sum of the gradient's squares.
    pub loss: f64,
    /// Accuracy on the development data, with averaged weights.
    pub dev_accuracy: f64,
    /// Words, or rows of a table, for each second of training.
    pub words_per_second: f64,
    /// The time spent on training, without evaluating and saving.
    pub seconds: f64,
    /// Whether this epoch was the best so far, and so was saved.
    pub saved: bool,
}

/// What [`Trainer::run`] reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The output folder is ready, and the first epoch begins.
    #[non_exhaustive]
    Start {
        /// The number of sentences or rows to train on.
        train: usize,
        /// The number to evaluate on.
        dev: usize,
        /// The labels to learn.
        labels: &'a [String],
    },
    /// A batch is done.
    #[non_exhaustive]
    Batch {
        /// The epoch, counted from 1.
        epoch: usize,
        /// The number of its batches that are done.
        done: usize,
        /// The number of its batches.
        total: usize,
    },
    /// An epoch is evaluated and saved.
    Epoch(&'a Epoch),
}

/// One training run, with its data read and its model initialized.
pub struct Trainer {
    /// With all defaults filled in.
    config: Config,
    settings: Settings,
    trained: TrainedModel,
    classes: HashMap<String, usize>,
    train: Vec<Example>,
    dev: Vec<Example>,
    steps_taken: usize,
}

impl Trainer {
    /// Checks the config, reads the data, and initializes the model on the device of `ops`.
    pub fn new(config: &Config, registry: &Registry, ops: &Ops) -> Result<Self> {
        check_spelling(config)?;
        let mut config = registry.fill(config)?;
        let model: AnyModel = registry.resolve(&config, "model")?;
        let mut task = Task::from_config(&mut config, registry)?;
        let settings = Settings::from_config(&mut config, registry)?;

        let examples = task.read_training(&settings.train)?;
        let (train, dev) = match &settings.dev {
            Some(path) => (examples, task.read(path)?),
            None => split(examples, &settings)
                .map_err(|error| config.locate("training.dev_fraction", error))?,
        };
        task.fit(&train);
        let labels: BTreeSet<&String> =
            train.iter().flat_map(|example| &example.labels).flatten().collect();
        let labels: Vec<String> = labels.into_iter().cloned().collect();
        if labels.len() < 2 {
            let error =
                Error::mismatch("two or more different labels to learn", format!("{labels:?}"));
            return Err(error.at(settings.train.display()));
        }

        if settings.label_smoothing >= 1.0 - 1.0 / labels.len() as f64 {
            let error = Error::invalid(format!(
                "with {} labels, the right one would not stay the likeliest",
                labels.len()
            ));
            return Err(config.locate("training.label_smoothing", error));
        }

        model.to_ops(ops)?;
        let classes = labels.iter().cloned().zip(0..).collect();
        let trained = TrainedModel { model, meta: Meta::new(task, labels) };
        let trainer = Self { config, settings, trained, classes, train, dev, steps_taken: 0 };
        trainer.initialize().map_err(|error| trainer.config.locate("model", error))?;
        Ok(trainer)
    }

    fn initialize(&self) -> Result<()> {
        let (model, sample) = (&self.trained.model, self.train.iter().take(8).collect::<Vec<_>>());
        let x = self.trained.meta.task.encode(&sample)?.to_ops(&model.ops())?;
        let y =
            x.with_rows(model.ops().zeros([x.rows()?.rows(), self.classes.len()], DType::F32)?)?;
        model.seed_random(stream(self.settings.seed, Stream::Weights, 0).next_u64());
        model.initialize(&x, &y)?;
        self.trained.classify(&sample).map(drop)
    }

    /// Trains, and keeps the best epoch's averaged weights in the folder `output`.
    /// Returns that epoch. After an error the folder still holds the best model so far.
    pub fn run(
        mut self,
        output: impl AsRef<Path>,
        mut report: impl FnMut(Event<'_>),
    ) -> Result<Epoch> {
        let writer = Writer::open(output.as_ref())?;
        report(Event::Start {
            train: self.train.len(),
            dev: self.dev.len(),
            labels: self.trained.labels(),
        });
        let (config, meta) = (self.config.to_string(), self.trained.meta.to_bytes()?);
        let (mut best, mut metrics) = (None::<Epoch>, String::new());
        for number in 1..=self.settings.max_epochs {
            let outcome = self.epoch(number, best.as_ref(), &mut report);
            let (epoch, weights) = outcome.map_err(|error| {
                let kept = best.as_ref().map_or("saved nothing".into(), |best| {
                    format!("kept the model of epoch {}", best.epoch)
                });
                error.at(format!("training stopped in epoch {number} and {kept}"))
            })?;
            metrics += &(serde_json::to_string(&epoch).map_err(Error::invalid)? + "\n");
            let mut files = vec![(METRICS, metrics.as_bytes())];
            if let Some(weights) = &weights {
                files.extend([(CONFIG, config.as_bytes()), (META, &meta), (MODEL, weights)]);
            }
            writer.commit(&files)?;
            report(Event::Epoch(&epoch));
            best = if epoch.saved { Some(epoch) } else { best };
        }
        best.ok_or_else(|| Error::invalid("no epoch was trained"))
    }

    /// Trains and evaluates once, and gives the averaged weights if they beat `best`.
    fn epoch(
        &mut self,
        epoch: usize,
        best: Option<&Epoch>,
        report: &mut dyn FnMut(Event<'_>),
    ) -> Result<(Epoch, Option<Vec<u8>>)> {
        let start = Instant::now();
        let mut order: Vec<usize> = (0..self.train.len()).collect();
        stream(self.settings.seed, Stream::Order, epoch).shuffle(&mut order);
        let (mut loss, total) = (0.0, order.len().div_ceil(self.settings.batch_size));
        for (done, batch) in (1..).zip(order.chunks(self.settings.batch_size)) {
            loss +=
                self.step(batch).map_err(|error| error.at(format!("batch {done}")))? / total as f64;
            report(Event::Batch { epoch, done, total });
        }
        let seconds = start.elapsed().as_secs_f64();
        let words_per_second =
            self.train.iter().map(|example| example.labels.len()).sum::<usize>() as f64 / seconds;

        let model = &self.trained.model;
        model.use_params(&self.settings.optimizer.averages(), || {
            check_weights(model)?;
            let dev_accuracy = self.trained.score(&self.dev)?.accuracy;
            let saved = best.is_none_or(|best| dev_accuracy > best.dev_accuracy);
            let weights = saved.then(|| model.to_bytes()).transpose()?;
            Ok((Epoch { epoch, loss, dev_accuracy, words_per_second, seconds, saved }, weights))
        })
    }

    /// Updates the model on one batch, and returns the loss.
    fn step(&mut self, batch: &[usize]) -> Result<f64> {
        let model = &self.trained.model;
        let examples: Vec<&Example> = batch.iter().map(|&index| &self.train[index]).collect();
        model.seed_random(stream(self.settings.seed, Stream::Dropout, self.steps_taken).next_u64());
        self.steps_taken += 1;

        let (guesses, backprop) =
            model.begin_update(&self.trained.meta.task.encode(&examples)?.to_ops(&model.ops())?)?;
        let (gradient, loss) = self.loss(&guesses, &examples)?;
        if !loss.is_finite() {
            return Err(Error::invalid("the loss is NaN: try a lower learning rate"));
        }
        backprop.call(gradient)?;
        // The callback shares the weights, and updating shared ones would copy them.
        drop(backprop);
        model.finish_update(&mut self.settings.optimizer)?;
        Ok(loss)
    }

    fn loss(&self, guesses: &Value, examples: &[&Example]) -> Result<(Value, f64)> {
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

/// Holds out a random share of the examples, at least one.
fn split(mut examples: Vec<Example>, settings: &Settings) -> Result<(Vec<Example>, Vec<Example>)> {
    let held_out = (examples.len() as f64 * settings.dev_fraction).ceil() as usize;
    stream(settings.seed, Stream::Split, 0).shuffle(&mut examples);
    let dev = examples.split_off(examples.len() - held_out);
    if examples.is_empty() || dev.iter().flat_map(|example| &example.labels).all(Option::is_none) {
        return Err(Error::invalid(format!(
            "holding out {held_out} of {} examples leaves one side without labels: change it, or set paths.dev",
            examples.len() + held_out
        )));
    }
    Ok((examples, dev))
}
