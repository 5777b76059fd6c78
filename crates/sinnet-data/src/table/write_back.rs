//! Writing a table back as it was read, except for the columns that are filled in.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::Value as Json;
use sinnet_base::Result;

use super::cells::Column;
use super::delimited::{Dialect, cell_text, quote};
use super::json_lines;
use super::reader::{Syntax, Table};
use super::row::Row;
use crate::number::DecimalMark;

/// How a filled-in value is written. In JSON Lines, an empty value is `null` unless it is `Text`.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// Text, which JSON gets as a string.
    Text,
    /// A label such as `3` or `true`, which JSON gets without quotes, unless it replaces a string.
    Literal,
    /// A number with a decimal point. CSV and TSV get it with this decimal mark.
    Number(DecimalMark),
    /// JSON, such as a list of labels. JSON Lines get it as it is, and CSV and TSV as text.
    Json,
}

/// Where a column's value goes in a row.
enum Place {
    /// In place of the cell at this position.
    Replace(usize),
    /// Before the cell at this position, where a training file with no header had its answer.
    Insert(usize),
    /// At the end. JSON Lines give it this key.
    Append(Arc<str>),
}

impl Place {
    fn new(table: &Table<'_>, row: &Row, column: &Column) -> Result<Self> {
        if let Some(position) = table.position(row, column)? {
            return Ok(Self::Replace(position));
        }
        match table.header.absent_answer_position(&column.name) {
            Some(position) => Ok(Self::Insert(position)),
            None => Ok(Self::Append(Arc::clone(&column.name))),
        }
    }
}

/// Writes the titles and the header, with those of `columns` added that are new. JSON Lines have
/// neither, and nor has a table without a header. It is an error if a column is given twice.
pub fn write_header(
    table: &Table<'_>,
    columns: &[Column],
    output: &mut dyn Write,
) -> io::Result<()> {
    check_distinct(columns)?;
    let Syntax::Delimited(dialect) = table.syntax else { return Ok(()) };
    if !dialect.has_header {
        return Ok(());
    }
    let header = &table.header.row;
    let mut cells = output_cells(header, dialect);
    for column in columns.iter().filter(|column| column.position.is_none()) {
        cells.push(quote(&column.name, output_delimiter(dialect)));
    }
    output.write_all(header.skipped_before.as_bytes())?;
    write_cells(&cells, dialect, output)?;
    output.write_all(header.ending.as_bytes())
}

/// Of two values for one column, one would be lost.
fn check_distinct(columns: &[Column]) -> io::Result<()> {
    for (index, column) in columns.iter().enumerate() {
        if columns[..index].iter().any(|earlier| earlier.is_named(&column.name)) {
            let problem = format!("column {:?} would be filled in twice", column.name);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
    }
    Ok(())
}

/// A row that waits for its values in some columns. It does not borrow its table, so later rows can
/// be read in the meantime.
pub struct PendingRow {
    row: Row,
    /// One for each column.
    places: Vec<Place>,
    syntax: Syntax,
}

impl PendingRow {
    /// Prepares a row of `table` for values in `columns`. Those that it lacks are added in order.
    pub fn new(table: &Table<'_>, row: Row, columns: &[Column]) -> Result<Self> {
        let mut places = Vec::new();
        for column in columns {
            places.push(Place::new(table, &row, column)?);
        }
        Ok(Self { row, places, syntax: table.syntax })
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        let strings = self.row.cells.iter().chain(&self.row.keys);
        self.row.skipped_before.len() + strings.map(|text| text.len() + 1).sum::<usize>()
    }

    /// Writes the row with one value for each of its columns, after the blank lines that came
    /// before it.
    pub fn write(&self, values: &[(&str, Spelling)], output: &mut dyn Write) -> io::Result<()> {
        if values.len() != self.places.len() {
            let problem = format!("expected {} values, got {}", self.places.len(), values.len());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        output.write_all(self.row.skipped_before.as_bytes())?;
        match self.syntax {
            Syntax::Delimited(dialect) => self.write_delimited(dialect, values, output)?,
            Syntax::JsonLines => self.write_object(values, output)?,
        }
        output.write_all(self.row.ending.as_bytes())
    }

    fn write_delimited(
        &self,
        dialect: Dialect,
        values: &[(&str, Spelling)],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let mut cells = output_cells(&self.row, dialect);
        let mut inserted = None;
        for (place, &(value, spelling)) in self.places.iter().zip(values) {
            let cell = to_cell(value, spelling, output_delimiter(dialect));
            match *place {
                Place::Replace(position) => cells[position] = cell,
                Place::Insert(position) => inserted = Some((position, cell)),
                Place::Append(_) => cells.push(cell),
            }
        }
        // This comes last, since it moves the cells after it.
        if let Some((position, cell)) = inserted {
            cells.insert(position, cell);
        }
        write_cells(&cells, dialect, output)
    }

    fn write_object(&self, values: &[(&str, Spelling)], output: &mut dyn Write) -> io::Result<()> {
        let mut keys: Vec<&str> = self.row.keys.iter().map(String::as_str).collect();
        let mut cells: Vec<Cow<'_, str>> = self.row.cells.iter().map(Cow::from).collect();
        for (place, &(value, spelling)) in self.places.iter().zip(values) {
            match place {
                Place::Replace(position) => {
                    let replaces_string = json_lines::is_string(&self.row.cells[*position]);
                    cells[*position] = to_json(value, spelling, replaces_string);
                }
                Place::Insert(_) => unreachable!("the keys of JSON Lines are never numbered"),
                Place::Append(key) => {
                    keys.push(key);
                    cells.push(to_json(value, spelling, false));
                }
            }
        }
        json_lines::write_object(&keys, &cells, output)
    }
}

fn to_cell(value: &str, spelling: Spelling, delimiter: char) -> Cow<'_, str> {
    match spelling {
        Spelling::Number(DecimalMark::Comma) => {
            quote(&value.replace('.', ","), delimiter).into_owned().into()
        }
        _ => quote(value, delimiter),
    }
}

fn to_json(value: &str, spelling: Spelling, replaces_string: bool) -> Cow<'_, str> {
    let is_string = match spelling {
        Spelling::Text => true,
        Spelling::Literal | Spelling::Number(_) => replaces_string && !value.is_empty(),
        Spelling::Json => false,
    };
    if is_string {
        Json::from(value).to_string().into()
    } else if value.is_empty() {
        "null".into()
    } else {
        value.into()
    }
}

/// A single column with no delimiter becomes CSV.
fn output_delimiter(dialect: Dialect) -> char {
    dialect.delimiter.unwrap_or(',')
}

/// A row's own cells, as they are written back.
fn output_cells(row: &Row, dialect: Dialect) -> Vec<Cow<'_, str>> {
    match dialect.delimiter {
        Some(_) => row.cells.iter().map(Cow::from).collect(),
        // The cell may have commas, which now need quotes.
        None => vec![quote(&cell_text(row, 0), output_delimiter(dialect)).into_owned().into()],
    }
}

fn write_cells(cells: &[Cow<'_, str>], dialect: Dialect, output: &mut dyn Write) -> io::Result<()> {
    let delimiter = output_delimiter(dialect).to_string();
    output.write_all(cells.join(delimiter.as_str()).as_bytes())
}
