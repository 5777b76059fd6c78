//! The Python interpreter inside a Rust program.

use std::collections::HashMap;
use std::env;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use pyo3::ffi::c_str;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use sinnet_py::embedding::{Result, in_python, native_module};

/// The Python package's files, by their paths.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
const START: &CStr = c_str!(include_str!("start.py"));

/// Runs `body` with the module `start.py`, once `sinnet` can be imported.
pub(crate) fn with_package<R>(
    body: impl for<'py> FnOnce(&Bound<'py, PyModule>) -> Result<R>,
) -> sinnet::Result<R> {
    static STARTED: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    static RELATIVE_PYTHON: LazyLock<Option<PathBuf>> = LazyLock::new(python_in_working_folder);
    if let Some(python) = &*RELATIVE_PYTHON {
        return Err(sinnet::Error::invalid(format!(
            "cannot start Python: PATH leads to {}, which depends on the working folder. Make that entry absolute",
            python.display()
        )));
    }
    Python::initialize();
    in_python(|py| {
        let started = STARTED.get_or_try_init(py, || start(py));
        let started = started
            .map_err(|error| sinnet::Error::invalid(format!("cannot start Python: {error}")))?;
        body(started.bind(py))
    })
}

fn start(py: Python<'_>) -> PyResult<Py<PyModule>> {
    let module = PyModule::from_code(py, START, c"start.py", c"sinnet_start")?;
    let sources: HashMap<_, _> = SOURCES.iter().copied().collect();
    module.call_method1("start", (sources, native_module(py)))?;
    Ok(module.unbind())
}

/// The first `python3` on `PATH`, if a relative entry leads to it. An embedded interpreter loads its
/// standard library from beside that file.
fn python_in_working_folder() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let mut candidates = env::split_paths(&path).map(|folder| folder.join("python3"));
    candidates.find(|python| python.is_file()).filter(|python| python.is_relative())
}
