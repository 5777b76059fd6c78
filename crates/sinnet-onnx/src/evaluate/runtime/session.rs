//! Loading a model into ONNX Runtime, and running it.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::ptr::null_mut;

use ort_sys::{
    GraphOptimizationLevel, OrtLoggingLevel, OrtRunOptions, OrtSession, OrtSessionOptions,
};
use sinnet_base::Result;

use super::library::{Library, Owned, c_string, call, get};
use super::{Device, Purpose, Runtime, arena};
use crate::evaluate::{OptimizationLevel, Staged, Value};
use crate::graph::Model;

/// The most threads that a session is given.
const MAX_THREADS: usize = 1024;
/// For a check, a model with more bytes of weights is passed as a file. Passing it as bytes takes two
/// more copies of them while it loads.
const MAX_BYTES_IN_MEMORY: usize = 128 << 20;

/// A model that ONNX Runtime has loaded.
pub(super) struct RuntimeSession {
    library: Library,
    session: Owned<OrtSession>,
    run_options: Owned<OrtRunOptions>,
    output_names: Vec<CString>,
    /// The session maps the files of a large model into memory, so they must last as long as it does.
    _files: Option<Staged>,
}

// SAFETY: a session may be run and freed on any thread.
unsafe impl Send for RuntimeSession {}

impl RuntimeSession {
    pub(super) fn new(runtime: Runtime, model: &Model) -> Result<Self> {
        let library = runtime.library;
        let options = session_options(runtime)?;
        let run_options = get!(library, CreateRunOptions())?;
        let run_options = Owned::new(run_options, library.api.ReleaseRunOptions);

        let weight_bytes = model.weight_bytes();
        let is_check = matches!(runtime.purpose, Purpose::Checking { .. });
        let staged = if is_check && weight_bytes > MAX_BYTES_IN_MEMORY {
            Staged::in_folder(model)?
        } else {
            Staged::new(model)?
        };
        let load = || load_staged(library, &staged, &options);
        let session = match runtime.purpose {
            Purpose::Checking { max_bytes: Some(max_bytes) } if runtime.device == Device::Cpu => {
                set_option(library, &options, c"session.use_env_allocators", c"1")?;
                arena::shrink_after_run(library, &run_options)?;
                // The arena counts the weights too, and the packed copies of them.
                arena::with_limit(library, max_bytes.saturating_add(2 * weight_bytes), load)?
            }
            _ => load()?,
        };

        let mut output_names = Vec::new();
        for output in &model.graph.outputs {
            output_names.push(c_string(output.name.as_str())?);
        }
        let files = match staged {
            Staged::Bytes(_) => None,
            Staged::File(..) => Some(staged),
        };
        Ok(Self { library, session, run_options, output_names, _files: files })
    }

    pub(super) fn run(&self, inputs: &[(String, Value)]) -> Result<Vec<Value>> {
        let library = self.library;
        let mut names = Vec::new();
        let mut values = Vec::new();
        for (name, value) in inputs {
            // An optional value that is not there is passed by leaving it out.
            if !matches!(value, Value::None) {
                names.push(c_string(name.as_str())?);
                values.push(library.create_value(value)?);
            }
        }

        let input_names = pointers_to(&names);
        let input_values: Vec<_> = values.iter().map(|value| value.pointer.cast_const()).collect();
        let output_names = pointers_to(&self.output_names);
        let mut outputs = vec![null_mut(); output_names.len()];
        call!(
            library,
            Run(
                self.session.pointer,
                self.run_options.pointer,
                input_names.as_ptr(),
                input_values.as_ptr(),
                input_names.len(),
                output_names.as_ptr(),
                output_names.len(),
                outputs.as_mut_ptr()
            )
        )?;

        // All get an owner first, so that none leaks if reading one fails.
        let outputs: Vec<_> = outputs.into_iter().map(|output| library.own_value(output)).collect();
        outputs.iter().map(|output| library.read_value(output)).collect()
    }
}

fn load_staged(
    library: Library,
    staged: &Staged,
    options: &Owned<OrtSessionOptions>,
) -> Result<Owned<OrtSession>> {
    let environment = library.environment;
    let session = match staged {
        Staged::Bytes(bytes) => {
            let data = bytes.as_ptr().cast();
            get!(library, CreateSessionFromArray(environment, data, bytes.len(), options.pointer))?
        }
        Staged::File(path, _) => {
            let path = c_path(path)?;
            get!(library, CreateSession(environment, path.as_ptr(), options.pointer))?
        }
    };
    Ok(Owned::new(session, library.api.ReleaseSession))
}

fn pointers_to(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).collect()
}

/// A path as the interface takes it, which on Windows is in UTF-16.
#[cfg(windows)]
fn c_path(path: &Path) -> Result<Vec<u16>> {
    use std::os::windows::ffi::OsStrExt;
    Ok(path.as_os_str().encode_wide().chain([0]).collect())
}

/// A path as the interface takes it.
#[cfg(not(windows))]
fn c_path(path: &Path) -> Result<CString> {
    c_string(path.as_os_str().as_encoded_bytes())
}

fn session_options(runtime: Runtime) -> Result<Owned<OrtSessionOptions>> {
    let Runtime { library, device, level, purpose } = runtime;
    let options = get!(library, CreateSessionOptions())?;
    let options = Owned::new(options, library.api.ReleaseSessionOptions);

    let level = match level {
        OptimizationLevel::Off => GraphOptimizationLevel::ORT_DISABLE_ALL,
        OptimizationLevel::Basic => GraphOptimizationLevel::ORT_ENABLE_BASIC,
        OptimizationLevel::Extended => GraphOptimizationLevel::ORT_ENABLE_EXTENDED,
        OptimizationLevel::Layout => GraphOptimizationLevel::ORT_ENABLE_LAYOUT,
        OptimizationLevel::All => GraphOptimizationLevel::ORT_ENABLE_ALL,
    };
    call!(library, SetSessionGraphOptimizationLevel(options.pointer, level))?;

    let log_level = OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL as i32;
    call!(library, SetSessionLogSeverityLevel(options.pointer, log_level))?;

    let threads = sinnet_ops::num_threads()?.min(MAX_THREADS) as i32;
    call!(library, SetIntraOpNumThreads(options.pointer, threads))?;

    // Two sessions take turns, and the threads of one would spin while the other works.
    if purpose == Purpose::Timing {
        // Within a run they spin, as they do by default.
        set_option(library, &options, c"session.force_spinning_stop", c"1")?;
    } else {
        set_option(library, &options, c"session.intra_op.allow_spinning", c"0")?;
    }
    if matches!(purpose, Purpose::Checking { .. }) {
        // A pattern is one block for all tensors of a run, on top of what the first run has taken.
        call!(library, DisableMemPattern(options.pointer))?;
    }

    if device == Device::Cuda {
        enable_cuda(library, &options)?;
    }
    Ok(options)
}

fn set_option(
    library: Library,
    options: &Owned<OrtSessionOptions>,
    key: &CStr,
    value: &CStr,
) -> Result<()> {
    call!(library, AddSessionConfigEntry(options.pointer, key.as_ptr(), value.as_ptr()))
}

fn enable_cuda(library: Library, options: &Owned<OrtSessionOptions>) -> Result<()> {
    let cuda = get!(library, CreateCUDAProviderOptions())?;
    let cuda = Owned::new(cuda, library.api.ReleaseCUDAProviderOptions);

    // TF32 rounds the factors of a matmul to ten bits. Releases before 1.18 cannot turn it off, and
    // fail here, which is no reason to give up the GPU.
    let keys = [c"use_tf32".as_ptr()];
    let values = [c"0".as_ptr()];
    let _ = call!(
        library,
        UpdateCUDAProviderOptions(cuda.pointer, keys.as_ptr(), values.as_ptr(), keys.len())
    );
    call!(library, SessionOptionsAppendExecutionProvider_CUDA_V2(options.pointer, cuda.pointer))
}
