//! Initializers, schedules and losses, by their registered names.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sinnet::initializers::Initializer;
use sinnet::loss::{CategoricalCrossentropy, CosineDistance, L2Distance, Labels};
use sinnet::schedules::Schedule;
use sinnet::{Data, RandomStream, Sequences, Tensor, Value};

use crate::convert::arrays::Array;
use crate::convert::values::Typed;
use crate::errors::Result;
use crate::gate::share;
use crate::registry::call;

#[pyfunction]
pub(crate) fn sample_weights(
    name: &str,
    arguments: &Bound<'_, PyDict>,
    shape: Vec<usize>,
    seed: u64,
) -> Result<Array> {
    let initializer: Initializer = call("initializers", name, arguments)?;
    Ok(Array(share(arguments.py(), || initializer.sample(&shape, &mut RandomStream::new(seed)))?))
}

#[pyclass(frozen, name = "Schedule", module = "sinnet._native")]
pub(crate) struct PySchedule(Schedule);

#[pymethods]
impl PySchedule {
    #[new]
    fn new(name: &str, arguments: &Bound<'_, PyDict>) -> Result<Self> {
        call("schedules", name, arguments).map(Self)
    }

    fn at(&self, step: u64) -> f64 {
        self.0.at(step, &[])
    }
}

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

/// The gradient and the loss, for an array of guesses and one of `truths`, or for a list of each.
#[pyfunction]
pub(crate) fn cross_entropy(
    arguments: &Bound<'_, PyDict>,
    guesses: Typed<Value>,
    truths: Vec<Truths>,
) -> Result<(Typed<Value>, f64)> {
    let Typed(guesses) = guesses;
    let loss: CategoricalCrossentropy = call("losses", "CategoricalCrossentropy.v3", arguments)?;
    let (gradient, total) = share(arguments.py(), || match (guesses, &truths[..]) {
        (Value::Tensor(guesses), [truths]) => {
            loss.call(&guesses, truths.labels()).map(|(gradient, total)| (gradient.into(), total))
        }
        (guesses, _) => {
            let result = loss
                .for_sequences()
                .call(&Sequences::from_value(guesses)?, truths.iter().map(Truths::labels));
            result.map(|(gradient, total)| (gradient.into(), total))
        }
    })?;
    Ok((Typed(gradient), total))
}

#[pyfunction]
pub(crate) fn distance(
    name: &str,
    arguments: &Bound<'_, PyDict>,
    guesses: Array,
    truths: Array,
) -> Result<(Array, f64)> {
    let Array(guesses) = guesses;
    let Array(truths) = truths;
    let py = arguments.py();
    let result: Result<(Tensor, f64)> = if name == "L2Distance.v1" {
        let loss: L2Distance = call("losses", name, arguments)?;
        share(py, || loss.call(&guesses, &truths))
    } else {
        let loss: CosineDistance = call("losses", name, arguments)?;
        share(py, || loss.call(&guesses, &truths))
    };
    result.map(|(gradient, total)| (Array(gradient), total))
}

#[pyfunction]
pub(crate) fn similarity(guesses: Array, truths: Array) -> Result<Array> {
    let Array(guesses) = guesses;
    let Array(truths) = truths;
    Ok(Array(CosineDistance::new().similarity(&guesses, &truths)?))
}
