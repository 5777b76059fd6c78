//! `sinnet.Span`.

use std::hash::{DefaultHasher, Hash, Hasher};

use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::PyTuple;
use sinnet_text::{Label, Span, TokenRange};

use super::doc::PyDoc;
use super::read_only::{cannot_set, no_attribute};
use super::sequences::{Iterated, TokenIterator, get_item, spans, tokens};
use super::token::PyToken;
use super::vectors;
use crate::errors::Result;

/// Consecutive tokens of a `Doc`, such as an entity or a sentence, with spaCy's names for reading them.
#[pyclass(frozen, sequence, name = "Span", module = "sinnet")]
pub(crate) struct PySpan {
    /// The document that it is in.
    #[pyo3(get)]
    doc: Py<PyDoc>,
    range: TokenRange,
}

impl PySpan {
    /// `span` must be one of `doc`.
    pub(super) fn of(doc: &Bound<'_, PyDoc>, span: Span<'_>) -> Self {
        Self { doc: doc.clone().unbind(), range: span.to_range() }
    }

    pub(super) fn with_label(mut self, label: &str, id: &str) -> Self {
        self.range.label = Label::new(label);
        self.range.id = Label::new(id);
        self
    }

    pub(super) fn view(&self) -> Span<'_> {
        self.doc.get().0.span_of(&self.range)
    }

    /// What spaCy orders spans by.
    fn sort_key(&self) -> (usize, usize, u64, u64) {
        (self.start_char(), self.end_char(), self.label(), self.id())
    }
}

#[pymethods]
impl PySpan {
    #[new]
    #[pyo3(signature = (doc, start, end, label="", *, span_id=""))]
    fn new(
        doc: &Bound<'_, PyDoc>,
        start: isize,
        end: isize,
        label: &str,
        span_id: &str,
    ) -> PyResult<Self> {
        let length = doc.get().0.len();
        if start < 0 || start > end || end > length.cast_signed() {
            let message = format!("{length} tokens have no span from {start} to {end}");
            return Err(PyIndexError::new_err(message));
        }
        let span = doc.get().0.span(start.cast_unsigned()..end.cast_unsigned());
        Ok(Self::of(doc, span).with_label(label, span_id))
    }

    #[getter]
    fn text(&self) -> &str {
        self.view().text()
    }

    #[getter]
    fn orth_(&self) -> &str {
        self.text()
    }

    #[getter]
    fn text_with_ws(&self) -> &str {
        self.view().text_with_ws()
    }

    #[getter]
    fn lemma_(&self) -> String {
        self.view().lemma()
    }

    #[getter]
    fn start(&self) -> usize {
        self.range.tokens.start
    }

    #[getter]
    fn end(&self) -> usize {
        self.range.tokens.end
    }

    #[getter]
    fn start_char(&self) -> usize {
        self.view().start_char()
    }

    #[getter]
    fn end_char(&self) -> usize {
        self.view().end_char()
    }

    #[getter]
    fn label_(&self) -> &str {
        self.range.label.as_str()
    }

    #[getter]
    fn label(&self) -> u64 {
        self.range.label.id()
    }

    #[getter]
    fn id_(&self) -> &str {
        self.range.id.as_str()
    }

    #[getter]
    fn id(&self) -> u64 {
        self.range.id.id()
    }

    #[getter]
    fn ent_id_(&self, py: Python<'_>) -> PyResult<&str> {
        Ok(self.root(py)?.view().annotation().ent_id.as_str())
    }

    #[getter]
    fn ent_id(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.root(py)?.view().annotation().ent_id.id())
    }

    #[getter]
    fn sent(&self, py: Python<'_>) -> Result<Self> {
        Ok(Self::of(self.doc.bind(py), self.view().sent()?))
    }

    #[getter]
    fn sents(&self, py: Python<'_>) -> Result<Iterated<Self>> {
        Ok(Iterated(spans(self.doc.bind(py), self.view().sents()?)))
    }

    #[getter]
    fn ents(&self, py: Python<'_>) -> Vec<Self> {
        spans(self.doc.bind(py), self.view().ents())
    }

    #[getter]
    fn noun_chunks(&self, py: Python<'_>) -> Result<Iterated<Self>> {
        Ok(Iterated(spans(self.doc.bind(py), self.view().noun_chunks()?)))
    }

    /// Like `Doc.char_span`, with offsets from the start of this span.
    #[pyo3(signature = (start_idx, end_idx, label="", *, alignment_mode="strict", span_id=""))]
    fn char_span(
        &self,
        py: Python<'_>,
        start_idx: isize,
        end_idx: isize,
        label: &str,
        alignment_mode: &str,
        span_id: &str,
    ) -> Result<Option<Self>> {
        let offset = self.start_char();
        let start = start_idx.saturating_add_unsigned(offset);
        let end = end_idx.saturating_add_unsigned(offset);
        PyDoc::char_span(self.doc.bind(py), start, end, label, alignment_mode, span_id)
    }

    #[getter]
    fn root(&self, py: Python<'_>) -> PyResult<PyToken> {
        match self.view().root() {
            Some(root) => Ok(PyToken::of(self.doc.bind(py), root)),
            None => Err(PyValueError::new_err("an empty span has no root")),
        }
    }

    #[getter]
    fn conjuncts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.root(py)?.conjuncts(py)
    }

    #[getter]
    fn lefts(&self, py: Python<'_>) -> Iterated<PyToken> {
        Iterated(tokens(self.doc.bind(py), self.view().lefts()))
    }

    #[getter]
    fn rights(&self, py: Python<'_>) -> Iterated<PyToken> {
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
    fn subtree(&self, py: Python<'_>) -> Iterated<PyToken> {
        Iterated(tokens(self.doc.bind(py), self.view().subtree()))
    }

    #[getter]
    fn has_vector(&self) -> bool {
        self.view().has_vector()
    }

    #[getter]
    fn vector<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        vectors::vector(py, self.view())
    }

    #[getter]
    fn vector_norm(&self, py: Python<'_>) -> Result<f32> {
        vectors::vector_norm(py, self.view())
    }

    #[getter]
    fn tensor<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        vectors::tensor(py, self.view())
    }

    /// The cosine of its vector and that of a document, a span or a token.
    fn similarity(&self, other: &Bound<'_, PyAny>) -> Result<f32> {
        vectors::similarity(self.view(), other)
    }

    fn __len__(&self) -> usize {
        self.range.tokens.len()
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        get_item(self.doc.bind(key.py()), self.view(), key)
    }

    fn __iter__(&self, py: Python<'_>) -> TokenIterator {
        TokenIterator::of(self.doc.bind(py), self.view())
    }

    fn __repr__(&self) -> &str {
        self.text()
    }

    fn __richcmp__(&self, other: &Self, operator: CompareOp) -> bool {
        let is_about_equality = matches!(operator, CompareOp::Eq | CompareOp::Ne);
        if is_about_equality && !self.doc.is(&other.doc) {
            return matches!(operator, CompareOp::Ne);
        }
        operator.matches(self.sort_key().cmp(&other.sort_key()))
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.doc.as_ptr(), self.sort_key()).hash(&mut hasher);
        hasher.finish()
    }

    fn __getattr__(&self, name: &str) -> PyResult<()> {
        Err(no_attribute("Span", name))
    }

    fn __setattr__(&self, name: &str, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(cannot_set("Span", name))
    }
}
