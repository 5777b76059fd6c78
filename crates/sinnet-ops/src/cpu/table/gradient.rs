//! The gradient of a table, kept only for the rows that have one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use foldhash::fast::RandomState;

use super::bags::{Bags, add_scaled};
use super::layout::{Layout, Picks, is_nonzero};
use crate::cpu::simd::vectorized;
use crate::error::expect;
use crate::reference::elementwise::accumulate;
use crate::{DType, Error, Ops, Result, Tensor};

/// The gradient of some rows of a table. That of all others is zero.
#[derive(Clone, Debug)]
pub struct RowGradient {
    layout: Layout,
    /// The rows, in the order in which they first got a gradient.
    rows: Vec<u32>,
    /// Their gradients, in the same order.
    values: Vec<f32>,
    /// The position of each row in `rows`.
    positions: HashMap<u32, u32, RandomState>,
}

impl RowGradient {
    /// A gradient of zero.
    pub fn new(layout: Layout) -> Self {
        Self { layout, rows: Vec::new(), values: Vec::new(), positions: HashMap::default() }
    }

    /// The given `rows` of a dense gradient.
    pub fn from_dense(layout: Layout, dense: &Tensor, rows: &[u32]) -> Result<Self> {
        expect("gradient shape", &layout.shape()[..], dense.shape())?;
        layout.check_rows(rows)?;
        let dense = dense.as_slice::<f32>()?;
        let mut gradient = Self::new(layout);
        for &row in rows {
            layout.read_rows(dense, row as usize, gradient.row_mut(row));
        }
        Ok(gradient)
    }

    /// The layout of the table.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The gradient of the whole table.
    pub fn to_dense(&self) -> Result<Tensor> {
        let mut dense = Ops::cpu().zeros(self.layout.shape(), DType::F32)?;
        let dense_values = dense.as_mut_slice::<f32>()?;
        for (&row, values) in self.rows.iter().zip(self.values.chunks_exact(self.layout.width)) {
            self.layout.write_rows(values, row as usize, dense_values);
        }
        Ok(dense)
    }

    /// Adds each row of `d_vectors` `(n, width)` to the rows that were picked for that vector.
    pub fn add(&mut self, picks: &Picks, d_vectors: &Tensor) -> Result<()> {
        let width = self.layout.width;
        expect("gradient shape", &[picks.vector_count(), width][..], d_vectors.shape())?;
        self.layout.check_rows(&picks.rows)?;
        let d_vectors = d_vectors.as_slice::<f32>()?.chunks_exact(width);
        let groups = picks.rows.chunks_exact(picks.rows_per_vector);
        vectorized!({
            for (rows, d_vector) in groups.zip(d_vectors) {
                for &row in rows {
                    accumulate(d_vector, self.row_mut(row));
                }
            }
        });
        Ok(())
    }

    /// Adds each row of `d_sums` `(bags, width)` to the rows of that bag, times their factors.
    pub fn add_bags(&mut self, bags: &Bags, d_sums: &Tensor) -> Result<()> {
        let width = self.layout.width;
        expect("gradient shape", &[bags.count(), width][..], d_sums.shape())?;
        let rows = bags.rows(self.layout)?;
        let factors = bags.factors()?;
        let d_sums = d_sums.as_slice::<f32>()?.chunks_exact(width);
        vectorized!({
            for (bag, d_sum) in d_sums.enumerate() {
                for pick in bags.range(bag) {
                    add_scaled(factors[pick], d_sum, self.row_mut(rows[pick]));
                }
            }
        });
        Ok(())
    }

    /// The gradient of one row, if it has any.
    pub fn row(&self, row: u32) -> Option<&[f32]> {
        let position = *self.positions.get(&row)? as usize;
        Some(&self.values[position * self.layout.width..][..self.layout.width])
    }

    /// The gradient of one row, which starts as zeros.
    #[inline(always)]
    fn row_mut(&mut self, row: u32) -> &mut [f32] {
        let width = self.layout.width;
        let position = match self.positions.entry(row) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let position = self.rows.len() as u32;
                self.rows.push(row);
                self.values.resize(self.values.len() + width, 0.0);
                *unknown.insert(position)
            }
        };
        &mut self.values[position as usize * width..][..width]
    }

    /// Makes this a gradient of just `rows`, which must ascend. The caller must overwrite all their
    /// values, which it returns: `(rows, width)`.
    pub fn replace_rows(&mut self, rows: &[u32]) -> Result<&mut [f32]> {
        self.layout.check_rows(rows)?;
        if !rows.is_sorted_by(|row, next| row < next) {
            return Err(Error::Invalid("the rows of a gradient must ascend".into()));
        }
        self.rows.clear();
        self.rows.extend_from_slice(rows);
        self.positions.clear();
        self.positions.extend(rows.iter().copied().zip(0..));
        self.values.resize(rows.len() * self.layout.width, 0.0);
        Ok(&mut self.values)
    }

    /// The rows that hold anything but zeros, in no particular order.
    pub fn nonzero_rows(&self) -> Vec<u32> {
        let mut rows = Vec::with_capacity(self.rows.len());
        for (&row, values) in self.rows.iter().zip(self.values.chunks_exact(self.layout.width)) {
            if is_nonzero(values) {
                rows.push(row);
            }
        }
        rows
    }

    /// Whether at most `count` rows hold anything but zeros.
    pub fn has_at_most(&self, count: usize) -> bool {
        self.rows.len() <= count || self.nonzero_rows().len() <= count
    }

    /// The rows that hold anything but zeros, with their values, in the table's order. So a step
    /// depends on the gradient's values alone, and not on how they came together.
    pub(super) fn sorted_nonzero_rows(&mut self) -> Vec<(u32, &mut [f32])> {
        // Each row with its position, as one number. Those sort several times as fast as pairs do.
        let mut order: Vec<u64> = self
            .rows
            .iter()
            .zip(0..)
            .map(|(&row, position)| u64::from(row) << 32 | position)
            .collect();
        order.sort_unstable();

        let mut all_values: Vec<&mut [f32]> =
            self.values.chunks_exact_mut(self.layout.width).collect();
        let mut rows = Vec::with_capacity(order.len());
        for key in order {
            let values = std::mem::take(&mut all_values[key as u32 as usize]);
            if is_nonzero(values) {
                rows.push(((key >> 32) as u32, values));
            }
        }
        rows
    }

    /// Makes the gradient zero, and keeps its memory for the next batch.
    pub(super) fn clear(&mut self) {
        self.rows.clear();
        self.values.clear();
        self.positions.clear();
    }
}
