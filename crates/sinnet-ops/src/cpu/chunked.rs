//! Runs the reference loops on chunks of a fixed size, with vector instructions and threads.

use super::simd::vectorized;
use super::threads::for_each;
use crate::Result;
use crate::backend::Step;
use crate::reference::{elementwise, rowwise, step};

/// Values in one task: some microseconds of work, which outweighs handing it out.
const CHUNK: usize = 16 * 1024;

/// The optimizer passes over five arrays several times, so it works on blocks that fit in L1.
const STEP_BLOCK: usize = 512;

pub(super) fn rows_per_chunk(width: usize) -> usize {
    (CHUNK / width).max(1)
}

/// Evaluates `$body` for each chunk of an output buffer, given the index of its first row.
macro_rules! map_rows {
    ($output:expr, $width:expr, |$first_row:ident, $chunk:ident| $body:expr) => {{
        let rows = $crate::cpu::chunked::rows_per_chunk($width);
        let chunks = $output.write::<f32>()?.chunks_mut(rows * $width).enumerate();
        $crate::cpu::threads::for_each(chunks, |(index, $chunk)| {
            let $first_row = index * rows;
            vectorized!($body);
            Ok(())
        })
    }};
}
pub(super) use map_rows;

pub(super) fn layer_norm_backward(
    dy: &[f32],
    x: &[f32],
    gain: &[f32],
    [dx, d_gain, d_bias]: [&mut [f32]; 3],
) -> Result<()> {
    let width = gain.len();
    let chunk = rows_per_chunk(width) * width;
    let mut sums = vec![0.0; x.len().div_ceil(chunk) * 2 * width];
    let inputs = dy.chunks(chunk).zip(x.chunks(chunk));
    for_each(
        inputs.zip(dx.chunks_mut(chunk).zip(sums.chunks_mut(2 * width))),
        |((dy, x), (dx, sums))| {
            let (d_gain, d_bias) = sums.split_at_mut(width);
            vectorized!(rowwise::layer_norm_backward(dy, x, gain, [dx, d_gain, d_bias]));
            Ok(())
        },
    )?;
    d_gain.fill(0.0);
    d_bias.fill(0.0);
    for sums in sums.chunks(2 * width) {
        elementwise::accumulate(&sums[..width], d_gain);
        elementwise::accumulate(&sums[width..], d_bias);
    }
    Ok(())
}

pub(super) fn step(
    rule: &Step,
    weights: &mut [f32],
    gradient: &mut [f32],
    [first, second, average]: [&mut [f32]; 3],
) -> Result<()> {
    let mut sums = vec![0.0; weights.len().div_ceil(CHUNK)];
    for_each(
        weights.chunks(CHUNK).zip(gradient.chunks_mut(CHUNK)).zip(&mut sums),
        |((weights, gradient), sum)| {
            *sum = vectorized!(step::penalize(rule, weights, gradient));
            Ok(())
        },
    )?;
    let factor = step::clip_factor(rule, sums.iter().sum());
    for_each(chunks_in_step([weights, gradient, first, second, average], CHUNK), |arrays| {
        vectorized!(for block in chunks_in_step(arrays, STEP_BLOCK) {
            step::update(rule, factor, block);
        });
        Ok(())
    })
}

/// Cuts arrays as long as the first one alike. Empty arrays give empty chunks.
#[inline(always)]
fn chunks_in_step(
    arrays: [&mut [f32]; 5],
    size: usize,
) -> impl ExactSizeIterator<Item = [&mut [f32]; 5]> {
    let count = arrays[0].len().div_ceil(size);
    let mut chunks = arrays.map(|array| array.chunks_mut(size));
    (0..count).map(move |_| chunks.each_mut().map(|chunks| chunks.next().unwrap_or_default()))
}
