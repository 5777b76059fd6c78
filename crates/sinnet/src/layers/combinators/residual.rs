//! A skip connection around a layer.

use super::add::lower_sum;
use crate::config::Registry;
use crate::config::checked::required;
use crate::layers::Forward;
use crate::layers::children::{adopt_dim, sample_for, wrap_child};
use crate::layers::fast_paths::Blocks;
use crate::lower::Traced;
use crate::{Backprop, Lowering, Mode, Model, Node, Result, Rows, Value};

/// `x + layer(x)`.
pub fn residual<T: Rows>(layer: Model<T, T>) -> Model<T, T> {
    wrap_child("residual", &layer, forward)
        .with_init(init)
        .with_lowering_for_training(lower)
        .with_dim("nO", layer.maybe_get_dim("nO"))
        .with_dim("nI", layer.maybe_get_dim("nI"))
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let child = node.child(0)?;
    // The child's output is added to `x`, so `x` is the better sample of it.
    child.initialize(x, sample_for(&child, x.or(y)))?;
    adopt_dim(node, &child, "nO")?;
    adopt_dim(node, &child, "nI")
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let child = node.child(0)?;
    if let Value::Tensor(rows) = &x
        && let Some(block) = Blocks::find_in_residual(&child, rows)
    {
        return block.run(rows.clone(), &[], mode);
    }
    let ops = node.ops();
    let (change, backprop_child) = child.call(x.clone(), mode)?;
    let y = x.plus(&change, &ops)?;
    let backprop = move |dy: Value| {
        let through_child = backprop_child.call(dy.clone())?;
        dy.plus(&through_child, &ops)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let change = lowering.layer(&node.child(0)?, x.clone())?;
    lower_sum(lowering.graph, &[x, change])
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("residual.v1", required(&["layer"]), |args| {
        Ok(residual::<Value>(args.get("layer")?))
    });
}
