//! The gradients of one layer's params.

use sinnet_ops::table::RowGradient;

use super::node::find;
use super::params::expect_same_shape_and_type;
use super::{Gradient, Node, State, Weights, expect_memory};
use crate::{Error, Ops, Result, Tensor};

/// Which tensors of a param a change writes to.
#[derive(Clone, Copy)]
pub(super) enum Writes {
    Gradient,
    ValueAndGradient,
}

impl State {
    /// `grad` on this layer's device, if it fits the param `name`.
    fn checked_grad(&self, name: &str, grad: &Tensor) -> Result<Tensor> {
        let value = self.param_value(name)?;
        expect_same_shape_and_type(&format!("the gradient of {name:?}"), value, grad)?;
        Ok(self.ops.upload(grad)?)
    }
}

/// Grads: what backward passes have added up for each param since the last update.
impl Node {
    /// The params that have a gradient, in order.
    pub fn grad_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (name, param) in &self.read().params {
            if param.grad.is_some() {
                names.push(name.clone());
            }
        }
        names
    }

    /// Whether a param has a gradient. One that an update has zeroed still counts.
    pub fn has_grad(&self, name: &str) -> bool {
        self.read().params.get(name).is_some_and(|param| param.grad.is_some())
    }

    /// The gradient of a param.
    pub fn get_grad(&self, name: &str) -> Result<Tensor> {
        let state = self.read();
        let param = find(&state.params, "param", name)?;
        param.grad.as_ref().ok_or_else(|| Error::unset("grad", name))?.to_dense()
    }

    /// The gradient of a param, if it has one.
    pub fn maybe_get_grad(&self, name: &str) -> Option<Tensor> {
        Some(expect_memory(self.read().params.get(name)?.grad.as_ref()?.to_dense()))
    }

    /// Replaces the gradient of an allocated param, whose shape and type it must have.
    pub fn set_grad(&self, name: &str, grad: &Tensor) -> Result<()> {
        let mut state = self.write();
        let grad = state.checked_grad(name, grad)?;
        state.params[name].grad = Some(Gradient::Dense(grad));
        Ok(())
    }

    /// Adds to the gradient of an allocated param.
    pub fn inc_grad(&self, name: &str, grad: &Tensor) -> Result<()> {
        let grad = self.read().checked_grad(name, grad)?;
        self.update_grad(name, |ops, total| Ok(ops.accumulate(total, &grad)?))
    }

    pub(crate) fn drop_gradients(&self) {
        for param in self.write().params.values_mut() {
            param.grad = None;
        }
    }

    /// Runs a kernel on the gradient in place, under the node's lock. A param that has no gradient
    /// yet gets zeros first.
    pub(crate) fn update_grad(
        &self,
        name: &str,
        kernel: impl FnOnce(&Ops, &mut Tensor) -> Result<()>,
    ) -> Result<()> {
        self.update_table_grad(name, |ops, grad| kernel(ops, grad.make_dense()?))
    }

    /// Like [`update_grad`](Self::update_grad), but the gradient of a table may be just some rows.
    pub(crate) fn update_table_grad(
        &self,
        name: &str,
        kernel: impl FnOnce(&Ops, &mut Gradient) -> Result<()>,
    ) -> Result<()> {
        self.change_in_place(name, Writes::Gradient, |state| {
            let layout = state.table_layout(name);
            let value = state.param_value(name)?.clone();
            let grad = match (&mut state.params[name].grad, layout) {
                (Some(grad), _) => grad,
                (empty, Some(layout)) => empty.insert(Gradient::Rows(RowGradient::new(layout))),
                (empty, None) => {
                    empty.insert(Gradient::Dense(state.ops.zeros(value.shape(), value.dtype())?))
                }
            };
            // The layer may have changed since those rows were added.
            if matches!(grad, Gradient::Rows(rows) if Some(rows.layout()) != layout) {
                grad.make_dense()?;
            }
            kernel(&state.ops, grad)
        })
    }

    /// Runs `change`, which writes to tensors of the param `name`, under the node's lock.
    pub(super) fn change_in_place(
        &self,
        name: &str,
        writes: Writes,
        change: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.write();
        let param = find(&state.params, "param", name)?;
        let value = param.value.as_ref().and_then(Weights::as_dense);
        let grad = param.grad.as_ref().and_then(Gradient::as_dense);
        let written = match writes {
            Writes::Gradient => [None, grad],
            Writes::ValueAndGradient => [value, grad],
        };
        let Some(run_alone) = written.into_iter().flatten().find_map(Tensor::exclusively) else {
            return change(&mut state);
        };

        // Python has a view of this memory, so the write must wait until no other thread is in the
        // engine. Those threads may need this lock to finish, so it is released for the wait.
        drop(state);
        // `run_alone` takes an `FnMut`, though it calls it once.
        let mut change = Some(change);
        let mut result = Ok(());
        run_alone(&mut || {
            if let Some(change) = change.take() {
                result = change(&mut self.write());
            }
        });
        result
    }
}
