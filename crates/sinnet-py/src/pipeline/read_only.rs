//! The errors for what spaCy's objects can do and Sinnet's cannot.

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::python_part;

const ADVICE: &str = "For all that spaCy can do, convert a document with doc.to_spacy(vocab)";

pub(super) fn no_attribute(class: &str, name: &str) -> PyErr {
    PyAttributeError::new_err(format!("Sinnet's {class} has no attribute '{name}'. {ADVICE}"))
}

pub(super) fn cannot_set(class: &str, name: &str) -> PyErr {
    PyAttributeError::new_err(format!("cannot set '{name}' on Sinnet's {class}. {ADVICE}"))
}

/// A copy of `dict` that refuses changes, which would not reach the object that it describes.
pub(super) fn frozen(dict: Bound<'_, PyDict>) -> PyResult<Bound<'_, PyAny>> {
    python_part(dict.py(), "FrozenDict")?.call1((dict,))
}
