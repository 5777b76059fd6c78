//! Telling a run that has blown up from one that is merely poor.
//!
//! The development score cannot tell: one odd row makes R² as low as one likes, and a hard task has
//! the accuracy of chance. So the test uses training examples, which a model should at least not fit
//! far worse than it did before any training.

use std::collections::HashMap;

use sinnet::{ErrorKind, Result};

use super::format::DataFormat;
use super::item::{Item, given_labels, truths};
use super::labels::Labels;
use super::runner::Runner;

const MAX_SAMPLE_SIZE: usize = 128;
/// Small, so that the test needs no more memory than a step of training.
const BATCH_SIZE: usize = 8;

/// A regression may have this many times the squared error of the untrained model, or of
/// predicting the mean if that is larger.
const MAX_ERROR_GROWTH: f64 = 10.0;

/// A label with a lower probability counts as ruled out. That takes logits that differ by 46.
const MIN_PROBABILITY: f32 = 1e-20;
/// A classifier must not rule out the right label for this share of the rows.
const MAX_RULED_OUT: f64 = 0.2;

pub(super) struct DivergenceTest {
    /// The [`training_error`] from which a model has diverged.
    limit: f64,
}

impl DivergenceTest {
    /// Sets the limit from a model that is still untrained.
    pub(super) fn new(
        runner: &Runner<'_, impl DataFormat>,
        labels: &Labels,
        train: &[&Item],
    ) -> Result<Self> {
        let sample = spread_sample(train);
        let untrained = training_error(runner, labels, &sample)?;
        if runner.format.target().is_some() {
            // Targets are standardized, so predicting the mean has a squared error of 1.
            return Ok(Self { limit: MAX_ERROR_GROWTH * untrained.max(1.0) });
        }
        // Where one label is nearly always right, even the worst model rules out few.
        let minority = minority_share(&sample);
        let share = if minority > 0.0 { minority.min(MAX_RULED_OUT) } else { MAX_RULED_OUT };
        // Large inputs make a model sure of wrong labels before any training.
        Ok(Self { limit: share.max(2.0 * untrained) })
    }

    /// Judges the weights that the model has now.
    pub(super) fn has_diverged(
        &self,
        runner: &Runner<'_, impl DataFormat>,
        labels: &Labels,
        train: &[&Item],
    ) -> Result<bool> {
        match training_error(runner, labels, &spread_sample(train)) {
            Ok(error) => Ok(error >= self.limit),
            // The untrained model took the same items, so it is the weights that overflow.
            Err(error) if matches!(error.kind(), ErrorKind::Invalid(_)) => {
                Err(error.at("training diverged"))
            }
            Err(error) => Err(error),
        }
    }
}

/// Items at even steps through the whole file.
fn spread_sample<'a>(train: &[&'a Item]) -> Vec<&'a Item> {
    let step = train.len().div_ceil(MAX_SAMPLE_SIZE).max(1);
    train.iter().copied().step_by(step).collect()
}

/// A regression's mean squared error, or the share of rows for which a classifier rules out the
/// right label.
fn training_error(
    runner: &Runner<'_, impl DataFormat>,
    labels: &Labels,
    sample: &[&Item],
) -> Result<f64> {
    let mut errors = Vec::new();
    for batch in sample.chunks(BATCH_SIZE) {
        let outputs = runner.outputs(batch)?;
        if let Some(target) = runner.format.target() {
            let truths = batch.iter().filter_map(|item| item.target);
            for (output, truth) in outputs.iter().zip(truths) {
                errors.push(f64::from(output - target.encode(truth)).powi(2));
            }
        } else {
            for (probabilities, truth) in outputs.chunks(runner.width()).zip(truths(batch)) {
                for label in truth.unwrap_or_default() {
                    let is_ruled_out = probabilities[labels.class_of(label)?] < MIN_PROBABILITY;
                    errors.push(f64::from(is_ruled_out));
                }
            }
        }
    }
    Ok(errors.iter().sum::<f64>() / errors.len().max(1) as f64)
}

/// The share of labelled rows that do not have the most common label.
fn minority_share(items: &[&Item]) -> f64 {
    let mut counts: HashMap<&String, usize> = HashMap::new();
    for label in given_labels(items) {
        *counts.entry(label).or_default() += 1;
    }
    let total: usize = counts.values().sum();
    let most_common = counts.values().max().unwrap_or(&0);
    (total - most_common) as f64 / total.max(1) as f64
}
