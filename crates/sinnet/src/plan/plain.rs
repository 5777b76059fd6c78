//! Running a lowered step through `Ops`, as its layer would.

use std::cmp::Reverse;

use super::values::size_vector;
use crate::index::select;
use crate::layers::{
    distinct_keys, id_column, matrix_lengths, reversed_rows, sizes, weight_positions,
};
use crate::lower::{Op, Step};
use crate::{Error, Ops, Padded, Ragged, Result, Tensor};

/// The output of `step`, for the tensors that [`Op`] lists as its inputs.
pub(super) fn run(step: &Step, inputs: &[&Tensor]) -> Result<Tensor> {
    let ops = Ops::cpu();
    let x = inputs[0];
    Ok(match &step.op {
        Op::Activate(function) => ops.activate(*function, x)?,
        Op::LayerNorm { gain, bias, epsilon } => {
            ops.layer_norm_with_epsilon(x, gain, bias, *epsilon)?
        }
        Op::Softmax { temperature } => ops.softmax(x, *temperature)?,
        Op::AddBias(bias) => ops.add(x, bias)?,
        Op::Add => ops.add(x, second_operand(inputs)?)?,
        Op::Subtract => ops.subtract(x, second_operand(inputs)?)?,
        Op::Multiply => ops.multiply(x, second_operand(inputs)?)?,
        Op::ScaleRows => ops.scale_rows(x, inputs[1])?,
        Op::Concat => ops.concat_columns(inputs)?,
        Op::Select(index) => select(&ops, x, index)?,
        Op::ReshapeRows => {
            let sizes = step.output.dims.iter().map(|size| size.unwrap_or(x.rows()));
            x.reshape(sizes.collect::<Vec<_>>())?
        }
        Op::JoinLeading => x.reshape([leading_axes(x).iter().product(), x.width()])?,
        Op::RestoreLeading => x.reshape([leading_axes(inputs[1]), &[x.width()]].concat())?,
        Op::Embed(table) => {
            let rows = ops.gather_add(table, &x.reshape([x.len()])?)?;
            rows.reshape([x.shape(), &[table.width()]].concat())?
        }
        Op::EmbedBag(table) => ops.embed_bag(table, x, inputs[1], &sizes(inputs[2])?)?,
        Op::HashEmbed { table, seed } => ops.hash_embed(table, x, *seed)?,
        Op::Remap { entries, default } => {
            let value_of = |key| match entries.binary_search_by_key(&key, |&(key, _)| key) {
                Ok(position) => entries[position].1,
                Err(_) => *default,
            };
            id_column(x.to_integers()?.into_iter().map(value_of).collect(), step.output.dtype)?
        }
        Op::SparseWeights { weights, indexing } => {
            let column = weights.reshape([weights.len(), 1])?;
            let found = ops.gather_add(&column, &weight_positions(*indexing, x)?)?;
            found.reshape([x.len(), indexing.classes])?
        }
        Op::FirstRows => size_vector(&distinct_keys(x)?.first_occurrence)?,
        Op::RowGroups => size_vector(&distinct_keys(x)?.group_of_row)?,
        Op::TakeRows => ops.take_rows(x, &sizes(inputs[1])?)?,
        Op::Window { radius } => ops.seq2col(&ragged(inputs)?, *radius)?.data().clone(),
        Op::Reduce(reduction) => ops.reduce(*reduction, &ragged(inputs)?)?.0,
        Op::SoftmaxSequences => ops.softmax_sequences(&ragged(inputs)?)?.data().clone(),
        Op::Attention(settings) => ops.attention(&ragged(inputs)?, settings)?.data().clone(),
        Op::Flatten { pad } => ops.flatten(&ragged(inputs)?, *pad)?,
        Op::Unflatten { pad } => ops.unflatten(x, &sizes(inputs[1])?, *pad)?.data().clone(),
        Op::AsLengths => size_vector(&sizes(x)?)?,
        Op::Columns => size_vector(&longest_first_columns(&sizes(x)?))?,
        Op::ReversedRows => size_vector(&reversed_rows(&sizes(x)?))?,
        Op::FullLengths => size_vector(&vec![x.rows(); x.shape()[1]])?,
        Op::FullColumns => size_vector(&Vec::from_iter(0..x.shape()[1]))?,
        Op::MatrixLengths => size_vector(&matrix_lengths(x))?,
        Op::Pad => {
            let batch = ragged(inputs)?;
            let steps = batch.lengths().iter().copied().max().unwrap_or(0);
            let order = inverse(&sizes(inputs[2])?);
            ops.to_padded_as(&batch, &order, steps)?.data().clone()
        }
        Op::Unpad => ops.to_ragged(&padded(x, inputs[1], inputs[2])?)?.data().clone(),
        Op::Input | Op::Matmul { .. } | Op::Lstm { .. } | Op::Dropout | Op::Foreign(..) => {
            return Err(Error::invalid("this step has no plain form"));
        }
    })
}

/// `Ops` would repeat a smaller operand, which the layers do not allow.
fn second_operand<'a>(inputs: &[&'a Tensor]) -> Result<&'a Tensor> {
    if inputs[0].shape() != inputs[1].shape() {
        return Err(Error::invalid("the shapes differ"));
    }
    Ok(inputs[1])
}

/// The inputs `x, lengths`. Without `lengths`, all rows are one sequence.
fn ragged(inputs: &[&Tensor]) -> Result<Ragged> {
    let lengths = match inputs.get(1) {
        Some(lengths) => sizes(lengths)?,
        None => vec![inputs[0].rows()],
    };
    Ok(Ragged::new(inputs[0].clone(), lengths)?)
}

/// The sizes of all axes but the last.
pub(super) fn leading_axes(x: &Tensor) -> &[usize] {
    x.shape().split_last().map_or(&[], |(_, leading)| leading)
}

/// See [`Op::Columns`].
fn longest_first_columns(lengths: &[usize]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..lengths.len());
    order.sort_unstable_by_key(|&sequence| Reverse((lengths[sequence], sequence)));
    inverse(&order)
}

/// Turns each sequence's column into each column's sequence, or the other way round.
fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    for (from, &to) in permutation.iter().enumerate() {
        inverse[to] = from;
    }
    inverse
}

/// The batch that a [`Traced::Padded`](crate::lower::Traced::Padded) stands for.
pub(super) fn padded(data: &Tensor, lengths: &Tensor, columns: &Tensor) -> Result<Padded> {
    let lengths = sizes(lengths)?;
    let order = inverse(&sizes(columns)?);
    let lengths_in_order: Vec<usize> = order.iter().map(|&sequence| lengths[sequence]).collect();
    Ok(Padded::new(data.clone(), lengths_in_order, order)?)
}
