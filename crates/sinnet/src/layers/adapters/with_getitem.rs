use crate::layers::Kind;
use crate::layers::getitem::position;
use crate::layers::{Forward, init_child, wrapping};
use crate::{Backprop, Data, Error, Mode, Model, Node, Result, Value};

/// Runs `layer` on one item of a tuple, and passes the others on. A negative `index` counts from
/// the end.
pub fn with_getitem<In: Data, Out: Data>(
    index: i64,
    layer: Model<impl Data, impl Data>,
) -> Model<In, Out> {
    let init = |node: &Node, x: Option<&Value>, y: Option<&Value>| {
        init_child(node, x, y, |sample| {
            let mut items = sample.clone().into_tuple()?;
            Ok(item(&mut items, node.get_attr("idx")?)?.clone())
        })
    };
    wrapping("with_getitem", &layer, forward)
        .of_kind(Kind::WithGetItem)
        .with_init(init)
        .with_attr("idx", index)
        .typed()
}

fn item(items: &mut [Value], index: i64) -> Result<&mut Value> {
    match position(index, items.len()) {
        Some(index) => Ok(&mut items[index]),
        None => Err(Error::mismatch(
            format!("a tuple with an item {index}"),
            format!("{} items", items.len()),
        )),
    }
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (index, mut items) = (node.get_attr("idx")?, x.into_tuple()?);
    let chosen = item(&mut items, index)?;
    let backprop;
    (*chosen, backprop) = node.child(0)?.call(chosen.clone(), mode)?;
    let backprop = move |dy: Value| {
        let mut items = dy.into_tuple()?;
        let chosen = item(&mut items, index)?;
        *chosen = backprop.call(chosen.clone())?;
        Ok(Value::Tuple(items))
    };
    Ok((Value::Tuple(items), Backprop::new(backprop)))
}
