//! Sharing texts among threads.
//!
//! Texts are taken in rounds, so that memory does not grow with their number. The threads tokenize a
//! round, and then each takes one batch at a time through the whole network. Where a batch ends depends
//! on the texts alone, so the number of threads changes no bit.

use std::sync::atomic::{AtomicBool, Ordering};

use sinnet::Result;
use sinnet::ops::map_in_parallel;

use crate::Subwords;

/// How many texts are tokenized before the network runs. A caller that passes a stream in parts of this
/// size gets the bits that one call would give.
pub const TEXTS_PER_ROUND: usize = 4096;

/// A batch takes texts until it has this many subwords. That is enough rows for each weight that is
/// read, and few enough for a layer's results to stay in the cache.
const SUBWORDS_PER_BATCH: usize = 384;

/// How many texts a thread tokenizes at a time.
const TEXTS_PER_TASK: usize = 32;

/// Cuts texts into batches, in order.
pub(super) fn batches(texts: &[Subwords]) -> Vec<Vec<&Subwords>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut size = 0;
    for text in texts {
        batch.push(text);
        size += text.ids.len();
        if size >= SUBWORDS_PER_BATCH {
            batches.push(std::mem::take(&mut batch));
            size = 0;
        }
    }
    if !batch.is_empty() {
        batches.push(batch);
    }
    batches
}

/// The result of some light `work` for each text, in order.
pub(super) fn map_texts<T: Sync, R: Send>(
    texts: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let tasks: Vec<&[T]> = texts.chunks(TEXTS_PER_TASK).collect();
    let results: Vec<Vec<R>> = map_until_error(&tasks, |task| task.iter().map(&work).collect())?;
    Ok(results.into_iter().flatten().collect())
}

/// The result of `work` for each item, in order. After an error, such as Ctrl-C, no item is begun.
pub(super) fn map_until_error<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let has_failed = AtomicBool::new(false);
    let results = map_in_parallel(items, |item| {
        if has_failed.load(Ordering::Relaxed) {
            return None;
        }
        let result = work(item);
        has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
        Some(result)
    })?;
    results.into_iter().flatten().collect()
}
