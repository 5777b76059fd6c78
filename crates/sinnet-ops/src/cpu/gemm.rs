//! Matrix products.
//!
//! The right matrix is packed into panels two vectors wide. Each task takes a block of rows of the
//! left one and multiplies it, a register tile at a time, with a panel that stays in cache.
//! Each sum takes its terms in the same order, whatever the tile's size.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::recycle::Scratch;
use super::simd::{MAX_LANES, lanes};
use super::threads::for_each;
use crate::Result;
use crate::backend::{Dense, Product};

/// Six rows of one panel fill 12 of AVX2's 16 registers, and of two panels 24 of AVX-512's 32.
const TILE_ROWS: usize = 6;
/// The most values of a panel to use at once: 24 KiB, for a 32 KiB L1 cache.
const PANEL_BLOCK: usize = 6 * 1024;
/// Rows in one task.
pub(super) const BLOCK_ROWS: usize = 8 * TILE_ROWS;
/// Values that one task packs or transposes, at least.
const PACK_CHUNK: usize = 16 * 1024;

pub(super) fn gemm(size: Product, a: &[f32], b: &[f32], c: &mut [f32]) -> Result<()> {
    let Product { m, n, k, .. } = size;
    let b = match size.transpose_b {
        true => Packed::from_columns(k, n, |column| (&b[column * k..][..k], 0.0))?,
        false => Packed::from_rows(k, n, b)?,
    };
    if !size.transpose_a {
        return b.multiply(a, c);
    }
    for_each(c.chunks_mut(BLOCK_ROWS * n).enumerate(), |(block, c)| {
        let mut rows = Scratch::new(c.len() / n * k)?;
        // Sixteen values of a row at a time fill one cache line of the copy.
        for (group, a) in a.chunks(16 * m).enumerate() {
            for (i, row) in rows.chunks_exact_mut(k).enumerate() {
                let column = a[block * BLOCK_ROWS + i..].iter().step_by(m);
                row[group * 16..].iter_mut().zip(column).for_each(|(slot, &value)| *slot = value);
            }
        }
        b.multiply_block(&rows, c);
        Ok(())
    })
}

pub(super) fn affine(size: Dense, [x, w, b]: [&[f32]; 3], y: &mut [f32]) -> Result<()> {
    let Dense { n_in, n_out, .. } = size;
    Packed::from_columns(n_in, n_out, |unit| (&w[unit * n_in..][..n_in], b[unit]))?.multiply(x, y)
}

/// A `(depth, width)` matrix with a bias for each column.
pub(super) struct Packed {
    /// Each panel is a row of biases and `depth` rows of values. The last is padded with zeros.
    panels: Scratch,
    depth: usize,
    width: usize,
}

impl Packed {
    /// Packs a matrix from the values and the bias of each column.
    pub(super) fn from_columns<'a>(
        depth: usize,
        width: usize,
        column: impl Fn(usize) -> (&'a [f32], f32) + Sync,
    ) -> Result<Self> {
        Self::pack(depth, width, |columns, panel, panel_width| {
            for (lane, (values, bias)) in columns.map(&column).enumerate() {
                panel[lane] = bias;
                for (row, &value) in panel[panel_width..].chunks_exact_mut(panel_width).zip(values)
                {
                    row[lane] = value;
                }
            }
        })
    }

    /// Packs a row-major matrix, with no bias.
    pub(super) fn from_rows(depth: usize, width: usize, values: &[f32]) -> Result<Self> {
        Self::pack(depth, width, |columns, panel, panel_width| {
            panel[..panel_width].fill(0.0);
            for (packed, row) in
                panel[panel_width..].chunks_exact_mut(panel_width).zip(values.chunks(width))
            {
                packed[..columns.len()].copy_from_slice(&row[columns.clone()]);
            }
        })
    }

    fn pack(
        depth: usize,
        width: usize,
        fill: impl Fn(Range<usize>, &mut [f32], usize) + Sync,
    ) -> Result<Self> {
        let panel_width = 2 * lanes();
        let panel_len = (depth + 1) * panel_width;
        let panels_per_task = PACK_CHUNK.div_ceil(panel_len);
        let mut panels = Scratch::new(width.div_ceil(panel_width) * panel_len)?;
        for_each(panels.chunks_mut(panels_per_task * panel_len).enumerate(), |(task, panels)| {
            for (index, panel) in (task * panels_per_task..).zip(panels.chunks_mut(panel_len)) {
                let columns = index * panel_width..width.min((index + 1) * panel_width);
                if columns.len() < panel_width {
                    panel.fill(0.0);
                }
                fill(columns, panel, panel_width);
            }
            Ok(())
        })?;
        Ok(Self { panels, depth, width })
    }

    pub(super) fn multiply(&self, a: &[f32], c: &mut [f32]) -> Result<()> {
        for_each(
            a.chunks(BLOCK_ROWS * self.depth).zip(c.chunks_mut(BLOCK_ROWS * self.width)),
            |(a, c)| {
                self.multiply_block(a, c);
                Ok(())
            },
        )
    }

    /// `c = a self + bias`, on this thread.
    pub(super) fn multiply_block(&self, a: &[f32], c: &mut [f32]) {
        BlockProduct { a, b: self, c, accumulates: false }.dispatch();
    }

    /// `c += a self`, on this thread.
    pub(super) fn add_product(&self, a: &[f32], c: &mut [f32]) {
        BlockProduct { a, b: self, c, accumulates: true }.dispatch();
    }
}

struct BlockProduct<'a> {
    a: &'a [f32],
    b: &'a Packed,
    c: &'a mut [f32],
    accumulates: bool,
}

impl SimdOp for BlockProduct<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        let Packed { depth, width, .. } = *self.b;
        let panel_width = 2 * isa.f32().len();
        let panels = width.div_ceil(panel_width);
        // A tile two panels wide loads less for each product, where the registers allow one.
        let pairs = if isa.f32().len() == MAX_LANES { panels / 2 } else { 0 };
        let block_depth = depth.div_ceil((depth * panel_width).div_ceil(PANEL_BLOCK));
        let mut staging = [0.0; TILE_ROWS * 4 * MAX_LANES];
        for start in (0..depth).step_by(block_depth) {
            let steps = start..depth.min(start + block_depth);
            for pair in 0..pairs {
                self.multiply_panels::<I, 2>(isa, 2 * pair, steps.clone(), &mut staging);
            }
            for panel in 2 * pairs..panels {
                self.multiply_panels::<I, 1>(isa, panel, steps.clone(), &mut staging);
            }
        }
    }
}

impl BlockProduct<'_> {
    /// Multiplies all rows with the stretch `steps` of one panel or two. `staging` holds a tile.
    #[inline(always)]
    fn multiply_panels<I: Isa, const PANELS: usize>(
        &mut self,
        isa: I,
        first: usize,
        steps: Range<usize>,
        staging: &mut [f32],
    ) {
        let Packed { depth, width, .. } = *self.b;
        let panel_width = 2 * isa.f32().len();
        let panels: [_; PANELS] = std::array::from_fn(|index| {
            &self.b.panels[(first + index) * (depth + 1) * panel_width..]
        });
        let tile = Tile {
            biases: (steps.start == 0 && !self.accumulates).then_some(panels),
            panels: panels.map(|panel| &panel[(steps.start + 1) * panel_width..]),
            steps: steps.len(),
            a_stride: depth,
        };
        let tile_width = PANELS * panel_width;
        let columns = first * panel_width..width.min(first * panel_width + tile_width);
        let is_partial = columns.len() < tile_width;
        for (a, c) in self.a.chunks(TILE_ROWS * depth).zip(self.c.chunks_mut(TILE_ROWS * width)) {
            let rows = if c.len() == TILE_ROWS * width { TILE_ROWS } else { c.len() / width };
            // A tile that would pass the last column works on a copy.
            let (target, stride) = if is_partial {
                if tile.biases.is_none() {
                    copy_corner(
                        &c[columns.start..],
                        width,
                        staging,
                        tile_width,
                        [rows, columns.len()],
                    );
                }
                (&mut staging[..], tile_width)
            } else {
                (&mut c[columns.start..], width)
            };
            let a = &a[steps.start..];
            match rows {
                TILE_ROWS => tile.multiply::<I, TILE_ROWS>(isa, a, target, stride),
                5 => tile.multiply::<I, 5>(isa, a, target, stride),
                4 => tile.multiply::<I, 4>(isa, a, target, stride),
                3 => tile.multiply::<I, 3>(isa, a, target, stride),
                2 => tile.multiply::<I, 2>(isa, a, target, stride),
                _ => tile.multiply::<I, 1>(isa, a, target, stride),
            }
            if is_partial {
                copy_corner(
                    staging,
                    tile_width,
                    &mut c[columns.start..],
                    width,
                    [rows, columns.len()],
                );
            }
        }
    }
}

/// Copies the top left corner of one matrix to that of another.
fn copy_corner(
    from: &[f32],
    from_stride: usize,
    to: &mut [f32],
    to_stride: usize,
    [rows, columns]: [usize; 2],
) {
    for row in 0..rows {
        to[row * to_stride..][..columns].copy_from_slice(&from[row * from_stride..][..columns]);
    }
}

/// A stretch of one panel or two, to be multiplied with a few rows.
struct Tile<'a, const PANELS: usize> {
    /// What the sums start from. Later stretches go on from the output instead.
    biases: Option<[&'a [f32]; PANELS]>,
    panels: [&'a [f32]; PANELS],
    steps: usize,
    a_stride: usize,
}

impl<const PANELS: usize> Tile<'_, PANELS> {
    #[inline(always)]
    fn multiply<I: Isa, const ROWS: usize>(
        &self,
        isa: I,
        a: &[f32],
        c: &mut [f32],
        c_stride: usize,
    ) {
        let ops = isa.f32();
        let (lanes, steps) = (ops.len(), self.steps);

        let mut a_rows = [a; ROWS];
        let mut sums = [[[ops.zero(); 2]; PANELS]; ROWS];
        for row in 0..ROWS {
            a_rows[row] = &a[row * self.a_stride..][..steps];
            let c = &c[row * c_stride..][..PANELS * 2 * lanes];
            for panel in 0..PANELS {
                let so_far = match self.biases {
                    Some(biases) => &biases[panel][..2 * lanes],
                    None => &c[panel * 2 * lanes..][..2 * lanes],
                };
                sums[row][panel] = [ops.load(so_far), ops.load(&so_far[lanes..])];
            }
        }

        // With one panel, the loads from `right` are unused and compile to nothing.
        let left = self.panels[0].chunks_exact(2 * lanes);
        let right = self.panels[PANELS - 1].chunks_exact(2 * lanes);
        for (step, (left, right)) in (0..steps).zip(left.zip(right)) {
            let b = [
                [ops.load(left), ops.load(&left[lanes..])],
                [ops.load(right), ops.load(&right[lanes..])],
            ];
            for row in 0..ROWS {
                let a = ops.splat(a_rows[row][step]);
                for panel in 0..PANELS {
                    let sum = &mut sums[row][panel];
                    *sum =
                        [ops.mul_add(a, b[panel][0], sum[0]), ops.mul_add(a, b[panel][1], sum[1])];
                }
            }
        }

        for row in 0..ROWS {
            let c = &mut c[row * c_stride..][..PANELS * 2 * lanes];
            for panel in 0..PANELS {
                ops.store(sums[row][panel][0], &mut c[panel * 2 * lanes..]);
                ops.store(sums[row][panel][1], &mut c[(panel * 2 + 1) * lanes..]);
            }
        }
    }
}
