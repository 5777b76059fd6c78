//! Filling answers into a file of any length, in bounded memory.

use std::io::{self, Write};

use sinnet::{Error, Result};

use super::answers::{Answerer, RowAnswer};
use super::format::PREDICTION_BATCH_SIZE;
use super::item::Item;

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
    answerer: &Answerer<'_>,
    write: impl Fn(&R, &[RowAnswer<'_>], &mut dyn Write) -> io::Result<()>,
    output: &mut dyn Write,
) -> Result<()> {
    loop {
        let mut batch = Vec::new();
        // An error waits until the records before the bad one are written.
        let end = read_batch(&mut read, &mut batch);

        let items: Vec<&Item> = batch.iter().map(|pending| &pending.item).collect();
        let answers = (answerer.answer)(&items)?;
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

pub(super) fn output_error(error: io::Error) -> Error {
    Error::from(error).at("cannot write the output")
}
