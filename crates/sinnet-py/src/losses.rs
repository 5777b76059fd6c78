//! The built-in losses. Each function takes the loss's options as a dict, and returns the gradient
//! and the loss.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sinnet::loss::{CategoricalCrossentropy, CosineDistance, L2Distance, Labels};
use sinnet::{Data, Sequences, Value};

use crate::calls::in_engine;
use crate::convert::arrays::Array;
use crate::convert::values::Typed;
use crate::errors::Result;
use crate::registry::call;

/// The right answers for one array of guesses.
#[derive(FromPyObject)]
pub(crate) enum Truths {
    Array(Array),
    Names(Vec<String>),
}

impl Truths {
    fn labels(&self) -> Labels<'_> {
        match self {
            Self::Array(Array(tensor)) => tensor.into(),
            Self::Names(names) => names.iter().map(String::as_str).collect::<Vec<_>>().into(),
        }
    }
}

/// `guesses` is one array or a list of arrays, and `truths` has an item for each array.
#[pyfunction]
pub(crate) fn cross_entropy(
    options: &Bound<'_, PyDict>,
    guesses: Typed<Value>,
    truths: Vec<Truths>,
) -> Result<(Typed<Value>, f64)> {
    let Typed(guesses) = guesses;
    let loss: CategoricalCrossentropy = call("losses", "CategoricalCrossentropy.v3", options)?;
    in_engine(options.py(), || -> sinnet::Result<_> {
        if let (Value::Tensor(guesses), [truths]) = (&guesses, &truths[..]) {
            let (gradient, total) = loss.call(guesses, truths.labels())?;
            return Ok((Typed(gradient.into()), total));
        }
        let guesses = Sequences::from_value(guesses)?;
        let labels = truths.iter().map(Truths::labels);
        let (gradient, total) = loss.for_sequences().call(&guesses, labels)?;
        Ok((Typed(gradient.into()), total))
    })
}

#[pyfunction]
pub(crate) fn l2_distance(
    options: &Bound<'_, PyDict>,
    guesses: Array,
    truths: Array,
) -> Result<(Array, f64)> {
    let loss: L2Distance = call("losses", "L2Distance.v1", options)?;
    let (gradient, total) = in_engine(options.py(), || loss.call(&guesses.0, &truths.0))?;
    Ok((Array(gradient), total))
}

#[pyfunction]
pub(crate) fn cosine_distance(
    options: &Bound<'_, PyDict>,
    guesses: Array,
    truths: Array,
) -> Result<(Array, f64)> {
    let loss: CosineDistance = call("losses", "CosineDistance.v1", options)?;
    let (gradient, total) = in_engine(options.py(), || loss.call(&guesses.0, &truths.0))?;
    Ok((Array(gradient), total))
}

/// The cosine of each pair of rows, as `(rows, 1)`.
#[pyfunction]
pub(crate) fn cosine_similarity(guesses: Array, truths: Array) -> Result<Array> {
    Ok(Array(CosineDistance::new().similarity(&guesses.0, &truths.0)?))
}
