//! How a tensor is divided into rows, and which of them a batch picks.

use crate::{Error, Result};

/// Where the rows of a table lie in its dense tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The number of rows.
    pub rows: usize,
    /// The number of values in a row.
    pub width: usize,
    /// Whether the tensor is a vector of one whole column after another, like the weights of a
    /// sparse linear layer. Otherwise it is a matrix `(rows, width)`.
    pub is_by_column: bool,
}

impl Layout {
    /// The shape of the dense tensor.
    pub fn shape(self) -> Vec<usize> {
        if self.is_by_column { vec![self.value_count()] } else { vec![self.rows, self.width] }
    }

    /// The number of values in the table.
    pub fn value_count(self) -> usize {
        self.rows.saturating_mul(self.width)
    }

    /// Fills `rows` with whole rows of `dense`, from `first_row` on.
    pub fn read_rows(self, dense: &[f32], first_row: usize, rows: &mut [f32]) {
        if !self.is_by_column {
            rows.copy_from_slice(&dense[first_row * self.width..][..rows.len()]);
            return;
        }
        for (column, values) in dense.chunks_exact(self.rows).enumerate() {
            for (row, &value) in rows.chunks_exact_mut(self.width).zip(&values[first_row..]) {
                row[column] = value;
            }
        }
    }

    /// Copies whole `rows` into `dense`, from `first_row` on.
    pub fn write_rows(self, rows: &[f32], first_row: usize, dense: &mut [f32]) {
        if !self.is_by_column {
            dense[first_row * self.width..][..rows.len()].copy_from_slice(rows);
            return;
        }
        for (column, values) in dense.chunks_exact_mut(self.rows).enumerate() {
            for (row, value) in rows.chunks_exact(self.width).zip(&mut values[first_row..]) {
                *value = row[column];
            }
        }
    }

    /// The rows of `dense` that hold anything but zeros, in order.
    pub fn nonzero_rows(self, dense: &[f32]) -> Vec<u32> {
        let mut flags = vec![false; self.rows];
        if self.is_by_column {
            for column in dense.chunks_exact(self.rows) {
                for (flag, &value) in flags.iter_mut().zip(column) {
                    *flag |= value != 0.0;
                }
            }
        } else {
            for (flag, row) in flags.iter_mut().zip(dense.chunks_exact(self.width)) {
                *flag = is_nonzero(row);
            }
        }
        (0..).zip(flags).filter(|&(_, flag)| flag).map(|(row, _)| row).collect()
    }

    /// Fails unless the table has each of `rows`.
    pub(super) fn check_rows(self, rows: &[u32]) -> Result<()> {
        match rows.iter().max() {
            Some(&row) if row as usize >= self.rows => {
                Err(Error::Index(format!("row {row} is outside a table of {} rows", self.rows)))
            }
            _ => Ok(()),
        }
    }
}

/// Whether a row, which is not empty, holds anything but zeros.
pub(super) fn is_nonzero(row: &[f32]) -> bool {
    // A used row nearly always shows it in its first value. For the others, a loop with no early
    // exit is vectorized. The shift drops the sign, so that -0 counts as zero.
    row[0] != 0.0 || row.iter().fold(0, |bits, value| bits | value.to_bits()) << 1 != 0
}

/// The rows of a table that are summed to make each vector of a batch.
#[derive(Clone, Debug)]
pub struct Picks {
    /// The rows for the first vector, then those for the second, and so on.
    pub(super) rows: Vec<u32>,
    pub(super) rows_per_vector: usize,
}

impl Picks {
    /// Each group of `N` rows makes one vector.
    pub fn new<const N: usize>(groups: Vec<[u32; N]>) -> Self {
        const { assert!(N > 0) };
        Self { rows: groups.into_flattened(), rows_per_vector: N }
    }

    pub(super) fn vector_count(&self) -> usize {
        self.rows.len() / self.rows_per_vector
    }
}
