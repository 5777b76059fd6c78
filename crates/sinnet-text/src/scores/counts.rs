//! Precision, recall and F-score.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashSet;
use serde_json::{Value as Json, json};

use super::Scores;

/// How many things were found, invented and missed.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) true_positives: usize,
    pub(super) false_positives: usize,
    pub(super) false_negatives: usize,
}

impl Counts {
    pub(super) fn add_sets<T: Eq + Hash>(&mut self, predicted: &HashSet<T>, gold: &HashSet<T>) {
        let shared = predicted.intersection(gold).count();
        self.true_positives += shared;
        self.false_positives += predicted.len() - shared;
        self.false_negatives += gold.len() - shared;
    }

    pub(super) fn sum(all: impl Iterator<Item = Self>) -> Self {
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

    pub(super) fn precision(self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    pub(super) fn recall(self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_negatives)
    }

    pub(super) fn f_score(self) -> f64 {
        let errors = self.false_positives + self.false_negatives;
        ratio(2 * self.true_positives, 2 * self.true_positives + errors)
    }

    /// `score`, or null if nothing has been counted.
    pub(super) fn unless_empty(self, score: impl Into<Json>) -> Json {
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

/// The counts of each type of thing, such as each label of entities.
#[derive(Default)]
pub(super) struct CountsByType(BTreeMap<&'static str, Counts>);

impl CountsByType {
    /// The counts of one type, which is listed from now on.
    pub(super) fn of(&mut self, name: &'static str) -> &mut Counts {
        self.0.entry(name).or_default()
    }

    /// Counts things that are each paired with their type.
    pub(super) fn add_sets<T: Eq + Hash>(
        &mut self,
        predicted: &HashSet<(&'static str, T)>,
        gold: &HashSet<(&'static str, T)>,
    ) {
        for (name, _) in predicted.intersection(gold) {
            self.of(name).true_positives += 1;
        }
        for (name, _) in predicted.difference(gold) {
            self.of(name).false_positives += 1;
        }
        for (name, _) in gold.difference(predicted) {
            self.of(name).false_negatives += 1;
        }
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
