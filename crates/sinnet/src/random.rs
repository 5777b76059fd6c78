//! The process-wide random stream, which layers use unless their model has a seed of its own.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use crate::RandomStream;

static GLOBAL: Mutex<Option<RandomStream>> = Mutex::new(None);

thread_local! {
    /// The stream of the innermost [`with_random_seed`].
    static OVERRIDE: RefCell<Option<RandomStream>> = const { RefCell::new(None) };
}

/// Runs `body` with a stream from `seed` in place of the process-wide one, on this thread.
pub fn with_random_seed<R>(seed: u64, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<RandomStream>);
    impl Drop for Restore {
        fn drop(&mut self) {
            OVERRIDE.set(self.0.take());
        }
    }
    let _restore = Restore(OVERRIDE.replace(Some(RandomStream::new(seed))));
    body()
}

/// Seeds the process-wide stream, which serves every model that has no seed of its own.
///
/// Where several models or threads are at work, prefer [`Node::seed_random`](crate::Node::seed_random).
pub fn fix_random_seed(seed: u64) {
    *GLOBAL.lock().unwrap_or_else(PoisonError::into_inner) = Some(RandomStream::new(seed));
}

/// The next bits of the process-wide stream, which starts from the system's entropy.
pub fn next_global() -> u64 {
    let overridden = OVERRIDE.with_borrow_mut(|stream| stream.as_mut().map(RandomStream::next_u64));
    if let Some(bits) = overridden {
        return bits;
    }
    let mut global = GLOBAL.lock().unwrap_or_else(PoisonError::into_inner);
    global.get_or_insert_with(|| RandomStream::new(system_entropy())).next_u64()
}

/// The standard library takes the keys of its hash maps from the operating system.
fn system_entropy() -> u64 {
    RandomState::new().hash_one(0)
}
