//! Operators that move elements without reading them, for every type of a byte or more.

use crate::graph::{DataType, Tensor, element_count};
use crate::infer::{Call, axis};

/// The result of `call` on `inputs`, whose shapes are those that gave the output its `shape`.
pub(crate) fn rearrange(call: Call, inputs: &[&Tensor], shape: &[usize]) -> Option<Tensor> {
    let (first, count) = (*inputs.first()?, element_count(shape)?);
    match call.op() {
        "Flatten" | "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" => {
            (count == first.len()).then(|| first.reshaped(shape.to_vec()))
        }
        "Transpose" => transpose(first, &call.permutation()?),
        "Expand" => take(first, shape, broadcast_indices(first.shape(), shape)?),
        "Slice" => {
            let (mut steps, mut offset) = (strides(first.shape()), 0);
            for span in call.spans()? {
                let (start, length) = span.within(first.shape()[span.axis] as i64)?;
                offset += start.max(0) as isize * steps[span.axis];
                steps[span.axis] *= if length > 1 { span.step as isize } else { 0 };
            }
            take(first, shape, walk(shape, steps, offset))
        }
        "Tile" => {
            // Each axis becomes two: which copy, and where in it.
            let pairs =
                shape.iter().zip(first.shape()).flat_map(|(&all, &one)| [all / one.max(1), one]);
            let steps = strides(first.shape()).into_iter().flat_map(|stride| [0, stride]).collect();
            take(first, shape, walk(&pairs.collect::<Vec<_>>(), steps, 0))
        }
        "Gather" => {
            let along = call.axis(0)?;
            let (size, inner) = (first.shape()[along], strides(first.shape())[along] as usize);
            let rows: Vec<usize> = call
                .constant(1)?
                .integers()?
                .into_iter()
                .map(|at| axis(at, size))
                .collect::<Option<_>>()?;
            let source = |at: usize| {
                (at / inner / rows.len() * size + rows[at / inner % rows.len()]) * inner
                    + at % inner
            };
            take(first, shape, (0..count).map(source))
        }
        "Concat" => {
            let blocks: usize =
                if count == 0 { 0 } else { shape[..call.axis(0)?].iter().product() };
            let block = |at: usize| {
                inputs.iter().enumerate().flat_map(move |(which, input)| {
                    let length = input.len() / blocks;
                    (at * length..(at + 1) * length).map(move |index| (which, index))
                })
            };
            pick(inputs, shape, (0..blocks).flat_map(block))
        }
        "Where" => {
            let &[test, yes, no] = inputs else { return None };
            let [tests, yeses, noes] =
                [test, yes, no].map(|input| broadcast_indices(input.shape(), shape));
            let choose =
                |(at, (yes, no))| if test.pattern_at(at) != 0 { (0, yes) } else { (1, no) };
            (test.data_type() == DataType::BOOL).then_some(())?;
            pick(&[yes, no], shape, tests?.zip(yeses?.zip(noes?)).map(choose))
        }
        _ => None,
    }
}

pub(super) fn split(call: Call, input: &Tensor, shapes: &[Vec<usize>]) -> Option<Vec<Tensor>> {
    let (along, steps, mut offset) = (call.axis(0)?, strides(input.shape()), 0);
    let part = |shape: &Vec<usize>| {
        let start = offset;
        offset += shape[along] as isize * steps[along];
        take(input, shape, walk(shape, steps.clone(), start))
    };
    shapes.iter().map(part).collect()
}

/// `order` must name each axis once.
pub fn transpose(tensor: &Tensor, order: &[usize]) -> Option<Tensor> {
    let steps = strides(tensor.shape());
    let (shape, steps): (Vec<usize>, _) =
        order.iter().map(|&axis| (tensor.shape()[axis], steps[axis])).unzip();
    take(tensor, &shape, walk(&shape, steps, 0))
}

/// For each element of the shape `to`, the index of the element of `from` that is broadcast to it.
pub(crate) fn broadcast_indices(
    from: &[usize],
    to: &[usize],
) -> Option<impl Iterator<Item = usize> + use<>> {
    let mut steps = vec![0; to.len().checked_sub(from.len())?];
    for (&size, stride) in from.iter().zip(strides(from)) {
        steps.push(if size == 1 { 0 } else { (size == to[steps.len()]).then_some(stride)? });
    }
    Some(walk(to, steps, 0))
}

fn strides(shape: &[usize]) -> Vec<isize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect()
}

/// The indices of a view that has `shape`, in row-major order.
fn walk(
    shape: &[usize],
    steps: Vec<isize>,
    mut index: isize,
) -> impl Iterator<Item = usize> + use<> {
    let mut axes: Vec<_> =
        shape.iter().zip(steps).rev().map(|(&size, step)| (0, size as isize, step)).collect();
    (0..element_count(shape).unwrap_or(0)).map(move |_| {
        let current = index;
        for (position, size, step) in &mut axes {
            if *position + 1 < *size {
                (*position, index) = (*position + 1, index + *step);
                break;
            }
            (*position, index) = (0, index - *position * *step);
        }
        current as usize
    })
}

fn take(source: &Tensor, shape: &[usize], indices: impl Iterator<Item = usize>) -> Option<Tensor> {
    pick(&[source], shape, indices.map(|index| (0, index)))
}

/// A tensor of the elements at `places`, each a source's number and an index in it.
fn pick(
    sources: &[&Tensor],
    shape: &[usize],
    places: impl Iterator<Item = (usize, usize)>,
) -> Option<Tensor> {
    let data_type = sources[0].data_type();
    if sources.iter().any(|source| source.data_type() != data_type) {
        return None;
    }
    let (mut bytes, mut strings) =
        (Vec::with_capacity(data_type.byte_count(element_count(shape)?).unwrap_or(0)), Vec::new());
    match data_type.size() {
        // The commonest size, known to the compiler, copies several times as fast.
        Some(4) => places
            .for_each(|(which, at)| bytes.extend_from_slice(&sources[which].data[at * 4..][..4])),
        Some(size) => places.for_each(|(which, at)| {
            bytes.extend_from_slice(&sources[which].data[at * size..][..size])
        }),
        None if data_type == DataType::STRING => {
            strings.extend(places.map(|(which, at)| sources[which].strings[at].clone()))
        }
        None => return None,
    }
    Tensor::checked(data_type, shape.to_vec(), bytes.into(), strings).ok()
}
