//! What `sinnet-shims` needs to run the Python package inside a Rust program.

use pyo3::prelude::*;
use sinnet::bindings::{foreign, set_shims};
use sinnet::{AnyModel, Backprop, Error, Mode, Model, Node, Value};

pub use crate::errors::{Failure, Result, in_python};
pub use crate::functions::{Function, register, seed_python};

use crate::bridge;
use crate::convert::values::{Typed, from_value, to_value};
use crate::held::Held;
use crate::model::{PyNode, shim};

/// A new `sinnet._native`.
pub fn native_module(py: Python<'_>) -> Bound<'_, PyModule> {
    pyo3::wrap_pymodule!(crate::_native)(py).into_bound(py)
}

/// A Python object as the result of a registered function, for Python's functions to take.
pub fn argument(object: &Bound<'_, PyAny>) -> impl std::any::Any + use<> {
    Held::new(object)
}

/// A `Model` of wrappers and built-in layers, as a tree that needs no `Model` to stay alive.
///
/// Each wrapper becomes a layer that owns the shim, and calls the wrapper's forward function with it.
pub fn take_layer(model: &Bound<'_, PyAny>) -> Result<AnyModel> {
    let py = model.py();
    let (root_node, wrappers): (PyNode, Vec<(PyNode, Py<PyAny>)>) =
        bridge(py, "release")?.call1((model,))?.extract()?;
    let mut root = root_node.0;
    for (PyNode(wrapper), run) in wrappers {
        let layer = Model::new(wrapper.name(), move |node, x, mode| forward(&run, node, x, mode));
        let layer = wrapper
            .dim_names()
            .iter()
            .fold(layer, |layer, dim| layer.with_dim(dim, wrapper.maybe_get_dim(dim)));
        let shims = wrapper
            .shims()
            .iter()
            .map(|held| Ok(shim::owning(&shim::to_object(py, &**held)?)))
            .collect::<PyResult<_>>()?;
        set_shims(&layer, shims);
        root.replace_node(&wrapper, &layer);
        if root == wrapper {
            root = layer.into();
        }
    }
    Ok(root.typed())
}

fn forward(
    run: &Py<PyAny>,
    node: &Node,
    x: Value,
    mode: Mode,
) -> sinnet::Result<(Value, Backprop<Value, Value>)> {
    let seed = mode.is_train().then(|| node.random().next_u64());
    let (y, callback) = in_python(|py| {
        let shims = node
            .shims()
            .iter()
            .map(|held| shim::to_object(py, &**held))
            .collect::<PyResult<Vec<_>>>()?;
        let arguments = (shims, node.ops().device().to_string(), Typed(x.clone()), seed);
        let (Typed(y), callback): (Typed<Value>, Py<PyAny>) =
            run.bind(py).call1(arguments)?.extract()?;
        Ok((y, callback))
    })?;
    let backprop = move |dy| {
        like_input(in_python(|py| to_value(&callback.bind(py).call1((from_value(py, dy)?,))?))?, &x)
    };
    Ok((y, Backprop::new(backprop)))
}

/// A gradient with the type of its input: a list for a list, and zeros where Python has `None`.
fn like_input(dx: Value, x: &Value) -> sinnet::Result<Value> {
    if foreign(&dx).is_some() {
        return x.zero_gradient();
    }
    if !matches!(x, Value::Tuple(_) | Value::List(_) | Value::Sequences(_)) {
        return Ok(dx);
    }
    let (gradients, inputs) = (dx.into_items()?, x.clone().into_items()?);
    if gradients.len() != inputs.len() {
        return Err(Error::mismatch(format!("{} gradients", inputs.len()), gradients.len()));
    }
    let items = gradients
        .into_iter()
        .zip(&inputs)
        .map(|(dx, x)| like_input(dx, x))
        .collect::<sinnet::Result<_>>()?;
    Ok(if matches!(x, Value::Tuple(_)) { Value::Tuple(items) } else { Value::list(items) })
}
