//! Calling the engine's registered functions with Python's arguments.

use std::collections::HashMap;
use std::sync::LazyLock;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use sinnet::config::{Argument, FromArgument, Json, Registry};
use sinnet::initializers::Initializer;
use sinnet::layers::{self, Resizer};
use sinnet::{AnyModel, DType, RandomStream, Value};

use crate::bridge;
use crate::convert::MAX_DEPTH;
use crate::convert::arrays::{self, Array};
use crate::convert::attrs::to_index;
use crate::errors::{Result, in_python};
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
    map.copy()?
        .iter()
        .map(|(key, value)| Ok((key.str()?.to_string(), to_argument(&value, depth + 1)?)))
        .collect()
}

/// A function stands for an initializer, since no built-in takes any other.
fn to_argument(object: &Bound<'_, PyAny>, depth: usize) -> Result<Argument> {
    if depth > MAX_DEPTH {
        return Err(PyValueError::new_err(format!(
            "an argument nests deeper than the limit of {MAX_DEPTH}"
        ))
        .into());
    }
    let json = Argument::from_json;
    Ok(if object.is_none() {
        json(Json::Null)
    } else if let Ok(node) = object.cast::<PyNode>() {
        Argument::from_object(node.get().0.typed::<Value, Value>(), "a layer")
    } else if let Ok(ops) = object.cast::<PyOps>() {
        Argument::from_object(ops.get().0.clone(), "an Ops")
    } else if let Ok(text) = object.cast::<PyString>() {
        json(text.to_str()?.into())
    } else if let Ok(map) = object.cast::<PyDict>() {
        Argument::from_entries(to_entries(map, depth)?)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        Argument::from_items(
            object.try_iter()?.map(|item| to_argument(&item?, depth + 1)).collect::<Result<_>>()?,
        )
    } else if object.is_callable() {
        Argument::from_object(to_initializer(object)?, "a function")
    } else if let Ok(flag) = object.extract::<bool>() {
        json(flag.into())
    } else if let Ok(number) = object.extract::<i64>() {
        json(number.into())
    } else if let Ok(number) = object.extract::<f64>() {
        if number.fract() == 0.0 && number.abs() < 1e15 {
            // Python's arithmetic makes floats of counts, such as `total / 10`.
            json((number as i64).into())
        } else if number.is_finite() {
            json(number.into())
        } else {
            Argument::from_object(number, number.to_string())
        }
    } else {
        Argument::from_object((), arrays::describe(object))
    })
}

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

/// The layer, and the keepers of its initializers.
#[pyfunction]
pub(crate) fn build_layer(
    name: &str,
    arguments: &Bound<'_, PyDict>,
) -> Result<(PyNode, Vec<Py<Keeper>>)> {
    let child = || -> PyResult<AnyModel> {
        Ok(arguments.as_any().get_item("layer")?.extract::<PyNode>()?.0.typed())
    };
    let (layer, keepers) = gather(|| match name {
        // Python's function replaces the attr, so which one it starts with is of no account.
        "resizable.v1" => {
            Ok(layers::resizable(child()?, Resizer::linear_weighted(HashMap::<String, f64>::new())))
        }
        "map_list" => Ok(layers::map_list(child()?).erase()),
        _ => call::<AnyModel>("layers", name, arguments),
    });
    Ok((PyNode(layer?.into()), keepers))
}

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
