//! Running a lowered step through `Ops`, as its layer would.

use super::program::length_vector;
use crate::layers::convert::sizes;
use crate::layers::{getitem, group_rows, ids, sparse_linear};
use crate::layers::{matrix_lengths, reversed_rows};
use crate::lower::{Op, Step};
use crate::{Error, Ops, Padded, Ragged, Result, Tensor};

pub(super) fn run(step: &Step, inputs: &[&Tensor]) -> Result<Tensor> {
    let (ops, x) = (Ops::cpu(), inputs[0]);
    let ragged = || -> Result<Ragged> {
        let lengths = inputs.get(1).map_or(Ok(vec![x.rows()]), |lengths| sizes(lengths))?;
        Ok(Ragged::new(x.clone(), lengths)?)
    };
    let twin = || match inputs[1].shape() == x.shape() {
        true => Ok(inputs[1]),
        false => Err(Error::invalid("the shapes differ")),
    };
    Ok(match &step.op {
        Op::Activate(function) => ops.activate(*function, x)?,
        Op::LayerNorm { gain, bias } => ops.layer_norm(x, gain, bias)?,
        Op::Softmax { temperature } => ops.softmax(x, *temperature)?,
        Op::AddBias(bias) => ops.add(x, bias)?,
        Op::Add => ops.add(x, twin()?)?,
        Op::Subtract => ops.subtract(x, twin()?)?,
        Op::Multiply => ops.multiply(x, twin()?)?,
        Op::ScaleRows => ops.scale_rows(x, inputs[1])?,
        Op::Concat => ops.concat_columns(inputs)?,
        Op::Select(index) => getitem::select(&ops, x, index)?,
        Op::ReshapeRows => x.reshape(
            step.output.dims.iter().map(|size| size.unwrap_or(x.rows())).collect::<Vec<_>>(),
        )?,
        Op::JoinLeading => x.reshape([leading(x).iter().product(), x.width()])?,
        Op::RestoreLeading => x.reshape([leading(inputs[1]), &[x.width()]].concat())?,
        Op::Embed(table) => ops
            .gather_add(table, &x.reshape([x.len()])?)?
            .reshape([x.shape(), &[table.width()]].concat())?,
        Op::HashEmbed { table, seed } => ops.hash_embed(table, x, *seed)?,
        Op::Remap { entries, default } => {
            let find = |key| {
                entries
                    .binary_search_by_key(&key, |entry| entry.0)
                    .map_or(*default, |at| entries[at].1)
            };
            ids::id_column(x.to_integers()?.into_iter().map(find).collect(), step.output.dtype)?
        }
        Op::SparseWeights { weights, indexing } => {
            let positions = sparse_linear::positions(*indexing, x)?;
            ops.gather_add(&weights.reshape([weights.len(), 1])?, &positions)?
                .reshape([x.len(), indexing.classes])?
        }
        Op::FirstRows => length_vector(&group_rows(x)?.0)?,
        Op::RowGroups => length_vector(&group_rows(x)?.1)?,
        Op::TakeRows => ops.take_rows(x, &sizes(inputs[1])?)?,
        Op::Window { radius } => ops.seq2col(&ragged()?, *radius)?.data().clone(),
        Op::Reduce(reduction) => ops.reduce(*reduction, &ragged()?)?.0,
        Op::SoftmaxSequences => ops.softmax_sequences(&ragged()?)?.data().clone(),
        Op::Flatten { pad } => ops.flatten(&ragged()?, *pad)?,
        Op::Unflatten { pad } => ops.unflatten(x, &sizes(inputs[1])?, *pad)?.data().clone(),
        Op::AsLengths => length_vector(&sizes(x)?)?,
        Op::Columns => {
            let (lengths, mut order) = (sizes(x)?, Vec::from_iter(0..x.len()));
            order.sort_unstable_by_key(|&index| std::cmp::Reverse((lengths[index], index)));
            length_vector(&inverse(&order))?
        }
        Op::ReversedRows => length_vector(&reversed_rows(&sizes(x)?))?,
        Op::FullLengths => length_vector(&vec![x.rows(); x.shape()[1]])?,
        Op::FullColumns => length_vector(&Vec::from_iter(0..x.shape()[1]))?,
        Op::MatrixLengths => length_vector(&matrix_lengths(x))?,
        Op::Pad => {
            let ragged = ragged()?;
            let steps = ragged.lengths().iter().copied().max().unwrap_or(0);
            ops.to_padded_as(&ragged, &inverse(&sizes(inputs[2])?), steps)?.data().clone()
        }
        Op::Unpad => ops.to_ragged(&padded(x, inputs[1], inputs[2])?)?.data().clone(),
        Op::Input | Op::Matmul { .. } | Op::Lstm { .. } | Op::Foreign(..) => {
            return Err(Error::invalid("this step has no plain form"));
        }
    })
}

pub(super) fn leading(x: &Tensor) -> &[usize] {
    x.shape().split_last().map_or(&[], |(_, leading)| leading)
}

fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().enumerate().for_each(|(from, &to)| inverse[to] = from);
    inverse
}

pub(super) fn padded(data: &Tensor, lengths: &Tensor, columns: &Tensor) -> Result<Padded> {
    let (lengths, indices) = (sizes(lengths)?, inverse(&sizes(columns)?));
    Ok(Padded::new(
        data.clone(),
        indices.iter().map(|&index| lengths[index]).collect::<Vec<_>>(),
        indices,
    )?)
}
