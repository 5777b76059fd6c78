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

    /// The labels that some items have, sorted.
    pub(super) fn of(items: &[&Item]) -> Result<Self> {
        let distinct: BTreeSet<&String> = given_labels(items).collect();
        Self::new(distinct.into_iter().cloned().collect())
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn class_of(&self, label: &str) -> Result<usize> {
        self.classes.get(label).copied().ok_or_else(|| Error::unknown("label", label, &self.names))
    }

    /// Those of these labels that `other` lacks.
    fn missing_from(&self, other: &Self) -> Vec<&String> {
        self.names.iter().filter(|name| !other.classes.contains_key(*name)).collect()
    }

    /// The first few, for a message.
    fn list(&self) -> String {
        let mut shown: Vec<String> =
            self.names.iter().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
        if self.names.len() > MAX_LISTED {
            shown.push("...".into());
        }
        shown.join(", ")
    }
}

/// Fails if training has none of the development labels.
pub(super) fn check_any_known(train: &Labels, dev: &Labels) -> Result<()> {
    let unseen = dev.missing_from(train);
    if !unseen.is_empty() && unseen.len() == dev.names.len() {
        return Err(Error::invalid(format!(
            "none of the development labels {} is among the training labels {}, so every epoch would score 0",
            dev.list(),
            train.list()
        )));
    }
    Ok(())
}

/// Fails if the development file spells its labels in another way than training does, since right
/// predictions would then count as wrong.
pub(super) fn check_same_spelling(train: &Labels, dev: &Labels) -> Result<()> {
    let only_in_train: HashMap<String, &String> =
        train.missing_from(dev).into_iter().map(|label| (normalize(label), label)).collect();
    for label in dev.missing_from(train) {
        if let Some(trained) = only_in_train.get(&normalize(label)) {
            return Err(Error::invalid(format!(
                "the development data has the label {label:?} where the training data has {trained:?}: labels are compared exactly"
            )));
        }
    }
    Ok(())
}

/// Gives the same text for `1` and `1.0`, and for `True` and `true`.
fn normalize(label: &str) -> String {
    match label.parse::<f64>() {
        Ok(number) if number.abs() < MAX_EXACT_NUMBER => number.to_string(),
        _ => label.to_lowercase(),
    }
}
