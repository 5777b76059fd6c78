//! Python's registered functions in the engine's registry.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use sinnet::config::{Argument, Arguments, FromArgument, Json, Registry, Signature};
use sinnet::initializers::Initializer;
use sinnet::schedules::Schedule;
use sinnet::{AnyModel, RandomStream};

use crate::convert::arrays::Array;
use crate::errors::{Result, in_python};
use crate::held::Held;
use crate::model::PyNode;
use crate::registry::to_initializer;

/// A registered function, as `sinnet._functions` describes it.
#[derive(FromPyObject)]
pub struct Function {
    kind: String,
    name: String,
    /// Each key with its default as JSON, if it has one.
    keys: Vec<(String, Option<String>)>,
    /// Takes a dict of arguments.
    call: Py<PyAny>,
}

/// Adds a function. `take_layer` turns the `Model` that a layer's function returns into the engine's.
pub fn register(
    registry: &mut Registry,
    function: Function,
    take_layer: fn(&Bound<'_, PyAny>) -> Result<AnyModel>,
) -> sinnet::Result<()> {
    let Function { kind, name, keys, call } = function;
    let mut signature = Signature::new();
    for (key, default) in &keys {
        signature = match default {
            Some(default) => {
                signature.optional(key, default.parse::<Json>().map_err(sinnet::Error::invalid)?)
            }
            None => signature.required(key),
        };
    }
    let call = move |arguments: &Arguments<'_>| {
        let given = keys
            .iter()
            .map(|(key, _)| Ok((key, arguments.get::<Argument>(key)?)))
            .collect::<sinnet::Result<Vec<_>>>()?;
        in_python(|py| {
            seed_python(py)?;
            Ok(call
                .call1(py, (from_entries(py, given.iter().map(|(key, value)| (*key, value)))?,))?)
        })
    };
    match kind.as_str() {
        "layers" => registry.register(&kind, &name, signature, move |arguments| {
            let layer = call(arguments)?;
            in_python(|py| take_layer(layer.bind(py)))
        }),
        "initializers" => registry.register(&kind, &name, signature, move |arguments| {
            let function = call(arguments)?;
            in_python(|py| Ok(to_initializer(function.bind(py))?))
        }),
        "schedules" => registry.register(&kind, &name, signature, move |arguments| {
            let at = call(arguments)?;
            // Whatever takes a schedule refuses NaN.
            Ok(Schedule::new(move |step, _| {
                crate::gate::step_out(|py| {
                    let value = at.call1(py, (step,)).and_then(|value| value.extract(py));
                    value.map_err(|error| error.write_unraisable(py, None)).unwrap_or(f64::NAN)
                })
            }))
        }),
        _ => registry.register(&kind, &name, signature, move |arguments| {
            let object = call(arguments)?;
            in_python(|py| Ok(Held::new(object.bind(py))))
        }),
    }
    Ok(())
}

/// Seeds numpy, PyTorch and MXNet from the engine's stream, before Python builds something random.
pub fn seed_python(py: Python<'_>) -> Result<()> {
    crate::bridge(py, "seed_function")?.call1((sinnet::bindings::next_global(),))?;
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

fn from_argument<'py>(py: Python<'py>, argument: &Argument) -> Result<Bound<'py, PyAny>> {
    Ok(if let Some(entries) = argument.entries() {
        from_entries(py, entries)?
    } else if let Ok(items) = Vec::<Argument>::from_argument(argument) {
        items
            .iter()
            .map(|item| from_argument(py, item))
            .collect::<Result<Vec<_>>>()?
            .into_bound_py_any(py)?
    } else if let Ok(json) = Json::from_argument(argument) {
        py.import("json")?.call_method1("loads", (json.to_string(),))?
    } else if let Ok(number) = f64::from_argument(argument) {
        // JSON has no infinity or NaN.
        number.into_bound_py_any(py)?
    } else if let Ok(layer) = AnyModel::from_argument(argument) {
        crate::bridge(py, "model_of")?.call1((PyNode(layer.into()),))?
    } else if let Ok(initializer) = Initializer::from_argument(argument) {
        EngineInitializer(initializer).into_bound_py_any(py)?
    } else {
        argument
            .object::<Held>(
                "a layer, an initializer, plain data or the result of a Python function",
            )?
            .get(py)?
    })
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
        let seed = crate::bridge(ops.py(), "draw_seed")?.call0()?.extract()?;
        let values =
            self.0.sample(&shape.extract::<Vec<usize>>()?, &mut RandomStream::new(seed))?;
        Ok(ops.call_method1("asarray_f", (Array(values),))?)
    }
}
