//! The scores of a model that gives each text any number of labels.

use std::collections::BTreeMap;

use serde_json::json;

use super::label_table::{LabelCounts, LabelScores, ratio, table};
use super::{Metric, Scores};

/// How well predicted sets of labels match the true ones. Scores run from 0 to 1. It converts into
/// [`Scores`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LabelSetScores {
    /// The F1 of all labels of all rows together.
    pub micro_f1: f64,
    /// The mean F1 of the labels that the file has or the model predicted.
    pub macro_f1: f64,
    /// The share of rows that got exactly their labels.
    pub accuracy: f64,
    /// The number of rows that were scored.
    pub total: usize,
    /// The number of rows whose labels are missing, and so are not scored.
    pub unlabelled: usize,
    /// Labels in the file that training never saw, sorted. They count as missed.
    pub unseen_labels: Vec<String>,
    /// The scores of each label of the model or the file.
    pub labels: BTreeMap<String, LabelScores>,
}

impl LabelSetScores {
    /// Micro F1, the score by which to compare epochs.
    pub fn metric() -> Metric {
        Metric::fraction("micro_f1").with_title("micro F1")
    }

    /// Scores pairs of true and predicted labels, for a model that knows the labels `known`. Neither
    /// side may repeat a label. A pair whose true side is `None` is counted as unlabelled.
    pub fn new<'a>(
        known: &'a [String],
        pairs: impl IntoIterator<Item = (Option<&'a [String]>, Vec<&'a str>)>,
    ) -> Self {
        let mut counts = LabelCounts::new(known);
        let mut scores = Self::default();
        let mut exact = 0;
        for (actual, predicted) in pairs {
            let Some(actual) = actual else {
                scores.unlabelled += 1;
                continue;
            };
            scores.total += 1;
            for label in &predicted {
                counts.of(label).predicted += 1;
            }
            let mut found = 0;
            for label in actual {
                counts.of(label).actual += 1;
                if predicted.contains(&label.as_str()) {
                    counts.of(label).right += 1;
                    found += 1;
                }
            }
            exact += usize::from(found == actual.len() && found == predicted.len());
        }
        Self {
            micro_f1: counts.sum().scores().f1,
            macro_f1: counts.macro_f1(),
            accuracy: ratio(exact, scores.total),
            unseen_labels: counts.unseen(),
            labels: counts.scores(),
            ..scores
        }
    }

    fn report(&self) -> String {
        let percent = |value| Self::metric().format(value);
        let mut report = format!(
            "micro F1 {} on {} rows\nmacro F1 {}\naccuracy {}, with all of a row's labels right\n\n{}",
            percent(self.micro_f1),
            self.total,
            percent(self.macro_f1),
            percent(self.accuracy),
            table(&self.labels, &self.unseen_labels)
        );
        if self.unlabelled > 0 {
            report += &format!("\n\n{} rows have no label and were not scored.", self.unlabelled);
        }
        report
    }
}

impl From<LabelSetScores> for Scores {
    fn from(scores: LabelSetScores) -> Self {
        Self::new()
            .with_report(scores.report())
            .with("micro_f1", scores.micro_f1)
            .with("macro_f1", scores.macro_f1)
            .with("accuracy", scores.accuracy)
            .with_detail("total", scores.total)
            .with_detail("unlabelled", scores.unlabelled)
            .with_detail("unseen_labels", scores.unseen_labels)
            .with_detail("labels", json!(scores.labels))
    }
}

#[test]
fn a_row_is_right_only_with_exactly_its_labels() {
    let known = ["a", "b", "c"].map(String::from);
    let pairs = [
        (Some(&known[..2]), vec!["b", "a"]),
        (Some(&known[..1]), vec!["a", "b"]),
        (Some(&known[..0]), vec![]),
        (Some(&known[1..2]), vec![]),
        (None, vec!["c"]),
    ];
    let scores = LabelSetScores::new(&known, pairs);
    assert_eq!((scores.accuracy, scores.total, scores.unlabelled), (0.5, 4, 1));
    assert_eq!((scores.micro_f1, scores.macro_f1), (0.75, 0.75));
}
