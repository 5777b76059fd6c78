//! Sharing texts among threads.
//!
//! Texts are taken in rounds, so that memory does not grow with their number. The threads tokenize a
//! round, and then each takes one batch at a time through the whole network. Where a batch ends depends
//! on the texts alone, so the number of threads changes no bit.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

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

/// How long the threads take new items before they all stop for the pause hook. Each stop leaves them
/// idle for about half an item.
const TIME_BETWEEN_PAUSES: Duration = Duration::from_secs(1);

static PAUSE_HOOK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Sets a function that the calling thread runs now and then, while no other thread works for it. An
/// error from it ends the call. A binding uses it to see Ctrl-C, and to let the process fork.
#[doc(hidden)]
pub fn set_pause_hook(hook: fn() -> Result<()>) {
    PAUSE_HOOK.get_or_init(|| hook);
}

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
    let results: Vec<Vec<R>> = map_with_pauses(&tasks, |task| task.iter().map(&work).collect())?;
    Ok(results.into_iter().flatten().collect())
}

/// The result of `work` for each item, in order. The items are shared among the threads.
pub(super) fn map_with_pauses<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    // This way needs no clock, which a browser's build lacks.
    let Some(pause) = PAUSE_HOOK.get() else {
        return map_in_parallel(items, work)?.into_iter().collect();
    };
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let mut waiting = Vec::from_iter(0..items.len());
    while let Some(&first) = waiting.first() {
        pause()?;
        let start = Instant::now();
        let outcomes = map_in_parallel(&waiting, |&index| {
            let has_time = index == first || start.elapsed() < TIME_BETWEEN_PAUSES;
            if has_time { Some(work(&items[index])) } else { None }
        })?;
        for (&index, outcome) in waiting.iter().zip(outcomes) {
            results[index] = outcome.transpose()?;
        }
        waiting.retain(|&index| results[index].is_none());
    }
    Ok(results.into_iter().flatten().collect())
}
