//! Rows with named columns, from a table with a header or from JSON Lines.

use std::collections::VecDeque;
use std::io::{self, Write};

use sinnet::text::{Line, Lines, MAX_RECORD};
use sinnet::{Error, Result};

use super::numbers::{self, Mark, Reading};
use super::{composed, csv, json_lines};

/// How many rows to search for the decimal mark, when a number could have either.
const MAX_LOOKAHEAD: usize = 1000;

/// One row of cells.
#[derive(Clone, Default)]
pub(crate) struct Row {
    /// The line that it starts on.
    pub(super) line: usize,
    pub(super) cells: Vec<String>,
    /// The name of each cell, in JSON Lines.
    pub(super) keys: Vec<String>,
    /// The titles and blank lines before it, which are written back.
    pub(super) above: String,
    pub(super) ending: &'static str,
}

impl Row {
    pub(super) fn keep(above: &mut String, line: &Line) {
        if above.len() < MAX_RECORD {
            above.extend([&line.text, line.ending]);
        }
    }
}

/// A column that a task asks for.
#[derive(Clone)]
pub(crate) struct Column {
    name: String,
    /// In the header, or in the first object.
    position: Option<usize>,
}

impl Column {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        fold(name) == fold(&self.name)
    }
}

/// A table whose header has been read.
pub(crate) struct Table<'a> {
    lines: Lines<'a>,
    /// JSON Lines have none.
    delimiter: Option<char>,
    /// For JSON Lines, the keys of the first object.
    header: Row,
    /// The header's cells after [`fold`].
    names: Vec<String>,
    ahead: VecDeque<Row>,
    /// What went wrong after the rows `ahead`.
    failure: Option<Error>,
    /// The decimal mark, and the line that showed it.
    mark: Option<(Mark, usize)>,
    has_sought_mark: bool,
    /// The blank lines since the last row.
    blanks: String,
}

/// Letter case and stray spaces do not matter in a column's name.
pub(crate) fn fold(name: &str) -> String {
    composed(name).split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl<'a> Table<'a> {
    /// Finds the header by the `wanted` columns, among at least `width`.
    pub(crate) fn new(mut lines: Lines<'a>, wanted: &[&str], width: usize) -> Result<Self> {
        let is_json = [".jsonl", ".ndjson", ".json"]
            .iter()
            .any(|ending| lines.name().to_lowercase().ends_with(ending))
            || lines
                .first_where(|line| !line.is_blank())?
                .is_some_and(|line| line.text.trim_start().starts_with('{'));
        let (mut ahead, mut delimiter, mut blanks) = (VecDeque::new(), None, String::new());
        let header = if is_json {
            ahead.extend(json_lines::read_row(&mut lines, &mut blanks)?);
            let empty = || Row {
                line: 1,
                cells: wanted.iter().map(|&name| name.into()).collect(),
                ..Row::default()
            };
            ahead.front().map_or_else(empty, |first| Row {
                line: first.line,
                cells: first.keys.clone(),
                ..Row::default()
            })
        } else {
            let ((titles, found), mut above) =
                (csv::find_header(&mut lines, wanted, width)?, String::new());
            for _ in 0..titles {
                lines.next_line()?.inspect(|line| Row::keep(&mut above, line));
            }
            let header = csv::read_row(&mut lines, *delimiter.insert(found), &mut blanks)?;
            Row {
                above,
                ..header
                    .ok_or_else(|| Error::invalid("the table has no header row").at(lines.name()))?
            }
        };
        let names = header.cells.iter().map(|name| fold(name)).collect();
        Ok(Self {
            lines,
            delimiter,
            header,
            names,
            ahead,
            failure: None,
            mark: None,
            has_sought_mark: false,
            blanks,
        })
    }

    /// The names of the columns, as written.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.header.cells.iter().map(|name| name.trim())
    }

    /// Puts the file and the header's line in front of an error's message.
    pub(crate) fn locate_header(&self, error: Error) -> Error {
        self.lines.locate(self.header.line, error)
    }

    /// Puts the file, the line and the column in front of an error's message.
    pub(crate) fn locate(&self, row: &Row, column: &Column, error: Error) -> Error {
        let place = match (self.delimiter, column.position) {
            (Some(_), Some(position)) => {
                format!("column {} ({:?})", position + 1, self.header.cells[position])
            }
            _ => format!("key {:?}", column.name),
        };
        self.lines.locate(row.line, error.at(place))
    }

    /// A column that need not exist.
    pub(crate) fn optional_column(&self, name: &str) -> Result<Column> {
        let position = find(self.names.iter(), name).map_err(|error| self.locate_header(error))?;
        Ok(Column { name: name.into(), position })
    }

    /// A column that must exist.
    pub(crate) fn column(&self, name: &str) -> Result<Column> {
        Some(self.optional_column(name)?)
            .filter(|column| column.position.is_some())
            .ok_or_else(|| self.locate_header(Error::missing("column", name, &self.header.cells)))
    }

    /// Whether the next row has arrived, so that reading it will not wait.
    pub(crate) fn has_row(&self) -> bool {
        !self.ahead.is_empty() || self.lines.has_line()
    }

    /// The next row that is not blank.
    pub(crate) fn next_row(&mut self) -> Result<Option<Row>> {
        match self.ahead.pop_front() {
            Some(row) => Ok(Some(row)),
            None => self.failure.take().map_or_else(|| self.read_row(), Err),
        }
    }

    fn read_row(&mut self) -> Result<Option<Row>> {
        let Some(delimiter) = self.delimiter else {
            return json_lines::read_row(&mut self.lines, &mut self.blanks);
        };
        let Some(row) = csv::read_row(&mut self.lines, delimiter, &mut self.blanks)? else {
            return Ok(None);
        };
        let error = match row.cells.len() {
            count if count != self.names.len() => {
                Error::mismatch(format!("{} cells, as in the header", self.names.len()), count)
            }
            2.. if row.cells.iter().zip(&self.names).all(|(cell, name)| fold(cell) == *name) => {
                Error::invalid("the header is repeated here")
            }
            _ => return Ok(Some(row)),
        };
        Err(self.lines.locate(row.line, error))
    }

    /// Fails if the row has a value that the header gives no name for.
    pub(crate) fn check_all_named(&self, row: &Row) -> Result<()> {
        let stray = match self.delimiter {
            Some(_) => (0..row.cells.len())
                .find(|&at| self.names[at].is_empty() && !row.cells[at].trim().is_empty())
                .map(|at| format!("column {} has no name", at + 1)),
            None if row.keys == self.header.cells => None,
            None => row
                .keys
                .iter()
                .find(|key| !self.names.contains(&fold(key)))
                .map(|key| format!("key {key:?} is not on the first line")),
        };
        stray.map_or(Ok(()), |problem| {
            Err(self.lines.locate(
                row.line,
                Error::invalid(problem + ": name the columns to use in task.features"),
            ))
        })
    }

    fn position(&self, row: &Row, column: &Column) -> Result<Option<usize>> {
        if self.delimiter.is_some() || row.keys == self.header.cells {
            return Ok(column.position);
        }
        find(row.keys.iter().map(|key| fold(key)), &column.name)
            .map_err(|error| self.lines.locate(row.line, error))
    }

    /// A cell that is not empty, without the spaces around it.
    pub(crate) fn text(&self, row: &Row, column: &Column) -> Result<String> {
        let missing =
            || self.lines.locate(row.line, Error::missing("key", &column.name, &row.keys));
        let cell = &row.cells[self.position(row, column)?.ok_or_else(missing)?];
        let text = if self.delimiter.is_some() { Ok(cell.clone()) } else { json_lines::text(cell) };
        match text.as_deref().map(str::trim) {
            Ok("") => Err(Error::invalid("the cell is empty")),
            Ok(text) => Ok(composed(text).into()),
            Err(_) => text,
        }
        .map_err(|error| self.locate(row, column, error))
    }

    /// A cell that is not empty and is on one line.
    pub(crate) fn label(&self, row: &Row, column: &Column) -> Result<String> {
        match self.text(row, column)? {
            text if text.contains(['\n', '\r']) => {
                Err(self.locate(row, column, Error::invalid("the cell spans lines")))
            }
            text => Ok(text),
        }
    }

    /// Cells that are numbers within the range of `f32`. One decimal mark holds for a whole file.
    pub(crate) fn numbers(&mut self, row: &Row, columns: &[Column]) -> Result<Vec<f64>> {
        columns
            .iter()
            .map(|column| {
                let (text, reading) = self.reading(row, column)?;
                if self.mark.is_none() {
                    let is_open = matches!(reading, Reading::Either(..));
                    // Semicolons are the delimiter of countries where a point sets thousands apart.
                    let is_point = is_open && text.contains('.') && self.delimiter != Some(';');
                    // The first row seeks the mark too, so that its prediction is written with it.
                    if is_open || !std::mem::replace(&mut self.has_sought_mark, true) {
                        let found = self.find_mark(row, columns, is_open && !is_point)?;
                        self.mark = found.or(is_point.then_some((Mark::Point, row.line)));
                    }
                }
                self.choose(reading, &text, row.line)
                    .map_err(|error| self.locate(row, column, error))
            })
            .collect()
    }

    fn reading(&self, row: &Row, column: &Column) -> Result<(String, Reading)> {
        let text = self.text(row, column)?;
        // JSON's own numbers have a decimal point, whatever its strings have.
        let is_bare = self.delimiter.is_none()
            && self.position(row, column)?.is_some_and(|at| !row.cells[at].starts_with('"'));
        let reading = match numbers::read(&text) {
            Reading::Either(number, _) | Reading::Only(_, number) if is_bare => {
                Reading::Plain(number)
            }
            reading => reading,
        };
        Ok((text, reading))
    }

    fn choose(&mut self, reading: Reading, text: &str, line: usize) -> Result<f64> {
        let shown = || format!("{:?}", text.chars().take(60).collect::<String>());
        match (reading, self.mark) {
            (Reading::NoNumber, _) => Err(Error::mismatch("a finite number such as -1.5", shown())),
            (Reading::Only(mark, _), Some((known, line))) if mark != known => {
                let known = if known == Mark::Point { "point" } else { "comma" };
                Err(Error::mismatch(format!("a decimal {known}, as on line {line}"), shown()))
            }
            (Reading::Only(mark, number), _) => {
                self.mark.get_or_insert((mark, line));
                Ok(number)
            }
            (Reading::Plain(number), _)
            | (Reading::Either(number, _), Some((Mark::Point, _)))
            | (Reading::Either(_, number), Some((Mark::Comma, _))) => Ok(number),
            (Reading::Either(point, comma), None) => Err(Error::invalid(format!(
                "{} could be {point} or {comma}: save the file without thousands separators, or with other than three decimals",
                shown()
            ))),
        }
    }

    /// Searches this row and later ones for a number that has only one reading. Unless the mark
    /// `is_needed`, whoever feeds a pipe is not kept waiting.
    fn find_mark(
        &mut self,
        row: &Row,
        columns: &[Column],
        is_needed: bool,
    ) -> Result<Option<(Mark, usize)>> {
        let shown_by = |table: &Self, row: &Row| {
            columns.iter().find_map(|column| match table.reading(row, column).ok()?.1 {
                Reading::Only(mark, _) => Some((mark, row.line)),
                _ => None,
            })
        };
        let mut found = std::iter::once(row).chain(&self.ahead).find_map(|row| shown_by(self, row));
        while found.is_none()
            && self.ahead.len() < MAX_LOOKAHEAD
            && self.failure.is_none()
            && (is_needed || self.lines.is_ready())
        {
            // A broken row is reported in its turn, after the rows before it.
            let Ok(Some(next)) = self.read_row().map_err(|error| self.failure = Some(error)) else {
                break;
            };
            found = shown_by(self, &next);
            self.ahead.push_back(next);
        }
        match self.failure.take_if(|_| is_needed && found.is_none()) {
            Some(error) => Err(error),
            None => Ok(found),
        }
    }

    /// The blank lines after the last row.
    pub(crate) fn into_end(self) -> String {
        self.blanks
    }

    /// Writes the lines up to the first row, with `column` added if it is new.
    pub(crate) fn write_header(&self, column: &Column, output: &mut dyn Write) -> io::Result<()> {
        let name = column.position.map_or(&column.name, |position| &self.header.cells[position]);
        self.delimiter.map_or(Ok(()), |_| {
            self.unfilled(self.header.clone(), column.position).write(
                &column.name,
                name,
                false,
                output,
            )
        })
    }

    /// A row that waits for its value in `column`.
    pub(crate) fn awaiting(&self, row: Row, column: &Column) -> Result<Unfilled> {
        let position = self.position(&row, column)?;
        Ok(self.unfilled(row, position))
    }

    fn unfilled(&self, row: Row, position: Option<usize>) -> Unfilled {
        let has_commas = self.delimiter.is_some() && matches!(self.mark, Some((Mark::Comma, _)));
        Unfilled { row, position, delimiter: self.delimiter, has_commas }
    }
}

/// The position of `name` among folded names.
fn find(names: impl Iterator<Item: AsRef<str>>, name: &str) -> Result<Option<usize>> {
    let folded = fold(name);
    let mut found = names
        .enumerate()
        .filter(|(_, other)| other.as_ref() == folded)
        .map(|(position, _)| position);
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => Err(Error::invalid(format!(
            "columns {} and {} are both named {name:?}",
            first + 1,
            second + 1
        ))),
        (first, _) => Ok(first),
    }
}

/// A row with all that is needed to write it back.
pub(crate) struct Unfilled {
    row: Row,
    position: Option<usize>,
    delimiter: Option<char>,
    has_commas: bool,
}

impl Unfilled {
    /// About how many bytes it holds.
    pub(crate) fn size(&self) -> usize {
        self.row.above.len() + self.row.cells.iter().map(String::len).sum::<usize>()
    }

    /// Writes the row with `value` in the column `name`. A number gets the file's decimal mark.
    pub(crate) fn write(
        &self,
        name: &str,
        value: &str,
        is_number: bool,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let Self { row, position, .. } = self;
        let value = if is_number && self.has_commas { &value.replace('.', ",") } else { value };
        output.write_all(row.above.as_bytes())?;
        match self.delimiter {
            Some(delimiter) => csv::write(
                &row.cells,
                position.unwrap_or(row.cells.len()),
                value,
                delimiter,
                output,
            )?,
            None => json_lines::write(row, *position, name, value, output)?,
        }
        output.write_all(row.ending.as_bytes())
    }
}
