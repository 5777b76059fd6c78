//! The counts that are drawn, read from the details of a task's scores.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sinnet::config::Json;
use sinnet::{Error, Result};
use sinnet_train::{Confusion, Scores};

/// How often each label was taken for each other one, and for itself.
pub(super) struct Confusions {
    /// The labels that the file has or the model predicted.
    counts: BTreeMap<String, LabelCounts>,
    /// The commonest first.
    pub(super) mistakes: Vec<Confusion>,
}

#[derive(Default)]
struct LabelCounts {
    /// How often the file has the label.
    support: usize,
    /// How many of those were predicted right.
    right: usize,
}

impl Confusions {
    pub(super) fn of(scores: &Scores) -> Result<Self> {
        let labels = scores.detail("labels").and_then(Json::as_object);
        let (Some(labels), Some(mistakes)) = (labels, scores.detail("confusions")) else {
            return Err(Error::invalid(
                "this model has no confusions to draw: that takes one label for each text, row or word",
            ));
        };
        // A task of the user's own may have put anything under these names.
        let unlike = || Error::invalid("the task's confusions are not those of `ClassScores`");
        let mut mistakes: Vec<Confusion> =
            serde_json::from_value(mistakes.clone()).map_err(|_| unlike())?;
        mistakes.retain(|mistake| mistake.count > 0);
        mistakes.sort_by_key(|mistake| Reverse(mistake.count));

        let mut counts = BTreeMap::new();
        for (label, scores) in labels {
            let support = scores["support"].as_u64().ok_or_else(unlike)? as usize;
            if support > 0 {
                counts.insert(label.clone(), LabelCounts { support, right: support });
            }
        }
        for mistake in &mistakes {
            counts.entry(mistake.predicted.clone()).or_default();
            let actual = counts.get_mut(&mistake.actual).ok_or_else(unlike)?;
            actual.right = actual.right.checked_sub(mistake.count).ok_or_else(unlike)?;
        }
        Ok(Self { counts, mistakes })
    }

    /// Sorted, and by their values if all are whole numbers.
    pub(super) fn labels(&self) -> Vec<&str> {
        let mut labels: Vec<&str> = self.counts.keys().map(String::as_str).collect();
        if labels.iter().all(|label| label.parse::<i64>().is_ok()) {
            labels.sort_by_key(|label| label.parse::<i64>().ok());
        }
        labels
    }

    /// How often the file has a label.
    pub(super) fn support(&self, label: &str) -> usize {
        self.counts.get(label).map_or(0, |counts| counts.support)
    }

    /// How often the model said `predicted` where the file has `actual`.
    pub(super) fn count(&self, actual: &str, predicted: &str) -> usize {
        if actual == predicted {
            return self.counts.get(actual).map_or(0, |counts| counts.right);
        }
        let is_pair =
            |mistake: &&Confusion| mistake.actual == actual && mistake.predicted == predicted;
        self.mistakes.iter().find(is_pair).map_or(0, |mistake| mistake.count)
    }

    /// Such as `12 of 90 are wrong`.
    pub(super) fn summary(&self) -> String {
        let total: usize = self.counts.values().map(|counts| counts.support).sum();
        let wrong: usize = self.mistakes.iter().map(|mistake| mistake.count).sum();
        format!("{wrong} of {total} {} wrong", if wrong == 1 { "is" } else { "are" })
    }
}
