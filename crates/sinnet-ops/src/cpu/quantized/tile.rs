//! The loops of an integer multiplication, for any instruction set.
//!
//! From the outermost to the innermost, they go over:
//!
//! 1. Panels of the weights.
//! 2. *Tiles* of a few rows, which all reuse the panel while it is in cache.
//! 3. Steps along the depth. The tile's sums stay in registers throughout, and are scaled to `f32`
//!    on their way out.
//!
//! An instruction set supplies a [`Words`] and a function `add_products(sums, input, weights)`.
//! That multiplies the integers in the word `input` with those in each word of `weights`, and adds
//! the products to the matching sum.

use std::hint::black_box;

use super::inputs::Inputs;
use super::layout::{Layout, PANEL_VECTORS};
use super::panels::Panels;

/// The most rows that a tile can have.
const MAX_TILE_ROWS: usize = 6;

/// A register, or a few, with `LANES` words.
pub(super) trait Words<const LANES: usize>: Copy {
    fn from_words(words: [i32; LANES]) -> Self;
    fn to_words(self) -> [i32; LANES];
}

/// These loops, compiled for one instruction set.
#[derive(Clone, Copy)]
pub(super) struct Implementation {
    pub(super) layout: Layout,
    /// It may be called only on a CPU that has those instructions.
    pub(super) multiply: unsafe fn(Block<'_>),
}

/// The multiplication of one block of rows.
pub(super) struct Block<'a> {
    pub(super) inputs: &'a Inputs,
    pub(super) panels: &'a Panels,
    /// The output, `(rows, width)`.
    pub(super) c: &'a mut [f32],
}

/// One panel of the weights, as vectors.
pub(super) struct Panel<'a, const LANES: usize> {
    first_column: usize,
    pub(super) first_sums: &'a [[i32; LANES]; PANEL_VECTORS],
    pub(super) steps: &'a [[[i32; LANES]; PANEL_VECTORS]],
    scales: &'a [[f32; LANES]; PANEL_VECTORS],
    biases: &'a [[f32; LANES]; PANEL_VECTORS],
}

impl Block<'_> {
    /// Computes the output, in tiles of up to `TILE_ROWS` rows.
    #[inline(always)]
    pub(super) fn multiply<V: Words<LANES>, const LANES: usize, const TILE_ROWS: usize>(
        mut self,
        add_products: impl Fn(V, i32, V) -> V + Copy,
    ) {
        const { assert!(TILE_ROWS <= MAX_TILE_ROWS) };
        let row_count = self.inputs.scales.len();
        for panel in Panel::all(self.panels) {
            let mut first_row = 0;
            while first_row < row_count {
                let rows = next_tile_rows::<TILE_ROWS>(row_count - first_row);
                // The sums can live in registers only if their number is a constant.
                match rows {
                    6 => self.multiply_tile::<V, LANES, 6>(&panel, first_row, add_products),
                    5 => self.multiply_tile::<V, LANES, 5>(&panel, first_row, add_products),
                    4 => self.multiply_tile::<V, LANES, 4>(&panel, first_row, add_products),
                    3 => self.multiply_tile::<V, LANES, 3>(&panel, first_row, add_products),
                    2 => self.multiply_tile::<V, LANES, 2>(&panel, first_row, add_products),
                    _ => self.multiply_tile::<V, LANES, 1>(&panel, first_row, add_products),
                }
                first_row += rows;
            }
        }
    }

    #[inline(always)]
    fn multiply_tile<V: Words<LANES>, const LANES: usize, const ROWS: usize>(
        &mut self,
        panel: &Panel<'_, LANES>,
        first_row: usize,
        add_products: impl Fn(V, i32, V) -> V,
    ) {
        let step_count = panel.steps.len();
        let mut inputs: [&[i32]; ROWS] = [&[]; ROWS];
        for (row, words) in inputs.iter_mut().enumerate() {
            *words = &self.inputs.words()[(first_row + row) * step_count..];
        }
        // If the compiler sees that the rows are evenly spaced, it works out each one's address anew
        // at every step. Cutting them to length afterwards removes the bounds checks from the loop.
        let mut inputs = black_box(inputs);
        for words in &mut inputs {
            *words = &words[..step_count];
        }

        let mut sums = [load::<V, LANES>(panel.first_sums); ROWS];
        for (step, weights) in (0..step_count).zip(panel.steps) {
            let weights = load::<V, LANES>(weights);
            for row in 0..ROWS {
                let input = inputs[row][step];
                sums[row][0] = add_products(sums[row][0], input, weights[0]);
                sums[row][1] = add_products(sums[row][1], input, weights[1]);
            }
        }

        let width = self.panels.width;
        let columns = width - panel.first_column;
        let row_scales = &self.inputs.scales[first_row..][..ROWS];
        let c = &mut self.c[first_row * width + panel.first_column..];
        if columns >= PANEL_VECTORS * LANES {
            for row in 0..ROWS {
                let outputs = panel.outputs(sums[row], row_scales[row]);
                c[row * width..][..PANEL_VECTORS * LANES].copy_from_slice(outputs.as_flattened());
            }
        } else {
            // The last panel reaches past the right edge of `c`.
            let mut outputs = [[[0.0; LANES]; PANEL_VECTORS]; ROWS];
            for row in 0..ROWS {
                outputs[row] = panel.outputs(sums[row], row_scales[row]);
            }
            for (c_row, outputs) in c.chunks_mut(width).zip(&outputs) {
                c_row[..columns].copy_from_slice(&outputs.as_flattened()[..columns]);
            }
        }
    }

    /// Writes the outputs that one row's sums with `panel` stand for.
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    #[inline(always)]
    pub(super) fn write_row<V: Words<LANES>, const LANES: usize>(
        &mut self,
        panel: &Panel<'_, LANES>,
        row: usize,
        sums: [V; PANEL_VECTORS],
    ) {
        let width = self.panels.width;
        let outputs = panel.outputs(sums, self.inputs.scales[row]);
        let outputs = outputs.as_flattened();
        let c = &mut self.c[row * width..][panel.first_column..width];
        if c.len() >= outputs.len() {
            c[..outputs.len()].copy_from_slice(outputs);
        } else {
            c.copy_from_slice(&outputs[..c.len()]);
        }
    }
}

impl<'a, const LANES: usize> Panel<'a, LANES> {
    /// Every panel, from left to right.
    #[inline(always)]
    pub(super) fn all(panels: &'a Panels) -> impl Iterator<Item = Self> {
        let words = panel_rows::<_, LANES>(panels.words()).chunks(1 + panels.step_count);
        let columns = panel_rows(&panels.scales).iter().zip(panel_rows(&panels.biases));
        columns.zip(words).enumerate().map(|(index, ((scales, biases), words))| Self {
            first_column: index * PANEL_VECTORS * LANES,
            first_sums: &words[0],
            steps: &words[1..],
            scales,
            biases,
        })
    }

    /// The outputs that one row's sums stand for.
    #[inline(always)]
    fn outputs<V: Words<LANES>>(
        &self,
        sums: [V; PANEL_VECTORS],
        row_scale: f32,
    ) -> [[f32; LANES]; PANEL_VECTORS] {
        let mut outputs = [[0.0; LANES]; PANEL_VECTORS];
        for vector in 0..PANEL_VECTORS {
            let sums = sums[vector].to_words();
            for lane in 0..LANES {
                let product = sums[lane] as f32 * self.scales[vector][lane] * row_scale;
                outputs[vector][lane] = product + self.biases[vector][lane];
            }
        }
        outputs
    }
}

/// A tile of one or two rows has too few sums to keep the multipliers busy, so the last two tiles
/// share their rows equally.
#[inline(always)]
fn next_tile_rows<const TILE_ROWS: usize>(rows_left: usize) -> usize {
    let rows = if rows_left > TILE_ROWS { rows_left.div_ceil(2) } else { rows_left };
    rows.min(TILE_ROWS)
}

/// `values` as rows that are as wide as a panel.
#[inline(always)]
fn panel_rows<T, const LANES: usize>(values: &[T]) -> &[[[T; LANES]; PANEL_VECTORS]] {
    let (vectors, _) = values.as_chunks();
    let (rows, _) = vectors.as_chunks();
    rows
}

#[inline(always)]
fn load<V: Words<LANES>, const LANES: usize>(
    words: &[[i32; LANES]; PANEL_VECTORS],
) -> [V; PANEL_VECTORS] {
    [V::from_words(words[0]), V::from_words(words[1])]
}
