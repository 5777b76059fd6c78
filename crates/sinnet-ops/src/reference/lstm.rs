//! The recurrence of an LSTM.
//!
//! Rows are ordered by step, and within a step by sequence. Sequences are sorted longest first, so
//! each step has rows for the first few of them. A row of gates has four parts, each as wide as a row
//! of cells: the forget, input and output gates, and the candidate.
//!
//! No sequence depends on another, so a *group* of neighbouring sequences can run from its first step
//! to its last on its own. The tuned backend gives each thread such groups and its own matmul, while
//! the reference runs the whole batch as one group.

use std::ops::Range;

use super::Float;
use super::activation::{sigmoid, tanh};
use super::dense::dot;
use crate::backend::Recurrence;

/// For each group of `group_size` sequences: its rows at each of its steps, in reading order.
pub(crate) fn rows_by_group(shape: Recurrence<'_>, group_size: usize) -> Vec<Vec<Range<usize>>> {
    let mut groups = vec![Vec::new(); shape.sizes[0].div_ceil(group_size)];
    let mut step_start = 0;
    for &sequence_count in shape.sizes {
        let step_end = step_start + sequence_count;
        for (group, start) in groups.iter_mut().zip((step_start..step_end).step_by(group_size)) {
            group.push(start..step_end.min(start + group_size));
        }
        step_start = step_end;
    }
    in_reading_order(shape, groups)
}

/// Cuts a matrix into the runs of rows that [`rows_by_group`] lists, so that they can be written.
pub(crate) fn slices_by_group<'a, F>(
    shape: Recurrence<'_>,
    group_size: usize,
    mut matrix: &'a mut [F],
) -> Vec<Vec<&'a mut [F]>> {
    let width = matrix.len() / shape.sizes.iter().sum::<usize>();
    let mut groups = Vec::new();
    groups.resize_with(shape.sizes[0].div_ceil(group_size), Vec::new);
    for &sequence_count in shape.sizes {
        let (step, later_steps) = matrix.split_at_mut(sequence_count * width);
        matrix = later_steps;
        for (group, rows) in groups.iter_mut().zip(step.chunks_mut(group_size * width)) {
            group.push(rows);
        }
    }
    in_reading_order(shape, groups)
}

fn in_reading_order<T>(shape: Recurrence<'_>, mut groups: Vec<Vec<T>>) -> Vec<Vec<T>> {
    if shape.is_reversed {
        for steps in &mut groups {
            steps.reverse();
        }
    }
    groups
}

/// Runs one group, whose outputs come as a slice for each step.
///
/// `start` is the first row of cells and the first hidden row. The gates come in as the input's share
/// of their sums, and `add_matmul(hidden, gates)` adds the recurrent share, `hidden wᵀ`.
#[inline(always)]
pub(crate) fn forward<F: Float>(
    start: &[F],
    [gates, cells, hidden]: [Vec<&mut [F]>; 3],
    add_matmul: impl Fn(&[F], &mut [F]),
) {
    let width = start.len() / 2;
    let sequence_count = cells.iter().map(|step| step.len() / width).max().unwrap_or(0);
    // Read backwards, short sequences join late. Their rows here still hold the start by then.
    let mut last_cells = start[..width].repeat(sequence_count);
    let mut last_hidden = start[width..].repeat(sequence_count);

    for ((gates, cells), hidden) in gates.into_iter().zip(cells).zip(hidden) {
        add_matmul(&last_hidden[..hidden.len()], gates);
        let inputs = gates.chunks_exact_mut(4 * width).zip(last_cells.chunks_exact(width));
        let outputs = cells.chunks_exact_mut(width).zip(hidden.chunks_exact_mut(width));
        for ((gates, last_cells), (cells, hidden)) in inputs.zip(outputs) {
            forward_row(width, gates, last_cells, cells, hidden);
        }
        last_cells[..cells.len()].copy_from_slice(cells);
        last_hidden[..hidden.len()].copy_from_slice(hidden);
    }
}

/// One step of one sequence. It activates the gates in place, for the backward pass to read.
#[inline(always)]
fn forward_row<F: Float>(
    width: usize,
    gates: &mut [F],
    last_cells: &[F],
    cells: &mut [F],
    hidden: &mut [F],
) {
    let (sigmoid_gates, candidate) = gates.split_at_mut(3 * width);
    sigmoid_in_place(sigmoid_gates);
    tanh_in_place(candidate);
    let [forget, input, output] = [0, 1, 2].map(|gate| &sigmoid_gates[gate * width..][..width]);

    for i in 0..width {
        cells[i] = forget[i] * last_cells[i] + input[i] * candidate[i];
    }
    hidden.copy_from_slice(cells);
    tanh_in_place(hidden);
    for (hidden, &output) in hidden.iter_mut().zip(output) {
        *hidden *= output;
    }
}

#[inline(always)]
fn sigmoid_in_place<F: Float>(values: &mut [F]) {
    // A function that is passed by name is called through a shim that may not be inlined.
    map_in_blocks(
        values,
        #[inline(always)]
        |x| sigmoid(x),
    );
}

#[inline(always)]
fn tanh_in_place<F: Float>(values: &mut [F]) {
    map_in_blocks(
        values,
        #[inline(always)]
        |x| tanh(x),
    );
}

/// Applies a costly function in place, in blocks that fill whole vectors.
///
/// A row is short, so a scalar loop over its last few values would cost as much as all the others.
/// Those are done as one more block instead, which overlaps the block before it.
#[inline(always)]
fn map_in_blocks<F: Float>(values: &mut [F], function: impl Fn(F) -> F) {
    const BLOCK: usize = 16;
    // This copy is taken first, so that the overlap does not get the function twice.
    let Some(mut last_block) = values.last_chunk::<BLOCK>().copied() else {
        for value in values {
            *value = function(*value);
        }
        return;
    };
    let len = values.len();
    let in_whole_blocks = len / BLOCK * BLOCK;
    for value in &mut values[..in_whole_blocks] {
        *value = function(*value);
    }
    if in_whole_blocks < len {
        for value in &mut last_block {
            *value = function(*value);
        }
        values[len - BLOCK..].copy_from_slice(&last_block);
    }
}

/// Runs one group backwards.
///
/// `steps` has the group's rows at each step, in reading order, with room for the gradients of their
/// gates. `d_cells` and `d_hidden` have a row for each sequence, and carry the gradient from step to
/// step. `matmul(d_gates, d_hidden)` sets the latter to `d_gates w`.
#[inline(always)]
pub(crate) fn backward<F: Float>(
    width: usize,
    steps: impl DoubleEndedIterator<Item = (Range<usize>, impl AsMut<[F]>)>,
    [dy, gates, cells, last_cells]: [&[F]; 4],
    [d_cells, d_hidden]: [&mut [F]; 2],
    matmul: impl Fn(&[F], &mut [F]),
) {
    let mut tanh_cells = vec![F::zero(); width];
    for (rows, mut d_gates) in steps.rev() {
        let d_gates = d_gates.as_mut();
        let step_len = rows.len() * width;
        let outputs = rows.zip(d_gates.chunks_exact_mut(4 * width));
        let carried = d_cells.chunks_exact_mut(width).zip(d_hidden.chunks_exact(width));
        for ((row, d_gates), (d_cells, d_hidden)) in outputs.zip(carried) {
            let tanh_cells = &mut tanh_cells[..width];
            tanh_cells.copy_from_slice(&cells[row * width..][..width]);
            tanh_in_place(tanh_cells);
            let saved = SavedRow {
                gates: &gates[4 * row * width..][..4 * width],
                last_cells: &last_cells[row * width..][..width],
                tanh_cells,
            };
            let dy = &dy[row * width..][..width];
            backward_row(width, saved, dy, d_hidden, d_cells, d_gates);
        }
        matmul(d_gates, &mut d_hidden[..step_len]);
    }
}

/// What the forward pass computed for one step of one sequence.
struct SavedRow<'a, F> {
    gates: &'a [F],
    last_cells: &'a [F],
    tanh_cells: &'a [F],
}

/// The gradient of [`forward_row`].
///
/// The hidden row's gradient has two parts: `dy` from the output, and `d_hidden` from the next step.
/// `d_cells` comes in from the next step too, and leaves for the step before.
#[inline(always)]
fn backward_row<F: Float>(
    width: usize,
    SavedRow { gates, last_cells, tanh_cells }: SavedRow<'_, F>,
    dy: &[F],
    d_hidden: &[F],
    d_cells: &mut [F],
    d_gates: &mut [F],
) {
    let one = F::one();
    let [forget, input, output, candidate] =
        [0, 1, 2, 3].map(|gate| &gates[gate * width..][..width]);
    let (d_forget, rest) = d_gates.split_at_mut(width);
    let (d_input, rest) = rest.split_at_mut(width);
    let (d_output, d_candidate) = rest.split_at_mut(width);

    // Three loops, since the compiler does not vectorize one that writes to five arrays.
    for i in 0..width {
        let d_total = dy[i] + d_hidden[i];
        d_cells[i] += d_total * output[i] * (one - tanh_cells[i] * tanh_cells[i]);
        d_output[i] = d_total * tanh_cells[i] * output[i] * (one - output[i]);
    }
    for i in 0..width {
        d_input[i] = d_cells[i] * candidate[i] * input[i] * (one - input[i]);
        d_candidate[i] = d_cells[i] * input[i] * (one - candidate[i] * candidate[i]);
    }
    for i in 0..width {
        d_forget[i] = d_cells[i] * last_cells[i] * forget[i] * (one - forget[i]);
        d_cells[i] *= forget[i];
    }
}

/// The whole batch as one group, with a plain matmul. The outputs are `[gates, cells, hidden]`.
pub(super) fn forward_all<F: Float>(
    shape: Recurrence<'_>,
    w: &[F],
    start: &[F],
    outputs: [&mut [F]; 3],
) {
    let width = shape.width;
    let batch_size = shape.sizes[0];
    let steps = outputs.map(|matrix| slices_by_group(shape, batch_size, matrix).remove(0));
    forward(start, steps, |hidden, gates| {
        for (hidden, gates) in hidden.chunks_exact(width).zip(gates.chunks_exact_mut(4 * width)) {
            for (gate, weights) in gates.iter_mut().zip(w.chunks_exact(width)) {
                *gate += dot(hidden, weights);
            }
        }
    });
}

/// The backward pass of [`forward_all`]. `saved` is `[dy, gates, cells, last_cells]`.
pub(super) fn backward_all<F: Float>(
    shape: Recurrence<'_>,
    saved: [&[F]; 4],
    w: &[F],
    [d_gates, d_cells, d_hidden]: [&mut [F]; 3],
) {
    let width = shape.width;
    let batch_size = shape.sizes[0];
    let rows = rows_by_group(shape, batch_size).remove(0);
    let d_gates = slices_by_group(shape, batch_size, d_gates).remove(0);
    let steps = rows.into_iter().zip(d_gates);
    backward(width, steps, saved, [d_cells, d_hidden], |d_gates, d_hidden| {
        let rows = d_gates.chunks_exact(4 * width).zip(d_hidden.chunks_exact_mut(width));
        for (d_gates, d_hidden) in rows {
            for (i, d_hidden) in d_hidden.iter_mut().enumerate() {
                *d_hidden = (0..4 * width).map(|gate| d_gates[gate] * w[gate * width + i]).sum();
            }
        }
    });
}
