//! A scale and a shift of each channel go into the weights of the layer before them.
//!
//! All three rules assume constant weights of 32 or 64 bits, in the type that the layer computes in,
//! and that no weight underflows or is very large.

use super::{is_full_float, on, x};
use crate::graph::{DataType, Tensor};
use crate::infer::Call;
use crate::rewrite::{Expr, Match, Rule, constant, one_of};

/// With a larger weight, before or after, a product could overflow on one side alone at inputs that
/// are far from the largest float.
const MOST_WEIGHT: f64 = 1e6;
/// A larger bias that the product cancels would, once both are scaled, leave a rounding error of
/// more than 1e-4 where the original has none.
const MOST_SCALED_BIAS: f64 = 1e3;

pub(super) fn rules() -> Vec<Rule> {
    vec![fold_batch_norm(), fold_channel_scale(), fold_channel_shift()]
}

fn layer() -> Expr {
    let op_types = ["Conv", "ConvTranspose", "Gemm", "BatchNormalization"];
    one_of(op_types.map(|name| on(name, x()).label("layer")))
}

/// Assumes that it is not training, and that its statistics are constants.
fn fold_batch_norm() -> Rule {
    Rule::computed("fold_batch_norm", on("BatchNormalization", layer()), |found| {
        let (scale, shift) = batch_norm(found.root())?;
        fold(found, &scale, &shift)
    })
}

/// Assumes that the factor varies by channel alone, and adds no axes.
fn fold_channel_scale() -> Rule {
    let pattern = one_of([layer() * constant("c"), layer() / constant("c")]);
    Rule::computed("fold_channel_scale", pattern, |found| {
        let mut scale = per_channel(found)?;
        if found.root().op() == "Div" {
            scale.iter_mut().for_each(|factor| *factor = factor.recip());
        }
        fold(found, &scale, &vec![0.0; scale.len()])
    })
}

/// Assumes the same of the offset.
fn fold_channel_shift() -> Rule {
    let pattern = one_of([layer() + constant("c"), layer() - constant("c")]);
    Rule::computed("fold_channel_shift", pattern, |found| {
        let sign = if found.root().op() == "Sub" { -1.0 } else { 1.0 };
        let shift: Vec<f64> = per_channel(found)?.iter().map(|offset| sign * offset).collect();
        fold(found, &vec![1.0; shift.len()], &shift)
    })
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
    // A `BatchNormalization` may keep its weights and its bias in another type than its data.
    let computes_in_that_type = layer.output().data_type.is_none_or(|own| own == data_type);
    if scale.len() != channels || !is_full_float(Some(data_type)) || !computes_in_that_type {
        return None;
    }
    let (bias, bias_shape) = match (layer.node.input(2), layer.op()) {
        (None, _) => (vec![0.0; channels], vec![channels]),
        (Some(_), "Gemm") => gemm_bias(layer, channels)?,
        (Some(_), _) => (vector(layer, 2, channels)?, vec![channels]),
    };
    let moved = |(at, bias): (usize, &f64)| bias * scale[at % channels] + shift[at % channels];
    let new_bias = Tensor::from_floats(data_type, bias_shape, bias.iter().enumerate().map(moved));
    let is_scaled = scale.iter().any(|&factor| factor != 1.0);
    let most_bias = if is_scaled { MOST_SCALED_BIAS } else { f64::MAX };
    if !new_bias.all_elements(|bias| bias.abs() <= most_bias) {
        return None;
    }
    let folded = Expr::copy(layer.node).without("beta").input(2, new_bias);
    if !is_scaled {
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
    let least =
        if data_type == DataType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let mut stays_in_range = true;
    let factors = (0..weights.len() / run).flat_map(|block| {
        std::iter::repeat_n(scale[block * run / group * each + block % each], run)
    });
    let scaled = factors.enumerate().map(|(at, factor)| {
        let weight = weights.float_at(at);
        let product = weight * factor;
        let is_exact_zero = product == 0.0 && (weight == 0.0 || factor == 0.0);
        stays_in_range &= is_exact_zero || (least..=MOST_WEIGHT).contains(&product.abs());
        stays_in_range &= weight.abs() <= MOST_WEIGHT;
        product
    });
    let new_weights = Tensor::from_floats(data_type, weights.shape().to_vec(), scaled);
    stays_in_range.then(|| folded.input(1, new_weights))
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
