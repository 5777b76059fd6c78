//! A label or a number for each row of a table of numbers.

use std::cell::Cell;
use std::io::Write;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Error, Result, Tensor, Value};
use sinnet_data::{Column, DecimalMark, NumberColumns, Row, Spelling, Table, fold_name};

use super::format::{Answer, DataFormat};
use super::item::Item;
use super::label_column::{LabelColumn, read_label};
use super::scaled_column::ScaledColumn;
use super::stream::{AnswerColumn, fill_column, refuse_format};
use crate::{Lines, TextFormat};

pub(super) type TableClassifier = NumberTable<LabelColumn>;
pub(super) type TableRegressor = NumberTable<TargetColumn>;

/// The column that a task on a table predicts: labels or numbers.
pub(super) trait OutputColumn: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The key of `[task]` that names the column.
    const KEY: &str;
    const DEFAULT_NAME: &str;

    fn new(name: String) -> Self;

    fn name(&self) -> &str;

    /// How the column is scaled, if it holds numbers.
    fn target(&self) -> Option<&ScaledColumn>;

    fn fit(&mut self, train: &[&Item]);

    /// How to write the answers of a model with these labels.
    fn answer_spelling(&self, labels: &[String]) -> Spelling;
}

impl OutputColumn for LabelColumn {
    const KEY: &str = "label_column";
    const DEFAULT_NAME: &str = "label";

    fn new(name: String) -> Self {
        Self::named(name)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn target(&self) -> Option<&ScaledColumn> {
        None
    }

    fn fit(&mut self, train: &[&Item]) {
        self.learn_spelling(train);
    }

    fn answer_spelling(&self, labels: &[String]) -> Spelling {
        self.spelling(labels)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct TargetColumn {
    target: ScaledColumn,
}

impl OutputColumn for TargetColumn {
    const KEY: &str = "target_column";
    const DEFAULT_NAME: &str = "target";

    fn new(name: String) -> Self {
        Self { target: ScaledColumn::new(&name) }
    }

    fn name(&self) -> &str {
        &self.target.name
    }

    fn target(&self) -> Option<&ScaledColumn> {
        Some(&self.target)
    }

    fn fit(&mut self, train: &[&Item]) {
        self.target.fit(train.iter().map(|item| item.target.unwrap_or_default()));
    }

    fn answer_spelling(&self, _labels: &[String]) -> Spelling {
        Spelling::Number(DecimalMark::Point)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct NumberTable<O> {
    #[serde(flatten)]
    output: O,
    /// Empty until the training file is read, unless the config names them.
    features: Vec<ScaledColumn>,
    /// That of the training file, if its numbers had one. It decides how to read a number such as
    /// `1.234` in other files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decimal_mark: Option<DecimalMark>,
    /// Only training reads this.
    #[serde(skip)]
    standardize: bool,
}

/// What to do with a cell that belongs to no named column.
#[derive(Clone, Copy, PartialEq)]
enum UnnamedCells {
    Ignore,
    Refuse,
}

impl<O: OutputColumn> NumberTable<O> {
    fn feature_names(&self) -> Vec<&str> {
        self.features.iter().map(|feature| feature.name.as_str()).collect()
    }

    fn feature_columns(&self, table: &Table<'_>) -> Result<Vec<Column>> {
        self.features.iter().map(|feature| table.column(&feature.name)).collect()
    }

    /// Opens a table that has answers, and so at least two columns.
    fn open_with_answers<'a>(&self, lines: Lines<'a>) -> Result<Table<'a>> {
        let mut names = self.feature_names();
        names.push(self.output.name());
        Table::new(lines, &names, 2)
    }

    /// The features, and for a regression the target after them.
    fn number_columns(&self, table: &Table<'_>) -> Result<Vec<Column>> {
        let output_column = table.column(self.output.name())?;
        let mut columns = self.feature_columns(table)?;
        if self.output.target().is_some() {
            columns.push(output_column);
        }
        Ok(columns)
    }

    fn read_rows(
        &self,
        mut table: Table<'_>,
        numbers: &mut NumberColumns,
        unnamed_cells: UnnamedCells,
    ) -> Result<Vec<Item>> {
        let output_column = table.column(self.output.name())?;
        let mut items = Vec::new();
        while let Some(row) = table.next_row()? {
            if unnamed_cells == UnnamedCells::Refuse {
                table.check_all_named(&row)?;
            }
            let mut item = row_item(numbers.read(&mut table, &row)?);
            if self.output.target().is_some() {
                item.target = item.numbers.pop();
            } else {
                read_label(&table, &row, &output_column, &mut item)?;
            }
            items.push(item);
        }
        Ok(items)
    }
}

impl<O: OutputColumn> DataFormat for NumberTable<O> {
    fn signature(base: Signature) -> Signature {
        base.optional(O::KEY, O::DEFAULT_NAME)
            .optional("features", ())
            .optional("standardize", true)
    }

    fn new(settings: &Arguments<'_>) -> Result<Self> {
        Ok(Self {
            features: settings.get_with("features", configured_features)?,
            output: O::new(settings.get(O::KEY)?),
            decimal_mark: None,
            standardize: settings.get("standardize")?,
        })
    }

    fn read(&self, lines: Lines<'_>) -> Result<Vec<Item>> {
        let table = self.open_with_answers(lines)?;
        let mut numbers = NumberColumns::new(self.number_columns(&table)?, self.decimal_mark);
        self.read_rows(table, &mut numbers, UnnamedCells::Ignore)
    }

    fn read_training(&mut self, lines: Lines<'_>) -> Result<Vec<Item>> {
        let table = self.open_with_answers(lines)?;
        let output_column = table.column(self.output.name())?;
        let mut unnamed_cells = UnnamedCells::Ignore;
        if self.features.is_empty() {
            self.features = all_columns_but(&table, &output_column);
            // The user asked for every column, so none may be left out unnoticed.
            unnamed_cells = UnnamedCells::Refuse;
        }
        if self.features.is_empty() {
            let problem = "the table has no column besides the one to predict";
            return Err(table.locate_header(Error::invalid(problem)));
        }
        if self.features.iter().any(|feature| output_column.is_named(&feature.name)) {
            let problem = "the column to predict cannot be a feature too";
            return Err(table.locate_header(Error::invalid(problem)));
        }
        let mut numbers = NumberColumns::for_training(self.number_columns(&table)?);
        let items = self.read_rows(table, &mut numbers, unnamed_cells)?;
        self.decimal_mark = numbers.mark();
        Ok(items)
    }

    fn fit(&mut self, train: &[&Item]) {
        self.output.fit(train);
        if self.standardize {
            for (index, feature) in self.features.iter_mut().enumerate() {
                feature.fit(train.iter().map(|item| item.numbers[index]));
            }
        }
    }

    fn check(&self) -> Result<()> {
        for column in self.features.iter().chain(self.output.target()) {
            column.check()?;
        }
        Ok(())
    }

    fn encode(&self, items: &[&Item]) -> Result<Value> {
        let mut values = Vec::with_capacity(items.len() * self.features.len());
        for item in items {
            for (feature, &cell) in self.features.iter().zip(&item.numbers) {
                values.push(feature.encode(cell));
            }
        }
        Ok(Tensor::new([items.len(), self.features.len()], values)?.into())
    }

    fn sample(&self) -> Result<Option<Item>> {
        if self.features.is_empty() {
            return Ok(None);
        }
        Ok(Some(row_item(vec![0.0; self.features.len()])))
    }

    fn target(&self) -> Option<&ScaledColumn> {
        self.output.target()
    }

    fn write_answers(
        &self,
        input: Lines<'_>,
        format: Option<TextFormat>,
        labels: &[String],
        answer: &Answer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        refuse_format(format)?;
        let table = Table::new(input, &self.feature_names(), 1)?;
        let mut numbers = NumberColumns::new(self.feature_columns(&table)?, self.decimal_mark);
        let spelling = Cell::new(self.output.answer_spelling(labels));
        let read_item = |table: &mut Table<'_>, row: &Row| {
            let item = row_item(numbers.read(table, row)?);
            // Answers get the decimal mark of the table's own numbers, once a row has shown it.
            if let Spelling::Number(_) = spelling.get() {
                spelling.set(Spelling::Number(numbers.output_mark(table)));
            }
            Ok(item)
        };
        let column = AnswerColumn { name: self.output.name(), spelling: &|| spelling.get() };
        fill_column(table, column, read_item, answer, output)
    }
}

fn configured_features(names: Option<Vec<String>>) -> Result<Vec<ScaledColumn>> {
    let Some(names) = names else { return Ok(Vec::new()) };
    if names.is_empty() {
        return Err(Error::mismatch("column names, or null for all", "an empty list"));
    }
    Ok(names.iter().map(|name| ScaledColumn::new(name)).collect())
}

/// Every column except `excluded`, sorted by name so that their order in the file changes nothing.
fn all_columns_but(table: &Table<'_>, excluded: &Column) -> Vec<ScaledColumn> {
    let names = table.names().filter(|name| !name.is_empty() && !excluded.is_named(name));
    let mut columns: Vec<ScaledColumn> = names.map(ScaledColumn::new).collect();
    columns.sort_by_cached_key(|column| fold_name(&column.name));
    columns
}

fn row_item(numbers: Vec<f64>) -> Item {
    Item { numbers, size: 1, labels: vec![None], ..Item::default() }
}
