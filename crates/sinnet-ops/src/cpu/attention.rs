//! Attention, as small matmuls on the parts of `qkv` where they lie.
//!
//! One head of one sequence is computed a block of queries at a time: their scores for all keys, the
//! softmax, and the product with the values. Only that block's scores exist at once, so memory grows
//! linearly with the length. The backward pass computes each block's weights again.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

use super::gemm::Operand::{Columns, Rows};
use super::gemm::{Start, View, ViewMut, multiply_views, ranges};
use super::recycle::with_workspace;
use super::simd::{MAX_LANES, vectorized};
use super::threads::for_each;
use super::vector::Vector;
use crate::Result;
use crate::backend::Heads;
use crate::reference::elementwise;
use crate::reference::lanes::sum_of_lanes;

/// The queries of a block. For 512 keys, their scores take 192 KiB of the L2 cache.
const BLOCK_QUERIES: usize = 96;
/// In a shorter sequence, one head is too little work for a task.
const MIN_LENGTH_FOR_HEAD_TASKS: usize = 48;

/// Some heads of one sequence, with their columns of an output.
struct Task<'a, const N: usize> {
    rows: Range<usize>,
    heads: Range<usize>,
    /// One for each of the `N` equal parts of a row.
    outputs: [ViewMut<'a>; N],
}

/// Cuts the work, and an output whose rows are `N` times as wide as all heads together.
fn tasks<'a, const N: usize>(shape: Heads<'_>, mut output: &'a mut [f32]) -> Vec<Task<'a, N>> {
    let row_width = N * shape.width();
    let mut tasks = Vec::new();
    for rows in shape.sequences() {
        let own_rows;
        (own_rows, output) = output.split_at_mut(rows.len() * row_width);
        let task_heads = if rows.len() < MIN_LENGTH_FOR_HEAD_TASKS { shape.count } else { 1 };
        let blocks = ViewMut::new(own_rows, row_width)
            .into_blocks(rows.len(), task_heads * shape.head_width);
        let mut blocks: Vec<_> = blocks.into_iter().map(|block| Some(block.values)).collect();
        let task_count = blocks.len() / N;
        for (task, heads) in ranges(shape.count, task_heads).enumerate() {
            let outputs = std::array::from_fn(|part| {
                blocks[part * task_count + task].take().expect("each block has one task")
            });
            tasks.push(Task { rows: rows.clone(), heads, outputs });
        }
    }
    tasks
}

/// One head of one sequence. Each view is `(length, head width)`.
struct Head<'a> {
    shape: Heads<'a>,
    number: usize,
    first_row: usize,
    queries: View<'a>,
    keys: View<'a>,
    values: View<'a>,
    bias: &'a [f32],
}

/// The distance between two rows of scores, which are padded to whole vectors.
fn score_stride(length: usize) -> usize {
    length.next_multiple_of(MAX_LANES)
}

/// The number of values in a block of scores.
fn block_len(length: usize) -> usize {
    length.min(BLOCK_QUERIES) * score_stride(length)
}

/// The columns of the head with this number.
fn head_columns(shape: Heads<'_>, number: usize) -> Range<usize> {
    number * shape.head_width..(number + 1) * shape.head_width
}

impl<'a> Head<'a> {
    fn new(
        shape: Heads<'a>,
        rows: &Range<usize>,
        number: usize,
        qkv: &'a [f32],
        bias: &'a [f32],
    ) -> Self {
        let qkv = View::new(qkv, 3 * shape.width());
        let [queries, keys, values] = [0, 1, 2]
            .map(|part| qkv.part(rows.clone(), head_columns(shape, part * shape.count + number)));
        Self { shape, number, first_row: rows.start, queries, keys, values, bias }
    }

    fn length(&self) -> usize {
        self.keys.rows()
    }

    /// A block of scores without its padding.
    fn scores<'s>(&self, block: &'s [f32]) -> View<'s> {
        let padded = View::new(block, score_stride(self.length()));
        padded.part(0..padded.rows(), 0..self.length())
    }

    /// Fills `block` with the dot product of each of `rows` and each of `columns`.
    fn write_dots(&self, rows: View<'_>, columns: View<'_>, block: &mut [f32]) -> Result<()> {
        let mut padded = ViewMut::new(block, score_stride(self.length()));
        let dots = padded.part(0..rows.rows(), 0..self.length());
        multiply_views(Rows(rows), Columns(columns), Start::Zero, dots)
    }

    /// Fills `block` with the weights of these queries, before dropout. Its padding gets zeros.
    fn write_weights(&self, queries: Range<usize>, block: &mut [f32]) -> Result<()> {
        let query_rows = self.queries.part(queries.clone(), 0..self.shape.head_width);
        self.write_dots(query_rows, self.keys, block)?;
        let scale = self.shape.scale() as f32;
        if self.bias.is_empty() {
            Softmax { length: self.length(), scale, block }.dispatch();
            return Ok(());
        }
        for (query, row) in queries.zip(block.chunks_exact_mut(score_stride(self.length()))) {
            for (key, score) in row[..self.length()].iter_mut().enumerate() {
                *score =
                    *score * scale + self.bias[self.shape.bias_position(self.number, query, key)];
            }
        }
        Softmax { length: self.length(), scale: 1.0, block }.dispatch();
        Ok(())
    }

    /// `block` after dropout, for which `spare` is used if there is any.
    fn dropped<'s>(
        &self,
        queries: Range<usize>,
        block: &'s [f32],
        spare: &'s mut [f32],
    ) -> &'s [f32] {
        let Some(mask) = self.shape.mask else { return block };
        let stride = score_stride(self.length());
        let rows = block.chunks_exact(stride).zip(spare.chunks_exact_mut(stride));
        vectorized!(for (query, (row, dropped)) in queries.zip(rows) {
            let start = self.shape.mask_position(self.number, self.first_row + query);
            elementwise::dropout(mask, start, row, dropped);
        });
        &spare[..block.len()]
    }

    fn forward(&self, mut y: ViewMut<'_>, [weights, spare]: [&mut [f32]; 2]) -> Result<()> {
        for queries in ranges(self.length(), BLOCK_QUERIES) {
            let weights = &mut weights[..queries.len() * score_stride(self.length())];
            self.write_weights(queries.clone(), weights)?;
            let weights = self.scores(self.dropped(queries.clone(), weights, spare));
            let y = y.part(queries, 0..self.shape.head_width);
            multiply_views(Rows(weights), Rows(self.values), Start::Zero, y)?;
        }
        Ok(())
    }

    fn backward(
        &self,
        dy: View<'_>,
        [mut d_queries, mut d_keys, mut d_values]: [ViewMut<'_>; 3],
        d_bias: &mut [f32],
        [weights, d_dropped, spare]: [&mut [f32]; 3],
    ) -> Result<()> {
        let length = self.length();
        let width = self.shape.head_width;
        for queries in ranges(length, BLOCK_QUERIES) {
            let weights = &mut weights[..queries.len() * score_stride(length)];
            let d_dropped = &mut d_dropped[..weights.len()];
            let dy = dy.part(queries.clone(), 0..width);
            // Every block of queries adds to the gradients of all keys and values.
            let start = if queries.start == 0 { Start::Zero } else { Start::Output };

            self.write_weights(queries.clone(), weights)?;
            let dropped = self.scores(self.dropped(queries.clone(), weights, spare));
            multiply_views(Columns(dropped), Rows(dy), start, d_values.part(0..length, 0..width))?;

            // The padding is read along with the rest, so it must hold numbers.
            d_dropped.fill(0.0);
            self.write_dots(dy, self.values, d_dropped)?;
            let d_weights = self.dropped(queries.clone(), d_dropped, spare);
            let scale = self.shape.scale() as f32;
            vectorized!(softmax_backward(length, scale, d_weights, weights));
            let d_dots = self.scores(weights);
            self.add_bias_gradient(queries.clone(), d_dots, d_bias);

            let query_rows = self.queries.part(queries.clone(), 0..width);
            let d_query_rows = d_queries.part(queries, 0..width);
            multiply_views(Rows(d_dots), Rows(self.keys), Start::Zero, d_query_rows)?;
            multiply_views(
                Columns(d_dots),
                Rows(query_rows),
                start,
                d_keys.part(0..length, 0..width),
            )?;
        }
        Ok(())
    }

    fn add_bias_gradient(&self, queries: Range<usize>, d_dots: View<'_>, d_bias: &mut [f32]) {
        if d_bias.is_empty() {
            return;
        }
        // The bias is added after the dot products are scaled.
        let unscale = self.shape.scale().recip() as f32;
        for (query, row) in queries.zip(d_dots.iter_rows()) {
            for (key, d_dot) in row.iter().enumerate() {
                d_bias[self.shape.bias_position(self.number, query, key)] += d_dot * unscale;
            }
        }
    }
}

/// `softmax(scale * x)` in place, for padded rows of `length` values. The padding becomes zero.
struct Softmax<'a> {
    length: usize,
    scale: f32,
    block: &'a mut [f32],
}

impl SimdOp for Softmax<'_> {
    type Output = ();

    /// Each stage goes over all rows. Those are often one vector long, and the CPU would otherwise wait
    /// for each step's result.
    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { length, scale, block } = self;
        let lanes = isa.f32().len();
        let stride = score_stride(length);
        let mut of_rows = [0.0; BLOCK_QUERIES];

        for (row, largest) in block.chunks_exact_mut(stride).zip(&mut of_rows) {
            let mut most = Vector::splat(isa, f32::NEG_INFINITY);
            for (index, part) in row.chunks_exact_mut(lanes).enumerate() {
                let real_lanes = length.saturating_sub(index * lanes);
                let mut scores = Vector::load(isa, part);
                if real_lanes < lanes {
                    scores = scores.padded(real_lanes, f32::NEG_INFINITY);
                    scores.store(part);
                }
                most = most.max(scores);
            }
            *largest = most.largest();
        }
        for (row, of_row) in block.chunks_exact_mut(stride).zip(&mut of_rows) {
            let mut sums = Vector::splat(isa, 0.0);
            for part in row.chunks_exact_mut(lanes) {
                let exponents = (Vector::load(isa, part) - *of_row) * (scale * LOG2_E);
                let weights = exponents.exp2_of_negative();
                weights.store(part);
                sums = sums + weights;
            }
            *of_row = sums.sum().recip();
        }
        for (row, &factor) in block.chunks_exact_mut(stride).zip(&of_rows) {
            for part in row.chunks_exact_mut(lanes) {
                (Vector::load(isa, part) * factor).store(part);
            }
        }
    }
}

/// Replaces the `weights` that [`Softmax`] gave with the gradient of its input.
#[inline(always)]
fn softmax_backward(length: usize, scale: f32, d_weights: &[f32], weights: &mut [f32]) {
    let row_vectors = length.div_ceil(MAX_LANES);
    let d_rows = d_weights.as_chunks::<MAX_LANES>().0.chunks_exact(row_vectors);
    let rows = weights.as_chunks_mut::<MAX_LANES>().0.chunks_exact_mut(row_vectors);
    for (d_row, row) in d_rows.zip(rows) {
        let mean_gradient: f32 = sum_of_lanes(row, d_row, |weight, d_weight| weight * d_weight);
        for (d_vector, vector) in d_row.iter().zip(row) {
            *vector =
                std::array::from_fn(|lane| vector[lane] * (d_vector[lane] - mean_gradient) * scale);
        }
    }
}

/// [`Kernel::Attention`](crate::backend::Kernel::Attention).
pub(super) fn forward(shape: Heads<'_>, qkv: &[f32], bias: &[f32], y: &mut [f32]) -> Result<()> {
    for_each(tasks(shape, y).into_iter(), |Task { rows, heads, outputs: [mut y] }| {
        with_workspace([block_len(rows.len()); 2], |[weights, spare]| {
            for (offset, number) in heads.enumerate() {
                let y = y.part(0..rows.len(), head_columns(shape, offset));
                Head::new(shape, &rows, number, qkv, bias).forward(y, [weights, spare])?;
            }
            Ok(())
        })
    })
}

/// [`Kernel::AttentionBackward`](crate::backend::Kernel::AttentionBackward).
pub(super) fn backward(
    shape: Heads<'_>,
    [dy, qkv, bias]: [&[f32]; 3],
    [d_qkv, d_bias]: [&mut [f32]; 2],
) -> Result<()> {
    let dy = View::new(dy, shape.width());
    let tasks = tasks::<3>(shape, d_qkv);
    // Each task has its own share of the bias's gradient, and they are added in order.
    let mut shares = vec![vec![0.0; bias.len()]; tasks.len()];
    for_each(tasks.into_iter().zip(&mut shares), |(Task { rows, heads, mut outputs }, share)| {
        with_workspace([block_len(rows.len()); 3], |[weights, d_dropped, spare]| {
            for (offset, number) in heads.enumerate() {
                let dy = dy.part(rows.clone(), head_columns(shape, number));
                let gradients = outputs
                    .each_mut()
                    .map(|output| output.part(0..rows.len(), head_columns(shape, offset)));
                let head = Head::new(shape, &rows, number, qkv, bias);
                head.backward(dy, gradients, share, [weights, d_dropped, spare])?;
            }
            Ok(())
        })
    })?;
    d_bias.fill(0.0);
    for share in &shares {
        elementwise::accumulate(share, d_bias);
    }
    Ok(())
}
