//! Tables with a header row, separated by commas, semicolons or tabs.

use std::io::{self, Write};

use csv_core::{ReadRecordResult, ReaderBuilder};
use sinnet::{Error, Result};

use super::lines::{Lines, MAX_RECORD};

/// One row of cells.
pub(crate) struct Row {
    /// The line that it starts on.
    pub(crate) line: usize,
    pub(crate) cells: Vec<String>,
    ending: &'static str,
}

/// A table whose header has been read.
pub(crate) struct Table<'a> {
    pub(crate) lines: Lines<'a>,
    pub(crate) header: Row,
    pub(crate) delimiter: u8,
    parser: csv_core::Reader,
}

impl<'a> Table<'a> {
    pub(crate) fn new(mut lines: Lines<'a>) -> Result<Self> {
        let delimiter = lines
            .first_where(|line| !line.is_blank())?
            .map_or(b',', |line| find_delimiter(&line.text));
        let mut parser = ReaderBuilder::new().delimiter(delimiter).build();
        let header = read_row(&mut lines, &mut parser)?;
        let header =
            header.ok_or_else(|| Error::invalid("the table has no header row").at(lines.name()))?;
        Ok(Self { lines, header, delimiter, parser })
    }

    /// The position of a column, if there is one. Letter case and stray spaces do not matter.
    pub(crate) fn find_column(&self, name: &str) -> Result<Option<usize>> {
        let fold =
            |name: &str| name.trim().chars().flat_map(char::to_lowercase).collect::<String>();
        let wanted = fold(name);
        let mut found = (0..self.header.cells.len())
            .filter(|&column| fold(&self.header.cells[column]) == wanted);
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                let message =
                    format!("columns {} and {} are both named {name:?}", first + 1, second + 1);
                Err(self.lines.locate(self.header.line, Error::invalid(message)))
            }
            (first, _) => Ok(first),
        }
    }

    /// The position of a column that must exist.
    pub(crate) fn column(&self, name: &str) -> Result<usize> {
        self.find_column(name)?.ok_or_else(|| {
            let error = Error::missing("column", name, &self.header.cells);
            self.lines.locate(self.header.line, error)
        })
    }

    /// The next row that is not blank. It has as many cells as the header.
    pub(crate) fn next(&mut self) -> Result<Option<Row>> {
        match read_row(&mut self.lines, &mut self.parser)? {
            Some(row) if row.cells.len() != self.header.cells.len() => {
                let expected = format!("{} cells, as in the header", self.header.cells.len());
                Err(self.lines.locate(row.line, Error::mismatch(expected, row.cells.len())))
            }
            row => Ok(row),
        }
    }

    /// A cell that is not empty and is on one line.
    pub(crate) fn text<'r>(&self, row: &'r Row, column: usize) -> Result<&'r str> {
        match row.cells[column].trim() {
            "" => Err(self.locate(row, column, Error::invalid("the cell is empty"))),
            text if text.contains('\n') => {
                Err(self.locate(row, column, Error::invalid("the cell spans lines")))
            }
            text => Ok(text),
        }
    }

    /// A cell that is a number within the range of `f32`.
    pub(crate) fn number(&self, row: &Row, column: usize) -> Result<f64> {
        let text = self.text(row, column)?;
        text.parse().ok().filter(|&number: &f64| (number as f32).is_finite()).ok_or_else(|| {
            let shown: String = text.chars().take(60).collect();
            self.locate(
                row,
                column,
                Error::mismatch("a finite number such as -1.5", format!("{shown:?}")),
            )
        })
    }

    fn locate(&self, row: &Row, column: usize, error: Error) -> Error {
        self.lines.locate(
            row.line,
            error.at(format!("column {} ({:?})", column + 1, self.header.cells[column])),
        )
    }
}

/// The commonest of the three delimiters outside quotes.
fn find_delimiter(header: &str) -> u8 {
    let unquoted: String = header.split('"').step_by(2).collect();
    let count = |&delimiter: &u8| unquoted.bytes().filter(|&byte| byte == delimiter).count();
    [b';', b'\t', b','].into_iter().max_by_key(count).unwrap_or(b',')
}

/// Feeds the parser a line at a time, so that line numbers are exact and an open quote is noticed.
fn read_row(lines: &mut Lines<'_>, parser: &mut csv_core::Reader) -> Result<Option<Row>> {
    let (mut text, mut ends, mut first_line) = (Vec::new(), Vec::new(), None);
    while let Some(mut line) = lines.next()? {
        if first_line.is_none() && line.is_blank() {
            continue;
        }
        let start = *first_line.get_or_insert(line.number);
        line.text.push('\n');
        let (text_len, ends_len) = (text.len(), ends.len());
        text.resize(text_len + line.text.len(), 0);
        ends.resize(ends_len + line.text.len(), 0);
        let (outcome, _, written, ended) =
            parser.read_record(line.text.as_bytes(), &mut text[text_len..], &mut ends[ends_len..]);
        text.truncate(text_len + written);
        ends.truncate(ends_len + ended);
        if outcome == ReadRecordResult::Record {
            let spans = std::iter::once(&0).chain(&ends).zip(&ends);
            let cells: Vec<String> = spans
                .map(|(&start, &end)| String::from_utf8_lossy(&text[start..end]).into())
                .collect();
            // Spreadsheets save an empty row as bare delimiters.
            if cells.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(Some(Row { line: start, cells, ending: line.ending }));
            }
            (text, ends, first_line) = (Vec::new(), Vec::new(), None);
        } else if text.len() + ends.len() > MAX_RECORD {
            break;
        }
    }
    first_line.map_or(Ok(None), |line| {
        Err(lines.locate(line, Error::invalid("a quote in this row is never closed")))
    })
}

impl Row {
    /// Writes the row with `value` in `column`, which may be one past its last.
    pub(crate) fn write(
        &self,
        column: usize,
        value: &str,
        delimiter: u8,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        for index in 0..self.cells.len().max(column + 1) {
            let cell = if index == column { value } else { &self.cells[index] };
            if index > 0 {
                output.write_all(&[delimiter])?;
            }
            if cell.contains([char::from(delimiter), '"', '\n']) {
                write!(output, "\"{}\"", cell.replace('"', "\"\""))?;
            } else {
                output.write_all(cell.as_bytes())?;
            }
        }
        output.write_all(self.ending.as_bytes())
    }
}
