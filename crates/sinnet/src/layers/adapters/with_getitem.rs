//! Running a layer on one item of a tuple.

use crate::config::Registry;
use crate::config::checked::required;
use crate::index::position;
use crate::layers::Forward;
use crate::layers::children::{init_child, wrap_child};
use crate::lower::Traced;
use crate::{AnyModel, Backprop, Data, Error, Lowering, Mode, Model, Node, Result, Value};

/// Runs `layer` on one item of a tuple, and passes the others on. A negative `index` counts from
/// the end.
pub fn with_getitem<In: Data, Out: Data>(
    index: i64,
    layer: Model<impl Data, impl Data>,
) -> Model<In, Out> {
    wrap_child("with_getitem", &layer, forward)
        .with_init(init)
        .with_lowering(lower)
        .with_attr("idx", index)
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    init_child(node, x, y, |sample| {
        let items = sample.clone().into_tuple()?;
        Ok(items[position_in(&items, node.get_attr("idx")?)?].clone())
    })
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let index = node.get_attr("idx")?;
    let mut items = x.into_tuple()?;
    let chosen = position_in(&items, index)?;
    let (y, backprop_child) = node.child(0)?.call(items[chosen].clone(), mode)?;
    items[chosen] = y;
    let backprop = move |dy: Value| {
        let mut gradients = dy.into_tuple()?;
        let chosen = position_in(&gradients, index)?;
        gradients[chosen] = backprop_child.call(gradients[chosen].clone())?;
        Ok(Value::Tuple(gradients))
    };
    Ok((Value::Tuple(items), Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let Traced::Tuple(mut items) = x else { return Err(x.is_not("a tuple")) };
    let chosen = position_in(&items, node.get_attr("idx")?)?;
    items[chosen] = lowering.layer(&node.child(0)?, items[chosen].clone())?;
    Ok(Traced::Tuple(items))
}

fn position_in<T>(items: &[T], index: i64) -> Result<usize> {
    position(index, items.len()).ok_or_else(|| {
        Error::mismatch(format!("a tuple with an item {index}"), format!("{} items", items.len()))
    })
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("with_getitem.v1", required(&["idx", "layer"]), |args| {
        Ok(with_getitem::<Value, Value>(args.get("idx")?, args.get::<AnyModel>("layer")?))
    });
}
