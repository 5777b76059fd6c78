//! Telling rounding error from a real difference.
//!
//! Large inputs make large sums, whose rounding error can pass `atol` wherever a result comes out near
//! zero. To measure that error, the first model runs again with small *perturbations*: changes to the
//! last bits of its inputs, and if need be of its inner results. How far its outputs then move is its
//! *noise*. A difference between the models that is not much larger than the noise does not count.
//!
//! Rounding can also push a value across a discontinuity, as of `Floor` or a quantizer, and so move an
//! output by a whole step. Runs with a larger perturbation find the elements that sit at one.

use std::collections::{HashMap, HashSet};

use sinnet_base::Result;
use sinnet_ops::RandomStream;

use super::inputs::Constraints;
use super::interface::TrialValues;
use super::runner::{Runner, attempt};
use super::side::Side;
use super::tolerance::{TensorPair, Tolerance, pair_tensors};
use crate::evaluate::{Session, Value};
use crate::graph::{Model, Names, Node, Tensor};
use crate::infer::Facts;

/// How many perturbed runs there are of each kind.
const RUNS_PER_KIND: usize = 4;
/// How many times larger the large perturbation is than the small one.
const LARGE_PERTURBATION_FACTOR: f64 = 64.0;
/// A difference of up to this many times the noise is put down to rounding.
const NOISE_MARGIN: f64 = 16.0;
/// The same for 16-bit floats, where the wider margin would excuse errors of several percent.
const NOISE_MARGIN_16_BIT: f64 = 4.0;
/// About the most elements of a tensor from which its median noise is taken.
const MAX_NOISE_SAMPLES: usize = 4096;
/// Of this many elements, one may differ because it sits at a discontinuity.
const ELEMENTS_PER_DISCONTINUITY: usize = 1000;

/// Operators whose last bit depends on how they are computed.
const INEXACT_OPERATORS: [&str; 23] = [
    "AveragePool",
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "Cos",
    "Einsum",
    "Erf",
    "Exp",
    "Gelu",
    "Gemm",
    "GlobalAveragePool",
    "InstanceNormalization",
    "LSTM",
    "LayerNormalization",
    "Log",
    "MatMul",
    "Pow",
    "ReduceMean",
    "ReduceSum",
    "Sigmoid",
    "Sin",
    "Softmax",
    "Tanh",
];

/// How far the elements of the inputs are moved, each by a random fraction of the limit.
#[derive(Clone, Copy)]
enum Perturbation {
    /// Up to two units in the last place, or one for a 16-bit float.
    Small,
    /// Up to this many times as far. With the same seed, a negative factor moves each the other way.
    Large(f64),
}

/// The first model's outputs in each perturbed run that did not fail.
#[derive(Default)]
struct PerturbedRuns {
    small: Vec<Vec<Value>>,
    large: Vec<Vec<Value>>,
}

/// Decides whether rounding explains a trial's differences.
pub(super) struct RoundingCheck<'a> {
    tolerance: Tolerance,
    constraints: &'a Constraints<'a>,
    /// The numbers that the models mention, as the bits of `f32`.
    model_numbers: HashSet<u32>,
    /// Copies of the first model that perturb their inner results, by their seeds. Each is loaded when
    /// it is first needed. `None` where there is no such copy, or it does not load.
    perturbed_models: HashMap<usize, Option<Session>>,
}

impl<'a> RoundingCheck<'a> {
    pub(super) fn new(
        tolerance: Tolerance,
        constraints: &'a Constraints<'a>,
        model_numbers: &[f64],
    ) -> Self {
        let model_numbers = model_numbers.iter().map(|&number| (number as f32).to_bits()).collect();
        Self { tolerance, constraints, model_numbers, perturbed_models: HashMap::new() }
    }

    /// Whether rounding explains why the models' `outputs` for `values` disagree.
    pub(super) fn explains(
        &mut self,
        runner: &mut Runner,
        values: &TrialValues,
        outputs: &[Vec<Value>; 2],
    ) -> Result<bool> {
        // More runs can only explain more, so they stop as soon as they explain all.
        let mut runs = PerturbedRuns::default();
        for run in 0..RUNS_PER_KIND {
            runs.small.extend(self.run_on_perturbed_inputs(
                runner,
                values,
                Perturbation::Small,
                run,
            )?);
            if self.runs_explain(&runs, outputs, &runner.output_partners) {
                return Ok(true);
            }
        }
        for run in 0..RUNS_PER_KIND {
            // Large runs come in opposite pairs, so that one of the two crosses a discontinuity.
            let sign = if run % 2 == 0 { 1.0 } else { -1.0 };
            let large = Perturbation::Large(sign * LARGE_PERTURBATION_FACTOR);
            runs.large.extend(self.run_on_perturbed_inputs(runner, values, large, run / 2)?);
        }
        // Loading more models costs far more, so it comes last.
        for run in 0..RUNS_PER_KIND {
            if self.runs_explain(&runs, outputs, &runner.output_partners) {
                return Ok(true);
            }
            runs.small.extend(self.run_perturbed_model(runner, values, run)?);
        }
        Ok(self.runs_explain(&runs, outputs, &runner.output_partners))
    }

    /// The first model's outputs, unless the perturbation changes nothing or makes it fail.
    fn run_on_perturbed_inputs(
        &self,
        runner: &mut Runner,
        values: &TrialValues,
        perturbation: Perturbation,
        seed: usize,
    ) -> Result<Option<Vec<Value>>> {
        let perturbed = self.perturb_inputs(values, perturbation, seed);
        if perturbed == values {
            return Ok(None);
        }
        Ok(runner.run(Side::First, &perturbed)?.ok())
    }

    /// The outputs of a copy of the first model that perturbs its inner results.
    fn run_perturbed_model(
        &mut self,
        runner: &Runner,
        values: &TrialValues,
        seed: usize,
    ) -> Result<Option<Vec<Value>>> {
        let model = &runner.models[Side::First];
        let max_memory = self.constraints.options.max_memory;
        let weight_bytes = model.weight_bytes();
        if weight_bytes > max_memory {
            return Ok(None);
        }
        let mut session = match self.perturbed_models.remove(&seed) {
            Some(session) => session,
            None => match perturb_model(model, seed)? {
                Some(perturbed) => attempt(runner.evaluator.load(&perturbed))?.ok(),
                None => None,
            },
        };

        // These seeds differ from those of the runs before.
        let perturbed = self.perturb_inputs(values, Perturbation::Small, RUNS_PER_KIND + seed);
        let inputs = runner.inputs_for(Side::First, &perturbed);
        let outputs = match &mut session {
            Some(session) => attempt(session(&inputs))?.ok(),
            None => None,
        };
        // The copies stay loaded only if they take at most half of the budget together.
        if 2 * RUNS_PER_KIND * weight_bytes <= max_memory {
            self.perturbed_models.insert(seed, session);
        }
        Ok(outputs)
    }

    /// `values` with the generated float tensors perturbed.
    fn perturb_inputs(
        &self,
        values: &TrialValues,
        perturbation: Perturbation,
        seed: usize,
    ) -> Vec<Option<Value>> {
        let mut random = RandomStream::new(seed as u64);
        let mut perturbed = values.to_vec();
        for (value, given) in perturbed.iter_mut().zip(&self.constraints.given) {
            if let Some(Value::Tensor(tensor)) = value
                && given.value.is_none()
            {
                self.perturb_tensor(tensor, perturbation, &mut random);
            }
        }
        perturbed
    }

    fn perturb_tensor(
        &self,
        tensor: &mut Tensor,
        perturbation: Perturbation,
        random: &mut RandomStream,
    ) {
        let data_type = tensor.data_type();
        let Some(epsilon) = data_type.epsilon() else { return };
        let is_16_bit = data_type.bits() == Some(16);
        let max_relative_change = match perturbation {
            // In 16 bits, one unit in the last place is a large change already.
            Perturbation::Small if is_16_bit => epsilon,
            Perturbation::Large(_) if is_16_bit => return,
            Perturbation::Small => 2.0 * epsilon,
            Perturbation::Large(factor) => 2.0 * factor * epsilon,
        };
        let elements = (0..tensor.len()).map(|index| {
            let value = tensor.float_at(index);
            let relative_change = random.uniform(-max_relative_change, max_relative_change);
            // A large 16-bit float has so few digits that it is often whole by chance.
            let may_be_chance = is_16_bit && value.abs() > 16.0;
            if self.is_boundary_value(value) && !may_be_chance {
                value
            } else {
                value * (1.0 + relative_change)
            }
        });
        *tensor = Tensor::from_floats(data_type, tensor.shape().to_vec(), elements);
    }

    /// Whether `value` may have been generated to test a boundary, such as `<` against `<=`.
    /// Perturbing it would excuse the very difference that it is there to find.
    fn is_boundary_value(&self, value: f64) -> bool {
        let is_multiple_of_half = (2.0 * value).fract() == 0.0;
        is_multiple_of_half || self.model_numbers.contains(&(value as f32).to_bits())
    }

    /// Whether the perturbed `runs` account for every difference between the two models' `outputs`.
    fn runs_explain(
        &self,
        runs: &PerturbedRuns,
        [first, second]: &[Vec<Value>; 2],
        output_partners: &[usize],
    ) -> bool {
        for (output, &partner) in output_partners.iter().enumerate() {
            let between_models = pair_tensors(&first[output], &second[partner]);
            let small = pair_with_runs(&first[output], &runs.small, output);
            let large = pair_with_runs(&second[partner], &runs.large, output);
            // Rounding explains no difference in type or shape.
            let (Ok(between_models), Ok(small), Ok(large)) = (between_models, small, large) else {
                return false;
            };
            for (tensor, between_models) in between_models.iter().enumerate() {
                let comparisons = Comparisons {
                    tolerance: self.tolerance,
                    between_models,
                    first_with_small_runs: small.iter().map(|run| &run[tensor]).collect(),
                    second_with_large_runs: large.iter().map(|run| &run[tensor]).collect(),
                };
                if !comparisons.show_only_rounding() {
                    return false;
                }
            }
        }
        true
    }
}

/// For each run, the tensors of `value` paired with those of the run's output at index `output`.
fn pair_with_runs(
    value: &Value,
    runs: &[Vec<Value>],
    output: usize,
) -> Result<Vec<Vec<TensorPair>>, String> {
    let perturbed_values = runs.iter().filter_map(|outputs| outputs.get(output));
    perturbed_values.map(|perturbed| pair_tensors(value, perturbed)).collect()
}

/// One output tensor, as the two models and the perturbed runs computed it.
struct Comparisons<'a> {
    tolerance: Tolerance,
    between_models: &'a TensorPair,
    first_with_small_runs: Vec<&'a TensorPair>,
    second_with_large_runs: Vec<&'a TensorPair>,
}

impl Comparisons<'_> {
    fn show_only_rounding(&self) -> bool {
        let pair = self.between_models;
        if pair.changes_type() {
            return false;
        }
        let is_16_bit = pair.data_type().bits() == Some(16);
        let margin = if is_16_bit { NOISE_MARGIN_16_BIT } else { NOISE_MARGIN };
        let median_noise = self.median_noise();
        let mut discontinuities_left = 1 + pair.len() / ELEMENTS_PER_DISCONTINUITY;

        for index in 0..pair.len() {
            let gap = self.tolerance.gap(pair, index);
            if !gap.is_too_large() {
                continue;
            }
            // A few runs can all leave one element unmoved by luck, so each gets the median at least.
            let noise = self.noise_at(index).max(median_noise);
            if gap.error <= gap.allowed + margin * noise {
                continue;
            }
            if discontinuities_left == 0 || !self.is_at_discontinuity(index, gap.error) {
                return false;
            }
            discontinuities_left -= 1;
        }
        true
    }

    /// The furthest that a small perturbation moved one element.
    fn noise_at(&self, index: usize) -> f64 {
        let runs = self.first_with_small_runs.iter();
        runs.map(|pair| self.tolerance.gap(pair, index).error).fold(0.0, f64::max)
    }

    /// The median noise of evenly spaced elements, or 0 if that is not finite.
    fn median_noise(&self) -> f64 {
        let count = self.between_models.len();
        if count == 0 {
            return 0.0;
        }
        let indices = (0..count).step_by(count / MAX_NOISE_SAMPLES + 1);
        let mut samples: Vec<f64> = indices.map(|index| self.noise_at(index)).collect();
        samples.sort_by(f64::total_cmp);
        let median = samples[(samples.len() - 1) / 2];
        if median.is_finite() { median } else { 0.0 }
    }

    /// Whether a large perturbation made the first model jump to the second model's value, give or
    /// take a hundredth of their difference `error`.
    fn is_at_discontinuity(&self, index: usize, error: f64) -> bool {
        let mut runs = self.second_with_large_runs.iter();
        runs.any(|pair| 100.0 * self.tolerance.gap(pair, index).error < error)
    }
}

/// A copy of `model` that scales the result of each inexact node of its main graph by one unit in the
/// last place, up or down. That shows noise which does not come from the inputs.
///
/// `None` if the model has no such node.
fn perturb_model(model: &Model, seed: usize) -> Result<Option<Model>> {
    let mut model = model.flattened()?;
    let facts = Facts::of(&model.graph, model.opset());
    let mut names = Names::make_unique(&mut model.graph);
    let mut random = RandomStream::new(seed as u64);
    let mut is_perturbed = false;
    let graph = &mut model.graph;
    for mut node in std::mem::take(&mut graph.nodes) {
        let Some(factor) = scaling_factor(&node, &facts, &mut random) else {
            graph.nodes.push(node);
            continue;
        };
        // The node writes to a new name, and a `Mul` writes the name that other nodes read.
        let unperturbed_name = names.fresh("unperturbed");
        let factor_name = names.fresh("perturbation");
        let result_name = std::mem::replace(&mut node.outputs[0], unperturbed_name.clone());
        graph.initializers.push(factor.named(&factor_name));
        graph.nodes.push(node);
        graph.nodes.push(Node::new("Mul", [unperturbed_name, factor_name], [result_name]));
        is_perturbed = true;
    }
    if is_perturbed { Ok(Some(model)) } else { Ok(None) }
}

/// A scalar just above or below 1, if `node` is inexact and its result is known to be a float.
fn scaling_factor(node: &Node, facts: &Facts, random: &mut RandomStream) -> Option<Tensor> {
    if !INEXACT_OPERATORS.contains(&node.standard_op()) {
        return None;
    }
    let data_type = facts.get(node.outputs.first()?).data_type?;
    let epsilon = data_type.epsilon()?;
    let factor = if random.below(2) == 0 { 1.0 + epsilon } else { 1.0 - epsilon };
    Some(Tensor::from_floats(data_type, Vec::new(), [factor]))
}
