//! Handing the gradients of a tree to an optimizer, and running with other values of its params.

use std::collections::HashMap;

use sinnet_ops::table::Layout;

use super::gradients::Writes;
use super::params::expect_same_shape_and_type;
use super::unknown_gradient::forget_unknown_gradients;
use super::{Gradient, Node, Order, ParamKey, Restore, Weights};
use crate::{Error, Result, Tensor};

/// The attr by which a layer's own params learn faster or slower than the optimizer says.
const LEARN_RATE_FACTOR: &str = "learn_rate_factor";

/// A rule for changing weights. Implement it for an optimizer of your own.
pub trait Optimize {
    /// Takes one step on one tensor, and zeroes its gradient.
    /// [`finish_update`](crate::Node::finish_update) calls this for each param of a model.
    fn update(&mut self, key: &ParamKey, weights: &mut Tensor, gradient: &mut Tensor)
    -> Result<()>;

    /// Like [`update`](Self::update), but multiplies the learning rate by `rate_scale` and the
    /// strength of L2 by `l2_scale`. Wrapped MXNet weights with an `lr_mult` or a `wd_mult` need it,
    /// and so does [`Node::set_learn_rate_factor`]. By default it refuses any scale but 1.
    fn update_with_scales(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        rate_scale: f64,
        l2_scale: f64,
    ) -> Result<()> {
        if rate_scale != 1.0 || l2_scale != 1.0 {
            return Err(Error::invalid(
                "these weights have their own learning rate or L2, and the optimizer has no `update_with_scales`",
            ));
        }
        self.update(key, weights, gradient)
    }

    /// Whether `update` is known not to touch any model, and so may run under a layer's lock.
    #[doc(hidden)]
    fn is_built_in(&self) -> bool {
        false
    }

    /// Offers a built-in optimizer a table, of which it may step only the rows that have a gradient.
    /// If it returns `false`, it has taken no step, and [`update`](Self::update) follows.
    #[doc(hidden)]
    fn update_rows(
        &mut self,
        _key: &ParamKey,
        _layout: Layout,
        _weights: &mut Weights,
        _gradient: &mut Gradient,
        _rate_scale: f64,
    ) -> Result<bool> {
        Ok(false)
    }
}

/// The params of a whole tree.
impl Node {
    /// The key, value and gradient of each param that has a gradient, in breadth-first order.
    pub fn get_gradients(&self) -> Vec<(ParamKey, Tensor, Tensor)> {
        let mut gradients = Vec::new();
        for node in self.walk(Order::BreadthFirst) {
            for name in node.grad_names() {
                if let Some(value) = node.maybe_get_param(&name)
                    && let Some(grad) = node.maybe_get_grad(&name)
                {
                    gradients.push((ParamKey::new(node.id(), name), value, grad));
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

    /// Has each param of this tree learn at `factor` times the optimizer's rate, as a pretrained
    /// encoder must below a new layer. It sets the attr `learn_rate_factor` of each layer with params.
    pub fn set_learn_rate_factor(&self, factor: f64) {
        for node in self.walk(Order::BreadthFirst) {
            if !node.param_names().is_empty() {
                node.set_attr(LEARN_RATE_FACTOR, factor);
            }
        }
    }

    fn learn_rate_factor(&self) -> Result<f64> {
        if self.maybe_get_attr(LEARN_RATE_FACTOR).is_none() {
            return Ok(1.0);
        }
        let factor: f64 = self.get_attr(LEARN_RATE_FACTOR)?;
        if !(0.0..f64::INFINITY).contains(&factor) {
            return Err(Error::mismatch(format!("a {LEARN_RATE_FACTOR} of 0 or more"), factor));
        }
        Ok(factor)
    }

    /// Updates the params of this layer alone.
    #[doc(hidden)]
    pub fn update_own_params(&self, optimizer: &mut dyn Optimize) -> Result<()> {
        forget_unknown_gradients();
        for name in self.grad_names() {
            let key = ParamKey::new(self.id(), name);
            let rate_scale = self.learn_rate_factor()?;
            if optimizer.is_built_in() {
                self.update_in_place(&key, optimizer, rate_scale)?;
            } else {
                self.update_by_copy(&key, optimizer, rate_scale)?;
            }
        }
        Ok(())
    }

    /// Updates a param under the lock, where no second handle to its tensors forces a copy.
    fn update_in_place(
        &self,
        key: &ParamKey,
        optimizer: &mut dyn Optimize,
        rate_scale: f64,
    ) -> Result<()> {
        self.change_in_place(&key.name, Writes::ValueAndGradient, |state| {
            let layout = state.table_layout(&key.name);
            let param = &mut state.params[&key.name];
            let (Some(value), Some(grad)) = (&mut param.value, &mut param.grad) else {
                return Ok(());
            };
            if let Some(layout) = layout
                && optimizer.update_rows(key, layout, value, grad, rate_scale)?
            {
                return Ok(());
            }
            optimizer.update_with_scales(
                key,
                value.make_dense()?,
                grad.make_dense()?,
                rate_scale,
                1.0,
            )
        })
    }

    /// Updates a param without holding the lock, since a user's optimizer may read the model.
    fn update_by_copy(
        &self,
        key: &ParamKey,
        optimizer: &mut dyn Optimize,
        rate_scale: f64,
    ) -> Result<()> {
        let mut value = self.get_param(&key.name)?;
        let mut grad = self.get_grad(&key.name)?;
        optimizer.update_with_scales(key, &mut value, &mut grad, rate_scale, 1.0)?;
        self.set_param(&key.name, value)?;
        self.set_grad(&key.name, &grad)
    }

    /// Runs `body` with `params`, such as [`Optimizer::averages`](crate::Optimizer::averages), in
    /// place of the tree's own. Those come back afterwards, even after an error or a panic.
    pub fn use_params<R>(
        &self,
        params: &HashMap<ParamKey, Tensor>,
        body: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let mut undo = UndoOnDrop(Vec::new());
        for node in self.walk(Order::BreadthFirst) {
            for name in node.param_names() {
                let Some(value) = params.get(&ParamKey::new(node.id(), &name)) else { continue };
                let restore =
                    node.swap_param(name, value).map_err(|error| self.locate(&node, error))?;
                undo.0.push(restore);
            }
        }
        for (node, shim) in self.all_shims() {
            let restore =
                shim.use_params(&node, params).map_err(|error| self.locate(&node, error))?;
            undo.0.push(restore);
        }
        body()
    }

    /// Sets a param, and returns the function that puts its old value back.
    fn swap_param(&self, name: String, value: &Tensor) -> Result<Restore> {
        let original = self.read().param_value(&name)?.clone();
        expect_same_shape_and_type(&format!("param {name:?}"), &original, value)?;
        self.set_param(&name, value.clone())?;
        let node = self.clone();
        Ok(Box::new(move || node.write().params.entry(name).or_default().set(Some(original))))
    }
}

/// Undoes changes when it is dropped, the last one first.
struct UndoOnDrop(Vec<Restore>);

impl Drop for UndoOnDrop {
    fn drop(&mut self) {
        while let Some(restore) = self.0.pop() {
            restore();
        }
    }
}
