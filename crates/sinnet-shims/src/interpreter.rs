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
use sinnet_python_sources::SOURCES;

/// The source of `start.py`, the module that prepares the interpreter.
const START_SOURCE: &CStr = c_str!(include_str!("start.py"));

/// Runs `body` in Python, and passes it the module `start.py`. The first call starts the interpreter
/// and makes the package `sinnet` importable.
pub(crate) fn with_package<R>(
    body: impl for<'py> FnOnce(&Bound<'py, PyModule>) -> Result<R>,
) -> sinnet::Result<R> {
    static START_MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    refuse_python_in_working_folder()?;
    Python::initialize();
    in_python(|py| {
        let module = START_MODULE
            .get_or_try_init(py, || start(py))
            .map_err(|error| sinnet::Error::invalid(format!("cannot start Python: {error}")))?;
        body(module.bind(py))
    })
}

/// Runs `start.py`, which finds the user's packages and makes `sinnet` importable.
fn start(py: Python<'_>) -> PyResult<Py<PyModule>> {
    let module = PyModule::from_code(py, START_SOURCE, c"start.py", c"sinnet_start")?;
    let sources: HashMap<_, _> = SOURCES.iter().copied().collect();
    module.call_method1("start", (sources, native_module(py)))?;
    Ok(module.unbind())
}

/// Fails if the first `python3` on `PATH` has a relative path.
///
/// An embedded interpreter loads its standard library from beside that program, so files in the
/// working folder would run as if they were part of Python.
fn refuse_python_in_working_folder() -> sinnet::Result<()> {
    static PYTHON: LazyLock<Option<PathBuf>> = LazyLock::new(first_python_on_path);
    match &*PYTHON {
        Some(python) if python.is_relative() => Err(sinnet::Error::invalid(format!(
            "cannot start Python: PATH leads to {}, which depends on the working folder. Make that entry absolute",
            python.display()
        ))),
        _ => Ok(()),
    }
}

fn first_python_on_path() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|folder| folder.join("python3")).find(|python| python.is_file())
}
