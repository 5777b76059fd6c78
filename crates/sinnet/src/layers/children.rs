//! What layers with children have in common: building, initializing and calling them.

use super::Forward;
use crate::model::version::VERSION;
use crate::{AnyModel, Backprop, Mode, Model, Node, Presence, Result, Value};

/// The names of `layers`, as a combinator's own name lists them.
pub(super) fn joined_names(layers: &[Node], separator: &str) -> String {
    layers.iter().map(Node::name).collect::<Vec<_>>().join(separator)
}

/// A combinator around one child, with the name `label(child)`.
pub(super) fn wrap_child(
    label: &'static str,
    child: &Node,
    forward: impl Fn(&Node, Value, Mode) -> Forward<Value, Value> + Send + Sync + 'static,
) -> AnyModel {
    let name = format!("{label}({})", child.name());
    Model::new(name, forward).into_combinator(label, vec![child.clone()])
}

/// Declares the dims of `child`, with the values that they have now.
pub(super) fn with_dims_of(mut model: AnyModel, child: &Node) -> AnyModel {
    for name in size_dims(child) {
        model = model.with_dim(&name, child.maybe_get_dim(&name));
    }
    model
}

/// Copies a dim from a child that has set it to a parent that declares it.
pub(super) fn adopt_dim(parent: &Node, child: &Node, name: &str) -> Result<()> {
    match child.maybe_get_dim(name) {
        Some(value) if parent.has_dim(name) != Presence::Unknown => parent.set_dim(name, value),
        _ => Ok(()),
    }
}

/// Does [`adopt_dim`] for each dim of a parent's single child.
pub(super) fn adopt_dims(parent: &Node) -> Result<()> {
    let child = parent.child(0)?;
    for name in size_dims(&child) {
        adopt_dim(parent, &child, &name)?;
    }
    Ok(())
}

/// The names of a layer's dims, except [`VERSION`]. That one is not a size, so parents do not copy it.
fn size_dims(layer: &Node) -> Vec<String> {
    let mut names = layer.dim_names();
    names.retain(|name| name != VERSION);
    names
}

/// The sample output `y`, if the child still needs one to infer its output width.
pub(super) fn sample_for<'a>(child: &Node, y: Option<&'a Value>) -> Option<&'a Value> {
    if child.has_dim("nO") == Presence::Declared { y } else { None }
}

/// Initializes a parent's single child on samples that `convert` has adapted.
pub(super) fn init_child(
    parent: &Node,
    x: Option<&Value>,
    y: Option<&Value>,
    convert: impl Fn(&Value) -> Result<Value>,
) -> Result<()> {
    // The sample output may be that of a later layer, and of another kind. Only its width counts.
    let y = y.map(|y| convert(y).unwrap_or_else(|_| y.clone()));
    let child = parent.child(0)?;
    let x = x.map(convert).transpose()?;
    child.initialize(x.as_ref(), y.as_ref())
}

/// Calls one of several children, and names its position in any error of either pass.
pub(super) fn call_child(
    position: usize,
    child: &Node,
    x: Value,
    mode: Mode,
) -> Forward<Value, Value> {
    let (y, backprop) = child.call(x, mode).map_err(|error| error.in_child(position))?;
    let backprop =
        move |dy, wanted| backprop.call_for(dy, wanted).map_err(|error| error.in_child(position));
    Ok((y, Backprop::on_demand(backprop)))
}

/// The callback of layers that ran one after another.
pub(super) fn backprop_in_reverse(
    callbacks: Vec<Backprop<Value, Value>>,
) -> Backprop<Value, Value> {
    Backprop::on_demand(move |dy, wanted| {
        let Some((first, later)) = callbacks.split_first() else { return Ok(Some(dy)) };
        let mut gradient = dy;
        for backprop in later.iter().rev() {
            gradient = backprop.call(gradient)?;
        }
        first.call_for(gradient, wanted)
    })
}
