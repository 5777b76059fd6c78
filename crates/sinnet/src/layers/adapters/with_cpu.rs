use crate::layers::Kind;
use crate::layers::{Forward, init_child, with_dims_of, wrapping};
use crate::{Backprop, Data, Mode, Model, Node, Ops, Result, Value, use_ops};

/// Keeps `layer` on the CPU inside a model on the device of `ops`, and copies what passes between.
pub fn with_cpu<In: Data, Out: Data>(layer: Model<In, Out>, ops: &Ops) -> Result<Model<In, Out>> {
    layer.to_cpu()?;
    let model = use_ops(ops, || wrapping("with_cpu", &layer, forward)).of_kind(Kind::Wrapper);
    let init = |node: &Node, x: Option<&Value>, y: Option<&Value>| {
        init_child(node, x, y, |sample| sample.to_ops(&node.child(0)?.ops()))
    };
    Ok(with_dims_of(model, &layer).with_init(init).typed())
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let child = node.child(0)?;
    let (outer, inner) = (node.ops(), child.ops());
    let (y, backprop) = child.call(x.to_ops(&inner)?, mode)?;
    Ok((
        y.to_ops(&outer)?,
        Backprop::new(move |dy: Value| backprop.call(dy.to_ops(&inner)?)?.to_ops(&outer)),
    ))
}
