//! Scores of a text classifier.

use foldhash::HashMap;
use serde_json::{Value as Json, json};

use super::counts::{Counts, Summary};
use super::mistakes::{Differences, Item};
use super::{Example, Scores, Tally};
use crate::{Doc, Label};

/// Which labels count as predicted.
pub(super) enum Choice {
    Best { positive_label: Option<Label> },
    AtLeast { threshold: f64 },
}

pub(super) struct Cats {
    choice: Choice,
    classes: Vec<Class>,
    class_of_label: HashMap<Label, usize>,
    has_gold: bool,
}

/// What has been seen of one label.
struct Class {
    label: Label,
    counts: Counts,
    outcomes: Vec<Outcome>,
}

/// One document's values for one label.
#[derive(Clone, Copy)]
struct Outcome {
    score: f32,
    truth: f32,
}

impl Cats {
    pub(super) fn new(labels: &[Label], choice: Choice) -> Self {
        let new_class = |&label| Class { label, counts: Counts::default(), outcomes: Vec::new() };
        Self {
            choice,
            classes: labels.iter().map(new_class).collect(),
            class_of_label: labels.iter().copied().zip(0..).collect(),
            has_gold: false,
        }
    }

    /// A document's value for each class, where it has one.
    fn values(&self, doc: &Doc) -> Vec<Option<f32>> {
        let mut values = vec![None; self.classes.len()];
        for (label, value) in doc.cats() {
            if let Some(&class) = self.class_of_label.get(label) {
                values[class] = Some(*value);
            }
        }
        values
    }

    /// The class with a document's highest value. Of several, it is the first in the document.
    fn best_class(&self, doc: &Doc) -> Option<usize> {
        let mut best = None;
        for &(label, value) in doc.cats() {
            if let Some(&class) = self.class_of_label.get(&label)
                && best.is_none_or(|(_, best_value)| value > best_value)
            {
                best = Some((class, value));
            }
        }
        best.map(|(class, _)| class)
    }

    /// The mean of a score over all classes.
    fn mean(&self, score: impl Fn(&Class) -> f64) -> f64 {
        self.classes.iter().map(score).sum::<f64>() / self.classes.len().max(1) as f64
    }

    fn per_class(&self, score: impl Fn(&Class) -> Json) -> Json {
        self.classes.iter().map(|class| (class.label.as_str(), score(class))).collect()
    }

    /// The class whose F-score stands for a classifier with two.
    fn positive_class(&self) -> Option<&Class> {
        match self.choice {
            Choice::Best { positive_label } if self.classes.len() == 2 => {
                self.classes.iter().find(|class| Some(class.label) == positive_label)
            }
            _ => None,
        }
    }
}

impl Tally for Cats {
    fn add(&mut self, example: &Example<'_>) -> Differences {
        self.has_gold |= !example.gold.cats().is_empty();
        let scores = self.values(example.predicted);
        let truths = self.values(example.gold);
        let best_predicted = self.best_class(example.predicted);
        let best_gold = self.best_class(example.gold);

        let mut differences = Differences::default();
        for (index, class) in self.classes.iter_mut().enumerate() {
            let score = scores[index].unwrap_or(0.0);
            let truth = truths[index].unwrap_or(0.0);
            let (is_predicted, is_true) = match self.choice {
                Choice::Best { .. } => (best_predicted == Some(index), best_gold == Some(index)),
                // Where labels do not exclude each other, one that is not listed is unknown.
                Choice::AtLeast { .. } if truths[index].is_none() => continue,
                Choice::AtLeast { threshold } => (f64::from(score) >= threshold, truth > 0.0),
            };
            class.outcomes.push(Outcome { score, truth });
            let item = Item { label: class.label.as_str(), tokens: 0..0, gold_tokens: 0..0 };
            match (is_predicted, is_true) {
                (true, true) => class.counts.true_positives += 1,
                (true, false) => {
                    class.counts.false_positives += 1;
                    differences.predicted.push(item);
                }
                (false, true) => {
                    class.counts.false_negatives += 1;
                    differences.gold.push(item);
                }
                (false, false) => {}
            }
        }
        differences
    }

    fn summary(&self) -> Summary {
        if !self.has_gold {
            return Summary::default();
        }
        let by_label = self.classes.iter().map(|class| (class.label.as_str(), class.counts));
        let total = Counts::sum(self.classes.iter().map(|class| class.counts));
        Summary { total, by_label: by_label.collect() }
    }

    fn report(&self, scores: &mut Scores) {
        let micro = self.summary().total;
        let macro_f = self.mean(|class| class.counts.f_score());
        let macro_auc = self.mean(|class| class.area_under_curve().unwrap_or(0.0));
        let (score, description) = match (self.positive_class(), &self.choice) {
            (Some(class), _) => (class.counts.f_score(), format!("F ({})", class.label)),
            (None, Choice::Best { .. }) => (macro_f, "macro F".into()),
            (None, Choice::AtLeast { .. }) => (macro_auc, "macro AUC".into()),
        };
        let entries = [
            ("cats_score", json!(score)),
            ("cats_score_desc", json!(description)),
            ("cats_micro_p", json!(micro.precision())),
            ("cats_micro_r", json!(micro.recall())),
            ("cats_micro_f", json!(micro.f_score())),
            ("cats_macro_p", json!(self.mean(|class| class.counts.precision()))),
            ("cats_macro_r", json!(self.mean(|class| class.counts.recall()))),
            ("cats_macro_f", json!(macro_f)),
            ("cats_macro_auc", json!(macro_auc)),
            ("cats_f_per_type", self.per_class(|class| class.counts.to_json())),
            ("cats_auc_per_type", self.per_class(|class| json!(class.area_under_curve()))),
        ];
        for (key, value) in entries {
            let is_known = self.has_gold || value.is_string();
            scores.insert(key.into(), if is_known { value } else { Json::Null });
        }
    }
}

impl Class {
    /// The area under the ROC curve: the chance that a positive document scores above a negative
    /// one, with ties counting half. It needs exactly two different gold values.
    fn area_under_curve(&self) -> Option<f64> {
        let mut truths: Vec<f32> = self.outcomes.iter().map(|outcome| outcome.truth).collect();
        truths.sort_unstable_by(f32::total_cmp);
        truths.dedup();
        if truths.len() != 2 {
            return None;
        }
        let mut outcomes = self.outcomes.clone();
        outcomes.sort_unstable_by(|left, right| left.score.total_cmp(&right.score));

        let mut positives = 0.0;
        let mut negatives = 0.0;
        let mut pairs_in_order = 0.0;
        for tied in outcomes.chunk_by(|left, right| left.score == right.score) {
            let tied_positives = tied.iter().filter(|outcome| outcome.truth == 1.0).count() as f64;
            let tied_negatives = tied.len() as f64 - tied_positives;
            pairs_in_order += tied_positives * (negatives + tied_negatives / 2.0);
            positives += tied_positives;
            negatives += tied_negatives;
        }
        Some(pairs_in_order / (positives * negatives))
    }
}
