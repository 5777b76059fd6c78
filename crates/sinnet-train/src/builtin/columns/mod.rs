//! What every task that reads a table needs: its header, the label's column, and writing it back.

mod fill;
mod header;
mod label_column;

pub(super) use fill::{AnswerColumn, fill_columns};
pub(super) use header::{ColumnKey, Header};
pub(super) use label_column::LabelColumn;
use sinnet::config::{Arguments, Json};
use sinnet::{Error, Result};
use sinnet_data::{Row, Table};

use super::item::Item;
use crate::Record;

/// The first rows of a training file show what its columns hold. So many are looked at.
const MAX_SURVEYED_ROWS: usize = 10_000;
/// A wide table shows fewer rows, since they are held in memory as text.
const MAX_SURVEYED_CELLS: usize = 1 << 19;
const MIN_SURVEYED_ROWS: usize = 100;

/// The cells that `task.missing` says are missing values. They may be written as numbers.
pub(super) fn added_gaps(settings: &Arguments<'_>) -> Result<Vec<String>> {
    settings.get_with("missing", |json: Json| {
        let values = if let Json::Array(values) = json { values } else { vec![json] };
        let text = |value| match value {
            Json::String(text) => Ok(text.trim().to_owned()),
            Json::Number(number) => Ok(number.to_string()),
            other => Err(Error::mismatch("texts or numbers", other)),
        };
        values.into_iter().map(text).collect()
    })
}

/// Reads the rows from which to tell what the columns of a training file hold.
pub(super) fn read_survey(table: &mut Table<'_>) -> Result<()> {
    let rows = MAX_SURVEYED_CELLS / table.names().count().max(1);
    table.read_ahead(rows.clamp(MIN_SURVEYED_ROWS, MAX_SURVEYED_ROWS))
}

/// An item for each row that is left.
pub(super) fn read_rows(
    table: &mut Table<'_>,
    mut read_item: impl FnMut(&mut Table<'_>, &Row) -> Result<Item>,
) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    while let Some(row) = table.next_row()? {
        items.push(read_item(table, &row)?);
    }
    Ok(items)
}

/// The records as JSON Lines, which `lines` holds. So they are read exactly as a file is.
pub(super) fn table_of_records<'a>(
    records: &[Record<'_>],
    wanted: &[&str],
    lines: &'a mut String,
) -> Result<Table<'a>> {
    for (index, record) in records.iter().enumerate() {
        if !matches!(record, Record::Json(json) if json.starts_with('{')) {
            let expected = format!("a row with the columns {wanted:?}, as an object of JSON");
            return Err(Record::locate(index, Error::mismatch(expected, "text")));
        }
    }
    Table::new(Record::as_lines(records, lines)?.lines()?, wanted, 1)
}
