//! The built-in layers and combinators.
//!
//! Each builds the same tree as its namesake in Thinc, node for node, because files are read by
//! position. A width given as `None` is inferred by [`initialize`](crate::Model::initialize).

mod chain;
mod convert;
mod dense;
mod dropout;
mod expand_window;
mod hash_embed;
mod layer_norm;
mod parallel;
mod residual;
mod with_array;

pub use chain::{chain, clone, noop};
pub use convert::{list2ragged, ragged2list};
pub use dense::{linear, maxout, relu, softmax};
pub use dropout::dropout;
pub use expand_window::expand_window;
pub use hash_embed::HashEmbed;
pub use layer_norm::layer_norm;
pub use parallel::{add, concatenate};
pub use residual::residual;
pub use with_array::with_array;

use crate::{Backprop, Mode, Node, Presence, Result, Value};

/// The most layers that [`clone`] or one config may make.
pub(crate) const MAX_LAYERS: usize = 100_000;

/// What a forward function returns.
type Forward<In, Out> = Result<(Out, Backprop<In, Out>)>;

/// The sample output for a child whose output width is still open.
fn sample_for<'a>(child: &Node, y: Option<&'a Value>) -> Option<&'a Value> {
    y.filter(|_| child.has_dim("nO") == Presence::Declared)
}

/// Copies a dim from a child that has set it to a parent that declares it.
fn adopt_dim(parent: &Node, child: &Node, name: &str) -> Result<()> {
    match child.maybe_get_dim(name) {
        Some(value) if parent.has_dim(name) != Presence::Unknown => parent.set_dim(name, value),
        _ => Ok(()),
    }
}

/// Calls one of several children, and names its position in any error of either pass.
fn call_child(index: usize, child: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (y, backprop) = child.call(x, mode).map_err(|error| error.in_child(index))?;
    Ok((y, Backprop::new(move |dy| backprop.call(dy).map_err(|error| error.in_child(index)))))
}

fn joined_names(nodes: &[Node], separator: &str) -> String {
    nodes.iter().map(Node::name).collect::<Vec<_>>().join(separator)
}
