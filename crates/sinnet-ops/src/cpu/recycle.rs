//! Reuse of large `f32` buffers.
//!
//! The system allocator returns large blocks to the operating system, so each training step would
//! fault in and zero all its pages again. Instead, each thread keeps a few recently freed buffers.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

use crate::Result;
use crate::host::try_zeros;

const CACHE_LINE_BYTES: usize = 64;
/// The number of `f32` in a cache line.
pub(super) const CACHE_LINE_LEN: usize = CACHE_LINE_BYTES / size_of::<f32>();

/// Which buffers are worth keeping, and which of the kept ones may serve a request.
#[derive(Clone, Copy)]
struct Policy {
    /// Smaller buffers are left to the system allocator.
    min_len: usize,
    /// The most that a buffer's capacity may be, in percent of the length that was asked for.
    max_capacity_percent: usize,
}

/// A buffer may be held for long, so it must waste little.
const LASTING: Policy = Policy { min_len: 8 * 1024, max_capacity_percent: 150 };
/// The policy of [`with_short_lived_tensors`].
const SHORT_LIVED: Policy = Policy { min_len: 256, max_capacity_percent: 800 };

/// The most values that a thread keeps, in all its buffers together: 64 MiB.
const MAX_KEPT_LEN: usize = 16 * 1024 * 1024;
const MAX_KEPT_BUFFERS: usize = 64;
/// The largest workspace that a thread holds on to between two uses: 4 MiB.
const MAX_WORKSPACE_LEN: usize = 1024 * 1024;

thread_local! {
    static POLICY: Cell<Policy> = const { Cell::new(LASTING) };
    /// This thread's free buffers, oldest first.
    static KEPT: RefCell<VecDeque<Vec<f32>>> = const { RefCell::new(VecDeque::new()) };
    /// The memory behind [`with_workspace`], while it is not in use.
    static WORKSPACE: Cell<Option<Scratch>> = const { Cell::new(None) };
}

/// Runs `work`, whose tensors will soon be dropped. They may take freed buffers that are far larger
/// than they need, so batches of many sizes share the same few.
pub fn with_short_lived_tensors<R>(work: impl FnOnce() -> R) -> R {
    with_policy(SHORT_LIVED, work)
}

fn with_policy<R>(policy: Policy, work: impl FnOnce() -> R) -> R {
    /// Puts the earlier policy back, after a panic too.
    struct Restore(Policy);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLICY.set(self.0);
        }
    }
    let _restore = Restore(POLICY.replace(policy));
    work()
}

/// A buffer of `len` arbitrary values.
pub(crate) fn take(len: usize) -> Result<Vec<f32>> {
    let mut values = if len < POLICY.get().min_len {
        try_zeros(len)?
    } else if let Some(kept) = take_kept(len) {
        kept
    } else {
        try_zeros(with_slack(len))?
    };
    values.resize(len, 0.0);
    if cfg!(debug_assertions) {
        // Exposes any kernel that leaves part of its output unwritten.
        values.fill(f32::NAN);
    }
    Ok(values)
}

/// Rounds `len` up by at most an eighth. Batches vary in size, and this lets the next one fit too.
fn with_slack(len: usize) -> usize {
    let step = len.next_power_of_two() / 16;
    len.next_multiple_of(step)
}

/// Takes a kept buffer that holds `len` values. Of those that waste little it takes the newest, which
/// is the likeliest to be in cache. If there is none, it takes the smallest that the policy allows.
fn take_kept(len: usize) -> Option<Vec<f32>> {
    let fits = |policy: Policy, buffer: &Vec<f32>| {
        (len..=len.saturating_mul(policy.max_capacity_percent) / 100).contains(&buffer.capacity())
    };
    let policy = POLICY.get();
    let found = KEPT.try_with(|kept| {
        let mut kept = kept.borrow_mut();
        if let Some(index) = kept.iter().rposition(|buffer| fits(LASTING, buffer)) {
            return kept.remove(index);
        }
        let allowed = (0..kept.len()).filter(|&index| fits(policy, &kept[index]));
        let index = allowed.min_by_key(|&index| kept[index].capacity())?;
        kept.remove(index)
    });
    // While a thread exits, its list is already gone.
    found.unwrap_or(None)
}

/// Keeps a buffer for a later [`take`] on this thread, and frees the oldest if there are too many.
pub(crate) fn give_back(values: Vec<f32>) {
    if !(POLICY.get().min_len..=MAX_KEPT_LEN).contains(&values.capacity()) {
        return;
    }
    // While a thread exits, its list is already gone, and the buffer is simply freed.
    let _ = KEPT.try_with(|kept| {
        let mut kept = kept.borrow_mut();
        kept.push_back(values);
        while kept.len() > MAX_KEPT_BUFFERS || total_capacity(&kept) > MAX_KEPT_LEN {
            kept.pop_front();
        }
    });
}

fn total_capacity(buffers: &VecDeque<Vec<f32>>) -> usize {
    buffers.iter().map(Vec::capacity).sum()
}

/// A kernel's working memory: a slice that starts on a cache line, and is recycled when dropped.
pub(super) struct Scratch {
    values: Vec<f32>,
    /// The position in `values` of the first value that is on a cache line's boundary.
    start: usize,
    len: usize,
}

impl Scratch {
    /// `len` arbitrary values.
    pub(super) fn new(len: usize) -> Result<Self> {
        let values = take(len + CACHE_LINE_LEN)?;
        let address = values.as_ptr().addr();
        let padding_bytes = address.next_multiple_of(CACHE_LINE_BYTES) - address;
        Ok(Self { values, start: padding_bytes / size_of::<f32>(), len })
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

/// Calls `work` with buffers of these lengths, which hold arbitrary values and start on cache lines.
///
/// A thread gets the same memory at each call, so that it stays in that thread's cache.
pub(super) fn with_workspace<const N: usize, R>(
    lengths: [usize; N],
    work: impl FnOnce([&mut [f32]; N]) -> Result<R>,
) -> Result<R> {
    let padded = |len: usize| len.next_multiple_of(CACHE_LINE_LEN);
    let total_len = lengths.into_iter().map(padded).sum();
    let mut workspace = match WORKSPACE.take() {
        Some(workspace) if workspace.len >= total_len => workspace,
        _ => with_policy(LASTING, || Scratch::new(total_len))?,
    };

    let mut rest = &mut workspace[..];
    let buffers = lengths.map(|len| &mut split_front(&mut rest, padded(len))[..len]);
    let result = work(buffers);

    if workspace.len <= MAX_WORKSPACE_LEN {
        WORKSPACE.set(Some(workspace));
    }
    result
}

/// Removes the first `len` values from `rest` and returns them.
#[inline(always)]
pub(super) fn split_front<'a>(rest: &mut &'a mut [f32], len: usize) -> &'a mut [f32] {
    let (front, back) = std::mem::take(rest).split_at_mut(len);
    *rest = back;
    front
}

#[test]
fn only_short_lived_tensors_take_a_far_larger_buffer() {
    const LEN: usize = 2 * LASTING.min_len;
    KEPT.with_borrow_mut(VecDeque::clear);
    let large = take(4 * LEN).unwrap();
    let address = large.as_ptr();
    give_back(large);
    let lasting = take(LEN).unwrap();
    assert!(lasting.capacity() <= LEN + LEN / 2);

    let short_lived = with_short_lived_tensors(|| take(LEN)).unwrap();
    assert_eq!((short_lived.as_ptr(), short_lived.len()), (address, LEN));
    give_back(short_lived);
    let lasting_again = take(LEN).unwrap();
    assert_ne!(lasting_again.as_ptr(), address);
}
