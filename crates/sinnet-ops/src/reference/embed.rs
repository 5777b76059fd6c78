use super::Float;
use super::elementwise::accumulate;
use crate::backend::{HashedTable, HostBuffer};
use crate::{Error, Result};

pub(super) fn widen_ids(ids: &HostBuffer, wide: &mut [u64]) -> Result<()> {
    fn widen<T: Copy + Into<i64>>(ids: &[T], wide: &mut [u64]) {
        wide.iter_mut().zip(ids).for_each(|(wide, &id)| *wide = id.into() as u64);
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

/// MurmurHash3 x64_128 of the id's eight little-endian bytes, as four little-endian words.
#[inline(always)]
fn murmur3(id: u64, seed: u32) -> [u32; 4] {
    const LENGTH: u64 = 8;
    let finalize = |mut bits: u64| {
        bits = (bits ^ (bits >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
        bits = (bits ^ (bits >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        bits ^ (bits >> 33)
    };
    let block =
        id.wrapping_mul(0x87c3_7b91_1142_53d5).rotate_left(31).wrapping_mul(0x4cf5_ad43_2745_937f);
    let start = u64::from(seed) ^ LENGTH;
    let low = (start ^ block).wrapping_add(start);
    let (low, high) = (finalize(low), finalize(start.wrapping_add(low)));
    let low = low.wrapping_add(high);
    let high = high.wrapping_add(low);
    [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32]
}

/// Where the four rows of `id` start in the table.
#[inline(always)]
fn row_starts(table: HashedTable, id: u64) -> [usize; 4] {
    murmur3(id, table.seed).map(|key| (key % table.rows as u32) as usize * table.width)
}

#[inline(always)]
pub(crate) fn hash_embed<F: Float>(size: HashedTable, table: &[F], ids: &[u64], y: &mut [F]) {
    for (y, &id) in y.chunks_exact_mut(size.width).zip(ids) {
        let [a, b, c, d] = row_starts(size, id).map(|start| &table[start..][..size.width]);
        for ((((y, &a), &b), &c), &d) in y.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *y = a + b + c + d;
        }
    }
}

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

#[test]
fn digest_is_the_standard_one() {
    assert_eq!(murmur3(1, 8), [1161550108, 2247783286, 1742325162, 1224191281]);
}
