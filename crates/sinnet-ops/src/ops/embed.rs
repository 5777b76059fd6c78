//! Embedding tables: looking up rows, and adding gradients to them.

use super::{Ops, axes, float_type};
use crate::backend::{HashedTable, Kernel, RowPairs};
use crate::error::{expect, wrong_shape};
use crate::reference::embed::hashed_rows;
use crate::table::{Bags, Layout, Picks};
use crate::{DType, Error, Ragged, Reduction, Result, Tensor};

impl Ops {
    /// For each integer id, the sum of the four rows of `table` that its MurmurHash3 digest names:
    /// `(nV, nO)` and `(n)` or `(n, 1)` to `(n, nO)`.
    pub fn hash_embed(&self, table: &Tensor, ids: &Tensor, seed: u32) -> Result<Tensor> {
        let size = hashed_table(axes(table)?, seed)?;
        let ids = self.widen_ids(ids)?;
        let shape = [ids.len(), size.width];
        self.compute(Kernel::HashEmbed(size), &[table, &ids], shape, float_type(&[table])?)
    }

    /// Adds the gradient of [`hash_embed`](Self::hash_embed) to `d_table`.
    pub fn backprop_hash_embed(
        &self,
        d_table: &mut Tensor,
        dy: &Tensor,
        ids: &Tensor,
        seed: u32,
    ) -> Result<()> {
        let size = hashed_table(axes(d_table)?, seed)?;
        let ids = self.widen_ids(ids)?;
        expect("gradient shape", &[ids.len(), size.width][..], dy.shape())?;
        float_type(&[d_table, dy])?;
        if ids.is_empty() {
            return Ok(());
        }
        self.run(Kernel::HashEmbedBackward(size), &[dy, &ids], &mut [d_table])
    }

    /// For each row of `indices`, the sum of the rows of `table` that it names: `(nV, nO)` and `(n)`
    /// or `(n, k)` to `(n, nO)`. A negative index counts from the end.
    ///
    /// The indices are checked in main memory, and may be on any device.
    pub fn gather_add(&self, table: &Tensor, indices: &Tensor) -> Result<Tensor> {
        let [rows, width] = axes(table)?;
        let mut y = self.zeros([indices.rows(), width], table.dtype())?;
        let pairs = index_pairs(indices, rows)?;
        self.add_rows(table, &mut y, &pairs)?;
        Ok(y)
    }

    /// Adds each row of `values` to the rows of `table` that the same row of `indices` names. This
    /// is the gradient of [`gather_add`](Self::gather_add).
    pub fn scatter_add(&self, table: &mut Tensor, indices: &Tensor, values: &Tensor) -> Result<()> {
        let [rows, width] = axes(table)?;
        expect("values of shape", &[indices.rows(), width][..], values.shape())?;
        let mut pairs = index_pairs(indices, rows)?;
        // Here the table is the target, so its row must come first.
        for (first, second) in &mut pairs {
            std::mem::swap(first, second);
        }
        self.add_rows(values, table, &pairs)
    }

    /// For each bag of `lengths` ids, the sum of the rows of `table` that they name, each times its
    /// value: `(nV, nO)`, `(n)` and `(n)` to `(bags, nO)`. A negative id counts from the end.
    ///
    /// The ids are checked in main memory, and may be on any device.
    pub fn embed_bag(
        &self,
        table: &Tensor,
        ids: &Tensor,
        values: &Tensor,
        lengths: &[usize],
    ) -> Result<Tensor> {
        let [rows, width] = axes(table)?;
        let [id_count] = axes(ids)?;
        expect("values of shape", &[id_count][..], values.shape())?;
        if self.is_tuned_cpu() && float_type(&[table, values])? == DType::F32 {
            let layout = Layout { rows, width, is_by_column: false };
            return self.bags(layout, ids, values, lengths)?.sum_dense_rows(table);
        }
        let terms = self.scale_rows(&self.gather_add(table, ids)?, values)?;
        let (sums, _) = self.reduce(Reduction::Sum, &Ragged::new(terms, lengths)?)?;
        Ok(sums)
    }

    /// Adds the table's gradient in [`embed_bag`](Self::embed_bag) to `d_table`.
    pub fn backprop_embed_bag(
        &self,
        d_table: &mut Tensor,
        dy: &Tensor,
        ids: &Tensor,
        values: &Tensor,
        lengths: &[usize],
    ) -> Result<()> {
        expect("gradient shape", &[lengths.len(), d_table.width()][..], dy.shape())?;
        let d_rows = self.scale_rows(&self.repeat_rows(dy, lengths)?, values)?;
        self.scatter_add(d_table, ids, &d_rows)
    }

    /// The arguments of [`embed_bag`](Self::embed_bag), for a table that has only some rows at hand.
    #[doc(hidden)]
    pub fn bags(
        &self,
        layout: Layout,
        ids: &Tensor,
        values: &Tensor,
        lengths: &[usize],
    ) -> Result<Bags> {
        let [id_count] = axes(ids)?;
        let rows = if ids.dtype() == DType::U32 {
            ids.to_host()?
        } else {
            let pairs = index_pairs(ids, layout.rows)?;
            Tensor::new([id_count], pairs.into_iter().map(|(_, table_row)| table_row).collect())?
        };
        Bags::new(rows, values.clone(), lengths)
    }

    /// The rows that [`hash_embed`](Self::hash_embed) sums for `ids`.
    #[doc(hidden)]
    pub fn hashed_picks(&self, layout: Layout, ids: &Tensor, seed: u32) -> Result<Picks> {
        let size = hashed_table([layout.rows, layout.width], seed)?;
        let ids = self.widen_ids(ids)?;
        Ok(Picks::new(ids.as_slice::<u64>()?.iter().map(|&id| hashed_rows(size, id)).collect()))
    }

    /// The rows that [`gather_add`](Self::gather_add) reads for a vector of `indices`.
    #[doc(hidden)]
    pub fn indexed_picks(&self, layout: Layout, indices: &Tensor) -> Result<Picks> {
        let [_] = axes(indices)?;
        let pairs = index_pairs(indices, layout.rows)?;
        Ok(Picks::new(pairs.into_iter().map(|(_, table_row)| [table_row]).collect()))
    }

    /// `target[i] += source[j]` for each pair `(i, j)`. The caller has checked that those rows exist.
    pub(super) fn add_rows(
        &self,
        source: &Tensor,
        target: &mut Tensor,
        pairs: &[(u32, u32)],
    ) -> Result<()> {
        float_type(&[target, source])?;
        if pairs.is_empty() {
            return Ok(());
        }
        let kernel = Kernel::AddRows(RowPairs { width: source.row_len(), pairs });
        self.run(kernel, &[source], &mut [target])
    }

    /// A vector or a column of integers of any type, as `u64`.
    fn widen_ids(&self, ids: &Tensor) -> Result<Tensor> {
        if !matches!(ids.shape(), [_] | [_, 1]) {
            return Err(wrong_shape("ids of shape", "[n] or [n, 1]", ids.shape()));
        }
        match ids.dtype() {
            DType::U64 => Ok(ids.clone()),
            DType::I32 | DType::I64 | DType::U8 | DType::U32 => {
                self.compute(Kernel::WidenIds, &[ids], ids.shape(), DType::U64)
            }
            actual => Err(Error::DType { expected: "integer", actual }),
        }
    }
}

fn hashed_table(shape: [usize; 2], seed: u32) -> Result<HashedTable> {
    match shape {
        [0, _] => Err(Error::Invalid("an embedding table needs at least one row".into())),
        [rows, width] => Ok(HashedTable { rows, width, seed }),
    }
}

/// For each index, the pair of its own row in `indices` and the row of the table that it names.
fn index_pairs(indices: &Tensor, table_rows: usize) -> Result<Vec<(u32, u32)>> {
    if !matches!(indices.shape(), [_] | [_, _]) {
        return Err(wrong_shape("indices of shape", "[n] or [n, k]", indices.shape()));
    }
    let limit = table_rows as i128;
    let values = indices.to_integers()?;
    let mut pairs = Vec::with_capacity(values.len());
    for (row, row_values) in (0..).zip(values.chunks(indices.row_len().max(1))) {
        for &index in row_values {
            if !(-limit..limit).contains(&index) {
                return Err(Error::Index(format!(
                    "index {index} in row {row} is outside a table of {table_rows} rows"
                )));
            }
            let table_row = if index < 0 { index + limit } else { index };
            pairs.push((row, table_row as u32));
        }
    }
    Ok(pairs)
}
