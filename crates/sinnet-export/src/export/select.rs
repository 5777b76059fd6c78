//! numpy's `x[index]`, with positions, slices and lists.

use sinnet::layers::Index;
use sinnet_onnx::{DataType, Tensor};

use super::builder::Wire;

/// The positions to take on one axis. A single position is a list of one.
struct Pick {
    axis: i64,
    positions: Vec<i64>,
}

/// `x[index]`, where `x` has `rank` axes.
pub(super) fn select<'a>(mut x: Wire<'a>, index: &[Index], rank: usize) -> Wire<'a> {
    // Slices come first, since they keep every axis in its place.
    let mut picks = Vec::new();
    for (axis, part) in (0..).zip(index) {
        match part {
            Index::At(position) => picks.push(Pick { axis, positions: vec![*position] }),
            Index::List(positions) => picks.push(Pick { axis, positions: positions.clone() }),
            &Index::Slice { start, end, step } => x = slice(x, axis, start, end, step),
            _ => {}
        }
    }

    let has_list = index.iter().any(|part| matches!(part, Index::List(_)));
    if !has_list {
        // Each position removes its axis, so the last axis goes first.
        for pick in picks.iter().rev() {
            x = gather(x, pick.axis, Tensor::scalar(pick.positions[0]));
        }
        return x;
    }
    match &picks[..] {
        [only] => gather(x, only.axis, Tensor::vector(&only.positions)),
        _ => gather_in_step(x, &picks, rank as i64),
    }
}

/// Python's `start:end:step` on one axis.
fn slice(x: Wire, axis: i64, start: Option<i64>, end: Option<i64>, step: i64) -> Wire {
    if step >= 0 {
        return x.slice(axis, start.unwrap_or(0), end.unwrap_or(i64::MAX), step);
    }
    // Going backwards, ONNX and Python treat ends beyond the axis in different ways. Forwards they
    // agree, so the axis is reversed and then sliced forwards.
    let reversed = x.slice(axis, -1, i64::MIN, -1);
    let mirrored = |position: i64| -1 - position;
    let start = start.map_or(0, mirrored);
    let end = end.map_or(i64::MAX, mirrored);
    reversed.slice(axis, start, end, step.saturating_neg())
}

fn gather(x: Wire, axis: i64, positions: Tensor) -> Wire {
    let builder = x.builder();
    builder.node("Gather", &[x, builder.constant(positions)], &[("axis", axis.into())])
}

/// Picks on several axes at once, as in `x[[0, 1], [2, 3]]`. Those axes together give one.
fn gather_in_step<'a>(x: Wire<'a>, picks: &[Pick], rank: i64) -> Wire<'a> {
    let picked_axes: Vec<i64> = picks.iter().map(|pick| pick.axis).collect();
    let coordinates = x.builder().constant(coordinate_table(picks));
    // Not every runtime's `GatherND` counts from the end.
    let is_negative = coordinates.less(0i64).cast(DataType::I64);
    let axis_sizes = x.unary("Shape").take(Tensor::vector(&picked_axes));
    let coordinates = coordinates + is_negative * axis_sizes;

    // `GatherND` indexes the leading axes, and puts the new axis first.
    let mut order = picked_axes.clone();
    order.extend((0..rank).filter(|axis| !picked_axes.contains(axis)));
    let gathered = x.transpose(order).binary("GatherND", coordinates);

    // numpy puts it where the picked axes were if those are adjacent, and first otherwise.
    let are_adjacent = picked_axes.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    let new_axis = if are_adjacent { picked_axes[0] } else { 0 };
    let other_axis_count = rank - picked_axes.len() as i64;
    let mut final_order: Vec<i64> = (1..=other_axis_count).collect();
    final_order.insert(new_axis as usize, 0);
    gathered.transpose(final_order)
}

/// A row for each element to take, with its position on each picked axis. A list of one is repeated.
fn coordinate_table(picks: &[Pick]) -> Tensor {
    let mut list_lengths = picks.iter().map(|pick| pick.positions.len());
    let count = list_lengths.find(|&length| length != 1).unwrap_or(1);
    let mut patterns = Vec::new();
    for row in 0..count {
        for Pick { positions, .. } in picks {
            let position = positions.get(row).or(positions.first());
            patterns.push(position.map_or(0, |&position| position as u64));
        }
    }
    Tensor::from_patterns(DataType::I64, vec![count, picks.len()], patterns)
}
