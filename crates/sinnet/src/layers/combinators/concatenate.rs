//! Several layers' outputs side by side.

use super::noop;
use super::parallel::{
    call_children, init_children, lower_children, rows_of_same_sequences, with_children,
};
use crate::config::{Registry, Signature};
use crate::layers::Forward;
use crate::layers::children::joined_names;
use crate::lower::{Graph, Traced};
use crate::model::Role;
use crate::{AnyModel, Backprop, Data, Lowering, Mode, Model, Node, Result, Rows, Value};

/// Joins the layers' outputs along their last axis. One layer gives itself, and none [`noop`].
///
/// As in Thinc, a first layer that is a concatenation absorbs the rest and keeps its name, so
/// `a | b | c` has three children. Unlike in Thinc, that first layer is left unchanged.
pub fn concatenate<In: Data, Out: Rows>(
    layers: impl IntoIterator<Item = Model<In, Out>>,
) -> Model<In, Out> {
    let layers: Vec<Node> = layers.into_iter().map(Node::from).collect();
    match &layers[..] {
        [] => return noop::<In>().typed(),
        [only] => return only.typed(),
        _ => {}
    }
    let model = Model::new(joined_names(&layers, "|"), forward)
        .with_init(init)
        .with_lowering_for_training(lower)
        .with_role(Role::Parallel);
    with_children(model, "concatenate", layers).typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    init_children(node, x, y)?;
    // The width is known only if every child's is.
    let width: Option<usize> = node.children().iter().map(|child| child.maybe_get_dim("nO")).sum();
    match width {
        Some(width) => node.set_dim("nO", width),
        None => Ok(()),
    }
}

pub(super) fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let ops = node.ops();
    let (outputs, callbacks) = call_children(node, &x, mode)?;
    let layout = outputs[0].layout();
    let mut parts = Vec::new();
    // Where each child's columns start, and then where the last one's end.
    let mut bounds = vec![0];
    for (position, output) in outputs.iter().enumerate() {
        layout
            .expect_sequences("an output that is", output)
            .map_err(|error| error.in_child(position))?;
        let part = output.rows()?;
        bounds.push(bounds[position] + part.width());
        parts.push(part);
    }
    let y = outputs[0].with_rows(ops.concat_columns(&parts)?)?;

    let backprop = move |dy: Value| {
        callbacks.call(|position| {
            let columns = bounds[position]..bounds[position + 1];
            dy.with_rows(ops.slice_columns(dy.rows()?, columns)?)
        })
    };
    Ok((y, Backprop::new(backprop)))
}

pub(super) fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let outputs = lower_children(lowering, node, &x)?;
    lower_side_by_side(lowering.graph, &outputs)
}

/// One or more values that hold the same sequences, joined along their last axis.
pub(super) fn lower_side_by_side(graph: &mut Graph, parts: &[Traced]) -> Result<Traced> {
    let joined = graph.concat(&rows_of_same_sequences(parts)?)?;
    Ok(parts[0].with_rows(joined))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("concatenate.v1", Signature::new().positional(), |args| {
        Ok(concatenate(args.get::<Vec<AnyModel>>("*")?))
    });
}
