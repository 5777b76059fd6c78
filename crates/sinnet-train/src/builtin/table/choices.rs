//! Choosing the features of a training file: as `[task]` says, or else as its cells suggest.

use sinnet::config::{Arguments, Json, Signature};
use sinnet::{Error, Result};
use sinnet_data::{Column, Gaps, Table, fold_name};

use super::ScaledColumn;
use super::features::{Features, cell_or_empty, word_cells};
use super::inference::{Words, common_unit, holds_numbers, kind_of_words, numbers_the_rows};
use super::word_column::WordColumn;
use crate::builtin::columns::ColumnKey;
use crate::builtin::item::Item;

/// The keys of `[task]` that name columns.
#[derive(Default)]
pub(super) struct Choices {
    /// Empty for all columns.
    features: Vec<ColumnKey>,
    exclude: Vec<ColumnKey>,
    numbers: Vec<ColumnKey>,
    categories: Vec<ColumnKey>,
    texts: Vec<ColumnKey>,
}

/// A column that is no feature, and why.
pub(super) struct LeftOut {
    pub(super) name: String,
    pub(super) reason: &'static str,
}

fn lists(keys: &[ColumnKey], name: &str) -> bool {
    keys.iter().any(|key| fold_name(&key.name) == fold_name(name))
}

impl Choices {
    pub(super) fn signature(base: Signature) -> Signature {
        let mut signature = base.optional("features", ());
        for key in ["exclude", "numbers", "categories", "texts", "missing"] {
            signature = signature.optional(key, Json::Array(Vec::new()));
        }
        signature
    }

    pub(super) fn new(settings: &Arguments<'_>) -> Result<Self> {
        let features = settings.get_with("features", |json: Json| {
            if json.as_array().is_some_and(Vec::is_empty) {
                return Err(Error::mismatch("column names, or null for all", "an empty list"));
            }
            ColumnKey::list(json)
        })?;
        // A column can be read in only one way.
        let mut earlier: Vec<String> = Vec::new();
        let mut read_distinct = |key| {
            settings.get_with(key, |json: Json| {
                let columns = ColumnKey::list(json)?;
                if let Some(name) = earlier.iter().find(|name| lists(&columns, name)) {
                    return Err(Error::invalid(format!("column {name:?} is in another list too")));
                }
                earlier.extend(columns.iter().map(|column| column.name.clone()));
                Ok(columns)
            })
        };
        Ok(Self {
            features,
            exclude: read_distinct("exclude")?,
            numbers: read_distinct("numbers")?,
            categories: read_distinct("categories")?,
            texts: read_distinct("texts")?,
        })
    }

    pub(super) fn all_keys(&self) -> impl Iterator<Item = &ColumnKey> {
        [&self.features, &self.exclude, &self.numbers, &self.categories, &self.texts]
            .into_iter()
            .flatten()
    }

    /// The features that the config names, if it does.
    pub(super) fn named_features(&self) -> Vec<&str> {
        let kept = self.features.iter().filter(|key| !lists(&self.exclude, &key.name));
        kept.map(|key| key.name.as_str()).collect()
    }

    pub(super) fn takes_all_columns(&self) -> bool {
        self.features.is_empty()
    }

    /// Parts the columns into those of numbers and those of words, by the rows that were read ahead.
    pub(super) fn survey(
        &self,
        table: &Table<'_>,
        output: &Column,
        gaps: Gaps,
    ) -> Result<Features> {
        // A misspelt name must not go unnoticed.
        for key in self.all_keys() {
            table.column(&key.name)?;
        }
        let mut features = Features { gaps, ..Features::default() };
        for name in self.candidates(table, output)? {
            let column = table.column(name)?.may_be_absent();
            let cells: Vec<String> = table
                .rows_ahead()
                .map(|row| cell_or_empty(table, row, &column, &features.gaps))
                .collect::<Result<_>>()?;
            let cells: Vec<&str> = cells.iter().map(String::as_str).collect();
            let is_words = lists(&self.categories, name) || lists(&self.texts, name);
            let unit = common_unit(&cells);
            let is_numbers = unit.is_some() || holds_numbers(&cells);
            if lists(&self.numbers, name) || (is_numbers && !is_words) {
                features.numbers.push(ScaledColumn::new(name).with_unit(unit));
            } else {
                features.words.push(WordColumn::of_categories(name));
            }
        }
        Ok(features)
    }

    fn candidates<'a>(&'a self, table: &'a Table<'_>, output: &Column) -> Result<Vec<&'a str>> {
        let mut names = self.named_features();
        if self.takes_all_columns() {
            names.extend(table.names().filter(|name| {
                !name.is_empty() && !output.is_named(name) && !lists(&self.exclude, name)
            }));
            // The order of the file's columns then changes nothing.
            names.sort_by_cached_key(|name| fold_name(name));
        }
        let problem = if names.is_empty() {
            "the table has no column besides the one to predict"
        } else if names.iter().any(|name| output.is_named(name)) {
            "the column to predict cannot be a feature too"
        } else {
            return Ok(names);
        };
        Err(table.locate_header(Error::invalid(problem)))
    }

    /// Decides from all rows which columns of words are text. Removes the columns that have nothing
    /// to learn from, both from `features` and from `items`, and returns them.
    pub(super) fn refine(&self, features: &mut Features, items: &mut [Item]) -> Vec<LeftOut> {
        let mut left_out = Vec::new();
        let is_only_column = features.names().len() == 1;
        let is_asked_for = |name: &str| {
            let is_listed = |key: &ColumnKey| fold_name(&key.name) == fold_name(name);
            is_only_column || self.all_keys().any(is_listed)
        };

        let mut keeps_number = Vec::new();
        for (index, column) in features.numbers.iter().enumerate() {
            let cells: Vec<f64> = items.iter().map(|item| item.numbers[index]).collect();
            let reason = if cells.iter().all(|cell| cell.is_nan()) {
                Some("it is empty")
            } else if numbers_the_rows(&column.name, cells) && !is_asked_for(&column.name) {
                Some("it only numbers the rows")
            } else {
                None
            };
            keeps_number.push(reason.is_none());
            left_out.extend(reason.map(|reason| LeftOut { name: column.name.clone(), reason }));
        }

        let mut keeps_words = Vec::new();
        let all_items: Vec<&Item> = items.iter().collect();
        for (index, column) in features.words.iter_mut().enumerate() {
            let kind = if lists(&self.categories, &column.name) {
                Words::Categories
            } else if lists(&self.texts, &column.name) {
                Words::Text
            } else {
                kind_of_words(&word_cells(&all_items, index))
            };
            keeps_words.push(!matches!(kind, Words::Unique));
            match kind {
                Words::Categories => {}
                Words::Text => column.read_as_text(index + 1),
                Words::Unique => {
                    let reason = "its words hardly ever repeat";
                    left_out.push(LeftOut { name: column.name.clone(), reason });
                }
            }
        }

        keep(&mut features.numbers, &keeps_number);
        keep(&mut features.words, &keeps_words);
        for item in items {
            keep(&mut item.numbers, &keeps_number);
            keep(&mut item.texts, &keeps_words);
        }
        let excluded = self.exclude.iter().map(|key| key.name.clone());
        left_out.extend(excluded.map(|name| LeftOut { name, reason: "task.exclude names it" }));
        left_out
    }
}

/// Removes the values whose flag is false.
fn keep<T>(values: &mut Vec<T>, flags: &[bool]) {
    let mut flags = flags.iter();
    values.retain(|_| flags.next() == Some(&true));
}
