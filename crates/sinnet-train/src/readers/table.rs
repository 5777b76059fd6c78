//! Tables with a header row, separated by commas, semicolons or tabs.

use std::collections::HashMap;
use std::io::{self, Write};

use sinnet::{Error, Result};

use super::lines::{Line, Lines, MAX_RECORD};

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
    pub(crate) delimiter: char,
    /// The columns of each name, after [`fold`].
    columns: HashMap<String, Vec<usize>>,
}

/// Letter case and stray spaces do not matter in a column's name.
fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

impl<'a> Table<'a> {
    pub(crate) fn new(mut lines: Lines<'a>) -> Result<Self> {
        let delimiter = lines
            .first_where(|line| !line.is_blank())?
            .map_or(',', |line| find_delimiter(&line.text));
        let header = read_row(&mut lines, delimiter)?;
        let header =
            header.ok_or_else(|| Error::invalid("the table has no header row").at(lines.name()))?;
        let mut columns: HashMap<_, Vec<_>> = HashMap::new();
        for (column, name) in header.cells.iter().enumerate() {
            columns.entry(fold(name)).or_default().push(column);
        }
        Ok(Self { lines, header, delimiter, columns })
    }

    /// The position of a column, if there is one.
    pub(crate) fn find_column(&self, name: &str) -> Result<Option<usize>> {
        match self.columns.get(&fold(name)).map_or(&[][..], Vec::as_slice) {
            [first, second, ..] => {
                let message =
                    format!("columns {} and {} are both named {name:?}", first + 1, second + 1);
                Err(self.lines.locate(self.header.line, Error::invalid(message)))
            }
            found => Ok(found.first().copied()),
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
        match read_row(&mut self.lines, self.delimiter)? {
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
fn find_delimiter(header: &str) -> char {
    let unquoted: String = header.split('"').step_by(2).collect();
    [';', '\t', ',']
        .into_iter()
        .max_by_key(|&delimiter| unquoted.matches(delimiter).count())
        .unwrap_or(',')
}

/// Reads rows until one has a cell that is not blank. Spreadsheets save an empty row as bare delimiters.
fn read_row(lines: &mut Lines<'_>, delimiter: char) -> Result<Option<Row>> {
    while let Some(line) = lines.next()? {
        let row = split_row(line, lines, delimiter)?;
        if row.cells.iter().any(|cell| !cell.trim().is_empty()) {
            return Ok(Some(row));
        }
    }
    Ok(None)
}

/// Splits the row that starts with `line`, reading on while a quote is open.
///
/// The `csv` crate accepts an open quote and text after a closing one. Either lets a stray quote
/// swallow rows in silence.
fn split_row(mut line: Line, lines: &mut Lines<'_>, delimiter: char) -> Result<Row> {
    let (start, mut cells, mut at) = (line.number, Vec::new(), 0);
    let refuse = |lines: &Lines<'_>, column: usize, problem: String| {
        lines.locate(start, Error::invalid(problem).at(format!("column {}", column + 1)))
    };
    loop {
        let mut quoted = None;
        if let Some(rest) = line.text[at..].trim_start_matches(' ').strip_prefix('"') {
            at = line.text.len() - rest.len();
            let cell = quoted.insert(String::new());
            while !read_quoted(&line.text, &mut at, cell) {
                let next = lines.next()?.filter(|_| cell.len() <= MAX_RECORD);
                line = next.ok_or_else(|| {
                    refuse(lines, cells.len(), "the quote is never closed".into())
                })?;
                cell.push('\n');
                at = 0;
            }
        }
        let end = line.text[at..].find(delimiter).map_or(line.text.len(), |offset| at + offset);
        if quoted.is_some() && !line.text[at..end].trim().is_empty() {
            let problem = format!(
                "text follows the closing quote on line {}: write a quote as \"\" inside quotes",
                line.number
            );
            return Err(refuse(lines, cells.len(), problem));
        }
        cells.push(quoted.unwrap_or_else(|| line.text[at..end].into()));
        if end == line.text.len() {
            return Ok(Row { line: start, cells, ending: line.ending });
        }
        at = end + 1;
    }
}

/// Copies quoted text from `at` on, and says whether the closing quote was reached.
fn read_quoted(text: &str, at: &mut usize, cell: &mut String) -> bool {
    while let Some(offset) = text[*at..].find('"') {
        cell.push_str(&text[*at..*at + offset]);
        *at += offset + 1;
        if !text[*at..].starts_with('"') {
            return true;
        }
        cell.push('"');
        *at += 1;
    }
    cell.push_str(&text[*at..]);
    false
}

impl Row {
    /// Writes the row with `value` in `column`, which may be one past its last.
    pub(crate) fn write(
        &self,
        column: usize,
        value: &str,
        delimiter: char,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        for index in 0..self.cells.len().max(column + 1) {
            let cell = if index == column { value } else { &self.cells[index] };
            if index > 0 {
                write!(output, "{delimiter}")?;
            }
            if cell.contains([delimiter, '"', '\n']) {
                write!(output, "\"{}\"", cell.replace('"', "\"\""))?;
            } else {
                output.write_all(cell.as_bytes())?;
            }
        }
        output.write_all(self.ending.as_bytes())
    }
}
