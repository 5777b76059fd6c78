//! A model's labels, and whether a development file spells them as the training file does.

use std::collections::BTreeSet;

use foldhash::HashMap;
use sinnet::{Error, Result};

use super::item::{Item, given_labels};

/// The most labels to list in a message.
const MAX_LISTED: usize = 10;
/// Larger numbers may be ids that a float cannot tell apart.
const MAX_EXACT_NUMBER: f64 = 1e15;

/// Distinct labels. A label's class is its position, which is its column in the model's output.
#[derive(Default)]
pub(super) struct Labels {
    names: Vec<String>,
    classes: HashMap<String, usize>,
}

impl Labels {
    pub(super) fn new(names: Vec<String>) -> Result<Self> {
        let mut classes = HashMap::default();
        for (class, name) in names.iter().enumerate() {
            if classes.insert(name.clone(), class).is_some() {
                return Err(Error::invalid(format!("label {name:?} occurs twice")));
            }
        }
        Ok(Self { names, classes })
    }

    /// These labels, and after them the others that `items` have, sorted.
    pub(super) fn extended_by(&self, items: &[&Item]) -> Result<Self> {
        let distinct: BTreeSet<&String> = given_labels(items).collect();
        let added = distinct.into_iter().filter(|label| self.find(label).is_none());
        Self::new(self.names.iter().chain(added).cloned().collect())
    }

    /// For the labels of a trained folder, notes on how those of its new training items differ.
    pub(super) fn compare_with_new_data(
        &self,
        train: &[&Item],
        is_multi_label: bool,
    ) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        if self.names.is_empty() {
            return Ok(notes);
        }
        let present = Self::default().extended_by(train)?;
        check_same_spelling(self, &present, "new")?;
        if present.names.len() == 1 && !is_multi_label {
            return Err(Error::invalid(format!(
                "every example has the label {}, so the model would learn to give no other: add examples of the other labels",
                list(&present.names)
            )));
        }
        let added = present.missing_from(self);
        if !added.is_empty() {
            notes.push(format!("New labels: {}.", list(added)));
        }
        let absent = self.missing_from(&present);
        if !absent.is_empty() {
            notes.push(format!("The new data has no example of {}. The model will forget much of them, and no score below shows that.", list(absent)));
        }
        notes.push(
            "The model drifts towards the new data's shares of the labels, so keep each label's share true to life."
                .into(),
        );
        Ok(notes)
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn find(&self, label: &str) -> Option<usize> {
        self.classes.get(label).copied()
    }

    pub(super) fn class_of(&self, label: &str) -> Result<usize> {
        self.find(label).ok_or_else(|| Error::unknown("label", label, &self.names))
    }

    /// For each class, whether it is among `labels`.
    pub(super) fn mask(&self, labels: &[String]) -> Vec<bool> {
        let mut mask = vec![false; self.names.len()];
        for class in labels.iter().filter_map(|label| self.find(label)) {
            mask[class] = true;
        }
        mask
    }

    /// For each class, how often `items` have it.
    pub(super) fn counts(&self, items: &[&Item]) -> Result<Vec<usize>> {
        let mut counts = vec![0; self.names.len()];
        for label in given_labels(items) {
            counts[self.class_of(label)?] += 1;
        }
        Ok(counts)
    }

    /// Those of these labels that `other` lacks.
    fn missing_from(&self, other: &Self) -> Vec<&String> {
        self.names.iter().filter(|name| !other.classes.contains_key(*name)).collect()
    }
}

/// The first few labels, for a message.
fn list<'a>(labels: impl IntoIterator<Item = &'a String>) -> String {
    let mut labels = labels.into_iter();
    let mut shown: Vec<String> =
        labels.by_ref().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
    if labels.next().is_some() {
        shown.push("...".into());
    }
    shown.join(", ")
}

/// Fails if training has none of the development labels.
pub(super) fn check_any_known(train: &Labels, dev: &Labels) -> Result<()> {
    let unseen = dev.missing_from(train);
    if !unseen.is_empty() && unseen.len() == dev.names.len() {
        return Err(Error::invalid(format!(
            "none of the development labels {} is among the training labels {}, so every epoch would score 0",
            list(&dev.names),
            list(&train.names)
        )));
    }
    Ok(())
}

/// Fails if `other` data, of the given `kind`, spells its labels in another way than training did.
/// Right predictions would then count as wrong.
pub(super) fn check_same_spelling(train: &Labels, other: &Labels, kind: &str) -> Result<()> {
    let only_in_train: HashMap<String, &String> =
        train.missing_from(other).into_iter().map(|label| (normalize(label), label)).collect();
    for label in other.missing_from(train) {
        if let Some(trained) = only_in_train.get(&normalize(label)) {
            return Err(Error::invalid(format!(
                "the {kind} data has the label {label:?} where the training data has {trained:?}: labels are compared exactly"
            )));
        }
    }
    Ok(())
}

/// Gives the same text for `1` and `1.0`, and for `True` and `true`.
pub(super) fn normalize(label: &str) -> String {
    match label.parse::<f64>() {
        Ok(number) if number.abs() < MAX_EXACT_NUMBER => number.to_string(),
        _ => label.to_lowercase(),
    }
}
