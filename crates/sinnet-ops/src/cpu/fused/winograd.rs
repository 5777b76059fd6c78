//! Winograd's convolution algorithm F(4, 3), for windows of three rows.
//!
//! Four consecutive outputs depend on six input rows. Computed directly, they take 4 × 3 = 12
//! multiplications of a row with a weight matrix. This algorithm takes six, in three stages:
//!
//! 1. Transform each tile's six input rows into six linear combinations of them.
//! 2. Multiply each of those *components* with a weight matrix of its own, made in advance.
//! 3. Transform the six results into four rows of candidates, and keep their largest pieces.
//!
//! Between the stages, values are laid out as `(components, tiles, width)`. Stage 2 is then six
//! ordinary matmuls, each over all the tiles of a task.
//!
//! In stage 3, the inputs outside an output's window cancel out, but their rounding errors do not.
//! So stage 1 also lists the rows where those errors would matter, for the caller to replace.

use rten_simd::{Isa, SimdOp};

use super::pieces::write_largest;
use super::rows::{Output, Tile};
use super::weights::{Packing, Weights};
use crate::Result;
use crate::backend::DenseSize;
use crate::cpu::gemm::Column;
use crate::cpu::recycle::{Scratch, split_front};
use crate::cpu::simd::vectorized;
use crate::cpu::threads::for_each;
use crate::cpu::vector::{Span, Vector, for_each_span};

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
/// The columns whose weights one task transforms.
const TASK_COLUMNS: usize = 48;

/// Rounding errors are in proportion to the largest input of a tile. If that is more than this many
/// times the largest input of a window, they could swamp the window's output, and a layer norm would
/// then magnify them.
const MAX_MAGNITUDE_RATIO: f32 = 8.0;
/// With larger inputs, a transform could overflow where the direct computation does not.
const MAX_MAGNITUDE: f32 = 1e18;

/// The output rows that this algorithm cannot compute accurately, in order.
#[derive(Default)]
pub(super) struct InexactRows {
    /// Rows whose windows are all zeros, so that their candidates are the bias.
    pub(super) of_zeros: Vec<usize>,
    /// The other rows, each as a tile of its own. They must be computed directly.
    pub(super) to_recompute: Vec<Tile>,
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
        weights_of: impl Fn(usize) -> &'a [f32] + Sync,
        bias: &[f32],
    ) -> Result<Self> {
        let packing = packing.with_gain(MAX_INPUT_GAIN);
        let columns = bias.len();
        let mut weights = Vec::with_capacity(COMPONENTS);
        // `(columns, components, width)`.
        let mut transformed = Scratch::new(columns * COMPONENTS * width)?;
        let tasks = transformed.chunks_mut(TASK_COLUMNS * COMPONENTS * width);
        for_each(tasks.enumerate(), |(task, targets)| {
            let targets = targets.chunks_exact_mut(COMPONENTS * width);
            vectorized!(for (column, targets) in (task * TASK_COLUMNS..).zip(targets) {
                let source = weights_of(column);
                for (&factors, target) in
                    WEIGHT_TRANSFORM.iter().zip(targets.chunks_exact_mut(width))
                {
                    transform_weights(factors, source, target);
                }
            });
            Ok(())
        })?;
        for component in 0..COMPONENTS {
            weights.push(Weights::from_columns(packing, width, columns, |column| Column {
                values: &transformed[(column * COMPONENTS + component) * width..][..width],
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

    /// Stages 1 and 2. Returns the rows whose outputs must be replaced.
    pub(super) fn multiply(
        &self,
        tiles: &[Tile],
        x: &[f32],
        scratch: &mut [f32],
        components: &mut [f32],
    ) -> InexactRows {
        let (zero_row, transformed) = scratch.split_at_mut(self.width);
        zero_row.fill(0.0);
        let inexact_rows = TransformInputs { tiles, x, zero_row, transformed }.dispatch();

        let inputs = transformed.chunks(tiles.len() * self.width);
        let outputs = components.chunks_mut(tiles.len() * self.columns);
        for (weights, (input, output)) in self.weights.iter().zip(inputs.zip(outputs)) {
            weights.multiply_block(input, output);
        }
        inexact_rows
    }

    /// Stage 3 for a caller that needs every piece: a row of `candidates` for each row of `tiles`.
    pub(super) fn write_candidates(
        &self,
        tiles: &[Tile],
        components: &[f32],
        candidates: &mut [f32],
    ) {
        WriteCandidates { columns: self.columns, tiles, components, candidates }.dispatch();
    }
}

/// Combines one column's weights for the left, middle and right row. It computes in `f64`, so that
/// each result is rounded to `f32` only once.
#[inline(always)]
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
struct TransformInputs<'a> {
    tiles: &'a [Tile],
    x: &'a [f32],
    zero_row: &'a [f32],
    transformed: &'a mut [f32],
}

impl SimdOp for TransformInputs<'_> {
    type Output = InexactRows;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> InexactRows {
        let Self { tiles, x, zero_row, transformed } = self;
        let width = zero_row.len();
        let mut inexact_rows = InexactRows::default();
        for (tile_index, tile) in tiles.iter().enumerate() {
            let rows = input_rows(tile, x, zero_row);
            let mut magnitudes = [Vector::splat(isa, 0.0); COMPONENTS];
            for_each_span(
                isa,
                width,
                #[inline(always)]
                |span| {
                    let mut inputs = [Vector::splat(isa, 0.0); COMPONENTS];
                    for row in 0..COMPONENTS {
                        inputs[row] = span.load(rows[row]);
                        magnitudes[row] = magnitudes[row].max_magnitude(inputs[row].abs());
                    }
                    for (component, values) in to_components(inputs).into_iter().enumerate() {
                        let row = component * tiles.len() + tile_index;
                        span.shifted(row * width).store(values, transformed);
                    }
                },
            );
            find_inexact_rows(tile, magnitudes, &mut inexact_rows);
        }
        inexact_rows
    }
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

/// Stage 1 for one span of a tile's six input rows.
#[inline(always)]
fn to_components<I: Isa>(inputs: [Vector<I>; COMPONENTS]) -> [Vector<I>; COMPONENTS] {
    let [d0, d1, d2, d3, d4, d5] = inputs;
    // Components 1 and 2 are the sum and the difference of one term in the even rows and one in the
    // odd rows. So are components 3 and 4.
    let even_12 = d4 - d2 * 4.0;
    let odd_12 = d3 - d1 * 4.0;
    let even_34 = d4 - d2;
    let odd_34 = (d3 - d1) * 2.0;
    [
        (d0 - d2) * 4.0 + even_34,
        even_12 + odd_12,
        even_12 - odd_12,
        even_34 + odd_34,
        even_34 - odd_34,
        (d1 - d3) * 4.0 + (d5 - d3),
    ]
}

/// Adds the inexact rows of `tile` to `found`. Each input row's largest magnitude is in some lane of
/// its vector in `magnitudes`.
#[inline(always)]
fn find_inexact_rows<I: Isa>(
    tile: &Tile,
    magnitudes: [Vector<I>; COMPONENTS],
    found: &mut InexactRows,
) {
    let mut windows = [magnitudes[0]; TILE_ROWS];
    for (first, window) in windows.iter_mut().enumerate() {
        *window = magnitudes[first]
            .max_magnitude(magnitudes[first + 1])
            .max_magnitude(magnitudes[first + 2]);
    }
    // The first and the last window cover all six rows.
    let tile_magnitude = windows[0].max_magnitude(windows[TILE_ROWS - 1]).largest_magnitude();

    for (row, window) in tile.rows.clone().zip(windows) {
        // NaN fails these comparisons, so it does not spread to windows that it is not in.
        let is_accurate = tile_magnitude <= MAX_MAGNITUDE
            && (window * MAX_MAGNITUDE_RATIO).reaches(tile_magnitude);
        if is_accurate {
            continue;
        }
        if window.largest_magnitude() == 0.0 {
            found.of_zeros.push(row);
        } else {
            found.to_recompute.push(Tile { rows: row..row + 1, sequence: tile.sequence.clone() });
        }
    }
}

/// Stage 3: writes the rows of `tiles`, from the `components` that [`Winograd::multiply`] made for them.
pub(super) struct TransformOutputs<'a, 'y> {
    pub(super) size: DenseSize,
    pub(super) tiles: &'a [Tile],
    pub(super) components: &'a [f32],
    pub(super) output: &'a mut Output<'y>,
}

impl SimdOp for TransformOutputs<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { size, tiles, components, output } = self;
        let columns = size.n_out * size.pieces;
        for (tile_index, tile) in tiles.iter().enumerate() {
            let products = products_of_tile(components, tile_index, columns);
            write_largest(
                isa,
                size,
                output.rows(tile.rows.clone()),
                #[inline(always)]
                |span| from_components(span, products),
            );
        }
    }
}

struct WriteCandidates<'a> {
    columns: usize,
    tiles: &'a [Tile],
    components: &'a [f32],
    candidates: &'a mut [f32],
}

impl SimdOp for WriteCandidates<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { columns, tiles, components, mut candidates } = self;
        for (tile_index, tile) in tiles.iter().enumerate() {
            let products = products_of_tile(components, tile_index, columns);
            let target = split_front(&mut candidates, tile.rows.len() * columns);
            for_each_span(
                isa,
                columns,
                #[inline(always)]
                |span| {
                    let rows = from_components(span, products);
                    for row in 0..TILE_ROWS {
                        if row < tile.rows.len() {
                            span.shifted(row * columns).store(rows[row], target);
                        }
                    }
                },
            );
        }
    }
}

/// One tile's rows in `components`, which is `(components, tiles, columns)`.
#[inline(always)]
fn products_of_tile(components: &[f32], tile_index: usize, columns: usize) -> [&[f32]; COMPONENTS] {
    let component_len = components.len() / COMPONENTS;
    let mut rows: [&[f32]; COMPONENTS] = [&[]; COMPONENTS];
    for (component, row) in rows.iter_mut().enumerate() {
        *row = &components[component * component_len + tile_index * columns..][..columns];
    }
    rows
}

/// Stage 3 for one span of a tile's six products.
#[inline(always)]
fn from_components<I: Isa>(
    span: Span<I>,
    products: [&[f32]; COMPONENTS],
) -> [Vector<I>; TILE_ROWS] {
    let m0 = span.load(products[0]);
    let m1 = span.load(products[1]);
    let m2 = span.load(products[2]);
    let m3 = span.load(products[3]);
    let m4 = span.load(products[4]);
    let m5 = span.load(products[5]);
    let sum_12 = m1 + m2;
    let difference_12 = m1 - m2;
    let sum_34 = m3 + m4;
    let difference_34 = m3 - m4;
    [
        m0 + sum_12 + sum_34,
        difference_12 + difference_34 * 2.0,
        sum_12 + sum_34 * 4.0,
        difference_12 + difference_34 * 8.0 + m5,
    ]
}
