//! Reading a table row by row.

use std::collections::{BTreeMap, VecDeque};

use sinnet_base::text::Lines;
use sinnet_base::{Error, Result};

use super::delimited::{self, Dialect, KnownColumns};
use super::header::Header;
use super::json_lines;
use super::row::Row;
use crate::names::Names;
use crate::normalize::fold_name;

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Delimited(Dialect),
    JsonLines,
}

/// A stream of rows with named columns, from CSV, TSV or JSON Lines.
///
/// The [crate's documentation](crate) has an example.
pub struct Table<'a> {
    lines: Lines<'a>,
    pub(super) syntax: Syntax,
    pub(super) header: Header,
    /// The keys that the first object of JSON Lines lacks, by their folded names.
    pub(super) later_keys: BTreeMap<String, String>,
    /// Rows that have been read but not yet handed out.
    rows_ahead: VecDeque<Row>,
    /// The blank lines since the last row that was read.
    skipped: String,
}

impl<'a> Table<'a> {
    /// Reads up to the header, and learns the format from it.
    ///
    /// The header is the first row that has the `wanted` columns and at least `min_names` names.
    /// If no row has them, the likeliest is taken, and [`column`](Self::column) says what it lacks.
    pub fn new(mut lines: Lines<'a>, wanted: &[&str], min_names: usize) -> Result<Self> {
        if json_lines::is_json_lines(&mut lines)? {
            return Self::from_json_lines(lines, wanted);
        }
        let (header_row, dialect) = delimited::read_header(&mut lines, wanted, min_names)?;
        Ok(Self::from_delimited(lines, dialect, Header::from_row(header_row, wanted)))
    }

    /// A table in which every row is data, and whose columns are named `1`, `2` and so on. The
    /// first rows show its delimiter. JSON Lines are read by their keys, as usual.
    ///
    /// If the columns of a training file are `known`, the rows must have them all, or all but the
    /// answer. In that case its number is skipped, and a [`PendingRow`](super::PendingRow) inserts it.
    pub fn without_header(mut lines: Lines<'a>, known: Option<KnownColumns>) -> Result<Self> {
        if let Some(known) = known {
            known.check()?;
        }
        if json_lines::is_json_lines(&mut lines)? {
            let count = known.map_or(0, |known| known.count);
            let numbers: Vec<String> = (1..=count).map(|number| number.to_string()).collect();
            return Self::from_json_lines(lines, &numbers);
        }
        let dialect = delimited::find_dialect(&mut lines, known)?;
        let first_line = lines.position() + lines.first_filled_index()?.unwrap_or(0) + 1;
        let header = Header::numbered(first_line, dialect.width, known);
        Ok(Self::from_delimited(lines, dialect, header))
    }

    fn from_delimited(lines: Lines<'a>, dialect: Dialect, header: Header) -> Self {
        let syntax = Syntax::Delimited(dialect);
        let later_keys = BTreeMap::new();
        let rows_ahead = VecDeque::new();
        Self { lines, syntax, header, later_keys, rows_ahead, skipped: String::new() }
    }

    fn from_json_lines(mut lines: Lines<'a>, wanted: &[impl ToString]) -> Result<Self> {
        let mut skipped = String::new();
        let first_row = json_lines::read_row(&mut lines, &mut skipped)?;
        let header = match &first_row {
            Some(row) => Header::from_keys(row.line, row.keys.clone()),
            // A file with no objects lacks no key.
            None => Header::from_keys(1, wanted.iter().map(ToString::to_string).collect()),
        };
        let rows_ahead = VecDeque::from_iter(first_row);
        let later_keys = BTreeMap::new();
        Ok(Self { lines, syntax: Syntax::JsonLines, header, later_keys, rows_ahead, skipped })
    }

    /// The names of the columns, without the spaces around them. Those of JSON Lines are the keys of
    /// the first object, and of any that have been [read ahead](Self::read_ahead).
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.header.names.iter().chain(self.later_keys.values()).map(|name| name.trim())
    }

    /// Reads up to `max_rows` rows for [`rows_ahead`](Self::rows_ahead) to show. None is consumed.
    pub fn read_ahead(&mut self, max_rows: usize) -> Result<()> {
        self.look_ahead(max_rows, |_, _| None::<()>)?;
        for row in self.rows_ahead.iter().filter(|row| row.own_positions.is_some()) {
            for key in row.keys.iter().filter(|key| !self.header.positions.contains(key)) {
                self.later_keys.entry(fold_name(key)).or_insert_with(|| key.clone());
            }
        }
        Ok(())
    }

    /// The rows that [`next_row`](Self::next_row) will give next, as far as they have been read.
    pub fn rows_ahead(&self) -> impl ExactSizeIterator<Item = &Row> + Clone {
        self.rows_ahead.iter()
    }

    /// Whether the input is JSON Lines, rather than CSV or TSV.
    pub fn is_json_lines(&self) -> bool {
        matches!(self.syntax, Syntax::JsonLines)
    }

    /// What stands between cells. JSON Lines have no delimiter, and a single column may have none.
    pub(super) fn delimiter(&self) -> Option<char> {
        match self.syntax {
            Syntax::Delimited(dialect) => dialect.delimiter,
            Syntax::JsonLines => None,
        }
    }

    /// Puts the file and the header's line in front of an error's message.
    pub fn locate_header(&self, error: Error) -> Error {
        self.locate_row(&self.header.row, error)
    }

    /// Puts the file and the row's line in front of an error's message.
    pub(super) fn locate_row(&self, row: &Row, error: Error) -> Error {
        self.lines.locate(row.line, error)
    }

    /// Whether the next row has arrived, so that reading it will not wait for input.
    pub fn has_row(&self) -> bool {
        !self.rows_ahead.is_empty() || self.lines.has_line()
    }

    /// The next row that is not blank, or `None` at the end of the input.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        match self.rows_ahead.pop_front() {
            Some(row) => Ok(Some(row)),
            None => self.read_row(),
        }
    }

    /// The first result of `find` on the rows to come, of which it searches up to `max_rows`.
    ///
    /// No row is consumed, so all that are searched stay in memory.
    pub(super) fn look_ahead<T>(
        &mut self,
        max_rows: usize,
        find: impl Fn(&Self, &Row) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut found = self.rows_ahead.iter().find_map(|row| find(self, row));
        while found.is_none() && self.rows_ahead.len() < max_rows {
            let Some(row) = self.read_row()? else { break };
            found = find(self, &row);
            self.rows_ahead.push_back(row);
        }
        Ok(found)
    }

    /// The blank lines after the last row, which end a table that is written back.
    pub fn into_trailing_lines(self) -> String {
        self.skipped
    }

    fn read_row(&mut self) -> Result<Option<Row>> {
        match self.syntax {
            Syntax::Delimited(dialect) => self.read_delimited_row(dialect),
            Syntax::JsonLines => self.read_object(),
        }
    }

    fn read_delimited_row(&mut self, dialect: Dialect) -> Result<Option<Row>> {
        let Some(row) = dialect.read_row(&mut self.lines, &mut self.skipped)? else {
            return Ok(None);
        };
        self.header.check_is_data(&row).map_err(|error| self.locate_row(&row, error))?;
        Ok(Some(row))
    }

    fn read_object(&mut self) -> Result<Option<Row>> {
        let Some(mut row) = json_lines::read_row(&mut self.lines, &mut self.skipped)? else {
            return Ok(None);
        };
        // Most objects have the first one's keys in the same order, and share its positions.
        if row.keys != self.header.names {
            row.own_positions = Some(Names::new(&row.keys));
        }
        Ok(Some(row))
    }
}
