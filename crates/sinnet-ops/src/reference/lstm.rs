//! The recurrence of an LSTM. Sequences do not meet, so any group of them can run on its own.

use std::ops::Range;

use super::Float;
use super::activation::{sigmoid, tanh};
use crate::backend::Recurrence;

/// For each group of `size` sequences: its rows at each of its steps, in reading order.
pub(crate) fn rows_by_group(shape: Recurrence<'_>, size: usize) -> Vec<Vec<Range<usize>>> {
    let mut groups = vec![Vec::new(); shape.sizes[0].div_ceil(size)];
    let mut start = 0;
    for &count in shape.sizes {
        for (group, first) in groups.iter_mut().zip((0..count).step_by(size)) {
            group.push(start + first..start + count.min(first + size));
        }
        start += count;
    }
    if shape.is_reversed {
        groups.iter_mut().for_each(|steps| steps.reverse());
    }
    groups
}

/// Cuts a matrix to be written as [`rows_by_group`] does.
pub(crate) fn slices_by_group<'a, F>(
    shape: Recurrence<'_>,
    size: usize,
    mut values: &'a mut [F],
) -> Vec<Vec<&'a mut [F]>> {
    let width = values.len() / shape.sizes.iter().sum::<usize>();
    let mut groups: Vec<_> = (0..shape.sizes[0].div_ceil(size)).map(|_| Vec::new()).collect();
    for &count in shape.sizes {
        let step;
        (step, values) = values.split_at_mut(count * width);
        groups
            .iter_mut()
            .zip(step.chunks_mut(size * width))
            .for_each(|(group, rows)| group.push(rows));
    }
    if shape.is_reversed {
        groups.iter_mut().for_each(|steps| steps.reverse());
    }
    groups
}

/// Runs one group. `add_product(h, gates)` adds `h wᵀ` to the gates.
#[inline(always)]
pub(crate) fn forward<F: Float>(
    start: &[F],
    [gates, cells, hidden]: [Vec<&mut [F]>; 3],
    add_product: impl Fn(&[F], &mut [F]),
) {
    let width = start.len() / 2;
    let size = cells.iter().map(|rows| rows.len() / width).max().unwrap_or(0);
    // Read backwards, sequences join late, and find their rows here untouched.
    let (mut last_cells, mut last_hidden) =
        (start[..width].repeat(size), start[width..].repeat(size));
    for ((gates, cells), hidden) in gates.into_iter().zip(cells).zip(hidden) {
        add_product(&last_hidden[..hidden.len()], gates);
        let rows = cells.chunks_exact_mut(width).zip(hidden.chunks_exact_mut(width));
        for ((gates, last), (cells, hidden)) in
            gates.chunks_exact_mut(4 * width).zip(last_cells.chunks_exact(width)).zip(rows)
        {
            let (sigmoids, candidate) = gates.split_at_mut(3 * width);
            map_in_blocks(
                sigmoids,
                #[inline(always)]
                |x| sigmoid(x),
            );
            map_in_blocks(
                candidate,
                #[inline(always)]
                |x| tanh(x),
            );
            let [forget, input, output] = [0, 1, 2].map(|gate| &sigmoids[gate * width..][..width]);
            for i in 0..width {
                cells[i] = forget[i] * last[i] + input[i] * candidate[i];
            }
            hidden.copy_from_slice(cells);
            map_in_blocks(
                hidden,
                #[inline(always)]
                |x| tanh(x),
            );
            hidden.iter_mut().zip(output).for_each(|(hidden, &output)| *hidden *= output);
        }
        last_cells[..cells.len()].copy_from_slice(cells);
        last_hidden[..hidden.len()].copy_from_slice(hidden);
    }
}

/// Applies a costly function in whole vectors. A row is short, so leaving its last few values to a
/// scalar loop would cost as much as all the others.
#[inline(always)]
fn map_in_blocks<F: Float>(values: &mut [F], function: impl Fn(F) -> F) {
    const BLOCK: usize = 16;
    let Some(mut last) = values.last_chunk::<BLOCK>().copied() else {
        return values.iter_mut().for_each(|value| *value = function(*value));
    };
    let (end, whole) = (values.len(), values.len() / BLOCK * BLOCK);
    for value in &mut values[..whole] {
        *value = function(*value);
    }
    if whole < end {
        for value in &mut last {
            *value = function(*value);
        }
        values[end - BLOCK..].copy_from_slice(&last);
    }
}

/// Runs one group backwards. `product(d_gates, d_hidden)` sets the latter to `d_gates w`.
#[inline(always)]
pub(crate) fn backward<F: Float>(
    width: usize,
    steps: impl DoubleEndedIterator<Item = (Range<usize>, impl AsMut<[F]>)>,
    [dy, gates, cells, last_cells]: [&[F]; 4],
    [d_cells, d_hidden]: [&mut [F]; 2],
    product: impl Fn(&[F], &mut [F]),
) {
    let (one, mut squashed) = (F::one(), vec![F::zero(); width]);
    for (rows, mut d_gates) in steps.rev() {
        let (d_gates, len) = (d_gates.as_mut(), rows.len() * width);
        let states = d_cells.chunks_exact_mut(width).zip(d_hidden.chunks_exact(width));
        for ((row, d_gates), (d_cells, d_hidden)) in
            rows.zip(d_gates.chunks_exact_mut(4 * width)).zip(states)
        {
            let [dy, cells, last] =
                [dy, cells, last_cells].map(|values| &values[row * width..][..width]);
            let [forget, input, output, candidate] =
                [0, 1, 2, 3].map(|gate| &gates[(4 * row + gate) * width..][..width]);
            let (d_forget, rest) = d_gates.split_at_mut(width);
            let (d_input, rest) = rest.split_at_mut(width);
            let (d_output, d_candidate) = rest.split_at_mut(width);
            let squashed = &mut squashed[..width];
            squashed.copy_from_slice(cells);
            map_in_blocks(
                squashed,
                #[inline(always)]
                |x| tanh(x),
            );
            // Separate loops, since the compiler gives up on one that writes to five arrays.
            for i in 0..width {
                d_cells[i] += (dy[i] + d_hidden[i]) * output[i] * (one - squashed[i] * squashed[i]);
                d_output[i] = (dy[i] + d_hidden[i]) * squashed[i] * output[i] * (one - output[i]);
            }
            for i in 0..width {
                d_input[i] = d_cells[i] * candidate[i] * input[i] * (one - input[i]);
                d_candidate[i] = d_cells[i] * input[i] * (one - candidate[i] * candidate[i]);
            }
            for i in 0..width {
                d_forget[i] = d_cells[i] * last[i] * forget[i] * (one - forget[i]);
                d_cells[i] *= forget[i];
            }
        }
        product(d_gates, &mut d_hidden[..len]);
    }
}

/// The whole batch as one group, with plain products.
pub(super) fn forward_all<F: Float>(
    shape: Recurrence<'_>,
    w: &[F],
    start: &[F],
    outputs: [&mut [F]; 3],
) {
    let Recurrence { width, sizes, .. } = shape;
    let steps = outputs.map(|values| slices_by_group(shape, sizes[0], values).remove(0));
    forward(start, steps, |hidden, gates| {
        for (position, gate) in gates.iter_mut().enumerate() {
            let (row, unit) = (position / (4 * width), position % (4 * width));
            *gate += (0..width).map(|i| hidden[row * width + i] * w[unit * width + i]).sum();
        }
    });
}

/// The backward pass of [`forward_all`].
pub(super) fn backward_all<F: Float>(
    shape: Recurrence<'_>,
    saved: [&[F]; 4],
    w: &[F],
    [d_gates, d_cells, d_hidden]: [&mut [F]; 3],
) {
    let Recurrence { width, sizes, .. } = shape;
    let rows = rows_by_group(shape, sizes[0]).remove(0);
    let steps = rows.into_iter().zip(slices_by_group(shape, sizes[0], d_gates).remove(0));
    backward(width, steps, saved, [d_cells, d_hidden], |d_gates, d_hidden| {
        for (position, d_hidden) in d_hidden.iter_mut().enumerate() {
            let (row, i) = (position / width, position % width);
            *d_hidden = (0..4 * width)
                .map(|unit| d_gates[row * 4 * width + unit] * w[unit * width + i])
                .sum();
        }
    });
}
