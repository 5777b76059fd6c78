//! Winograd's convolution algorithm F(4, 3), for windows of three rows.
//!
//! Four consecutive outputs depend on six input rows. Computed directly, they take 4 × 3 = 12
//! multiplications of a row with a weight matrix. This algorithm takes six, in three stages:
//!
//! 1. Transform each tile's six input rows into six linear combinations of them.
//! 2. Multiply each of those *components* with a weight matrix of its own, made in advance.
//! 3. Transform the six results into the four output rows.
//!
//! Between the stages, values are laid out as `(components, tiles, width)`. Stage 2 is then six
//! ordinary matmuls, each over all the tiles of a task.
//!
//! In stage 3, the inputs outside an output's window cancel out, but their rounding errors do not.
//! So stage 1 also lists the rows where those errors would matter, for the caller to replace.

use std::ops::Range;

use super::rows::Tile;
use super::weights::{Packing, Weights};
use crate::Result;
use crate::cpu::gemm::Column;
use crate::cpu::simd::vectorized;

/// Output rows in a tile.
pub(super) const TILE_ROWS: usize = 4;
/// Rows in a window.
const WINDOW_ROWS: usize = 3;
/// Input rows that a tile reads, and components that they are transformed into.
const COMPONENTS: usize = TILE_ROWS + WINDOW_ROWS - 1;

/// Each component's weights, as a combination of those for a window's left, middle and right row.
const WEIGHT_TRANSFORM: [[f64; WINDOW_ROWS]; COMPONENTS] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
/// This component enters every output with a factor of one, so its matmul adds the bias.
const BIAS_COMPONENT: usize = 1;
/// A component is at most this many times as large as the largest input of its tile.
const MAX_INPUT_GAIN: f32 = 10.0;

/// Rounding errors are in proportion to the largest input of a tile. If that is more than this many
/// times the largest input of a window, they could swamp the window's output, and a layer norm would
/// then magnify them.
const MAX_MAGNITUDE_RATIO: f32 = 8.0;
/// With larger inputs, a transform could overflow where the direct computation does not.
const MAX_MAGNITUDE: f32 = 1e18;

/// An output row that this algorithm cannot compute accurately.
pub(super) struct InexactRow {
    /// Its position among the rows of all the tiles given to [`Winograd::multiply`].
    pub(super) index: usize,
    pub(super) replacement: Replacement,
}

/// Where the right value of an [`InexactRow`] comes from.
pub(super) enum Replacement {
    /// Its window is all zeros, so the output is the bias.
    Bias,
    /// This tile, which has only that row, must be computed directly.
    Recompute(Tile),
}

/// The transformed weights of a layer over windows of three rows.
pub(super) struct Winograd {
    /// A `(width, columns)` matrix for each component.
    weights: Vec<Weights>,
    /// The width of one input row.
    width: usize,
    /// The width of one output row.
    columns: usize,
}

impl Winograd {
    /// There is an output column for each bias, and `weights_of(column)` is its `3 * width` weights.
    pub(super) fn new<'a>(
        packing: Packing<'_>,
        width: usize,
        weights_of: impl Fn(usize) -> &'a [f32],
        bias: &[f32],
    ) -> Result<Self> {
        let packing = packing.with_gain(MAX_INPUT_GAIN);
        let columns = bias.len();
        let mut weights = Vec::with_capacity(COMPONENTS);
        let mut transformed = vec![0.0; columns * width];
        for (component, &factors) in WEIGHT_TRANSFORM.iter().enumerate() {
            for (column, target) in transformed.chunks_exact_mut(width).enumerate() {
                transform_weights(factors, weights_of(column), target);
            }
            weights.push(Weights::from_columns(packing, width, columns, |column| Column {
                values: &transformed[column * width..][..width],
                bias: if component == BIAS_COMPONENT { bias[column] } else { 0.0 },
            })?);
        }
        Ok(Self { weights, width, columns })
    }

    /// The length of the `scratch` that [`multiply`](Self::multiply) needs: a row of zeros, and the
    /// transformed inputs.
    pub(super) fn scratch_len(&self, tile_count: usize) -> usize {
        (1 + COMPONENTS * tile_count) * self.width
    }

    /// The length of the `components` that [`multiply`](Self::multiply) writes.
    pub(super) fn components_len(&self, tile_count: usize) -> usize {
        COMPONENTS * tile_count * self.columns
    }

    /// Stages 1 and 2. Returns the rows whose outputs must be replaced, in order.
    pub(super) fn multiply(
        &self,
        tiles: &[Tile],
        x: &[f32],
        scratch: &mut [f32],
        components: &mut [f32],
    ) -> Vec<InexactRow> {
        let (zero_row, transformed) = scratch.split_at_mut(self.width);
        zero_row.fill(0.0);
        let inexact_rows = vectorized!(transform_inputs(tiles, x, zero_row, transformed));

        let inputs = transformed.chunks(tiles.len() * self.width);
        let outputs = components.chunks_mut(tiles.len() * self.columns);
        for (weights, (input, output)) in self.weights.iter().zip(inputs.zip(outputs)) {
            weights.multiply_block(input, output);
        }
        inexact_rows
    }

    /// Stage 3, for the range `group` of the `tiles` that [`multiply`](Self::multiply) was given.
    /// It writes compact rows to `y`, which needs room for [`TILE_ROWS`] rows for each of those tiles.
    pub(super) fn write_outputs(
        &self,
        tiles: &[Tile],
        group: Range<usize>,
        components: &[f32],
        y: &mut [f32],
    ) {
        vectorized!(transform_outputs(tiles, group, components, self.columns, y));
    }
}

/// Combines one column's weights for the left, middle and right row. It computes in `f64`, so that
/// each result is rounded to `f32` only once.
fn transform_weights(factors: [f64; WINDOW_ROWS], weights: &[f32], target: &mut [f32]) {
    let width = target.len();
    let left = &weights[..width];
    let middle = &weights[width..][..width];
    let right = &weights[2 * width..][..width];
    for i in 0..width {
        let sum = factors[0] * f64::from(left[i])
            + factors[1] * f64::from(middle[i])
            + factors[2] * f64::from(right[i]);
        target[i] = sum as f32;
    }
}

/// Stage 1: writes `transformed`, of `(components, tiles, width)`, and finds the inexact rows.
#[inline(always)]
fn transform_inputs(
    tiles: &[Tile],
    x: &[f32],
    zero_row: &[f32],
    transformed: &mut [f32],
) -> Vec<InexactRow> {
    let width = zero_row.len();
    let mut inexact_rows = Vec::new();
    let mut rows_before = 0;
    for (tile_index, tile) in tiles.iter().enumerate() {
        let inputs = input_rows(tile, x, zero_row);
        let [t0, t1, t2, t3, t4, t5] =
            strided_rows(&mut transformed[tile_index * width..], tiles.len() * width, width);
        transform_input_rows(inputs, t0, t1, t2, t3, t4, t5);
        find_inexact_rows(tile, inputs, rows_before, &mut inexact_rows);
        rows_before += tile.rows.len();
    }
    inexact_rows
}

/// The six rows that start one before `tile`, with `zero_row` for those outside its sequence.
#[inline(always)]
fn input_rows<'a>(tile: &Tile, x: &'a [f32], zero_row: &'a [f32]) -> [&'a [f32]; COMPONENTS] {
    let width = zero_row.len();
    let mut rows = [zero_row; COMPONENTS];
    for (offset, slot) in rows.iter_mut().enumerate() {
        if let Some(row) = (tile.rows.start + offset).checked_sub(1)
            && tile.sequence.contains(&row)
        {
            *slot = &x[row * width..][..width];
        }
    }
    rows
}

/// `N` rows of `width` values, which start `stride` values apart.
#[inline(always)]
fn strided_rows<const N: usize>(
    values: &mut [f32],
    stride: usize,
    width: usize,
) -> [&mut [f32]; N] {
    let mut chunks = values.chunks_mut(stride);
    std::array::from_fn(|_| &mut chunks.next().unwrap_or_default()[..width])
}

/// Stage 1 for one tile. The outputs are separate arguments, because that tells the compiler that
/// they do not overlap, so it can vectorize the loop.
#[inline(always)]
fn transform_input_rows(
    d: [&[f32]; COMPONENTS],
    t0: &mut [f32],
    t1: &mut [f32],
    t2: &mut [f32],
    t3: &mut [f32],
    t4: &mut [f32],
    t5: &mut [f32],
) {
    for i in 0..t0.len() {
        let [d0, d1, d2, d3, d4, d5] = [d[0][i], d[1][i], d[2][i], d[3][i], d[4][i], d[5][i]];
        // Components 1 and 2 are the sum and the difference of one term in the even rows and one in
        // the odd rows. So are components 3 and 4.
        let even_12 = d4 - 4.0 * d2;
        let odd_12 = d3 - 4.0 * d1;
        let even_34 = d4 - d2;
        let odd_34 = 2.0 * (d3 - d1);
        t0[i] = 4.0 * (d0 - d2) + even_34;
        t1[i] = even_12 + odd_12;
        t2[i] = even_12 - odd_12;
        t3[i] = even_34 + odd_34;
        t4[i] = even_34 - odd_34;
        t5[i] = 4.0 * (d1 - d3) + (d5 - d3);
    }
}

/// Adds the inexact rows of `tile` to `found`. The tile's first row has the index `first_index`.
#[inline(always)]
fn find_inexact_rows(
    tile: &Tile,
    inputs: [&[f32]; COMPONENTS],
    first_index: usize,
    found: &mut Vec<InexactRow>,
) {
    // Magnitudes are compared by their bits. That keeps their order, and puts NaN above all numbers.
    let mut row_magnitudes = [0; COMPONENTS];
    for (magnitude, row) in row_magnitudes.iter_mut().zip(inputs) {
        *magnitude = row.iter().fold(0, |max, value| value.abs().to_bits().max(max));
    }
    let tile_magnitude = largest_magnitude(&row_magnitudes);

    let windows = row_magnitudes.windows(WINDOW_ROWS);
    for (offset, (row, window)) in tile.rows.clone().zip(windows).enumerate() {
        let window_magnitude = largest_magnitude(window);
        // NaN fails these comparisons, so it does not spread to windows that it is not in.
        let is_accurate = tile_magnitude <= MAX_MAGNITUDE
            && tile_magnitude <= window_magnitude * MAX_MAGNITUDE_RATIO;
        if is_accurate {
            continue;
        }
        let replacement = if window_magnitude == 0.0 {
            Replacement::Bias
        } else {
            Replacement::Recompute(Tile { rows: row..row + 1, sequence: tile.sequence.clone() })
        };
        found.push(InexactRow { index: first_index + offset, replacement });
    }
}

/// The largest of some magnitudes, which are given by their bits.
#[inline(always)]
fn largest_magnitude(bits: &[u32]) -> f32 {
    f32::from_bits(bits.iter().fold(0, |max, &bits| bits.max(max)))
}

/// Stage 3: see [`Winograd::write_outputs`].
#[inline(always)]
fn transform_outputs(
    tiles: &[Tile],
    group: Range<usize>,
    components: &[f32],
    columns: usize,
    y: &mut [f32],
) {
    let mut rows_before = 0;
    for tile_index in group {
        let tile_components = std::array::from_fn(|component| {
            &components[(component * tiles.len() + tile_index) * columns..][..columns]
        });
        // A short tile writes four rows too. The next tile overwrites the extra ones.
        let [y0, y1, y2, y3] = strided_rows(&mut y[rows_before * columns..], columns, columns);
        transform_output_rows(tile_components, y0, y1, y2, y3);
        rows_before += tiles[tile_index].rows.len();
    }
}

/// Stage 3 for one tile, with separate outputs as in [`transform_input_rows`].
#[inline(always)]
fn transform_output_rows(
    m: [&[f32]; COMPONENTS],
    y0: &mut [f32],
    y1: &mut [f32],
    y2: &mut [f32],
    y3: &mut [f32],
) {
    for i in 0..y0.len() {
        let sum_12 = m[1][i] + m[2][i];
        let difference_12 = m[1][i] - m[2][i];
        let sum_34 = m[3][i] + m[4][i];
        let difference_34 = m[3][i] - m[4][i];
        y0[i] = m[0][i] + sum_12 + sum_34;
        y1[i] = difference_12 + 2.0 * difference_34;
        y2[i] = sum_12 + 4.0 * sum_34;
        y3[i] = difference_12 + 8.0 * difference_34 + m[5][i];
    }
}
