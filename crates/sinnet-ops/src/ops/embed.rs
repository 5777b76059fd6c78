use super::{Ops, axes, float_type};
use crate::backend::{HashedTable, Kernel, RowPairs};
use crate::error::expect;
use crate::{DType, Error, Result, Tensor};

impl Ops {
    /// For each integer id, the sum of the four rows of `table` that its MurmurHash3 digest names:
    /// `(nV, nO)` and `(n)` or `(n, 1)` to `(n, nO)`.
    pub fn hash_embed(&self, table: &Tensor, ids: &Tensor, seed: u32) -> Result<Tensor> {
        let (size, ids) = (hashed_table(table, seed)?, self.widen_ids(ids)?);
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
        let (size, ids) = (hashed_table(d_table, seed)?, self.widen_ids(ids)?);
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
        self.add_rows(table, &mut y, &index_pairs(indices, rows)?)?;
        Ok(y)
    }

    /// Adds each row of `values` to the rows of `table` that the same row of `indices` names. This
    /// is the gradient of [`gather_add`](Self::gather_add).
    pub fn scatter_add(&self, table: &mut Tensor, indices: &Tensor, values: &Tensor) -> Result<()> {
        let [rows, width] = axes(table)?;
        expect("values of shape", &[indices.rows(), width][..], values.shape())?;
        let mut pairs = index_pairs(indices, rows)?;
        pairs.iter_mut().for_each(|pair| *pair = (pair.1, pair.0));
        self.add_rows(values, table, &pairs)
    }

    /// Adds rows of `source` to rows of `target`, by pairs that the caller has made to fit both.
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
        self.run(
            Kernel::AddRows(RowPairs { width: source.row_len(), pairs }),
            &[source],
            &mut [target],
        )
    }

    fn widen_ids(&self, ids: &Tensor) -> Result<Tensor> {
        if !matches!(ids.shape(), [_] | [_, 1]) {
            let (expected, actual) = ("[n] or [n, 1]".into(), format!("{:?}", ids.shape()));
            return Err(Error::Shape { what: "ids of shape", expected, actual });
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

fn hashed_table(table: &Tensor, seed: u32) -> Result<HashedTable> {
    match axes(table)? {
        [0, _] => Err(Error::Invalid("an embedding table needs at least one row".into())),
        [rows, width] => Ok(HashedTable { rows, width, seed }),
    }
}

/// Each row of `indices` with each row of the table that it names.
fn index_pairs(indices: &Tensor, table_rows: usize) -> Result<Vec<(u32, u32)>> {
    if !matches!(indices.shape(), [_] | [_, _]) {
        let (expected, actual) = ("[n] or [n, k]".into(), format!("{:?}", indices.shape()));
        return Err(Error::Shape { what: "indices of shape", expected, actual });
    }
    let (limit, mut pairs) = (table_rows as i128, Vec::with_capacity(indices.len()));
    for (row, indices) in (0..).zip(indices.to_integers()?.chunks(indices.row_len().max(1))) {
        for &index in indices {
            if !(-limit..limit).contains(&index) {
                return Err(Error::Index(format!(
                    "index {index} in row {row} is outside a table of {table_rows} rows"
                )));
            }
            pairs.push((row, if index < 0 { index + limit } else { index } as u32));
        }
    }
    Ok(pairs)
}
