//! Reading a table's numbers, some of which mean one thing with a decimal point and another with a
//! decimal comma.
//!
//! An ambiguous number, such as `1.234`, takes the mark that its own row shows. Failing that, it
//! takes the mark of the training file, and failing that, the usual one for the table's delimiter.
//! Other rows can turn it into an error, but never into another number. A row therefore gets the
//! same prediction whichever rows surround it.

use sinnet_base::{Error, Result};

use super::cells::Column;
use super::gaps::Gaps;
use super::reader::{Syntax, Table};
use super::row::Row;
use crate::number::{DecimalMark, Reading, without_unit};

const REMEDY: &str = "write it without thousands separators, or with other than three decimals";

const HINT_FOR_WORDS: &str =
    ": add it to task.missing if it marks a gap, or its column to task.categories or task.exclude";

/// How many rows may be held in memory while one that confirms the expected mark is searched for.
/// The training file has no such limit.
const MAX_LOOKAHEAD_ROWS: usize = 1000;

/// How much of a cell an error shows.
const MAX_EXCERPT_CHARS: usize = 60;

/// A decimal mark, and the first line on which it mattered.
#[derive(Clone, Copy)]
struct MarkOnLine {
    mark: DecimalMark,
    line: usize,
}

/// What the surroundings of a cell say about its decimal mark.
#[derive(Clone, Copy)]
struct RowContext {
    line: usize,
    /// The mark that a number in the same row shows.
    row_mark: Option<DecimalMark>,
    /// The mark that is usual with the table's delimiter.
    usual_mark: Option<DecimalMark>,
}

/// The text of one cell, and what it can mean.
struct NumberCell {
    text: String,
    reading: Reading,
}

impl NumberCell {
    fn read(table: &Table<'_>, row: &Row, column: &Column, gaps: &Gaps) -> Result<Self> {
        let text = table.text(row, column)?;
        if gaps.contains(&text) {
            return Ok(Self { text, reading: Reading::Plain(f64::NAN) });
        }
        let text = match column.unit {
            Some(unit) => without_unit(&text, unit),
            None => text,
        };
        let mut reading = Reading::of(&text);

        // JSON's own numbers always have a point, and say nothing of the mark in its strings.
        let is_json_number =
            matches!(table.syntax, Syntax::JsonLines) && !table.is_json_string(row, column)?;
        if is_json_number
            && let Reading::Ambiguous { with_point: value, .. } | Reading::Only(_, value) = reading
        {
            reading = Reading::Plain(value);
        }
        Ok(Self { text, reading })
    }

    /// The mark that this cell shows, if it is a number with only one of them.
    fn shown_mark(&self) -> Option<DecimalMark> {
        match self.reading {
            Reading::Only(mark, _) => Some(mark),
            _ => None,
        }
    }

    fn is_ambiguous(&self) -> bool {
        matches!(self.reading, Reading::Ambiguous { .. })
    }

    /// The start of its text, in quotes.
    fn excerpt(&self) -> String {
        let start: String = self.text.chars().take(MAX_EXCERPT_CHARS).collect();
        format!("{start:?}")
    }
}

impl Table<'_> {
    /// The mark that the delimiter suggests. Countries that write a decimal comma use semicolons.
    pub fn usual_mark(&self) -> Option<DecimalMark> {
        match self.delimiter() {
            Some(',') => Some(DecimalMark::Point),
            Some(';') => Some(DecimalMark::Comma),
            _ => None,
        }
    }
}

/// Reads some columns of one table as numbers, and keeps track of the table's decimal mark.
///
/// ```
/// use sinnet_data::{Lines, DecimalMark, NumberColumns, Table};
///
/// let input = "x;y\n1.250;0,5\n";
/// let mut table = Table::new(Lines::new(input.as_bytes(), "points.csv"), &["x", "y"], 2)?;
/// let mut numbers = NumberColumns::for_training(vec![table.column("x")?, table.column("y")?]);
/// let row = table.next_row()?.unwrap();
/// assert_eq!(numbers.read(&mut table, &row)?, [1250.0, 0.5]);
/// assert_eq!(numbers.mark(), Some(DecimalMark::Comma));
/// # Ok::<(), sinnet_base::Error>(())
/// ```
pub struct NumberColumns {
    columns: Vec<Column>,
    gaps: Gaps,
    is_training_file: bool,
    /// The mark of the training file, if that had one and this is another file.
    training_mark: Option<DecimalMark>,
    /// The mark that an unambiguous number of this file has shown.
    shown: Option<MarkOnLine>,
    /// The mark that was given to an ambiguous number whose row showed none.
    assumed: Option<MarkOnLine>,
}

impl NumberColumns {
    /// For the training file, any row of which may show its mark.
    pub fn for_training(columns: Vec<Column>) -> Self {
        Self { is_training_file: true, ..Self::new(columns, None) }
    }

    /// For any other file. `training_mark` is the [`mark`](Self::mark) of the training file.
    pub fn new(columns: Vec<Column>, training_mark: Option<DecimalMark>) -> Self {
        let gaps = Gaps::default();
        Self { columns, gaps, is_training_file: false, training_mark, shown: None, assumed: None }
    }

    /// Sets which cells stand for a missing value, in place of the usual ones.
    pub fn with_gaps(self, gaps: Gaps) -> Self {
        Self { gaps, ..self }
    }

    /// The mark with which the rows so far were read, if any needed one.
    pub fn mark(&self) -> Option<DecimalMark> {
        self.shown.or(self.assumed).map(|found| found.mark)
    }

    /// The mark for a number that is added to the table.
    pub fn output_mark(&self, table: &Table<'_>) -> DecimalMark {
        if let Some(mark) = self.mark() {
            return mark;
        }
        // Between commas, a decimal comma would need quotes, and would come as a surprise.
        if table.delimiter() == Some(',') {
            return DecimalMark::Point;
        }
        self.training_mark.unwrap_or(DecimalMark::Point)
    }

    /// The numbers of a row, one for each column. They are within the range of `f32`, and a missing
    /// one is NaN.
    ///
    /// This may read ahead in `table`, to settle what a number such as `1.234` means.
    pub fn read(&mut self, table: &mut Table<'_>, row: &Row) -> Result<Vec<f64>> {
        let mut cells = Vec::with_capacity(self.columns.len());
        for column in &self.columns {
            cells.push(NumberCell::read(table, row, column, &self.gaps)?);
        }
        let context = RowContext {
            line: row.line,
            row_mark: cells.iter().find_map(NumberCell::shown_mark),
            usual_mark: table.usual_mark(),
        };

        if cells.iter().any(|cell| self.needs_later_rows(cell, context)) {
            let max_rows = if self.is_training_file { usize::MAX } else { MAX_LOOKAHEAD_ROWS };
            self.shown = table.look_ahead(max_rows, |table, row| self.mark_shown_by(table, row))?;
        }

        let mut values = Vec::with_capacity(cells.len());
        for (index, cell) in cells.iter().enumerate() {
            let value = self.value(cell, context);
            values.push(value.map_err(|error| table.locate(row, &self.columns[index], error))?);
        }
        Ok(values)
    }

    fn needs_later_rows(&self, cell: &NumberCell, context: RowContext) -> bool {
        let is_mark_known = context.row_mark.is_some() || self.shown.is_some();
        if is_mark_known || !cell.is_ambiguous() {
            return false;
        }
        if self.is_training_file {
            // If a mark has been assumed, the whole file has already been searched.
            return self.assumed.is_none();
        }
        self.needs_confirming(cell, context)
    }

    /// Whether an ambiguous number is an error unless another row shows the expected mark.
    fn needs_confirming(&self, cell: &NumberCell, context: RowContext) -> bool {
        match self.training_mark {
            Some(training_mark) => context.usual_mark.is_some_and(|usual| usual != training_mark),
            // With nothing to go by, only `1.234` is taken at face value, and not between semicolons.
            None => context.usual_mark == Some(DecimalMark::Comma) || !cell.text.contains('.'),
        }
    }

    /// The mark that a later row shows, if any.
    fn mark_shown_by(&self, table: &Table<'_>, row: &Row) -> Option<MarkOnLine> {
        for column in &self.columns {
            // A bad cell is reported later, when its row is read.
            let Ok(cell) = NumberCell::read(table, row, column, &self.gaps) else { break };
            if let Some(mark) = cell.shown_mark() {
                return Some(MarkOnLine { mark, line: row.line });
            }
        }
        None
    }

    fn value(&mut self, cell: &NumberCell, context: RowContext) -> Result<f64> {
        match cell.reading {
            Reading::NotANumber => {
                let hint = if self.is_training_file { HINT_FOR_WORDS } else { "" };
                Err(Error::mismatch("a finite number such as -1.5", cell.excerpt() + hint))
            }
            Reading::Plain(value) => Ok(value),
            Reading::Only(mark, value) => {
                self.record_shown_mark(MarkOnLine { mark, line: context.line }, cell)?;
                Ok(value)
            }
            Reading::Ambiguous { with_point, with_comma } => {
                match self.choose_mark(cell, context) {
                    Ok(DecimalMark::Point) => Ok(with_point),
                    Ok(DecimalMark::Comma) => Ok(with_comma),
                    Err(reason) => Err(Error::invalid(format!(
                        "{} could be {with_point} or {with_comma}, and {reason}: {REMEDY}",
                        cell.excerpt()
                    ))),
                }
            }
        }
    }

    /// One mark holds for a whole file, so this fails if an earlier number was read with the other.
    fn record_shown_mark(&mut self, found: MarkOnLine, cell: &NumberCell) -> Result<()> {
        let first = *self.shown.get_or_insert(found);
        if first.mark != found.mark {
            let expected = format!("a {}, as on line {}", first.mark, first.line);
            return Err(Error::mismatch(expected, cell.excerpt()));
        }
        if let Some(assumed) = self.assumed
            && assumed.mark != found.mark
        {
            return Err(Error::invalid(format!(
                "{} has a {}, but a number on line {} that could have either was read with a {}: {REMEDY}",
                cell.excerpt(),
                found.mark,
                assumed.line,
                assumed.mark
            )));
        }
        Ok(())
    }

    /// The mark of an ambiguous number, or the reason why it cannot be told.
    fn choose_mark(
        &mut self,
        cell: &NumberCell,
        context: RowContext,
    ) -> Result<DecimalMark, String> {
        if let Some(mark) = context.row_mark {
            return Ok(mark);
        }
        let expected = self.training_mark.or(context.usual_mark).unwrap_or(DecimalMark::Point);
        let mark = match self.shown {
            None if self.needs_confirming(cell, context) => {
                return Err("no other number tells which".into());
            }
            None => expected,
            Some(shown) if self.is_training_file || shown.mark == expected => shown.mark,
            // Following the other row would make this row's value depend on its neighbours.
            Some(shown) => {
                let objection = match self.training_mark {
                    Some(training_mark) => format!("the training file had a {training_mark}"),
                    None => "the model's meta.json has no \"decimal_mark\" to confirm it".into(),
                };
                return Err(format!("line {} has a {}, but {objection}", shown.line, shown.mark));
            }
        };
        self.assumed.get_or_insert(MarkOnLine { mark, line: context.line });
        Ok(mark)
    }
}
