//! Evaluators, and the settings of a comparison.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sinnet::Error;
use sinnet_onnx::{Args, CompareOptions, Evaluator, Model, Session, Staged};

use super::values::{Named, inputs_to, value_from};
use crate::errors::{Result, in_python};

#[pyclass(name = "OnnxEvaluator", module = "sinnet._native", frozen)]
pub(crate) struct PyEvaluator(pub(super) Evaluator);

#[pymethods]
impl PyEvaluator {
    #[staticmethod]
    fn embedded() -> Self {
        Self(Evaluator::embedded())
    }

    #[staticmethod]
    fn onnx_runtime(library: Option<PathBuf>, level: &str) -> Result<Self> {
        Ok(Self(Evaluator::onnx_runtime(library.as_deref(), level.parse()?)?))
    }

    /// `load` takes a model's bytes or path, and returns a function from named inputs to outputs.
    /// Either returns a string to say why it cannot go on.
    #[staticmethod]
    fn custom(name: &str, load: Py<PyAny>) -> Self {
        Self(Evaluator::custom(name, move |model| load_in_python(&load, model)))
    }
}

fn unless_refused(answer: Bound<'_, PyAny>) -> Result<Bound<'_, PyAny>> {
    answer.extract::<String>().map_or(Ok(answer), |reason| Err(Error::invalid(reason).into()))
}

fn load_in_python(load: &Py<PyAny>, model: &Model) -> sinnet::Result<Session> {
    let staged = Staged::new(model)?;
    let run = in_python(|py| {
        let answer = match &staged {
            Staged::Bytes(bytes) => load.bind(py).call1((PyBytes::new(py, bytes),)),
            Staged::File(path, _) => load.bind(py).call1((path,)),
        };
        Ok(unless_refused(answer?)?.unbind())
    })?;
    Ok(Box::new(move |inputs| {
        in_python(|py| {
            let outputs = unless_refused(run.bind(py).call1((inputs_to(py, inputs)?,))?)?;
            Ok(outputs.try_iter()?.map(|output| value_from(&output?)).collect::<PyResult<_>>()?)
        })
    }))
}

/// The library in the folder of the package `onnxruntime`.
#[pyfunction]
pub(crate) fn onnx_runtime_library(package: PathBuf) -> Option<PathBuf> {
    sinnet_onnx::library_in_wheel(&package)
}

#[pyclass(name = "OnnxCheck", module = "sinnet._native", frozen)]
pub(crate) struct PyCheck(pub(super) CompareOptions);

type Limits = (Vec<(String, Vec<usize>)>, Vec<(String, usize)>, Vec<(String, (f64, f64))>);

#[pymethods]
impl PyCheck {
    /// `limits` are the shapes, dims and ranges.
    #[new]
    fn new(
        evaluator: &PyEvaluator,
        tolerance: (f64, f64),
        seed: u64,
        trials: Option<usize>,
        positional: Vec<Bound<'_, PyAny>>,
        named: Named<'_>,
        limits: Limits,
    ) -> PyResult<Self> {
        let mut options = CompareOptions::default();
        options.evaluator = Some(interruptible(evaluator.0.clone()));
        ((options.rtol, options.atol), options.seed, options.trials) = (tolerance, seed, trials);
        (options.shapes, options.dims, options.ranges) = limits;
        options.inputs = match named.is_empty() {
            true => Args::Positional(positional.iter().map(value_from).collect::<PyResult<_>>()?),
            false => Args::Named(
                named
                    .into_iter()
                    .map(|(name, value)| Ok((name, value_from(&value)?)))
                    .collect::<PyResult<_>>()?,
            ),
        };
        Ok(Self(options))
    }
}

/// Lets Ctrl-C end a comparison between two runs.
fn interruptible(evaluator: Evaluator) -> Evaluator {
    let name = evaluator.name().to_owned();
    Evaluator::custom(&name, move |model| {
        let mut session = evaluator.load(model)?;
        Ok(Box::new(move |inputs| {
            in_python(|py| Ok(py.check_signals()?)).and_then(|()| session(inputs))
        }))
    })
}
