//! What `sinnet-shims` needs to run the Python package inside a Rust program.

use pyo3::prelude::*;
use sinnet::bindings::{foreign, set_shims};
use sinnet::{AnyModel, Backprop, Error, Mode, Model, Node, Value};

pub use crate::calls::in_python;
pub use crate::errors::{Failure, Result};
pub use crate::functions::{Function, register, seed_python};

use crate::bridge::bridge;
use crate::convert::values::{Typed, from_value, to_value};
use crate::held::Held;
use crate::model::behaviour::training_seed;
use crate::model::{PyNode, shim};
use crate::ops::gpu_id;

/// A new `sinnet._native`.
pub fn native_module(py: Python<'_>) -> Bound<'_, PyModule> {
    pyo3::wrap_pymodule!(crate::_native)(py).into_bound(py)
}

/// A Python object as the result of a registered function, for Python's functions to take.
pub fn argument(object: &Bound<'_, PyAny>) -> impl std::any::Any + use<> {
    Held::new(object)
}

/// What `sinnet._bridge.release` makes of a `Model`.
#[derive(FromPyObject)]
struct ReleasedTree {
    root: PyNode,
    wrappers: Vec<ReleasedWrapper>,
}

/// A layer that wraps a model of another framework.
#[derive(FromPyObject)]
struct ReleasedWrapper {
    node: PyNode,
    /// Its forward function, which takes the shims to run.
    run: Py<PyAny>,
}

/// A `Model` of wrappers and built-in layers, as a tree that needs no `Model` to stay alive.
pub fn take_layer(model: &Bound<'_, PyAny>) -> Result<AnyModel> {
    let py = model.py();
    let tree: ReleasedTree = bridge(py, "release")?.call1((model,))?.extract()?;
    let PyNode(mut root) = tree.root;
    for ReleasedWrapper { node: PyNode(wrapper), run } in tree.wrappers {
        let layer = owning_layer(py, &wrapper, run)?;
        root.replace_node(&wrapper, &layer);
        if root == wrapper {
            root = layer.into();
        }
    }
    Ok(root.typed())
}

/// A layer like `wrapper` that owns its shims, and calls `run` with them.
fn owning_layer(py: Python<'_>, wrapper: &Node, run: Py<PyAny>) -> Result<AnyModel> {
    let mut layer = Model::new(wrapper.name(), move |node, x, mode| forward(&run, node, x, mode));
    for dim in wrapper.dim_names() {
        layer = layer.with_dim(&dim, wrapper.maybe_get_dim(&dim));
    }
    let shims = shim::objects_of(py, wrapper)?;
    set_shims(&layer, shims.iter().map(shim::owning).collect());
    Ok(layer)
}

fn forward(
    run: &Py<PyAny>,
    node: &Node,
    x: Value,
    mode: Mode,
) -> sinnet::Result<(Value, Backprop<Value, Value>)> {
    let seed = training_seed(node, mode);
    let (Typed(y), callback): (Typed<Value>, Py<PyAny>) = in_python(|py| {
        let shims = shim::objects_of(py, node)?;
        let arguments = (shims, gpu_id(node.ops().device()), Typed(x.clone()), seed);
        Ok(run.bind(py).call1(arguments)?.extract()?)
    })?;
    let backprop = move |dy| {
        let dx = in_python(|py| to_value(&callback.bind(py).call1((from_value(py, dy)?,))?))?;
        like_input(dx, &x)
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
    let gradients = dx.into_items()?;
    let inputs = x.clone().into_items()?;
    if gradients.len() != inputs.len() {
        return Err(Error::mismatch(format!("{} gradients", inputs.len()), gradients.len()));
    }
    let mut items = Vec::with_capacity(inputs.len());
    for (gradient, input) in gradients.into_iter().zip(&inputs) {
        items.push(like_input(gradient, input)?);
    }
    Ok(if matches!(x, Value::Tuple(_)) { Value::Tuple(items) } else { Value::list(items) })
}
