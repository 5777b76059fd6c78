//! `sinnet.Doc`.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple, PyType};
use sinnet::Error;
use sinnet_text::formats::html;
use sinnet_text::{Alignment, Attribute, Doc, string_id, symbol_name};

use super::read_only::{cannot_set, frozen, no_attribute};
use super::sequences::{Iterated, TokenIterator, get_item, spans};
use super::span::PySpan;
use super::{json, python_part, vectors};
use crate::calls::in_engine;
use crate::errors::Result;

/// A text with its tokens and their annotations, with spaCy's names for reading them.
///
/// It cannot be changed. `to_spacy` gives spaCy's own kind of document.
#[pyclass(frozen, sequence, weakref, name = "Doc", module = "sinnet")]
pub(crate) struct PyDoc(pub(super) Doc);

#[pymethods]
impl PyDoc {
    #[getter]
    fn text(&self) -> &str {
        self.0.text()
    }

    #[getter]
    fn text_with_ws(&self) -> &str {
        self.text()
    }

    #[getter]
    fn doc(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[getter]
    pub(super) fn lang_(&self) -> &str {
        self.0.vocab().language().code()
    }

    #[getter]
    pub(super) fn lang(&self) -> u64 {
        string_id(self.lang_())
    }

    /// Whether any token has an attribute such as `"DEP"`, or with `require_complete` whether all have.
    #[pyo3(signature = (attr, *, require_complete=false))]
    fn has_annotation(&self, attr: &Bound<'_, PyAny>, require_complete: bool) -> Result<bool> {
        let name = match attr.extract().ok().and_then(symbol_name) {
            Some(symbol) => symbol.to_owned(),
            None => attr.str()?.to_str()?.to_ascii_uppercase(),
        };
        // These are not stored themselves.
        let attribute = match name.as_str() {
            "HEAD" => Attribute::Dep,
            "IS_SENT_END" => Attribute::SentStart,
            name => Attribute::from_name(name)?,
        };
        if require_complete {
            return Ok(self.0.has_complete_annotation(attribute));
        }
        Ok(self.0.has_annotation(attribute))
    }

    #[getter]
    fn ents<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(this.py(), spans(this, this.get().0.ents()))
    }

    #[getter]
    fn sents(this: &Bound<'_, Self>) -> Result<Iterated<PySpan>> {
        Ok(Iterated(spans(this, this.get().0.sents()?)))
    }

    #[getter]
    fn noun_chunks(this: &Bound<'_, Self>) -> Result<Iterated<PySpan>> {
        Ok(Iterated(spans(this, this.get().0.noun_chunks()?)))
    }

    #[getter]
    fn cats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let scores = self.0.cats().iter().map(|(label, score)| (label.as_str(), score));
        frozen(scores.into_py_dict(py)?)
    }

    #[getter]
    fn spans<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let doc = &this.get().0;
        let class = python_part(this.py(), "SpanGroup")?;
        let groups = PyDict::new(this.py());
        for group in doc.span_groups() {
            let members = spans(this, group.spans.iter().map(|range| doc.span_of(range)));
            groups.set_item(&group.name, class.call1((&group.name, members, &group.scores))?)?;
        }
        frozen(groups)
    }

    /// The span between two offsets in the text, or `None`.
    ///
    /// If an offset is inside a token, `alignment_mode` decides: `"strict"` gives `None`, `"contract"`
    /// leaves that token out, and `"expand"` takes it in.
    #[pyo3(signature = (start_idx, end_idx, label="", *, alignment_mode="strict", span_id=""))]
    pub(super) fn char_span(
        this: &Bound<'_, Self>,
        start_idx: isize,
        end_idx: isize,
        label: &str,
        alignment_mode: &str,
        span_id: &str,
    ) -> Result<Option<PySpan>> {
        let alignment = match alignment_mode {
            "strict" => Alignment::Strict,
            "contract" => Alignment::Contract,
            "expand" => Alignment::Expand,
            other => {
                let modes = ["strict", "contract", "expand"];
                return Err(Error::unknown("alignment mode", other, modes).into());
            }
        };
        if start_idx < 0 || end_idx < 0 {
            return Ok(None);
        }
        let characters = start_idx.cast_unsigned()..end_idx.cast_unsigned();
        let span = this.get().0.char_span(characters, alignment);
        Ok(span.map(|span| PySpan::of(this, span).with_label(label, span_id)))
    }

    #[getter]
    fn has_vector(&self) -> bool {
        self.0.as_span().has_vector()
    }

    #[getter]
    fn vector<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        vectors::vector(py, self.0.as_span())
    }

    #[getter]
    fn vector_norm(&self, py: Python<'_>) -> Result<f32> {
        vectors::vector_norm(py, self.0.as_span())
    }

    #[getter]
    fn tensor<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        vectors::tensor(py, self.0.as_span())
    }

    fn _has_tensor(&self) -> bool {
        self.0.tensor_width().is_some()
    }

    /// The cosine of its vector and that of a document, a span or a token.
    fn similarity(&self, other: &Bound<'_, PyAny>) -> Result<f32> {
        vectors::similarity(self.0.as_span(), other)
    }

    /// The dict that spaCy's `to_json` gives.
    fn to_json<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.0.to_json())
    }

    /// This document as a `spacy.tokens.Doc` of `vocab`, with all its annotations. This imports spaCy.
    fn to_spacy<'py>(
        this: &Bound<'py, Self>,
        vocab: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("sinnet._to_spacy")?.call_method1("to_spacy", (this, vocab))
    }

    /// Another document with the same content.
    fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    fn __copy__(&self) -> Self {
        self.copy()
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.copy()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>, (Vec<u8>,))> {
        let bytes = in_engine(py, || self.0.to_bytes())?;
        Ok((py.get_type::<Self>().getattr("_unpickle")?, (bytes,)))
    }

    /// Pickles name this method, so it must keep its name.
    #[classmethod]
    fn _unpickle(class: &Bound<'_, PyType>, bytes: &[u8]) -> Result<Self> {
        in_engine(class.py(), || Doc::from_bytes(bytes)).map(Self)
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__<'py>(
        this: &Bound<'py, Self>,
        key: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        get_item(this, this.get().0.as_span(), key)
    }

    fn __iter__(this: &Bound<'_, Self>) -> TokenIterator {
        TokenIterator::of(this, this.get().0.as_span())
    }

    fn __repr__(&self) -> &str {
        self.text()
    }

    fn _repr_html_(&self) -> String {
        html::preview(&self.0)
    }

    fn __getattr__(&self, name: &str) -> PyResult<()> {
        Err(no_attribute("Doc", name))
    }

    fn __setattr__(&self, name: &str, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(cannot_set("Doc", name))
    }
}
