use std::collections::{HashMap, HashSet};

use super::node::find;
use super::unknown_gradient::forget_unknown_gradients;
use super::{Node, Order, Presence, Restore, State};
use crate::initializers::Initializer;
use crate::{Error, Ops, Optimize, Result, Tensor};

/// Names one param of one layer, for as long as the process lasts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ParamKey {
    /// The layer's [`id`](Node::id).
    pub id: u64,
    /// The param's name.
    pub name: String,
}

impl ParamKey {
    /// The key of the param `name` of the layer `id`.
    pub fn new(id: u64, name: impl Into<String>) -> Self {
        Self { id, name: name.into() }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Param {
    pub(crate) value: Option<Tensor>,
    pub(crate) grad: Option<Tensor>,
    /// A param that was only set has none.
    pub(crate) declaration: Option<Declaration>,
}

/// Picks the tensors of a param that a change writes to.
type Written = fn(&Param) -> [Option<&Tensor>; 2];

/// A param's shape and the source of its first values.
#[derive(Clone)]
pub(crate) struct Declaration {
    pub(super) dims: Vec<String>,
    /// From the sizes of `dims`.
    pub(super) shape: fn(&[usize]) -> Vec<usize>,
    pub(super) initializer: Initializer,
}

impl Param {
    pub(super) fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        [&mut self.value, &mut self.grad].into_iter().flatten()
    }
    /// Replaces the value, and drops a gradient that no longer fits it.
    pub(crate) fn set(&mut self, value: Option<Tensor>) {
        self.grad.take_if(|grad| {
            value.as_ref().is_none_or(|value| expect_alike("", value, grad).is_err())
        });
        self.value = value;
    }
}

/// Fails unless `actual` has the shape and type of `expected`.
fn expect_alike(what: &str, expected: &Tensor, actual: &Tensor) -> Result<()> {
    if (expected.shape(), expected.dtype()) == (actual.shape(), actual.dtype()) {
        return Ok(());
    }
    let describe = |tensor: &Tensor| format!("{} {:?}", tensor.dtype(), tensor.shape());
    Err(Error::mismatch(format!("{what} to be {}", describe(expected)), describe(actual)))
}

pub(crate) fn expect_shape(name: &str, shape: &[usize], value: &Tensor) -> Result<()> {
    if shape == value.shape() {
        return Ok(());
    }
    Err(Error::mismatch(
        format!("param {name:?} of shape {shape:?}"),
        format!("{:?}", value.shape()),
    ))
}

impl State {
    fn param_value(&self, name: &str) -> Result<&Tensor> {
        find(&self.params, "param", name)?.value.as_ref().ok_or_else(|| Error::unset("param", name))
    }

    /// Fails if `value` has another shape than the dims of the param `name` give. Says whether they give one.
    pub(crate) fn check_declared_shape(&self, name: &str, value: &Tensor) -> Result<bool> {
        let shape = self.declared_shape(name);
        shape.map_or(Ok(false), |shape| expect_shape(name, &shape, value).map(|()| true))
    }

    /// The shape of the param `name`, if it is declared with dims that are set.
    pub(crate) fn declared_shape(&self, name: &str) -> Option<Vec<usize>> {
        let Declaration { dims, shape, .. } = self.params.get(name)?.declaration.as_ref()?;
        Some(shape(&dims.iter().map(|dim| self.get_dim(dim).ok()).collect::<Option<Vec<_>>>()?))
    }

    /// `grad` on this layer's device, if it fits the param `name`.
    fn checked_grad(&self, name: &str, grad: &Tensor) -> Result<Tensor> {
        expect_alike(&format!("the gradient of {name:?}"), self.param_value(name)?, grad)?;
        Ok(self.ops.upload(grad)?)
    }
}

/// Params: the tensors that training changes.
impl Node {
    /// The declared params, in order.
    pub fn param_names(&self) -> Vec<String> {
        self.read().params.keys().cloned().collect()
    }

    /// Whether a param is unknown, declared or allocated.
    pub fn has_param(&self, name: &str) -> Presence {
        Presence::of(self.read().params.get(name).map(|param| param.value.is_some()))
    }

    /// The present values of an allocated param. Later updates do not change the returned tensor.
    pub fn get_param(&self, name: &str) -> Result<Tensor> {
        self.read().param_value(name).cloned()
    }

    /// A param, if it is allocated.
    pub fn maybe_get_param(&self, name: &str) -> Option<Tensor> {
        self.read().params.get(name)?.value.clone()
    }

    /// The shape of a param that is allocated, or whose dims are set.
    pub fn param_shape(&self, name: &str) -> Option<Vec<usize>> {
        self.maybe_get_param(name)
            .map(|param| param.shape().to_vec())
            .or_else(|| self.read().declared_shape(name))
    }

    /// Sets a param, copying it to this layer's device if need be. `None` only declares it.
    /// If the param was declared with dims and they are set, the shape must agree.
    pub fn set_param(&self, name: &str, value: impl Into<Option<Tensor>>) -> Result<()> {
        let value = value.into().map(|value| self.ops().upload(&value)).transpose()?;
        let mut state = self.write();
        value.as_ref().map(|value| state.check_declared_shape(name, value)).transpose()?;
        state.params.entry(name.into()).or_default().set(value);
        Ok(())
    }

    /// Changes where the first values of a declared param come from.
    pub fn set_initializer(&self, name: &str, initializer: Initializer) -> Result<()> {
        let mut state = self.write();
        find(&state.params, "param", name)?;
        let declaration = state.params[name].declaration.as_mut();
        declaration
            .ok_or_else(|| Error::invalid(format!("param {name:?} has no declared shape")))?
            .initializer = initializer;
        Ok(())
    }

    /// Gives fresh values to each param from [`with_param`](crate::Model::with_param) of this
    /// layer alone. Their dims must be set, and their gradients are dropped.
    pub fn allocate_params(&self) -> Result<()> {
        for name in self.param_names() {
            let Some(Declaration { dims, shape, initializer }) =
                self.read().params[&name].declaration.clone()
            else {
                continue;
            };
            let size = |dim: &String| match self.has_dim(dim) {
                Presence::Declared => Err(Error::invalid(format!(
                    "cannot infer dim {dim:?}: set it, or initialize with sample data"
                ))),
                _ => self.get_dim(dim),
            };
            let shape = shape(&dims.iter().map(size).collect::<Result<Vec<_>>>()?);
            self.set_param(&name, initializer.sample(&shape, &mut self.random())?)?;
            self.write().params[&name].grad = None;
        }
        Ok(())
    }
}

/// Grads: what backward passes have added up for each param since the last update.
impl Node {
    /// The params that have a gradient, in order.
    pub fn grad_names(&self) -> Vec<String> {
        let state = self.read();
        state
            .params
            .iter()
            .filter(|(_, param)| param.grad.is_some())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Whether a param has a gradient. One that an update has zeroed still counts.
    pub fn has_grad(&self, name: &str) -> bool {
        self.maybe_get_grad(name).is_some()
    }

    /// The gradient of a param.
    pub fn get_grad(&self, name: &str) -> Result<Tensor> {
        find(&self.read().params, "param", name)?
            .grad
            .clone()
            .ok_or_else(|| Error::unset("grad", name))
    }

    /// The gradient of a param, if it has one.
    pub fn maybe_get_grad(&self, name: &str) -> Option<Tensor> {
        self.read().params.get(name)?.grad.clone()
    }

    /// Replaces the gradient of an allocated param, whose shape and type it must have.
    pub fn set_grad(&self, name: &str, grad: &Tensor) -> Result<()> {
        let mut state = self.write();
        state.params[name].grad = Some(state.checked_grad(name, grad)?);
        Ok(())
    }

    /// Adds to the gradient of an allocated param.
    pub fn inc_grad(&self, name: &str, grad: &Tensor) -> Result<()> {
        let grad = self.read().checked_grad(name, grad)?;
        self.update_grad(name, |ops, total| Ok(ops.accumulate(total, &grad)?))
    }

    pub(crate) fn drop_gradients(&self) {
        self.write().params.values_mut().for_each(|param| param.grad = None);
    }

    /// Runs a kernel on the gradient in place, under the node's lock.
    pub(crate) fn update_grad(
        &self,
        name: &str,
        kernel: impl FnOnce(&Ops, &mut Tensor) -> Result<()>,
    ) -> Result<()> {
        let written: Written = |param| [None, param.grad.as_ref()];
        self.change_in_place(name, written, |state| {
            let value = state.param_value(name)?.clone();
            let grad = match &mut state.params[name].grad {
                Some(grad) => grad,
                empty => empty.insert(state.ops.zeros_like(&value)?),
            };
            kernel(&state.ops, grad)
        })
    }

    /// Runs `change`, which writes to tensors of the param `name`, under the node's lock.
    ///
    /// A write to lent memory waits for other threads, and those may be waiting for this lock. So
    /// the wait comes first.
    fn change_in_place(
        &self,
        name: &str,
        written: Written,
        change: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.write();
        let tensors = written(find(&state.params, "param", name)?);
        let Some(exclusively) = tensors.into_iter().flatten().find_map(Tensor::exclusively) else {
            return change(&mut state);
        };
        drop(state);
        let mut change = Some(change);
        let mut result = Ok(());
        exclusively(&mut || {
            if let Some(change) = change.take() {
                result = change(&mut self.write());
            }
        });
        result
    }
}

/// The params of a whole tree.
impl Node {
    /// Each param that has a gradient, with that gradient, in breadth-first order.
    pub fn get_gradients(&self) -> Vec<(ParamKey, Tensor, Tensor)> {
        let mut gradients = Vec::new();
        for node in self.walk(Order::BreadthFirst) {
            for (name, param) in &node.read().params {
                if let (Some(value), Some(grad)) = (&param.value, &param.grad) {
                    gradients.push((ParamKey::new(node.id(), name), value.clone(), grad.clone()));
                }
            }
        }
        gradients
    }

    /// Lets `optimizer` update each param that has a gradient, which leaves the gradient zero.
    pub fn finish_update(&self, optimizer: &mut dyn Optimize) -> Result<()> {
        for (node, shim) in self.all_shims() {
            shim.finish_update(&node, optimizer).map_err(|error| self.locate(&node, error))?;
        }
        for node in self.walk(Order::BreadthFirst) {
            node.update_own_params(optimizer).map_err(|error| self.locate(&node, error))?;
        }
        Ok(())
    }

    /// Updates the params of this layer alone.
    #[doc(hidden)]
    pub fn update_own_params(&self, optimizer: &mut dyn Optimize) -> Result<()> {
        forget_unknown_gradients();
        for name in self.grad_names() {
            let key = ParamKey::new(self.id(), &name);
            if optimizer.is_built_in() {
                // Under the lock nobody else sees the tensors, so they change without a copy.
                let written: Written = |param| [param.value.as_ref(), param.grad.as_ref()];
                self.change_in_place(&name, written, |state| match &mut state.params[&name] {
                    Param { value: Some(value), grad: Some(grad), .. } => {
                        optimizer.update(&key, value, grad)
                    }
                    _ => Ok(()),
                })?;
            } else {
                let (mut value, mut grad) = (self.get_param(&name)?, self.get_grad(&name)?);
                optimizer.update(&key, &mut value, &mut grad)?;
                self.set_param(&name, value)?;
                self.set_grad(&name, &grad)?;
            }
        }
        Ok(())
    }

    /// Runs `body` with `params`, such as [`Optimizer::averages`](crate::Optimizer::averages), in place of the tree's own.
    /// Those come back on every exit, an error or a panic too.
    pub fn use_params<R>(
        &self,
        params: &HashMap<ParamKey, Tensor>,
        body: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        struct Restores(Vec<Restore>);
        impl Drop for Restores {
            fn drop(&mut self) {
                self.0.drain(..).rev().for_each(|restore| restore());
            }
        }
        let mut restores = Restores(Vec::new());
        for node in self.walk(Order::BreadthFirst) {
            for name in node.param_names() {
                if let Some(value) = params.get(&ParamKey::new(node.id(), &name)) {
                    restores.0.push(
                        node.swap_param(name, value).map_err(|error| self.locate(&node, error))?,
                    );
                }
            }
        }
        for (node, shim) in self.all_shims() {
            restores
                .0
                .push(shim.use_params(&node, params).map_err(|error| self.locate(&node, error))?);
        }
        body()
    }

    fn swap_param(&self, name: String, value: &Tensor) -> Result<Restore> {
        let (node, original) = (self.clone(), self.get_param(&name)?);
        expect_alike(&format!("param {name:?}"), &original, value)?;
        self.set_param(&name, value.clone())?;
        Ok(Box::new(move || node.write().params.entry(name).or_default().set(Some(original))))
    }

    /// Moves the tree to the device of `ops`, apart from what [`with_cpu`](crate::layers::with_cpu)
    /// holds. If a param does not fit, none moves.
    pub fn to_ops(&self, ops: &Ops) -> Result<()> {
        let (nodes, cpu) = (self.walk(Order::BreadthFirst), Ops::cpu());
        let holders = nodes.iter().filter(|node| node.read().combinator == Some("with_cpu"));
        let held = holders.flat_map(|holder| holder.walk(Order::BreadthFirst).split_off(1));
        let held: HashSet<u64> = held.map(|node| node.id()).collect();
        let ops_of = |node: &Node| if held.contains(&node.id()) { &cpu } else { ops };
        let mut moved = Vec::new();
        for node in nodes {
            let mut params = node.read().params.clone();
            for tensor in params.values_mut().flat_map(Param::tensors_mut) {
                *tensor = ops_of(&node).upload(tensor)?;
            }
            moved.push((node, params));
        }
        for (node, shim) in self.all_shims() {
            shim.to_device(ops_of(&node).device()).map_err(|error| self.locate(&node, error))?;
        }
        for (node, params) in moved {
            let mut state = node.write();
            (state.ops, state.params) = (ops_of(&node).clone(), params);
        }
        Ok(())
    }
}
