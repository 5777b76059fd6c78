use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use crate::RandomStream;

static GLOBAL: Mutex<Option<RandomStream>> = Mutex::new(None);

/// Seeds the process-wide stream, which serves every model that has no seed of its own.
///
/// Where several models or threads are at work, prefer [`Node::seed_random`](crate::Node::seed_random).
pub fn fix_random_seed(seed: u64) {
    *GLOBAL.lock().unwrap_or_else(PoisonError::into_inner) = Some(RandomStream::new(seed));
}

/// The next bits of the process-wide stream, which starts from the system's entropy.
pub(crate) fn next_global() -> u64 {
    let mut global = GLOBAL.lock().unwrap_or_else(PoisonError::into_inner);
    global.get_or_insert_with(|| RandomStream::new(RandomState::new().hash_one(0))).next_u64()
}
