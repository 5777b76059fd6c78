//! Counting the labels of the training examples, and telling the user of them.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use sinnet::{Error, Result};
use sinnet_text::Label;

/// The most labels in one note.
const MAX_LISTED: usize = 50;

/// A component's labels, in the order of its classes.
pub(super) type Labels = IndexSet<Label, foldhash::fast::RandomState>;

/// How often the examples have each label, in the order of first appearance.
#[derive(Default)]
pub(super) struct Counts(IndexMap<Label, usize, foldhash::fast::RandomState>);

impl Counts {
    pub(super) fn add(&mut self, label: Label, count: usize) {
        *self.0.entry(label).or_default() += count;
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Label, usize)> {
        self.0.iter().map(|(&label, &count)| (label, count))
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = Label> {
        self.0.keys().copied()
    }

    pub(super) fn contains(&self, label: Label) -> bool {
        self.0.contains_key(&label)
    }

    /// Fails if there are none, since nothing could be learnt. `what` is a plural, such as "tags".
    pub(super) fn expect_some(&self, what: &str) -> Result<()> {
        if self.0.is_empty() {
            return Err(Error::invalid(format!(
                "the training examples have no {what}: annotate some, or freeze or remove this component"
            )));
        }
        Ok(())
    }

    /// A sentence with the labels and their counts, the commonest first.
    pub(super) fn describe(&self) -> String {
        let mut ranked: Vec<(Label, usize)> = self.iter().collect();
        ranked.sort_by_key(|&(label, count)| (Reverse(count), label.as_str()));
        let noun = if ranked.len() == 1 { "label" } else { "labels" };
        let items = ranked.iter().map(|(label, count)| format!("{label} ({count})"));
        format!("{} {noun}: {}.", ranked.len(), listed(items))
    }

    /// [`describe`](Self::describe), and for a component that had labels before, the new ones.
    pub(super) fn notes(&self, old: &[Label]) -> Vec<String> {
        let mut notes = vec![self.describe()];
        let new: Vec<Label> = self.labels().filter(|label| !old.contains(label)).collect();
        if !old.is_empty() && !new.is_empty() {
            notes.push(format!("new to it: {}.", listed(new.iter().map(Label::to_string))));
        }
        notes
    }

    /// Those of the `old` labels that the examples never have.
    pub(super) fn absent(&self, old: &[Label]) -> Vec<Label> {
        old.iter().copied().filter(|&label| !self.contains(label)).collect()
    }
}

/// The note on old labels that the examples never have, if there are any.
pub(super) fn describe_absent(absent: &[Label], fills_in: bool) -> Option<String> {
    if absent.is_empty() {
        return None;
    }
    let fate = if fills_in {
        "the old model's own predictions stand in for"
    } else {
        "it will not learn, or will forget"
    };
    let labels = listed(absent.iter().map(Label::to_string));
    Some(format!("{fate} the labels that the examples lack: {labels}."))
}

/// The items with commas between them, or the first of many.
pub(in crate::training) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let left_out = items.len().saturating_sub(MAX_LISTED);
    let shown: Vec<String> = items.take(MAX_LISTED).collect();
    match left_out {
        0 => shown.join(", "),
        _ => format!("{}, and {left_out} more", shown.join(", ")),
    }
}

pub(super) fn to_strings<'a>(labels: impl IntoIterator<Item = &'a Label>) -> Vec<String> {
    labels.into_iter().map(Label::to_string).collect()
}
