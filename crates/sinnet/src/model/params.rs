//! Declaring, allocating and setting one layer's params.

use sinnet_ops::table::Layout;

use super::node::find;
use super::{Gradient, Node, Presence, State, Weights, expect_memory};
use crate::initializers::Initializer;
use crate::{DType, Error, Result, Tensor};

/// A smaller table takes a dense step in less time than a lazy one needs for its bookkeeping.
const MIN_TABLE_LEN: usize = 32 * 1024;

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
    pub(crate) value: Option<Weights>,
    pub(crate) grad: Option<Gradient>,
    /// `None` for a param that was added by `set_param`, rather than declared by `with_param`.
    pub(crate) declaration: Option<Declaration>,
}

/// A param's shape and the source of its first values.
#[derive(Clone)]
pub(crate) struct Declaration {
    pub(super) dims: Vec<String>,
    /// Computes the shape from the sizes of `dims`.
    pub(super) shape: fn(&[usize]) -> Vec<usize>,
    pub(super) initializer: Initializer,
    /// `None` unless the param is a table.
    pub(super) table_layout: Option<TableLayout>,
}

/// Finds the rows in a param of the given shape, if the layer as it is now reads it by rows.
pub(crate) type TableLayout = fn(&State, &[usize]) -> Option<Layout>;

impl Param {
    /// Makes the value and the gradient dense, and returns those that are set.
    pub(super) fn tensors_mut(&mut self) -> Result<Vec<&mut Tensor>> {
        let mut tensors = Vec::new();
        if let Some(value) = &mut self.value {
            tensors.push(value.make_dense()?);
        }
        if let Some(grad) = &mut self.grad {
            tensors.push(grad.make_dense()?);
        }
        Ok(tensors)
    }

    /// Makes this clone of a param independent of the original's optimizer, and of Python's views.
    pub(super) fn detach(&mut self) -> Result<()> {
        if let Some(value) = &mut self.value {
            *value = Weights::Dense(value.to_dense()?.detached()?);
        }
        if let Some(Gradient::Dense(grad)) = &mut self.grad {
            *grad = grad.detached()?;
        }
        Ok(())
    }

    /// Replaces the value, and drops a gradient that no longer fits it.
    pub(crate) fn set(&mut self, value: Option<Weights>) {
        let grad_fits = match (&self.value, &value) {
            (Some(old), Some(new)) => old.shape() == new.shape() && old.dtype() == new.dtype(),
            _ => false,
        };
        if !grad_fits {
            self.grad = None;
        }
        self.value = value;
    }
}

/// Fails unless `actual`, which the error calls `what`, has the shape and type of `expected`.
pub(super) fn expect_same_shape_and_type(
    what: &str,
    expected: &Weights,
    actual: &Tensor,
) -> Result<()> {
    if expected.shape() == actual.shape() && expected.dtype() == actual.dtype() {
        return Ok(());
    }
    Err(Error::mismatch(
        format!("{what} to be {} {:?}", expected.dtype(), expected.shape()),
        format!("{} {:?}", actual.dtype(), actual.shape()),
    ))
}

/// Fails unless `value`, which is meant for the param `name`, has `shape`.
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
    pub(crate) fn param_value(&self, name: &str) -> Result<&Weights> {
        let param = find(&self.params, "param", name)?;
        param.value.as_ref().ok_or_else(|| Error::unset("param", name))
    }

    /// The rows of the param `name`, if it is a table that may take lazy steps.
    pub(crate) fn table_layout(&self, name: &str) -> Option<Layout> {
        let param = self.params.get(name)?;
        let find_layout = param.declaration.as_ref()?.table_layout?;
        let value = param.value.as_ref()?;
        let is_elsewhere =
            value.as_dense().is_some_and(|dense| dense.device() != self.ops.device());
        if !self.ops.is_tuned_cpu() || is_elsewhere || value.dtype() != DType::F32 {
            return None;
        }
        let shape = value.shape();
        let layout = find_layout(self, &shape)?;
        if layout.shape() != shape || layout.value_count() < MIN_TABLE_LEN {
            return None;
        }
        Some(layout)
    }

    /// Fails if the param `name` has a declared shape, and `value` has another. Returns whether
    /// there was a declared shape to check against.
    pub(crate) fn check_declared_shape(&self, name: &str, value: &Tensor) -> Result<bool> {
        let Some(shape) = self.declared_shape(name) else { return Ok(false) };
        expect_shape(name, &shape, value)?;
        Ok(true)
    }

    /// The shape of the param `name`, if it is declared with dims that are all set.
    pub(crate) fn declared_shape(&self, name: &str) -> Option<Vec<usize>> {
        let declaration = self.params.get(name)?.declaration.as_ref()?;
        let mut sizes = Vec::new();
        for dim in &declaration.dims {
            sizes.push(self.dims.get(dim).copied().flatten()?);
        }
        Some((declaration.shape)(&sizes))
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
        Presence::of(self.read().params.get(name), |param| param.value.is_some())
    }

    /// The present values of an allocated param. Later updates do not change the returned tensor.
    pub fn get_param(&self, name: &str) -> Result<Tensor> {
        if let Weights::Dense(tensor) = self.read().param_value(name)? {
            return Ok(tensor.clone());
        }
        // The dense copy takes the table's place, so that it is made only once until the next step.
        let mut state = self.write();
        match state.params.get_mut(name).and_then(|param| param.value.as_mut()) {
            Some(value) => Ok(value.make_dense()?.clone()),
            None => Err(Error::unset("param", name)),
        }
    }

    /// A param, if it is allocated.
    pub fn maybe_get_param(&self, name: &str) -> Option<Tensor> {
        if self.has_param(name) != Presence::Set {
            return None;
        }
        Some(expect_memory(self.get_param(name)))
    }

    /// A table, for a layer that reads some of its rows.
    pub(crate) fn table_weights(&self, name: &str) -> Result<Weights> {
        let state = self.read();
        // Once its optimizer is gone, a table is better off dense: that is smaller and faster to read.
        if let Weights::Lazy(table) = state.param_value(name)?
            && table.is_shared()
            && state.table_layout(name) == Some(table.layout())
        {
            return Ok(Weights::Lazy(table.clone()));
        }
        drop(state);
        Ok(Weights::Dense(self.get_param(name)?))
    }

    /// The shape of a param that is allocated, or whose dims are set.
    pub fn param_shape(&self, name: &str) -> Option<Vec<usize>> {
        let state = self.read();
        match &state.params.get(name)?.value {
            Some(value) => Some(value.shape()),
            None => state.declared_shape(name),
        }
    }

    /// Sets a param, copying it to this layer's device if need be. `None` only declares it.
    /// If the param was declared with dims and they are set, the shape must agree.
    pub fn set_param(&self, name: &str, value: impl Into<Option<Tensor>>) -> Result<()> {
        let value = match value.into() {
            Some(value) => Some(self.ops().upload(&value)?),
            None => None,
        };
        let mut state = self.write();
        if let Some(value) = &value {
            state.check_declared_shape(name, value)?;
        }
        state.params.entry(name.into()).or_default().set(value.map(Weights::Dense));
        Ok(())
    }

    /// Changes where the first values of a declared param come from.
    pub fn set_initializer(&self, name: &str, initializer: Initializer) -> Result<()> {
        let mut state = self.write();
        find(&state.params, "param", name)?;
        let Some(declaration) = &mut state.params[name].declaration else {
            return Err(Error::invalid(format!("param {name:?} has no declared shape")));
        };
        declaration.initializer = initializer;
        Ok(())
    }

    /// Gives fresh values to each param that [`with_param`](crate::Model::with_param) declared, and
    /// drops their gradients. Their dims must be set. Children are left alone.
    pub fn allocate_params(&self) -> Result<()> {
        for name in self.param_names() {
            let Some(declaration) = self.read().params[&name].declaration.clone() else { continue };
            let shape = self.shape_to_allocate(&declaration)?;
            let value = declaration.initializer.sample(&shape, &mut self.random())?;
            self.set_param(&name, value)?;
            self.write().params[&name].grad = None;
        }
        Ok(())
    }

    fn shape_to_allocate(&self, declaration: &Declaration) -> Result<Vec<usize>> {
        let mut sizes = Vec::new();
        for dim in &declaration.dims {
            if self.has_dim(dim) == Presence::Declared {
                return Err(Error::invalid(format!(
                    "cannot infer dim {dim:?}: set it, or initialize with sample data"
                )));
            }
            sizes.push(self.get_dim(dim)?);
        }
        Ok((declaration.shape)(&sizes))
    }
}
