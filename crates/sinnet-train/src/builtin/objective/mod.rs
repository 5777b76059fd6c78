//! What a classifier is trained towards: its loss, and probabilities that can be trusted.

mod calibration;
mod class_weights;
mod head;
mod loss;

pub(super) use calibration::Calibration;
use calibration::HeldOut;
use class_weights::ClassWeights;
pub(super) use head::Head;
use loss::CrossEntropy;
pub(super) use loss::{BatchLoss, regression};
use sinnet::config::{Config, FromArgument, Json};
use sinnet::{Error, Node, Result, Value};

use super::format::DataFormat;
use super::item::{Item, output_rows, truths};
use super::labels::Labels;
use super::runner::{Runner, split_into_batches};
use crate::{TaskConfig, TaskType};

/// Calibration has one or two numbers to fit, for which so many of the model's outputs are plenty.
const MAX_CALIBRATION_VALUES: usize = 1 << 22;
const MAX_MARGIN: f64 = 10.0;

/// The keys of `[training]` that classifiers add, and the model's last layer.
pub(super) struct Objective {
    pub(super) head: Head,
    pub(super) calibrates: bool,
    smoothing: f64,
    margin: f64,
    class_weights: ClassWeights,
    /// Known once the labels are.
    cross_entropy: CrossEntropy,
}

impl Objective {
    pub(super) fn add_keys(task_type: TaskType) -> TaskType {
        task_type
            .with_training_key("label_smoothing", 0.0)
            .with_training_key("margin", 0.0)
            .with_training_key("class_weights", Json::Null)
            .with_training_key("calibrate", false)
    }

    pub(super) fn new(config: &TaskConfig<'_>, model: &Node) -> Result<Self> {
        Ok(Self {
            head: Head::of(model),
            calibrates: config.training_key("calibrate")?,
            smoothing: read_key(config, "label_smoothing", |value| below(1.0, value))?,
            margin: read_key(config, "margin", |value| below(MAX_MARGIN, value))?,
            class_weights: read_key(config, "class_weights", ClassWeights::from_json)?,
            cross_entropy: CrossEntropy::default(),
        })
    }

    /// Fails if any key is set, since none applies to a regression.
    pub(super) fn check_unused(&self, config: &Config) -> Result<()> {
        let keys = [
            ("label_smoothing", self.smoothing != 0.0, "smooth"),
            ("margin", self.margin != 0.0, "separate"),
            ("class_weights", !matches!(self.class_weights, ClassWeights::Equal), "weigh"),
            ("calibrate", self.calibrates, "calibrate"),
        ];
        let Some((key, _, verb)) = keys.into_iter().find(|(_, is_set, _)| *is_set) else {
            return Ok(());
        };
        Err(locate(config, key, Error::invalid(format!("a regression has no labels to {verb}"))))
    }

    /// Sets the loss up for these labels.
    pub(super) fn prepare(
        &mut self,
        labels: &Labels,
        train: &[&Item],
        config: &Config,
    ) -> Result<()> {
        let is_multi_label = self.head.is_multi_label();
        let count = labels.names().len();
        let choices = if is_multi_label { 2 } else { count };
        if self.smoothing >= 1.0 - 1.0 / choices as f64 {
            let problem =
                format!("with {choices} labels, the right one would not stay the likeliest");
            return Err(locate(config, "label_smoothing", Error::invalid(problem)));
        }
        if self.calibrates && !self.head.can_be_calibrated() {
            let problem = "the model must end in `Softmax` or `sinnet.Probabilities.v1` for this";
            return Err(locate(config, "calibrate", Error::invalid(problem)));
        }
        let weights = self.class_weights.resolve(labels, is_multi_label, train);
        self.cross_entropy = CrossEntropy {
            smoothing: self.smoothing,
            // The more wrong labels there are, the further ahead the right one must be.
            margin: self.margin * (count.max(2) as f64 - 1.0).ln(),
            weights: weights.map_err(|error| locate(config, "class_weights", error))?,
        };
        Ok(())
    }

    pub(super) fn loss(
        &self,
        guesses: &Value,
        items: &[&Item],
        labels: &Labels,
    ) -> Result<BatchLoss> {
        self.cross_entropy.of_batch(guesses, items, labels, &self.head)
    }

    /// The calibration that suits the model's present weights, which are not calibrated.
    pub(super) fn fit_calibration(
        &self,
        runner: &Runner<'_, impl DataFormat>,
        labels: &Labels,
        dev: &[&Item],
    ) -> Result<Calibration> {
        let step = (output_rows(dev) * runner.width()).div_ceil(MAX_CALIBRATION_VALUES).max(1);
        let sample: Vec<&Item> = dev.iter().copied().step_by(step).collect();
        let mut held_out = HeldOut::new(&self.cross_entropy.weights, runner.is_multi_label);
        for batch in split_into_batches(&sample) {
            let outputs = runner.outputs(batch)?;
            for (row, truth) in outputs.chunks(runner.width()).zip(truths(batch)) {
                if let Some(truth) = truth {
                    held_out.add(row, &labels.mask(truth));
                }
            }
        }
        Ok(held_out.fit())
    }
}

fn read_key<T: FromArgument, R>(
    config: &TaskConfig<'_>,
    key: &str,
    check: impl FnOnce(T) -> Result<R>,
) -> Result<R> {
    check(config.training_key(key)?).map_err(|error| locate(config.config(), key, error))
}

fn locate(config: &Config, key: &str, error: Error) -> Error {
    config.locate(&format!("training.{key}"), error)
}

fn below(limit: f64, value: f64) -> Result<f64> {
    if !(0.0..limit).contains(&value) {
        return Err(Error::mismatch(format!("a number from 0 to below {limit}"), value));
    }
    Ok(value)
}
