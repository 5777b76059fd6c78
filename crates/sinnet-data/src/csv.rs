//! The syntax of tables that are separated by commas, semicolons or tabs.
//!
//! The `csv` crate accepts an open quote and text after a closing one. Either lets a stray quote
//! swallow rows in silence, so rows are split here.

use std::borrow::Cow;

use sinnet_base::text::{Line, Lines, MAX_RECORD};
use sinnet_base::{Error, Result};

use crate::row::{Row, skip_lines};

/// A few lines of one text may each happen to have as many commas as a row. So many do not.
const MANY_LINES: usize = 10;

/// A row that has been split, but whose lines have not been consumed.
pub(crate) struct Record {
    pub(crate) row: Row,
    pub(crate) line_count: usize,
}

/// How the rows of one table are written.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    /// What stands between cells. A table of one column may have nothing.
    pub(crate) delimiter: Option<char>,
    /// Whether a quote at the start of a cell may be plain text. Spreadsheets quote the cells of
    /// TSV as they do those of CSV, but most programs write TSV with no quoting at all.
    pub(crate) allows_literal_quotes: bool,
    /// The number of cells in a row.
    pub(crate) width: usize,
}

impl Dialect {
    /// Reads the next row that is not blank, and moves the lines before it from `blanks` to it.
    pub(crate) fn read_row(
        self,
        lines: &mut Lines<'_>,
        blanks: &mut String,
    ) -> Result<Option<Row>> {
        while let Some(record) = self.peek_record(lines)? {
            if self.is_blank(&record.row) {
                skip_lines(lines, record.line_count, blanks)?;
                continue;
            }
            let mut row = self.consume(record, lines)?;
            if row.cells.len() != self.width {
                let expected = format!("{} cells, as in the header", self.width);
                return Err(lines.locate(row.line, Error::mismatch(expected, row.cells.len())));
            }
            row.above = std::mem::take(blanks);
            return Ok(Some(row));
        }
        Ok(None)
    }

    fn peek_record(self, lines: &mut Lines<'_>) -> Result<Option<Record>> {
        let Some(start) = lines.peek_line(0)?.map(|line| line.number) else {
            return Ok(None);
        };
        if !self.allows_literal_quotes {
            return match split_quoted(lines, 0, self.delimiter, Limit::None)? {
                Split::Record(record) => Ok(Some(record)),
                Split::Malformed(error) => Err(lines.locate(start, error)),
            };
        }
        match split_quoted(lines, 0, self.delimiter, Limit::Cells(self.width))? {
            Split::Record(record) if record.row.cells.len() == self.width => Ok(Some(record)),
            _ => Ok(lines.peek_line(0)?.map(|line| split_literally(line, self.delimiter))),
        }
    }

    /// Spreadsheets save an empty row as bare delimiters. In a table of one column, `""` is how
    /// programs tell an empty cell from a blank line.
    fn is_blank(self, row: &Row) -> bool {
        if self.width == 1 {
            return row.cells.iter().all(|cell| cell.trim().is_empty());
        }
        row.cells.iter().all(|cell| unquote(cell).trim().is_empty())
    }

    /// Consumes the lines of the record that comes next, unless they may be rows of their own.
    pub(crate) fn consume(self, record: Record, lines: &mut Lines<'_>) -> Result<Row> {
        let mut own_lines = Vec::new();
        for _ in 0..record.line_count {
            own_lines.extend(lines.next_line()?);
        }
        if own_lines.len() > 1 && self.may_be_rows(&own_lines) {
            let other_format =
                if self.width == 1 { "a file whose name ends in .csv" } else { "JSON Lines" };
            let problem = format!(
                "a quote opens here and closes on line {}, but the lines look like rows of their own: \
                 if they are, write a cell such as \"Hi as \"\"\"Hi\"; if they are one cell, use {other_format}",
                lines.position()
            );
            return Err(lines.locate(record.row.line, Error::invalid(problem)));
        }
        Ok(record.row)
    }

    /// Whether the lines of one quoted record could as well be rows between two stray quotes.
    fn may_be_rows(self, lines: &[Line]) -> bool {
        let mut filled = 0;
        let mut rows = 0;
        for line in lines.iter().filter(|line| !line.is_blank()) {
            filled += 1;
            if split_literally(line, self.delimiter).row.cells.len() == self.width {
                rows += 1;
            }
        }
        if self.allows_literal_quotes {
            // Stray quotes are common where they are legal, and texts seldom have tabs.
            return rows > filled / 2;
        }
        // In CSV of one column, every line of every text looks like a row.
        self.width > 1 && rows >= MANY_LINES && rows == filled
    }
}

/// Splits one line at every delimiter, whatever quotes it has.
pub(crate) fn split_literally(line: &Line, delimiter: Option<char>) -> Record {
    let cells = match delimiter {
        Some(delimiter) => line.text.split(delimiter).map(str::to_owned).collect(),
        None => vec![line.text.clone()],
    };
    let row = Row {
        line: line.number,
        cells,
        has_literal_quotes: true,
        ending: line.ending,
        ..Row::default()
    };
    Record { row, line_count: 1 }
}

/// When to stop looking for a closing quote. A caller that goes on after a failure sets a limit, so
/// that the same lines are not searched again from every row.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    None,
    Cells(usize),
    Lines(usize),
}

pub(crate) enum Split {
    Record(Record),
    /// The quotes are not those of CSV.
    Malformed(Error),
}

/// Splits the row that starts `first` lines ahead, reading on while a quote is open.
pub(crate) fn split_quoted(
    lines: &mut Lines<'_>,
    first: usize,
    delimiter: Option<char>,
    limit: Limit,
) -> Result<Split> {
    let start = lines.position() + first + 1;
    let mut splitter = Splitter { delimiter, cells: Vec::new(), open_cell: None };
    let mut line_count = 0;
    let mut bytes = 0;
    while let Some(line) = lines.peek_line(first + line_count)? {
        line_count += 1;
        bytes += line.text.len() + 1;
        if let Err(error) = splitter.add_line(line) {
            return Ok(splitter.malformed(error));
        }
        if splitter.open_cell.is_none() {
            let row =
                Row { line: start, cells: splitter.cells, ending: line.ending, ..Row::default() };
            return Ok(Split::Record(Record { row, line_count }));
        }
        let is_at_limit = match limit {
            Limit::None => false,
            Limit::Cells(most) => splitter.cells.len() >= most,
            Limit::Lines(most) => line_count >= most,
        };
        if is_at_limit || bytes > MAX_RECORD {
            break;
        }
    }
    Ok(splitter.malformed(Error::invalid("the quote is never closed")))
}

/// Gathers the cells of one row from its lines.
struct Splitter {
    delimiter: Option<char>,
    cells: Vec<String>,
    /// The start of a cell whose quote was still open at the end of the last line.
    open_cell: Option<String>,
}

impl Splitter {
    fn add_line(&mut self, line: &Line) -> Result<()> {
        let mut rest = line.text.as_str();
        loop {
            let inside_quotes = match self.open_cell {
                Some(_) => Some(rest),
                None => after_opening_quote(rest),
            };
            let mut outside_quotes = rest;
            if let Some(inside) = inside_quotes {
                let Some(after) = after_closing_quote(inside) else {
                    self.open_cell.get_or_insert_default().extend([rest, line.ending]);
                    return Ok(());
                };
                outside_quotes = after;
            }

            let next_delimiter = self.delimiter.and_then(|mark| outside_quotes.find(mark));
            let (tail, later_cells) =
                outside_quotes.split_at(next_delimiter.unwrap_or(outside_quotes.len()));
            if inside_quotes.is_some() && !tail.trim().is_empty() {
                return Err(Error::invalid(format!(
                    "text follows the closing quote on line {}: write a quote as \"\" inside quotes",
                    line.number
                )));
            }

            let mut cell = self.open_cell.take().unwrap_or_default();
            cell.push_str(&rest[..rest.len() - later_cells.len()]);
            self.cells.push(cell);
            if later_cells.is_empty() {
                return Ok(());
            }
            // Every delimiter is one byte.
            rest = &later_cells[1..];
        }
    }

    fn malformed(&self, error: Error) -> Split {
        Split::Malformed(error.at(format!("column {}", self.cells.len() + 1)))
    }
}

fn after_opening_quote(cell: &str) -> Option<&str> {
    cell.trim_start_matches(' ').strip_prefix('"')
}

/// What follows the first quote that is not doubled.
fn after_closing_quote(mut text: &str) -> Option<&str> {
    loop {
        let (_, after) = text.split_once('"')?;
        match after.strip_prefix('"') {
            Some(after_pair) => text = after_pair,
            None => return Some(after),
        }
    }
}

fn unquote(cell: &str) -> Cow<'_, str> {
    match after_opening_quote(cell).and_then(|inside| inside.trim_end().strip_suffix('"')) {
        Some(inside) => inside.replace("\"\"", "\"").into(),
        None => cell.into(),
    }
}

/// What a cell says.
pub(crate) fn text(row: &Row, position: usize) -> Cow<'_, str> {
    let cell = &row.cells[position];
    if row.has_literal_quotes { cell.into() } else { unquote(cell) }
}

/// What each cell of a row says.
pub(crate) fn texts(row: &Row) -> impl Iterator<Item = Cow<'_, str>> {
    (0..row.cells.len()).map(|position| text(row, position))
}

/// A cell that says `text`, with quotes if it needs them.
pub(crate) fn quote(text: &str, delimiter: char) -> Cow<'_, str> {
    // Programs that read TSV may know no quoting, so it gets as little as will do.
    let has_quote = match delimiter {
        '\t' => after_opening_quote(text).is_some(),
        _ => text.contains('"'),
    };
    if has_quote || text.contains([delimiter, '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text.into()
    }
}
