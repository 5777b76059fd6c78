//! What `Doc` and `Span` share as sequences of tokens, and handing tokens and spans to Python.

use std::ops::Range;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList, PySlice};
use sinnet_text::{Span, Token};

use super::doc::PyDoc;
use super::span::PySpan;
use super::token::PyToken;

/// `tokens[key]`: a token for an index, and a span for a slice.
pub(super) fn get_item<'py>(
    doc: &Bound<'py, PyDoc>,
    tokens: Span<'_>,
    key: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = doc.py();
    let length = tokens.len().cast_signed();
    if let Ok(slice) = key.cast::<PySlice>() {
        let indices = slice.indices(length)?;
        if indices.step != 1 {
            return Err(PyValueError::new_err("a span has no step: slice a list of the tokens"));
        }
        let start = tokens.start() + indices.start.cast_unsigned();
        let span = tokens.doc().span(start..start + indices.slicelength);
        return PySpan::of(doc, span).into_bound_py_any(py);
    }
    let index: isize = key.extract()?;
    let offset = if index < 0 { index + length } else { index };
    if !(0..length).contains(&offset) {
        return Err(PyIndexError::new_err(format!("no token {index} among {length}")));
    }
    let token = tokens.doc().token(tokens.start() + offset.cast_unsigned());
    PyToken::of(doc, token).into_bound_py_any(py)
}

/// An iterator over consecutive tokens.
#[pyclass(module = "sinnet._native")]
pub(super) struct TokenIterator {
    doc: Py<PyDoc>,
    indices: Range<usize>,
}

impl TokenIterator {
    pub(super) fn of(doc: &Bound<'_, PyDoc>, span: Span<'_>) -> Self {
        Self { doc: doc.clone().unbind(), indices: span.start()..span.end() }
    }
}

#[pymethods]
impl TokenIterator {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> Option<PyToken> {
        let token = self.doc.get().0.token(self.indices.next()?);
        Some(PyToken::of(self.doc.bind(py), token))
    }
}

/// Tokens of `doc`, as Python's objects.
pub(super) fn tokens<'a>(
    doc: &Bound<'_, PyDoc>,
    tokens: impl IntoIterator<Item = Token<'a>>,
) -> Vec<PyToken> {
    tokens.into_iter().map(|token| PyToken::of(doc, token)).collect()
}

/// Spans of `doc`, as Python's objects.
pub(super) fn spans<'a>(
    doc: &Bound<'_, PyDoc>,
    spans: impl IntoIterator<Item = Span<'a>>,
) -> Vec<PySpan> {
    spans.into_iter().map(|span| PySpan::of(doc, span)).collect()
}

/// Items that Python gets as an iterator. spaCy has generators there, so programs call `next` on them.
pub(super) struct Iterated<T>(pub(super) Vec<T>);

impl<'py, T: IntoPyObject<'py>> IntoPyObject<'py> for Iterated<T> {
    type Target = PyIterator;
    type Output = Bound<'py, PyIterator>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyList::new(py, self.0)?.try_iter()
    }
}
