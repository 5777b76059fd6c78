use super::{Ops, axes, float_type};
use crate::backend::{HashedTable, Kernel};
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
