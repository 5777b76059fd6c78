//! Each step of a lowered graph as ONNX nodes.

use sinnet::layers::Index;
use sinnet::lower::{Op, Step, Type};
use sinnet::ops::backend::LAYER_NORM_EPSILON;
use sinnet::{Error, Ops, Result};

use super::activations::activate;
use super::builder::Wire;
use super::ids;
use super::sequences::{Sequences, plain_window};
use super::tensors::{data_type, to_onnx};
use sinnet_onnx::{DataType, Tensor};

/// `given` is the type of the first input.
pub(super) fn write<'a>(step: &Step, inputs: &[Wire<'a>], given: &Type) -> Result<Wire<'a>> {
    let (x, builder, x_type) = (inputs[0], inputs[0].builder(), data_type(given.dtype)?);
    let weights = |tensor| to_onnx(tensor).map(|tensor| builder.constant(tensor));
    let fixed = |sizes: &[Option<usize>]| {
        builder.list(&sizes.iter().map(|size| size.unwrap_or(0) as i64).collect::<Vec<_>>())
    };
    let width = || fixed(&[step.output.width()]);
    // For the steps whose first input is joined rows, and whose second is their lengths.
    let sequences = || Sequences::of_rows(x, inputs[1]);
    let sum_axis_1 =
        |terms| builder.node("ReduceSum", &[terms, builder.list(&[1])], &[("keepdims", 0.into())]);
    Ok(match &step.op {
        Op::Matmul { weights, bias } => product(x, weights, bias)?,
        Op::Activate(function) => activate(*function, x)?,
        Op::LayerNorm { gain, bias } => {
            // Some runtimes take the variance as E[x²] - E[x]², which a large mean would drown.
            let centered = x - x.with_list("ReduceMean", &[-1]);
            builder.node(
                "LayerNormalization",
                &[centered, weights(gain)?, weights(bias)?],
                &[("epsilon", (LAYER_NORM_EPSILON as f32).into())],
            )
        }
        Op::Softmax { temperature } => (x / *temperature as f32).unary("Softmax"),
        Op::AddBias(bias) => x + weights(bias)?,
        Op::Add => x + inputs[1],
        Op::Subtract => x - inputs[1],
        Op::Multiply => x * inputs[1],
        Op::ScaleRows => x * inputs[1].reshape(&[x.sizes(0, 1), builder.list(&[1])]),
        Op::Concat => builder.concat(inputs, -1),
        Op::Select(index) => select(x, index, given.dims.len()),
        Op::ReshapeRows => x.reshape(&[x.sizes(0, 1), fixed(&step.output.dims[1..])]),
        Op::JoinLeading => x.reshape(&[x.sizes(0, -1).with_list("ReduceProd", &[0]), width()]),
        Op::RestoreLeading => x.reshape(&[inputs[1].sizes(0, -1), width()]),
        // The cast makes a huge id negative, which would count from the end.
        Op::Embed(table) if x_type == DataType::U64 => {
            let ids = x.cast(DataType::I64);
            weights(table)?.take(ids.binary("Less", 0i64).choose(table.rows() as i64, ids))
        }
        Op::Embed(table) => weights(table)?.take(x.cast(DataType::I64)),
        Op::HashEmbed { table, seed } => {
            sum_axis_1(weights(table)?.take(ids::hashed_rows(x, *seed, table.rows())))
        }
        Op::SparseWeights { weights: all, indexing } => {
            sum_axis_1(weights(all)?.take(ids::sparse_places(x, *indexing)))
        }
        Op::Remap { entries, default } => ids::remap(x, x_type, entries, *default)
            .cast(data_type(step.output.dtype)?)
            .with_list("Unsqueeze", &[1]),
        Op::FirstRows => ids::group_rows(x, x_type)[0],
        Op::RowGroups => ids::group_rows(x, x_type)[1],
        Op::TakeRows => x.take(inputs[1]),
        Op::Window { radius } if inputs.len() == 1 => plain_window(x, *radius as i64),
        Op::Window { radius } => sequences().window(x, *radius as i64),
        Op::Reduce(reduction) => sequences().reduce(x, *reduction),
        Op::SoftmaxSequences => sequences().softmax(x),
        Op::Flatten { pad } => sequences().flatten(x, x_type, *pad as i64),
        Op::Unflatten { pad } => Sequences::new(inputs[1]).unflatten(x, *pad as i64),
        Op::Lstm { weights, start } => sequences()
            .lstm(x, &Ops::cpu().lstm_parts(given.width().unwrap_or(0), weights, start)?)?,
        Op::AsLengths => x.cast(DataType::I64),
        Op::Columns => Sequences::new(x).columns(),
        Op::ReversedRows => Sequences::new(x).reversed_rows(),
        Op::FullLengths => x.sizes(0, 1).binary("Expand", x.sizes(1, 2)),
        Op::FullColumns => x.sizes(1, 2).count_up(),
        Op::MatrixLengths => {
            let count = x.sizes(0, -2).with_list("ReduceProd", &[0]);
            // tract cannot compute with a size as a number, so the rows are counted.
            let shape = x.builder().concat(&[count, x.sizes(-2, -1)], 0);
            let ones = shape.zeros(DataType::I64) + 1i64;
            ones.with_list("ReduceSum", &[1]).reshape(&[count])
        }
        Op::Pad => sequences().pad(x, x_type, inputs[2]),
        Op::Unpad => Sequences::new(inputs[1]).unpad(x, inputs[2]),
        _ => return Err(Error::invalid("this operation has no ONNX form")),
    })
}

/// One product for all pieces, whose columns are ordered piece by piece.
fn product<'a>(x: Wire<'a>, weights: &sinnet::Tensor, bias: &sinnet::Tensor) -> Result<Wire<'a>> {
    let (builder, pieces, columns) = (x.builder(), bias.width(), bias.len());
    let reordered = |tensor, order: &[usize], shape| {
        let moved = sinnet_onnx::transpose(&to_onnx(tensor)?, order)
            .ok_or_else(|| Error::invalid("its weights have the wrong shape"))?;
        Ok::<_, Error>(moved.reshaped(shape))
    };
    let y = x.binary("MatMul", reordered(weights, &[2, 1, 0], vec![weights.width(), columns])?)
        + reordered(bias, &[1, 0], vec![columns])?;
    if pieces == 1 {
        return Ok(y);
    }
    let lengths = builder.list(&vec![bias.rows() as i64; pieces]);
    Ok(builder.node(
        "Max",
        &builder.call("", "Split", &[y, lengths], &[("axis", (-1).into())], pieces),
        &[],
    ))
}

/// numpy's `x[index]`.
fn select<'a>(mut x: Wire<'a>, index: &[Index], rank: usize) -> Wire<'a> {
    let (builder, mut picks) = (x.builder(), Vec::new());
    for (axis, part) in (0..).zip(index) {
        match part {
            Index::At(at) => picks.push((axis, vec![*at])),
            Index::List(list) => picks.push((axis, list.clone())),
            // Going backwards, ONNX and Python treat ends beyond the axis in different ways. Forwards they agree.
            &Index::Slice { start, end, step: step @ ..0 } => {
                let mirror = |at: i64| !at;
                x = x.slice(axis, -1, i64::MIN, -1).slice(
                    axis,
                    start.map_or(0, mirror),
                    end.map_or(i64::MAX, mirror),
                    step.saturating_neg(),
                );
            }
            &Index::Slice { start, end, step } => {
                x = x.slice(axis, start.unwrap_or(0), end.unwrap_or(i64::MAX), step)
            }
            _ => {}
        }
    }
    let gather = |x, axis: i64, indices: Tensor| {
        builder.node("Gather", &[x, builder.constant(indices)], &[("axis", axis.into())])
    };
    match &picks[..] {
        _ if !index.iter().any(|part| matches!(part, Index::List(_))) => {
            picks.iter().rev().fold(x, |x, (axis, at)| gather(x, *axis, Tensor::scalar(at[0])))
        }
        [(axis, list)] => gather(x, *axis, Tensor::vector(list)),
        _ => {
            // The picked axes go first, and become one.
            let axes: Vec<i64> = picks.iter().map(|pick| pick.0).collect();
            let order: Vec<i64> = axes
                .iter()
                .copied()
                .chain((0..rank as i64).filter(|axis| !axes.contains(axis)))
                .collect();
            let count =
                picks.iter().map(|pick| pick.1.len()).find(|&count| count != 1).unwrap_or(1);
            let places = (0..count).flat_map(|at| {
                picks.iter().map(move |(_, list)| {
                    list.get(at).or(list.first()).map_or(0, |&place| place as u64)
                })
            });
            let places = builder.constant(Tensor::from_patterns(
                DataType::I64,
                vec![count, picks.len()],
                places,
            ));
            // Not every runtime's `GatherND` counts from the end.
            let places = places
                + places.binary("Less", 0i64).cast(DataType::I64)
                    * x.unary("Shape").with_list("Gather", &axes);
            let picked = builder
                .node("Transpose", &[x], &[("perm", order.into())])
                .binary("GatherND", places);
            let home = if axes.windows(2).all(|pair| pair[0] + 1 == pair[1]) { axes[0] } else { 0 };
            let back: Vec<i64> =
                (1..=home).chain([0]).chain(home + 1..=(rank - axes.len()) as i64).collect();
            builder.node("Transpose", &[picked], &[("perm", back.into())])
        }
    }
}
