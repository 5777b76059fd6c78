//! Maxout. The forward pass picks winners while a block of products is still in cache.
//!
//! Only winning pieces have a gradient, so the backward pass skips the others' multiplications.
//! Both of its products are then weighted sums of chosen rows. Those need one load for each
//! multiplication, which is fast only from L1, so the rows are cut into strips and short blocks.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::gemm::{BLOCK_ROWS, Packed};
use super::recycle::Scratch;
use super::simd::{lanes, vectorized};
use super::threads::{for_each, num_threads};
use crate::Result;
use crate::backend::Dense;
use crate::reference::dense::beats;

/// A strip is as wide as the registers that can hold its running sums.
const STRIP_VECTORS: usize = 12;
/// The most values of a strip to choose rows from at once: 27 KiB, for a 32 KiB L1 cache.
const STRIP_BLOCK: usize = 72 * 96;
/// Rows in one task of the input gradient.
const GRADIENT_ROWS: usize = 64;

pub(super) fn forward(
    size: Dense,
    [x, w, b]: [&[f32]; 3],
    y: &mut [f32],
    winners: &mut [u8],
) -> Result<()> {
    let (Dense { n_in, n_out, .. }, packed) = (size, pack(size, w, b)?);
    let outputs = y.chunks_mut(BLOCK_ROWS * n_out).zip(winners.chunks_mut(BLOCK_ROWS * n_out));
    for_each(x.chunks(BLOCK_ROWS * n_in).zip(outputs), |(x, (y, winners))| {
        forward_block(size, &packed, x, y, winners)
    })
}

/// The piece and output whose weights a packed column has. With the columns ordered piece by piece,
/// pieces are compared along whole vectors.
pub(super) fn unit_of(column: usize, n_out: usize, pieces: usize) -> usize {
    column % n_out * pieces + column / n_out
}

pub(super) fn pack(
    Dense { n_in, n_out, pieces, .. }: Dense,
    w: &[f32],
    b: &[f32],
) -> Result<Packed> {
    Packed::from_columns(n_in, n_out * pieces, |column| {
        let unit = unit_of(column, n_out, pieces);
        (&w[unit * n_in..][..n_in], b[unit])
    })
}

/// Some rows, on this thread.
pub(super) fn forward_block(
    size: Dense,
    packed: &Packed,
    x: &[f32],
    y: &mut [f32],
    winners: &mut [u8],
) -> Result<()> {
    let (Dense { n_out, pieces, .. }, mut candidates) =
        (size, Scratch::new(y.len() * size.pieces)?);
    packed.multiply_block(x, &mut candidates);
    let rows = y.chunks_exact_mut(n_out).zip(winners.chunks_exact_mut(n_out));
    vectorized!(
        for (candidates, (y, winners)) in candidates.chunks_exact(n_out * pieces).zip(rows) {
            pick_winners(candidates, y, winners);
        }
    );
    Ok(())
}

#[inline(always)]
fn pick_winners(candidates: &[f32], y: &mut [f32], winners: &mut [u8]) {
    y.copy_from_slice(&candidates[..y.len()]);
    winners.fill(0);
    for (piece, values) in candidates.chunks_exact(y.len()).enumerate().skip(1) {
        for ((best, winner), &value) in y.iter_mut().zip(winners.iter_mut()).zip(values) {
            // Written as arithmetic, or the compiler makes the stores conditional and slow.
            let wins = u32::from(beats(value, *best)).wrapping_neg();
            *best = f32::from_bits(value.to_bits() & wins | best.to_bits() & !wins);
            *winner = (*winner).max(piece as u8 & wins as u8);
        }
    }
}

/// `dx[row] = sum over outputs of dy[row, output] * w[output, winner]`.
pub(super) fn input_gradient(
    size: Dense,
    dy: &[f32],
    winners: &[u8],
    w: &[f32],
    dx: &mut [f32],
) -> Result<()> {
    let w = Strips::pack(w, size.n_in)?;
    let inputs =
        dy.chunks(GRADIENT_ROWS * size.n_out).zip(winners.chunks(GRADIENT_ROWS * size.n_out));
    for_each(inputs.zip(dx.chunks_mut(GRADIENT_ROWS * size.n_in)), |((dy, winners), dx)| {
        let mut sums = Strips::zeros(dx.len() / size.n_in, size.n_in)?;
        let group = (w.block_rows() / size.pieces).max(1);
        for strip in 0..w.count() {
            for first in (0..size.n_out).step_by(group) {
                let outputs = first..size.n_out.min(first + group);
                let block = w.block(strip, outputs.start * size.pieces..outputs.end * size.pieces);
                block.add_to(sums.strip_mut(strip), |row| {
                    let range = row * size.n_out + outputs.start..row * size.n_out + outputs.end;
                    let terms = winners[range.clone()].iter().zip(&dy[range]).enumerate();
                    terms.map(|(output, (&winner, &dy))| {
                        (output * size.pieces + usize::from(winner), dy)
                    })
                });
            }
        }
        sums.unpack(dx);
        Ok(())
    })
}

/// `dw[output, piece] = sum over the rows that the piece won of dy[row, output] * x[row]`.
pub(super) fn weight_gradients(
    size: Dense,
    dy: &[f32],
    winners: &[u8],
    x: &[f32],
    [dw, db]: [&mut [f32]; 2],
) -> Result<()> {
    let Dense { rows, n_in, n_out, pieces } = size;
    let x = Strips::pack(x, n_in)?;
    let block_rows = x.block_rows();
    // Each task reads all of `x`, so there are few. Their size changes no sum's order.
    let group = n_out.div_ceil(num_threads()?).clamp(8, 48);
    let tasks = dw.chunks_mut(group * pieces * n_in).zip(db.chunks_mut(group * pieces));
    for_each(tasks.enumerate(), |(task, (dw, db))| {
        let units = db.len();
        let mut sums = Strips::zeros(units, n_in)?;
        // For each unit, the rows of one block that it won, with their gradients.
        let mut won = vec![(0u32, 0f32); units * block_rows];
        let mut counts = vec![0; units];
        db.fill(0.0);
        for first in (0..rows).step_by(block_rows) {
            let block = first..rows.min(first + block_rows);
            counts.fill(0);
            // Along a row each output has other counters, so no addition waits for the one before it.
            for (number, row) in (0..).zip(block.clone()) {
                let outputs =
                    row * n_out + task * group..row * n_out + task * group + units / pieces;
                for (first, (&piece, &dy)) in
                    (0..).step_by(pieces).zip(winners[outputs.clone()].iter().zip(&dy[outputs]))
                {
                    let unit = first + usize::from(piece);
                    won[unit * block_rows + counts[unit]] = (number, dy);
                    counts[unit] += 1;
                    db[unit] += dy;
                }
            }
            for strip in 0..x.count() {
                x.block(strip, block.clone()).add_to(sums.strip_mut(strip), |unit| {
                    won[unit * block_rows..][..counts[unit]]
                        .iter()
                        .map(|&(row, dy)| (row as usize, dy))
                });
            }
        }
        sums.unpack(dw);
        Ok(())
    })
}

/// A matrix cut into vertical strips of equal width, each stored whole and padded with zeros.
struct Strips {
    values: Scratch,
    rows: usize,
    width: usize,
    strip_width: usize,
}

impl Strips {
    fn allocate(rows: usize, width: usize) -> Result<Self> {
        let vectors = width.div_ceil(lanes());
        let count = vectors.div_ceil(STRIP_VECTORS);
        let strip_width = vectors.div_ceil(count).next_multiple_of(2) * lanes();
        let values = Scratch::new(width.div_ceil(strip_width) * rows * strip_width)?;
        Ok(Self { values, rows, width, strip_width })
    }

    fn zeros(rows: usize, width: usize) -> Result<Self> {
        let mut strips = Self::allocate(rows, width)?;
        strips.values.fill(0.0);
        Ok(strips)
    }

    fn pack(matrix: &[f32], width: usize) -> Result<Self> {
        const TASK_ROWS: usize = 256;
        let mut strips = Self::allocate(matrix.len() / width, width)?;
        let strip_width = strips.strip_width;
        let mut tasks = Vec::new();
        for (strip, values) in strips.values.chunks_mut(strips.rows * strip_width).enumerate() {
            let blocks =
                matrix.chunks(TASK_ROWS * width).zip(values.chunks_mut(TASK_ROWS * strip_width));
            tasks.extend(blocks.map(|(rows, packed)| (strip * strip_width, rows, packed)));
        }
        for_each(tasks.into_iter(), |(start, rows, packed)| {
            for (row, packed) in rows.chunks_exact(width).zip(packed.chunks_exact_mut(strip_width))
            {
                let (used, padding) = packed.split_at_mut(strip_width.min(width - start));
                used.copy_from_slice(&row[start..][..used.len()]);
                padding.fill(0.0);
            }
            Ok(())
        })?;
        Ok(strips)
    }

    fn unpack(&self, matrix: &mut [f32]) {
        for (index, row) in matrix.chunks_exact_mut(self.width).enumerate() {
            for (strip, part) in row.chunks_mut(self.strip_width).enumerate() {
                part.copy_from_slice(&self.block(strip, index..index + 1).values[..part.len()]);
            }
        }
    }

    fn count(&self) -> usize {
        self.width.div_ceil(self.strip_width)
    }

    fn block_rows(&self) -> usize {
        (STRIP_BLOCK / self.strip_width).min(self.rows)
    }

    fn block(&self, strip: usize, rows: Range<usize>) -> Block<'_> {
        let start = (strip * self.rows + rows.start) * self.strip_width;
        Block {
            values: &self.values[start..][..rows.len() * self.strip_width],
            width: self.strip_width,
        }
    }

    fn strip_mut(&mut self, strip: usize) -> &mut [f32] {
        let len = self.rows * self.strip_width;
        &mut self.values[strip * len..][..len]
    }
}

/// Some rows of one strip.
struct Block<'a> {
    values: &'a [f32],
    width: usize,
}

impl Block<'_> {
    /// To each row `i` of `sums`, adds the rows of this block that `terms(i)` names and weighs.
    fn add_to<T: Iterator<Item = (usize, f32)>>(
        self,
        sums: &mut [f32],
        terms: impl Fn(usize) -> T,
    ) {
        WeightedSums { block: self, sums, terms }.dispatch();
    }
}

struct WeightedSums<'a, F> {
    block: Block<'a>,
    sums: &'a mut [f32],
    terms: F,
}

impl<F: Fn(usize) -> T, T: Iterator<Item = (usize, f32)>> SimdOp for WeightedSums<'_, F> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        match self.block.width / isa.f32().len() {
            2 => self.run::<I, 2>(isa),
            4 => self.run::<I, 4>(isa),
            6 => self.run::<I, 6>(isa),
            8 => self.run::<I, 8>(isa),
            10 => self.run::<I, 10>(isa),
            _ => self.run::<I, STRIP_VECTORS>(isa),
        }
    }
}

impl<F: Fn(usize) -> T, T: Iterator<Item = (usize, f32)>> WeightedSums<'_, F> {
    #[inline(always)]
    fn run<I: Isa, const VECTORS: usize>(self, isa: I) {
        let ops = isa.f32();
        let lanes = ops.len();
        let width = VECTORS * lanes;
        for (index, sum) in self.sums.chunks_exact_mut(width).enumerate() {
            let mut totals = [ops.zero(); VECTORS];
            for (total, values) in totals.iter_mut().zip(sum.chunks_exact(lanes)) {
                *total = ops.load(values);
            }
            for (row, weight) in (self.terms)(index) {
                let (row, weight) = (&self.block.values[row * width..][..width], ops.splat(weight));
                for (total, values) in totals.iter_mut().zip(row.chunks_exact(lanes)) {
                    *total = ops.mul_add(weight, ops.load(values), *total);
                }
            }
            for (total, values) in totals.into_iter().zip(sum.chunks_exact_mut(lanes)) {
                ops.store(total, values);
            }
        }
    }
}
