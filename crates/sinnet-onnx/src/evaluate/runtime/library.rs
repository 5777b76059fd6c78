//! Loading ONNX Runtime's library, and calling its functions.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use ort_sys::{OrtAllocator, OrtApi, OrtApiBase, OrtEnv, OrtLoggingLevel, OrtStatusPtr};
use sinnet_base::{Error, Result};

/// The version of the C interface, which is the minor version of the oldest release that has it.
const API_VERSION: u32 = 17;

/// Calls a function of the interface, and turns its status into a `Result`.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: see the top of the module `runtime`.
        $library.check(unsafe { ($library.api.$function)($($argument),*) })
    };
}

/// Like [`call`], for a function that writes its result through one more pointer, which this adds.
///
/// The result starts as `$initial`, or as a null pointer if that is left out.
macro_rules! get {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        get!($library, $function($($argument),*), std::ptr::null_mut())
    };
    ($library:expr, $function:ident($($argument:expr),*), $initial:expr) => {{
        let mut result = $initial;
        call!($library, $function($($argument,)* &raw mut result)).map(|()| result)
    }};
}

pub(super) use {call, get};

/// A loaded library. It is never unloaded, as its threads may outlive any session.
#[derive(Clone, Copy)]
pub(in crate::evaluate) struct Library {
    /// The table of its functions.
    pub(super) api: &'static OrtApi,
    pub(super) version: &'static CStr,
    pub(super) environment: *mut OrtEnv,
    pub(super) allocator: *mut OrtAllocator,
}

// SAFETY: ONNX Runtime's environment and default allocator may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

/// An object of the library, which is freed when this is dropped.
pub(super) struct Owned<T> {
    pub(super) pointer: *mut T,
    release: unsafe extern "system" fn(*mut T),
}

impl<T> Owned<T> {
    pub(super) fn new(pointer: *mut T, release: unsafe extern "system" fn(*mut T)) -> Self {
        Self { pointer, release }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner, and the function accepts null.
        unsafe { (self.release)(self.pointer) }
    }
}

impl Library {
    /// Loads the library at `path`, unless this process has done so already.
    pub(super) fn open(path: &Path) -> Result<Self> {
        static OPENED: Mutex<Vec<(PathBuf, Library)>> = Mutex::new(Vec::new());
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, library)) = opened.iter().find(|(known_path, _)| known_path == path) {
            return Ok(*library);
        }
        let library = Self::initialize(load_entry_table(path)?)?;
        opened.push((path.into(), library));
        Ok(library)
    }

    fn initialize(entry_table: &'static OrtApiBase) -> Result<Self> {
        // SAFETY: this returns a C string that lasts as long as the library.
        let version = unsafe { CStr::from_ptr((entry_table.GetVersionString)()) };
        // SAFETY: this returns a table that lasts as long as the library, or null if that is too old.
        let api = unsafe { (entry_table.GetApi)(API_VERSION).as_ref() };
        let Some(api) = api else {
            let expected = format!("ONNX Runtime 1.{API_VERSION} or later");
            return Err(Error::mismatch(expected, version.to_string_lossy()));
        };

        let mut library = Self { api, version, environment: null_mut(), allocator: null_mut() };
        let log_level = OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL;
        library.environment = get!(library, CreateEnv(log_level, c"sinnet".as_ptr()))?;
        call!(library, DisableTelemetryEvents(library.environment))?;
        library.allocator = get!(library, GetAllocatorWithDefaultOptions())?;
        Ok(library)
    }

    /// Turns a function's status into a `Result`, with its message on one line.
    pub(super) fn check(self, OrtStatusPtr(status): OrtStatusPtr) -> Result<()> {
        if status.is_null() {
            return Ok(());
        }
        let status = Owned::new(status, self.api.ReleaseStatus);
        // SAFETY: the message is a C string that lives as long as its status.
        let message = unsafe { CStr::from_ptr((self.api.GetErrorMessage)(status.pointer)) };
        let message = message.to_string_lossy();
        let words: Vec<&str> = message.split_whitespace().collect();
        Err(Error::invalid(words.join(" ")))
    }
}

/// Loads the library for good, and returns the table from which all its functions are found.
fn load_entry_table(path: &Path) -> Result<&'static OrtApiBase> {
    type GetApiBase = unsafe extern "system" fn() -> *const OrtApiBase;

    // SAFETY: the user named this as ONNX Runtime, whose entry point has this signature and returns
    // a table that lasts as long as the library, which is never unloaded.
    unsafe {
        let library = libloading::Library::new(path).map_err(cannot_load)?;
        let library = Box::leak(Box::new(library));
        let get_api_base = library.get::<GetApiBase>(c"OrtGetApiBase").map_err(cannot_load)?;
        Ok(&*get_api_base())
    }
}

fn cannot_load(error: libloading::Error) -> Error {
    // The source has the system's own explanation.
    let cause = std::error::Error::source(&error).unwrap_or(&error);
    Error::invalid(format!("cannot load it as ONNX Runtime's library: {cause}"))
}

pub(super) fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid("a name or a string has a NUL in it"))
}
