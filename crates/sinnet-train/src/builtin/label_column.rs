//! The column of a table that a classifier learns.

use serde::{Deserialize, Serialize};
use sinnet::Result;
use sinnet_data::{Column, Row, Spelling, Table, are_distinct_literals};

use super::item::Item;

#[derive(Serialize, Deserialize)]
pub(super) struct LabelColumn {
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

    /// Notes whether the training file wrote its labels as strings.
    pub(super) fn learn_spelling(&mut self, train: &[&Item]) {
        self.labels_are_strings = train.iter().any(|item| item.has_string_label);
    }

    /// How to write a model's labels as JSON. Either all are strings or none is, so that no label
    /// is read back as another.
    pub(super) fn spelling(&self, labels: &[String]) -> Spelling {
        if !self.labels_are_strings && are_distinct_literals(labels) {
            Spelling::Literal
        } else {
            Spelling::Text
        }
    }
}

/// Gives an item the label of its row.
pub(super) fn read_label(
    table: &Table<'_>,
    row: &Row,
    column: &Column,
    item: &mut Item,
) -> Result<()> {
    item.labels = vec![Some(table.label(row, column)?)];
    item.has_string_label = table.is_json_string(row, column)?;
    Ok(())
}
