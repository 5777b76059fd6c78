//! Rows with named columns, from a table with a header or from JSON Lines.

use std::collections::VecDeque;

use sinnet_base::text::Lines;
use sinnet_base::{Error, Result};

use crate::csv::{self, Dialect};
use crate::header::{self, MAX_TITLE_LINES};
use crate::names::{Names, fold};
use crate::numbers::{self, Reading};
use crate::row::Row;
use crate::{composed, json_lines};

/// A column that a task asks for.
#[derive(Clone)]
pub struct Column {
    pub(crate) name: String,
    /// In the header, or in the first object.
    pub(crate) position: Option<usize>,
}

impl Column {
    pub fn is_named(&self, name: &str) -> bool {
        fold(name) == fold(&self.name)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    Delimited(Dialect),
    JsonLines,
}

/// A table whose header has been read.
pub struct Table<'a> {
    lines: Lines<'a>,
    pub(crate) syntax: Syntax,
    /// As written. For JSON Lines it has only the line of the first object.
    pub(crate) header: Row,
    /// What the header's cells say, or the keys of the first object.
    names: Vec<String>,
    positions: Names,
    /// Rows that have been read but not yet handed out.
    ahead: VecDeque<Row>,
    /// The blank lines since the last row.
    blanks: String,
}

impl<'a> Table<'a> {
    /// Finds the header by the `wanted` columns, among at least `min_names`.
    pub fn new(mut lines: Lines<'a>, wanted: &[&str], min_names: usize) -> Result<Self> {
        if is_json_lines(&mut lines)? {
            return Self::from_json_lines(lines, wanted);
        }
        let (header, dialect) = header::read(&mut lines, wanted, min_names)?;
        let names = csv::texts(&header).map(String::from).collect();
        Ok(Self::with_header(lines, Syntax::Delimited(dialect), header, names))
    }

    fn from_json_lines(mut lines: Lines<'a>, wanted: &[&str]) -> Result<Self> {
        let mut blanks = String::new();
        let first = json_lines::read_row(&mut lines, &mut blanks)?;
        let (line, names) = match &first {
            Some(first) => (first.line, first.keys.clone()),
            // A file with no objects lacks no key.
            None => (1, wanted.iter().map(|&name| name.into()).collect()),
        };
        let header = Row { line, ..Row::default() };
        let table = Self::with_header(lines, Syntax::JsonLines, header, names);
        Ok(Self { ahead: first.into_iter().collect(), blanks, ..table })
    }

    fn with_header(lines: Lines<'a>, syntax: Syntax, header: Row, names: Vec<String>) -> Self {
        let positions = Names::new(&names);
        Self { lines, syntax, header, names, positions, ahead: VecDeque::new(), blanks: "".into() }
    }

    /// The names of the columns, as written.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| name.trim())
    }

    /// What stands between cells. JSON Lines have nothing, and a single column may have nothing.
    pub(crate) fn delimiter(&self) -> Option<char> {
        match self.syntax {
            Syntax::Delimited(dialect) => dialect.delimiter,
            Syntax::JsonLines => None,
        }
    }

    /// Puts the file and the header's line in front of an error's message.
    pub fn locate_header(&self, error: Error) -> Error {
        self.lines.locate(self.header.line, error)
    }

    /// Puts the file, the line and the column in front of an error's message.
    pub fn locate(&self, row: &Row, column: &Column, error: Error) -> Error {
        let place = match (self.syntax, column.position) {
            (Syntax::Delimited(_), Some(position)) => {
                format!("column {} ({:?})", position + 1, self.names[position])
            }
            _ => format!("key {:?}", column.name),
        };
        self.lines.locate(row.line, error.at(place))
    }

    /// A column that need not exist.
    pub fn optional_column(&self, name: &str) -> Result<Column> {
        let position = self.positions.position(name).map_err(|error| self.locate_header(error))?;
        Ok(Column { name: name.into(), position })
    }

    /// A column that must exist.
    pub fn column(&self, name: &str) -> Result<Column> {
        let column = self.optional_column(name)?;
        if column.position.is_none() {
            return Err(self.locate_header(Error::missing("column", name, &self.names)));
        }
        Ok(column)
    }

    /// Whether the next row has arrived, so that reading it will not wait.
    pub fn has_row(&self) -> bool {
        !self.ahead.is_empty() || self.lines.has_line()
    }

    /// The next row that is not blank.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        match self.ahead.pop_front() {
            Some(row) => Ok(Some(row)),
            None => self.read_row(),
        }
    }

    /// The first thing that `find` finds in up to `max_rows` rows to come. No row is used up, so all
    /// that are searched stay in memory.
    pub(crate) fn look_ahead<T>(
        &mut self,
        max_rows: usize,
        find: impl Fn(&Self, &Row) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut found = self.ahead.iter().find_map(|row| find(self, row));
        while found.is_none() && self.ahead.len() < max_rows {
            let Some(row) = self.read_row()? else { break };
            found = find(self, &row);
            self.ahead.push_back(row);
        }
        Ok(found)
    }

    /// The blank lines after the last row.
    pub fn into_end(self) -> String {
        self.blanks
    }

    fn read_row(&mut self) -> Result<Option<Row>> {
        match self.syntax {
            Syntax::Delimited(dialect) => {
                let row = dialect.read_row(&mut self.lines, &mut self.blanks)?;
                if let Some(row) = &row {
                    self.check_is_no_header(row)?;
                }
                Ok(row)
            }
            Syntax::JsonLines => {
                let mut row = json_lines::read_row(&mut self.lines, &mut self.blanks)?;
                if let Some(row) = &mut row
                    && row.keys != self.names
                {
                    row.own_names = Some(Names::new(&row.keys));
                }
                Ok(row)
            }
        }
    }

    fn check_is_no_header(&self, row: &Row) -> Result<()> {
        let problem = match &self.names[..] {
            // A title that is just the column's name would pass for a header of one column.
            [name] if row.line <= MAX_TITLE_LINES && header::is_wider_header(row, name) => {
                format!(
                    "this line may be the header, but so may line {}: delete the lines above the header, or put this one in quotes",
                    self.header.line
                )
            }
            [_, _, ..] if self.repeats_header(row) => "the header is repeated here".into(),
            _ => return Ok(()),
        };
        Err(self.lines.locate(row.line, Error::invalid(problem)))
    }

    /// Files that were joined may have their columns in different orders, so any order counts.
    fn repeats_header(&self, row: &Row) -> bool {
        if !csv::texts(row).all(|text| self.positions.contains(&text)) {
            return false;
        }
        // Under columns that are named 0 and 1, a row of 0 and 1 is data.
        let is_word = |name: &str| !name.is_empty() && numbers::read(name) == Reading::NoNumber;
        self.names().any(is_word) && Names::new(csv::texts(row)).has_same_names(&self.positions)
    }

    /// Fails if the row has a value that the header gives no name for.
    pub fn check_all_named(&self, row: &Row) -> Result<()> {
        let problem = match self.syntax {
            Syntax::Delimited(_) => {
                let is_unnamed = |&position: &usize| {
                    self.names[position].trim().is_empty()
                        && !csv::text(row, position).trim().is_empty()
                };
                // A first column with no name is the index that pandas and R write.
                let unnamed = (1..row.cells.len()).find(is_unnamed);
                unnamed.map(|position| format!("column {} has no name", position + 1))
            }
            Syntax::JsonLines if row.own_names.is_none() => None,
            Syntax::JsonLines => {
                let new_key = row.keys.iter().find(|key| !self.positions.contains(key));
                new_key.map(|key| format!("key {key:?} is not on the first line"))
            }
        };
        let Some(problem) = problem else { return Ok(()) };
        let error = Error::invalid(problem + ": name the columns to use in task.features");
        Err(self.lines.locate(row.line, error))
    }

    /// Where a row has a column's cell.
    pub(crate) fn position(&self, row: &Row, column: &Column) -> Result<Option<usize>> {
        match &row.own_names {
            Some(names) => {
                names.position(&column.name).map_err(|error| self.lines.locate(row.line, error))
            }
            None => Ok(column.position),
        }
    }

    fn required_position(&self, row: &Row, column: &Column) -> Result<usize> {
        self.position(row, column)?.ok_or_else(|| {
            self.lines.locate(row.line, Error::missing("key", &column.name, &row.keys))
        })
    }

    /// Whether a cell is a string of JSON, rather than a number of JSON or a table's cell.
    pub fn is_json_string(&self, row: &Row, column: &Column) -> Result<bool> {
        let cell = &row.cells[self.required_position(row, column)?];
        Ok(matches!(self.syntax, Syntax::JsonLines) && json_lines::is_string(cell))
    }

    /// A cell that is not empty, without the spaces around it.
    pub fn text(&self, row: &Row, column: &Column) -> Result<String> {
        let position = self.required_position(row, column)?;
        let text = match self.syntax {
            Syntax::Delimited(_) => csv::text(row, position),
            Syntax::JsonLines => json_lines::text(&row.cells[position])
                .map_err(|error| self.locate(row, column, error))?
                .into(),
        };
        match text.trim() {
            "" => Err(self.locate(row, column, Error::invalid("the cell is empty"))),
            text => Ok(composed(text).into()),
        }
    }

    /// A cell that is not empty and is on one line.
    pub fn label(&self, row: &Row, column: &Column) -> Result<String> {
        let text = self.text(row, column)?;
        if text.contains(['\n', '\r']) {
            return Err(self.locate(row, column, Error::invalid("the cell spans lines")));
        }
        Ok(text)
    }
}

fn is_json_lines(lines: &mut Lines<'_>) -> Result<bool> {
    if lines.has_extension(&[".jsonl", ".ndjson", ".json"]) {
        return Ok(true);
    }
    let first = lines.first_where(|line| !line.is_blank())?;
    Ok(first.is_some_and(|line| line.text.trim_start().starts_with('{')))
}
