//! Splitting lines into the cells of a row.
//!
//! The `csv` crate lets a stray quote swallow rows in silence, and drops the quotes of cells that
//! must be copied (tests `malformed_tables_are_located`, `cells_that_are_not_predicted_keep_their_bytes`).

use sinnet_base::text::{Line, Lines, MAX_RECORD_BYTES};
use sinnet_base::{Error, Result};

use super::quotes::{after_closing_quote, after_opening_quote};
use crate::table::row::Row;

/// A row whose lines have been looked at, but not yet consumed.
pub(super) struct PeekedRow {
    pub(super) row: Row,
    pub(super) line_count: usize,
}

/// The outcome of splitting with CSV's rules for quotes.
pub(super) enum Split {
    Row(PeekedRow),
    /// Text follows a closing quote.
    BadQuotes(Error),
    /// A quote is not closed within the limit.
    OpenQuote(Error),
}

/// When to stop looking for a closing quote.
///
/// A caller that goes on after [`Split::OpenQuote`] sets a limit. Without one, the same lines would
/// be searched again from every row.
#[derive(Clone, Copy)]
pub(super) enum SearchLimit {
    None,
    /// Once the row has this many complete cells.
    Cells(usize),
    /// Once the row spans this many lines.
    Lines(usize),
    /// Once the row spans this many lines, or a pipe has yet to deliver the next.
    ArrivedLines(usize),
}

/// Splits one line at every delimiter, whatever quotes it has.
pub(super) fn split_literally(line: &Line, delimiter: Option<char>) -> PeekedRow {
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
    PeekedRow { row, line_count: 1 }
}

/// Splits the row that starts `offset` lines after the next one. While a quote is open, the row
/// continues on the following line.
pub(super) fn split_quoted(
    lines: &mut Lines<'_>,
    offset: usize,
    delimiter: Option<char>,
    limit: SearchLimit,
) -> Result<Split> {
    let first_line = lines.position() + offset + 1;
    let mut splitter = Splitter { delimiter, cells: Vec::new(), open_cell: None };
    let mut line_count = 0;
    let mut byte_count = 0;
    while let Some(line) = lines.peek_line(offset + line_count)? {
        line_count += 1;
        byte_count += line.text.len() + 1;
        if let Err(error) = splitter.add_line(line) {
            return Ok(Split::BadQuotes(splitter.locate(error)));
        }
        if splitter.open_cell.is_none() {
            let cells = splitter.cells;
            let row = Row { line: first_line, cells, ending: line.ending, ..Row::default() };
            return Ok(Split::Row(PeekedRow { row, line_count }));
        }
        let is_at_limit = match limit {
            SearchLimit::None => false,
            SearchLimit::Cells(max_cells) => splitter.cells.len() >= max_cells,
            SearchLimit::Lines(max_lines) => line_count >= max_lines,
            SearchLimit::ArrivedLines(max_lines) => {
                line_count >= max_lines || lines.peek_arrived(offset + line_count)?.is_none()
            }
        };
        if is_at_limit || byte_count > MAX_RECORD_BYTES {
            break;
        }
    }
    Ok(Split::OpenQuote(splitter.locate(Error::invalid("the quote is never closed"))))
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
            let Some(cell_end) = self.find_cell_end(rest, line.number)? else {
                let open_cell = self.open_cell.get_or_insert_default();
                open_cell.push_str(rest);
                open_cell.push_str(line.ending);
                return Ok(());
            };
            let mut cell = self.open_cell.take().unwrap_or_default();
            cell.push_str(&rest[..cell_end]);
            self.cells.push(cell);
            if cell_end == rest.len() {
                return Ok(());
            }
            // Every delimiter is one byte long.
            rest = &rest[cell_end + 1..];
        }
    }

    /// Where the cell that starts or continues with `text` ends, or `None` if its quote stays open.
    fn find_cell_end(&self, text: &str, line_number: usize) -> Result<Option<usize>> {
        let inside_quotes = match self.open_cell {
            Some(_) => Some(text),
            None => after_opening_quote(text),
        };
        let Some(inside_quotes) = inside_quotes else {
            return Ok(Some(self.before_delimiter(text).len()));
        };
        let Some(after_quotes) = after_closing_quote(inside_quotes) else { return Ok(None) };

        let padding = self.before_delimiter(after_quotes);
        if !padding.trim().is_empty() {
            return Err(Error::invalid(format!(
                "text follows the closing quote on line {line_number}: write a quote as \"\" inside quotes"
            )));
        }
        let quotes_end = text.len() - after_quotes.len();
        Ok(Some(quotes_end + padding.len()))
    }

    /// `text` up to its first delimiter, or all of it.
    fn before_delimiter<'a>(&self, text: &'a str) -> &'a str {
        match self.delimiter.and_then(|delimiter| text.find(delimiter)) {
            Some(end) => &text[..end],
            None => text,
        }
    }

    /// Blames the cell that is being read.
    fn locate(&self, error: Error) -> Error {
        error.at(format!("column {}", self.cells.len() + 1))
    }
}
