//! Matrix products.
//!
//! The right matrix is packed into panels two vectors wide. Each task takes a block of rows of the
//! left one and multiplies it, a register tile at a time, with a panel that stays in L1.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::recycle::Scratch;
use super::simd::{MAX_LANES, lanes};
use super::threads::for_each;
use crate::Result;
use crate::backend::{Dense, Product};

/// Six rows of two vectors fill 12 of AVX2's 16 registers.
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
        fill: impl Fn(std::ops::Range<usize>, &mut [f32], usize) + Sync,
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

    fn multiply(&self, a: &[f32], c: &mut [f32]) -> Result<()> {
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
    fn eval<I: Isa>(self, isa: I) {
        let Packed { depth, width, .. } = *self.b;
        let panel_width = 2 * isa.f32().len();
        let block_depth = depth.div_ceil((depth * panel_width).div_ceil(PANEL_BLOCK));
        for start in (0..depth).step_by(block_depth) {
            let steps = block_depth.min(depth - start);
            for (index, panel) in self.b.panels.chunks_exact((depth + 1) * panel_width).enumerate()
            {
                let first_column = index * panel_width;
                let tile = Tile {
                    bias: (start == 0 && !self.accumulates).then_some(&panel[..panel_width]),
                    panel: &panel[(start + 1) * panel_width..][..steps * panel_width],
                    columns: panel_width.min(width - first_column),
                    a_stride: depth,
                    c_stride: width,
                };
                for (a, c) in
                    self.a.chunks(TILE_ROWS * depth).zip(self.c.chunks_mut(TILE_ROWS * width))
                {
                    let (is_whole, values) = (c.len() == TILE_ROWS * width, c.len());
                    let (a, c) = (&a[start..], &mut c[first_column..]);
                    if is_whole {
                        tile.multiply::<I, TILE_ROWS>(isa, a, c);
                        continue;
                    }
                    match values / width {
                        5 => tile.multiply::<I, 5>(isa, a, c),
                        4 => tile.multiply::<I, 4>(isa, a, c),
                        3 => tile.multiply::<I, 3>(isa, a, c),
                        2 => tile.multiply::<I, 2>(isa, a, c),
                        _ => tile.multiply::<I, 1>(isa, a, c),
                    }
                }
            }
        }
    }
}

/// A stretch of one panel, to be multiplied with a few rows.
struct Tile<'a> {
    /// What the sums start from. Later stretches go on from the output instead.
    bias: Option<&'a [f32]>,
    panel: &'a [f32],
    /// How many of the panel's columns exist.
    columns: usize,
    a_stride: usize,
    c_stride: usize,
}

impl Tile<'_> {
    #[inline(always)]
    fn multiply<I: Isa, const ROWS: usize>(&self, isa: I, a: &[f32], c: &mut [f32]) {
        let ops = isa.f32();
        let lanes = ops.len();
        let steps = self.panel.len() / (2 * lanes);
        let is_partial = self.columns < 2 * lanes;
        let mut staging = [0.0; 2 * MAX_LANES];

        let mut a_rows = [a; ROWS];
        let mut sums = [[ops.zero(); 2]; ROWS];
        for row in 0..ROWS {
            a_rows[row] = &a[row * self.a_stride..][..steps];
            let so_far = match self.bias {
                Some(bias) => bias,
                None if is_partial => {
                    staging[..self.columns]
                        .copy_from_slice(&c[row * self.c_stride..][..self.columns]);
                    &staging
                }
                None => &c[row * self.c_stride..],
            };
            sums[row] = [ops.load(so_far), ops.load(&so_far[lanes..])];
        }

        for (step, b) in (0..steps).zip(self.panel.chunks_exact(2 * lanes)) {
            let b = [ops.load(b), ops.load(&b[lanes..])];
            for row in 0..ROWS {
                let a = ops.splat(a_rows[row][step]);
                sums[row] =
                    [ops.mul_add(a, b[0], sums[row][0]), ops.mul_add(a, b[1], sums[row][1])];
            }
        }

        for (row, [left, right]) in sums.into_iter().enumerate() {
            let c = &mut c[row * self.c_stride..];
            let target = if is_partial { &mut staging[..] } else { &mut *c };
            ops.store(left, target);
            ops.store(right, &mut target[lanes..]);
            if is_partial {
                c[..self.columns].copy_from_slice(&staging[..self.columns]);
            }
        }
    }
}
