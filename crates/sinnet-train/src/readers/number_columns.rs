//! Reading a table's numbers, some of which mean one thing with a decimal point and another with a
//! decimal comma.
//!
//! A doubtful number, such as `1.234`, takes the mark that its own row shows, or else that of the
//! training file. The other rows of its file can make it an error, but never another number, so a
//! row has one prediction in any company.

use sinnet::{Error, Result};

use super::numbers::{self, Mark, Reading};
use super::row::Row;
use super::table::{Column, Syntax, Table};

const REMEDY: &str = "write it without thousands separators, or with other than three decimals";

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

/// The columns of numbers in one file, with what its rows have shown so far.
pub(crate) struct NumberColumns {
    columns: Vec<Column>,
    /// The mark of the training file, if that had one.
    training_mark: Option<Mark>,
    /// Whether this is the training file, and its later rows have not been searched for a mark yet.
    may_look_ahead: bool,
    /// The mark of a number that has only one reading.
    shown: Option<MarkAt>,
    /// The mark that was given to a doubtful number whose row showed none.
    assumed: Option<MarkAt>,
}

impl NumberColumns {
    /// For the training file, any row of which may show its mark.
    pub(crate) fn for_training(columns: Vec<Column>) -> Self {
        Self { may_look_ahead: true, ..Self::new(columns, None) }
    }

    /// For any other file.
    pub(crate) fn new(columns: Vec<Column>, training_mark: Option<Mark>) -> Self {
        Self { columns, training_mark, may_look_ahead: false, shown: None, assumed: None }
    }

    /// The mark with which the rows so far were read, if any needed one.
    pub(crate) fn mark(&self) -> Option<Mark> {
        self.shown.or(self.assumed).map(|found| found.mark)
    }

    /// The mark for a number that is added to the table.
    pub(crate) fn output_mark(&self, table: &Table<'_>) -> Mark {
        let usual = if table.delimiter() == Some(',') { None } else { self.training_mark };
        self.mark().or(usual).unwrap_or(Mark::Point)
    }

    /// The numbers of a row, which are within the range of `f32`.
    pub(crate) fn read(&mut self, table: &mut Table<'_>, row: &Row) -> Result<Vec<f64>> {
        let numbers = self.columns.iter().map(|column| Number::read(table, row, column));
        let numbers: Vec<Number> = numbers.collect::<Result<_>>()?;
        let row_mark = numbers.iter().find_map(Number::mark);
        if self.may_look_ahead && numbers.iter().any(Number::is_doubtful) {
            self.may_look_ahead = false;
            self.training_mark = match self.mark().or(row_mark) {
                Some(mark) => Some(mark),
                None => table.look_ahead(|table, row| self.mark_of(table, row))?,
            };
        }

        let mut values = Vec::with_capacity(numbers.len());
        for (index, number) in numbers.iter().enumerate() {
            let value = self.value(number, row.line, row_mark, table.delimiter());
            values.push(value.map_err(|error| table.locate(row, &self.columns[index], error))?);
        }
        Ok(values)
    }

    /// The mark that a row shows. A bad cell is passed over, since it is reported in its turn.
    fn mark_of(&self, table: &Table<'_>, row: &Row) -> Option<Mark> {
        let numbers = self.columns.iter().map(|column| Number::read(table, row, column));
        numbers.map_while(Result::ok).find_map(|number| number.mark())
    }

    fn value(
        &mut self,
        number: &Number,
        line: usize,
        row_mark: Option<Mark>,
        delimiter: Option<char>,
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
                    None => self.assume(number, line, delimiter),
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
        delimiter: Option<char>,
    ) -> Result<Mark, String> {
        let mark = match self.training_mark {
            Some(mark) => mark,
            // Semicolons are the delimiter of countries where a point sets thousands apart.
            None if number.text.contains('.') && delimiter != Some(';') => Mark::Point,
            None => return Err("neither its row nor the training data tells which".into()),
        };
        if let Some(shown) = self.shown
            && shown.mark != mark
        {
            return Err(format!(
                "line {} has a {} where the model expects a {mark}",
                shown.line, shown.mark
            ));
        }
        self.assumed.get_or_insert(MarkAt { mark, line });
        Ok(mark)
    }
}
