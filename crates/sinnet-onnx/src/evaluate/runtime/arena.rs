//! A limit on the memory of a session's runs.
//!
//! A session takes its tensors from an *arena*. Only an arena that is registered with the whole
//! library can have a limit. So one is registered, a session is loaded, and it is unregistered again.
//! That session keeps it, and no other gets it.

use std::sync::{Mutex, PoisonError};

use ort_sys::{OrtAllocatorType, OrtMemType, OrtRunOptions};
use sinnet_base::Result;

use super::library::{Library, Owned, call, get};

/// The strategy by which an arena grows by what is asked for, instead of doubling.
const GROW_AS_REQUESTED: usize = 1;

/// Whether an error's message says that a run reached the limit.
pub(crate) fn is_over_memory_limit(message: &str) -> bool {
    message.contains("is smaller than requested bytes")
}

/// Calls `load` while an arena of at most `max_bytes` is registered.
pub(super) fn with_limit<T>(
    library: Library,
    max_bytes: usize,
    load: impl FnOnce() -> Result<T>,
) -> Result<T> {
    static IS_REGISTERED: Mutex<()> = Mutex::new(());
    let _only_one = IS_REGISTERED.lock().unwrap_or_else(PoisonError::into_inner);

    let kind = OrtAllocatorType::OrtArenaAllocator;
    let memory = get!(library, CreateCpuMemoryInfo(kind, OrtMemType::OrtMemTypeDefault))?;
    let memory = Owned::new(memory, library.api.ReleaseMemoryInfo);
    let keys = [c"max_mem".as_ptr(), c"arena_extend_strategy".as_ptr()];
    let values = [max_bytes, GROW_AS_REQUESTED];
    let settings = get!(library, CreateArenaCfgV2(keys.as_ptr(), values.as_ptr(), keys.len()))?;
    let settings = Owned::new(settings, library.api.ReleaseArenaCfg);

    let environment = library.environment;
    call!(library, CreateAndRegisterAllocator(environment, memory.pointer, settings.pointer))?;
    let loaded = load();
    call!(library, UnregisterAllocator(environment, memory.pointer))?;
    loaded
}

/// Makes the arena give its memory back after a run, so that two sessions can take turns with it.
pub(super) fn shrink_after_run(library: Library, options: &Owned<OrtRunOptions>) -> Result<()> {
    let key = c"memory.enable_memory_arena_shrinkage";
    call!(library, AddRunConfigEntry(options.pointer, key.as_ptr(), c"cpu:0".as_ptr()))
}
