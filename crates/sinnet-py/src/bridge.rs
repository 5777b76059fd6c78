//! The way to `sinnet._bridge`, the module that holds what the engine calls in Python.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// A function or class of `sinnet._bridge`, by its name.
pub(crate) fn bridge<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let module = MODULE.get_or_try_init(py, || py.import("sinnet._bridge").map(Bound::unbind))?;
    module.bind(py).getattr(name)
}
