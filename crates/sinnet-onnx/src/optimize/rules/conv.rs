//! A `Pad` before a convolution goes into the convolution's own padding.

use super::common::{any_op_on, is_absent_or_zero, op_on, x};
use crate::graph::Node;
use crate::infer::{Call, Padding};
use crate::rewrite::{Expr, Match, Rule};

pub(super) fn rules() -> Vec<Rule> {
    vec![pad_into_conv()]
}

/// `Conv(Pad(x), w)` → `Conv(x, w)` with larger `pads`, if the `Pad` only adds zeros around the image.
fn pad_into_conv() -> Rule {
    let pattern = any_op_on(&["Conv", "ConvInteger"], op_on("Pad", x()).label("pad"));
    Rule::computed("pad_into_conv", pattern, padded_convolution)
        .when(|found| own_padding_acts_as_zeros(found.root()))
}

fn own_padding_acts_as_zeros(conv: Call) -> bool {
    if conv.op() == "ConvInteger" {
        // It pads with its zero point.
        return is_absent_or_zero(conv, 2);
    }
    // A runtime may skip its own padding, where real zeros times an infinite weight would give NaN.
    conv.constant(1).is_some_and(|weights| weights.all_elements(f64::is_finite))
}

fn padded_convolution(found: &Match) -> Option<Expr> {
    let conv = found.root().node;
    let pad = found.call("pad")?;
    let paddings = pad.paddings()?;
    let [batch, channels, image @ ..] = &paddings[..] else { return None };
    if !fills_with_zeros(pad) || *batch != Padding::default() || *channels != Padding::default() {
        return None;
    }

    // The attribute `pads` lists the amounts before each axis, and then those after.
    let before = image.iter().map(|padding| padding.before);
    let after = image.iter().map(|padding| padding.after);
    let mut pads = explicit_pads(conv, image.len())?;
    for (total, added) in pads.iter_mut().zip(before.chain(after)) {
        if added < 0 {
            return None;
        }
        *total = total.checked_add(added)?;
    }
    Some(Expr::copy(conv).with_input(0, x()).without_attr("auto_pad").attr("pads", pads))
}

fn fills_with_zeros(pad: Call) -> bool {
    // The fill value is an attribute in older opsets, and an input in newer ones.
    pad.node.text("mode").is_none_or(|mode| mode == b"constant")
        && pad.node.float("value").unwrap_or(0.0) == 0.0
        && is_absent_or_zero(pad, 2)
}

/// A convolution's own padding, unless that depends on the size of its input.
fn explicit_pads(conv: &Node, spatial_axes: usize) -> Option<Vec<i64>> {
    let auto_pad = conv.text("auto_pad").unwrap_or(b"NOTSET");
    match (auto_pad, conv.ints("pads")) {
        (b"NOTSET", Some(pads)) if pads.len() == 2 * spatial_axes => Some(pads.to_vec()),
        (b"NOTSET" | b"VALID", None) => Some(vec![0; 2 * spatial_axes]),
        _ => None,
    }
}
