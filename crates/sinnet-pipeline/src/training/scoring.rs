//! Scoring the pipeline on the development examples, and weighing its scores into one.

use indexmap::IndexMap;
use serde_json::Value as Json;
use sinnet::config::Config;
use sinnet::{Error, Result};
use sinnet_text::{Alignment, Doc, Iob, Label, TokenRange};

use super::config::default_score_weights;
use super::lineup::{Member, Origin};
use super::{Example, TrainablePipeline, setting};
use crate::evaluation::without_annotations;
use crate::{LoadOptions, Pipeline, load_with};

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
        for (member, student) in self.trained() {
            let labels = student.learner.filled_entity_labels();
            if let Some(origin) = &member.origin
                && !labels.is_empty()
            {
                add_old_entities(&mut golds, origin, labels)?;
            }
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

/// Gives gold documents the entities with these `labels` that the old component finds. Without
/// them those would count as mistakes, and the model that had forgotten most would score best.
fn add_old_entities(golds: &mut [Doc], origin: &Origin, labels: &[Label]) -> Result<()> {
    let mut options = LoadOptions::default();
    options.enable.push(origin.component.clone());
    options.enable.extend(origin.source.tok2vec_of(&origin.component)?.map(String::from));
    let old = load_with(&origin.source.folder, &options)?;

    // If the examples have some of these labels after all, they are taken at their word.
    let is_annotated = |label: Label| {
        golds.iter().any(|gold| gold.tokens().any(|token| token.ent_type() == label))
    };
    let labels: Vec<Label> = labels.iter().copied().filter(|&label| !is_annotated(label)).collect();
    for gold in golds {
        let mut predicted = [without_annotations(gold, old.tokenizer())?];
        old.annotate(&mut predicted)?;
        for entity in
            predicted[0].ents().into_iter().filter(|entity| labels.contains(&entity.label()))
        {
            let characters = entity.start_char()..entity.end_char();
            let Some(span) = gold.char_span(characters, Alignment::Strict) else { continue };
            if span.tokens().all(|token| token.ent_iob() == Iob::Outside) {
                gold.set_entity(&TokenRange::new(span.start()..span.end(), entity.label()))?;
            }
        }
    }
    Ok(())
}
