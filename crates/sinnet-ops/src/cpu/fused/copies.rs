//! Rows that outlive their matrices.

use std::sync::Arc;

use crate::cpu::threads::for_each;
use crate::error::expect;
use crate::{Result, Tensor};

/// Rows in one task. They go to fresh memory, which is slow enough to be worth sharing out.
const TASK_ROWS: usize = 8;

/// For each of `rows`, that row of every matrix, one after another.
pub fn join_rows(matrices: &[Tensor], rows: &[usize]) -> Result<Vec<Arc<[f32]>>> {
    let mut copies = vec![None; rows.len()];
    for_each(rows.chunks(TASK_ROWS).zip(copies.chunks_mut(TASK_ROWS)), |(rows, copies)| {
        let mut joined = Vec::new();
        for (&row, copy) in rows.iter().zip(copies) {
            joined.clear();
            for matrix in matrices {
                let values = matrix.as_slice::<f32>()?.chunks(matrix.width().max(1)).nth(row);
                joined.extend_from_slice(values.unwrap_or_default());
            }
            expect("value count", matrices.iter().map(Tensor::width).sum(), joined.len())?;
            *copy = Some(Arc::from(&joined[..]));
        }
        Ok(())
    })?;
    Ok(copies.into_iter().flatten().collect())
}
