//! Runs the reference loops on chunks of their buffers, with vector instructions and threads.
//!
//! The size of a chunk does not depend on the thread count. Where chunks have partial sums, those are
//! added in order afterwards, so the result does not depend on it either.

use super::simd::vectorized;
use super::threads::for_each;
use crate::Result;
use crate::backend::Step;
use crate::reference::{elementwise, rowwise, step};

/// Values in one task: some microseconds of work, which outweighs handing it to a thread.
const CHUNK_LEN: usize = 16 * 1024;

pub(super) fn rows_per_chunk(width: usize) -> usize {
    (CHUNK_LEN / width).max(1)
}

/// `map_rows!(output, width, |first_row, chunk| body)` cuts the buffer `output` into chunks of whole
/// rows, and evaluates `body` for each, in parallel and with vector instructions.
///
/// It is a macro so that `body` is inlined into [`vectorized!`].
macro_rules! map_rows {
    ($output:expr, $width:expr, |$first_row:ident, $chunk:ident| $body:expr) => {{
        let rows = $crate::cpu::chunked::rows_per_chunk($width);
        let chunks = $output.write::<f32>()?.chunks_mut(rows * $width).enumerate();
        $crate::cpu::threads::for_each(chunks, |(index, $chunk)| {
            let $first_row = index * rows;
            $crate::cpu::simd::vectorized!($body);
            Ok(())
        })
    }};
}
pub(super) use map_rows;

/// [`Kernel::LayerNormBackward`](crate::backend::Kernel::LayerNormBackward).
pub(super) fn layer_norm_backward(
    epsilon: f64,
    dy: &[f32],
    x: &[f32],
    gain: &[f32],
    dx: &mut [f32],
    d_gain: &mut [f32],
    d_bias: &mut [f32],
) -> Result<()> {
    let width = gain.len();
    let chunk_len = rows_per_chunk(width) * width;
    // For each chunk, its share of `d_gain` followed by its share of `d_bias`.
    let mut partial_sums = vec![0.0; x.len().div_ceil(chunk_len) * 2 * width];

    let inputs = dy.chunks(chunk_len).zip(x.chunks(chunk_len));
    let outputs = dx.chunks_mut(chunk_len).zip(partial_sums.chunks_mut(2 * width));
    for_each(inputs.zip(outputs), |((dy, x), (dx, sums))| {
        let (d_gain, d_bias) = sums.split_at_mut(width);
        vectorized!(rowwise::layer_norm_backward(epsilon, dy, x, gain, [dx, d_gain, d_bias]));
        Ok(())
    })?;

    d_gain.fill(0.0);
    d_bias.fill(0.0);
    for sums in partial_sums.chunks(2 * width) {
        elementwise::accumulate(&sums[..width], d_gain);
        elementwise::accumulate(&sums[width..], d_bias);
    }
    Ok(())
}

/// The arrays that an optimizer step updates. State that the step does not use is empty.
pub(super) struct StepArrays<'a> {
    pub(super) weights: &'a mut [f32],
    pub(super) gradient: &'a mut [f32],
    pub(super) first_moment: &'a mut [f32],
    pub(super) second_moment: &'a mut [f32],
    pub(super) average: &'a mut [f32],
}

impl<'a> StepArrays<'a> {
    /// Cuts all five arrays at the same places. An empty array gives empty chunks.
    fn chunks(self, len: usize) -> impl ExactSizeIterator<Item = StepArrays<'a>> {
        let mut gradient = self.gradient.chunks_mut(len);
        let mut first_moment = self.first_moment.chunks_mut(len);
        let mut second_moment = self.second_moment.chunks_mut(len);
        let mut average = self.average.chunks_mut(len);
        self.weights.chunks_mut(len).map(move |weights| StepArrays {
            weights,
            gradient: gradient.next().unwrap_or_default(),
            first_moment: first_moment.next().unwrap_or_default(),
            second_moment: second_moment.next().unwrap_or_default(),
            average: average.next().unwrap_or_default(),
        })
    }

    #[inline(always)]
    fn update(self, rule: &Step, clip_factor: f64) {
        let Self { weights, gradient, first_moment, second_moment, average } = self;
        step::update(rule, clip_factor, [weights, gradient, first_moment, second_moment, average]);
    }
}

/// One optimizer step. It takes two passes, because clipping needs the norm of the whole gradient.
pub(super) fn optimizer_step(rule: &Step, arrays: StepArrays<'_>) -> Result<()> {
    let mut sums_of_squares = vec![0.0; arrays.weights.len().div_ceil(CHUNK_LEN)];
    let chunks = arrays.weights.chunks(CHUNK_LEN).zip(arrays.gradient.chunks_mut(CHUNK_LEN));
    for_each(chunks.zip(&mut sums_of_squares), |((weights, gradient), sum_of_squares)| {
        *sum_of_squares = vectorized!(step::penalize(rule, weights, gradient));
        Ok(())
    })?;
    let clip_factor = step::clip_factor(rule, sums_of_squares.iter().sum());

    for_each(arrays.chunks(CHUNK_LEN), |chunk| {
        vectorized!(chunk.update(rule, clip_factor));
        Ok(())
    })
}
