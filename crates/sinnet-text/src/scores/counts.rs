//! Precision, recall and F-score.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use serde_json::{Value as Json, json};

use super::Scores;
use super::mistakes::{Differences, Item};

/// How many things were found, invented and missed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    /// Predicted, and gold.
    pub true_positives: usize,
    /// Predicted, but not gold.
    pub false_positives: usize,
    /// Gold, but not predicted.
    pub false_negatives: usize,
}

impl Counts {
    pub(super) fn add_sets<T: Eq + Hash>(&mut self, predicted: &HashSet<T>, gold: &HashSet<T>) {
        let shared = predicted.intersection(gold).count();
        self.true_positives += shared;
        self.false_positives += predicted.len() - shared;
        self.false_negatives += gold.len() - shared;
    }

    /// The counts of all of these together.
    pub fn sum(all: impl Iterator<Item = Self>) -> Self {
        let mut total = Self::default();
        for counts in all {
            total.true_positives += counts.true_positives;
            total.false_positives += counts.false_positives;
            total.false_negatives += counts.false_negatives;
        }
        total
    }

    pub(super) fn is_empty(self) -> bool {
        self.true_positives + self.false_positives + self.false_negatives == 0
    }

    /// How many things the gold documents have.
    pub fn gold(self) -> usize {
        self.true_positives + self.false_negatives
    }

    /// The share of the predictions that are right.
    pub fn precision(self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    /// The share of the gold things that were found.
    pub fn recall(self) -> f64 {
        ratio(self.true_positives, self.gold())
    }

    /// The harmonic mean of precision and recall.
    pub fn f_score(self) -> f64 {
        let errors = self.false_positives + self.false_negatives;
        ratio(2 * self.true_positives, 2 * self.true_positives + errors)
    }

    /// `score`, or null if nothing has been counted.
    pub fn unless_empty(self, score: impl Into<Json>) -> Json {
        if self.is_empty() { Json::Null } else { score.into() }
    }

    /// Adds `PREFIX_p`, `PREFIX_r` and `PREFIX_f`.
    pub(super) fn report(self, prefix: &str, scores: &mut Scores) {
        scores.insert(format!("{prefix}_p"), self.unless_empty(self.precision()));
        scores.insert(format!("{prefix}_r"), self.unless_empty(self.recall()));
        scores.insert(format!("{prefix}_f"), self.unless_empty(self.f_score()));
    }

    pub(super) fn to_json(self) -> Json {
        json!({"p": self.precision(), "r": self.recall(), "f": self.f_score()})
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// The counts behind the scores of one metric.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// All zero if no gold document had the annotation.
    pub total: Counts,
    /// Empty for things that have no labels, or very many, as lemmas do.
    pub by_label: Vec<(&'static str, Counts)>,
}

impl From<Counts> for Summary {
    fn from(total: Counts) -> Self {
        Self { total, by_label: Vec::new() }
    }
}

/// The counts of each type of thing, such as each label of entities.
#[derive(Default)]
pub(super) struct CountsByType(BTreeMap<&'static str, Counts>);

impl CountsByType {
    /// The counts of one type, which is listed from now on.
    pub(super) fn of(&mut self, name: &'static str) -> &mut Counts {
        self.0.entry(name).or_default()
    }

    /// Counts items under their labels, and returns those whose keys only one side has.
    pub(super) fn add_items<K: Eq + Hash>(
        &mut self,
        predicted: HashMap<K, Item>,
        mut gold: HashMap<K, Item>,
    ) -> Differences {
        let mut differences = Differences::default();
        for (key, item) in predicted {
            if gold.remove(&key).is_some() {
                self.of(item.label).true_positives += 1;
            } else {
                self.of(item.label).false_positives += 1;
                differences.predicted.push(item);
            }
        }
        for item in gold.into_values() {
            self.of(item.label).false_negatives += 1;
            differences.gold.push(item);
        }
        differences
    }

    pub(super) fn summary(&self) -> Summary {
        let by_label = self.0.iter().map(|(&name, &counts)| (name, counts)).collect();
        Summary { total: self.total(), by_label }
    }

    pub(super) fn total(&self) -> Counts {
        Counts::sum(self.0.values().copied())
    }

    /// An object with each type's scores, or null if nothing has been counted.
    pub(super) fn to_json(&self) -> Json {
        let types = self.0.iter().map(|(&name, counts)| (name, counts.to_json()));
        self.total().unless_empty(Json::from_iter(types))
    }
}
