//! Whether a task's tables have a header, or have their columns given by number.

use serde::{Deserialize, Serialize};
use sinnet::config::{Argument, FromArgument, Json};
use sinnet::{Error, Result};
use sinnet_data::{Column, KnownColumns, Table, is_number};

use crate::Lines;

/// A first row is taken for a header only if so many rows below it have other labels.
const MIN_ROWS_BELOW_HEADER: usize = 8;
const MAX_WORDS_IN_NAME: usize = 3;

/// A column, as a config gives it.
pub(in crate::builtin) struct ColumnKey {
    /// In a table without a header, its number as text.
    pub(in crate::builtin) name: String,
    pub(in crate::builtin) is_number: bool,
}

impl ColumnKey {
    /// One column, or a list of them.
    pub(in crate::builtin) fn list(json: Json) -> Result<Vec<Self>> {
        match json {
            Json::Null => Ok(Vec::new()),
            Json::Array(items) => items.into_iter().map(Self::from_json).collect(),
            single => Ok(vec![Self::from_json(single)?]),
        }
    }

    fn from_json(json: Json) -> Result<Self> {
        match json {
            Json::String(name) => Ok(Self { name, is_number: false }),
            Json::Number(number) if number.as_u64().is_some_and(|number| number > 0) => {
                Ok(Self { name: number.to_string(), is_number: true })
            }
            other => Err(Error::mismatch("a column's name, or its number from 1 on", other)),
        }
    }
}

impl FromArgument for ColumnKey {
    fn from_argument(argument: &Argument) -> Result<Self> {
        Self::from_json(Json::from_argument(argument)?)
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::builtin) struct Header {
    /// The number of columns of the training file, if that had no header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    column_count: Option<usize>,
    /// Whether the config says that it has none.
    #[serde(skip)]
    is_declared_absent: bool,
}

impl Header {
    /// There is none if the column to learn, `answer`, is given by number. `others` are all other
    /// columns that the config names.
    pub(in crate::builtin) fn new<'a>(
        answer: &ColumnKey,
        others: impl IntoIterator<Item = &'a ColumnKey>,
    ) -> Result<Self> {
        if let Some(other) = others.into_iter().find(|other| other.is_number != answer.is_number) {
            return Err(Error::invalid(format!(
                "columns {:?} and {:?}: give all columns by name, or all by number if the file has no header",
                answer.name, other.name
            )));
        }
        Ok(Self { column_count: None, is_declared_absent: answer.is_number })
    }

    pub(in crate::builtin) fn is_absent(&self) -> bool {
        self.is_declared_absent || self.column_count.is_some()
    }

    /// Opens a table that must have the columns `inputs`, and also `answer` if it `has_answers`.
    pub(in crate::builtin) fn open<'a>(
        &self,
        lines: Lines<'a>,
        inputs: &[&str],
        answer: &str,
        has_answers: bool,
    ) -> Result<Table<'a>> {
        if let Some(count) = self.column_count {
            let answer =
                answer.parse().map_err(|_| Error::mismatch("a column's number", answer))?;
            return Table::without_header(lines, Some(KnownColumns { count, answer }));
        }
        if self.is_declared_absent {
            return Table::without_header(lines, None);
        }
        if has_answers {
            Table::new(lines, &[inputs, &[answer]].concat(), 2)
        } else {
            Table::new(lines, inputs, 1)
        }
    }

    /// Notes the width of a training file without a header, whose first rows have been read ahead.
    pub(in crate::builtin) fn learn(&mut self, table: &Table<'_>, answer: &Column) -> Result<()> {
        if !self.is_declared_absent || table.is_json_lines() {
            return Ok(());
        }
        self.column_count = Some(table.names().count());
        if starts_with_header(table, answer)? {
            return Err(table.locate_header(Error::invalid(
                "this line looks like a header, but columns by number are for files without one: give the columns by name",
            )));
        }
        Ok(())
    }
}

/// Whether the first row is all short names, of which the answer's is unlike every answer below it.
fn starts_with_header(table: &Table<'_>, answer: &Column) -> Result<bool> {
    let mut rows = table.rows_ahead();
    let Some(first) = rows.next() else { return Ok(false) };
    for name in table.names() {
        let cell = table.text(first, &table.column(name)?)?;
        if is_number(&cell) || cell.split_whitespace().count() > MAX_WORDS_IN_NAME {
            return Ok(false);
        }
    }
    let first_answer = table.text(first, answer)?;
    let mut answers: Vec<String> =
        rows.map(|row| table.text(row, answer)).collect::<Result<_>>()?;
    let row_count = answers.len();
    if answers.iter().all(|answer| is_number(answer)) {
        return Ok(row_count > 0);
    }
    answers.sort_unstable();
    answers.dedup();
    let labels_repeat = row_count >= MIN_ROWS_BELOW_HEADER.max(4 * answers.len());
    Ok(labels_repeat && !answers.contains(&first_answer))
}
