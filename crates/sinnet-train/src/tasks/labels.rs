//! Labels: the column that holds them, and whether two files spell them alike.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result};

use super::Example;
use sinnet_data::{Column, Row, Spelling, Table, are_distinct_literals};

/// The most labels to list in a message.
const MAX_LISTED: usize = 10;

/// The column that a classifier learns.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LabelColumn {
    #[serde(rename = "label_column")]
    pub(super) name: String,
    /// Whether the training file was JSON Lines with strings for labels.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    labels_are_strings: bool,
}

impl LabelColumn {
    pub(super) fn named(name: String) -> Self {
        Self { name, labels_are_strings: false }
    }

    pub(super) fn note_types(&mut self, examples: &[Example]) {
        self.labels_are_strings = examples.iter().any(|example| example.has_string_label);
    }

    /// How to write any of a model's labels. All get one type, so that none turns into another.
    pub(super) fn spelling(&self, labels: &[String]) -> Spelling {
        if !self.labels_are_strings && are_distinct_literals(labels) {
            Spelling::Literal
        } else {
            Spelling::Text
        }
    }
}

/// Gives an example the label of its row.
pub(super) fn read_label(
    table: &Table<'_>,
    row: &Row,
    column: &Column,
    example: &mut Example,
) -> Result<()> {
    example.labels = vec![Some(table.label(row, column)?)];
    example.has_string_label = table.is_json_string(row, column)?;
    Ok(())
}

/// The different labels of some examples, in order.
pub(crate) fn distinct_labels(examples: &[Example]) -> Vec<String> {
    let labels = examples.iter().flat_map(|example| &example.labels).flatten();
    labels.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

/// The labels of `own` that `other`, which is in order, lacks.
fn only_in(own: &[String], other: &[String]) -> Vec<String> {
    own.iter().filter(|label| other.binary_search(label).is_err()).cloned().collect()
}

/// Fails if training has none of the development labels. Both lists are in order.
pub(crate) fn check_any_known(training: &[String], development: &[String]) -> Result<()> {
    let unseen = only_in(development, training);
    if !unseen.is_empty() && unseen.len() == development.len() {
        return Err(Error::invalid(format!(
            "none of the development labels {} is among the training labels {}, so every epoch would score 0",
            list(development),
            list(training)
        )));
    }
    Ok(())
}

/// Fails if the development file spells its labels in another way than training does, since right
/// predictions would then count as wrong. Both lists are in order.
pub(crate) fn check_same_spelling(training: &[String], development: &[String]) -> Result<()> {
    let unseen = only_in(development, training);
    let absent = only_in(training, development);
    let absent: HashMap<String, &String> =
        absent.iter().map(|label| (loose_form(label), label)).collect();
    for label in &unseen {
        if let Some(trained) = absent.get(&loose_form(label)) {
            return Err(Error::invalid(format!(
                "the development data has the label {label:?} where the training data has {trained:?}: labels are compared exactly"
            )));
        }
    }
    Ok(())
}

/// The same for `1` and `1.0`, and for `True` and `true`.
fn loose_form(label: &str) -> String {
    match label.parse::<f64>() {
        // Longer numbers may be ids that a float cannot tell apart.
        Ok(number) if number.abs() < 1e15 => number.to_string(),
        _ => label.to_lowercase(),
    }
}

fn list(labels: &[String]) -> String {
    let mut shown: Vec<String> =
        labels.iter().take(MAX_LISTED).map(|label| format!("{label:?}")).collect();
    if labels.len() > MAX_LISTED {
        shown.push("...".into());
    }
    shown.join(", ")
}
