//! The points between layers at which a long call can be held up or stopped.
//!
//! A binding to another language uses them to see Ctrl-C, and to let other threads have their turn.
//! At such a point the thread holds no lock, and no slice of a tensor.

use std::sync::OnceLock;

use crate::Result;

static HOOK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Sets a function to call before each layer of a forward or backward pass. Only the first call of
/// this has an effect.
///
/// An error from it ends the call. It should be an [`Error::custom`](crate::Error::custom).
pub fn set_pause_hook(hook: fn() -> Result<()>) {
    HOOK.get_or_init(|| hook);
}

pub(crate) fn pause() -> Result<()> {
    match HOOK.get() {
        Some(hook) => hook(),
        None => Ok(()),
    }
}
