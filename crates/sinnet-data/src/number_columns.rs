//! Reading a table's numbers, some of which mean one thing with a decimal point and another with a
//! decimal comma.
//!
//! A doubtful number, such as `1.234`, takes the mark that its own row shows, or else that of the
//! training file, or else the usual one for its delimiter. The other rows of its file can make it an
//! error, but never another number, so a row has one prediction in any company.

use sinnet_base::{Error, Result};

use crate::numbers::{self, Mark, Reading};
use crate::row::Row;
use crate::table::{Column, Syntax, Table};

const REMEDY: &str = "write it without thousands separators, or with other than three decimals";

/// How many rows `predict` may hold while it waits for one that confirms the expected mark.
const MAX_LOOKAHEAD: usize = 1000;

/// A decimal mark, and the first line on which it mattered.
#[derive(Clone, Copy)]
struct MarkAt {
    mark: Mark,
    line: usize,
}

/// One cell, and what it can mean.
struct Number {
    text: String,
    reading: Reading,
}

impl Number {
    fn read(table: &Table<'_>, row: &Row, column: &Column) -> Result<Self> {
        let text = table.text(row, column)?;
        // JSON's own numbers have a decimal point, whatever its strings have.
        let is_json_number =
            matches!(table.syntax, Syntax::JsonLines) && !table.is_json_string(row, column)?;
        let reading = match numbers::read(&text) {
            Reading::Either(number, _) | Reading::Only(_, number) if is_json_number => {
                Reading::Plain(number)
            }
            reading => reading,
        };
        Ok(Self { text, reading })
    }

    /// The only mark with which it is a number.
    fn mark(&self) -> Option<Mark> {
        match self.reading {
            Reading::Only(mark, _) => Some(mark),
            _ => None,
        }
    }

    fn is_doubtful(&self) -> bool {
        matches!(self.reading, Reading::Either(..))
    }

    fn excerpt(&self) -> String {
        format!("{:?}", self.text.chars().take(60).collect::<String>())
    }
}

/// The mark that a delimiter suggests. Countries that write a decimal comma use semicolons.
fn suggested_mark(table: &Table<'_>) -> Option<Mark> {
    match table.delimiter() {
        Some(',') => Some(Mark::Point),
        Some(';') => Some(Mark::Comma),
        _ => None,
    }
}

/// The columns of numbers in one file, with what its rows have shown so far.
pub struct NumberColumns {
    columns: Vec<Column>,
    is_training_file: bool,
    /// The mark of the training file, if that had one and this is another file.
    training_mark: Option<Mark>,
    /// The mark of a number that has only one reading.
    shown: Option<MarkAt>,
    /// The mark that was given to a doubtful number whose row showed none.
    assumed: Option<MarkAt>,
}

impl NumberColumns {
    /// For the training file, any row of which may show its mark.
    pub fn for_training(columns: Vec<Column>) -> Self {
        Self { is_training_file: true, ..Self::new(columns, None) }
    }

    /// For any other file.
    pub fn new(columns: Vec<Column>, training_mark: Option<Mark>) -> Self {
        Self { columns, is_training_file: false, training_mark, shown: None, assumed: None }
    }

    /// The mark with which the rows so far were read, if any needed one.
    pub fn mark(&self) -> Option<Mark> {
        self.shown.or(self.assumed).map(|found| found.mark)
    }

    /// The mark for a number that is added to the table.
    pub fn output_mark(&self, table: &Table<'_>) -> Mark {
        // Between commas, a decimal comma would need quotes, and would come as a surprise.
        let fallback = if table.delimiter() == Some(',') { None } else { self.training_mark };
        self.mark().or(fallback).unwrap_or(Mark::Point)
    }

    /// The numbers of a row, which are within the range of `f32`.
    pub fn read(&mut self, table: &mut Table<'_>, row: &Row) -> Result<Vec<f64>> {
        let numbers = self.columns.iter().map(|column| Number::read(table, row, column));
        let numbers: Vec<Number> = numbers.collect::<Result<_>>()?;
        let row_mark = numbers.iter().find_map(Number::mark);
        let suggested = suggested_mark(table);
        let needs_later_rows = |number| self.needs_later_rows(number, suggested);
        if row_mark.is_none() && numbers.iter().any(needs_later_rows) {
            let max_rows = if self.is_training_file { usize::MAX } else { MAX_LOOKAHEAD };
            self.shown = table.look_ahead(max_rows, |table, row| self.mark_of(table, row))?;
        }

        let mut values = Vec::with_capacity(numbers.len());
        for (index, number) in numbers.iter().enumerate() {
            let value = self.value(number, row.line, row_mark, suggested);
            values.push(value.map_err(|error| table.locate(row, &self.columns[index], error))?);
        }
        Ok(values)
    }

    fn needs_later_rows(&self, number: &Number, suggested: Option<Mark>) -> bool {
        if !number.is_doubtful() || self.shown.is_some() {
            return false;
        }
        if self.is_training_file {
            // Once a mark is assumed, the whole file has been searched.
            return self.assumed.is_none();
        }
        self.needs_confirming(number, suggested)
    }

    /// Whether a doubtful number is an error unless another row shows the mark that is expected.
    fn needs_confirming(&self, number: &Number, suggested: Option<Mark>) -> bool {
        match self.training_mark {
            Some(training_mark) => suggested.is_some_and(|mark| mark != training_mark),
            // Only a point is ordinary enough, and not between semicolons.
            None => suggested == Some(Mark::Comma) || !number.text.contains('.'),
        }
    }

    /// The mark that a row shows. A bad cell is passed over, since it is reported in its turn.
    fn mark_of(&self, table: &Table<'_>, row: &Row) -> Option<MarkAt> {
        let numbers = self.columns.iter().map(|column| Number::read(table, row, column));
        let mark = numbers.map_while(Result::ok).find_map(|number| number.mark())?;
        Some(MarkAt { mark, line: row.line })
    }

    fn value(
        &mut self,
        number: &Number,
        line: usize,
        row_mark: Option<Mark>,
        suggested: Option<Mark>,
    ) -> Result<f64> {
        match number.reading {
            Reading::NoNumber => {
                Err(Error::mismatch("a finite number such as -1.5", number.excerpt()))
            }
            Reading::Plain(value) => Ok(value),
            Reading::Only(mark, value) => {
                self.note_shown(MarkAt { mark, line }, number)?;
                Ok(value)
            }
            Reading::Either(with_point, with_comma) => {
                let mark = match row_mark {
                    Some(mark) => Ok(mark),
                    None => self.assume(number, line, suggested),
                };
                match mark {
                    Ok(Mark::Point) => Ok(with_point),
                    Ok(Mark::Comma) => Ok(with_comma),
                    Err(reason) => Err(Error::invalid(format!(
                        "{} could be {with_point} or {with_comma}, and {reason}: {REMEDY}",
                        number.excerpt()
                    ))),
                }
            }
        }
    }

    /// One mark holds for a whole file.
    fn note_shown(&mut self, found: MarkAt, number: &Number) -> Result<()> {
        let first = *self.shown.get_or_insert(found);
        if first.mark != found.mark {
            let expected = format!("a {}, as on line {}", first.mark, first.line);
            return Err(Error::mismatch(expected, number.excerpt()));
        }
        match self.assumed {
            Some(assumed) if assumed.mark != found.mark => Err(Error::invalid(format!(
                "{} has a {}, but a number on line {} that could have either was read with a {}: {REMEDY}",
                number.excerpt(),
                found.mark,
                assumed.line,
                assumed.mark
            ))),
            _ => Ok(()),
        }
    }

    /// The mark of a doubtful number whose row shows none, or the reason why it has none.
    fn assume(
        &mut self,
        number: &Number,
        line: usize,
        suggested: Option<Mark>,
    ) -> Result<Mark, String> {
        if self.shown.is_none() && self.needs_confirming(number, suggested) {
            return Err("no other number tells which".into());
        }
        let mark = match self.shown {
            Some(shown) if self.is_training_file => shown.mark,
            _ => self.training_mark.or(suggested).unwrap_or(Mark::Point),
        };
        if let Some(shown) = self.shown
            && shown.mark != mark
        {
            let expectation = match self.training_mark {
                Some(_) => format!("the training file had a {mark}"),
                None => "the model's meta.json has no \"decimal_mark\" to confirm it".into(),
            };
            return Err(format!("line {} has a {}, but {expectation}", shown.line, shown.mark));
        }
        self.assumed.get_or_insert(MarkAt { mark, line });
        Ok(mark)
    }
}
