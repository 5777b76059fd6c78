//! Strided views of row-major tensors, as the indices of their elements.

use crate::graph::element_count;

/// For each axis, how far apart two neighbouring elements on it are.
pub(super) fn strides(shape: &[usize]) -> Vec<isize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect()
}

/// One axis of a view that is being walked.
struct AxisCursor {
    position: isize,
    size: isize,
    stride: isize,
}

/// The index of each element of a view, in row-major order. Its first element is at `offset`.
///
/// A stride of 0 repeats an element, and a negative one goes backwards.
pub(super) fn view_indices(
    shape: &[usize],
    strides: &[isize],
    offset: isize,
) -> impl Iterator<Item = usize> + use<> {
    let mut cursors = Vec::with_capacity(shape.len());
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        cursors.push(AxisCursor { position: 0, size: size as isize, stride });
    }
    let mut next_index = offset;
    (0..element_count(shape).unwrap_or(0)).map(move |_| {
        let index = next_index;
        // Count like an odometer: an axis that is at its end starts over, and the next one advances.
        for cursor in &mut cursors {
            if cursor.position + 1 < cursor.size {
                cursor.position += 1;
                next_index += cursor.stride;
                break;
            }
            next_index -= cursor.position * cursor.stride;
            cursor.position = 0;
        }
        index as usize
    })
}

/// For each element of the shape `to`, the index of the element of `from` that is broadcast to it.
///
/// `None` if `from` cannot be broadcast to `to`.
pub(crate) fn broadcast_indices(
    from: &[usize],
    to: &[usize],
) -> Option<impl Iterator<Item = usize> + use<>> {
    let added_axes = to.len().checked_sub(from.len())?;
    let mut view_strides = vec![0; to.len()];
    for (axis, stride) in strides(from).into_iter().enumerate() {
        if from[axis] == 1 {
            continue;
        }
        if from[axis] != to[added_axes + axis] {
            return None;
        }
        view_strides[added_axes + axis] = stride;
    }
    Some(view_indices(to, &view_strides, 0))
}
