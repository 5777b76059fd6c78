//! The Python interpreter inside a Rust program.

use std::collections::HashMap;
use std::ffi::CStr;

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
    Python::initialize();
    let started = Python::attach(|py| {
        let start = STARTED.get_or_try_init(py, || {
            let start = PyModule::from_code(py, START, c"start.py", c"sinnet_start")?;
            start.call_method1(
                "start",
                (HashMap::<_, _>::from_iter(SOURCES.iter().copied()), native_module(py)),
            )?;
            Ok::<_, PyErr>(start.unbind())
        });
        start.map_err(|error| sinnet::Error::invalid(format!("cannot start Python: {error}")))
    })?;
    in_python(|py| body(started.bind(py)))
}
