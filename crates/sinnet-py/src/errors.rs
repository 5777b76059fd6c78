//! Errors on their way between Python and the engine.

use std::fmt;

use pyo3::exceptions::{PyIndexError, PyKeyError, PyMemoryError, PyValueError};
use pyo3::prelude::*;
use sinnet::{ErrorKind, ops};

use crate::bridge::bridge;
use crate::gate::step_out;

/// The result of code that calls both sides.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// An error of either side, which `?` turns into the other's.
pub enum Failure {
    /// An exception.
    Python(PyErr),
    /// An error of the engine.
    Engine(sinnet::Error),
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<sinnet::Error> for Failure {
    fn from(error: sinnet::Error) -> Self {
        Self::Engine(error)
    }
}

impl From<ops::Error> for Failure {
    fn from(error: ops::Error) -> Self {
        Self::Engine(error.into())
    }
}

/// A Python exception inside the engine, which comes out again as itself.
#[derive(Debug)]
struct Raised(PyErr);

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = step_out(|py| {
            let exception = self.0.clone_ref(py).into_value(py);
            bridge(py, "describe_exception")?.call1((exception,))?.extract::<String>()
        });
        f.write_str(&text.unwrap_or_else(|_| self.0.to_string()))
    }
}

impl std::error::Error for Raised {}

impl From<Failure> for sinnet::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Python(error) => Self::custom(Raised(error)),
            Failure::Engine(error) => error,
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Python(error) => error,
            Failure::Engine(error) => {
                original_exception(&error).unwrap_or_else(|| new_exception(&error))
            }
        }
    }
}

/// The exception that caused `error`, if one did, with a note that gives the layer's path.
fn original_exception(error: &sinnet::Error) -> Option<PyErr> {
    let ErrorKind::Custom(cause) = error.kind() else { return None };
    let Raised(exception) = cause.downcast_ref()?;
    Some(step_out(|py| {
        // An exception that refuses the note is still the one to raise.
        let _ = bridge(py, "note_path")
            .and_then(|note_path| note_path.call1((exception.value(py), error.layer_path())));
        exception.clone_ref(py)
    }))
}

/// An exception of the type that Thinc raises in the same case.
fn new_exception(error: &sinnet::Error) -> PyErr {
    /// What Thinc keeps in dicts, so that an unknown name is a `KeyError`.
    const KEYED: [&str; 5] = ["dim", "param", "ref", "attr", "label"];

    let message = error.to_string();
    match error.kind() {
        ErrorKind::Unknown { what, .. } if KEYED.contains(&what.as_str()) => {
            PyKeyError::new_err(message)
        }
        ErrorKind::Unset { what: "param" | "grad", .. } => PyKeyError::new_err(message),
        ErrorKind::Ops(ops::Error::Index(_)) => PyIndexError::new_err(message),
        ErrorKind::Ops(ops::Error::OutOfMemory { .. }) => PyMemoryError::new_err(message),
        ErrorKind::Io(io) => std::io::Error::new(io.kind(), message).into(),
        _ => PyValueError::new_err(message),
    }
}
