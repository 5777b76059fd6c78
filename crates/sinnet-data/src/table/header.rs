//! The names of a table's columns.

use sinnet_base::{Error, Result};

use super::delimited::{KnownColumns, MAX_TITLE_LINES, cell_texts, is_wider_header};
use super::row::Row;
use crate::names::Names;
use crate::number::Reading;

/// Where the names of a table's columns come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// A row that has the wanted columns, or the keys of the first object of JSON Lines.
    Found,
    /// The likeliest row, since none has the wanted columns. It may be data.
    Guessed,
    /// The table has no header, so its columns are numbered.
    Numbered {
        /// The number that is skipped, since the rows lack the training file's answer column.
        absent_answer: Option<usize>,
    },
}

/// The header of a table. In JSON Lines, the keys of the first object stand in for one.
pub(super) struct Header {
    /// As it was written. If no row is the header, it has only the number of the first line of data.
    pub(super) row: Row,
    /// The name of each column, without quotes but otherwise as written.
    pub(super) names: Vec<String>,
    pub(super) positions: Names,
    pub(super) origin: Origin,
}

impl Header {
    pub(super) fn from_row(row: Row, wanted: &[&str]) -> Self {
        let names: Vec<String> = cell_texts(&row).map(String::from).collect();
        let positions = Names::new(&names);
        let has_wanted = wanted.iter().all(|name| positions.contains(name));
        let origin = if has_wanted { Origin::Found } else { Origin::Guessed };
        Self { row, names, positions, origin }
    }

    pub(super) fn from_keys(line: usize, keys: Vec<String>) -> Self {
        let row = Row { line, ..Row::default() };
        Self { row, positions: Names::new(&keys), names: keys, origin: Origin::Found }
    }

    /// Numbers the columns of rows that have `width` cells.
    pub(super) fn numbered(line: usize, width: usize, known: Option<KnownColumns>) -> Self {
        let absent_answer = known.filter(|known| width < known.count).map(|known| known.answer);
        let numbers = (1..).filter(|&number| Some(number) != absent_answer).take(width);
        let names = numbers.map(|number| number.to_string()).collect();
        Self { origin: Origin::Numbered { absent_answer }, ..Self::from_keys(line, names) }
    }

    /// The position that the training file had this column at, if it is an answer that the rows lack.
    pub(super) fn absent_answer_position(&self, name: &str) -> Option<usize> {
        match self.origin {
            Origin::Numbered { absent_answer: Some(number) }
                if name.trim() == number.to_string() =>
            {
                Some(number - 1)
            }
            _ => None,
        }
    }

    /// How an error refers to the column at this position of a delimited table.
    pub(super) fn describe_column(&self, position: usize) -> String {
        match self.origin {
            Origin::Numbered { .. } => format!("column {}", position + 1),
            _ => format!("column {} ({:?})", position + 1, self.names[position]),
        }
    }

    /// The error for a column that the table lacks.
    pub(super) fn missing_column(&self, name: &str) -> Error {
        match self.origin {
            Origin::Found => Error::missing("column", name, &self.names),
            Origin::Guessed => {
                let problem = Error::missing("column", name, &self.names).to_string();
                let joint = if problem.ends_with('?') { " If" } else { "; if" };
                Error::invalid(format!(
                    "{problem}{joint} the file has no header, give columns by number, as in `--task.label_column 1`"
                ))
            }
            Origin::Numbered { absent_answer } => {
                let width = self.names.len();
                let mut problem = format!("column {name} is missing: the rows have {width} cells");
                if absent_answer.is_some() {
                    problem += &format!(", and those of the training file had {}", width + 1);
                }
                Error::invalid(problem)
            }
        }
    }

    /// Fails if a later row of a delimited table looks like a header itself.
    pub(super) fn check_is_data(&self, row: &Row) -> Result<()> {
        if let Origin::Numbered { .. } = self.origin {
            return Ok(());
        }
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
