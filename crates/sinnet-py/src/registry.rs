//! Calling the engine's registered functions with Python's arguments.

use std::collections::HashMap;
use std::sync::LazyLock;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use sinnet::config::{Argument, FromArgument, Json, Registry};
use sinnet::initializers::Initializer;
use sinnet::layers::{self, Resizer};
use sinnet::schedules::Schedule;
use sinnet::{AnyModel, DType, RandomStream, Value};

use crate::bridge::bridge;
use crate::calls::{in_engine, in_python};
use crate::convert::MAX_DEPTH;
use crate::convert::arrays::{self, Array};
use crate::convert::index::to_index;
use crate::errors::Result;
use crate::held::{Held, Keeper, gather};
use crate::model::PyNode;
use crate::ops::PyOps;

pub(crate) static BUILT_IN: LazyLock<Registry> = LazyLock::new(Registry::new);

/// Calls a built-in function with keyword arguments.
pub(crate) fn call<T: FromArgument>(
    kind: &str,
    name: &str,
    arguments: &Bound<'_, PyDict>,
) -> Result<T> {
    Ok(BUILT_IN.call(kind, name, to_entries(arguments, 0)?)?)
}

fn to_entries(map: &Bound<'_, PyDict>, depth: usize) -> Result<Vec<(String, Argument)>> {
    let mut entries = Vec::new();
    // Converting runs Python code, which could change the dict itself.
    for (key, value) in map.copy()? {
        entries.push((key.str()?.to_string(), to_argument(&value, depth + 1)?));
    }
    Ok(entries)
}

/// A Python object as the argument of a built-in function.
fn to_argument(object: &Bound<'_, PyAny>, depth: usize) -> Result<Argument> {
    if depth > MAX_DEPTH {
        let message = format!("an argument nests deeper than the limit of {MAX_DEPTH}");
        return Err(PyValueError::new_err(message).into());
    }
    let argument = if object.is_none() {
        Argument::from_json(Json::Null)
    } else if let Ok(node) = object.cast::<PyNode>() {
        Argument::from_object(node.get().0.typed::<Value, Value>(), "a layer")
    } else if let Ok(ops) = object.cast::<PyOps>() {
        Argument::from_object(ops.get().0.clone(), "an Ops")
    } else if let Ok(text) = object.cast::<PyString>() {
        Argument::from_json(text.to_str()?.into())
    } else if let Ok(map) = object.cast::<PyDict>() {
        Argument::from_entries(to_entries(map, depth)?)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let mut items = Vec::new();
        for item in object.try_iter()? {
            items.push(to_argument(&item?, depth + 1)?);
        }
        Argument::from_items(items)
    } else if object.is_callable() {
        // Initializers are the only functions that a built-in function takes.
        Argument::from_object(to_initializer(object)?, "a function")
    } else if let Ok(flag) = object.extract::<bool>() {
        Argument::from_json(flag.into())
    } else if let Ok(number) = object.extract::<i64>() {
        Argument::from_json(number.into())
    } else if let Ok(number) = object.extract::<f64>() {
        float_argument(number)
    } else {
        // No function accepts this, and its error will quote the description.
        Argument::from_object((), arrays::describe(object))
    };
    Ok(argument)
}

fn float_argument(number: f64) -> Argument {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        // Python's arithmetic makes floats of counts, such as `total / 10`.
        Argument::from_json((number as i64).into())
    } else if number.is_finite() {
        Argument::from_json(number.into())
    } else {
        // JSON has no infinity or NaN.
        Argument::from_object(number, number.to_string())
    }
}

/// An initializer that calls a Python function with an `Ops` and a shape.
pub(crate) fn to_initializer(function: &Bound<'_, PyAny>) -> PyResult<Initializer> {
    let function = Held::kept(function)?;
    Ok(Initializer::new(move |shape, random: &mut RandomStream| {
        in_python(|py| {
            let arguments = (function.get(py)?, PyTuple::new(py, shape)?, random.next_u64());
            let Array(values) = bridge(py, "run_initializer")?.call1(arguments)?.extract()?;
            Ok(values.to_float(DType::F32)?.detached()?)
        })
    }))
}

/// Builds a built-in layer. Returns it with the keepers of its initializers.
#[pyfunction]
pub(crate) fn build_layer(
    name: &str,
    arguments: &Bound<'_, PyDict>,
) -> Result<(PyNode, Vec<Py<Keeper>>)> {
    let (layer, keepers) = gather(|| layer_by_name(name, arguments));
    Ok((PyNode(layer?.into()), keepers))
}

fn layer_by_name(name: &str, arguments: &Bound<'_, PyDict>) -> Result<AnyModel> {
    let child = || -> PyResult<AnyModel> {
        let PyNode(child) = arguments.as_any().get_item("layer")?.extract()?;
        Ok(child.typed())
    };
    match name {
        "resizable.v1" => {
            // Python replaces the resizer with its own function, so any will do here.
            let placeholder = Resizer::linear_weighted(HashMap::<String, f64>::new());
            Ok(layers::resizable(child()?, placeholder))
        }
        // Thinc does not register this layer.
        "map_list" => Ok(layers::map_list(child()?).erase()),
        _ => call("layers", name, arguments),
    }
}

/// Builds a layer called `name` that indexes its input as numpy would with `index`.
#[pyfunction]
pub(crate) fn build_getitem(name: &str, index: &Bound<'_, PyAny>) -> PyResult<PyNode> {
    let layer = layers::array_getitem(to_index(index)?);
    layer.set_name(name);
    Ok(PyNode(layer.into()))
}

#[pyfunction]
pub(crate) fn resize_linear_weighted(
    layer: &PyNode,
    n_out: usize,
    fill: HashMap<String, f64>,
) -> Result<PyNode> {
    Ok(PyNode(Resizer::linear_weighted(fill).resize(&layer.0, n_out)?))
}

/// Draws weights of `shape` from a built-in initializer.
#[pyfunction]
pub(crate) fn sample_weights(
    name: &str,
    arguments: &Bound<'_, PyDict>,
    shape: Vec<usize>,
    seed: u64,
) -> Result<Array> {
    let initializer: Initializer = call("initializers", name, arguments)?;
    let mut random = RandomStream::new(seed);
    in_engine(arguments.py(), || initializer.sample(&shape, &mut random)).map(Array)
}

/// A built-in schedule.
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
