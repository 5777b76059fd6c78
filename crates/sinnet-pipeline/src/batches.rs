//! Cutting a stream of texts into batches.
//!
//! A *batch* goes through all components on one thread. A *round* is the batches that are read ahead
//! and run side by side. Where a batch ends depends on the texts alone, so no result depends on the
//! number of threads.

use sinnet::{Result, num_threads};

/// A batch ends with the text that brings it to this size. That is about 800 words: enough to make
/// good use of each layer's weights, and few enough for their vectors to stay in cache.
const BATCH_BYTES: usize = 4096;
/// What a text counts for besides its own bytes, so that even empty ones fill a batch.
const BYTES_PER_TEXT: usize = 8;
/// With more, the threads wait less for each other at the end of a round, but more is held in memory.
const BATCHES_PER_THREAD: usize = 16;

/// Tells a reader of a stream how many texts to give to
/// [`Pipeline::process_all`](crate::Pipeline::process_all) at a time.
#[derive(Clone, Debug)]
pub struct Round {
    batch: Batch,
    /// The size of all its texts.
    bytes: usize,
    batch_count: usize,
    thread_count: usize,
}

impl Round {
    /// A round without texts.
    pub fn new() -> Result<Self> {
        Ok(Self { batch: Batch::default(), bytes: 0, batch_count: 0, thread_count: num_threads()? })
    }

    /// Counts a text, and says whether the round ends with it.
    pub fn ends_with(&mut self, text: &str) -> bool {
        self.bytes += text.len() + BYTES_PER_TEXT;
        if !self.batch.ends_with(text) {
            return false;
        }
        self.batch_count += 1;
        // Long texts are a batch each, and there should be one for every thread.
        let has_enough_bytes = self.bytes >= self.thread_count * BATCHES_PER_THREAD * BATCH_BYTES;
        has_enough_bytes && self.batch_count >= self.thread_count
    }
}

#[derive(Clone, Debug, Default)]
struct Batch {
    bytes: usize,
}

impl Batch {
    /// Counts a text, and says whether the batch ends with it. If so, the next one starts.
    fn ends_with(&mut self, text: &str) -> bool {
        self.bytes += text.len() + BYTES_PER_TEXT;
        let is_full = self.bytes >= BATCH_BYTES;
        if is_full {
            self.bytes = 0;
        }
        is_full
    }
}

pub(crate) fn cut_into_batches<T: AsRef<str>>(texts: &[T]) -> Vec<&[T]> {
    let mut batch = Batch::default();
    let mut batches = Vec::new();
    let mut start = 0;
    for (index, text) in texts.iter().enumerate() {
        if batch.ends_with(text.as_ref()) || index + 1 == texts.len() {
            batches.push(&texts[start..=index]);
            start = index + 1;
        }
    }
    batches
}

#[test]
fn rounds_cut_a_stream_into_the_batches_of_the_whole() {
    let texts: Vec<String> = (0..3000).map(|index| "a".repeat(index * 37 % 900)).collect();
    let whole = cut_into_batches(&texts);
    for thread_count in [1, 2, 5] {
        let new_round =
            || Round { batch: Batch::default(), bytes: 0, batch_count: 0, thread_count };
        let mut round = new_round();
        let mut batches = Vec::new();
        let mut start = 0;
        for (index, text) in texts.iter().enumerate() {
            if round.ends_with(text) {
                batches.extend(cut_into_batches(&texts[start..=index]));
                start = index + 1;
                round = new_round();
            }
        }
        assert!(start > 0, "no round ended");
        batches.extend(cut_into_batches(&texts[start..]));
        assert_eq!(batches, whole);
    }
}
