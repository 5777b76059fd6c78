//! What the combinators share whose children all run on the same input.

use crate::layers::children::call_child;
use crate::lower::{Id, Traced};
use crate::{AnyModel, Backprop, Error, Lowering, Mode, Node, Ops, Presence, Result, Value};

/// Gives `model` the `layers` as children.
///
/// As in Thinc, a first layer with the same `label` absorbs the rest, so `a | b | c` has three
/// children. The result is then a changed copy of that layer, and `model` is dropped.
pub(super) fn with_children(model: AnyModel, label: &'static str, layers: Vec<Node>) -> Node {
    if let Some(first) = layers.first()
        && first.read().combinator == Some(label)
    {
        let mut state = first.read().clone();
        state.children.extend_from_slice(&layers[1..]);
        // It may have been initialized while it was narrower.
        state.dims.insert("nO".into(), None);
        return first.derive(state);
    }
    let mut model = model.with_dim("nO", None);
    if layers.iter().all(|layer| layer.has_dim("nI") != Presence::Unknown) {
        model = model.with_dim("nI", None);
    }
    model.into_combinator(label, layers).into()
}

pub(super) fn init_children(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    // Not every kind of input has a width.
    if let Some(Ok(width)) = x.map(Value::width) {
        share_dim(node, "nI", width)?;
    }
    for (position, child) in node.children().iter().enumerate() {
        // The sample is of the whole model's output, which a leaf with a width of its own would refuse.
        let is_sized_leaf = child.has_dim("nO") == Presence::Set && child.children().is_empty();
        let y = if is_sized_leaf { None } else { y };
        child.initialize(x, y).map_err(|error| error.in_child(position))?;
    }
    Ok(())
}

/// Sets a dim on this layer and on each child, wherever it is declared.
pub(super) fn share_dim(node: &Node, name: &str, value: usize) -> Result<()> {
    let set_if_declared = |layer: &Node| match layer.has_dim(name) {
        Presence::Unknown => Ok(()),
        Presence::Declared | Presence::Set => layer.set_dim(name, value),
    };
    for (position, child) in node.children().iter().enumerate() {
        set_if_declared(child)
            .map_err(|error| error.in_layer(&child.label()).in_child(position))?;
    }
    set_if_declared(node)
}

/// The outputs of one or more children for `x`, and their callbacks.
pub(super) fn call_children(node: &Node, x: &Value, mode: Mode) -> Result<(Vec<Value>, Callbacks)> {
    let mut outputs = Vec::new();
    let mut callbacks = Vec::new();
    for (position, child) in children_of(node)?.iter().enumerate() {
        let (y, backprop) = call_child(position, child, x.clone(), mode)?;
        outputs.push(y);
        callbacks.push(backprop);
    }
    Ok((outputs, Callbacks { ops: node.ops(), callbacks }))
}

/// The callbacks of all children, which together give the gradient of their common input.
pub(super) struct Callbacks {
    ops: Ops,
    callbacks: Vec<Backprop<Value, Value>>,
}

impl Callbacks {
    /// Gives each child the gradient for its position, and sums what they return.
    pub(super) fn call(&self, dy_at: impl Fn(usize) -> Result<Value>) -> Result<Value> {
        let mut dx = self.callbacks[0].call(dy_at(0)?)?;
        for (position, backprop) in self.callbacks.iter().enumerate().skip(1) {
            dx = dx.plus_gradient(&backprop.call(dy_at(position)?)?, &self.ops)?;
        }
        Ok(dx)
    }
}

/// The lowered outputs of one or more children for `x`.
pub(super) fn lower_children(
    lowering: &mut Lowering<'_>,
    node: &Node,
    x: &Traced,
) -> Result<Vec<Traced>> {
    let mut outputs = Vec::new();
    for (position, child) in children_of(node)?.iter().enumerate() {
        outputs.push(lowering.child(position, child, x.clone())?);
    }
    Ok(outputs)
}

/// The rows of each of `outputs`, which must all hold the same sequences.
pub(super) fn rows_of_same_sequences(outputs: &[Traced]) -> Result<Vec<Id>> {
    let mut all_rows = Vec::new();
    for (position, output) in outputs.iter().enumerate() {
        let rows = output.rows()?;
        if outputs[0].with_rows(rows) != *output {
            return Err(output.is_not("the same sequences as the first output").in_child(position));
        }
        all_rows.push(rows);
    }
    Ok(all_rows)
}

fn children_of(node: &Node) -> Result<Vec<Node>> {
    let children = node.children();
    if children.is_empty() {
        return Err(Error::invalid("there are no layers to combine"));
    }
    Ok(children)
}
