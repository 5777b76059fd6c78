//! Scoring the pipeline on the development examples, and weighing its scores into one.

use indexmap::IndexMap;
use serde_json::Value as Json;
use sinnet::config::Config;
use sinnet::{Error, Result};
use sinnet_text::Doc;

use super::config::default_score_weights;
use super::lineup::Member;
use super::{Example, TrainablePipeline, setting};
use crate::Pipeline;

const WEIGHTS: &str = "training.score_weights";

/// The scores that count, each with its weight.
pub(super) fn weights(config: &Config, members: &[Member]) -> Result<Vec<(String, f64)>> {
    let mut weights: IndexMap<String, Option<f64>> = IndexMap::new();
    for member in members.iter().filter(|member| member.is_trained) {
        let defaults = default_score_weights(&member.settings);
        weights.extend(defaults.into_iter().map(|(name, weight)| (name, Some(weight))));
    }
    weights.extend(setting::<IndexMap<String, Option<f64>>>(config, WEIGHTS)?);

    let mut counted = Vec::new();
    for (name, weight) in weights {
        match weight.unwrap_or(0.0) {
            0.0 => {}
            _ if name.ends_with("_per_type") || name.ends_with("_per_feat") => {
                let error = Error::invalid("this score is a table, and so cannot have a weight");
                return Err(config.locate(&format!("{WEIGHTS}.{name}"), error));
            }
            weight if weight > 0.0 => counted.push((name, weight)),
            weight => {
                let error = Error::mismatch("a weight of 0 or more", weight);
                return Err(config.locate(&format!("{WEIGHTS}.{name}"), error));
            }
        }
    }
    if counted.is_empty() {
        return Err(config.locate(WEIGHTS, Error::invalid("no score has a weight above 0")));
    }
    Ok(counted)
}

impl TrainablePipeline {
    /// The names of the scores that choose the best model.
    pub fn weighted_scores(&self) -> Vec<String> {
        self.score_weights.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Fails if a score has a weight, but no component gives it.
    pub(super) fn check_score_weights(&self, pipeline: &Pipeline) -> Result<()> {
        let Json::Object(scores) = pipeline.evaluate(&[])? else { return Ok(()) };
        match self.score_weights.iter().find(|(name, _)| !scores.contains_key(name)) {
            Some((name, _)) => {
                let error = Error::unknown("score", name, scores.keys());
                Err(self.config.locate(&format!("{WEIGHTS}.{name}"), error))
            }
            None => Ok(()),
        }
    }

    /// Fails unless these examples, if there are any, have answers for a score that has a weight.
    pub fn check_answers(&self, examples: &[&Example]) -> Result<()> {
        // Nearly always the first few do, and scoring those takes no time.
        let first_few = &examples[..examples.len().min(8)];
        if examples.is_empty() || self.evaluate(first_few).is_ok() {
            return Ok(());
        }
        self.evaluate(examples).map(drop)
    }

    /// The weighted mean of the scores, and all of spaCy's scores, with the present weights.
    pub fn evaluate(&self, examples: &[&Example]) -> Result<(f64, Json)> {
        let mut golds: Vec<Doc> = examples.iter().map(|example| example.gold.clone()).collect();
        for rehearsal in &self.rehearsals {
            rehearsal.add_old_entities(&mut golds)?;
        }
        let scores = self.load_present()?.evaluate(&golds)?;

        // A score that the examples have no answers for would only make every mean look worse.
        let mut sum = 0.0;
        let mut total_weight = 0.0;
        for (name, weight) in &self.score_weights {
            if let Some(score) = scores[name].as_f64() {
                sum += weight * score;
                total_weight += weight;
            }
        }
        if total_weight == 0.0 {
            let names = self.weighted_scores().join(", ");
            return Err(Error::invalid(format!(
                "the development examples have no answers for {names}"
            )));
        }
        Ok((sum / total_weight, scores))
    }
}
