//! Finding a table's columns by name, and reading their cells.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value as Json;
use sinnet_base::{Error, Result};

use super::reader::{Syntax, Table};
use super::row::Row;
use super::{delimited, json_lines};
use crate::normalize::{composed, fold_name};

/// A column of a [`Table`], looked up by its name.
#[derive(Clone)]
pub struct Column {
    pub(super) name: Arc<str>,
    /// Its position in the header, or `None` if the table lacks it.
    pub(super) position: Option<usize>,
    may_be_absent: bool,
    pub(super) unit: Option<char>,
}

impl Column {
    /// Has an object of JSON Lines that lacks this key count as having an empty cell. Otherwise that
    /// is an error.
    pub fn may_be_absent(self) -> Self {
        Self { may_be_absent: true, ..self }
    }

    /// Lets its numbers have a sign such as `$` or `%` beside them, which is ignored.
    pub fn set_unit(&mut self, unit: Option<char>) {
        self.unit = unit;
    }

    /// Whether it has this name. Letter case and stray spaces do not matter.
    pub fn is_named(&self, name: &str) -> bool {
        fold_name(name) == fold_name(&self.name)
    }
}

/// Columns and cells.
impl Table<'_> {
    /// A column that must exist.
    pub fn column(&self, name: &str) -> Result<Column> {
        let column = self.optional_column(name)?;
        if column.position.is_none() && !self.later_keys.contains_key(&fold_name(name)) {
            return Err(self.locate_header(self.header.missing_column(name)));
        }
        Ok(column)
    }

    /// A column that need not exist, such as one that is about to be written.
    pub fn optional_column(&self, name: &str) -> Result<Column> {
        let position =
            self.header.positions.position(name).map_err(|error| self.locate_header(error))?;
        Ok(Column { name: name.into(), position, may_be_absent: false, unit: None })
    }

    /// The text of a cell, [`composed`] and without the spaces around it. It is empty for JSON's
    /// `null` and Python's `NaN`, and for a key that [may be absent](Column::may_be_absent) and is.
    pub fn text(&self, row: &Row, column: &Column) -> Result<String> {
        Ok(composed(self.exact_text(row, column)?.trim()).into())
    }

    /// Like [`text`](Self::text), but with every character as it was written.
    pub fn exact_text<'r>(&self, row: &'r Row, column: &Column) -> Result<Cow<'r, str>> {
        let Some(position) = self.cell_position(row, column)? else { return Ok("".into()) };
        match self.syntax {
            Syntax::Delimited(_) => Ok(delimited::cell_text(row, position)),
            Syntax::JsonLines => {
                let text = json_lines::value_text(&row.cells[position]);
                text.map(Cow::Owned).map_err(|error| self.locate(row, column, error))
            }
        }
    }

    /// The name and the JSON of each cell of a row, except that of `left_out`. The cells of CSV and
    /// TSV are strings, and those with neither a name nor a text are skipped.
    pub fn json_fields(
        &self,
        row: &Row,
        left_out: Option<&Column>,
    ) -> Result<Vec<(String, String)>> {
        let skipped = match left_out {
            Some(column) => self.position(row, column)?,
            None => None,
        };
        let mut fields = Vec::new();
        for position in (0..row.cells.len()).filter(|&position| Some(position) != skipped) {
            if self.is_json_lines() {
                fields.push((row.keys[position].clone(), row.cells[position].clone()));
                continue;
            }
            let name = self.header.names[position].trim();
            let text = delimited::cell_text(row, position);
            if !name.is_empty() || !text.is_empty() {
                fields.push((name.to_owned(), Json::from(text).to_string()));
            }
        }
        Ok(fields)
    }

    /// The JSON of a cell, as it was written. `None` in CSV and TSV.
    pub fn json<'r>(&self, row: &'r Row, column: &Column) -> Result<Option<&'r str>> {
        let position = self.cell_position(row, column)?.filter(|_| self.is_json_lines());
        Ok(position.map(|position| row.cells[position].as_str()))
    }

    /// Whether a cell is a JSON string. Other JSON values, and the cells of CSV and TSV, are not.
    pub fn is_json_string(&self, row: &Row, column: &Column) -> Result<bool> {
        Ok(self.json(row, column)?.is_some_and(json_lines::is_string))
    }

    /// Whether the row has a cell for this column. Only an object of JSON Lines can lack one.
    pub fn has_cell(&self, row: &Row, column: &Column) -> Result<bool> {
        Ok(self.position(row, column)?.is_some())
    }

    /// Fails if the row has a value that the header gives no name for.
    pub fn check_all_named(&self, row: &Row) -> Result<()> {
        const REMEDY: &str = "name the columns to use in task.features";
        let problem = match self.syntax {
            Syntax::Delimited(_) => self
                .first_unnamed_cell(row)
                .map(|position| format!("column {} has no name: {REMEDY}", position + 1)),
            Syntax::JsonLines => self
                .first_new_key(row)
                .map(|key| format!("key {key:?} is not on the first lines: {REMEDY}")),
        };
        match problem {
            Some(problem) => Err(self.locate_row(row, Error::invalid(problem))),
            None => Ok(()),
        }
    }

    /// The position of the first filled cell whose column has no name.
    fn first_unnamed_cell(&self, row: &Row) -> Option<usize> {
        // Position 0 is left out: a first column with no name is the index that pandas and R write.
        (1..row.cells.len()).find(|&position| {
            let is_unnamed = self.header.names[position].trim().is_empty();
            is_unnamed && !delimited::cell_text(row, position).trim().is_empty()
        })
    }

    /// The first key of an object that is not among the [names](Self::names).
    fn first_new_key<'r>(&self, row: &'r Row) -> Option<&'r String> {
        let is_known = |key: &str| {
            self.header.positions.contains(key) || self.later_keys.contains_key(&fold_name(key))
        };
        match row.own_positions {
            Some(_) => row.keys.iter().find(|key| !is_known(key)),
            None => None,
        }
    }

    /// Puts the file, the line and the column in front of an error's message.
    pub fn locate(&self, row: &Row, column: &Column, error: Error) -> Error {
        let place = match (self.syntax, column.position) {
            (Syntax::Delimited(_), Some(position)) => self.header.describe_column(position),
            _ => format!("key {:?}", column.name),
        };
        self.locate_row(row, error.at(place))
    }

    /// The position of a column's cell in one row, if the row has it.
    pub(super) fn position(&self, row: &Row, column: &Column) -> Result<Option<usize>> {
        match &row.own_positions {
            Some(names) => {
                names.position(&column.name).map_err(|error| self.locate_row(row, error))
            }
            None => Ok(column.position),
        }
    }

    /// The same, but it fails if the row lacks a cell that it must have.
    fn cell_position(&self, row: &Row, column: &Column) -> Result<Option<usize>> {
        match self.position(row, column)? {
            Some(position) => Ok(Some(position)),
            None if column.may_be_absent => Ok(None),
            None => Err(self.locate_row(row, Error::missing("key", &column.name, &row.keys))),
        }
    }
}
