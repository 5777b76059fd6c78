//! The names of a table's columns.

use sinnet_base::{Error, Result};

use super::delimited::{MAX_TITLE_LINES, cell_texts, is_wider_header};
use super::row::Row;
use crate::names::Names;
use crate::number::Reading;

/// The header of a table. In JSON Lines, the keys of the first object stand in for one.
pub(super) struct Header {
    /// As it was written. For JSON Lines it has only the number of the first object's line.
    pub(super) row: Row,
    /// The name of each column, without quotes but otherwise as written.
    pub(super) names: Vec<String>,
    pub(super) positions: Names,
}

impl Header {
    pub(super) fn from_row(row: Row) -> Self {
        let names: Vec<String> = cell_texts(&row).map(String::from).collect();
        Self { row, positions: Names::new(&names), names }
    }

    pub(super) fn from_keys(line: usize, keys: Vec<String>) -> Self {
        Self { row: Row { line, ..Row::default() }, positions: Names::new(&keys), names: keys }
    }

    /// Fails if a later row of a delimited table looks like a header itself.
    pub(super) fn check_is_data(&self, row: &Row) -> Result<()> {
        if let [only_name] = &self.names[..] {
            // A title that is just a column's name would have passed for a header of one column.
            if row.line <= MAX_TITLE_LINES && is_wider_header(row, only_name) {
                return Err(Error::invalid(format!(
                    "this line may be the header, but so may line {}: delete the lines above the header, or put this one in quotes",
                    self.row.line
                )));
            }
        } else if self.is_repeated_by(row) {
            return Err(Error::invalid("the header is repeated here"));
        }
        Ok(())
    }

    /// Files that were joined may have their columns in different orders, so any order counts.
    fn is_repeated_by(&self, row: &Row) -> bool {
        // Nearly every row fails this cheap test at its first cell.
        if !cell_texts(row).all(|text| self.positions.contains(&text)) {
            return false;
        }
        // Under columns that are named 0 and 1, a row of 0 and 1 is data.
        let is_word = |name: &str| !name.is_empty() && Reading::of(name) == Reading::NotANumber;
        if !self.names.iter().any(|name| is_word(name.trim())) {
            return false;
        }
        Names::new(cell_texts(row)).has_same_names(&self.positions)
    }
}
