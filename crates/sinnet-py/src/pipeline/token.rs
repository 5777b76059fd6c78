//! `sinnet.Token`. `attributes.rs` adds its strings, ids and flags.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::PyTuple;
use sinnet_text::Token;

use super::doc::PyDoc;
use super::morph::PyMorph;
use super::read_only::{cannot_set, no_attribute};
use super::sequences::{Iterated, tokens};
use super::span::PySpan;
use super::vectors;
use crate::errors::Result;

/// A word, a punctuation mark or a run of whitespace in a `Doc`, with spaCy's names for reading it.
#[pyclass(frozen, name = "Token", module = "sinnet")]
pub(crate) struct PyToken {
    /// The document that it is in.
    #[pyo3(get)]
    doc: Py<PyDoc>,
    /// Its index in the document.
    #[pyo3(get)]
    i: usize,
}

impl PyToken {
    /// `token` must be one of `doc`.
    pub(super) fn of(doc: &Bound<'_, PyDoc>, token: Token<'_>) -> Self {
        Self { doc: doc.clone().unbind(), i: token.i() }
    }

    pub(super) fn view(&self) -> Token<'_> {
        self.doc.get().0.token(self.i)
    }
}

#[pymethods]
impl PyToken {
    #[getter]
    fn text(&self) -> &str {
        self.view().text()
    }

    #[getter]
    fn text_with_ws(&self) -> &str {
        self.view().as_span().text_with_ws()
    }

    #[getter]
    fn whitespace_(&self) -> &str {
        self.view().whitespace()
    }

    #[getter]
    fn idx(&self) -> usize {
        self.view().idx()
    }

    #[getter]
    fn lang_(&self) -> &str {
        self.doc.get().lang_()
    }

    #[getter]
    fn lang(&self) -> u64 {
        self.doc.get().lang()
    }

    #[getter]
    fn morph(&self) -> PyMorph {
        PyMorph::of(self.view())
    }

    /// Whether a component has analysed it, even if it found no features.
    fn has_morph(&self) -> bool {
        self.view().annotation().morph.is_set()
    }

    /// Whether a parser has given it a relation.
    fn has_dep(&self) -> bool {
        self.view().dep().is_set()
    }

    /// Whether a parser has given it a head.
    fn has_head(&self) -> bool {
        self.has_dep()
    }

    #[getter]
    fn ent_iob_(&self) -> &str {
        self.view().ent_iob().letter()
    }

    #[getter]
    fn is_sent_start(&self) -> Option<bool> {
        self.view().is_sent_start()
    }

    #[getter]
    fn is_sent_end(&self) -> Option<bool> {
        self.view().is_sent_end()
    }

    #[getter]
    fn is_oov(&self) -> bool {
        self.view().is_oov()
    }

    #[getter]
    fn sent(&self, py: Python<'_>) -> Result<PySpan> {
        Ok(PySpan::of(self.doc.bind(py), self.view().as_span().sent()?))
    }

    /// The token `i` places further on.
    #[pyo3(signature = (i=1))]
    fn nbor(&self, py: Python<'_>, i: isize) -> PyResult<Self> {
        let length = self.doc.get().0.len();
        match self.i.checked_add_signed(i) {
            Some(index) if index < length => Ok(Self { doc: self.doc.clone_ref(py), i: index }),
            _ => {
                let message = format!("token {} of {length} has no neighbour at {i:+}", self.i);
                Err(PyIndexError::new_err(message))
            }
        }
    }

    #[getter]
    fn head(&self, py: Python<'_>) -> Self {
        Self::of(self.doc.bind(py), self.view().head())
    }

    #[getter]
    fn left_edge(&self, py: Python<'_>) -> Self {
        Self::of(self.doc.bind(py), self.view().left_edge())
    }

    #[getter]
    fn right_edge(&self, py: Python<'_>) -> Self {
        Self::of(self.doc.bind(py), self.view().right_edge())
    }

    #[getter]
    fn children(&self, py: Python<'_>) -> Iterated<Self> {
        Iterated(tokens(self.doc.bind(py), self.view().children()))
    }

    #[getter]
    fn lefts(&self, py: Python<'_>) -> Iterated<Self> {
        Iterated(tokens(self.doc.bind(py), self.view().lefts()))
    }

    #[getter]
    fn rights(&self, py: Python<'_>) -> Iterated<Self> {
        Iterated(tokens(self.doc.bind(py), self.view().rights()))
    }

    #[getter]
    fn n_lefts(&self) -> usize {
        self.view().lefts().count()
    }

    #[getter]
    fn n_rights(&self) -> usize {
        self.view().rights().count()
    }

    #[getter]
    fn ancestors(&self, py: Python<'_>) -> Iterated<Self> {
        Iterated(tokens(self.doc.bind(py), self.view().ancestors()))
    }

    /// Whether `descendant` depends on this token, directly or through others.
    fn is_ancestor(&self, descendant: &Self) -> bool {
        self.view().is_ancestor(descendant.view())
    }

    #[getter]
    fn subtree(&self, py: Python<'_>) -> Iterated<Self> {
        Iterated(tokens(self.doc.bind(py), self.view().subtree()))
    }

    #[getter]
    pub(super) fn conjuncts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, tokens(self.doc.bind(py), self.view().conjuncts()))
    }

    #[getter]
    fn has_vector(&self) -> bool {
        self.view().as_span().has_vector()
    }

    #[getter]
    fn vector<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        vectors::vector(py, self.view().as_span())
    }

    #[getter]
    fn vector_norm(&self, py: Python<'_>) -> Result<f32> {
        vectors::vector_norm(py, self.view().as_span())
    }

    #[getter]
    fn tensor<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(vectors::tensor(py, self.view().as_span())?.get_item(0)?)
    }

    /// The cosine of its vector and that of a document, a span or a token.
    fn similarity(&self, other: &Bound<'_, PyAny>) -> Result<f32> {
        vectors::similarity(self.view().as_span(), other)
    }

    fn __len__(&self) -> usize {
        self.view().text().chars().count()
    }

    fn __repr__(&self) -> &str {
        self.text()
    }

    fn __richcmp__(&self, other: &Self, operator: CompareOp) -> bool {
        let is_about_equality = matches!(operator, CompareOp::Eq | CompareOp::Ne);
        if is_about_equality && !self.doc.is(&other.doc) {
            return matches!(operator, CompareOp::Ne);
        }
        operator.matches(self.idx().cmp(&other.idx()))
    }

    fn __hash__(&self) -> usize {
        self.doc.as_ptr().addr().wrapping_add(self.i)
    }

    fn __getattr__(&self, name: &str) -> PyResult<()> {
        Err(no_attribute("Token", name))
    }

    fn __setattr__(&self, name: &str, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(cannot_set("Token", name))
    }
}
