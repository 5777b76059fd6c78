//! The handle through which a Python `Model` reads and changes its layer.

pub(crate) mod behaviour;
pub(crate) mod files;
pub(crate) mod plan;
pub(crate) mod shim;
mod ties;

use pyo3::prelude::*;
use sinnet::bindings::{self, IndexAttr};
use sinnet::{Attr, Device, Node, Order, Presence};

use crate::convert::arrays::{self, Array};
use crate::convert::attrs::{from_attr, to_attr, to_index};
use crate::convert::values::Typed;
use crate::errors::Result;
use crate::gate;
use crate::held::{Keeper, gather};
use crate::ops::PyOps;
use ties::Ties;

#[pyclass(frozen, from_py_object, name = "Node", module = "sinnet._native")]
#[derive(Clone)]
pub(crate) struct PyNode(pub(crate) Node);

fn presence(presence: Presence) -> Option<bool> {
    (presence != Presence::Declared).then_some(presence == Presence::Set)
}

fn handles(nodes: Vec<Node>) -> Vec<PyNode> {
    nodes.into_iter().map(PyNode).collect()
}

impl PyNode {
    /// Puts this layer's name in front of an error.
    fn named<T>(&self, result: sinnet::Result<T>) -> Result<T> {
        Ok(result.map_err(|error| self.0.locate(&self.0, error))?)
    }

    fn live(&self, name: &str, is_grad: bool) -> Result<Array> {
        let present = if is_grad { self.0.get_grad(name) } else { self.0.get_param(name) };
        let present = self.named(present)?;
        if present.lender().is_some() {
            return Ok(Array(present));
        }
        drop(present);
        // An update on another thread has checked that nothing which it writes is lent.
        let live = gate::alone(|| {
            bindings::replace_tensor(&self.0, name, is_grad, |tensor| {
                arrays::make_live(tensor, !is_grad)
            })
        });
        self.named(live).map(Array)
    }
}

#[pymethods]
impl PyNode {
    #[new]
    fn new(name: String) -> Self {
        let node = Node::from(sinnet::layers::noop::<sinnet::Value>());
        node.set_name(name);
        Self(node)
    }

    #[getter]
    fn id(&self) -> u64 {
        self.0.id()
    }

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
        if let Device::Cuda(number) = self.0.ops().device() { Some(number) } else { None }
    }

    fn set_ops(&self, ops: &PyOps) {
        bindings::set_ops(&self.0, ops.0.clone());
    }

    fn to_ops(&self, ops: &PyOps) -> Result<()> {
        let ties = Ties::of(&self.0);
        self.0.to_ops(&ops.0)?;
        ties.restore(&self.0)
    }

    fn dim_names(&self) -> Vec<String> {
        self.0.dim_names()
    }

    fn has_dim(&self, name: &str) -> Option<bool> {
        presence(self.0.has_dim(name))
    }

    fn get_dim(&self, name: &str) -> Result<usize> {
        self.named(self.0.get_dim(name))
    }

    fn declare_dim(&self, name: &str, value: Option<usize>) {
        self.0.typed::<sinnet::Value, sinnet::Value>().with_dim(name, value);
    }

    fn set_dim(&self, name: &str, value: usize, force: bool) -> Result<()> {
        self.named(if force { self.0.force_dim(name, value) } else { self.0.set_dim(name, value) })
    }

    fn param_names(&self) -> Vec<String> {
        self.0.param_names()
    }

    fn has_param(&self, name: &str) -> Option<bool> {
        presence(self.0.has_param(name))
    }

    fn get_param(&self, name: &str) -> Result<Array> {
        self.live(name, false)
    }

    fn set_param(&self, name: &str, value: Option<&Bound<'_, PyAny>>) -> Result<()> {
        self.named(self.0.set_param(name, value.map(arrays::to_param).transpose()?))
    }

    fn grad_names(&self) -> Vec<String> {
        self.0.grad_names()
    }

    fn get_grad(&self, name: &str) -> Result<Array> {
        self.live(name, true)
    }

    /// Sets or adds to a gradient. An array over the old one stays live if it is only set to itself.
    fn change_grad(&self, name: &str, grad: Array, add: bool) -> Result<()> {
        let Array(mut grad) = grad;
        self.named(bindings::expect_known_gradient(&self.0, &grad.clone().into()))?;
        if let Some(param) =
            self.0.maybe_get_param(name).filter(|param| param.dtype() != grad.dtype())
        {
            grad = grad.to_float(param.dtype())?;
        }
        self.named(match self.0.maybe_get_grad(name) {
            Some(old) if add => {
                // With this handle gone, the sum needs no copy.
                drop(old);
                self.0.inc_grad(name, &grad)
            }
            Some(old) if arrays::is_same(&old, &grad) => Ok(()),
            _ => self.0.set_grad(name, &grad.detached()?),
        })
    }

    /// Fails if `gradient` comes from a layer that cannot compute one.
    fn expect_known_gradient(&self, gradient: &Bound<'_, PyAny>) -> Result<()> {
        // Converting takes time, and is seldom needed.
        if !bindings::has_unknown_gradients() {
            return Ok(());
        }
        let Typed(gradient): Typed<sinnet::Value> = gradient.extract()?;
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

    fn set_attr(&self, name: &str, value: &Bound<'_, PyAny>) -> Result<Vec<Py<Keeper>>> {
        let (attr, keepers) = gather(|| to_attr(value, self.0.id(), name));
        self.0.set_attr(name, attr?);
        Ok(keepers)
    }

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
        presence(self.0.has_ref(name))
    }

    fn get_ref(&self, name: &str) -> Result<Self> {
        self.named(self.0.get_ref(name)).map(Self)
    }

    fn set_ref(&self, name: &str, target: Option<Self>, check: bool) -> Result<()> {
        let target = target.as_ref().map(|target| &target.0);
        if !check {
            bindings::set_ref_unchecked(&self.0, name, target);
            return Ok(());
        }
        self.named(self.0.set_ref(name, target))
    }

    fn shims<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.0.shims().iter().map(|shim| shim::to_object(py, &**shim)).collect()
    }

    fn set_shims(&self, shims: Vec<Bound<'_, PyAny>>) -> PyResult<Vec<Py<Keeper>>> {
        let (shims, keepers) =
            gather(|| shims.iter().map(shim::from_object).collect::<PyResult<_>>());
        bindings::set_shims(&self.0, shims?);
        Ok(keepers)
    }

    fn children(&self) -> Vec<Self> {
        handles(self.0.children())
    }

    fn set_children(&self, children: Vec<Self>) -> Result<()> {
        Ok(self.0.set_children(children.into_iter().map(|child| child.0).collect())?)
    }

    fn walk(&self, order: &str) -> Result<Vec<Self>> {
        Ok(handles(self.0.walk(match order {
            "bfs" => Order::BreadthFirst,
            "dfs_pre" => Order::PreOrder,
            "dfs_post" => Order::PostOrder,
            _ => {
                return Err(sinnet::Error::invalid(format!(
                    "Invalid order {order:?}: use \"bfs\", \"dfs_pre\" or \"dfs_post\""
                ))
                .into());
            }
        })))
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

    fn to_dict<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        files::from_model_dict(py, self.0.to_dict_with(|_| Ok(Vec::new()))?)
    }

    fn load_dict(&self, state: &Bound<'_, PyAny>, load_shims: &Bound<'_, PyAny>) -> Result<()> {
        let load_shims =
            || Ok(load_shims.call0().map(drop).map_err(crate::errors::Failure::from)?);
        let ties = Ties::of(&self.0);
        self.0.from_dict_with(&files::to_model_dict(state, files::Purpose::Load)?, load_shims)?;
        ties.restore(&self.0)
    }

    fn can_load_dict(&self, state: &Bound<'_, PyAny>, strict: bool) -> bool {
        files::to_model_dict(state, files::Purpose::Load)
            .is_ok_and(|dict| self.0.can_from_dict(&dict, strict))
    }
}
