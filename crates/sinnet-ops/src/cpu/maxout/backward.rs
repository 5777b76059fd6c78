//! Maxout's backward pass, which also goes back through a window before the maxout.
//!
//! Only the winning piece of an output has a gradient, so a dense matmul would spend most of its time
//! on zeros. Both gradients are computed as [weighted sums](super::weighted_sum) instead: of the
//! winners' weights for `dx`, and of the windows that a unit won for `dw`.

use std::ops::Range;

use super::strips::{Cut, Strips};
use super::weighted_sum::{MAX_BLOCK_LEN, Sum, Term, add_weighted_sums};
use crate::Result;
use crate::backend::DenseSize;
use crate::cpu::simd::vectorized;
use crate::cpu::threads::{for_each, num_threads};
use crate::reference::elementwise::accumulate;

/// Limits on the rows in one task of the input's gradient.
const MIN_TASK_ROWS: usize = 32;
const MAX_TASK_ROWS: usize = 128;
/// Limits on the outputs in one task of the weights' gradient.
const MIN_TASK_OUTPUTS: usize = 8;
const MAX_TASK_OUTPUTS: usize = 48;

/// What both gradients are computed from.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Backward<'a> {
    /// Its `n_in` is the width of a whole window.
    pub(in crate::cpu) size: DenseSize,
    /// A window has this many rows on each side of its centre, and zeros beyond the input's ends.
    pub(in crate::cpu) radius: usize,
    /// For each row of the output, the row of the input at the centre of its window. They increase.
    pub(in crate::cpu) centres: &'a [usize],
    /// `(rows, n_out)`.
    pub(in crate::cpu) dy: &'a [f32],
    /// `(rows, n_out)`.
    pub(in crate::cpu) winners: &'a [u8],
}

impl Backward<'_> {
    fn cut(&self) -> Cut {
        Cut::new(self.size.n_in, 2 * self.radius + 1)
    }

    /// The rows of the output whose centres are among these rows of the input.
    fn rows_centred_in(&self, input_rows: Range<usize>) -> Range<usize> {
        let start = self.centres.partition_point(|&centre| centre < input_rows.start);
        let end = self.centres.partition_point(|&centre| centre < input_rows.end);
        start..end
    }

    /// For consecutive outputs of one row: the unit that won each, counted from the first of these
    /// outputs, and the output's gradient.
    #[inline(always)]
    fn winning_units(
        &self,
        row: usize,
        outputs: Range<usize>,
    ) -> impl Iterator<Item = (usize, f32)> {
        let DenseSize { n_out, pieces, .. } = self.size;
        let span = row * n_out + outputs.start..row * n_out + outputs.end;
        let outputs = self.winners[span.clone()].iter().zip(&self.dy[span]).enumerate();
        outputs.map(move |(output, (&piece, &dy))| (output * pieces + usize::from(piece), dy))
    }

    /// Writes the input's gradient, plus `addend` if there is one. The window of each row gets the
    /// sum over outputs of `dy[row, output] * w[output, winners[row, output]]`.
    pub(in crate::cpu) fn input_gradient(
        &self,
        w: &[f32],
        addend: Option<&[f32]>,
        dx: &mut [f32],
    ) -> Result<()> {
        let w = Strips::pack(self.cut(), w, 0)?;
        let width = w.cut.width();
        // Each thread gets equally many tasks of one size. Their size changes no result.
        let rows = dx.len() / width;
        let task_count = rows.div_ceil(MAX_TASK_ROWS).next_multiple_of(num_threads()?);
        let task_rows = rows.div_ceil(task_count).max(MIN_TASK_ROWS);
        for_each(dx.chunks_mut(task_rows * width).enumerate(), |(task, dx)| {
            let first_row = task * task_rows;
            self.input_gradient_task(&w, first_row, dx)?;
            if let Some(addend) = addend {
                vectorized!(accumulate(&addend[first_row * width..], dx));
            }
            Ok(())
        })
    }

    /// Some rows of the input's gradient, from `first_row` on. A window that reaches into two tasks
    /// is computed by both, so that no two write to the same row.
    fn input_gradient_task(&self, w: &Strips, first_row: usize, dx: &mut [f32]) -> Result<()> {
        let DenseSize { n_out, pieces, .. } = self.size;
        let cut = w.cut;
        let run_len = cut.run_len();
        let end_row = first_row + dx.len() / cut.width();
        let centres = first_row.saturating_sub(self.radius)..end_row + self.radius;
        let rows = self.rows_centred_in(centres.clone());
        // The totals begin with the first window's first row, even if that is before the input's.
        let mut totals = Strips::zeros(cut, centres.len() + 2 * self.radius)?;

        // A block holds all the pieces of each of its outputs.
        let outputs_per_block = (MAX_BLOCK_LEN / (pieces * run_len)).max(1);
        let rows_per_output = pieces * cut.sides;
        for strip in 0..cut.strip_count() {
            for first_output in (0..n_out).step_by(outputs_per_block) {
                let outputs = first_output..n_out.min(first_output + outputs_per_block);
                let block_rows = outputs.start * rows_per_output..outputs.end * rows_per_output;
                let term = |(unit, weight)| Term { start: (unit * run_len) as u32, weight };
                let sums = rows.clone().map(|row| Sum {
                    start: (self.centres[row] - centres.start) * cut.strip_width,
                    terms: self.winning_units(row, outputs.clone()).map(term),
                });
                add_weighted_sums(
                    run_len,
                    w.block(strip, block_rows),
                    totals.strip_mut(strip),
                    sums,
                );
            }
        }
        totals.unpack(first_row - centres.start + self.radius, dx);
        Ok(())
    }

    /// `dw[output, piece]` is the sum of `dy[row, output]` times the row's window, over the rows that
    /// the piece won. `db` is the same without the windows.
    pub(in crate::cpu) fn weight_gradients(
        &self,
        x: &[f32],
        [dw, db]: [&mut [f32]; 2],
    ) -> Result<()> {
        let DenseSize { n_in, n_out, pieces, .. } = self.size;
        // With this margin, the window around row `r` of the input begins at row `r` of a strip.
        let x = Strips::pack(self.cut(), x, self.radius)?;
        // Each task reads all of `x`, so there should be few. A unit's sum is computed by a single task,
        // so their size changes no result.
        let task_outputs = n_out.div_ceil(num_threads()?).clamp(MIN_TASK_OUTPUTS, MAX_TASK_OUTPUTS);
        let dw_parts = dw.chunks_mut(task_outputs * pieces * n_in);
        let db_parts = db.chunks_mut(task_outputs * pieces);
        for_each(dw_parts.zip(db_parts).enumerate(), |(task, (dw, db))| {
            let first_output = task * task_outputs;
            let outputs = first_output..n_out.min(first_output + task_outputs);
            self.weight_gradients_task(&x, outputs, dw, db)
        })
    }

    /// The gradients for some `outputs`, whose units are all that `dw` and `db` hold.
    ///
    /// For each block of `x`, it first lists the windows that each unit won, and then adds those up.
    fn weight_gradients_task(
        &self,
        x: &Strips,
        outputs: Range<usize>,
        dw: &mut [f32],
        db: &mut [f32],
    ) -> Result<()> {
        let cut = x.cut;
        let run_len = cut.run_len();
        let units = db.len();
        let end_centre = self.centres.last().map_or(0, |last| last + 1);
        let centres_per_block = (MAX_BLOCK_LEN / cut.strip_width).min(end_centre).max(1);
        let mut totals = Strips::zeros(cut, units * cut.sides)?;
        let mut wins = WinsByUnit::new(units, centres_per_block);
        db.fill(0.0);

        for first_centre in (0..end_centre).step_by(centres_per_block) {
            let centres = first_centre..end_centre.min(first_centre + centres_per_block);
            wins.clear();
            for row in self.rows_centred_in(centres.clone()) {
                let start = ((self.centres[row] - first_centre) * cut.strip_width) as u32;
                wins.push_row(start, self.winning_units(row, outputs.clone()), db);
            }
            for strip in 0..cut.strip_count() {
                let block = x.block(strip, centres.start..centres.end + 2 * self.radius);
                let sums = (0..units).map(|unit| Sum {
                    start: unit * run_len,
                    terms: wins.of(unit).iter().copied(),
                });
                add_weighted_sums(run_len, block, totals.strip_mut(strip), sums);
            }
        }
        totals.unpack(0, dw);
        Ok(())
    }
}

/// For each unit, a list of the windows that it won, all in one allocation.
struct WinsByUnit {
    /// `(units, capacity)`. Each row is used up to its end.
    wins: Vec<Term>,
    /// The position in `wins` after each unit's last.
    ends: Vec<usize>,
    capacity: usize,
}

impl WinsByUnit {
    fn new(units: usize, capacity: usize) -> Self {
        Self { wins: vec![Term::default(); units * capacity], ends: vec![0; units], capacity }
    }

    fn clear(&mut self) {
        for (unit, end) in self.ends.iter_mut().enumerate() {
            *end = unit * self.capacity;
        }
    }

    /// Adds the window at `start` to the lists of the units that won it, and its gradients to `db`.
    ///
    /// Along a row, each output updates another list, so no update waits for the one before.
    #[inline(always)]
    fn push_row(&mut self, start: u32, won: impl Iterator<Item = (usize, f32)>, db: &mut [f32]) {
        let wins = &mut self.wins[..];
        let ends = &mut self.ends[..db.len()];
        for (unit, weight) in won {
            let end = ends[unit];
            ends[unit] = end + 1;
            wins[end] = Term { start, weight };
            db[unit] += weight;
        }
    }

    #[inline(always)]
    fn of(&self, unit: usize) -> &[Term] {
        &self.wins[unit * self.capacity..self.ends[unit]]
    }
}
