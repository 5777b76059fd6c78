//! The vectors of documents, spans and tokens. Only these need numpy.
//!
//! A long document computes its tensor when it is read, so all of this runs in the engine.

use std::ffi::CStr;

use numpy::PyArray1;
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use sinnet_text::Span;

use super::doc::PyDoc;
use super::span::PySpan;
use super::token::PyToken;
use super::wrong_type;
use crate::calls::in_engine;
use crate::errors::Result;

const NO_WORD_VECTORS: &CStr = c"this pipeline has no word vectors, so similarity compares the \
    output of its tok2vec, which says little about meaning. Pipelines that end in _md or _lg have them";
const NO_KNOWN_WORD: &CStr = c"the similarity is 0 because one side has no word with a vector";

pub(super) fn vector<'py>(py: Python<'py>, span: Span<'_>) -> Result<Bound<'py, PyAny>> {
    to_numpy(py, in_engine(py, || span.vector())?)
}

pub(super) fn vector_norm(py: Python<'_>, span: Span<'_>) -> Result<f32> {
    in_engine(py, || span.vector_norm())
}

/// A matrix with a row for each token.
pub(super) fn tensor<'py>(py: Python<'py>, span: Span<'_>) -> Result<Bound<'py, PyAny>> {
    let values = in_engine(py, || span.doc().tensor(span.start()..span.end()).map(Vec::from))?;
    let shape = (span.len(), span.doc().tensor_width());
    Ok(to_numpy(py, values)?.call_method1("reshape", shape)?)
}

fn to_numpy(py: Python<'_>, values: Vec<f32>) -> Result<Bound<'_, PyAny>> {
    // The crate `numpy` panics where this raises.
    py.import("numpy")?;
    Ok(PyArray1::from_vec(py, values).into_any())
}

/// The similarity to a document, a span or a token. It warns where spaCy does.
pub(super) fn similarity(span: Span<'_>, other: &Bound<'_, PyAny>) -> Result<f32> {
    let py = other.py();
    let other = as_span(other)?;
    let similarity = in_engine(py, || span.similarity(other))?;

    let warn = |message| PyErr::warn(py, &py.get_type::<PyUserWarning>(), message, 1);
    // The same words are alike whatever their vectors are.
    if similarity == 1.0 {
        return Ok(similarity);
    }
    if span.doc().vocab().vectors().is_none() {
        warn(NO_WORD_VECTORS)?;
    } else if !span.has_vector() || !other.has_vector() {
        warn(NO_KNOWN_WORD)?;
    }
    Ok(similarity)
}

fn as_span<'a>(object: &'a Bound<'_, PyAny>) -> PyResult<Span<'a>> {
    if let Ok(doc) = object.cast::<PyDoc>() {
        return Ok(doc.get().0.as_span());
    }
    if let Ok(span) = object.cast::<PySpan>() {
        return Ok(span.get().view());
    }
    if let Ok(token) = object.cast::<PyToken>() {
        return Ok(token.get().view().as_span());
    }
    Err(wrong_type("similarity takes a Doc, Span or Token of Sinnet's", object))
}
