//! ONNX Runtime, through the C interface of a library that is loaded at run time.
//!
//! Every `unsafe` call here follows that interface's contract: each pointer is to a live object of
//! the same library or to a local that outlives the call, and each length is its buffer's.

mod values;

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use ort_sys::{
    GraphOptimizationLevel, OrtAllocator, OrtApi, OrtApiBase, OrtEnv, OrtLoggingLevel, OrtSession,
    OrtSessionOptions, OrtStatusPtr,
};
use sinnet_base::{Error, Result};

use super::{Evaluator, OptimizationLevel, Session, Staged, Value};
use crate::graph::{DataType, Graph, Model, Node, ValueInfo};

const API_VERSION: u32 = 17;

/// Calls a function of the interface, and turns its status into a `Result`.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: see the top of this module.
        $library.check(unsafe { ($library.api.$function)($($argument),*) })
    };
}

/// The same for a function whose last argument receives its result.
macro_rules! get {
    ($library:expr, $function:ident($($argument:expr),*), $empty:expr) => {{
        let mut result = $empty;
        call!($library, $function($($argument,)* &raw mut result)).map(|()| result)
    }};
}

use {call, get};

/// A loaded library. It is never unloaded, as its threads may outlive any session.
#[derive(Clone, Copy)]
struct Library {
    api: &'static OrtApi,
    version: &'static CStr,
    environment: *mut OrtEnv,
    allocator: *mut OrtAllocator,
}

// SAFETY: ONNX Runtime's environment and default allocator may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

/// An object of the library, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "system" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner, and the function accepts null.
        unsafe { (self.1)(self.0) }
    }
}

struct Loaded {
    library: Library,
    session: Owned<OrtSession>,
    output_names: Vec<CString>,
    /// The session maps the files of a large model.
    _files: Option<Staged>,
}

// SAFETY: a session may be run and freed on any thread.
unsafe impl Send for Loaded {}

pub(super) fn evaluator(path: &Path, level: OptimizationLevel) -> Result<Evaluator> {
    let library = Library::open(&resolve(path)?)?;
    // A build for CUDA also loads on a machine with no GPU, so only running a model tells.
    let uses_cuda = library.load(&smallest_model(), level, true).is_ok();
    let (version, device) =
        (library.version.to_string_lossy(), if uses_cuda { "CUDA" } else { "the CPU" });
    let optimizations = format!("{level:?}").to_lowercase();
    let name = format!("ONNX Runtime {version} on {device}, optimizations {optimizations}");
    Ok(Evaluator::custom(&name, move |model| library.load(model, level, uses_cuda)))
}

/// What to hand the system's loader. Only a path in a call's own arguments may depend on the working folder.
fn resolve(path: &Path) -> Result<PathBuf> {
    let is_bare_name = path.file_name() == Some(path.as_os_str());
    if is_bare_name && cfg!(target_os = "linux") {
        // The system searches its own folders for it. Other systems would try the working folder too.
        return Ok(path.into());
    }
    let is_from_environment = std::env::var_os("ORT_DYLIB_PATH").is_some_and(|named| named == path);
    if is_bare_name || (path.is_relative() && is_from_environment) {
        return Err(Error::invalid("expected the absolute path of ONNX Runtime's library"));
    }
    Ok(std::path::absolute(path)?)
}

fn smallest_model() -> Model {
    let [inputs, outputs] = ["x", "y"].map(|name| vec![ValueInfo::tensor(name, DataType::F32, [])]);
    Model::new(
        Graph {
            inputs,
            outputs,
            nodes: vec![Node::new("Relu", ["x"], ["y"])],
            ..Graph::new("probe")
        },
        13,
    )
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid("a name or a string has a NUL in it"))
}

impl Library {
    fn open(path: &Path) -> Result<Self> {
        static OPEN: Mutex<Vec<(PathBuf, Library)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, library)) = open.iter().find(|known| known.0 == path) {
            return Ok(*library);
        }
        let unusable = |error: libloading::Error| {
            let cause =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::invalid(format!("cannot load it as ONNX Runtime's library: {cause}"))
        };
        // SAFETY: the user named this as ONNX Runtime, whose entry point has this signature and
        // returns a table that lasts as long as the library, which is never unloaded.
        let (api, version) = unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path).map_err(unusable)?));
            let base = &*library
                .get::<unsafe extern "system" fn() -> *const OrtApiBase>(c"OrtGetApiBase")
                .map_err(unusable)?();
            ((base.GetApi)(API_VERSION).as_ref(), CStr::from_ptr((base.GetVersionString)()))
        };
        let api = api.ok_or_else(|| {
            Error::mismatch(
                format!("ONNX Runtime 1.{API_VERSION} or later"),
                version.to_string_lossy(),
            )
        })?;
        let mut library = Self { api, version, environment: null_mut(), allocator: null_mut() };
        library.environment = get!(
            library,
            CreateEnv(OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL, c"sinnet".as_ptr()),
            null_mut()
        )?;
        call!(library, DisableTelemetryEvents(library.environment))?;
        library.allocator = get!(library, GetAllocatorWithDefaultOptions(), null_mut())?;
        open.push((path.into(), library));
        Ok(library)
    }

    fn check(self, status: OrtStatusPtr) -> Result<()> {
        if status.0.is_null() {
            return Ok(());
        }
        let status = Owned(status.0, self.api.ReleaseStatus);
        // SAFETY: the message is a C string that lives as long as its status.
        let message = unsafe { CStr::from_ptr((self.api.GetErrorMessage)(status.0)) };
        Err(Error::invalid(
            message.to_string_lossy().split_whitespace().collect::<Vec<_>>().join(" "),
        ))
    }

    fn options(
        self,
        level: OptimizationLevel,
        uses_cuda: bool,
    ) -> Result<Owned<OrtSessionOptions>> {
        let options =
            Owned(get!(self, CreateSessionOptions(), null_mut())?, self.api.ReleaseSessionOptions);
        let level = match level {
            OptimizationLevel::Off => GraphOptimizationLevel::ORT_DISABLE_ALL,
            OptimizationLevel::Basic => GraphOptimizationLevel::ORT_ENABLE_BASIC,
            OptimizationLevel::Extended => GraphOptimizationLevel::ORT_ENABLE_EXTENDED,
            OptimizationLevel::Layout => GraphOptimizationLevel::ORT_ENABLE_LAYOUT,
            OptimizationLevel::All => GraphOptimizationLevel::ORT_ENABLE_ALL,
        };
        let threads = sinnet_ops::num_threads()?.min(1024) as i32;
        call!(self, SetSessionGraphOptimizationLevel(options.0, level))?;
        call!(
            self,
            SetSessionLogSeverityLevel(options.0, OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL as i32)
        )?;
        call!(self, SetIntraOpNumThreads(options.0, threads))?;
        // Two sessions take turns, and the threads of one would spin while the other works.
        call!(
            self,
            AddSessionConfigEntry(
                options.0,
                c"session.intra_op.allow_spinning".as_ptr(),
                c"0".as_ptr()
            )
        )?;
        if uses_cuda {
            let cuda = Owned(
                get!(self, CreateCUDAProviderOptions(), null_mut())?,
                self.api.ReleaseCUDAProviderOptions,
            );
            // TF32 rounds products to ten bits. Releases before 1.18 cannot turn it off, and say so.
            let _ = call!(
                self,
                UpdateCUDAProviderOptions(cuda.0, &c"use_tf32".as_ptr(), &c"0".as_ptr(), 1)
            );
            call!(self, SessionOptionsAppendExecutionProvider_CUDA_V2(options.0, cuda.0))?;
        }
        Ok(options)
    }

    fn load(self, model: &Model, level: OptimizationLevel, uses_cuda: bool) -> Result<Session> {
        let (options, staged) = (self.options(level, uses_cuda)?, Staged::new(model)?);
        let session = match &staged {
            Staged::Bytes(bytes) => get!(
                self,
                CreateSessionFromArray(
                    self.environment,
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    options.0
                ),
                null_mut()
            ),
            Staged::File(path, _) => {
                #[cfg(windows)]
                let path: Vec<u16> = std::os::windows::ffi::OsStrExt::encode_wide(path.as_os_str())
                    .chain([0])
                    .collect();
                #[cfg(not(windows))]
                let path = c_string(path.as_os_str().as_encoded_bytes())?;
                get!(self, CreateSession(self.environment, path.as_ptr(), options.0), null_mut())
            }
        };
        let loaded = Loaded {
            library: self,
            session: Owned(session?, self.api.ReleaseSession),
            output_names: model
                .graph
                .outputs
                .iter()
                .map(|output| c_string(&output.name[..]))
                .collect::<Result<_>>()?,
            _files: matches!(staged, Staged::File(..)).then_some(staged),
        };
        Ok(Box::new(move |inputs| loaded.run(inputs)))
    }
}

impl Loaded {
    fn run(&self, inputs: &[(String, Value)]) -> Result<Vec<Value>> {
        let library = self.library;
        let given = || inputs.iter().filter(|input| !matches!(input.1, Value::None));
        let names: Vec<_> = given().map(|input| c_string(&input.0[..])).collect::<Result<_>>()?;
        let values: Vec<_> = given().map(|input| library.send(&input.1)).collect::<Result<_>>()?;
        let [names, wanted] = [&names, &self.output_names]
            .map(|names| names.iter().map(|name| name.as_ptr()).collect::<Vec<_>>());
        let pointers: Vec<_> = values.iter().map(|value| value.0.cast_const()).collect();
        let mut outputs = vec![null_mut(); wanted.len()];
        call!(
            library,
            Run(
                self.session.0,
                null(),
                names.as_ptr(),
                pointers.as_ptr(),
                names.len(),
                wanted.as_ptr(),
                wanted.len(),
                outputs.as_mut_ptr()
            )
        )?;
        let outputs: Vec<_> =
            outputs.into_iter().map(|output| Owned(output, library.api.ReleaseValue)).collect();
        outputs.iter().map(|output| library.receive(output)).collect()
    }
}
