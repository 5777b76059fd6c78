//! Winograd's F(4,3): four outputs of a window of three from six products, where there would be twelve.

use super::rows::Tile;
use crate::Result;
use crate::cpu::gemm::Packed;
use crate::cpu::simd::vectorized;

pub(super) const TILE_ROWS: usize = 4;
const PRODUCTS: usize = 6;

/// Each product's weights as a mix of those for the left, middle and right row.
const MIXES: [[f64; 3]; PRODUCTS] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];

/// The inputs of a tile cancel out of each other's results, which leaves rounding errors in proportion to
/// the largest. They would drown a window that is smaller by more than this factor, and a layer norm
/// would then magnify them.
const LARGEST_CONTRAST: f32 = 8.0;
/// Past this size, a mix of inputs or products could overflow where the result does not.
const LARGEST_INPUT: f32 = 1e18;

/// A row whose result from [`Winograd::unmix`] must be replaced.
pub(super) struct Spoiled {
    /// Among the results.
    pub(super) place: usize,
    /// The row alone, or `None` if its window is all zeros.
    pub(super) tile: Option<Tile>,
}

pub(super) struct Winograd {
    weights: Vec<Packed>,
    width: usize,
    columns: usize,
}

impl Winograd {
    /// `column` gives the `3 * width` weights and the bias of each of `columns`.
    pub(super) fn new<'a>(
        width: usize,
        columns: usize,
        column: impl Fn(usize) -> (&'a [f32], f32) + Sync,
    ) -> Result<Self> {
        let pack = |(product, &mix): (usize, &[f64; 3])| {
            let mixed = |sides: &'a [f32]| {
                (0..width).map(move |at| {
                    (0..3).map(|side| mix[side] * f64::from(sides[side * width + at])).sum::<f64>()
                        as f32
                })
            };
            let values: Vec<f32> = (0..columns).flat_map(|at| mixed(column(at).0)).collect();
            // The second product enters each output once, so it carries the bias.
            Packed::from_columns(width, columns, |at| {
                (&values[at * width..][..width], if product == 1 { column(at).1 } else { 0.0 })
            })
        };
        Ok(Self {
            weights: MIXES.iter().enumerate().map(pack).collect::<Result<_>>()?,
            width,
            columns,
        })
    }

    /// Writes the six products of each tile, by way of `mixed`, which has room for seven rows a tile.
    pub(super) fn multiply(
        &self,
        tiles: &[Tile],
        x: &[f32],
        mixed: &mut [f32],
        products: &mut [f32],
    ) -> Vec<Spoiled> {
        let Self { width, columns, .. } = *self;
        let (zeros, mixed) = mixed.split_at_mut(width);
        zeros.fill(0.0);
        let spoiled = vectorized!(mix_inputs(tiles, x, zeros, mixed));
        let pairs =
            mixed.chunks(tiles.len() * width).zip(products.chunks_mut(tiles.len() * columns));
        self.weights
            .iter()
            .zip(pairs)
            .for_each(|(weights, (mixed, products))| weights.multiply_block(mixed, products));
        spoiled
    }

    /// Writes the results of `tiles` to `y`, which has room for three rows more. They start at number
    /// `first` among the `count` whose `products` these are.
    pub(super) fn unmix(
        &self,
        tiles: &[Tile],
        first: usize,
        count: usize,
        products: &[f32],
        y: &mut [f32],
    ) {
        vectorized!(mix_outputs(tiles, &products[first * self.columns..], count, self.columns, y));
    }
}

/// The first `len` values of each of `N` equal parts.
#[inline(always)]
fn parts<const N: usize>(values: &mut [f32], stride: usize, len: usize) -> [&mut [f32]; N] {
    let mut chunks = values.chunks_mut(stride);
    std::array::from_fn(|_| &mut chunks.next().unwrap_or_default()[..len])
}

#[inline(always)]
fn mix_inputs(tiles: &[Tile], x: &[f32], zeros: &[f32], mixed: &mut [f32]) -> Vec<Spoiled> {
    let (width, mut spoiled, mut done) = (zeros.len(), Vec::new(), 0);
    for (at, tile) in tiles.iter().enumerate() {
        let row = |offset: usize| match (tile.rows.start + offset)
            .checked_sub(1)
            .filter(|row| tile.sequence.contains(row))
        {
            Some(row) => &x[row * width..][..width],
            None => zeros,
        };
        let d = [0, 1, 2, 3, 4, 5].map(|offset| &row(offset)[..width]);
        let [t0, t1, t2, t3, t4, t5] = parts(&mut mixed[at * width..], tiles.len() * width, width);
        mix_rows(d, t0, t1, t2, t3, t4, t5);
        // As bits, NaN is larger than any number.
        let mut sizes = [0; PRODUCTS];
        for (size, row) in sizes.iter_mut().zip(d) {
            *size = row.iter().fold(0, |size, value| value.abs().to_bits().max(size));
        }
        let largest = |sizes: &[u32]| f32::from_bits(sizes.iter().fold(0, |a, &b| b.max(a)));
        let whole = largest(&sizes);
        for (row, window) in tile.rows.clone().zip(sizes.windows(3).map(largest)) {
            if !(whole <= LARGEST_INPUT && whole <= window * LARGEST_CONTRAST) {
                let alone = Tile { rows: row..row + 1, sequence: tile.sequence.clone() };
                spoiled.push(Spoiled { place: done, tile: (window != 0.0).then_some(alone) });
            }
            done += 1;
        }
    }
    spoiled
}

/// Separate arguments tell the compiler that the rows do not overlap.
#[inline(always)]
fn mix_rows(
    d: [&[f32]; PRODUCTS],
    t0: &mut [f32],
    t1: &mut [f32],
    t2: &mut [f32],
    t3: &mut [f32],
    t4: &mut [f32],
    t5: &mut [f32],
) {
    for i in 0..t0.len() {
        let [d0, d1, d2, d3, d4, d5] = [d[0][i], d[1][i], d[2][i], d[3][i], d[4][i], d[5][i]];
        let (even, odd, near, far) = (d4 - 4.0 * d2, d3 - 4.0 * d1, d4 - d2, 2.0 * (d3 - d1));
        (t0[i], t5[i]) = (4.0 * (d0 - d2) + near, 4.0 * (d1 - d3) + (d5 - d3));
        (t1[i], t2[i], t3[i], t4[i]) = (even + odd, even - odd, near + far, near - far);
    }
}

#[inline(always)]
fn mix_outputs(tiles: &[Tile], products: &[f32], count: usize, columns: usize, y: &mut [f32]) {
    let mut done = 0;
    for (at, tile) in tiles.iter().enumerate() {
        let m = [0, 1, 2, 3, 4, 5]
            .map(|product| &products[(product * count + at) * columns..][..columns]);
        // A short tile writes past its rows, and the next one writes over that.
        let [y0, y1, y2, y3] = parts(&mut y[done * columns..], columns, columns);
        unmix_rows(m, y0, y1, y2, y3);
        done += tile.rows.len();
    }
}

#[inline(always)]
fn unmix_rows(
    m: [&[f32]; PRODUCTS],
    y0: &mut [f32],
    y1: &mut [f32],
    y2: &mut [f32],
    y3: &mut [f32],
) {
    for i in 0..y0.len() {
        let (near_sum, near_difference, far_sum, far_difference) =
            (m[1][i] + m[2][i], m[1][i] - m[2][i], m[3][i] + m[4][i], m[3][i] - m[4][i]);
        (y0[i], y1[i]) = (m[0][i] + near_sum + far_sum, near_difference + 2.0 * far_difference);
        (y2[i], y3[i]) =
            (near_sum + 4.0 * far_sum, near_difference + 8.0 * far_difference + m[5][i]);
    }
}
