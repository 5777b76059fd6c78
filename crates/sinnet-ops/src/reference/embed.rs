//! Hashed embeddings. The hash of an id picks four rows of a table, and its vector is their sum.

use super::Float;
use super::elementwise::accumulate;
use crate::backend::{HashedTable, HostBuffer};
use crate::hash::murmur3_128;
use crate::{Error, Result};

/// Converts ids of any other integer type to `u64`. Negative ones wrap.
pub(super) fn widen_ids(ids: &HostBuffer, wide: &mut [u64]) -> Result<()> {
    fn widen<T: Copy + Into<i64>>(ids: &[T], wide: &mut [u64]) {
        for (wide, &id) in wide.iter_mut().zip(ids) {
            *wide = id.into() as u64;
        }
    }
    match ids {
        HostBuffer::I32(ids) => widen(ids, wide),
        HostBuffer::I64(ids) => widen(ids, wide),
        HostBuffer::U8(ids) => widen(ids, wide),
        HostBuffer::U32(ids) => widen(ids, wide),
        other => return Err(Error::DType { expected: "integer", actual: other.dtype() }),
    }
    Ok(())
}

/// The four rows of `id`.
#[inline(always)]
pub(crate) fn hashed_rows(table: HashedTable, id: u64) -> [u32; 4] {
    murmur3_128(id, table.seed).map(|key| key % table.rows as u32)
}

/// Where the four rows of `id` start in the table.
#[inline(always)]
fn row_starts(table: HashedTable, id: u64) -> [usize; 4] {
    hashed_rows(table, id).map(|row| row as usize * table.width)
}

/// Writes the vector of each id to a row of `y`.
#[inline(always)]
pub(crate) fn hash_embed<F: Float>(size: HashedTable, table: &[F], ids: &[u64], y: &mut [F]) {
    for (y, &id) in y.chunks_exact_mut(size.width).zip(ids) {
        let [a, b, c, d] = row_starts(size, id).map(|start| &table[start..][..size.width]);
        for ((((y, &a), &b), &c), &d) in y.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *y = a + b + c + d;
        }
    }
}

/// Adds each row of `dy` to the four rows of `d_table` that its id picks.
#[inline(always)]
pub(crate) fn hash_embed_backward<F: Float>(
    size: HashedTable,
    dy: &[F],
    ids: &[u64],
    d_table: &mut [F],
) {
    for (dy, &id) in dy.chunks_exact(size.width).zip(ids) {
        for start in row_starts(size, id) {
            accumulate(dy, &mut d_table[start..][..size.width]);
        }
    }
}
