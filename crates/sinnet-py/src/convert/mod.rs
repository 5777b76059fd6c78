//! Python's data as the engine's, and back.

pub(crate) mod arrays;
pub(crate) mod attrs;
pub(crate) mod index;
pub(crate) mod memory;
pub(crate) mod values;

/// Lists, tuples and maps that nest deeper are not looked into.
pub(crate) const MAX_DEPTH: usize = 64;
