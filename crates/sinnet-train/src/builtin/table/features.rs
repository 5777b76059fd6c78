//! The columns that a model reads, and a row as its input.

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result, Tensor};
use sinnet_data::{Column, DecimalMark, Gaps, NumberColumns, Row, Table};

use super::ScaledColumn;
use super::word_column::{Content, WordColumn};
use crate::TaskState;
use crate::builtin::item::Item;

/// A row's input has its numbers, then a flag for each column of numbers that had gaps in training,
/// and then the inputs of each column of words.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Features {
    #[serde(rename = "features")]
    pub(super) numbers: Vec<ScaledColumn>,
    #[serde(rename = "word_features", default, skip_serializing_if = "Vec::is_empty")]
    pub(super) words: Vec<WordColumn>,
    /// The keys that some objects of the training file lacked. Others must be there, so that a
    /// misspelt key is an error and not a missing value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) optional_keys: Vec<String>,
    #[serde(rename = "missing", default, skip_serializing_if = "Gaps::are_usual")]
    pub(super) gaps: Gaps,
    /// That of the training file, if its numbers had one. It decides how to read a number such as
    /// `1.234` in other files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) decimal_mark: Option<DecimalMark>,
}

/// Reads the features of one table's rows.
pub(super) struct RowReader<'a> {
    features: &'a Features,
    /// Those of the features, and then any target.
    number_columns: Vec<Column>,
    pub(super) numbers: NumberColumns,
    word_columns: Vec<Column>,
}

impl Features {
    pub(super) fn names(&self) -> Vec<&str> {
        let numbers = self.numbers.iter().map(|column| column.name.as_str());
        numbers.chain(self.words.iter().map(|column| column.name.as_str())).collect()
    }

    /// A reader for any file but the one that the features are learnt from.
    pub(super) fn reader(
        &self,
        table: &Table<'_>,
        target: Option<Column>,
    ) -> Result<RowReader<'_>> {
        let find = |name: &str| {
            if table.is_json_lines() && self.optional_keys.iter().any(|key| key == name) {
                Ok(table.optional_column(name)?.may_be_absent())
            } else {
                table.column(name)
            }
        };
        self.reader_with(find, target, |columns| NumberColumns::new(columns, self.decimal_mark))
    }

    /// A reader for the training file, in which any key may be absent from some objects.
    pub(super) fn training_reader(
        &self,
        table: &Table<'_>,
        target: Option<Column>,
    ) -> Result<RowReader<'_>> {
        let find = |name: &str| Ok(table.column(name)?.may_be_absent());
        self.reader_with(find, target, NumberColumns::for_training)
    }

    fn reader_with(
        &self,
        find: impl Fn(&str) -> Result<Column>,
        target: Option<Column>,
        read_numbers: impl FnOnce(Vec<Column>) -> NumberColumns,
    ) -> Result<RowReader<'_>> {
        let mut number_columns: Vec<Column> =
            self.names().into_iter().map(find).collect::<Result<_>>()?;
        let word_columns = number_columns.split_off(self.numbers.len());
        for (column, feature) in number_columns.iter_mut().zip(&self.numbers) {
            column.set_unit(feature.unit);
        }
        number_columns.extend(target);
        let numbers = read_numbers(number_columns.clone()).with_gaps(self.gaps.clone());
        Ok(RowReader { features: self, number_columns, numbers, word_columns })
    }

    /// Learns each column's mean, categories or vocabulary.
    pub(super) fn fit(&mut self, train: &[&Item], standardize: bool) {
        for (index, column) in self.numbers.iter_mut().enumerate() {
            column.fit_feature(train.iter().map(|item| item.numbers[index]), standardize);
        }
        for (index, column) in self.words.iter_mut().enumerate() {
            column.fit(&word_cells(train, index));
        }
    }

    /// An item with every cell filled, so that it can stand for any row.
    pub(super) fn sample(&self) -> Item {
        row_item(vec![0.0; self.numbers.len()], vec![String::new(); self.words.len()])
    }

    /// `(rows, inputs)`.
    pub(super) fn encode(&self, items: &[&Item]) -> Result<Tensor> {
        let flag_count = self.numbers.iter().filter(|column| column.flags_gaps).count();
        let word_width: usize = self.words.iter().map(WordColumn::width).sum();
        let width = self.numbers.len() + flag_count + word_width;

        let mut inputs = Vec::with_capacity(items.len() * width);
        for item in items {
            let cells = || self.numbers.iter().zip(&item.numbers);
            inputs.extend(cells().map(|(column, &cell)| column.encode(cell)));
            let flagged = cells().filter(|(column, _)| column.flags_gaps);
            inputs.extend(flagged.map(|(_, cell)| f32::from(cell.is_nan())));
            for (column, cell) in self.words.iter().zip(&item.texts) {
                let start = inputs.len();
                inputs.resize(start + column.width(), 0.0);
                column.encode(cell, &mut inputs[start..]);
            }
        }
        Ok(Tensor::new([items.len(), width], inputs)?)
    }

    pub(super) fn save_files(&self, mut state: TaskState) -> TaskState {
        for column in &self.words {
            if let Content::Tfidf(vocabulary) = &column.content {
                state = vocabulary.save_file(state);
            }
        }
        state
    }

    pub(super) fn finish_loading(&mut self, state: &TaskState) -> Result<()> {
        for column in &self.numbers {
            column.check()?;
        }
        for column in &mut self.words {
            if let Content::Tfidf(vocabulary) = &mut column.content {
                vocabulary.finish_loading(state)?;
            }
        }
        Ok(())
    }
}

impl RowReader<'_> {
    /// The item for a row, with its target if there is one, but without a label.
    pub(super) fn read(&mut self, table: &mut Table<'_>, row: &Row) -> Result<Item> {
        let mut numbers = self.numbers.read(table, row)?;
        let target = numbers.split_off(self.features.numbers.len()).pop();
        for (index, feature) in self.features.numbers.iter().enumerate() {
            if numbers[index].is_nan() && !feature.can_fill_gaps() {
                let problem =
                    "the value is missing, and this model has no mean to put in its place";
                return Err(table.locate(
                    row,
                    &self.number_columns[index],
                    Error::invalid(problem),
                ));
            }
        }

        let mut texts = Vec::with_capacity(self.word_columns.len());
        for column in &self.word_columns {
            texts.push(cell_or_empty(table, row, column, &self.features.gaps)?);
        }
        Ok(Item { target: target.filter(|target| !target.is_nan()), ..row_item(numbers, texts) })
    }
}

/// The text of a cell, which is empty if its value is missing.
pub(super) fn cell_or_empty(
    table: &Table<'_>,
    row: &Row,
    column: &Column,
    gaps: &Gaps,
) -> Result<String> {
    let text = table.text(row, column)?;
    Ok(if gaps.contains(&text) { String::new() } else { text })
}

/// Each item's cell in the column of words at `index`.
pub(super) fn word_cells<'a>(items: &[&'a Item], index: usize) -> Vec<&'a str> {
    items.iter().map(|item| item.texts[index].as_str()).collect()
}

fn row_item(numbers: Vec<f64>, texts: Vec<String>) -> Item {
    Item { numbers, texts, size: 1, labels: vec![None], ..Item::default() }
}
