//! The random streams of a run.
//!
//! Each is a function of the seed and of the epoch or step, so a checkpoint has no random state to
//! save.

use sinnet::RandomStream;

/// Each use of randomness has its own stream, so that none shifts another. A purpose's position
/// is part of its seed, so new ones go at the end.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// Which examples are held out.
    Split,
    Weights,
    /// The order of an epoch's examples.
    Order,
    Dropout,
    /// Wrapped frameworks draw their first weights while the model is built.
    Construction,
}

/// `index` is the epoch or the step, or 0 for what happens once.
pub(super) fn stream(seed: u64, purpose: Purpose, index: u64) -> RandomStream {
    RandomStream::new(seed).fork(purpose as u64).fork(index)
}
