//! Copies of single rows, for a cache to keep after their matrices are gone.

use std::sync::Arc;

use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::{Result, Tensor};

/// Rows in one task. Writing to freshly allocated memory is slow enough to be worth several threads.
const TASK_ROWS: usize = 8;

/// For each index in `rows`, the concatenation of that row of all the `matrices`.
pub fn join_rows(matrices: &[Tensor], rows: &[usize]) -> Result<Vec<Arc<[f32]>>> {
    let joined_width = matrices.iter().map(Tensor::width).sum();
    let mut copies = vec![None; rows.len()];
    for_each(rows.chunks(TASK_ROWS).zip(copies.chunks_mut(TASK_ROWS)), |(rows, copies)| {
        let mut joined = Vec::with_capacity(joined_width);
        for (&row, copy) in rows.iter().zip(copies) {
            joined.clear();
            for matrix in matrices {
                let mut matrix_rows = matrix.as_slice::<f32>()?.chunks(matrix.width().max(1));
                if let Some(values) = matrix_rows.nth(row) {
                    joined.extend_from_slice(values);
                }
            }
            // This fails if some matrix has no such row.
            expect("value count", joined_width, joined.len())?;
            *copy = Some(Arc::from(joined.as_slice()));
        }
        Ok(())
    })?;
    Ok(copies.into_iter().flatten().collect())
}
