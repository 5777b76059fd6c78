use crate::layers::Forward;
use crate::layers::Kind;
use crate::{Backprop, Data, Error, Mode, Model, Node, Result, Value};

/// Runs `layer` on each item of a list in turn.
pub fn map_list<In: Data, Out: Data>(layer: Model<In, Out>) -> Model<Vec<In>, Vec<Out>> {
    Model::new("map_list", map_list_forward)
        .of_kind(Kind::MapList)
        .with_init(init)
        .combining("map_list", vec![layer.into()])
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let first = |list: Option<&Value>| -> Result<_> {
        Ok(list.cloned().map(Value::into_items).transpose()?.into_iter().flatten().next())
    };
    node.child(0)?.initialize(first(x)?.as_ref(), first(y)?.as_ref())
}

/// Calls the child of `node` on each item of `x`.
pub(crate) fn map_list_forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (child, items) = (node.child(0)?, x.clone().into_items()?);
    // Without items, only the input can say what its gradient looks like.
    let empty = items.is_empty().then_some(x);
    let calls = items.into_iter().map(|item| child.call(item, mode));
    let (outputs, callbacks): (Vec<_>, Vec<_>) = calls.collect::<Result<_>>()?;
    let backprop = move |dy: Value| {
        let items = dy.into_items()?;
        if items.len() != callbacks.len() {
            return Err(Error::mismatch(format!("{} gradients", callbacks.len()), items.len()));
        }
        let dx = callbacks.iter().zip(items).map(|(backprop, dy)| backprop.call(dy));
        empty.clone().map_or_else(|| dx.collect::<Result<_>>().map(Value::list), Ok)
    };
    Ok((Value::list(outputs), Backprop::new(backprop)))
}
