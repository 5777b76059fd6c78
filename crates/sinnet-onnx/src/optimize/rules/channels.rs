//! A scale and a shift of each channel go into the weights and the bias of the layer before them.
//!
//! The layer is a `Conv`, `ConvTranspose`, `Gemm` or `BatchNormalization`. In all four the weights are
//! input 1, the bias is input 2, and the channels are axis 1 of the output. The weights must be float32
//! or float64 constants, in the type that the layer computes in, and none may underflow or be very large.

use super::common::{is_f32_or_f64, op_on, x};
use crate::fold::broadcast_indices;
use crate::graph::{DataType, Tensor};
use crate::infer::Call;
use crate::rewrite::{Expr, Match, Rule, constant, one_of};

const WEIGHTS_INPUT: usize = 1;
const BIAS_INPUT: usize = 2;
const CHANNEL_AXIS: usize = 1;

/// With a larger weight, before or after scaling, only one of the two models could overflow on inputs
/// that are far from the largest float.
const MAX_WEIGHT: f64 = 1e6;
/// If the weighted sum cancels a larger bias, scaling both would leave a rounding error of more than
/// 1e-4 where the original has none.
const MAX_SCALED_BIAS: f64 = 1e3;
/// Larger weights that several layers share are not scaled, since each layer would get its own copy.
const MAX_SHARED_WEIGHT_BYTES: usize = 1 << 16;

pub(super) fn rules() -> Vec<Rule> {
    vec![fold_batch_norm(), fold_channel_scale(), fold_channel_shift()]
}

fn layer() -> Expr {
    let op_types = ["Conv", "ConvTranspose", "Gemm", "BatchNormalization"];
    one_of(op_types.map(|op_type| op_on(op_type, x()).label("layer")))
}

/// `BatchNormalization(layer)` → `layer`, if it is not training and its statistics are constants.
fn fold_batch_norm() -> Rule {
    Rule::computed("fold_batch_norm", op_on("BatchNormalization", layer()), |found| {
        let affine = Affine::of_batch_norm(found.root())?;
        Layer::of(found)?.followed_by(&affine)
    })
}

/// `layer * c` or `layer / c` → `layer`, if the constant `c` varies by channel alone.
fn fold_channel_scale() -> Rule {
    let pattern = one_of([layer() * constant("c"), layer() / constant("c")]);
    Rule::computed("fold_channel_scale", pattern, |found| {
        let layer = Layer::of(found)?;
        let mut scale = layer.per_channel(found.constant("c")?)?;
        if found.root().op() == "Div" {
            for factor in &mut scale {
                *factor = factor.recip();
            }
        }
        layer.followed_by(&Affine { scale, shift: vec![0.0; layer.channels] })
    })
}

/// `layer + c` or `layer - c` → `layer`, if the constant `c` varies by channel alone.
fn fold_channel_shift() -> Rule {
    let pattern = one_of([layer() + constant("c"), layer() - constant("c")]);
    Rule::computed("fold_channel_shift", pattern, |found| {
        let layer = Layer::of(found)?;
        let sign = if found.root().op() == "Sub" { -1.0 } else { 1.0 };
        let offsets = layer.per_channel(found.constant("c")?)?;
        let shift = offsets.iter().map(|offset| sign * offset).collect();
        layer.followed_by(&Affine { scale: vec![1.0; layer.channels], shift })
    })
}

/// `y * scale + shift`, with one number of each for each channel.
struct Affine {
    scale: Vec<f64>,
    shift: Vec<f64>,
}

impl Affine {
    fn of_batch_norm(norm: Call) -> Option<Self> {
        if !uses_stored_statistics(norm) {
            return None;
        }
        let channels = norm.constant(1)?.len();
        let gain = channel_vector(norm, 1, channels)?;
        let bias = channel_vector(norm, 2, channels)?;
        let mean = channel_vector(norm, 3, channels)?;
        let variance = channel_vector(norm, 4, channels)?;
        let epsilon = norm.node.float("epsilon").unwrap_or(1e-5f32.into());

        let mut affine = Self { scale: Vec::new(), shift: Vec::new() };
        for channel in 0..channels {
            let scale = gain[channel] / (variance[channel] + epsilon).sqrt();
            affine.scale.push(scale);
            affine.shift.push(bias[channel] - mean[channel] * scale);
        }
        Some(affine)
    }
}

/// Whether a `BatchNormalization` is in inference mode, with one mean and one variance for each channel.
fn uses_stored_statistics(norm: Call) -> bool {
    norm.node.writes().count() == 1
        && !norm.node.flag("training_mode")
        && norm.node.int("spatial") != Some(0)
}

/// An input that is a constant with one number for each of `channels`.
fn channel_vector(call: Call, index: usize, channels: usize) -> Option<Vec<f64>> {
    let tensor = call.constant(index)?;
    if tensor.shape() != [channels] {
        return None;
    }
    tensor.floats()
}

/// The node that is labelled `layer`.
struct Layer<'a> {
    call: Call<'a>,
    weights: &'a Tensor,
    shares_weights: bool,
    output_rank: usize,
    channels: usize,
}

/// A layer's bias, whose last axis is the channels'.
struct Bias {
    values: Vec<f64>,
    shape: Vec<usize>,
}

/// Which output channel each weight belongs to.
///
/// In memory the weights are runs that each belong to one channel, and the runs cycle through the
/// channels. Only a transposed convolution has several groups, each of which cycles through its own.
struct WeightLayout {
    run_length: usize,
    channels_per_group: usize,
    weights_per_group: usize,
}

impl WeightLayout {
    fn channel_of_run(&self, run: usize) -> usize {
        let group = run * self.run_length / self.weights_per_group;
        group * self.channels_per_group + run % self.channels_per_group
    }
}

impl<'a> Layer<'a> {
    fn of(found: &Match<'a>) -> Option<Self> {
        let call = found.call("layer")?;
        let weights = call.constant(WEIGHTS_INPUT)?;
        let channels = match (call.op(), weights.shape()) {
            ("Conv", &[outputs, _, _, ..]) => outputs,
            ("ConvTranspose", &[_, per_group, _, ..]) => {
                per_group.checked_mul(group_count(call)?)?
            }
            ("Gemm", &[rows, _]) if call.node.flag("transB") => rows,
            ("Gemm", &[_, columns]) => columns,
            ("BatchNormalization", &[channels]) if uses_stored_statistics(call) => channels,
            _ => return None,
        };
        let output_rank = match call.op() {
            "Conv" | "ConvTranspose" => weights.rank(),
            _ => call.output().rank()?,
        };
        if output_rank <= CHANNEL_AXIS || !(1..=weights.len()).contains(&channels) {
            return None;
        }
        let shares_weights = found.is_shared(call.node.input(WEIGHTS_INPUT)?);
        Some(Self { call, weights, shares_weights, output_rank, channels })
    }

    /// The number of `operand` for each channel, if it varies along no other axis and adds none.
    fn per_channel(&self, operand: &Tensor) -> Option<Vec<f64>> {
        // Broadcasting aligns the last axes.
        let first_axis = self.output_rank.checked_sub(operand.rank())?;
        for (axis, &size) in (first_axis..).zip(operand.shape()) {
            let spans_channels = axis == CHANNEL_AXIS && size == self.channels;
            if size != 1 && !spans_channels {
                return None;
            }
        }
        Some(operand.floats()?.into_iter().cycle().take(self.channels).collect())
    }

    /// A copy of the layer whose weights and bias also apply `affine`.
    fn followed_by(&self, affine: &Affine) -> Option<Expr> {
        let data_type = self.weights.data_type();
        // A `BatchNormalization` may keep its weights and its bias in another type than its data.
        let computes_in_that_type = self.call.output().data_type.is_none_or(|own| own == data_type);
        if !is_f32_or_f64(Some(data_type)) || !computes_in_that_type {
            return None;
        }
        if affine.scale.len() != self.channels {
            return None;
        }

        let Bias { values, shape } = self.bias()?;
        let new_values = values.iter().enumerate().map(|(index, bias)| {
            let channel = index % self.channels;
            bias * affine.scale[channel] + affine.shift[channel]
        });
        let new_bias = Tensor::from_floats(data_type, shape, new_values);
        let is_scaled = affine.scale.iter().any(|&factor| factor != 1.0);
        let max_bias = if is_scaled { MAX_SCALED_BIAS } else { f64::MAX };
        if !new_bias.all_elements(|bias| bias.abs() <= max_bias) {
            return None;
        }

        let layer =
            Expr::copy(self.call.node).without_attr("beta").with_input(BIAS_INPUT, new_bias);
        if !is_scaled {
            return Some(layer);
        }
        Some(layer.with_input(WEIGHTS_INPUT, self.scaled_weights(&affine.scale)?))
    }

    fn bias(&self) -> Option<Bias> {
        let values = if self.call.node.input(BIAS_INPUT).is_none() {
            vec![0.0; self.channels]
        } else if self.call.op() == "Gemm" {
            return self.gemm_bias();
        } else {
            channel_vector(self.call, BIAS_INPUT, self.channels)?
        };
        Some(Bias { values, shape: vec![self.channels] })
    }

    /// `beta * C`, broadcast to have a column for each channel.
    fn gemm_bias(&self) -> Option<Bias> {
        let bias = self.call.constant(BIAS_INPUT)?;
        let shape = match *bias.shape() {
            // Broadcasting a column would make it as large as the layer's output.
            [rows, columns] if rows > 1 && columns != self.channels => return None,
            [rows, _] => vec![rows, self.channels],
            _ => vec![self.channels],
        };
        let beta = self.call.node.float("beta").unwrap_or(1.0);
        let stored = bias.floats()?;
        let values = broadcast_indices(bias.shape(), &shape)?.map(|index| beta * stored[index]);
        Some(Bias { values: values.collect(), shape })
    }

    fn weight_layout(&self) -> Option<WeightLayout> {
        let count = self.weights.len();
        let one_group = |run_length| WeightLayout {
            run_length,
            channels_per_group: self.channels,
            weights_per_group: count,
        };
        match self.call.op() {
            // `(inputs, channels per group, kernel...)`
            "ConvTranspose" => {
                let &[inputs, channels_per_group, ..] = self.weights.shape() else { return None };
                let groups = group_count(self.call)?;
                if !inputs.is_multiple_of(groups) {
                    return None;
                }
                let run_length = count / inputs / channels_per_group;
                Some(WeightLayout {
                    run_length,
                    channels_per_group,
                    weights_per_group: count / groups,
                })
            }
            // `(inputs, channels)`
            "Gemm" if !self.call.node.flag("transB") => Some(one_group(1)),
            // `(channels, ...)`
            _ => Some(one_group(count / self.channels)),
        }
    }

    /// The weights times their channel's `scale`, unless one of them leaves the safe range.
    fn scaled_weights(&self, scale: &[f64]) -> Option<Tensor> {
        let weights = self.weights;
        if self.shares_weights && weights.byte_count() > MAX_SHARED_WEIGHT_BYTES {
            return None;
        }
        let layout = self.weight_layout()?;
        let run_count = weights.len() / layout.run_length;
        let factors = (0..run_count).flat_map(|run| {
            std::iter::repeat_n(scale[layout.channel_of_run(run)], layout.run_length)
        });

        let data_type = weights.data_type();
        let min_normal =
            if data_type == DataType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        // The range is checked on the way, so that large weights are read once and never held as `f64`.
        let mut stays_in_range = true;
        let values = factors.enumerate().map(|(index, factor)| {
            let weight = weights.float_at(index);
            let scaled = weight * factor;
            let is_exact_zero = scaled == 0.0 && (weight == 0.0 || factor == 0.0);
            stays_in_range &= is_exact_zero || (min_normal..=MAX_WEIGHT).contains(&scaled.abs());
            stays_in_range &= weight.abs() <= MAX_WEIGHT;
            scaled
        });
        let scaled_weights = Tensor::from_floats(data_type, weights.shape().to_vec(), values);
        if stays_in_range { Some(scaled_weights) } else { None }
    }
}

fn group_count(conv: Call) -> Option<usize> {
    conv.node.int("group").unwrap_or(1).try_into().ok()
}
