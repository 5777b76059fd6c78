//! Copying a table with the answers filled in.

use std::io::{self, Write};

use sinnet::Result;
use sinnet_data::{Column, DecimalMark, PendingRow, Row, Spelling, Table, write_header};

use super::LabelColumn;
use crate::builtin::answers::{AnswerKind, Answerer, RowAnswer};
use crate::builtin::item::Item;
use crate::builtin::stream::{Pending, answer_records, output_error};

/// The column of a table that gets the answers.
pub(in crate::builtin) struct AnswerColumn<'a> {
    pub(in crate::builtin) name: &'a str,
    /// `None` for a regression.
    pub(in crate::builtin) labels: Option<&'a LabelColumn>,
    /// Asked as each number is written, since the rows that were read may have changed it.
    pub(in crate::builtin) decimal_mark: &'a dyn Fn() -> DecimalMark,
}

impl AnswerColumn<'_> {
    /// The columns to fill. Ranked labels go into `label`, `label_score`, `label_2`, `label_2_score`
    /// and so on.
    fn columns(&self, table: &Table<'_>, kind: AnswerKind) -> Result<Vec<Column>> {
        let mut names = vec![self.name.to_owned()];
        if let AnswerKind::Top(count) = kind {
            names.push(format!("{}_score", self.name));
            for rank in 2..=count {
                names.push(format!("{}_{rank}", self.name));
                names.push(format!("{}_{rank}_score", self.name));
            }
        }
        names.iter().map(|name| table.optional_column(name)).collect()
    }

    /// `label_spelling` is how to write one label, and is `None` for a regression.
    fn write_row(
        &self,
        row: &PendingRow,
        answer: &RowAnswer<'_>,
        label_spelling: Option<Spelling>,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let number = Spelling::Number((self.decimal_mark)());
        let spelling = label_spelling.unwrap_or(number);
        match (answer, self.labels) {
            (RowAnswer::Several(labels), Some(column)) => {
                let (cell, spelling) = column.join(labels, spelling);
                row.write(&[(&cell, spelling)], output)
            }
            (RowAnswer::Top(ranked), _) => {
                let mut values = Vec::new();
                for ranked in ranked {
                    values.push((ranked.label, spelling));
                    values.push((ranked.score.as_str(), number));
                }
                row.write(&values, output)
            }
            _ => row.write(&[(answer.first(), spelling)], output),
        }
    }
}

/// Copies a table with the answers filled in. `read_item` makes the model's input from a row.
pub(in crate::builtin) fn fill_columns(
    mut table: Table<'_>,
    column: AnswerColumn<'_>,
    mut read_item: impl FnMut(&mut Table<'_>, &Row) -> Result<Item>,
    answerer: &Answerer<'_>,
    output: &mut dyn Write,
) -> Result<()> {
    let columns = column.columns(&table, answerer.kind)?;
    write_header(&table, &columns, output).map_err(output_error)?;

    let read_row = || {
        let Some(row) = table.next_row()? else { return Ok(None) };
        let item = read_item(&mut table, &row)?;
        let record = PendingRow::new(&table, row, &columns)?;
        let is_last_available = !table.has_row();
        Ok(Some(Pending { bytes: record.size(), record, item, is_last_available }))
    };
    let label_spelling = column.labels.map(|labels| labels.spelling(answerer.labels));
    let write_row = |row: &PendingRow, answers: &[RowAnswer<'_>], output: &mut dyn Write| {
        column.write_row(row, &answers[0], label_spelling, output)
    };
    answer_records(read_row, answerer, write_row, output)?;

    output.write_all(table.into_trailing_lines().as_bytes()).map_err(output_error)?;
    output.flush().map_err(output_error)
}
