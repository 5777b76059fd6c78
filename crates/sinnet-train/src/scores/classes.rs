//! The scores of a model that predicts labels.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::label_table::{LabelCounts, LabelScores, column_width, ratio, table};
use super::{Metric, Scores, printable};

/// The most confusions that the report lists.
const MAX_LISTED_CONFUSIONS: usize = 10;

/// How well predicted labels match the true ones. Scores run from 0 to 1. It converts into [`Scores`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClassScores {
    /// The share of labelled words or rows that were predicted right.
    pub accuracy: f64,
    /// The mean F1 of the labels that the file has or the model predicted.
    pub macro_f1: f64,
    /// The number of labelled words or rows.
    pub total: usize,
    /// The number of words or rows that have no label in the file, and so are not scored.
    pub unlabelled: usize,
    /// Labels in the file that training never saw, sorted. They count as wrong.
    pub unseen_labels: Vec<String>,
    /// The scores of each label of the model or the file.
    pub labels: BTreeMap<String, LabelScores>,
    /// Each kind of mistake, the commonest first.
    pub confusions: Vec<Confusion>,
}

/// How often one label was taken for another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Confusion {
    /// The file's label.
    pub actual: String,
    /// The model's.
    pub predicted: String,
    /// The number of words or rows.
    pub count: usize,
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
        let mut counts = LabelCounts::new(known);
        let mut mistakes: BTreeMap<(&str, &str), usize> = BTreeMap::new();
        let mut unlabelled = 0;
        for (actual, predicted) in pairs {
            let Some(actual) = actual else {
                unlabelled += 1;
                continue;
            };
            counts.of(predicted).predicted += 1;
            counts.of(actual).actual += 1;
            if actual == predicted {
                counts.of(actual).right += 1;
            } else {
                *mistakes.entry((actual, predicted)).or_default() += 1;
            }
        }

        let mut confusions = Vec::new();
        for ((actual, predicted), count) in mistakes {
            confusions.push(Confusion {
                actual: actual.into(),
                predicted: predicted.into(),
                count,
            });
        }
        confusions.sort_by_key(|confusion| Reverse(confusion.count));
        let all = counts.sum();
        Self {
            accuracy: ratio(all.right, all.actual),
            macro_f1: counts.macro_f1(),
            total: all.actual,
            unlabelled,
            unseen_labels: counts.unseen(),
            labels: counts.scores(),
            confusions,
        }
    }

    /// The overall scores, a table with a row for each label, and the commonest confusions.
    fn report(&self) -> String {
        let percent = |value| Self::metric().format(value);
        let accuracy = percent(self.accuracy);
        let mut paragraphs = vec![
            format!("accuracy {accuracy} of {}\nmacro F1 {}", self.total, percent(self.macro_f1)),
            table(&self.labels, &self.unseen_labels),
        ];
        if !self.confusions.is_empty() {
            paragraphs.push(self.list_confusions());
        }
        if self.unlabelled > 0 {
            let count = self.unlabelled;
            paragraphs.push(format!("{count} words or rows have no label and were not scored."));
        }
        paragraphs.join("\n\n")
    }

    fn list_confusions(&self) -> String {
        let listed = &self.confusions[..self.confusions.len().min(MAX_LISTED_CONFUSIONS)];
        let width = column_width(listed.iter().map(|confusion| &confusion.actual));
        let mut lines = vec![format!("times  {:width$}  was taken for", "label")];
        for Confusion { actual, predicted, count } in listed {
            lines.push(format!(
                "{count:5}  {:width$}  {}",
                printable(actual),
                printable(predicted)
            ));
        }
        lines.join("\n")
    }
}

impl From<ClassScores> for Scores {
    fn from(scores: ClassScores) -> Self {
        Self::new()
            .with_report(scores.report())
            .with("accuracy", scores.accuracy)
            .with("macro_f1", scores.macro_f1)
            .with_detail("total", scores.total)
            .with_detail("unlabelled", scores.unlabelled)
            .with_detail("unseen_labels", scores.unseen_labels)
            .with_detail("labels", json!(scores.labels))
            .with_detail("confusions", json!(scores.confusions))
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
    assert_eq!(scores.macro_f1, (2.0 / 3.0 + 0.5) / 3.0);
    let confusion =
        |actual: &str| Confusion { actual: actual.into(), predicted: "b".into(), count: 1 };
    assert_eq!(scores.confusions, [confusion("a"), confusion("c")]);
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
