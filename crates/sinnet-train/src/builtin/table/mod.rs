//! A label or a number for each row of a table.

mod choices;
mod features;
mod inference;
mod notes;
mod output_column;
mod scaled_column;
mod word_column;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Write;

use choices::{Choices, LeftOut};
use features::{Features, RowReader};
use output_column::{OutputColumn, TargetColumn};
pub(super) use scaled_column::ScaledColumn;
use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Error, Result, Value};
use sinnet_data::{Column, DecimalMark, Gaps, Row, Table};

use super::answers::Answerer;
use super::columns::{
    AnswerColumn, ColumnKey, Header, LabelColumn, added_gaps, fill_columns, read_rows, read_survey,
    table_of_records,
};
use super::format::DataFormat;
use super::item::{Item, drop_unanswered};
use crate::{Input, Record, TaskState};

pub(super) type TableClassifier = TableFormat<LabelColumn>;
pub(super) type TableRegressor = TableFormat<TargetColumn>;

#[derive(Serialize, Deserialize)]
pub(super) struct TableFormat<O> {
    #[serde(flatten)]
    output: O,
    #[serde(flatten)]
    header: Header,
    /// There are none until the training file is read, unless the config names them.
    #[serde(flatten)]
    features: Features,
    #[serde(skip)]
    training: Training,
}

/// What only training needs.
#[derive(Default)]
struct Training {
    choices: Choices,
    standardize: bool,
    left_out: Vec<LeftOut>,
    /// Whether the features come from a trained folder, and must stay as they are.
    are_features_fixed: bool,
}

impl<O: OutputColumn> TableFormat<O> {
    fn open<'a>(&self, input: Input<'a>, has_answers: bool) -> Result<Table<'a>> {
        self.header.open(input.lines()?, &self.features.names(), self.output.name(), has_answers)
    }

    /// The column to learn, if that is read with the numbers.
    fn target_column(&self, output: &Column) -> Option<Column> {
        self.output.target().map(|_| output.clone())
    }

    fn read_with_answer(
        &self,
        reader: &mut RowReader<'_>,
        table: &mut Table<'_>,
        row: &Row,
        output: &Column,
    ) -> Result<Item> {
        let mut item = reader.read(table, row)?;
        if let Some(labels) = self.output.labels() {
            labels.read(table, row, output, &mut item)?;
        }
        Ok(item)
    }

    fn read_known_features(&self, table: &mut Table<'_>) -> Result<Vec<Item>> {
        let output = table.column(self.output.name())?;
        let mut reader = self.features.reader(table, self.target_column(&output))?;
        read_rows(table, |table, row| self.read_with_answer(&mut reader, table, row, &output))
    }

    /// Reads the training file, and chooses the features from it.
    fn read_new_features(&mut self, table: &mut Table<'_>, output: &Column) -> Result<Vec<Item>> {
        let choices = &self.training.choices;
        self.features = choices.survey(table, output, self.features.gaps.clone())?;

        let names = self.features.names();
        let columns: Vec<Column> =
            names.iter().map(|name| table.column(name)).collect::<Result<_>>()?;
        let mut absent_keys = BTreeSet::new();
        let mut reader = self.features.training_reader(table, self.target_column(output))?;
        let mut items = read_rows(table, |table, row| {
            // The user asked for every column, so none may be left out unnoticed.
            if choices.takes_all_columns() {
                table.check_all_named(row)?;
            }
            for (&name, column) in names.iter().zip(&columns) {
                if !table.has_cell(row, column)? {
                    absent_keys.insert(name);
                }
            }
            self.read_with_answer(&mut reader, table, row, output)
        })?;
        let decimal_mark = reader.numbers.mark();
        self.features.optional_keys = absent_keys.into_iter().map(String::from).collect();
        self.features.decimal_mark = decimal_mark;

        if !items.is_empty() {
            self.training.left_out = choices.refine(&mut self.features, &mut items);
        }
        if self.features.names().is_empty() {
            let reasons = notes::describe(&self.features, &self.training.left_out, &[]);
            let problem = format!("no column is left to learn from. {}", reasons.join(". "));
            return Err(table.locate_header(Error::invalid(problem)));
        }
        Ok(items)
    }
}

impl<O: OutputColumn> DataFormat for TableFormat<O> {
    fn signature(base: Signature) -> Signature {
        Choices::signature(O::signature(base)).optional("standardize", true)
    }

    fn new(settings: &Arguments<'_>) -> Result<Self> {
        let choices = Choices::new(settings)?;
        let header = settings.get_with(O::KEY, |key| Header::new(&key, choices.all_keys()))?;
        let features = Features {
            numbers: choices.named_features().into_iter().map(ScaledColumn::new).collect(),
            gaps: Gaps::with(added_gaps(settings)?),
            ..Features::default()
        };
        let standardize = settings.get("standardize")?;
        Ok(Self {
            output: O::new(settings.get::<ColumnKey>(O::KEY)?.name, settings)?,
            header,
            features,
            training: Training { choices, standardize, ..Training::default() },
        })
    }

    fn go_on_from(&mut self, trained: Self) -> Result<()> {
        if let (Some(target), Some(trained)) = (self.output.target_mut(), trained.output.target()) {
            target.take_scale_of(trained);
        }
        self.features = trained.features;
        self.training.are_features_fixed = true;
        Ok(())
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Item>> {
        self.read_known_features(&mut self.open(input, true)?)
    }

    fn read_training(&mut self, input: Input<'_>, notes: &mut Vec<String>) -> Result<Vec<Item>> {
        let mut table = self.open(input, true)?;
        let output = table.column(self.output.name())?;
        read_survey(&mut table)?;
        self.header.learn(&table, &output)?;
        if let Some(labels) = self.output.labels_mut() {
            labels.survey(&table, &output, notes)?;
        }
        let mut items = if self.training.are_features_fixed {
            notes.push("The columns are those of the trained folder, read as they were.".into());
            self.read_known_features(&mut table)?
        } else {
            self.read_new_features(&mut table, &output)?
        };
        drop_unanswered(&mut items, notes);
        Ok(items)
    }

    fn read_records(&self, records: &[Record<'_>]) -> Result<Vec<Item>> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let mut lines = String::new();
        let mut table = table_of_records(records, &self.features.names(), &mut lines)?;
        let mut reader = self.features.reader(&table, None)?;
        read_rows(&mut table, |table, row| reader.read(table, row))
    }

    fn fit(&mut self, train: &[&Item], _label_count: usize, notes: &mut Vec<String>) {
        if let Some(labels) = self.output.labels_mut() {
            labels.fit(train);
        }
        if !self.training.are_features_fixed {
            if let Some(target) = self.output.target_mut() {
                target.fit(train.iter().filter_map(|item| item.target));
            }
            self.features.fit(train, self.training.standardize);
        }
        notes.extend(notes::describe(&self.features, &self.training.left_out, train));
    }

    fn save_files(&self, state: TaskState) -> TaskState {
        self.features.save_files(state)
    }

    fn finish_loading(&mut self, state: &TaskState) -> Result<()> {
        if let Some(target) = self.output.target() {
            target.check()?;
        }
        self.features.finish_loading(state)
    }

    fn encode(&self, items: &[&Item]) -> Result<Value> {
        Ok(self.features.encode(items)?.into())
    }

    fn sample(&self) -> Result<Option<Item>> {
        Ok(if self.features.names().is_empty() { None } else { Some(self.features.sample()) })
    }

    fn target(&self) -> Option<&ScaledColumn> {
        self.output.target()
    }

    fn write_answers(
        &self,
        input: Input<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        if input.format().is_some() {
            let message = "this model reads tables and JSON Lines, so no text format applies";
            return Err(Error::invalid(message));
        }
        let table = self.open(input, false)?;
        let mut reader = self.features.reader(&table, None)?;
        let mark = Cell::new(DecimalMark::Point);
        let read_item = |table: &mut Table<'_>, row: &Row| {
            let item = reader.read(table, row)?;
            // Answers get the decimal mark of the table's own numbers, once a row has shown it.
            mark.set(reader.numbers.output_mark(table));
            Ok(item)
        };
        let column = AnswerColumn {
            name: self.output.name(),
            labels: self.output.labels(),
            decimal_mark: &|| mark.get(),
        };
        fill_columns(table, column, read_item, answerer, output)
    }
}
