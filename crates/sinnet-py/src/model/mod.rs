//! The handle through which a Python `Model` reads and changes its layer.

pub(crate) mod behaviour;
pub(crate) mod files;
pub(crate) mod plan;
pub(crate) mod shim;
mod tensors;
mod ties;

use pyo3::prelude::*;
use sinnet::bindings::{self, IndexAttr};
use sinnet::{Attr, Node, Order, Presence, Tensor, Value};

use crate::calls::in_engine;
use crate::convert::arrays::{self, Array};
use crate::convert::attrs::{from_attr, to_attr};
use crate::convert::index::to_index;
use crate::convert::values::Typed;
use crate::errors::{Failure, Result};
use crate::held::{Keeper, gather};
use crate::ops::{PyOps, gpu_id};
use files::Purpose;
use ties::Ties;

#[pyclass(frozen, from_py_object, name = "Node", module = "sinnet._native")]
#[derive(Clone)]
pub(crate) struct PyNode(pub(crate) Node);

/// An order in which to visit the layers of a tree.
#[pyclass(
    frozen,
    from_py_object,
    name = "Order",
    module = "sinnet._native",
    rename_all = "SCREAMING_SNAKE_CASE"
)]
#[derive(Clone, Copy)]
pub(crate) enum PyOrder {
    BreadthFirst,
    PreOrder,
    PostOrder,
}

impl From<PyOrder> for Order {
    fn from(order: PyOrder) -> Self {
        match order {
            PyOrder::BreadthFirst => Self::BreadthFirst,
            PyOrder::PreOrder => Self::PreOrder,
            PyOrder::PostOrder => Self::PostOrder,
        }
    }
}

/// The answer of Thinc's `has_dim`, `has_param` and `has_ref`, which is `None` for a name that is
/// declared but has no value.
fn thincs_answer(presence: Presence) -> Option<bool> {
    if presence == Presence::Declared { None } else { Some(presence == Presence::Set) }
}

fn handles(nodes: Vec<Node>) -> Vec<PyNode> {
    nodes.into_iter().map(PyNode).collect()
}

impl PyNode {
    /// Puts this layer's name in front of an error.
    fn named<T>(&self, result: sinnet::Result<T>) -> Result<T> {
        Ok(result.map_err(|error| self.0.locate(&self.0, error))?)
    }

    /// `grad` in the type of the param `name`. Fails if it is from a layer that cannot compute one.
    fn checked_grad(&self, name: &str, Array(grad): Array) -> Result<Tensor> {
        self.named(bindings::expect_known_gradient(&self.0, &grad.clone().into()))?;
        match self.0.maybe_get_param(name) {
            Some(param) if param.dtype() != grad.dtype() => Ok(grad.to_float(param.dtype())?),
            _ => Ok(grad),
        }
    }
}

#[pymethods]
impl PyNode {
    /// A layer with no state, whose `Model` then installs its functions.
    #[new]
    fn new(name: String) -> Self {
        let node = Node::from(sinnet::layers::noop::<Value>());
        node.set_name(name);
        Self(node)
    }

    #[getter]
    fn id(&self) -> u64 {
        self.0.id()
    }

    /// The id of the layer that this one is a copy of.
    #[getter]
    fn origin(&self) -> Option<u64> {
        bindings::origin(&self.0)
    }

    #[getter]
    fn name(&self) -> String {
        self.0.name()
    }

    #[setter]
    fn set_name(&self, name: String) {
        self.0.set_name(name);
    }

    /// The number of its GPU.
    #[getter]
    fn gpu_id(&self) -> Option<usize> {
        gpu_id(self.0.ops().device())
    }

    /// Sets the device of this layer alone, and moves nothing.
    fn set_ops(&self, ops: &PyOps) {
        bindings::set_ops(&self.0, ops.0.clone());
    }

    /// Moves the whole tree to a device.
    fn to_ops(&self, ops: &PyOps) -> Result<()> {
        let ties = Ties::of(&self.0);
        self.0.to_ops(&ops.0)?;
        ties.restore(&self.0)
    }

    fn dim_names(&self) -> Vec<String> {
        self.0.dim_names()
    }

    fn has_dim(&self, name: &str) -> Option<bool> {
        thincs_answer(self.0.has_dim(name))
    }

    fn get_dim(&self, name: &str) -> Result<usize> {
        self.named(self.0.get_dim(name))
    }

    fn declare_dim(&self, name: &str, value: Option<usize>) {
        self.0.typed::<Value, Value>().with_dim(name, value);
    }

    fn set_dim(&self, name: &str, value: usize, force: bool) -> Result<()> {
        self.named(if force { self.0.force_dim(name, value) } else { self.0.set_dim(name, value) })
    }

    fn param_names(&self) -> Vec<String> {
        self.0.param_names()
    }

    fn has_param(&self, name: &str) -> Option<bool> {
        thincs_answer(self.0.has_param(name))
    }

    fn get_param(&self, name: &str) -> Result<Array> {
        self.named(tensors::live_param(&self.0, name)).map(Array)
    }

    fn set_param(&self, name: &str, value: Option<&Bound<'_, PyAny>>) -> Result<()> {
        let value = value.map(arrays::to_param).transpose()?;
        self.named(self.0.set_param(name, value))
    }

    fn grad_names(&self) -> Vec<String> {
        self.0.grad_names()
    }

    fn get_grad(&self, name: &str) -> Result<Array> {
        self.named(tensors::live_grad(&self.0, name)).map(Array)
    }

    /// Sets a gradient to a copy of `grad`. Setting it to a view of itself keeps that view live.
    fn set_grad(&self, name: &str, grad: Array) -> Result<()> {
        let grad = self.checked_grad(name, grad)?;
        if self.0.maybe_get_grad(name).is_some_and(|old| arrays::is_same(&old, &grad)) {
            return Ok(());
        }
        self.named(self.0.set_grad(name, &grad.detached()?))
    }

    fn inc_grad(&self, name: &str, grad: Array) -> Result<()> {
        let grad = self.checked_grad(name, grad)?;
        if !self.0.has_grad(name) {
            // The layer keeps its first gradient, so that must not be the caller's memory.
            return self.named(self.0.set_grad(name, &grad.detached()?));
        }
        self.named(self.0.inc_grad(name, &grad))
    }

    /// Fails if `gradient` comes from a layer that cannot compute one.
    fn expect_known_gradient(&self, gradient: &Bound<'_, PyAny>) -> Result<()> {
        // Converting takes time, and is seldom needed.
        if !bindings::has_unknown_gradients() {
            return Ok(());
        }
        let Typed(gradient): Typed<Value> = gradient.extract()?;
        self.named(bindings::expect_known_gradient(&self.0, &gradient))
    }

    fn attr_names(&self) -> Vec<String> {
        self.0.attr_names()
    }

    fn has_attr(&self, name: &str) -> bool {
        self.0.maybe_get_attr(name).is_some()
    }

    fn get_attr<'py>(&self, py: Python<'py>, name: &str) -> Result<Bound<'py, PyAny>> {
        from_attr(py, self.named(self.0.get_attr(name))?)
    }

    /// Returns the keepers of the value, which the `Model` must store.
    fn set_attr(&self, name: &str, value: &Bound<'_, PyAny>) -> Result<Vec<Py<Keeper>>> {
        let (attr, keepers) = gather(|| to_attr(value, self.0.id(), name));
        self.0.set_attr(name, attr?);
        Ok(keepers)
    }

    /// Sets the attr `index` of a layer that indexes its input.
    fn set_index(&self, index: &Bound<'_, PyAny>) -> Result<()> {
        self.0.set_attr("index", Attr::custom(IndexAttr(to_index(index)?)));
        Ok(())
    }

    fn remove_attr(&self, name: &str) -> bool {
        bindings::remove_attr(&self.0, name)
    }

    fn ref_names(&self) -> Vec<String> {
        self.0.ref_names()
    }

    fn has_ref(&self, name: &str) -> Option<bool> {
        thincs_answer(self.0.has_ref(name))
    }

    fn get_ref(&self, name: &str) -> Result<Self> {
        self.named(self.0.get_ref(name)).map(Self)
    }

    /// Fails unless `target` is in this layer's tree.
    fn set_ref(&self, name: &str, target: Option<&Self>) -> Result<()> {
        self.named(self.0.set_ref(name, target.map(|target| &target.0)))
    }

    /// For a tree that is still being put together.
    fn set_ref_unchecked(&self, name: &str, target: Option<&Self>) {
        bindings::set_ref_unchecked(&self.0, name, target.map(|target| &target.0));
    }

    fn shims<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        shim::objects_of(py, &self.0)
    }

    /// Returns the keepers of the shims, which the `Model` must store.
    fn set_shims(&self, shims: Vec<Bound<'_, PyAny>>) -> PyResult<Vec<Py<Keeper>>> {
        let (shims, keepers) = gather(|| shims.iter().map(shim::kept).collect::<PyResult<_>>());
        bindings::set_shims(&self.0, shims?);
        Ok(keepers)
    }

    fn children(&self) -> Vec<Self> {
        handles(self.0.children())
    }

    fn set_children(&self, children: Vec<Self>) -> Result<()> {
        Ok(self.0.set_children(children.into_iter().map(|child| child.0).collect())?)
    }

    fn walk(&self, order: PyOrder) -> Vec<Self> {
        handles(self.0.walk(order.into()))
    }

    /// The fast paths that training takes on `x`, one a line.
    fn describe(&self, py: Python<'_>, x: Typed<Value>) -> Result<String> {
        in_engine(py, || self.0.describe(&x.0))
    }

    fn copy(&self) -> Result<Self> {
        Ok(Self(self.0.copy()?))
    }

    /// Ties the params that are tied in `original`, of which this tree is a copy.
    fn tie_like(&self, original: &Self) -> Result<()> {
        Ties::of(&original.0).restore(&self.0)
    }

    fn remove_node(&self, node: &Self) {
        self.0.remove_node(&node.0);
    }

    fn replace_node(&self, old: &Self, new: &Self) -> bool {
        self.0.replace_node(&old.0, &new.0)
    }

    /// The tree's state without that of its shims, which Python adds.
    fn to_dict<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        files::from_model_dict(py, self.0.to_dict_with(|_| Ok(Vec::new()))?)
    }

    /// Loads `state`, whole or not at all. It calls `load_shims` once all the rest is known to fit.
    fn load_dict(&self, state: &Bound<'_, PyAny>, load_shims: &Bound<'_, PyAny>) -> Result<()> {
        let ties = Ties::of(&self.0);
        let dict = files::to_model_dict(state, Purpose::Load)?;
        self.0.from_dict_with(&dict, || {
            load_shims.call0().map_err(Failure::from)?;
            Ok(())
        })?;
        ties.restore(&self.0)
    }

    fn can_load_dict(&self, state: &Bound<'_, PyAny>, strict: bool) -> bool {
        files::to_model_dict(state, Purpose::Load)
            .is_ok_and(|dict| self.0.can_from_dict(&dict, strict))
    }
}
