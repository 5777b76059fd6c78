//! The column of a table that a classifier learns.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Json, Signature};
use sinnet::{Error, Result};
use sinnet_data::{
    Column, Gaps, LabelList, Row, Spelling, Table, are_distinct_literals, is_number,
};

use super::added_gaps;
use crate::builtin::item::Item;

#[derive(Serialize, Deserialize)]
pub(in crate::builtin) struct LabelColumn {
    #[serde(rename = "label_column")]
    pub(in crate::builtin) name: String,
    /// What stands between the labels of one cell, if a cell may have several.
    #[serde(rename = "label_separator", default, skip_serializing_if = "Option::is_none")]
    separator: Option<String>,
    /// Whether a cell such as `["a", "b"]` is a list, even in CSV or in a string of JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    labels_are_lists: bool,
    /// Cells that stand for a missing label, besides an empty one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    missing_labels: BTreeSet<String>,
    /// Whether the training file was JSON Lines with strings for labels.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    labels_are_strings: bool,
}

impl LabelColumn {
    pub(in crate::builtin) const KEY: &str = "label_column";

    pub(in crate::builtin) fn signature(base: Signature) -> Signature {
        base.optional(Self::KEY, "label").optional("label_separator", ())
    }

    pub(in crate::builtin) fn new(name: String, settings: &Arguments<'_>) -> Result<Self> {
        let separator = settings.get_with("label_separator", |separator: Option<String>| {
            if separator.as_deref() == Some("") {
                return Err(Error::invalid("the separator is empty"));
            }
            Ok(separator)
        })?;
        let missing_labels = added_gaps(settings)?.into_iter().collect();
        Ok(Self {
            name,
            separator,
            labels_are_lists: false,
            missing_labels,
            labels_are_strings: false,
        })
    }

    /// Learns from the rows that were read ahead how the cells are meant.
    pub(in crate::builtin) fn survey(
        &mut self,
        table: &Table<'_>,
        column: &Column,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.survey_lists(table, column)?;
        if self.labels_are_lists {
            return Ok(());
        }
        let cells: BTreeSet<String> =
            table.rows_ahead().map(|row| table.text(row, column)).collect::<Result<_>>()?;
        let cells = cells.into_iter().filter(|cell| !self.is_missing(cell));
        let (gaps, labels): (Vec<_>, Vec<_>) =
            cells.partition(|cell| Gaps::default().contains(cell));
        // Among words, `NA` may be North America. Among numbers, it is how R writes a gap.
        if labels.len() > 1 && labels.iter().all(|label| is_number(label)) {
            self.missing_labels.extend(gaps);
        } else if let Some(gap) = gaps.first() {
            notes.push(format!(
                "{gap:?} is learnt as a label. If it marks a missing one, add it to task.missing."
            ));
        }
        Ok(())
    }

    fn is_missing(&self, cell: &str) -> bool {
        cell.is_empty() || self.missing_labels.contains(cell)
    }

    /// Ranges such as `[0, 10]` are no lists: they have no quotes, and always as many items.
    fn survey_lists(&mut self, table: &Table<'_>, column: &Column) -> Result<()> {
        let mut lengths = BTreeSet::new();
        let mut has_strings = false;
        for row in table.rows_ahead() {
            if is_json_list(table, row, column)? {
                self.labels_are_lists = true;
                return Ok(());
            }
            let text = table.text(row, column)?;
            if !self.is_missing(&text) {
                let Some(list) = LabelList::parse(&text) else { return Ok(()) };
                lengths.insert(list.labels.len());
                has_strings |= list.has_strings;
            }
        }
        self.labels_are_lists = has_strings || lengths.len() > 1;
        Ok(())
    }

    /// Learns how the training file wrote its labels.
    pub(in crate::builtin) fn fit(&mut self, train: &[&Item]) {
        self.labels_are_strings = train.iter().any(|item| item.has_string_label);
        // That is how `predict` will write them, which must be read back as it was meant.
        self.labels_are_lists |= train.iter().any(|item| item.label_set.is_some());
    }

    /// Gives an item the labels of its row, if the row has any.
    pub(in crate::builtin) fn read(
        &self,
        table: &Table<'_>,
        row: &Row,
        column: &Column,
        item: &mut Item,
    ) -> Result<()> {
        let in_cell = |error| table.locate(row, column, error);
        let is_json_list = is_json_list(table, row, column)?;
        let text = match table.json(row, column)? {
            Some(json) if is_json_list => json.to_owned(),
            _ => table.text(row, column)?,
        };
        item.has_string_label = table.is_json_string(row, column)?;

        if self.missing_labels.contains(&text) {
            return Ok(());
        }

        let labels = if is_json_list || (self.labels_are_lists && text.starts_with('[')) {
            let refusal = || in_cell(Error::mismatch("a list of labels", &text));
            let list = LabelList::parse(&text).ok_or_else(refusal)?;
            item.has_string_label = list.has_strings;
            list.labels
        } else if let Some(separator) = &self.separator {
            let pieces = text.split(separator.as_str()).map(str::trim);
            pieces.filter(|piece| !piece.is_empty()).map(String::from).collect()
        } else if text.is_empty() {
            return Ok(());
        } else {
            vec![text]
        };
        item.set_labels(checked_labels(labels).map_err(in_cell)?);
        Ok(())
    }

    /// How to write a model's labels as JSON. Either all are strings or none is, so that no label
    /// is read back as another.
    pub(in crate::builtin) fn spelling(&self, labels: &[String]) -> Spelling {
        if !self.labels_are_strings && are_distinct_literals(labels) {
            Spelling::Literal
        } else {
            Spelling::Text
        }
    }

    /// Several labels as one cell, and how to write that. `spelling` is that of one label.
    pub(in crate::builtin) fn join(
        &self,
        labels: &[&str],
        spelling: Spelling,
    ) -> (String, Spelling) {
        if let Some(separator) = &self.separator {
            return (labels.join(separator), Spelling::Text);
        }
        let to_json = |&label: &&str| match spelling {
            Spelling::Literal => label.to_owned(),
            _ => Json::from(label).to_string(),
        };
        let items: Vec<String> = labels.iter().map(to_json).collect();
        (format!("[{}]", items.join(", ")), Spelling::Json)
    }
}

fn is_json_list(table: &Table<'_>, row: &Row, column: &Column) -> Result<bool> {
    Ok(table.json(row, column)?.is_some_and(|json| json.starts_with('[')))
}

/// The labels of one cell, sorted and without repeats.
fn checked_labels(mut labels: Vec<String>) -> Result<Vec<String>> {
    if labels.iter().any(|label| label.contains(['\n', '\r'])) {
        return Err(Error::invalid("the cell spans lines"));
    }
    if labels.iter().any(String::is_empty) {
        return Err(Error::invalid("a label in the list is empty"));
    }
    labels.sort_unstable();
    labels.dedup();
    Ok(labels)
}
