//! Finding the multiplications that can be done on embedding tables, once, in place of on each row.
//!
//! Such a multiplication reads a concatenation of hashed embeddings, each of one column of the same
//! ids. Afterwards it reads the ids themselves.

use sinnet_ops::fused::Embedding;

use super::{OptimizedGraph, Work};

use crate::index::{Index, position};
use crate::lower::{Id, Op, Step};

/// With narrower tables, multiplying a row is faster than reading its products from memory.
const MIN_TABLE_WIDTH: usize = 64;
/// The most memory that the products of one multiplication may take.
const MAX_FOLDED_BYTES: usize = 64 << 20;

impl OptimizedGraph {
    /// Gives its [`embeddings`](super::FusedMatmul::embeddings) to each multiplication that gains by it.
    pub(crate) fn fold_tables(&mut self) {
        for (id, use_count) in self.use_counts().into_iter().enumerate() {
            let Work::Matmul(matmul) = &self.steps[id] else { continue };
            if use_count == 0 || matmul.window.is_some() {
                continue;
            }
            let Some((ids, embeddings)) = self.embeddings_in(matmul.input) else { continue };
            if is_worth_folding(&embeddings, matmul.bias.len())
                && let Work::Matmul(matmul) = &mut self.steps[id]
            {
                matmul.input = ids;
                matmul.embeddings = Some(embeddings);
            }
        }
    }

    /// The matrix of ids and the embeddings of it that make up the step `id`, if that is all it has.
    fn embeddings_in(&self, id: Id) -> Option<(Id, Vec<Embedding>)> {
        let parts = match &self.steps[id] {
            Work::Plain(Step { op: Op::Concat, inputs, .. }) => inputs.clone(),
            _ => vec![id],
        };
        let (ids, _) = self.embedding_at(*parts.first()?)?;
        let mut embeddings = Vec::new();
        for part in parts {
            let (own_ids, embedding) = self.embedding_at(part)?;
            if own_ids != ids {
                return None;
            }
            embeddings.push(embedding);
        }
        Some((ids, embeddings))
    }

    /// The matrix of ids and the embedding, if the step `id` is a hashed embedding of one column.
    fn embedding_at(&self, id: Id) -> Option<(Id, Embedding)> {
        let Work::Plain(Step { op: Op::HashEmbed { table, seed }, inputs, .. }) = &self.steps[id]
        else {
            return None;
        };
        let Work::Plain(Step { op: Op::Select(index), inputs, .. }) = &self.steps[inputs[0]] else {
            return None;
        };
        let ids = inputs[0];
        if let [row_index, Index::At(column)] = &index[..]
            && row_index.is_whole_axis()
            && let [_, Some(id_width)] = self.types[ids].dims[..]
        {
            let id_column = position(*column, id_width)?;
            return Some((ids, Embedding { table: table.clone(), seed: *seed, id_column }));
        }
        None
    }
}

/// Each row of the tables would get `candidate_count` products.
fn is_worth_folding(embeddings: &[Embedding], candidate_count: usize) -> bool {
    let rows: usize = embeddings.iter().map(|embedding| embedding.table.rows()).sum();
    let bytes = rows.saturating_mul(candidate_count).saturating_mul(size_of::<f32>());
    let are_wide = embeddings.iter().all(|embedding| embedding.table.width() >= MIN_TABLE_WIDTH);
    are_wide && bytes <= MAX_FOLDED_BYTES
}
