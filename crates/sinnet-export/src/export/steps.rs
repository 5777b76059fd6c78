//! Each step of a lowered graph as ONNX nodes.

use sinnet::lower::{Op, Step, Type};
use sinnet::ops::Reduction;
use sinnet::{Error, Ops, Result, Tensor};
use sinnet_onnx::DataType;

use super::activations::activate;
use super::attention::attention;
use super::builder::{Builder, Wire};
use super::ids;
use super::lstm::lstm;
use super::select::select;
use super::sequences::{Sequences, plain_window};
use crate::tensors::{to_onnx_tensor, to_onnx_type};

/// The ids of a bag that one product sums. A larger block saves scattering, and wastes more on padding.
const BAG_BLOCK_SIZE: i64 = 32;

/// Writes the nodes of `step`, and returns its output. `x_type` is the type of its first input.
pub(super) fn write_step<'a>(step: &Step, inputs: &[Wire<'a>], x_type: &Type) -> Result<Wire<'a>> {
    let x = inputs[0];
    let builder = x.builder();
    let data_type = to_onnx_type(x_type.dtype)?;
    let output_width = || fixed_sizes(builder, &[step.output.width()]);
    // For the steps whose first input is joined rows, and whose second is their lengths.
    let sequences = || Sequences::of_rows(x, inputs[1]);
    Ok(match &step.op {
        // Arithmetic.
        Op::Matmul { weights, bias } => matmul(x, weights, bias)?,
        Op::Activate(function) => activate(*function, x)?,
        Op::LayerNorm { gain, bias, epsilon } => layer_norm(x, gain, bias, *epsilon as f32)?,
        Op::Softmax { temperature } => (x / *temperature as f32).unary("Softmax"),
        Op::AddBias(bias) => x + builder.weights(bias)?,
        Op::Add => x + inputs[1],
        Op::Subtract => x - inputs[1],
        Op::Multiply => x * inputs[1],
        Op::ScaleRows => scale_rows(x, inputs[1]),

        // Layout.
        Op::Concat => builder.concat(inputs, -1),
        Op::Select(index) => select(x, index, x_type.dims.len()),
        Op::TakeRows => x.take(inputs[1]),
        Op::ReshapeRows => x.reshape(&[x.size(0), fixed_sizes(builder, &step.output.dims[1..])]),
        Op::JoinLeading => {
            let row_count = x.sizes(0, -1).reduce("ReduceProd", 0);
            x.reshape(&[row_count, output_width()])
        }
        Op::RestoreLeading => x.reshape(&[inputs[1].sizes(0, -1), output_width()]),

        // Ids.
        Op::Embed(table) => builder.weights(table)?.take(table_rows(x, data_type, table)),
        Op::EmbedBag(table) => {
            embed_bag(table, table_rows(x, data_type, table), inputs[1], inputs[2])?
        }
        Op::HashEmbed { table, seed } => {
            let weights = builder.weights(table)?;
            sum_lookups(weights, ids::hashed_rows(x, *seed, table.rows()))
        }
        Op::SparseWeights { weights, indexing } => {
            let weights = builder.weights(weights)?;
            sum_lookups(weights, ids::sparse_positions(x, *indexing))
        }
        Op::Remap { entries, default } => {
            let values = ids::remap(x, data_type, entries, *default);
            values.cast(to_onnx_type(step.output.dtype)?).unsqueeze(&[1])
        }
        Op::FirstRows => ids::distinct_keys(x, data_type).first_occurrence,
        Op::RowGroups => ids::distinct_keys(x, data_type).group_of_row,

        // Sequences.
        Op::Window { radius } if inputs.len() == 1 => plain_window(x, *radius as i64),
        Op::Window { radius } => sequences().window(x, *radius as i64),
        Op::Reduce(reduction) => sequences().reduce(x, *reduction),
        Op::SoftmaxSequences => sequences().softmax(x),
        Op::Attention(settings) => {
            attention(x, sequences(), settings, step.output.width().unwrap_or(0))?
        }
        Op::Flatten { pad } => sequences().flatten(x, data_type, *pad as i64),
        Op::Unflatten { pad } => Sequences::new(inputs[1]).unflatten(x, *pad as i64),
        Op::Pad => sequences().pad(x, data_type, inputs[2]),
        Op::Unpad => Sequences::new(inputs[1]).unpad(x, inputs[2]),
        Op::Lstm { weights, start } => {
            let layers = Ops::cpu().lstm_parts(x_type.width().unwrap_or(0), weights, start)?;
            lstm(x, sequences(), &layers)?
        }

        // Lengths, and what follows from them.
        Op::AsLengths => x.cast(DataType::I64),
        Op::Columns => Sequences::new(x).columns(),
        Op::ReversedRows => Sequences::new(x).reversed_rows(),
        Op::FullLengths => x.size(0).expand(x.size(1)),
        Op::FullColumns => builder.range(x.size(1)),
        Op::MatrixLengths => matrix_lengths(x),

        _ => return Err(Error::invalid("this operation has no ONNX form")),
    })
}

/// Sizes of a lowered type, which lowering has made sure are fixed, as a constant vector.
fn fixed_sizes<'a>(builder: &'a Builder, sizes: &[Option<usize>]) -> Wire<'a> {
    let sizes: Vec<i64> = sizes.iter().map(|size| size.unwrap_or(0) as i64).collect();
    builder.ints(&sizes)
}

/// The largest of `nP` affine pieces, with weights `(nO, nP, nI)` and a bias `(nO, nP)`.
///
/// One matmul computes all pieces, with its columns ordered piece by piece, and `Split` parts them.
fn matmul<'a>(x: Wire<'a>, weights: &Tensor, bias: &Tensor) -> Result<Wire<'a>> {
    let pieces = bias.width();
    let columns = bias.len();
    let matrix = transposed(weights, &[2, 1, 0])?.reshaped(vec![weights.width(), columns]);
    let bias_row = transposed(bias, &[1, 0])?.reshaped(vec![columns]);
    let y = x.binary("MatMul", matrix) + bias_row;
    if pieces == 1 {
        return Ok(y);
    }
    let builder = x.builder();
    let piece_widths = builder.ints(&vec![bias.rows() as i64; pieces]);
    let parts = builder.call("", "Split", &[y, piece_widths], &[("axis", (-1).into())], pieces);
    Ok(builder.node("Max", &parts, &[]))
}

fn scale_rows<'a>(x: Wire<'a>, factors: Wire<'a>) -> Wire<'a> {
    x * factors.reshape(&[x.size(0), x.builder().ints(&[1])])
}

fn transposed(tensor: &Tensor, order: &[usize]) -> Result<sinnet_onnx::Tensor> {
    sinnet_onnx::transpose(&to_onnx_tensor(tensor)?, order)
        .ok_or_else(|| Error::invalid("its weights have the wrong shape"))
}

fn layer_norm<'a>(x: Wire<'a>, gain: &Tensor, bias: &Tensor, epsilon: f32) -> Result<Wire<'a>> {
    let builder = x.builder();
    // Some runtimes take the variance as E[x²] - E[x]², which a large mean would drown.
    let centered = x - x.reduce("ReduceMean", -1);
    let inputs = [centered, builder.weights(gain)?, builder.weights(bias)?];
    Ok(builder.node("LayerNormalization", &inputs, &[("epsilon", epsilon.into())]))
}

/// Ids as the `int64` numbers of a table's rows.
fn table_rows<'a>(ids: Wire<'a>, id_type: DataType, table: &Tensor) -> Wire<'a> {
    let rows = ids.cast(DataType::I64);
    if id_type != DataType::U64 {
        return rows;
    }
    // The cast makes a huge id negative, which would count from the end. Such an id is moved just past
    // the table, so that the run fails as it does in Sinnet.
    rows.less(0i64).choose(table.rows() as i64, rows)
}

/// For each bag, the sum of its `rows` of `table`, each times its value.
///
/// ONNX sums by bag only with a scatter, which is slow and needs an index for every number. So each
/// block of a bag is summed by a product first, and only those sums are scattered. The room that is
/// left in a block has row 0 with the value 0.
fn embed_bag<'a>(
    table: &Tensor,
    rows: Wire<'a>,
    values: Wire<'a>,
    lengths: Wire<'a>,
) -> Result<Wire<'a>> {
    let builder = rows.builder();
    let blocks = Sequences::of_rows(rows, lengths).in_blocks(BAG_BLOCK_SIZE);
    let rows = blocks.placement.place(rows, DataType::I64);
    let rows = rows.reshape(&[blocks.count, builder.ints(&[BAG_BLOCK_SIZE])]);
    let values = blocks.placement.place(values, DataType::F32);
    let values = values.reshape(&[blocks.count, builder.ints(&[1, BAG_BLOCK_SIZE])]);

    // `(blocks, 1, size)` times `(blocks, size, width)`.
    let sums = values.binary("MatMul", builder.weights(table)?.take(rows));
    let sums = sums.reshape(&[blocks.count, builder.ints(&[table.width() as i64])]);
    Ok(blocks.sequences.reduce(sums, Reduction::Sum))
}

/// For `indices` of the shape `(n, lookups, ...)`, the sum of the items of `table` over the lookups.
fn sum_lookups<'a>(table: Wire<'a>, indices: Wire<'a>) -> Wire<'a> {
    let builder = table.builder();
    let terms = table.take(indices);
    builder.node("ReduceSum", &[terms, builder.ints(&[1])], &[("keepdims", 0.into())])
}

/// For `x` of the shape `(..., length, width)`, a vector that holds `length` once for each matrix.
fn matrix_lengths(x: Wire) -> Wire {
    let builder = x.builder();
    let matrix_count = x.sizes(0, -2).reduce("ReduceProd", 0);
    // tract cannot compute with a size as a number, so the rows are counted as a sum of ones.
    let shape = builder.concat(&[matrix_count, x.size(-2)], 0);
    let ones = builder.zeros(shape, DataType::I64) + 1i64;
    ones.reduce("ReduceSum", 1).reshape(&[matrix_count])
}
