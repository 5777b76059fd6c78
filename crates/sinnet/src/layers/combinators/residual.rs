use crate::layers::Kind;
use crate::layers::{Forward, adopt_dim, sample_for, wrapping};
use crate::{Backprop, Mode, Model, Node, Result, Rows, Value};

/// `x + layer(x)`.
pub fn residual<T: Rows>(layer: Model<T, T>) -> Model<T, T> {
    wrapping("residual", &layer, forward)
        .of_kind(Kind::Residual)
        .with_init(init)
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
    let (ops, (y, backprop)) = (node.ops(), node.child(0)?.call(x.clone(), mode)?);
    let y = x.plus(&y, &ops)?;
    Ok((y, Backprop::new(move |dy: Value| dy.plus(&backprop.call(dy.clone())?, &ops))))
}
