//! Filling answers into a file of any length, in bounded memory.

use std::io::{self, Write};

use sinnet::{Error, Result};

use super::{Answer, Example, PREDICTION_ROWS, TextFormat};
use sinnet_data::{Row, Spelling, Table, Unfilled, write_header};

/// A batch also ends once its records hold this many bytes, whatever the model reads of them.
const MAX_BATCH_BYTES: usize = 1 << 20;

fn output_error(error: io::Error) -> Error {
    Error::from(error).at("cannot write the output")
}

/// A piece of the input, on its way to the output.
pub(super) struct Pending<R> {
    pub(super) record: R,
    /// About how many bytes the record holds.
    pub(super) bytes: usize,
    pub(super) example: Example,
    /// Whether the input has run dry, in which case whoever writes it may be waiting for an answer.
    pub(super) is_urgent: bool,
}

/// Answers records in batches.
pub(super) fn stream<R>(
    mut read: impl FnMut() -> Result<Option<Pending<R>>>,
    answer: &Answer<'_>,
    write: impl Fn(&R, &[String], &mut dyn Write) -> io::Result<()>,
    output: &mut dyn Write,
) -> Result<()> {
    loop {
        let (mut batch, mut rows, mut bytes) = (Vec::new(), 0, 0);
        // What came before a bad record is still written.
        let is_finished = loop {
            let pending = match read() {
                Ok(Some(pending)) => pending,
                end => break end.map(|_| true),
            };
            (rows, bytes) = (rows + pending.example.size.max(1), bytes + pending.bytes);
            let is_due = pending.is_urgent || rows >= PREDICTION_ROWS || bytes >= MAX_BATCH_BYTES;
            batch.push(pending);
            if is_due {
                break Ok(false);
            }
        };
        let answers = answer(&batch.iter().map(|pending| &pending.example).collect::<Vec<_>>())?;
        let mut rest = &answers[..];
        for pending in &batch {
            let (own, later) = rest.split_at(pending.example.labels.len());
            write(&pending.record, own, output).map_err(output_error)?;
            rest = later;
        }
        output.flush().map_err(output_error)?;
        if is_finished? {
            return Ok(());
        }
    }
}

/// The column of a table that gets the answers.
pub(super) struct Blank<'a> {
    pub(super) name: &'a str,
    /// Asked as each answer is written, since the rows that were read may have changed it.
    pub(super) spelling: &'a dyn Fn() -> Spelling,
}

/// Fills one column of a table, from the example that `read` makes of each row.
pub(super) fn fill_column(
    mut table: Table<'_>,
    Blank { name, spelling }: Blank<'_>,
    mut read: impl FnMut(&mut Table<'_>, &Row) -> Result<Example>,
    answer: &Answer<'_>,
    output: &mut dyn Write,
) -> Result<()> {
    let column = table.optional_column(name)?;
    write_header(&table, &column, output).map_err(output_error)?;
    let read = || {
        let Some(row) = table.next_row()? else { return Ok(None) };
        let example = read(&mut table, &row)?;
        let record = Unfilled::new(&table, row, &column)?;
        Ok(Some(Pending { bytes: record.size(), record, example, is_urgent: !table.has_row() }))
    };
    stream(
        read,
        answer,
        |row: &Unfilled, answers, output| row.write(name, &answers[0], spelling(), output),
        output,
    )?;
    output
        .write_all(table.into_end().as_bytes())
        .and_then(|()| output.flush())
        .map_err(output_error)
}

/// Only a tagger has a choice of formats.
pub(super) fn refuse_format(format: Option<TextFormat>) -> Result<()> {
    format.map_or(Ok(()), |_| {
        Err(Error::invalid("this model reads tables and JSON Lines, so no text format applies"))
    })
}
