//! Reuse of large `f32` buffers.
//!
//! The system allocator hands large blocks back to the kernel, so each training step would fault
//! in and zero all its pages again. Each thread keeps a few recent ones instead.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

use crate::Result;
use crate::host::try_zeros;

/// Smaller buffers are left to the system allocator.
const MIN_LEN: usize = 8 * 1024;
/// The most values that a thread keeps: 64 MiB.
const MAX_KEPT_LEN: usize = 16 * 1024 * 1024;
const MAX_KEPT_BUFFERS: usize = 64;

thread_local! {
    /// Oldest first.
    static KEPT: RefCell<VecDeque<Vec<f32>>> = const { RefCell::new(VecDeque::new()) };
}

/// `len` arbitrary values.
pub(crate) fn take(len: usize) -> Result<Vec<f32>> {
    let mut values = match len {
        ..MIN_LEN => try_zeros(len)?,
        // Batches vary in size, and some slack lets the next one fit.
        _ => take_kept(len)
            .map_or_else(|| try_zeros(len.next_multiple_of(len.next_power_of_two() / 16)), Ok)?,
    };
    values.resize(len, 0.0);
    if cfg!(debug_assertions) {
        // Exposes any kernel that leaves part of its output unwritten.
        values.fill(f32::NAN);
    }
    Ok(values)
}

/// The newest buffer that fits, which is the likeliest to be in cache.
fn take_kept(len: usize) -> Option<Vec<f32>> {
    let fits = |buffer: &Vec<f32>| (len..=len + len / 2).contains(&buffer.capacity());
    let found = KEPT.try_with(|kept| {
        let mut kept = kept.borrow_mut();
        kept.iter().rposition(fits).and_then(|index| kept.remove(index))
    });
    found.ok().flatten()
}

pub(crate) fn give_back(values: Vec<f32>) {
    if !(MIN_LEN..=MAX_KEPT_LEN).contains(&values.capacity()) {
        return;
    }
    // While a thread exits its list is gone, and the buffer is simply freed.
    let _ = KEPT.try_with(|kept| {
        let mut kept = kept.borrow_mut();
        kept.push_back(values);
        while kept.len() > MAX_KEPT_BUFFERS
            || kept.iter().map(Vec::capacity).sum::<usize>() > MAX_KEPT_LEN
        {
            kept.pop_front();
        }
    });
}

/// A kernel's working memory: arbitrary values that start on a cache line.
pub(super) struct Scratch {
    values: Vec<f32>,
    start: usize,
    len: usize,
}

impl Scratch {
    pub(super) fn new(len: usize) -> Result<Self> {
        const LINE_BYTES: usize = 64;
        let values = take(len + LINE_BYTES / size_of::<f32>())?;
        let start = values.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<f32>();
        Ok(Self { values, start, len })
    }
}

impl Deref for Scratch {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values[self.start..][..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        give_back(std::mem::take(&mut self.values));
    }
}

/// Lends `work` buffers of these lengths, with arbitrary values. They are the same memory at each call
/// on a thread, so they stay in its cache.
pub(super) fn with_workspace<const N: usize, R>(
    lengths: [usize; N],
    work: impl FnOnce([&mut [f32]; N]) -> Result<R>,
) -> Result<R> {
    /// A larger one goes back to the common store after each use: 4 MiB.
    const MOST_KEPT: usize = 1 << 20;
    thread_local!(static WORKSPACE: Cell<Option<Scratch>> = const { Cell::new(None) });
    // Each buffer starts on a cache line.
    let lengths = lengths.map(|len| len.next_multiple_of(16));
    let total = lengths.iter().sum();
    let mut space = WORKSPACE
        .take()
        .filter(|space| space.len >= total)
        .map_or_else(|| Scratch::new(total), Ok)?;
    let mut rest = &mut space[..];
    let result = work(lengths.map(|len| rest.split_off_mut(..len).unwrap_or_default()));
    WORKSPACE.set(Some(space).filter(|space| space.len <= MOST_KEPT));
    result
}
