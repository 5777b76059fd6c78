//! A scale and a shift of each channel go into the weights of the layer before them.

use super::{on, x};
use crate::graph::{DataType, Tensor};
use crate::infer::Call;
use crate::rewrite::{Expr, Match, Rule, constant, one_of};

pub(super) fn rules() -> Vec<Rule> {
    let layer = one_of(
        ["Conv", "ConvTranspose", "Gemm", "BatchNormalization"]
            .map(|name| on(name, x()).label("layer")),
    );
    let c = constant("c");
    vec![
        Rule::computed("fold_batch_norm", on("BatchNormalization", layer.clone()), |found| {
            let (scale, shift) = batch_norm(found.root())?;
            fold(found, &scale, &shift)
        }),
        Rule::computed("fold_channel_scale", one_of([&layer * &c, &layer / &c]), |found| {
            let mut scale = per_channel(found)?;
            if found.root().op() == "Div" {
                scale.iter_mut().for_each(|factor| *factor = factor.recip());
            }
            fold(found, &scale, &vec![0.0; scale.len()])
        }),
        Rule::computed("fold_channel_shift", one_of([&layer + &c, &layer - &c]), |found| {
            let sign = if found.root().op() == "Sub" { -1.0 } else { 1.0 };
            let shift: Vec<f64> = per_channel(found)?.iter().map(|offset| sign * offset).collect();
            fold(found, &vec![1.0; shift.len()], &shift)
        }),
    ]
}

fn is_inference(call: Call) -> bool {
    call.node.writes().count() == 1
        && !call.node.flag("training_mode")
        && call.node.int("spatial") != Some(0)
}

/// A constant with one number for each of `channels`.
fn vector(call: Call, index: usize, channels: usize) -> Option<Vec<f64>> {
    call.constant(index).filter(|tensor| tensor.shape() == [channels])?.floats()
}

fn batch_norm(call: Call) -> Option<(Vec<f64>, Vec<f64>)> {
    let channels = call.constant(1).filter(|_| is_inference(call))?.len();
    let [gain, bias, mean, variance] = [1, 2, 3, 4].map(|index| vector(call, index, channels));
    let epsilon = call.node.float("epsilon").unwrap_or(1e-5f32.into());
    let scale: Vec<f64> = gain?
        .iter()
        .zip(variance?)
        .map(|(gain, variance)| gain / (variance + epsilon).sqrt())
        .collect();
    let shift = bias?
        .iter()
        .zip(mean?)
        .zip(&scale)
        .map(|((bias, mean), scale)| bias - mean * scale)
        .collect();
    Some((scale, shift))
}

/// The rank of a layer's output, and the size of its axis 1.
fn layout(layer: Call) -> Option<(usize, usize)> {
    let weights = layer.constant(1)?;
    Some(match (layer.op(), weights.shape()) {
        ("Conv", &[channels, _, _, ..]) => (weights.rank(), channels),
        ("ConvTranspose", &[_, each, _, ..]) => (weights.rank(), each.checked_mul(groups(layer)?)?),
        ("Gemm", &[rows, columns]) => {
            (layer.output().rank()?, if layer.node.flag("transB") { rows } else { columns })
        }
        ("BatchNormalization", &[channels]) if is_inference(layer) => {
            (layer.output().rank()?, channels)
        }
        _ => return None,
    })
    .filter(|&(rank, channels)| rank >= 2 && (1..=weights.len()).contains(&channels))
}

fn groups(layer: Call) -> Option<usize> {
    layer.node.int("group").unwrap_or(1).try_into().ok()
}

/// The constant `c`, if it varies along no axis but the channels'.
fn per_channel(found: &Match) -> Option<Vec<f64>> {
    let ((rank, channels), c) = (layout(found.call("layer")?)?, found.constant("c")?);
    let mut axes = (rank.checked_sub(c.rank())?..).zip(c.shape());
    let varies_by_channel = axes.all(|(axis, &size)| size == 1 || (axis, size) == (1, channels));
    varies_by_channel.then(|| Some(c.floats()?.into_iter().cycle().take(channels).collect()))?
}

/// The layer, with each channel of its output multiplied by `scale` and then moved by `shift`.
fn fold(found: &Match, scale: &[f64], shift: &[f64]) -> Option<Expr> {
    let layer = found.call("layer")?;
    let (weights, (_, channels)) = (layer.constant(1)?, layout(layer)?);
    let data_type = weights.data_type();
    // In 16 bits, rounding the new weights would change results by more than the default tolerance.
    if scale.len() != channels || ![DataType::F32, DataType::F64].contains(&data_type) {
        return None;
    }
    let (bias, bias_shape) = match (layer.node.input(2), layer.op()) {
        (None, _) => (vec![0.0; channels], vec![channels]),
        (Some(_), "Gemm") => gemm_bias(layer, channels)?,
        (Some(_), _) => (vector(layer, 2, channels)?, vec![channels]),
    };
    let finite = |shape: Vec<usize>, values: &mut dyn Iterator<Item = f64>| {
        let (largest, mut fits) =
            (if data_type == DataType::F32 { f32::MAX.into() } else { f64::MAX }, true);
        let tensor = Tensor::from_floats(
            data_type,
            shape,
            values.inspect(|value| fits &= value.abs() <= largest),
        );
        fits.then_some(tensor)
    };
    let mut moved = bias
        .iter()
        .enumerate()
        .map(|(at, bias)| bias * scale[at % channels] + shift[at % channels]);
    let folded = Expr::copy(layer.node).without("beta").input(2, finite(bias_shape, &mut moved)?);
    if scale.iter().all(|&factor| factor == 1.0) {
        return Some(folded);
    }
    // Each layer would get a copy of its own.
    if found.is_shared(&layer.node.inputs[1]) && weights.byte_count() > 1 << 16 {
        return None;
    }
    // Weights come in runs of one channel. A transposed convolution repeats a group's channels for each input.
    let (run, each, group) = match (layer.op(), weights.shape()) {
        ("ConvTranspose", &[inputs, each, ..]) if inputs.is_multiple_of(groups(layer)?) => {
            (weights.len() / inputs / each, each, weights.len() / groups(layer)?)
        }
        ("ConvTranspose", _) => return None,
        ("Gemm", _) if !layer.node.flag("transB") => (1, channels, weights.len()),
        _ => (weights.len() / channels, channels, weights.len()),
    };
    let mut scaled = (0..weights.len() / run).flat_map(|block| {
        let factor = scale[block * run / group * each + block % each];
        (block * run..(block + 1) * run).map(move |at| weights.float_at(at) * factor)
    });
    Some(folded.input(1, finite(weights.shape().to_vec(), &mut scaled)?))
}

/// `beta * C`, with a column for each channel.
fn gemm_bias(gemm: Call, channels: usize) -> Option<(Vec<f64>, Vec<usize>)> {
    let (bias, beta) = (gemm.constant(2)?, gemm.node.float("beta").unwrap_or(1.0));
    let shape = match *bias.shape() {
        [rows, _] if rows > 1 && bias.len() != rows.checked_mul(channels)? => return None,
        [rows, _] => vec![rows, channels],
        _ => vec![channels],
    };
    let values = bias.floats()?;
    Some((
        crate::fold::broadcast_indices(bias.shape(), &shape)?.map(|at| beta * values[at]).collect(),
        shape,
    ))
}
