//! Inputs at the edges of what a model accepts, where a wrong rewrite tends to hide.

use std::collections::HashMap;
use std::fmt;

use sinnet_ops::RandomStream;

use super::hazards::Hazards;
use super::roles::Role;
use super::sizes::{Chooser, Sizing, dims_of};
use super::values::Style;
use super::{BUDGET, Generator, Layout};
use crate::evaluate::Value;
use crate::graph::{DataType, Tensor};

/// How many trials of other sizes there are, for a costly model and for a cheap one.
const LEAST_SIZE_TRIALS: usize = 12;
const MOST_SIZE_TRIALS: usize = 64;
/// How many trials of each special value a cheap model gets. A costly one gets one.
const MOST_ROUNDS: usize = 12;

/// What is unusual about a trial.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::compare) enum Edge {
    /// An open dimension is 0 or 1.
    SmallSize,
    /// Axes that are declared with one name differ, which runtimes allow.
    UnequalSizes,
    NotANumber,
    Infinity,
    /// Zeros, with either sign.
    Zero,
    /// Values that differ little from a large mean.
    LargeMean,
}

const SPECIAL_VALUES: [Edge; 4] = [Edge::NotANumber, Edge::Infinity, Edge::Zero, Edge::LargeMean];

/// A trial that is yet to be generated.
pub(in crate::compare) struct EdgeTrial {
    pub(in crate::compare) edge: Edge,
    layout: Layout,
    /// How many trials of this special value come before it.
    round: usize,
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SmallSize => "a dimension is 0 or 1",
            Self::UnequalSizes => "axes of one name have different sizes",
            Self::NotANumber => "an input holds NaN",
            Self::Infinity => "an input holds an infinity",
            Self::Zero => "an input holds 0 or -0",
            Self::LargeMean => "an input has a large mean",
        })
    }
}

impl Generator<'_> {
    /// Trials that each differ in one way from `usual`, a layout at which the models run.
    pub(in crate::compare) fn edge_trials(&mut self, usual: &Layout) -> Vec<EdgeTrial> {
        let affordable = BUDGET / 2 / usual.cost.max(1);
        let mut trials = Vec::new();
        for (edge, shapes) in self.edge_shapes(usual) {
            if trials.len() == affordable.clamp(LEAST_SIZE_TRIALS, MOST_SIZE_TRIALS) {
                break;
            }
            let hazard_at = |port: usize| {
                if shapes[port].contains(&0) {
                    self.hazard(port, |all| &all.if_empty)
                } else if edge == Edge::UnequalSizes {
                    self.hazard(port, |all| &all.at_unequal_sizes)
                } else {
                    None
                }
            };
            let mut changed_ports = (0..shapes.len()).filter(|&at| shapes[at] != usual.shapes[at]);
            if let Some(op_type) = changed_ports.find_map(hazard_at) {
                self.spared_operators.insert(op_type);
            } else if let Some(layout) = self.new_layout(shapes, usual.sizes.clone(), usual.turn)
                && !layout.is_invalid
            {
                trials.push(EdgeTrial { edge, layout, round: 0 });
            }
        }
        for round in 0..(affordable / SPECIAL_VALUES.len()).clamp(1, MOST_ROUNDS) {
            trials.extend(SPECIAL_VALUES.map(|edge| EdgeTrial {
                edge,
                layout: usual.clone(),
                round,
            }));
        }
        trials
    }

    /// An operator of either model that a port's value reaches, among the hazards of one kind.
    fn hazard(
        &self,
        port: usize,
        kind: fn(&Hazards) -> &HashMap<String, String>,
    ) -> Option<String> {
        let mut sides = self.ports[port].names.iter().zip(&self.hazards);
        sides.find_map(|(name, hazards)| kind(hazards).get(name.as_ref()?).cloned())
    }

    /// The inputs' shapes for each trial of sizes. The kinds take turns, so the first few have every kind.
    fn edge_shapes(&self, usual: &Layout) -> Vec<(Edge, Vec<Vec<usize>>)> {
        let with_sizes = |sizes| {
            let mut chooser = Chooser::new(Sizing::ByAxis(1, 1), usual.turn, &self.fixed_sizes);
            chooser.chosen = sizes;
            (Edge::SmallSize, self.shapes(&mut chooser))
        };
        let mut shapes =
            vec![with_sizes(usual.sizes.keys().map(|name| (name.clone(), 0)).collect())];
        let shared_axes = self.axes_that_share_a_name();
        for at in 0..usual.sizes.len().max(shared_axes.len()).min(MOST_SIZE_TRIALS) {
            if at < usual.sizes.len() {
                for size in [0, 1] {
                    let mut sizes = usual.sizes.clone();
                    sizes[at] = size;
                    shapes.push(with_sizes(sizes));
                }
            }
            if let Some(&(port, axis)) = shared_axes.get(at) {
                for size in [1, 0, usual.shapes[port][axis] + 1] {
                    let mut changed = usual.shapes.clone();
                    changed[port][axis] = size;
                    shapes.push((Edge::UnequalSizes, changed));
                }
            }
        }
        shapes
    }

    /// The port and the axis of each generated axis whose name another has too.
    fn axes_that_share_a_name(&self) -> Vec<(usize, usize)> {
        let mut axes = Vec::new();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for (at, (port, given)) in self.ports.iter().zip(&self.given).enumerate() {
            if given.value.is_some() || given.shape.is_some() || port.default.is_some() {
                continue;
            }
            let dims = port.value_type.as_ref().and_then(dims_of).unwrap_or_default();
            for (axis, dim) in dims.iter().enumerate() {
                let Some(name) = dim.symbol() else { continue };
                let mut parts = name.split(['+', '*']).map(str::trim).chain([name]);
                if !parts.any(|part| self.fixed_sizes.contains_key(part)) {
                    axes.push((name, at, axis));
                    *counts.entry(name).or_default() += 1;
                }
            }
        }
        axes.retain(|(name, ..)| counts[name] > 1);
        axes.into_iter().map(|(_, port, axis)| (port, axis)).collect()
    }

    /// Each port's value in `trial`, or `None` if no input can take its special value.
    pub(in crate::compare) fn edge_values(
        &mut self,
        trial: &EdgeTrial,
    ) -> Result<Option<Vec<Option<Value>>>, String> {
        let mut random = RandomStream::new(self.options.seed).fork(self.trial as u64);
        let mut values = self.values(&trial.layout, |_| Style::Normal(1.0))?;
        if !SPECIAL_VALUES.contains(&trial.edge) {
            return Ok(Some(values));
        }
        let mut inputs: Vec<Vec<&mut Tensor>> = Vec::new();
        for (at, value) in values.iter_mut().enumerate() {
            let mut tensors = value.as_mut().map(tensors_in).unwrap_or_default();
            let range = self.given[at].range;
            tensors.retain(|tensor| trial.edge.suits(tensor, &trial.layout.roles[at], range));
            if tensors.is_empty() || self.is_given(at) {
                continue;
            }
            let is_finite = !matches!(trial.edge, Edge::NotANumber | Edge::Infinity);
            match self.hazard(at, |all| &all.if_not_finite) {
                Some(op_type) if !is_finite => _ = self.spared_operators.insert(op_type),
                _ => inputs.push(tensors),
            }
        }
        if inputs.is_empty() {
            return Ok(None);
        }
        // After the first rounds only one input is special, so that no other covers its effect.
        let only = (trial.round >= 4).then(|| trial.round % inputs.len());
        for (at, tensors) in inputs.into_iter().enumerate() {
            if only.is_none_or(|only| only == at) {
                for tensor in tensors {
                    *tensor = trial.edge.put_into(tensor, trial.round, &mut random);
                }
            }
        }
        Ok(Some(values))
    }
}

fn tensors_in(value: &mut Value) -> Vec<&mut Tensor> {
    match value {
        Value::Tensor(tensor) => vec![tensor],
        Value::Sequence(items) => items.iter_mut().flat_map(tensors_in).collect(),
        _ => Vec::new(),
    }
}

impl Edge {
    /// Whether an input may take this special value. Indices and sizes may not, nor one outside the
    /// caller's range.
    fn suits(self, tensor: &Tensor, role: &Role, range: Option<(f64, f64)>) -> bool {
        let data_type = tensor.data_type();
        if tensor.is_empty() || role.range.is_some() || role.is_size {
            return false;
        }
        match self {
            Self::Zero => {
                let is_number = data_type.is_wide_float() || data_type.integer_range().is_some();
                is_number && range.is_none_or(|(low, high)| (low..=high).contains(&0.0))
            }
            _ => data_type.is_wide_float() && range.is_none(),
        }
    }

    /// `tensor` with this special value in some or all places, which change from round to round.
    fn put_into(self, tensor: &Tensor, round: usize, random: &mut RandomStream) -> Tensor {
        let data_type = tensor.data_type();
        // An empty mask is all zeros, so zeros start with every place. One NaN soon reaches all outputs.
        let one_in = match self {
            Self::LargeMean => 1,
            Self::Zero => [1, 4, 2][round % 3],
            _ => [4, tensor.len(), 1][round % 3],
        };
        let sure_place = random.below(tensor.len());
        let element = |at: usize| {
            if at != sure_place && random.below(one_in) != 0 {
                return tensor.float_at(at);
            }
            let is_negative = match round % 4 {
                0 | 3 if self != Self::LargeMean => random.below(2) == 0,
                turn => turn % 2 == 1,
            };
            let size = match self {
                Self::NotANumber => return f64::NAN,
                Self::Infinity => f64::INFINITY,
                Self::LargeMean => large_mean(data_type) + tensor.float_at(at),
                _ => 0.0,
            };
            if is_negative { -size } else { size }
        };
        Tensor::from_floats(data_type, tensor.shape().to_vec(), (0..tensor.len()).map(element))
    }
}

/// A mean beside which differences of 1 still show in a value, and no longer in its square.
fn large_mean(data_type: DataType) -> f64 {
    match data_type {
        DataType::F64 => 1e9,
        DataType::F32 => 1e4,
        DataType::F16 => 100.0,
        _ => 30.0,
    }
}
