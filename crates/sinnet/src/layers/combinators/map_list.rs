//! Running a layer on each item of a list.

use crate::layers::Forward;
use crate::lower::{Id, Op, Storage, Traced};
use crate::{Backprop, Data, Error, Lowering, Mode, Model, Node, Result, Value};

/// Runs `layer` on each item of a list in turn.
pub fn map_list<In: Data, Out: Data>(layer: Model<In, Out>) -> Model<Vec<In>, Vec<Out>> {
    Model::new("map_list", call_on_each_item)
        .with_init(init)
        .with_lowering(lower)
        .into_combinator("map_list", vec![layer.into()])
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.child(0)?.initialize(first_item(x)?.as_ref(), first_item(y)?.as_ref())
}

fn first_item(list: Option<&Value>) -> Result<Option<Value>> {
    let Some(list) = list else { return Ok(None) };
    Ok(list.clone().into_items()?.into_iter().next())
}

/// Calls the child of `node` on each item of `x`.
pub(crate) fn call_on_each_item(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let child = node.child(0)?;
    let mut outputs = Vec::new();
    let mut callbacks = Vec::new();
    for item in x.clone().into_items()? {
        let (y, backprop) = child.call(item, mode)?;
        outputs.push(y);
        callbacks.push(backprop);
    }
    // Without items, only the input can say what its gradient looks like.
    let empty_gradient = if outputs.is_empty() { Some(x) } else { None };

    let backprop = move |dy: Value| {
        let gradients = dy.into_items()?;
        if gradients.len() != callbacks.len() {
            return Err(Error::mismatch(format!("{} gradients", callbacks.len()), gradients.len()));
        }
        if let Some(empty) = &empty_gradient {
            return Ok(empty.clone());
        }
        let dx = callbacks.iter().zip(gradients).map(|(backprop, dy)| backprop.call(dy));
        Ok(Value::list(dx.collect::<Result<_>>()?))
    };
    Ok((Value::list(outputs), Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let (rows, lengths) = x.stored_as(Storage::List)?;
    Ok(x.with_rows(lower_on_each_sequence(lowering, node, rows, lengths)?))
}

/// Lowers the child of `node` as if it ran on each sequence by itself.
///
/// A graph has no loops. So the child gets all rows at once, and its windows are told where each
/// sequence ends. That is the same, provided that nothing else in the child mixes rows.
pub(crate) fn lower_on_each_sequence(
    lowering: &mut Lowering<'_>,
    node: &Node,
    rows: Id,
    lengths: Id,
) -> Result<Id> {
    let first_step = lowering.graph.steps.len();
    let y = lowering.only_child(node, rows)?;
    for step in &mut lowering.graph.steps[first_step..] {
        if matches!(step.op, Op::Window { .. }) && step.inputs.len() == 1 {
            step.inputs.push(lengths);
        } else if !step.is_row_wise() {
            return Err(Error::invalid(
                "its layer mixes rows by more than windows, so it must run once for each item",
            ));
        }
    }
    Ok(y)
}
