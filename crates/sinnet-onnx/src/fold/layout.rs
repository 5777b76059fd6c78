//! Kernels that move elements without computing with them, for strings and every type of whole bytes.

use super::indices::{broadcast_indices, strides, view_indices};
use crate::graph::{DataType, Tensor, element_count};

/// The indices that a slice takes of one axis: `length` of them, from `start` and `step` apart.
pub(crate) struct AxisCut {
    pub(crate) axis: usize,
    pub(crate) start: i64,
    pub(crate) length: i64,
    pub(crate) step: i64,
}

/// The part of a matrix that `Trilu` keeps.
#[derive(Clone, Copy)]
pub(crate) enum Triangle {
    Upper,
    Lower,
}

/// One element of one of several tensors.
struct Element {
    source: usize,
    index: usize,
}

/// `tensor` with its axes permuted. `order` must name each axis once.
pub fn transpose(tensor: &Tensor, order: &[usize]) -> Option<Tensor> {
    let old_strides = strides(tensor.shape());
    let shape: Vec<usize> = order.iter().map(|&axis| tensor.shape()[axis]).collect();
    let new_strides: Vec<isize> = order.iter().map(|&axis| old_strides[axis]).collect();
    take(tensor, &shape, view_indices(&shape, &new_strides, 0))
}

pub(crate) fn expand(input: &Tensor, shape: &[usize]) -> Option<Tensor> {
    take(input, shape, broadcast_indices(input.shape(), shape)?)
}

pub(crate) fn slice(input: &Tensor, cuts: &[AxisCut], shape: &[usize]) -> Option<Tensor> {
    let mut strides = strides(input.shape());
    let mut offset = 0;
    for cut in cuts {
        // A backward cut of an empty axis starts at -1.
        offset += cut.start.max(0) as isize * strides[cut.axis];
        // A step that is never taken may be so large that the stride would overflow.
        strides[cut.axis] *= if cut.length > 1 { cut.step as isize } else { 0 };
    }
    take(input, shape, view_indices(shape, &strides, offset))
}

pub(crate) fn tile(input: &Tensor, shape: &[usize]) -> Option<Tensor> {
    // Each axis becomes two: the number of the copy, and the position within it.
    let mut view_shape = Vec::new();
    for (&tiled_size, &size) in shape.iter().zip(input.shape()) {
        let copies = tiled_size / size.max(1);
        view_shape.extend([copies, size]);
    }
    let view_strides: Vec<isize> =
        strides(input.shape()).into_iter().flat_map(|stride| [0, stride]).collect();
    take(input, shape, view_indices(&view_shape, &view_strides, 0))
}

/// The parts of `input` at `positions` along `axis`. The positions must be in range.
pub(crate) fn gather(
    input: &Tensor,
    axis: usize,
    positions: &[usize],
    shape: &[usize],
) -> Option<Tensor> {
    // The input is read as `(outer, axis_size, inner_size)`, and the output is
    // `(outer, positions.len(), inner_size)`.
    let axis_size = input.shape()[axis];
    let inner_size = strides(input.shape())[axis] as usize;
    let input_index = |output_index: usize| {
        let block = output_index / inner_size;
        let outer = block / positions.len();
        let position = positions[block % positions.len()];
        (outer * axis_size + position) * inner_size + output_index % inner_size
    };
    take(input, shape, (0..element_count(shape)?).map(input_index))
}

pub(crate) fn concat(inputs: &[&Tensor], axis: usize, shape: &[usize]) -> Option<Tensor> {
    // For each index into the axes before `axis`, every input gives one block of adjacent elements.
    let is_empty = element_count(shape)? == 0;
    let block_count: usize = if is_empty { 0 } else { shape[..axis].iter().product() };
    let elements_of_block = |block: usize| {
        inputs.iter().enumerate().flat_map(move |(source, input)| {
            let length = input.len() / block_count;
            (block * length..(block + 1) * length).map(move |index| Element { source, index })
        })
    };
    collect_elements(inputs, shape, (0..block_count).flat_map(elements_of_block))
}

/// Cuts `input` along `axis` into consecutive parts of the given shapes.
pub(crate) fn split(input: &Tensor, axis: usize, shapes: &[Vec<usize>]) -> Option<Vec<Tensor>> {
    let strides = strides(input.shape());
    let mut offset = 0;
    let mut parts = Vec::new();
    for shape in shapes {
        parts.push(take(input, shape, view_indices(shape, &strides, offset))?);
        offset += shape[axis] as isize * strides[axis];
    }
    Some(parts)
}

/// `Where`: the element of `if_true` or of `if_false`, with broadcasting.
pub(crate) fn choose(
    condition: &Tensor,
    if_true: &Tensor,
    if_false: &Tensor,
    shape: &[usize],
) -> Option<Tensor> {
    if condition.data_type() != DataType::BOOL {
        return None;
    }
    let condition_indices = broadcast_indices(condition.shape(), shape)?;
    let true_indices = broadcast_indices(if_true.shape(), shape)?;
    let false_indices = broadcast_indices(if_false.shape(), shape)?;
    let elements = condition_indices.zip(true_indices.zip(false_indices)).map(
        |(condition_index, (true_index, false_index))| {
            if condition.pattern_at(condition_index) != 0 {
                Element { source: 0, index: true_index }
            } else {
                Element { source: 1, index: false_index }
            }
        },
    );
    collect_elements(&[if_true, if_false], shape, elements)
}

/// `Trilu`: zeros outside one triangle of each matrix. `diagonal` counts upwards from the main one.
pub(crate) fn triangle(input: &Tensor, kept: Triangle, diagonal: i64) -> Option<Tensor> {
    let &[.., rows, columns] = input.shape() else { return None };
    let patterns = (0..input.len()).map(|index| {
        let row = (index / columns % rows) as i64;
        let column = (index % columns) as i64;
        let is_kept = match kept {
            Triangle::Upper => column - row >= diagonal,
            Triangle::Lower => column - row <= diagonal,
        };
        if is_kept { input.pattern_at(index) } else { 0 }
    });
    Some(Tensor::from_patterns(input.data_type(), input.shape().to_vec(), patterns))
}

/// A tensor of the elements of `source` at `indices`.
fn take(source: &Tensor, shape: &[usize], indices: impl Iterator<Item = usize>) -> Option<Tensor> {
    collect_elements(&[source], shape, indices.map(|index| Element { source: 0, index }))
}

/// A tensor of the listed elements of `sources`, which must all have one type.
fn collect_elements(
    sources: &[&Tensor],
    shape: &[usize],
    elements: impl Iterator<Item = Element>,
) -> Option<Tensor> {
    let data_type = sources[0].data_type();
    if sources.iter().any(|source| source.data_type() != data_type) {
        return None;
    }
    let count = element_count(shape)?;
    let mut bytes = Vec::with_capacity(data_type.byte_count(count).unwrap_or(0));
    let mut strings = Vec::new();
    // On the nested iterators of `concat`, `for_each` compiles to plain loops and `for` does not.
    match data_type.size() {
        // The commonest size, known to the compiler, copies several times as fast.
        Some(4) => elements.for_each(|Element { source, index }| {
            bytes.extend_from_slice(&sources[source].data[index * 4..][..4]);
        }),
        Some(size) => elements.for_each(|Element { source, index }| {
            bytes.extend_from_slice(&sources[source].data[index * size..][..size]);
        }),
        None if data_type == DataType::STRING => {
            for Element { source, index } in elements {
                strings.push(sources[source].strings[index].clone());
            }
        }
        None => return None,
    }
    // This refuses the shape of an invalid node, which the elements do not fill.
    Tensor::checked(data_type, shape.to_vec(), bytes.into(), strings).ok()
}
