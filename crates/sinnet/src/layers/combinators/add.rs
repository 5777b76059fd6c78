//! The sum of several layers' outputs.

use super::chain::two_or_more_layers;
use super::parallel::{
    call_children, init_children, lower_children, rows_of_same_sequences, share_dim, with_children,
};
use crate::config::{Registry, Signature};
use crate::layers::Forward;
use crate::layers::children::adopt_dim;
use crate::lower::{Graph, Traced};
use crate::model::Role;
use crate::{Backprop, Data, Lowering, Mode, Model, Node, Result, Rows, Value};

/// Sums the layers' outputs. A first layer that is a sum absorbs the rest, as in
/// [`concatenate`](super::concatenate()).
pub fn add<In: Data, Out: Rows>(
    layers: impl IntoIterator<Item = Model<In, Out>>,
) -> Model<In, Out> {
    let model = Model::new("add", forward)
        .with_init(init)
        .with_lowering_for_training(lower)
        .with_role(Role::Parallel);
    with_children(model, "add", layers.into_iter().map(Node::from).collect()).typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    // All outputs have one width. A child that knows it is a better guide than the sample.
    if let Some(width) = node.children().iter().find_map(|child| child.maybe_get_dim("nO")) {
        share_dim(node, "nO", width)?;
    } else if let Some(Ok(width)) = y.map(Value::width) {
        share_dim(node, "nO", width)?;
    }
    init_children(node, x, y)?;
    for child in node.children() {
        adopt_dim(node, &child, "nO")?;
    }
    Ok(())
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (outputs, callbacks) = call_children(node, &x, mode)?;
    let mut y = outputs[0].clone();
    for (position, output) in outputs.iter().enumerate().skip(1) {
        y = y.plus(output, &node.ops()).map_err(|error| error.in_child(position))?;
    }
    let backprop = move |dy: Value| callbacks.call(|_| Ok(dy.clone()));
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let outputs = lower_children(lowering, node, &x)?;
    lower_sum(lowering.graph, &outputs)
}

/// The sum of one or more values that hold the same sequences.
pub(super) fn lower_sum(graph: &mut Graph, terms: &[Traced]) -> Result<Traced> {
    let rows = rows_of_same_sequences(terms)?;
    let mut total = rows[0];
    for &term in &rows[1..] {
        total = graph.add(total, term)?;
    }
    Ok(terms[0].with_rows(total))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("add.v1", Signature::new().positional(), |args| {
        Ok(add(two_or_more_layers(args)?))
    });
}
