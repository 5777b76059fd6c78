//! Running layers: the engine's from Python, and Python's from the engine.

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use sinnet::bindings::{Behaviour, with_random_seed};
use sinnet::{Backprop, Mode, Node, Value};

use super::PyNode;
use crate::bridge::bridge;
use crate::calls::{in_engine, in_python};
use crate::convert::values::{Typed, from_value, to_sample, to_value};
use crate::errors::Result;
use crate::held::{Held, Keeper, gather};

/// A pair of forward and init functions, which can be called with any layer or installed in one.
#[pyclass(frozen, name = "Behaviour", module = "sinnet._native")]
pub(crate) struct PyBehaviour(Behaviour);

#[pymethods]
impl PyBehaviour {
    /// The functions that `node` has now.
    #[new]
    fn new(node: &PyNode) -> Self {
        Self(Behaviour::of(&node.0))
    }

    /// The functions of a layer that is written in Python. They call the layer's `Model`.
    #[staticmethod]
    fn python() -> Self {
        Self(Behaviour::foreign(python_forward, python_init))
    }

    fn install_forward(&self, node: &PyNode) {
        self.0.install_forward(&node.0);
    }

    /// Notes that `node` runs this forward function inside a hook such as `with_debug`.
    fn mark_as_watched(&self, node: &PyNode) {
        self.0.mark_as_watched(&node.0);
    }

    fn install_init(&self, node: &PyNode) {
        self.0.install_init(&node.0);
    }

    fn initialize(
        &self,
        py: Python<'_>,
        node: &PyNode,
        x: &Bound<'_, PyAny>,
        y: &Bound<'_, PyAny>,
        seed: u64,
    ) -> Result<()> {
        let x = to_sample(x)?;
        let y = to_sample(y)?;
        in_engine(py, || {
            with_random_seed(seed, || self.0.initialize(&node.0, x.as_ref(), y.as_ref()))
        })
    }

    fn predict(&self, py: Python<'_>, node: &PyNode, x: Typed<Value>) -> Result<Typed<Value>> {
        let Typed(x) = x;
        let (y, _) = in_engine(py, || self.0.call(&node.0, x, Mode::Predict))?;
        Ok(Typed(y))
    }

    /// The output and its callback. With a seed for dropout, this is a call in training.
    fn call(
        &self,
        py: Python<'_>,
        node: &PyNode,
        x: Typed<Value>,
        seed: Option<u64>,
    ) -> Result<(Typed<Value>, PyBackprop)> {
        let Typed(x) = x;
        let (result, keepers) = gather(|| {
            in_engine(py, || match seed {
                Some(seed) => with_random_seed(seed, || self.0.call(&node.0, x, Mode::Train)),
                None => self.0.call(&node.0, x, Mode::Evaluate),
            })
        });
        let (y, backprop) = result?;
        Ok((Typed(y), PyBackprop { backprop, keepers }))
    }
}

#[pyclass(frozen, name = "Backprop", module = "sinnet._native")]
pub(crate) struct PyBackprop {
    backprop: Backprop<Value, Value>,
    /// These own the callbacks of the Python layers inside it.
    keepers: Vec<Py<Keeper>>,
}

#[pymethods]
impl PyBackprop {
    #[allow(non_snake_case)]
    fn __call__(&self, py: Python<'_>, dY: Typed<Value>) -> Result<Typed<Value>> {
        Ok(Typed(in_engine(py, || self.backprop.call(dY.0))?))
    }

    /// The backward pass for the gradients of the params alone.
    #[allow(non_snake_case)]
    fn for_params(&self, py: Python<'_>, dY: Typed<Value>) -> Result<()> {
        in_engine(py, || self.backprop.call_for_params(dY.0))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        for keeper in &self.keepers {
            visit.call(keeper)?;
        }
        Ok(())
    }
}

/// A seed for Python's generators if this is a call in training. Other calls draw nothing.
pub(crate) fn training_seed(node: &Node, mode: Mode) -> Option<u64> {
    if mode.is_train() { Some(node.random().next_u64()) } else { None }
}

fn python_forward(
    node: &Node,
    x: Value,
    mode: Mode,
) -> sinnet::Result<(Value, Backprop<Value, Value>)> {
    let seed = training_seed(node, mode);
    let takes_ids = x.rows().is_ok_and(|rows| !rows.dtype().is_float());
    let ids = if takes_ids { Some(x.clone()) } else { None };
    in_python(|py| {
        let result = bridge(py, "run_forward")?.call1((PyNode(node.clone()), Typed(x), seed))?;
        let (y, callback): (Bound<'_, PyAny>, Bound<'_, PyAny>) = result.extract()?;
        let backprop = if mode == Mode::Predict {
            // It is never called.
            Backprop::new(Ok)
        } else {
            python_backprop(Held::kept(&callback)?, ids)
        };
        Ok((to_value(&y)?, backprop))
    })
}

/// Calls the `callback` of a Python layer. `ids` is the layer's input, if that was whole numbers.
fn python_backprop(callback: Held, ids: Option<Value>) -> Backprop<Value, Value> {
    Backprop::new(move |dy| {
        in_python(|py| {
            let dx = callback.get(py)?.call1((from_value(py, dy)?,))?;
            match &ids {
                // Ids have no gradient, but the engine's layers expect one with their layout.
                Some(ids) if dx.is_none() => Ok(ids.zero_gradient()?),
                _ => to_value(&dx),
            }
        })
    })
}

fn python_init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> sinnet::Result<()> {
    let x = x.cloned().map(Typed);
    let y = y.cloned().map(Typed);
    let seed = node.random().next_u64();
    in_python(|py| {
        bridge(py, "run_init")?.call1((PyNode(node.clone()), x, y, seed))?;
        Ok(())
    })
}
