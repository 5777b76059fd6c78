//! Scoring the pipeline on the development examples, and weighing its scores into one.

use indexmap::IndexMap;
use serde_json::Value as Json;
use sinnet::config::Config;
use sinnet::{Error, Result};
use sinnet_text::scores::{Counts, Metric, Scorer};
use sinnet_text::{Doc, Label};

use super::config::default_score_weights;
use super::lineup::Member;
use super::{Example, TrainablePipeline, holding_out, setting};
use crate::Pipeline;

const WEIGHTS: &str = "training.score_weights";
const KEPT_ENTITIES: &str = "ents_kept_f";

/// The scores that count, each with its weight.
pub(super) fn weights(config: &Config, members: &[Member]) -> Result<Vec<(String, f64)>> {
    let mut weights: IndexMap<String, Option<f64>> = IndexMap::new();
    for member in members.iter().filter(|member| member.is_trained) {
        let defaults = default_score_weights(&member.settings);
        weights.extend(defaults.into_iter().map(|(name, weight)| (name, Some(weight))));
    }
    weights.extend(setting::<IndexMap<String, Option<f64>>>(config, WEIGHTS)?);
    // spaCy writes weights for the key `sc` into a config, whatever the `spans_key` is.
    let has_spans = members.iter().any(|member| member.settings["spans_key"].is_string());
    if has_spans && !members.iter().any(|member| member.settings["spans_key"] == "sc") {
        weights
            .retain(|name, _| !["spans_sc_f", "spans_sc_p", "spans_sc_r"].contains(&name.as_str()));
    }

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

    /// Has the old labels that are rehearsed count as much as the annotated ones.
    pub(super) fn weigh_kept_entities(&mut self) {
        let entity_weight = self.score_weights.iter().find(|(name, _)| name == "ents_f");
        if let Some(&(_, weight)) = entity_weight.filter(|_| self.rehearses()) {
            self.score_weights.push((KEPT_ENTITIES.into(), weight));
        }
    }

    /// Fails unless the development examples, if there are any, have answers for a score that has a
    /// weight. Adds to the [notes](Self::notes) what is odd about them.
    pub fn check_dev(&mut self, train: &[&Example], dev: &[&Example]) -> Result<()> {
        let Some(at_start) = self.at_start.as_ref().filter(|_| !dev.is_empty()) else {
            return Ok(());
        };
        // Scored against themselves, they give a score for just what they have answers for.
        let mut scorer = Scorer::new(at_start.scored_metrics()?);
        for example in dev {
            scorer.add(&example.gold, &example.gold)?;
        }
        let has_cats = dev.iter().any(|example| !example.gold.cats().is_empty());
        let scores = scorer.scores();
        let has_answers = |name: &str| {
            if name.starts_with("cats_") { has_cats } else { scores[name].is_number() }
        };
        if !self.score_weights.iter().any(|(name, _)| has_answers(name)) {
            return Err(self.no_answers());
        }
        self.notes.extend(holding_out::describe_unseen_labels(train, dev));
        Ok(())
    }

    fn no_answers(&self) -> Error {
        let names = self.weighted_scores().join(", ");
        Error::invalid(format!(
            "the development examples have no answers for {names}: annotate more, set paths.dev, or set training.dev_fraction to 0"
        ))
    }

    /// The weighted mean of the scores, and all of spaCy's scores, with the present weights.
    ///
    /// While old labels are rehearsed, `ents_p`, `ents_r` and `ents_f` are those of the annotated
    /// labels. `ents_kept_f` compares the others with what the old model finds.
    pub fn evaluate(&self, examples: &[&Example]) -> Result<(f64, Json)> {
        let mut golds: Vec<Doc> = examples.iter().map(|example| example.gold.clone()).collect();
        let mut filled_labels = Vec::new();
        for rehearsal in &self.rehearsals {
            filled_labels.extend(rehearsal.add_old_entities(&mut golds)?);
        }
        let scorer = self.load_present()?.evaluate_with(&golds, |_, _| {})?;
        let mut scores = scorer.scores();
        if self.rehearses() {
            separate_kept_entities(&mut scores, &scorer, &filled_labels);
        }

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
            return Err(self.no_answers());
        }
        Ok((sum / total_weight, scores))
    }
}

/// In one score, many old entities that are still found would hide a new label that is not.
fn separate_kept_entities(scores: &mut Json, scorer: &Scorer, filled_labels: &[Label]) {
    let Some((_, summary)) = scorer.summaries().find(|(metric, _)| **metric == Metric::Entities)
    else {
        return;
    };
    let is_filled = |name: &str| filled_labels.iter().any(|label| *label == name);
    let total = |wants_filled: bool| {
        let wanted = summary.by_label.iter().filter(|(name, _)| is_filled(name) == wants_filled);
        Counts::sum(wanted.map(|&(_, counts)| counts))
    };
    let annotated = total(false);
    scores["ents_p"] = annotated.unless_empty(annotated.precision());
    scores["ents_r"] = annotated.unless_empty(annotated.recall());
    scores["ents_f"] = annotated.unless_empty(annotated.f_score());
    let kept = total(true);
    scores[KEPT_ENTITIES] = kept.unless_empty(kept.f_score());
    if let Json::Object(by_label) = &mut scores["ents_per_type"] {
        by_label.retain(|name, _| !is_filled(name));
    }
}
