//! The launches of `embed.cu`.

use sinnet_ops::backend::HashedTable;
use sinnet_ops::{DType, Result};

use super::arguments::Arguments;
use super::launcher::{Grid, Launcher};
use crate::kernels::WARP;
use crate::memory::Memory;

/// The hash of an id picks this many rows of the table.
const KEYS_PER_ID: usize = 4;
/// `scatter_rows` divides a table's rows among owners. Each owner reads all keys, so another one pays
/// off only if there are enough ids for it to add.
const IDS_PER_OWNER: usize = 4;
const MAX_OWNERS: usize = 512;

impl Launcher {
    pub(super) fn widen_ids(&self, ids: &Memory, wide: &Memory) -> Result<()> {
        // Only `i32` has a sign to extend: `i64` is as wide as the result.
        let is_signed = ids.dtype == DType::I32;
        let arguments: Arguments = &[&ids.len, &ids.dtype.size(), &is_signed, ids, wide];
        self.launch("widen_ids", ids.dtype, Grid::thread_for_each(ids.len), arguments)
    }

    pub(super) fn hash_embed(
        &self,
        size: HashedTable,
        [table, ids]: [&Memory; 2],
        y: &Memory,
    ) -> Result<()> {
        let arguments: Arguments = &[&ids.len, &size.width, &size.rows, &size.seed, table, ids, y];
        self.launch("hash_embed", y.dtype, Grid::warp_for_each(ids.len), arguments)
    }

    pub(super) fn hash_embed_backward(
        &self,
        size: HashedTable,
        [dy, ids]: [&Memory; 2],
        d_table: &Memory,
    ) -> Result<()> {
        let keys = self.scratch(DType::U32, KEYS_PER_ID * ids.len)?;
        let arguments: Arguments = &[&ids.len, &size.rows, &size.seed, ids, &keys];
        self.launch("hash_keys", dy.dtype, Grid::thread_for_each(ids.len), arguments)?;

        let owners = (ids.len / IDS_PER_OWNER).min(size.rows).next_power_of_two().min(MAX_OWNERS);
        let grid = Grid::warp_for_each(owners * size.width.div_ceil(WARP));
        let arguments: Arguments = &[&keys.len, &size.width, &owners, &keys, dy, d_table];
        self.launch("scatter_rows", dy.dtype, grid, arguments)
    }
}
