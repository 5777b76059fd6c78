//! Running layers: the engine's from Python, and Python's from the engine.

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use sinnet::bindings::{Behaviour, with_random_seed};
use sinnet::{Backprop, Mode, Node, Value};

use super::PyNode;
use crate::bridge;
use crate::convert::values::{Typed, from_value, to_sample, to_value};
use crate::errors::{Result, in_python};
use crate::gate::share;
use crate::held::{Held, Keeper, gather};

#[pyclass(frozen, name = "Behaviour", module = "sinnet._native")]
pub(crate) struct PyBehaviour(Behaviour);

#[pymethods]
impl PyBehaviour {
    #[new]
    fn new(node: &PyNode) -> Self {
        Self(Behaviour::of(&node.0))
    }

    /// Calls the layer's own `Model`.
    #[staticmethod]
    fn python() -> Self {
        Self(Behaviour::foreign(python_forward, python_init))
    }

    fn install_forward(&self, node: &PyNode) {
        self.0.install_forward(&node.0);
    }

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
        let (x, y) = (to_sample(x)?, to_sample(y)?);
        share(py, || with_random_seed(seed, || self.0.initialize(&node.0, x.as_ref(), y.as_ref())))
    }

    fn predict(&self, py: Python<'_>, node: &PyNode, x: Typed<Value>) -> Result<Typed<Value>> {
        let Typed(x) = x;
        Ok(Typed(share(py, || self.0.call(&node.0, x, Mode::Predict))?.0))
    }

    /// Trains if there is a seed for dropout.
    fn call(
        &self,
        py: Python<'_>,
        node: &PyNode,
        x: Typed<Value>,
        seed: Option<u64>,
    ) -> Result<(Typed<Value>, PyBackprop)> {
        let Typed(x) = x;
        let (result, keepers) = gather(|| {
            share(py, || match seed {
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
    /// Of the callbacks of Python's layers.
    keepers: Vec<Py<Keeper>>,
}

#[pymethods]
impl PyBackprop {
    #[allow(non_snake_case)]
    fn __call__(&self, py: Python<'_>, dY: Typed<Value>) -> Result<Typed<Value>> {
        Ok(Typed(share(py, || self.backprop.call(dY.0))?))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.keepers.iter().try_for_each(|keeper| visit.call(keeper))
    }
}

fn python_forward(
    node: &Node,
    x: Value,
    mode: Mode,
) -> sinnet::Result<(Value, Backprop<Value, Value>)> {
    let seed = mode.is_train().then(|| node.random().next_u64());
    let ids = x.rows().is_ok_and(|rows| !rows.dtype().is_float()).then(|| x.clone());
    in_python(|py| {
        let result = bridge(py, "run_forward")?.call1((PyNode(node.clone()), Typed(x), seed))?;
        let (y, callback): (Bound<'_, PyAny>, Bound<'_, PyAny>) = result.extract()?;
        if mode == Mode::Predict {
            return Ok((to_value(&y)?, Backprop::new(Ok)));
        }
        let callback = Held::kept(&callback)?;
        let backprop = move |dy| {
            in_python(|py| match (callback.get(py)?.call1((from_value(py, dy)?,))?, &ids) {
                // The engine's layers lay out the gradient of ids like any other.
                (dx, Some(ids)) if dx.is_none() => Ok(ids.zero_gradient()?),
                (dx, _) => to_value(&dx),
            })
        };
        Ok((to_value(&y)?, Backprop::new(backprop)))
    })
}

fn python_init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> sinnet::Result<()> {
    let (x, y, seed) = (x.cloned().map(Typed), y.cloned().map(Typed), node.random().next_u64());
    in_python(|py| {
        Ok(bridge(py, "run_init")?.call1((PyNode(node.clone()), x, y, seed)).map(drop)?)
    })
}
