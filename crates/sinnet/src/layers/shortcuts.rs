//! Faster ways through common arrangements of layers on the CPU, forwards and backwards.
//!
//! They use the layers' own params, random streams and gradients, so nothing changes but rounding. Each
//! gives `None` where it does not apply or fails, and the layers then run, and word any error, themselves.

use std::collections::HashMap;

use sinnet_ops::fused::{Block, Norm, RowChoice};

use super::dropout::draw_mask;
use super::{Index, Kind, getitem};
use crate::lower::is_transparent;
use crate::model::expect_known_gradient;
use crate::pause::pause;
use crate::{Backprop, DType, Data, Mode, Node, Ops, Tensor, Value};

type Pass = (Value, Backprop<Value, Value>);

/// Looking further is not worth its time, and a tree may be as deep as a user likes.
const MAX_DEPTH: usize = 16;

/// The layers of a chain and of the chains in it, with `None` for those that must be called.
fn in_order(node: &Node, depth: usize) -> Vec<(Option<Kind>, Node)> {
    match is_transparent(node) {
        Some(Kind::Chain) if depth < MAX_DEPTH => {
            node.children().iter().flat_map(|child| in_order(child, depth + 1)).collect()
        }
        kind => vec![(kind, node.clone())],
    }
}

/// If equal rows are sure to give equal rows, even in training: whether `node` has a product to save.
fn treats_rows_alike(node: &Node, depth: usize) -> Option<bool> {
    match is_transparent(node)? {
        Kind::Affine(_) | Kind::ClippedAffine | Kind::Maxout => Some(true),
        // Their dropout masks whole columns.
        Kind::Embed | Kind::HashEmbed | Kind::Activation(_) | Kind::LayerNorm | Kind::Noop => Some(false),
        Kind::GetItem => matches!(&getitem::index_of(node).ok()?[..], [rows, Index::At(_)] if *rows == (..).into()).then_some(false),
        Kind::Chain | Kind::Concatenate | Kind::Add | Kind::Residual if depth < MAX_DEPTH => {
            node.children().iter().try_fold(false, |has_product, child| Some(has_product | treats_rows_alike(child, depth + 1)?))
        }
        _ => None,
    }
}

/// Runs the first layers of a chain once for each distinct row of ids, and sums the gradients of repeats.
pub(super) fn on_distinct_rows(chain: &Node, x: &Value, mode: Mode) -> Option<Pass> {
    let ids = if let Value::Tensor(ids) = x {
        Some(ids).filter(|ids| !ids.dtype().is_float() && ids.len() > 1)?
    } else {
        return None;
    };
    let mut layers = chain
        .children()
        .iter()
        .flat_map(|child| in_order(child, 0))
        .map(|(_, layer)| layer)
        .collect::<Vec<_>>();
    let products: Vec<bool> =
        layers.iter().map_while(|layer| treats_rows_alike(layer, 0)).collect();
    // Other layers must not run twice, and an error from one needs its whole path.
    let rest = layers.split_off(products.len());
    if !products.contains(&true)
        || !rest.iter().all(|layer| is_transparent(layer).is_some() && layer.children().is_empty())
    {
        return None;
    }
    let (ops, keys, mut numbers, mut firsts) =
        (Ops::cpu(), ids.to_integers().ok()?, HashMap::new(), Vec::new());
    let number = |(row, key)| {
        *numbers.entry(key).or_insert_with(|| {
            firsts.push(row);
            firsts.len() - 1
        })
    };
    let groups: Vec<usize> = keys.chunks(keys.len() / ids.rows()).enumerate().map(number).collect();
    let run = |layers: &[Node], x: Value| {
        layers.iter().try_fold((x, Vec::new()), |(x, mut callbacks), layer| {
            let (y, backprop) = layer.call(x, mode).ok()?;
            callbacks.push(backprop);
            Some((y, callbacks))
        })
    };
    let (distinct, early) = run(&layers, ops.take_rows(ids, &firsts).ok()?.into())?;
    let (y, late) = run(&rest, ops.take_rows(distinct.rows().ok()?, &groups).ok()?.into())?;
    let ids = x.clone();
    let backprop = move |dy: Value| {
        let back = |callbacks: &[Backprop<Value, Value>], dy| {
            callbacks.iter().rev().try_fold(dy, |dy, backprop| backprop.call(dy))
        };
        back(
            &early,
            ops.backprop_take_rows(&Tensor::from_value(back(&late, dy)?)?, &groups, firsts.len())?
                .into(),
        )?;
        ids.zero_gradient()
    };
    Some((y, Backprop::new(backprop)))
}

/// The layers of one [`Block`].
struct Parts {
    radius: usize,
    maxout: Node,
    norm: Option<Node>,
    dropout: Option<Node>,
    is_residual: bool,
}

/// Reads `layers` as blocks, each a window and a maxout, with or without layer norm, dropout and a residual.
fn blocks_of(mut layers: &[(Option<Kind>, Node)]) -> Option<Vec<Parts>> {
    let mut blocks = Vec::new();
    while !layers.is_empty() {
        let mut take = |wanted| {
            layers
                .first()
                .filter(|(kind, _)| *kind == Some(wanted))
                .and_then(|_| layers.split_off_first())
                .map(|(_, node)| node.clone())
        };
        blocks.push(match take(Kind::Residual) {
            Some(residual) => {
                let inner = in_order(&residual.child(0).ok()?, 0);
                let [only] = <[Parts; 1]>::try_from(
                    inner
                        .iter()
                        .all(|layer| layer.0 != Some(Kind::Residual))
                        .then(|| blocks_of(&inner))??,
                )
                .ok()?;
                Parts { is_residual: true, ..only }
            }
            None => {
                let (radius, maxout) =
                    (take(Kind::Window)?.get_attr("window_size").ok()?, take(Kind::Maxout)?);
                Parts {
                    radius,
                    maxout,
                    norm: take(Kind::LayerNorm),
                    dropout: take(Kind::Dropout),
                    is_residual: false,
                }
            }
        });
    }
    Some(blocks)
}

/// Runs `layer`, if it is a stack of blocks, on sequences that were flattened with `pad`.
///
/// Of the last block only the real rows are read, and of each earlier one as many more on each side as
/// the later windows reach. No other pad row has a gradient, so none is computed.
pub(super) fn through_blocks(
    layer: &Node,
    x: &Tensor,
    lengths: &[usize],
    pad: usize,
    mode: Mode,
) -> Option<Pass> {
    let blocks =
        (x.dtype() == DType::F32 && !x.is_empty()).then(|| blocks_of(&in_order(layer, 0)))??;
    let mut margin =
        blocks.iter().try_fold(0usize, |total, parts| total.checked_add(parts.radius))?;
    let (mut y, mut states) = (x.clone(), Vec::new());
    for parts in &blocks {
        margin -= parts.radius;
        pause().ok()?;
        let param =
            |node: &Node, name| node.get_param(name).and_then(|param| mode.keep(param)).ok();
        let params = |node: &Node, first| Some([param(node, first)?, param(node, "b")?]);
        let [weights, bias] = params(&parts.maxout, "W")?;
        let block = Block {
            radius: parts.radius,
            weights,
            bias,
            norm: parts.norm.as_ref().map_or(Some(None), |norm| {
                params(norm, "G").map(|[gain, bias]| Some(Norm { gain, bias }))
            })?,
            mask: parts
                .dropout
                .as_ref()
                .map_or(Ok(None), |dropout| draw_mask(dropout, mode))
                .ok()?,
            is_residual: parts.is_residual,
        };
        let state;
        (y, state) =
            Ops::cpu().block(block, &y, &RowChoice::near_real_rows(lengths, pad, margin)).ok()?;
        states.extend((mode != Mode::Predict).then_some(state));
    }
    let backprop = move |dy: Value| {
        if let Some(last) = blocks.last() {
            expect_known_gradient(&last.maxout, &dy)?;
        }
        let mut dy = Tensor::from_value(dy)?;
        for (parts, state) in blocks.iter().zip(&states).rev() {
            pause()?;
            let d = Ops::cpu().backprop_block(&dy, state)?;
            let (dx, d_weights, d_norm) =
                (d.input, [d.weights, d.bias], d.norm.map(|norm| [norm.gain, norm.bias]));
            for (node, first, [d_first, d_bias]) in [(&parts.maxout, "W", d_weights)]
                .into_iter()
                .chain(parts.norm.as_ref().zip(d_norm).map(|(norm, d)| (norm, "G", d)))
            {
                node.inc_grad(first, &d_first).and_then(|()| node.inc_grad("b", &d_bias))?;
            }
            dy = dx;
        }
        Ok(dy.into())
    };
    Some((y.into(), Backprop::new(backprop)))
}
