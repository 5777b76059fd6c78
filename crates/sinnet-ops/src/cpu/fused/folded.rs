//! A layer whose weights have been multiplied into the embedding tables that it reads.
//!
//! The layer's input is a concatenation of embeddings, and each embedding is a sum of table rows. A
//! product is linear, so the candidates are a sum of those rows' products, which can be made in
//! advance. A *folded* table has them: a row of candidates for each row of the table.

use rten_simd::{Isa, SimdOp};

use super::pieces::{prefetch, write_largest_of_sum};
use super::rows::{Output, Tile};
use crate::backend::{DenseSize, HashedTable};
use crate::cpu::gemm::{Column, Packed};
use crate::cpu::recycle::Scratch;
use crate::error::expect;
use crate::reference::embed::hashed_rows;
use crate::{Error, Result, Tensor};

/// The table rows that each id is hashed to.
const ROWS_PER_ID: usize = 4;

/// [`Ops::hash_embed`](crate::Ops::hash_embed) for one column of a matrix of ids.
#[derive(Clone)]
pub struct Embedding {
    /// `(nV, width)`.
    pub table: Tensor,
    /// The seed of the hash.
    pub seed: u32,
    /// The column that has the ids.
    pub id_column: usize,
}

pub(super) struct FoldedTables {
    tables: Vec<FoldedTable>,
}

struct FoldedTable {
    /// `(size.rows, size.width)`, where the width is the number of candidates.
    products: Scratch,
    size: HashedTable,
    id_column: usize,
}

impl FoldedTables {
    /// `weights_of(column)` is the `size.n_in` weights of one candidate.
    pub(super) fn new<'a>(
        size: DenseSize,
        weights_of: impl Fn(usize) -> &'a [f32] + Sync,
        embeddings: &[Embedding],
    ) -> Result<Self> {
        let joined_width = embeddings.iter().map(|embedding| embedding.table.width()).sum();
        expect("width of the embeddings", size.n_in, joined_width)?;
        let columns = size.n_out * size.pieces;
        let mut tables = Vec::new();
        let mut first_input = 0;
        for &Embedding { ref table, seed, id_column } in embeddings {
            let &[rows @ (1..), width @ (1..)] = table.shape() else {
                let shape = table.shape();
                return Err(Error::Invalid(format!(
                    "cannot embed with a table of shape {shape:?}"
                )));
            };
            let weights = Packed::from_columns(width, columns, |column| Column {
                values: &weights_of(column)[first_input..][..width],
                bias: 0.0,
            })?;
            let mut products = Scratch::new(rows * columns)?;
            weights.multiply(table.as_slice()?, &mut products)?;
            let size = HashedTable { rows, width: columns, seed };
            tables.push(FoldedTable { products, size, id_column });
            first_input += width;
        }
        Ok(Self { tables })
    }

    /// Checks that rows of `id_width` ids have a column for each table.
    pub(super) fn check_columns(&self, id_width: usize) -> Result<()> {
        for &FoldedTable { id_column, .. } in &self.tables {
            if id_column >= id_width {
                return Err(Error::Index(format!("cannot take column {id_column} of {id_width}")));
            }
        }
        Ok(())
    }
}

/// Writes the rows of `tiles`. Their candidates are the bias, plus the folded rows that their ids pick.
pub(super) struct SumFoldedRows<'a, 'y> {
    pub(super) size: DenseSize,
    pub(super) bias: &'a [f32],
    pub(super) folded: &'a FoldedTables,
    /// `(rows, id_width)`.
    pub(super) ids: &'a [u64],
    pub(super) id_width: usize,
    pub(super) tiles: &'a [Tile],
    pub(super) output: &'a mut Output<'y>,
}

impl SimdOp for SumFoldedRows<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { size, bias, folded, ids, id_width, tiles, output } = self;
        let mut terms = Vec::with_capacity(folded.tables.len() * ROWS_PER_ID);
        for tile in tiles {
            for row in tile.rows.clone() {
                terms.clear();
                for table in &folded.tables {
                    let id = ids[row * id_width + table.id_column];
                    for table_row in hashed_rows(table.size, id) {
                        terms
                            .push(&table.products[table_row as usize * bias.len()..][..bias.len()]);
                    }
                }
                // The sum reads all terms in step, which is too many streams for the CPU to foresee.
                for term in &terms {
                    prefetch(isa, term);
                }
                write_largest_of_sum(isa, size, bias, &terms, output.rows(row..row + 1));
            }
        }
    }
}
