//! Reading the rows of a table whose delimiter and width are known.

use sinnet_base::text::{Line, Lines};
use sinnet_base::{Error, Result};

use super::quotes::unquote;
use super::split::{PeekedRow, SearchLimit, Split, split_literally, split_quoted};
use crate::table::row::{Row, skip_lines};

/// A few lines of one quoted text may each have as many commas as a row by chance. This many do not.
const MIN_SUSPICIOUS_LINES: usize = 10;

/// How the rows of one table are written.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    /// What stands between cells. A table of one column may have no delimiter.
    pub(crate) delimiter: Option<char>,
    /// Whether a quote at the start of a cell may be plain text. Spreadsheets quote the cells of
    /// TSV as they do those of CSV, but most programs write TSV with no quoting at all.
    pub(super) allows_literal_quotes: bool,
    /// The number of cells in a row.
    pub(crate) width: usize,
    /// Without a header, the columns go by their numbers.
    pub(crate) has_header: bool,
}

impl Dialect {
    /// The dialect of a table whose header has `width` cells when it is split at `delimiter`.
    pub(super) fn new(delimiter: char, width: usize, lines: &Lines<'_>) -> Self {
        if width > 1 {
            let allows_literal_quotes = delimiter == '\t';
            return Self {
                delimiter: Some(delimiter),
                allows_literal_quotes,
                width,
                has_header: true,
            };
        }
        // One cell shows no delimiter, so only the file's name can tell CSV from TSV.
        let delimiter = if lines.has_extension(&[".tsv", ".tab"]) { Some('\t') } else { None };
        let allows_literal_quotes = !lines.has_extension(&[".csv"]);
        Self { delimiter, allows_literal_quotes, width, has_header: true }
    }

    /// Like [`new`](Self::new), for a table that has only rows.
    pub(super) fn without_header(delimiter: char, width: usize, lines: &Lines<'_>) -> Self {
        Self { has_header: false, ..Self::new(delimiter, width, lines) }
    }

    /// Reads the next row that is not blank. Blank rows gather in `skipped` until a row takes them.
    pub(crate) fn read_row(
        self,
        lines: &mut Lines<'_>,
        skipped: &mut String,
    ) -> Result<Option<Row>> {
        while let Some(peeked) = self.peek_row(lines)? {
            if self.is_blank(&peeked.row) {
                skip_lines(lines, peeked.line_count, skipped)?;
                continue;
            }
            let mut row = self.consume(peeked, lines)?;
            if row.cells.len() != self.width {
                let source = if self.has_header { "the header" } else { "the other rows" };
                let expected = format!("{} cells, as in {source}", self.width);
                return Err(lines.locate(row.line, Error::mismatch(expected, row.cells.len())));
            }
            row.skipped_before = std::mem::take(skipped);
            return Ok(Some(row));
        }
        Ok(None)
    }

    fn peek_row(self, lines: &mut Lines<'_>) -> Result<Option<PeekedRow>> {
        let Some(line) = lines.peek_line(0)? else { return Ok(None) };
        let line_number = line.number;

        if !self.allows_literal_quotes {
            return match split_quoted(lines, 0, self.delimiter, SearchLimit::None)? {
                Split::Row(peeked) => Ok(Some(peeked)),
                Split::BadQuotes(error) | Split::OpenQuote(error) => {
                    Err(lines.locate(line_number, error))
                }
            };
        }
        // Quotes count as quoting if that gives a row of the right width. Otherwise they are text.
        match split_quoted(lines, 0, self.delimiter, SearchLimit::Cells(self.width))? {
            Split::Row(peeked) if peeked.row.cells.len() == self.width => Ok(Some(peeked)),
            _ => Ok(lines.peek_line(0)?.map(|line| split_literally(line, self.delimiter))),
        }
    }

    fn is_blank(self, row: &Row) -> bool {
        if self.width == 1 {
            // With one column, programs write `""` to tell an empty cell from a blank line.
            return row.cells.iter().all(|cell| cell.trim().is_empty());
        }
        // Spreadsheets save an empty row as bare delimiters.
        row.cells.iter().all(|cell| unquote(cell).trim().is_empty())
    }

    /// Consumes the lines of the next row. It is an error if they may be several rows instead.
    pub(super) fn consume(self, peeked: PeekedRow, lines: &mut Lines<'_>) -> Result<Row> {
        let mut row_lines = Vec::new();
        for _ in 0..peeked.line_count {
            row_lines.extend(lines.next_line()?);
        }
        if row_lines.len() > 1 && self.look_like_separate_rows(&row_lines) {
            let other_format =
                if self.width == 1 { "a file whose name ends in .csv" } else { "JSON Lines" };
            let problem = format!(
                "a quote opens here and closes on line {}, but the lines look like rows of their own: \
                 if they are, write a cell such as \"Hi as \"\"\"Hi\"; if they are one cell, use {other_format}",
                lines.position()
            );
            return Err(lines.locate(peeked.row.line, Error::invalid(problem)));
        }
        Ok(peeked.row)
    }

    /// Whether the lines of one quoted row could as well be rows between two stray quotes.
    fn look_like_separate_rows(self, lines: &[Line]) -> bool {
        let mut filled_lines = 0;
        let mut lines_like_rows = 0;
        for line in lines.iter().filter(|line| !line.is_blank()) {
            filled_lines += 1;
            if split_literally(line, self.delimiter).row.cells.len() == self.width {
                lines_like_rows += 1;
            }
        }
        if self.allows_literal_quotes {
            // Stray quotes are common where they are legal, and texts seldom have tabs.
            return lines_like_rows > filled_lines / 2;
        }
        if self.width == 1 {
            // Every line of every text looks like a row, which proves nothing.
            return false;
        }
        lines_like_rows >= MIN_SUSPICIOUS_LINES && lines_like_rows == filled_lines
    }
}
