//! Dropout, as a layer and as a part of other layers.

use sinnet_ops::DropoutMask;

use super::Forward;
use crate::config::checked::Rate;
use crate::config::{Registry, Signature};
use crate::lower::{Op, Traced};
use crate::{Attr, Backprop, Data, Lowering, Mode, Model, Node, Ops, Result, Rows, Tensor, Value};

/// In training, zeroes each value with probability `rate` and multiplies the rest by
/// `1 / (1 - rate)`. Its attrs are `dropout_rate` and `is_enabled`.
pub fn dropout<T: Rows>(rate: f64) -> Model<T, T> {
    Model::new("dropout", forward)
        .with_lowering_for_training(lower)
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
    let Some(mask) = draw_mask(node, mode)? else {
        // As when it drops, the result is never the caller's own memory.
        return Ok((x.detached()?, Backprop::new(|dy: Value| dy.detached())));
    };
    let ops = node.ops();
    // The gradient gets the same mask as the values.
    let apply_mask = move |x: Value| x.with_rows(ops.dropout(x.rows()?, &mask)?);
    Ok((apply_mask(x)?, Backprop::new(apply_mask)))
}

/// The mask of a [`dropout`] layer for one call, unless it drops nothing.
pub(super) fn draw_mask(node: &Node, mode: Mode) -> Result<Option<DropoutMask>> {
    let rate: f64 = node.get_attr("dropout_rate")?;
    if rate == 0.0 || !mode.is_train() || !node.get_attr("is_enabled")? {
        return Ok(None);
    }
    Ok(Some(DropoutMask::new(rate, &mut node.random())?))
}

fn lower(lowering: &mut Lowering<'_>, _: &Node, x: Traced) -> Result<Traced> {
    if !lowering.is_for_training() {
        return Ok(x);
    }
    let y = lowering.graph.push_same_type(Op::Dropout, &[x.rows()?]);
    Ok(x.with_rows(y))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("Dropout.v1", Signature::new().optional("rate", 0.0), |args| {
        let Rate(rate) = args.get("rate")?;
        Ok(dropout::<Value>(rate))
    });
}

/// The dropout of a layer that has an attr `dropout_rate` of its own. One mask serves both passes.
pub(super) struct OwnDropout {
    ops: Ops,
    mask: Option<DropoutMask>,
}

impl OwnDropout {
    /// Draws the mask for one call of `node`.
    pub(super) fn draw(node: &Node, mode: Mode) -> Result<Self> {
        let mut dropout = Self { ops: node.ops(), mask: None };
        let has_rate = !matches!(node.maybe_get_attr("dropout_rate"), None | Some(Attr::Nil));
        if !has_rate || !mode.is_train() {
            return Ok(dropout);
        }
        let rate: f64 = node.get_attr("dropout_rate")?;
        if rate != 0.0 {
            dropout.mask = Some(DropoutMask::new(rate, &mut node.random())?);
        }
        Ok(dropout)
    }

    /// Drops the same columns in every row.
    pub(super) fn whole_columns(self) -> Self {
        Self { mask: self.mask.map(DropoutMask::whole_columns), ..self }
    }

    pub(super) fn mask(&self) -> Option<DropoutMask> {
        self.mask
    }

    pub(super) fn apply(&self, x: Tensor) -> Result<Tensor> {
        match &self.mask {
            Some(mask) => Ok(self.ops.dropout(&x, mask)?),
            None => Ok(x),
        }
    }
}
