//! Writing a table back as it was read, except for one column that is filled in.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::Value as Json;
use sinnet_base::Result;

use super::cells::Column;
use super::delimited::{Dialect, cell_text, quote};
use super::json_lines;
use super::reader::{Syntax, Table};
use super::row::Row;
use crate::number::DecimalMark;

/// How a filled-in value is written.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// Text, which JSON gets as a string.
    Text,
    /// A label such as `3` or `true`, which JSON gets without quotes.
    Literal,
    /// A number with a decimal point. CSV and TSV get it with this decimal mark.
    Number(DecimalMark),
}

/// Writes the titles and the header, with `column` added if it is new. JSON Lines have neither.
pub fn write_header(table: &Table<'_>, column: &Column, output: &mut dyn Write) -> io::Result<()> {
    let Syntax::Delimited(dialect) = table.syntax else { return Ok(()) };
    let header = &table.header.row;
    let name = match column.position {
        Some(position) => Cow::from(&header.cells[position]),
        None => quote(&column.name, output_delimiter(dialect)),
    };
    output.write_all(header.skipped_before.as_bytes())?;
    write_cells(header, dialect, column.position, &name, output)?;
    output.write_all(header.ending.as_bytes())
}

/// A row that waits for its value in one column. It does not borrow its table, so later rows can be
/// read in the meantime.
pub struct PendingRow {
    row: Row,
    /// The cell to replace. Without one, the value is added at the end.
    position: Option<usize>,
    syntax: Syntax,
}

impl PendingRow {
    /// Prepares a row of `table` for a value in `column`.
    pub fn new(table: &Table<'_>, row: Row, column: &Column) -> Result<Self> {
        let position = table.position(&row, column)?;
        Ok(Self { row, position, syntax: table.syntax })
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        let strings = self.row.cells.iter().chain(&self.row.keys);
        self.row.skipped_before.len() + strings.map(|text| text.len() + 1).sum::<usize>()
    }

    /// Writes the row with `value` in its column, whose name is `name`, after the blank lines that
    /// came before it.
    pub fn write(
        &self,
        name: &str,
        value: &str,
        spelling: Spelling,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        output.write_all(self.row.skipped_before.as_bytes())?;
        match self.syntax {
            Syntax::Delimited(dialect) => {
                let value = match spelling {
                    Spelling::Number(DecimalMark::Comma) => &value.replace('.', ","),
                    _ => value,
                };
                let cell = quote(value, output_delimiter(dialect));
                write_cells(&self.row, dialect, self.position, &cell, output)?;
            }
            Syntax::JsonLines => {
                let json = self.to_json(value, spelling);
                json_lines::write_object(&self.row, self.position, name, &json, output)?;
            }
        }
        output.write_all(self.row.ending.as_bytes())
    }

    fn to_json(&self, value: &str, spelling: Spelling) -> String {
        let replaces_string =
            self.position.is_some_and(|position| json_lines::is_string(&self.row.cells[position]));
        if replaces_string || matches!(spelling, Spelling::Text) {
            Json::from(value).to_string()
        } else {
            value.to_owned()
        }
    }
}

/// A single column with no delimiter becomes CSV.
fn output_delimiter(dialect: Dialect) -> char {
    dialect.delimiter.unwrap_or(',')
}

/// Writes a row's cells with `new_cell` at `position`, or else at the end.
fn write_cells(
    row: &Row,
    dialect: Dialect,
    position: Option<usize>,
    new_cell: &str,
    output: &mut dyn Write,
) -> io::Result<()> {
    let delimiter = output_delimiter(dialect);
    let mut cells: Vec<Cow<'_, str>> = match dialect.delimiter {
        Some(_) => row.cells.iter().map(Cow::from).collect(),
        // The cell may have commas, which now need quotes.
        None => vec![quote(&cell_text(row, 0), delimiter).into_owned().into()],
    };
    match position {
        Some(position) => cells[position] = new_cell.into(),
        None => cells.push(new_cell.into()),
    }
    output.write_all(cells.join(delimiter.to_string().as_str()).as_bytes())
}
