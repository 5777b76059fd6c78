//! Keeping a part of a model on the CPU.

use crate::config::Registry;
use crate::config::checked::required;
use crate::layers::Forward;
use crate::layers::children::{init_child, with_dims_of, wrap_child};
use crate::{Backprop, Data, Mode, Model, Node, Ops, Result, Value, use_ops};

/// Keeps `layer` on the CPU inside a model on the device of `ops`, and copies what passes between.
pub fn with_cpu<In: Data, Out: Data>(layer: Model<In, Out>, ops: &Ops) -> Result<Model<In, Out>> {
    layer.to_cpu()?;
    let model = use_ops(ops, || wrap_child("with_cpu", &layer, forward));
    Ok(with_dims_of(model, &layer)
        .with_init(init)
        .with_lowering(|lowering, node, x| lowering.layer(&node.child(0)?, x))
        .typed())
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    init_child(node, x, y, |sample| sample.to_ops(&node.child(0)?.ops()))
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let child = node.child(0)?;
    let outer_ops = node.ops();
    let inner_ops = child.ops();
    let (y, backprop_child) = child.call(x.to_ops(&inner_ops)?, mode)?;
    let y = y.to_ops(&outer_ops)?;
    let backprop = move |dy: Value| {
        let dx = backprop_child.call(dy.to_ops(&inner_ops)?)?;
        dx.to_ops(&outer_ops)
    };
    Ok((y, Backprop::new(backprop)))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("with_cpu.v1", required(&["layer", "ops"]), |args| {
        with_cpu::<Value, Value>(args.get("layer")?, &args.get("ops")?)
    });
}
