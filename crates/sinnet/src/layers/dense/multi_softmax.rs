//! Several softmaxes over the columns of one affine layer.

use std::num::NonZero;
use std::ops::Range;

use super::{Dense, affine, init_classes, lower_affine, with_weights};
use crate::config::Registry;
use crate::config::checked::{Named, required, size};
use crate::format::msgpack;
use crate::initializers::zero_init;
use crate::layers::{Forward, Index};
use crate::lower::Traced;
use crate::model::version::{CORRECTED, VERSION, is_corrected};
use crate::{Attr, Error, Lowering, Mode, Model, Node, Result, Tensor};

/// The probabilities of several groups of classes side by side: `(rows, nI)` to `(rows, Σ sizes)`.
/// Its weights are zero at first.
///
/// As with [`softmax`](super::softmax()), its callback takes the gradient at the logits. Weights
/// that were saved by Thinc's layer, which applies no softmax, go on giving logits.
pub fn multi_softmax(sizes: &[usize]) -> Model<Tensor, Tensor> {
    multi_softmax_v1(sizes).with_dim(VERSION, CORRECTED)
}

/// Thinc's form, which returns the logits.
fn multi_softmax_v1(sizes: &[usize]) -> Dense {
    let total = sizes.iter().copied().fold(0, usize::saturating_add);
    let layer = Model::new("multisoftmax", forward).with_lowering(lower);
    with_weights(layer, Some(total), zero_init())
        .with_init(init_classes)
        .with_attr("nOs", Attr::List(sizes.iter().map(|&size| size.into()).collect()))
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

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let logits = lower_affine(lowering, node, &x)?;
    if !is_corrected(node) {
        return Ok(Traced::Tensor(logits));
    }
    let graph = &mut *lowering.graph;
    let leading_axes = graph.type_of(logits).dims.len() - 1;
    let mut parts = Vec::new();
    for columns in groups(node)? {
        let mut index = vec![Index::from(..); leading_axes];
        index.push(Index::from(columns.start as i64..columns.end as i64));
        let group = graph.select(logits, index)?;
        parts.push(graph.softmax(group, 1.0)?);
    }
    Ok(Traced::Tensor(graph.concat(&parts)?))
}

/// The columns of each group.
fn groups(node: &Node) -> Result<Vec<Range<usize>>> {
    let mut groups = Vec::new();
    let mut start: usize = 0;
    for size in group_sizes(node)? {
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

fn group_sizes(node: &Node) -> Result<Vec<Attr>> {
    let mut attr: Attr = node.get_attr("nOs")?;
    // Python keeps a list as an object of its own, whose saved form is the list.
    if let Attr::Custom(object) = &attr
        && let Some(bytes) = object.to_bytes()?
    {
        attr = msgpack::decode(&bytes)?;
    }
    attr.try_into()
}

pub(super) fn register(registry: &mut Registry) {
    type Build = fn(&[usize]) -> Dense;

    let versions: [Named<Build>; 2] =
        [("MultiSoftmax.v1", multi_softmax_v1), ("MultiSoftmax.v2", multi_softmax)];
    for (name, build) in versions {
        registry.register_layer(name, required(&["nOs"]).nullable(&["nI"]), move |args| {
            let sizes: Vec<NonZero<usize>> = args.get("nOs")?;
            let sizes: Vec<usize> = sizes.into_iter().map(NonZero::get).collect();
            Ok(build(&sizes).with_dim("nI", size(args, "nI")?))
        });
    }
}
