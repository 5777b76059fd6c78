//! Attention, on a batch that is padded for this one step.
//!
//! ONNX has no product of ragged matrices. So the file computes the scores as one tensor
//! `(sequences, heads, steps, steps)`, where `steps` is the longest length.

use sinnet::ops::Attention;
use sinnet::{Result, Tensor};
use sinnet_onnx::DataType;

use super::builder::Wire;
use super::sequences::{Placement, Sequences};

/// The score of a key that is padding. It is finite, so that an empty sequence makes no NaN.
const PADDING_SCORE: f32 = f32::MIN;

/// `qkv` of the shape `(rows, 3 * width)` to `(rows, width)`.
pub(super) fn attention<'a>(
    qkv: Wire<'a>,
    sequences: Sequences<'a>,
    settings: &Attention,
    width: usize,
) -> Result<Wire<'a>> {
    let builder = qkv.builder();
    let heads = settings.heads as i64;
    let width = width as i64;
    let head_width = width / heads;
    let count = sequences.sequence_count;
    // A softmax needs a key, even if all sequences are empty.
    let steps = sequences.max_length(1);

    let destinations = sequences.sequence_of_row * steps + sequences.position_of_row;
    let placement = Placement { destinations, total_rows: count * steps };
    let padded = placement.place(qkv, DataType::F32);
    // Each is `(sequences, steps, heads, head width)`.
    let [queries, keys, values] = [0, 1, 2].map(|part| {
        let columns = padded.slice(1, part * width, (part + 1) * width, 1);
        columns.reshape(&[count, steps, builder.ints(&[heads, head_width])])
    });

    let queries = queries.transpose(vec![0, 2, 1, 3]) / (head_width as f32).sqrt();
    let mut scores = queries.binary("MatMul", keys.transpose(vec![0, 2, 3, 1]));
    let positions = builder.range(steps);
    if let Some(bias) = &settings.bias {
        scores = scores + bias_of_each_pair(bias, positions)?;
    }
    let is_key = positions.less(sequences.lengths.unsqueeze(&[1, 2, 3]));
    let weights = (scores + is_key.choose(0.0f32, PADDING_SCORE)).unary("Softmax");

    let mixed = weights.binary("MatMul", values.transpose(vec![0, 2, 1, 3]));
    let padded_rows =
        mixed.transpose(vec![0, 2, 1, 3]).reshape(&[placement.total_rows, builder.ints(&[width])]);
    Ok(padded_rows.take(destinations))
}

/// `(heads, queries, keys)`, from a `bias` that has a row for each distance.
fn bias_of_each_pair<'a>(bias: &Tensor, positions: Wire<'a>) -> Result<Wire<'a>> {
    let radius = bias.rows() as i64 / 2;
    let distances = positions - positions.unsqueeze(&[1]);
    let rows = (distances + radius).binary("Max", 0i64).binary("Min", 2 * radius);
    Ok(positions.builder().weights(bias)?.take(rows).transpose(vec![2, 0, 1]))
}
