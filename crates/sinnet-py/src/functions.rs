//! Python's registered functions in the engine's registry.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use sinnet::config::{Argument, Arguments, FromArgument, Json, Registry, Signature};
use sinnet::initializers::Initializer;
use sinnet::schedules::Schedule;
use sinnet::{AnyModel, RandomStream};

use crate::bridge::bridge;
use crate::calls::in_python;
use crate::convert::arrays::Array;
use crate::errors::Result;
use crate::gate;
use crate::held::Held;
use crate::model::PyNode;
use crate::registry::to_initializer;

/// A registered function, as `sinnet._functions.Function` describes it.
#[derive(FromPyObject)]
pub struct Function {
    /// The registry that it is in, such as `layers`. Users may create their own.
    pub(crate) kind: String,
    pub(crate) name: String,
    parameters: Vec<Parameter>,
    /// Takes a dict of arguments.
    call: Py<PyAny>,
}

#[derive(FromPyObject)]
pub(crate) struct Parameter {
    name: String,
    /// As JSON. A parameter without a default is required.
    default: Option<String>,
}

#[cfg(feature = "command")]
impl Parameter {
    pub(crate) fn is_required(&self) -> bool {
        self.default.is_none()
    }
}

impl Function {
    /// Takes a parameter out of the signature, for a caller that supplies its argument.
    #[cfg(feature = "command")]
    pub(crate) fn remove_parameter(&mut self, name: &str) -> Option<Parameter> {
        let position = self.parameters.iter().position(|parameter| parameter.name == name)?;
        Some(self.parameters.remove(position))
    }

    /// The keys that its section of a config may have.
    pub(crate) fn signature(&self) -> sinnet::Result<Signature> {
        let mut signature = Signature::new();
        for Parameter { name, default } in &self.parameters {
            signature = match default {
                Some(default) => {
                    let default: Json = default.parse().map_err(sinnet::Error::invalid)?;
                    signature.optional(name, default)
                }
                None => signature.required(name),
            };
        }
        Ok(signature)
    }

    /// The argument that a config's section has for each parameter.
    pub(crate) fn read_arguments(
        &self,
        section: &Arguments<'_>,
    ) -> sinnet::Result<Vec<(String, Argument)>> {
        let mut arguments = Vec::new();
        for Parameter { name, .. } in &self.parameters {
            arguments.push((name.clone(), section.get(name)?));
        }
        Ok(arguments)
    }

    /// Calls the function with the arguments of a config's section.
    fn call(&self, section: &Arguments<'_>) -> sinnet::Result<Py<PyAny>> {
        self.call_with(&self.read_arguments(section)?)
    }

    pub(crate) fn call_with(&self, arguments: &[(String, Argument)]) -> sinnet::Result<Py<PyAny>> {
        in_python(|py| {
            seed_python(py)?;
            let keywords = from_entries(py, arguments.iter().map(|(name, value)| (name, value)))?;
            Ok(self.call.call1(py, (keywords,))?)
        })
    }
}

/// Adds a function. `take_layer` turns the `Model` that a layer's function returns into the engine's.
pub fn register(
    registry: &mut Registry,
    function: Function,
    take_layer: fn(&Bound<'_, PyAny>) -> Result<AnyModel>,
) -> sinnet::Result<()> {
    let kind = function.kind.clone();
    let name = function.name.clone();
    let signature = function.signature()?;
    match kind.as_str() {
        "layers" => registry.register(&kind, &name, signature, move |arguments| {
            let layer = function.call(arguments)?;
            in_python(|py| take_layer(layer.bind(py)))
        }),
        "initializers" => registry.register(&kind, &name, signature, move |arguments| {
            let initializer = function.call(arguments)?;
            in_python(|py| Ok(to_initializer(initializer.bind(py))?))
        }),
        "schedules" => registry.register(&kind, &name, signature, move |arguments| {
            Ok(to_schedule(function.call(arguments)?))
        }),
        // The engine has no use for any other result, and passes it on to Python's functions.
        _ => registry.register(&kind, &name, signature, move |arguments| {
            let object = function.call(arguments)?;
            in_python(|py| Ok(Held::new(object.bind(py))))
        }),
    }
    Ok(())
}

/// The engine's layer behind a `Model`, which the present `sinnet._host.Host` keeps alive.
#[cfg(feature = "command")]
pub(crate) fn keep_layer(model: &Bound<'_, PyAny>) -> Result<AnyModel> {
    let node = model.getattr("_node")?;
    bridge(model.py(), "model_of")?.call1((&node,))?;
    let PyNode(node) = node.extract().map_err(PyErr::from)?;
    Ok(node.typed())
}

/// A schedule from a Python function that takes a step and returns a number.
fn to_schedule(value_at: Py<PyAny>) -> Schedule {
    Schedule::new(move |step, _| {
        gate::step_out(|py| {
            let value = value_at.call1(py, (step,)).and_then(|value| value.extract(py));
            value.unwrap_or_else(|error| {
                // A schedule cannot fail, but whatever takes its value refuses NaN.
                error.write_unraisable(py, None);
                f64::NAN
            })
        })
    })
}

/// Seeds numpy, PyTorch and MXNet from the engine's stream, before Python builds something random.
pub fn seed_python(py: Python<'_>) -> Result<()> {
    bridge(py, "seed_function")?.call1((sinnet::bindings::next_global(),))?;
    Ok(())
}

fn from_entries<'a, 'py>(
    py: Python<'py>,
    entries: impl Iterator<Item = (&'a String, &'a Argument)>,
) -> Result<Bound<'py, PyAny>> {
    let map = PyDict::new(py);
    for (key, value) in entries {
        map.set_item(key, from_argument(py, value)?)?;
    }
    Ok(map.into_any())
}

/// An argument from a config as a Python object.
fn from_argument<'py>(py: Python<'py>, argument: &Argument) -> Result<Bound<'py, PyAny>> {
    if let Some(entries) = argument.entries() {
        return from_entries(py, entries);
    }
    if let Ok(items) = Vec::<Argument>::from_argument(argument) {
        let list = PyList::empty(py);
        for item in &items {
            list.append(from_argument(py, item)?)?;
        }
        return Ok(list.into_any());
    }
    if let Ok(json) = Json::from_argument(argument) {
        return Ok(py.import("json")?.call_method1("loads", (json.to_string(),))?);
    }
    // JSON has no infinity or NaN.
    if let Ok(number) = f64::from_argument(argument) {
        return Ok(number.into_bound_py_any(py)?);
    }
    if let Ok(layer) = AnyModel::from_argument(argument) {
        return Ok(bridge(py, "model_of")?.call1((PyNode(layer.into()),))?);
    }
    if let Ok(initializer) = Initializer::from_argument(argument) {
        return Ok(EngineInitializer(initializer).into_bound_py_any(py)?);
    }
    let expected = "a layer, an initializer, plain data or the result of a Python function";
    Ok(argument.object::<Held>(expected)?.get(py)?)
}

/// One of the engine's initializers, called as Python's are.
#[pyclass(frozen, module = "sinnet._native")]
struct EngineInitializer(Initializer);

#[pymethods]
impl EngineInitializer {
    fn __call__<'py>(
        &self,
        ops: &Bound<'py, PyAny>,
        shape: Bound<'py, PyTuple>,
    ) -> Result<Bound<'py, PyAny>> {
        let seed = bridge(ops.py(), "draw_seed")?.call0()?.extract()?;
        let shape: Vec<usize> = shape.extract()?;
        let values = self.0.sample(&shape, &mut RandomStream::new(seed))?;
        Ok(ops.call_method1("asarray_f", (Array(values),))?)
    }
}
