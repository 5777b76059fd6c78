//! Hints to the CPU and the operating system, which shorten the wait for scattered rows of a large table.
#![allow(unsafe_code)]

use crate::cpu::recycle::CACHE_LINE_LEN;
use crate::{Device, Error, Result};

/// The usual size of Linux's transparent huge pages.
pub(super) const HUGE_PAGE_BYTES: usize = 2 * 1024 * 1024;

/// `len` zeros, on huge pages if the system has them. On small ones, finding a row's page takes about
/// as long as fetching the row.
pub(super) fn zeros_on_huge_pages(len: usize) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| Error::OutOfMemory {
        device: Device::Cpu,
        bytes: len.saturating_mul(size_of::<f32>()),
    })?;
    // The size of a page is chosen when it is first written.
    advise_huge_pages(&mut values);
    values.resize(len, 0.0);
    Ok(values)
}

#[cfg(target_os = "linux")]
fn advise_huge_pages(values: &mut Vec<f32>) {
    let start = values.as_mut_ptr().cast::<u8>();
    let skipped_bytes = start.addr().next_multiple_of(HUGE_PAGE_BYTES) - start.addr();
    let usable_bytes = (values.capacity() * size_of::<f32>()).saturating_sub(skipped_bytes);
    let advised_bytes = usable_bytes - usable_bytes % HUGE_PAGE_BYTES;
    if advised_bytes > 0 {
        // SAFETY: the range lies within the vector's allocation, and this advice changes no content.
        // If the system refuses it, the pages just stay small.
        unsafe {
            libc::madvise(start.add(skipped_bytes).cast(), advised_bytes, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: &mut Vec<f32>) {}

/// Asks the CPU to fetch `values` into its cache, and does not wait for them.
#[inline(always)]
pub(super) fn prefetch(values: &[f32]) {
    for line in values.chunks(CACHE_LINE_LEN) {
        prefetch_line(&line[0]);
    }
    // Values that start within a line reach into one more.
    if let Some(last) = values.last() {
        prefetch_line(last);
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_line(value: &f32) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 CPU has this instruction, and it neither changes memory nor faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) }
}

/// Stable Rust has no prefetch for other CPUs.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn prefetch_line(_: &f32) {}
