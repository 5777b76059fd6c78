//! Filling answers into a file of any length, in bounded memory.

use std::io::{self, Write};

use sinnet::{Error, Result};
use sinnet_data::{PendingRow, Row, Spelling, Table, write_header};

use super::format::{Answer, PREDICTION_BATCH_SIZE};
use super::item::Item;
use crate::TextFormat;

/// A batch also ends once its records hold this many bytes, however little the model reads of them.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// A piece of the input that waits for its answers.
pub(super) struct Pending<R> {
    /// What is written back, such as a sentence or a row.
    pub(super) record: R,
    /// About how many bytes the record holds.
    pub(super) bytes: usize,
    pub(super) item: Item,
    /// Whether no further record has arrived yet. Whoever writes the input may then be waiting for
    /// an answer, so the batch ends here.
    pub(super) is_last_available: bool,
}

/// Why a batch ended.
enum BatchEnd {
    Ready,
    EndOfInput,
}

/// Reads records, answers them in batches, and writes each with its answers.
pub(super) fn answer_records<R>(
    mut read: impl FnMut() -> Result<Option<Pending<R>>>,
    answer: &Answer<'_>,
    write: impl Fn(&R, &[String], &mut dyn Write) -> io::Result<()>,
    output: &mut dyn Write,
) -> Result<()> {
    loop {
        let mut batch = Vec::new();
        // An error waits until the records before the bad one are written.
        let end = read_batch(&mut read, &mut batch);

        let items: Vec<&Item> = batch.iter().map(|pending| &pending.item).collect();
        let answers = answer(&items)?;
        let mut start = 0;
        for pending in &batch {
            let own_answers = &answers[start..][..pending.item.output_rows()];
            write(&pending.record, own_answers, output).map_err(output_error)?;
            start += own_answers.len();
        }
        output.flush().map_err(output_error)?;

        if let BatchEnd::EndOfInput = end? {
            return Ok(());
        }
    }
}

fn read_batch<R>(
    read: &mut impl FnMut() -> Result<Option<Pending<R>>>,
    batch: &mut Vec<Pending<R>>,
) -> Result<BatchEnd> {
    let mut size = 0;
    let mut bytes = 0;
    while let Some(pending) = read()? {
        size += pending.item.size.max(1);
        bytes += pending.bytes;
        let is_last_available = pending.is_last_available;
        batch.push(pending);
        if is_last_available || size >= PREDICTION_BATCH_SIZE || bytes >= MAX_BATCH_BYTES {
            return Ok(BatchEnd::Ready);
        }
    }
    Ok(BatchEnd::EndOfInput)
}

/// The column of a table that gets the answers.
pub(super) struct AnswerColumn<'a> {
    pub(super) name: &'a str,
    /// Asked as each answer is written, since the rows that were read may have changed it.
    pub(super) spelling: &'a dyn Fn() -> Spelling,
}

/// Copies a table with one column filled in. `read_item` makes the model's input from a row.
pub(super) fn fill_column(
    mut table: Table<'_>,
    answer_column: AnswerColumn<'_>,
    mut read_item: impl FnMut(&mut Table<'_>, &Row) -> Result<Item>,
    answer: &Answer<'_>,
    output: &mut dyn Write,
) -> Result<()> {
    let AnswerColumn { name, spelling } = answer_column;
    let columns = [table.optional_column(name)?];
    write_header(&table, &columns, output).map_err(output_error)?;

    let read_row = || {
        let Some(row) = table.next_row()? else { return Ok(None) };
        let item = read_item(&mut table, &row)?;
        let record = PendingRow::new(&table, row, &columns)?;
        let is_last_available = !table.has_row();
        Ok(Some(Pending { bytes: record.size(), record, item, is_last_available }))
    };
    let write_row = |row: &PendingRow, answers: &[String], output: &mut dyn Write| {
        row.write(&[(&answers[0], spelling())], output)
    };
    answer_records(read_row, answer, write_row, output)?;

    output.write_all(table.into_trailing_lines().as_bytes()).map_err(output_error)?;
    output.flush().map_err(output_error)
}

/// Only a tagger has a choice of formats.
pub(super) fn refuse_format(format: Option<TextFormat>) -> Result<()> {
    if format.is_some() {
        let message = "this model reads tables and JSON Lines, so no text format applies";
        return Err(Error::invalid(message));
    }
    Ok(())
}

fn output_error(error: io::Error) -> Error {
    Error::from(error).at("cannot write the output")
}
