//! Named ranges on the timeline of NVIDIA's profilers.

use std::ffi::{CString, c_char, c_int};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::libraries::search_folders;

/// The library's names in CUDA 13 and 12.
const FILES: [&str; 2] = ["libnvtx3interop.so.1", "libnvToolsExt.so.1"];

/// The library's functions, if it is installed.
static NVTX: LazyLock<Option<Nvtx>> = LazyLock::new(Nvtx::find);

struct Nvtx {
    push: unsafe extern "C" fn(*const c_char) -> c_int,
    pop: unsafe extern "C" fn() -> c_int,
}

impl Nvtx {
    fn find() -> Option<Self> {
        // Only Linux has these files, and other systems would look for them in the working folder.
        if !cfg!(target_os = "linux") {
            return None;
        }
        // The empty folder leaves the search to the system.
        let folders = [vec![PathBuf::new()], search_folders()].concat();
        for folder in folders {
            for file in FILES {
                if let Ok(nvtx) = Self::open(&folder.join(file)) {
                    return Some(nvtx);
                }
            }
        }
        None
    }

    fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: NVTX has no preconditions for loading, and declares both functions with these
        // types. The library is never closed, so they stay valid.
        unsafe {
            let library = ManuallyDrop::new(libloading::Library::new(path)?);
            Ok(Self { push: *library.get(b"nvtxRangePushA")?, pop: *library.get(b"nvtxRangePop")? })
        }
    }
}

/// A range that lasts until this is dropped. Ranges nest within one thread, so it is not `Send`.
pub struct Range(PhantomData<*const ()>);

impl Range {
    /// Begins a range, or returns `None` if there is no NVTX library.
    pub fn begin(label: &str) -> Option<Self> {
        let nvtx = NVTX.as_ref()?;
        let label = CString::new(label.replace('\0', " ")).unwrap_or_default();
        // SAFETY: the label ends in NUL and outlives the call.
        unsafe { (nvtx.push)(label.as_ptr()) };
        Some(Self(PhantomData))
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        if let Some(nvtx) = NVTX.as_ref() {
            // SAFETY: it takes nothing, and ends the range that this thread began last.
            unsafe { (nvtx.pop)() };
        }
    }
}
