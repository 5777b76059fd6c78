//! Precision, recall and F1 for each label.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::printable;

/// The bounds of the width of the report's first column. The narrowest fits the word "label".
const MIN_LABEL_WIDTH: usize = 5;
const MAX_LABEL_WIDTH: usize = 60;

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

/// How often a label was true, predicted, and both.
#[derive(Default)]
pub(super) struct Counts {
    is_known: bool,
    pub(super) actual: usize,
    pub(super) predicted: usize,
    pub(super) right: usize,
}

impl Counts {
    pub(super) fn scores(&self) -> LabelScores {
        LabelScores {
            precision: ratio(self.right, self.predicted),
            recall: ratio(self.right, self.actual),
            f1: ratio(2 * self.right, self.predicted + self.actual),
            support: self.actual,
        }
    }
}

pub(super) fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// The counts of every label of a model or a file.
pub(super) struct LabelCounts<'a>(HashMap<&'a str, Counts>);

impl<'a> LabelCounts<'a> {
    pub(super) fn new(known: &'a [String]) -> Self {
        let mut counts = Self(HashMap::default());
        for label in known {
            counts.of(label).is_known = true;
        }
        counts
    }

    pub(super) fn of(&mut self, label: &'a str) -> &mut Counts {
        self.0.entry(label).or_default()
    }

    /// The counts of all labels together.
    pub(super) fn sum(&self) -> Counts {
        let mut sum = Counts::default();
        for counts in self.0.values() {
            sum.actual += counts.actual;
            sum.predicted += counts.predicted;
            sum.right += counts.right;
        }
        sum
    }

    pub(super) fn scores(&self) -> BTreeMap<String, LabelScores> {
        self.0.iter().map(|(&label, counts)| (label.into(), counts.scores())).collect()
    }

    /// The labels that the model lacks, sorted.
    pub(super) fn unseen(&self) -> Vec<String> {
        let unseen = self.sorted().into_iter().filter(|(_, counts)| !counts.is_known);
        unseen.map(|(label, _)| label.into()).collect()
    }

    /// The mean F1 of the labels that were true or predicted at least once.
    pub(super) fn macro_f1(&self) -> f64 {
        let mut sum = 0.0;
        let mut count = 0;
        for counts in self.sorted().into_values() {
            if counts.actual + counts.predicted > 0 {
                sum += counts.scores().f1;
                count += 1;
            }
        }
        sum / f64::from(count.max(1))
    }

    fn sorted(&self) -> BTreeMap<&'a str, &Counts> {
        self.0.iter().map(|(&label, counts)| (label, counts)).collect()
    }
}

/// A line of headings, and one for each label. `unseen` is sorted.
pub(super) fn table(labels: &BTreeMap<String, LabelScores>, unseen: &[String]) -> String {
    let width = column_width(labels.keys());
    let mut lines = vec![format!("{:width$}  precision   recall       F1  support", "label")];
    for (label, row) in labels {
        let is_unseen = unseen.binary_search(label).is_ok();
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
    lines.join("\n")
}

/// The width of a column that holds these labels.
pub(super) fn column_width<'a>(labels: impl Iterator<Item = &'a String>) -> usize {
    let longest = labels.map(|label| printable(label).chars().count()).max();
    longest.unwrap_or(0).clamp(MIN_LABEL_WIDTH, MAX_LABEL_WIDTH)
}
