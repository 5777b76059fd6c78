//! A layer's params and gradients as live arrays, which Python and the engine both write to.

use sinnet::{Node, Tensor, bindings};

use crate::convert::arrays::make_live;
use crate::convert::memory::Role;
use crate::gate;

/// The param `name`, in memory that stays in place when it is updated.
pub(super) fn live_param(node: &Node, name: &str) -> sinnet::Result<Tensor> {
    if let Some(param) = if_lent(node.get_param(name)?) {
        return Ok(param);
    }
    lend(node, name, Role::Param)
}

/// The gradient of the param `name`, in memory that stays in place when it is added to.
pub(super) fn live_grad(node: &Node, name: &str) -> sinnet::Result<Tensor> {
    if let Some(gradient) = if_lent(node.get_grad(name)?) {
        return Ok(gradient);
    }
    lend(node, name, Role::Other)
}

/// `tensor`, if Python has had a view of it already.
fn if_lent(tensor: Tensor) -> Option<Tensor> {
    if tensor.lender().is_some() { Some(tensor) } else { None }
}

fn lend(node: &Node, name: &str, role: Role) -> sinnet::Result<Tensor> {
    let is_grad = role != Role::Param;
    // An update on another thread may have checked that nothing which it writes is lent, so wait
    // until it is done.
    gate::alone(|| bindings::replace_tensor(node, name, is_grad, |tensor| make_live(tensor, role)))
}
