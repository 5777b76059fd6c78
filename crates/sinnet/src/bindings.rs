//! What bindings to another language need beyond the public API. None of it is stable.
//!
//! Such a language keeps layers of its own in a tree, and lets its users change any part of a
//! layer at any time.

use std::sync::Arc;

use sinnet_ops::table::Layout;

pub use crate::format::msgpack::{decode, encode};
pub use crate::layers::{IndexAttr, check_windows_are_padded};
pub use crate::model::{
    Gradient, Weights, expect_known_gradient, has_unknown_gradients, unknown_gradient,
};
pub use crate::optimizer::{Memory, Statistic};
pub use crate::pause::set_pause_hook;
pub use crate::random::{next_global, with_random_seed};
pub use crate::value::foreign::{Foreign, foreign, opaque};

use crate::model::{Declaration, Forward, Init, LoweringRule, Ref};
use crate::{Backprop, Mode, Node, Ops, Result, Shim, Tensor, Value};

/// A layer's forward and init functions, without its state. Python can read these from one layer,
/// and install them on another.
#[derive(Clone)]
pub struct Behaviour {
    forward: Forward,
    init: Init,
    combinator: Option<&'static str>,
    lowering: Option<LoweringRule>,
    checks_gradient: bool,
    declarations: Vec<(String, Declaration)>,
}

impl Behaviour {
    /// What `node` does now.
    pub fn of(node: &Node) -> Self {
        let state = node.read();
        let mut declarations = Vec::new();
        for (name, param) in &state.params {
            if let Some(declaration) = &param.declaration {
                declarations.push((name.clone(), declaration.clone()));
            }
        }
        Self {
            forward: state.forward.clone(),
            init: state.init.clone(),
            combinator: state.combinator,
            // A hook is part of this forward function, and a plan would not call it.
            lowering: if state.has_hook { None } else { state.lowering.clone() },
            checks_gradient: state.checks_gradient,
            declarations,
        }
    }

    /// The behaviour of a foreign layer, whose callback may take anything as a gradient.
    pub fn foreign(
        forward: impl Fn(&Node, Value, Mode) -> Result<(Value, Backprop<Value, Value>)>
        + Send
        + Sync
        + 'static,
        init: impl Fn(&Node, Option<&Value>, Option<&Value>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            forward: Arc::new(forward),
            init: Arc::new(init),
            combinator: None,
            lowering: None,
            checks_gradient: false,
            declarations: Vec::new(),
        }
    }

    /// Makes this the forward function of `node`.
    pub fn install_forward(&self, node: &Node) {
        let mut state = node.write();
        state.forward = self.forward.clone();
        state.combinator = self.combinator;
        state.checks_gradient = self.checks_gradient;
        state.lowering = self.lowering.clone();
        state.has_hook = false;
    }

    /// Records that the forward function of `node` is a hook around this one, and computes the same.
    pub fn mark_as_watched(&self, node: &Node) {
        let mut state = node.write();
        state.lowering = self.lowering.clone();
        state.has_hook = true;
    }

    /// Makes this the init function of `node`.
    pub fn install_init(&self, node: &Node) {
        self.declare_params(node);
        node.write().init = self.init.clone();
    }

    /// Runs this forward function on `node`, whichever it has itself.
    pub fn call(
        &self,
        node: &Node,
        x: Value,
        mode: Mode,
    ) -> Result<(Value, Backprop<Value, Value>)> {
        node.call_with(&self.forward, self.checks_gradient, x, mode)
    }

    /// Runs this init function on `node`, whichever it has itself.
    pub fn initialize(&self, node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
        self.declare_params(node);
        node.enter(|| (self.init)(node, x, y))
    }

    fn declare_params(&self, node: &Node) {
        let mut state = node.write();
        for (name, declaration) in &self.declarations {
            state.params.entry(name.clone()).or_default().declaration = Some(declaration.clone());
        }
    }
}

/// The id of the layer that `node` was copied from.
pub fn origin(node: &Node) -> Option<u64> {
    node.read().origin
}

/// Removes an attr, and says whether there was one.
pub fn remove_attr(node: &Node, name: &str) -> bool {
    // A custom attr's destructor is the user's code, so it runs after the lock is released.
    let removed = node.write().attrs.shift_remove(name);
    removed.is_some()
}

/// Points a ref at a layer that may join the tree only later. Saving fails until it has.
pub fn set_ref_unchecked(node: &Node, name: &str, target: Option<&Node>) {
    node.write().refs.insert(name.into(), Ref::to(target));
}

/// Each shim of a tree once, with the first layer that has it.
pub fn all_shims(model: &Node) -> Vec<(Node, Arc<dyn Shim>)> {
    model.all_shims()
}

/// Replaces the shims.
pub fn set_shims(node: &Node, shims: Vec<Arc<dyn Shim>>) {
    // A shim's destructor is the user's code, so it runs after the lock is released.
    let _replaced = std::mem::replace(&mut node.write().shims, shims);
}

/// Changes the operations of one layer, and moves nothing.
pub fn set_ops(node: &Node, ops: Ops) {
    node.write().ops = ops;
}

/// Lets `change` write to the gradient of a param, under the layer's lock.
pub fn change_gradient(
    node: &Node,
    name: &str,
    change: impl FnOnce(&mut Tensor) -> Result<()>,
) -> Result<()> {
    node.update_grad(name, |_, gradient| change(gradient))
}

/// The rows of a param, if it is a table that may take lazy steps.
pub fn table_layout(node: &Node, name: &str) -> Option<Layout> {
    node.read().table_layout(name)
}

/// Like [`change_gradient`], but the gradient of a table may be just some rows.
pub fn change_table_gradient(
    node: &Node,
    name: &str,
    change: impl FnOnce(&mut Gradient) -> Result<()>,
) -> Result<()> {
    node.update_table_grad(name, |_, gradient| change(gradient))
}

/// Whether an update of `node` would write to memory that is lent.
pub fn updates_lent_memory(node: &Node) -> bool {
    node.read().params.values().any(|param| {
        let Some(grad) = &param.grad else { return false };
        let tensors = [param.value.as_ref().and_then(Weights::as_dense), grad.as_dense()];
        tensors.into_iter().flatten().any(|tensor| tensor.lender().is_some())
    })
}

/// Lets `change` replace a param, or its gradient, with a tensor of equal values, and returns that.
/// It runs under the layer's lock.
pub fn replace_tensor(
    node: &Node,
    name: &str,
    is_grad: bool,
    change: impl FnOnce(&mut Tensor) -> Result<()>,
) -> Result<Tensor> {
    let mut state = node.write();
    if let Some(param) = state.params.get_mut(name) {
        let dense = if is_grad {
            param.grad.as_mut().map(Gradient::make_dense)
        } else {
            param.value.as_mut().map(Weights::make_dense)
        };
        if let Some(tensor) = dense.transpose()? {
            change(tensor)?;
            return Ok(tensor.clone());
        }
    }
    // There is no such tensor, and the getters have the error that says why.
    drop(state);
    if is_grad { node.get_grad(name) } else { node.get_param(name) }
}
