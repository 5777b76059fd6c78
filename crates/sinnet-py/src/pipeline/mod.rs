//! `sinnet.Pipeline`, and the documents that it gives. `python/sinnet/_pipeline.pyi` describes them.
//!
//! They are native classes, so that a program's first document needs next to no Python modules.

mod attributes;
pub(crate) mod doc;
mod json;
pub(crate) mod morph;
pub(crate) mod nlp;
mod read_only;
mod sequences;
pub(crate) mod span;
mod stream;
pub(crate) mod token;
mod vectors;

pub(crate) use attributes::add_token_attributes;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

/// A function or class of `sinnet._pipeline_parts`, which holds what is simpler in Python.
fn python_part<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("sinnet._pipeline_parts")?.getattr(name)
}

/// An error that says what was expected in place of `found`.
fn wrong_type(expected: &str, found: &Bound<'_, PyAny>) -> PyErr {
    match found.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("{expected}, not {name}")),
        Err(error) => error,
    }
}
