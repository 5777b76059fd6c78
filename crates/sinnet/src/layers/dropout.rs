use sinnet_ops::DropoutMask;

use super::Forward;
use crate::layers::Kind;
use crate::{Attr, Backprop, Data, Mode, Model, Node, Result, Rows, Tensor, Value};

/// In training, zeroes each value with probability `rate` and multiplies the rest by
/// `1 / (1 - rate)`. Its attrs are `dropout_rate` and `is_enabled`.
pub fn dropout<T: Rows>(rate: f64) -> Model<T, T> {
    Model::new("dropout", forward)
        .of_kind(Kind::Dropout)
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

/// The mask of a [`dropout`] layer for one call, unless it drops nothing.
pub(super) fn draw_mask(node: &Node, mode: Mode) -> Result<Option<DropoutMask>> {
    let rate: f64 = node.get_attr("dropout_rate")?;
    let drops = rate != 0.0 && mode.is_train() && node.get_attr("is_enabled")?;
    Ok(drops.then(|| DropoutMask::new(rate, &mut node.random())).transpose()?)
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (ops, Some(mask)) = (node.ops(), draw_mask(node, mode)?) else {
        // As when it drops, the result is never the caller's own memory.
        return Ok((x.detached()?, Backprop::new(|dy: Value| dy.detached())));
    };
    let apply = move |x: Value| x.with_rows(ops.dropout(x.rows()?, &mask)?);
    Ok((apply(x)?, Backprop::new(apply)))
}

/// The dropout of a layer that has an attr `dropout_rate` of its own, for both of its passes.
pub(super) fn own_dropout(
    node: &Node,
    mode: Mode,
    shape: fn(DropoutMask) -> DropoutMask,
) -> Result<impl Fn(Tensor) -> Result<Tensor> + use<>> {
    let rate = match node.maybe_get_attr("dropout_rate") {
        Some(rate) if mode.is_train() && rate != Attr::Nil => node.get_attr("dropout_rate")?,
        _ => 0.0,
    };
    let mask =
        (rate != 0.0).then(|| DropoutMask::new(rate, &mut node.random()).map(shape)).transpose()?;
    let ops = node.ops();
    Ok(move |x: Tensor| Ok(mask.map_or(Ok(x.clone()), |mask| ops.dropout(&x, &mask))?))
}
