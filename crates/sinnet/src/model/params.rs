//! Declaring, allocating and setting one layer's params.

use super::node::find;
use super::{Node, Presence, State};
use crate::initializers::Initializer;
use crate::{Error, Result, Tensor};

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
}

impl Param {
    /// The value and the gradient, where they are set.
    pub(super) fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        self.value.iter_mut().chain(&mut self.grad)
    }

    /// Replaces the value, and drops a gradient that no longer fits it.
    pub(crate) fn set(&mut self, value: Option<Tensor>) {
        let grad_fits = match (&value, &self.grad) {
            (Some(value), Some(grad)) => has_same_shape_and_type(value, grad),
            _ => false,
        };
        if !grad_fits {
            self.grad = None;
        }
        self.value = value;
    }
}

fn has_same_shape_and_type(left: &Tensor, right: &Tensor) -> bool {
    left.shape() == right.shape() && left.dtype() == right.dtype()
}

/// Fails unless `actual`, which the error calls `what`, has the shape and type of `expected`.
pub(super) fn expect_same_shape_and_type(
    what: &str,
    expected: &Tensor,
    actual: &Tensor,
) -> Result<()> {
    if has_same_shape_and_type(expected, actual) {
        return Ok(());
    }
    let describe = |tensor: &Tensor| format!("{} {:?}", tensor.dtype(), tensor.shape());
    Err(Error::mismatch(format!("{what} to be {}", describe(expected)), describe(actual)))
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
    pub(super) fn param_value(&self, name: &str) -> Result<&Tensor> {
        let param = find(&self.params, "param", name)?;
        param.value.as_ref().ok_or_else(|| Error::unset("param", name))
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
        self.read().param_value(name).cloned()
    }

    /// A param, if it is allocated.
    pub fn maybe_get_param(&self, name: &str) -> Option<Tensor> {
        self.read().params.get(name)?.value.clone()
    }

    /// The shape of a param that is allocated, or whose dims are set.
    pub fn param_shape(&self, name: &str) -> Option<Vec<usize>> {
        match self.maybe_get_param(name) {
            Some(value) => Some(value.shape().to_vec()),
            None => self.read().declared_shape(name),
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
        state.params.entry(name.into()).or_default().set(value);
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
