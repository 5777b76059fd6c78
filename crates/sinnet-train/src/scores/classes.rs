//! The scores of a model that predicts labels.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::{Metric, Scores, printable};

/// The bounds of the width of the report's first column. The narrowest fits the word "label".
const MIN_LABEL_WIDTH: usize = 5;
const MAX_LABEL_WIDTH: usize = 60;

/// How well predicted labels match the true ones. Scores run from 0 to 1. It converts into [`Scores`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClassScores {
    /// The share of labelled words or rows that were predicted right.
    pub accuracy: f64,
    /// The number of labelled words or rows.
    pub total: usize,
    /// The number of words that have no label in the file, and so are not scored.
    pub unlabelled: usize,
    /// Labels in the file that training never saw, sorted. They count as wrong.
    pub unseen_labels: Vec<String>,
    /// The scores of each label of the model or the file.
    pub labels: BTreeMap<String, LabelScores>,
}

/// The scores of one label. A score with nothing to divide by is 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LabelScores {
    /// The share of its predictions that were right.
    pub precision: f64,
    /// The share of its occurrences that were found.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
    /// How often the file has it.
    pub support: usize,
}

/// How often one label was true, predicted, and both.
#[derive(Default)]
struct Counts {
    is_known: bool,
    actual: usize,
    predicted: usize,
    right: usize,
}

impl Counts {
    fn scores(&self) -> LabelScores {
        LabelScores {
            precision: ratio(self.right, self.predicted),
            recall: ratio(self.right, self.actual),
            f1: ratio(2 * self.right, self.predicted + self.actual),
            support: self.actual,
        }
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl ClassScores {
    /// Accuracy, the score by which to compare epochs.
    pub fn metric() -> Metric {
        Metric::fraction("accuracy")
    }

    /// Scores pairs of a true and a predicted label, for a model that knows the labels `known`.
    /// A pair with no true label is counted as unlabelled.
    pub fn new<'a>(
        known: &'a [String],
        pairs: impl IntoIterator<Item = (Option<&'a str>, &'a str)>,
    ) -> Self {
        let mut counts: BTreeMap<&str, Counts> = BTreeMap::new();
        for label in known {
            counts.entry(label).or_default().is_known = true;
        }
        let mut scores = Self::default();
        let mut right = 0;
        for (actual, predicted) in pairs {
            let Some(actual) = actual else {
                scores.unlabelled += 1;
                continue;
            };
            scores.total += 1;
            counts.entry(predicted).or_default().predicted += 1;
            let actual_counts = counts.entry(actual).or_default();
            actual_counts.actual += 1;
            if actual == predicted {
                actual_counts.right += 1;
                right += 1;
            }
        }
        scores.accuracy = ratio(right, scores.total);
        for (label, counts) in counts {
            scores.labels.insert(label.into(), counts.scores());
            if !counts.is_known {
                scores.unseen_labels.push(label.into());
            }
        }
        scores
    }

    /// The accuracy, and a table with a row for each label.
    fn report(&self) -> String {
        let longest = self.labels.keys().map(|label| printable(label).chars().count()).max();
        let width = longest.unwrap_or(0).clamp(MIN_LABEL_WIDTH, MAX_LABEL_WIDTH);
        let mut lines = vec![
            format!("accuracy {} of {}\n", Self::metric().format(self.accuracy), self.total),
            format!("{:width$}  precision   recall       F1  support", "label"),
        ];
        for (label, row) in &self.labels {
            let is_unseen = self.unseen_labels.binary_search(label).is_ok();
            lines.push(format!(
                "{label:width$}  {precision:8.2}%  {recall:6.2}%  {f1:6.2}%  {support:7}{note}",
                label = printable(label),
                precision = 100.0 * row.precision,
                recall = 100.0 * row.recall,
                f1 = 100.0 * row.f1,
                support = row.support,
                note = if is_unseen { "  not seen in training" } else { "" },
            ));
        }
        if self.unlabelled > 0 {
            lines.push(format!("\n{} words have no label and were not scored.", self.unlabelled));
        }
        lines.join("\n")
    }
}

impl From<ClassScores> for Scores {
    fn from(scores: ClassScores) -> Self {
        Self::new()
            .with_report(scores.report())
            .with("accuracy", scores.accuracy)
            .with_detail("total", scores.total)
            .with_detail("unlabelled", scores.unlabelled)
            .with_detail("unseen_labels", scores.unseen_labels)
            .with_detail("labels", json!(scores.labels))
    }
}

#[test]
fn scores_count_unseen_labels_as_wrong_and_skip_missing_ones() {
    let known = ["a".to_owned(), "b".to_owned()];
    let scores = ClassScores::new(
        &known,
        [(Some("a"), "a"), (Some("a"), "b"), (Some("b"), "b"), (Some("c"), "b"), (None, "a")],
    );
    assert_eq!((scores.accuracy, scores.total, scores.unlabelled), (0.5, 4, 1));
    assert_eq!(scores.unseen_labels, ["c"]);
    assert_eq!(
        scores.labels["a"],
        LabelScores { precision: 1.0, recall: 0.5, f1: 2.0 / 3.0, support: 2 }
    );
    assert_eq!(
        scores.labels["b"],
        LabelScores { precision: 1.0 / 3.0, recall: 1.0, f1: 0.5, support: 1 }
    );
    assert_eq!(
        scores.labels["c"],
        LabelScores { precision: 0.0, recall: 0.0, f1: 0.0, support: 1 }
    );
}
