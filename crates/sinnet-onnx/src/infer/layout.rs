//! The output shapes of operators that move elements, such as `Reshape`, `Slice` and `Concat`.

use super::call::{Call, Padding, resolve_index};
use super::facts::Fact;
use super::size::{Size, broadcast};

/// A shape of unknown sizes, with the rank of the first input.
pub(super) fn same_rank(call: Call) -> Option<Vec<Size>> {
    Some((0..call.input(0).rank()?).map(|axis| call.unknown_size(axis)).collect())
}

/// The elements of an input that holds a shape, with a symbol for each that is unknown.
pub(super) fn shape_from_input(call: Call, index: usize) -> Option<Vec<Size>> {
    let mut shape = Vec::new();
    for (axis, size) in call.input_sizes(index)?.into_iter().enumerate() {
        // The symbol is named after the input, so all nodes that read it get equal sizes.
        shape.push(size.unwrap_or_else(|| Size::symbol((&call.node.inputs[index], "item", axis))));
    }
    Some(shape)
}

pub(super) fn reshape(call: Call) -> Option<Vec<Size>> {
    let target = call.sizes("shape", 1)?;
    let mut sizes: Vec<Option<Size>> = Vec::new();
    for (axis, item) in target.iter().enumerate() {
        sizes.push(item.as_ref().and_then(|item| requested_size(call, axis, item)));
    }

    // The number of elements settles one unknown axis, provided that the other axes are not empty.
    let unknown_axes: Vec<usize> = (0..sizes.len()).filter(|&axis| sizes[axis].is_none()).collect();
    if let [axis] = unknown_axes[..]
        && let Some(total) = call.shape(0).and_then(Size::product)
        && let Some(others) = Size::product(sizes.iter().flatten())
    {
        // If they are empty, a -1 fails the run. With `allowzero`, ONNX Runtime makes up a size instead.
        let is_minus_one = target[axis].as_ref().is_some_and(|item| item.is(-1));
        let fails_if_others_are_empty = is_minus_one && !call.node.flag("allowzero");
        if others.fixed().is_some() || fails_if_others_are_empty {
            sizes[axis] = total.divided_by(&others);
        }
    }

    let sizes = sizes.into_iter().enumerate();
    Some(sizes.map(|(axis, size)| size.unwrap_or_else(|| call.unknown_size(axis))).collect())
}

/// The size that one item of a `Reshape`'s target gives its axis, if that item alone settles it.
fn requested_size(call: Call, axis: usize, item: &Size) -> Option<Size> {
    if item.may_be_negative() {
        return None;
    }
    if call.node.flag("allowzero") || item.fixed().is_some_and(|size| size > 0) {
        return Some(item.clone());
    }
    // A 0 copies the input's size, and so does a computed size that turns out to be 0.
    match call.shape(0)?.get(axis) {
        Some(copied) if item.is(0) => Some(copied.clone()),
        Some(copied) if !copied.is_zero_whenever(item) => None,
        // The copy is 0 too, or there is nothing to copy and the run fails.
        _ => Some(item.clone()),
    }
}

pub(super) fn flatten(call: Call) -> Option<Vec<Size>> {
    let Some(shape) = call.shape(0) else {
        return Some(vec![call.unknown_size(0), call.unknown_size(1)]);
    };
    let axis = call.node.int("axis").unwrap_or(1);
    // Unlike other operators' axes, this one may lie just past the last.
    let is_past_the_last = axis == shape.len() as i64;
    let axis = if is_past_the_last { shape.len() } else { resolve_index(axis, shape.len())? };
    let (leading, trailing) = shape.split_at(axis);
    Some(vec![Size::product(leading)?, Size::product(trailing)?])
}

/// The shape of the first input, less `axes`.
pub(super) fn without_axes(call: Call, axes: &[usize]) -> Option<Vec<Size>> {
    let mut shape = Vec::new();
    for (axis, size) in call.shape(0)?.iter().enumerate() {
        if !axes.contains(&axis) {
            shape.push(size.clone());
        }
    }
    Some(shape)
}

pub(super) fn unsqueeze(call: Call) -> Option<Vec<Size>> {
    let new_axes = call.unsqueezed_axes()?;
    let mut old_sizes = call.shape(0)?.iter();
    let rank = old_sizes.len() + new_axes.len();
    let mut shape = Vec::new();
    for axis in 0..rank {
        shape.push(if new_axes.contains(&axis) { 1.into() } else { old_sizes.next()?.clone() });
    }
    Some(shape)
}

pub(super) fn transpose(call: Call) -> Option<Vec<Size>> {
    // An empty permutation fits only a scalar, so it needs no shape to be known.
    let order = call.permutation()?;
    order.iter().map(|&axis| Some(call.shape(0)?[axis].clone())).collect()
}

pub(super) fn concat(call: Call) -> Option<Vec<Size>> {
    let joined_axis = call.axis(0)?;
    let first = call.shape(0)?;
    let mut shapes = Vec::new();
    for input in call.inputs() {
        let shape = input.shape.as_deref()?;
        if shape.len() != first.len() {
            return None;
        }
        shapes.push(shape);
    }

    let mut result = Vec::new();
    for axis in 0..first.len() {
        if axis == joined_axis {
            let mut total = Size::from(0);
            for shape in &shapes {
                total = total.plus(&shape[axis])?;
            }
            result.push(total);
        } else if shapes.iter().all(|shape| shape[axis] == first[axis]) {
            result.push(first[axis].clone());
        } else if shapes.iter().all(|shape| shape[axis].fixed().is_some()) {
            return None;
        } else {
            // ONNX Runtime lets an empty input have any sizes, so one input says nothing of the others.
            result.push(call.unknown_size(axis));
        }
    }
    Some(result)
}

pub(super) fn slice(call: Call) -> Option<Vec<Size>> {
    let Some(spans) = call.spans() else { return same_rank(call) };
    let mut shape = call.shape(0)?.to_vec();
    for span in spans {
        let size = &shape[span.axis];
        if span.is_whole(size) {
            continue;
        }
        shape[span.axis] = match size.fixed().and_then(|size| span.cut(size)) {
            Some(cut) => cut.length.into(),
            None => call.unknown_size(span.axis),
        };
    }
    Some(shape)
}

pub(super) fn gather(call: Call) -> Option<Vec<Size>> {
    let data = call.shape(0)?;
    let indices = call.shape(1)?;
    let axis = call.axis(0)?;
    Some([&data[..axis], indices, &data[axis + 1..]].concat())
}

pub(super) fn expand(call: Call) -> Option<Vec<Size>> {
    broadcast(call.shape(0)?, &shape_from_input(call, 1)?)
}

pub(super) fn tile(call: Call) -> Option<Vec<Size>> {
    let shape = call.shape(0)?;
    let repeats = shape_from_input(call, 1)?;
    if repeats.len() != shape.len() {
        return None;
    }
    shape.iter().zip(&repeats).map(|(size, times)| size.times(times)).collect()
}

pub(super) fn pad(call: Call) -> Option<Vec<Size>> {
    let Some(paddings) = call.paddings() else { return same_rank(call) };
    let mut shape = Vec::new();
    for (axis, size) in call.shape(0)?.iter().enumerate() {
        let Padding { before, after } = paddings[axis];
        let padded = before.checked_add(after).and_then(|added| size.plus(&added.into()));
        shape.push(padded.unwrap_or_else(|| call.unknown_size(axis)));
    }
    Some(shape)
}

/// The facts of all outputs of a `Split`.
pub(super) fn split(call: Call) -> Vec<Fact> {
    let input = call.input(0);
    let lengths = call.split_lengths();
    let part_shape = |part: usize| {
        let axis = call.axis(0)?;
        let mut shape = input.shape.clone()?;
        shape[axis] = match &lengths {
            Some(lengths) => lengths[part].into(),
            None => Size::symbol((&call.node.outputs[part], axis)),
        };
        Some(shape)
    };
    (0..call.node.outputs.len()).map(|part| Fact::new(input.data_type, part_shape(part))).collect()
}
