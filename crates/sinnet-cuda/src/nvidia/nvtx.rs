//! Named ranges on the timeline of NVIDIA's profilers.

use std::ffi::{CString, c_char, c_int};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::libraries::search_folders;

type Push = unsafe extern "C" fn(*const c_char) -> c_int;
type Pop = unsafe extern "C" fn() -> c_int;

/// The library's names in CUDA 13 and 12.
const FILES: [&str; 2] = ["libnvtx3interop.so.1", "libnvToolsExt.so.1"];

static FUNCTIONS: LazyLock<Option<(Push, Pop)>> = LazyLock::new(|| {
    // The empty folder leaves the search to the system.
    let folders = [vec![PathBuf::new()], search_folders()].concat();
    folders.iter().flat_map(|folder| FILES.map(|file| folder.join(file))).find_map(|path| {
        // SAFETY: NVTX has no preconditions for loading, and declares both functions with these
        // types. The library is never closed, so they stay valid.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(&path).ok()?);
            Some((*library.get(b"nvtxRangePushA").ok()?, *library.get(b"nvtxRangePop").ok()?))
        }
    })
});

/// A range that lasts until this is dropped. Ranges nest within one thread.
pub struct Range(PhantomData<*const ()>);

impl Range {
    /// Begins a range, or returns `None` if there is no NVTX library.
    pub fn begin(label: &str) -> Option<Self> {
        let ((push, _), label) = ((*FUNCTIONS)?, CString::new(label.replace('\0', " ")).ok()?);
        // SAFETY: the label ends in NUL and outlives the call.
        unsafe { push(label.as_ptr()) };
        Some(Self(PhantomData))
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        if let Some((_, pop)) = *FUNCTIONS {
            // SAFETY: it takes nothing, and ends the range that this thread began last.
            unsafe { pop() };
        }
    }
}
