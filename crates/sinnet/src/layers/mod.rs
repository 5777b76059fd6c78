//! The built-in layers and combinators.
//!
//! Each builds the same tree as its namesake in Thinc, node for node, because files are read by
//! position. A width given as `None` is inferred by [`initialize`](crate::Model::initialize).

mod activation;
pub(crate) mod adapters;
mod attention;
mod cauchy;
mod combinators;
pub(crate) mod convert;
pub(crate) mod dense;
mod dropout;
mod embed;
mod expand_window;
pub(crate) mod getitem;
pub(crate) mod ids;
pub(crate) mod kind;
mod layer_norm;
mod lstm;
pub(crate) mod multi_softmax;
mod reduce;
mod shortcuts;
pub(crate) mod sparse_linear;

pub use activation::{activation, logistic, sigmoid_activation, softmax_activation};
pub use adapters::*;
pub use attention::{parametric_attention, parametric_attention_v2};
pub use cauchy::cauchy_similarity;
pub use combinators::*;
pub use convert::{list2array, list2padded, list2ragged, padded2list, ragged2list};
pub use dense::{
    clipped_linear, dish, gelu, hard_sigmoid, hard_swish, hard_swish_mobilenet, hard_tanh, linear,
    maxout, mish, relu, relu_k, sigmoid, softmax, swish,
};
pub use dropout::dropout;
pub use embed::{Embed, HashEmbed};
pub use expand_window::expand_window;
pub use getitem::{Index, array_getitem, floats_getitem, ints_getitem};
pub use ids::{premap_ids, remap_ids, remap_ids_v1, strings2arrays};
pub(crate) use kind::{Kind, Storage};
pub use layer_norm::layer_norm;
pub use lstm::Lstm;
pub use multi_softmax::multi_softmax;
pub use reduce::{reduce_first, reduce_last, reduce_max, reduce_mean, reduce_sum};
pub use sparse_linear::{sparse_linear, sparse_linear_v1};

use crate::model::version::VERSION;

use crate::{AnyModel, Backprop, Mode, Model, Node, Presence, Result, Value};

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
pub(crate) fn call_child(
    index: usize,
    child: &Node,
    x: Value,
    mode: Mode,
) -> Forward<Value, Value> {
    let (y, backprop) = child.call(x, mode).map_err(|error| error.in_child(index))?;
    Ok((y, Backprop::new(move |dy| backprop.call(dy).map_err(|error| error.in_child(index)))))
}

fn joined_names(nodes: &[Node], separator: &str) -> String {
    nodes.iter().map(Node::name).collect::<Vec<_>>().join(separator)
}

/// A combinator named `kind(layer)` around one child.
fn wrapping(
    kind: &'static str,
    layer: &Node,
    forward: impl Fn(&Node, Value, Mode) -> Forward<Value, Value> + Send + Sync + 'static,
) -> AnyModel {
    Model::new(format!("{kind}({})", layer.name()), forward).combining(kind, vec![layer.clone()])
}

/// Declares the dims of `layer`, with the values that they have now.
fn with_dims_of(model: AnyModel, layer: &Node) -> AnyModel {
    layer
        .dim_names()
        .iter()
        .filter(|&name| name != VERSION)
        .fold(model, |model, name| model.with_dim(name, layer.maybe_get_dim(name)))
}

/// Initializes an only child on samples that `convert` has adapted.
fn init_child(
    node: &Node,
    x: Option<&Value>,
    y: Option<&Value>,
    convert: impl Fn(&Value) -> Result<Value>,
) -> Result<()> {
    // The sample output may be that of a later layer, and of another kind. Only its width counts.
    let y = y.map(|y| convert(y).unwrap_or_else(|_| y.clone()));
    node.child(0)?.initialize(x.map(convert).transpose()?.as_ref(), y.as_ref())
}

/// Copies each dim that an only child has set.
fn adopt_dims(node: &Node) -> Result<()> {
    let child = node.child(0)?;
    for name in child.dim_names().iter().filter(|&name| name != VERSION) {
        adopt_dim(node, &child, name)?;
    }
    Ok(())
}
