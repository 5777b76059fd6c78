use sinnet_ops::DropoutMask;

use super::Forward;
use crate::{Backprop, Data, Mode, Model, Node, Rows, Value};

/// In training, zeroes each value with probability `rate` and multiplies the rest by
/// `1 / (1 - rate)`. Its attrs are `dropout_rate` and `is_enabled`.
pub fn dropout<T: Rows>(rate: f64) -> Model<T, T> {
    Model::new("dropout", forward)
        .with_attr("dropout_rate", rate)
        .with_attr("is_enabled", true)
        .typed()
}

impl<In: Data, Out: Rows> Model<In, Out> {
    /// This layer followed by [`dropout`], like the `dropout` option of Thinc's layers.
    pub fn dropout(self, rate: f64) -> Self {
        self >> dropout(rate)
    }
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let rate: f64 = node.get_attr("dropout_rate")?;
    if rate == 0.0 || !(mode.is_train() && node.get_attr("is_enabled")?) {
        return Ok((x, Backprop::new(Ok)));
    }
    let (ops, mask) = (node.ops(), DropoutMask::new(rate, &mut node.random())?);
    let apply = move |x: Value| x.with_rows(ops.dropout(x.rows()?, &mask)?);
    Ok((apply(x)?, Backprop::new(apply)))
}
