//! Telling a run that has blown up from one that is merely poor.
//!
//! The development score cannot: one odd row makes R² as low as one likes, and a hard task has the
//! accuracy of chance. So the test is on training examples, which a model should at least not fit
//! far worse than it did before any training.

use std::collections::HashMap;

use sinnet::{Error, ErrorKind, Result};

use super::session::Session;
use crate::tasks::Example;

const SAMPLE_EXAMPLES: usize = 128;
/// Small, so that the test needs no more memory than a step of training.
const BATCH_EXAMPLES: usize = 8;

/// A regression may have this many times the squared error of the untrained model, or of
/// predicting the mean if that is larger.
const MAX_ERROR_GROWTH: f64 = 10.0;

/// A label with a lower probability is ruled out. That takes logits that differ by 46.
const LEAST_PROBABILITY: f64 = 1e-20;
/// A classifier must not rule out the right label for this share of the rows.
const MAX_RULED_OUT: f64 = 0.2;

pub(super) struct DivergenceTest {
    /// The [`misfit`] from which a model has diverged.
    limit: f64,
}

impl DivergenceTest {
    /// Takes its measure from the session's model, which must be untrained.
    pub(super) fn new(session: &Session) -> Result<Self> {
        let untrained = misfit(session)?;
        let limit = if session.trained.meta.task.job().target().is_some() {
            // Targets are standardized, so predicting the mean has a squared error of 1.
            MAX_ERROR_GROWTH * untrained.max(1.0)
        } else {
            // Where one label is nearly always right, even the worst model rules out few.
            let minority = minority_share(&sample(session));
            let share = if minority > 0.0 { minority.min(MAX_RULED_OUT) } else { MAX_RULED_OUT };
            // Large inputs make a model sure of wrong labels before any training.
            share.max(2.0 * untrained)
        };
        Ok(Self { limit })
    }

    /// Judges the weights that the session's model has now.
    pub(super) fn has_diverged(&self, session: &Session) -> Result<bool> {
        // The untrained model took the same examples, so it is the weights that overflow.
        let misfit = misfit(session).map_err(|error| match error.kind() {
            ErrorKind::Invalid(_) => error.at("training diverged"),
            _ => error,
        })?;
        Ok(misfit >= self.limit)
    }
}

/// The error of a run that ends on a diverged epoch.
pub(super) fn error(session: &Session) -> Error {
    let symptom = match session.trained.meta.task.job().target() {
        Some(_) => "fits its training data far worse than at the start",
        None => "rules out the right label for many of its training examples",
    };
    Error::invalid(format!("training diverged, and the model {symptom}: try a lower learning rate"))
}

/// Training examples from all over the file.
fn sample(session: &Session) -> Vec<&Example> {
    session.train.iter().step_by(session.train.len().div_ceil(SAMPLE_EXAMPLES).max(1)).collect()
}

/// On the sample, a regression's mean squared error, or the share of rows for which a classifier
/// rules out the right label.
fn misfit(session: &Session) -> Result<f64> {
    let trained = &session.trained;
    let class_of: HashMap<&String, usize> = trained.labels().iter().zip(0..).collect();
    let mut errors = Vec::new();
    for batch in sample(session).chunks(BATCH_EXAMPLES) {
        let outputs = trained.outputs(None, batch)?;
        if let Some(target) = trained.meta.task.job().target() {
            let truths = batch.iter().filter_map(|example| example.target);
            for (output, truth) in outputs.iter().zip(truths) {
                errors.push((output - f64::from(target.encode(truth))).powi(2));
            }
        } else {
            let labels = batch.iter().flat_map(|example| &example.labels);
            for (probabilities, label) in outputs.chunks(class_of.len()).zip(labels) {
                let Some(label) = label else { continue };
                let is_ruled_out = probabilities[class_of[label]] < LEAST_PROBABILITY;
                errors.push(f64::from(is_ruled_out));
            }
        }
    }
    Ok(errors.iter().sum::<f64>() / errors.len().max(1) as f64)
}

/// The share of labelled rows that do not have the most common label.
fn minority_share(examples: &[&Example]) -> f64 {
    let mut counts: HashMap<&String, usize> = HashMap::new();
    for label in examples.iter().flat_map(|example| &example.labels).flatten() {
        *counts.entry(label).or_default() += 1;
    }
    let total: usize = counts.values().sum();
    let most_common = counts.values().max().unwrap_or(&0);
    (total - most_common) as f64 / total.max(1) as f64
}
