//! Evaluators, and the settings of a comparison.

use std::path::PathBuf;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sinnet::Error;
use sinnet_cli::ComparisonBar;
use sinnet_onnx::{Args, CompareOptions, Evaluator, Model, OnProgress, Session, Staged};

use super::values::{Named, from_named_values, to_named_values, to_value};
use crate::calls::in_python;
use crate::errors::Result;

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
    /// Either raises `OnnxEvaluatorError` to say why it cannot go on.
    #[staticmethod]
    fn custom(name: &str, load: Py<PyAny>) -> Self {
        Self(Evaluator::custom(name, move |model| load_in_python(&load, model)))
    }
}

pyo3::create_exception!(
    sinnet._native,
    OnnxEvaluatorError,
    PyException,
    "An evaluator that is written in Python cannot load or run a model."
);

/// Calls a function of a custom evaluator. Its `OnnxEvaluatorError` becomes a plain error, which a
/// comparison reports. Any other exception stays itself.
fn call_evaluator<'py>(
    function: &Bound<'py, PyAny>,
    argument: impl IntoPyObject<'py>,
) -> Result<Bound<'py, PyAny>> {
    let py = function.py();
    match function.call1((argument,)) {
        Err(error) if error.is_instance_of::<OnnxEvaluatorError>(py) => {
            Err(Error::invalid(error.value(py).to_string()).into())
        }
        result => Ok(result?),
    }
}

fn load_in_python(load: &Py<PyAny>, model: &Model) -> sinnet::Result<Session> {
    let staged = Staged::new(model)?;
    let run = in_python(|py| {
        let run = match &staged {
            Staged::Bytes(bytes) => call_evaluator(load.bind(py), PyBytes::new(py, bytes))?,
            Staged::File(path, _) => call_evaluator(load.bind(py), path)?,
        };
        Ok(run.unbind())
    })?;
    Ok(Box::new(move |inputs| {
        in_python(|py| {
            let results = call_evaluator(run.bind(py), from_named_values(py, inputs)?)?;
            let mut outputs = Vec::new();
            for result in results.try_iter()? {
                outputs.push(to_value(&result?)?);
            }
            Ok(outputs)
        })
    }))
}

/// The library in the folder of the package `onnxruntime`.
#[pyfunction]
pub(crate) fn onnx_runtime_library(package: PathBuf) -> Option<PathBuf> {
    sinnet_onnx::library_in_wheel(&package)
}

/// The settings of a comparison, as `sinnet.onnx.compare` documents them.
#[pyclass(name = "OnnxCheck", module = "sinnet._native", frozen)]
pub(crate) struct PyCheck(CompareOptions);

#[pymethods]
impl PyCheck {
    #[new]
    #[pyo3(signature = (*, evaluator, rtol, atol, min_cosine, seed, trials, positional, named, shapes, dims, ranges, max_seconds, max_memory, trace, time))]
    #[allow(clippy::too_many_arguments, reason = "Python passes them by name")]
    fn new(
        evaluator: &PyEvaluator,
        rtol: f64,
        atol: f64,
        min_cosine: Option<f64>,
        seed: u64,
        trials: Option<usize>,
        positional: Vec<Bound<'_, PyAny>>,
        named: Named<'_>,
        shapes: Vec<(String, Vec<usize>)>,
        dims: Vec<(String, usize)>,
        ranges: Vec<(String, (f64, f64))>,
        max_seconds: Option<f64>,
        max_memory: Option<usize>,
        trace: Option<bool>,
        time: bool,
    ) -> PyResult<Self> {
        let mut options = CompareOptions::default();
        options.evaluator = Some(evaluator.0.clone());
        options.rtol = rtol;
        options.atol = atol;
        options.min_cosine = min_cosine;
        options.seed = seed;
        options.trials = trials;
        options.shapes = shapes;
        options.dims = dims;
        options.ranges = ranges;
        options.max_seconds = max_seconds;
        options.max_memory = max_memory.unwrap_or(options.max_memory);
        options.trace = trace;
        options.time = time;
        options.inputs = if named.is_empty() {
            Args::Positional(positional.iter().map(to_value).collect::<PyResult<_>>()?)
        } else {
            Args::Named(to_named_values(named)?)
        };
        Ok(Self(options))
    }
}

impl PyCheck {
    /// The options for one comparison, which shows a bar on a terminal, and ends on Ctrl-C.
    pub(super) fn options(&self) -> CompareOptions {
        let mut options = self.0.clone();
        let bar = ComparisonBar::default();
        options.on_progress = Some(OnProgress::new(move |progress| {
            bar.show(progress);
            in_python(|py| Ok(py.check_signals()?))
        }));
        options
    }
}
