//! Several softmaxes over one product.

use std::ops::Range;

use super::dense::{affine, dense, output_init};
use super::{Forward, Kind};
use crate::format::msgpack;
use crate::initializers::zero_init;
use crate::model::version::{CORRECTED, VERSION, is_corrected};
use crate::{Attr, Error, Mode, Model, Node, Result, Tensor};

/// The probabilities of several groups of classes side by side: `(rows, nI)` to `(rows, Σ sizes)`.
/// Its weights are zero at first.
///
/// As with [`softmax`](super::softmax), its callback takes the gradient at the logits. Weights that
/// were saved by Thinc's layer, which applies no softmax, go on giving logits.
pub fn multi_softmax(sizes: &[usize]) -> Model<Tensor, Tensor> {
    multi_softmax_v1(sizes).with_dim(VERSION, CORRECTED)
}

/// Thinc's form, which returns the logits.
pub(crate) fn multi_softmax_v1(sizes: &[usize]) -> Model<Tensor, Tensor> {
    let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
    dense(Model::new("multisoftmax", forward), Some(total), zero_init())
        .of_kind(Kind::MultiSoftmax)
        .with_init(output_init)
        .with_attr("nOs", Attr::List(sizes.iter().map(|&size| size.into()).collect()))
}

/// The columns of each group.
pub(crate) fn groups(node: &Node) -> Result<Vec<Range<usize>>> {
    let mut groups = Vec::new();
    let mut start: usize = 0;
    for size in sizes(node)? {
        let end = start.saturating_add(size.try_into()?);
        groups.push(start..end);
        start = end;
    }
    let width = node.get_dim("nO")?;
    if start != width {
        return Err(Error::mismatch(format!("nOs that add up to nO {width}"), start));
    }
    Ok(groups)
}

fn sizes(node: &Node) -> Result<Vec<Attr>> {
    let mut attr: Attr = node.get_attr("nOs")?;
    // Python keeps a list as an object of its own, whose saved form is the list.
    if let Attr::Custom(object) = &attr
        && let Some(bytes) = object.to_bytes()?
    {
        attr = msgpack::decode(&bytes)?;
    }
    attr.try_into()
}

fn forward(node: &Node, x: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let (logits, backprop) = affine(node, x, mode)?;
    if !is_corrected(node) {
        return Ok((logits, backprop));
    }
    let ops = node.ops();
    let mut parts = Vec::new();
    for columns in groups(node)? {
        parts.push(ops.softmax(&ops.slice_columns(&logits, columns)?, 1.0)?);
    }
    Ok((ops.concat_columns(&parts.iter().collect::<Vec<_>>())?, backprop))
}
