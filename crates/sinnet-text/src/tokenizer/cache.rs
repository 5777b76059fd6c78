//! The tokens of chunks that have come before. Most chunks have, and looking one up is several
//! times as fast as trying the patterns on it.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use super::Piece;

/// Longer chunks seldom come twice.
const MAX_CHUNK_BYTES: usize = 32;
/// A full cache starts anew, so memory stays flat on any text.
const MAX_CHUNKS: usize = 14_000;

#[derive(Default)]
pub(super) struct Cache(HashMap<Box<str>, Box<[Piece]>>);

impl Cache {
    /// Appends the tokens of `chunk`, which starts at `offset` in its text. `split` makes them, if
    /// they are not known.
    pub(super) fn append(
        &mut self,
        chunk: &str,
        offset: usize,
        split: impl FnOnce() -> Vec<Piece>,
        output: &mut Vec<Piece>,
    ) {
        let mut append = |pieces: &[Piece]| {
            output.extend(pieces.iter().map(|piece| piece.shifted(offset)));
        };
        if let Some(pieces) = self.0.get(chunk) {
            return append(pieces);
        }
        let pieces = split();
        append(&pieces);
        if chunk.len() <= MAX_CHUNK_BYTES {
            if self.0.len() == MAX_CHUNKS {
                self.0.clear();
            }
            self.0.insert(chunk.into(), pieces.into());
        }
    }
}

/// The caches that no thread is using. A thread takes one for a whole text, so it locks nothing
/// for a word.
#[derive(Default)]
pub(super) struct CachePool(Mutex<Vec<Cache>>);

impl CachePool {
    pub(super) fn with_cache(&self, work: impl FnOnce(&mut Cache)) {
        let idle = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut cache = idle().pop().unwrap_or_default();
        work(&mut cache);
        idle().push(cache);
    }
}
