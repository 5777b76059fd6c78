//! Maxout's backward pass.
//!
//! Only the winning piece of an output has a gradient, so a dense matmul would spend most of its time
//! on zeros. Both gradients are computed as weighted sums of chosen rows instead: rows of `w` for
//! `dx`, and rows of `x` for `dw`. [`Strips`] has the layout and the kernel for such sums.

use std::ops::Range;

use super::strips::Strips;
use crate::Result;
use crate::backend::DenseSize;
use crate::cpu::threads::{for_each, num_threads};

/// Rows in one task of the input's gradient.
const TASK_ROWS: usize = 64;
/// Limits on the outputs in one task of the weights' gradient.
const MIN_TASK_OUTPUTS: usize = 8;
const MAX_TASK_OUTPUTS: usize = 48;

/// `dx[row] = sum over outputs of dy[row, output] * w[output, winners[row, output]]`.
pub(in crate::cpu) fn input_gradient(
    size: DenseSize,
    dy: &[f32],
    winners: &[u8],
    w: &[f32],
    dx: &mut [f32],
) -> Result<()> {
    let w = Strips::pack(w, size.n_in)?;
    let dy_blocks = dy.chunks(TASK_ROWS * size.n_out);
    let winner_blocks = winners.chunks(TASK_ROWS * size.n_out);
    let dx_blocks = dx.chunks_mut(TASK_ROWS * size.n_in);
    for_each(dy_blocks.zip(winner_blocks).zip(dx_blocks), |((dy, winners), dx)| {
        input_gradient_task(size, dy, winners, &w, dx)
    })
}

/// [`input_gradient`] for a few rows. They all choose from one block of `w` before the next is read.
fn input_gradient_task(
    size: DenseSize,
    dy: &[f32],
    winners: &[u8],
    w: &Strips,
    dx: &mut [f32],
) -> Result<()> {
    let DenseSize { n_in, n_out, pieces, .. } = size;
    let mut sums = Strips::zeros(dx.len() / n_in, n_in)?;
    // A block holds all the pieces of each of its outputs.
    let outputs_per_block = (w.rows_per_block() / pieces).max(1);
    for strip in 0..w.strip_count() {
        for first_output in (0..n_out).step_by(outputs_per_block) {
            let end_output = n_out.min(first_output + outputs_per_block);
            let block = w.block(strip, first_output * pieces..end_output * pieces);
            block.add_weighted_rows(sums.strip_mut(strip), |row| {
                let outputs = row * n_out + first_output..row * n_out + end_output;
                winning_units(pieces, &winners[outputs.clone()], &dy[outputs])
            });
        }
    }
    sums.unpack(dx);
    Ok(())
}

/// For consecutive outputs of one row: the unit that won each, counted from the first of these
/// outputs, and the output's gradient.
#[inline(always)]
fn winning_units(pieces: usize, winners: &[u8], dy: &[f32]) -> impl Iterator<Item = (usize, f32)> {
    let outputs = winners.iter().zip(dy).enumerate();
    outputs.map(move |(output, (&piece, &dy))| (output * pieces + usize::from(piece), dy))
}

/// `dw[output, piece] = sum over the rows that the piece won of dy[row, output] * x[row]`, and `db`
/// likewise without the factor `x[row]`.
pub(in crate::cpu) fn weight_gradients(
    size: DenseSize,
    dy: &[f32],
    winners: &[u8],
    x: &[f32],
    [dw, db]: [&mut [f32]; 2],
) -> Result<()> {
    let DenseSize { n_in, n_out, pieces, .. } = size;
    let x = Strips::pack(x, n_in)?;
    // Each task reads all of `x`, so there should be few. A unit's sum is computed by a single task,
    // so their size changes no result.
    let task_outputs = n_out.div_ceil(num_threads()?).clamp(MIN_TASK_OUTPUTS, MAX_TASK_OUTPUTS);
    let dw_parts = dw.chunks_mut(task_outputs * pieces * n_in);
    let db_parts = db.chunks_mut(task_outputs * pieces);
    for_each(dw_parts.zip(db_parts).enumerate(), |(task, (dw, db))| {
        let first_output = task * task_outputs;
        let outputs = first_output..n_out.min(first_output + task_outputs);
        weight_gradients_task(size, outputs, dy, winners, &x, dw, db)
    })
}

/// [`weight_gradients`] for some `outputs`, whose units are all that `dw` and `db` hold.
///
/// For each block of `x`, it first lists the rows that each unit won, and then adds those up.
fn weight_gradients_task(
    size: DenseSize,
    outputs: Range<usize>,
    dy: &[f32],
    winners: &[u8],
    x: &Strips,
    dw: &mut [f32],
    db: &mut [f32],
) -> Result<()> {
    let DenseSize { rows, n_in, n_out, pieces } = size;
    let units = db.len();
    let rows_per_block = x.rows_per_block();
    let mut sums = Strips::zeros(units, n_in)?;
    let mut wins = WinsByUnit::new(units, rows_per_block);
    db.fill(0.0);

    for first_row in (0..rows).step_by(rows_per_block) {
        let block_rows = first_row..rows.min(first_row + rows_per_block);
        wins.clear();
        // Along a row, each output updates other counters, so no update waits for the one before.
        for (row_in_block, row) in (0..).zip(block_rows.clone()) {
            let span = row * n_out + outputs.start..row * n_out + outputs.end;
            for (unit, dy) in winning_units(pieces, &winners[span.clone()], &dy[span]) {
                wins.push(unit, Win { row_in_block, dy });
                db[unit] += dy;
            }
        }
        for strip in 0..x.strip_count() {
            let block = x.block(strip, block_rows.clone());
            block.add_weighted_rows(sums.strip_mut(strip), |unit| {
                wins.of(unit).iter().map(|win| (win.row_in_block as usize, win.dy))
            });
        }
    }
    sums.unpack(dw);
    Ok(())
}

/// A row that a unit won, and the gradient of the unit's output there.
#[derive(Clone, Copy, Default)]
struct Win {
    row_in_block: u32,
    dy: f32,
}

/// A list of wins for each unit, all in one allocation.
struct WinsByUnit {
    /// `(units, capacity)`. Each row is used up to its count.
    wins: Vec<Win>,
    counts: Vec<usize>,
    capacity: usize,
}

impl WinsByUnit {
    fn new(units: usize, capacity: usize) -> Self {
        Self { wins: vec![Win::default(); units * capacity], counts: vec![0; units], capacity }
    }

    fn clear(&mut self) {
        self.counts.fill(0);
    }

    #[inline(always)]
    fn push(&mut self, unit: usize, win: Win) {
        let count = &mut self.counts[unit];
        self.wins[unit * self.capacity + *count] = win;
        *count += 1;
    }

    #[inline(always)]
    fn of(&self, unit: usize) -> &[Win] {
        &self.wins[unit * self.capacity..][..self.counts[unit]]
    }
}
