//! Trials at the edges of what a model accepts, where a wrong rewrite tends to hide.
//!
//! Each starts from a *base*, a set of shapes at which the models ran, and is unusual in one way.

use std::collections::HashMap;
use std::fmt;

use indexmap::IndexSet;

use super::constraints::Constraints;
use super::cost::BUDGET;
use super::hazards::{Hazard, Hazards};
use super::shapes::{ShapePlanner, ShapeSet};
use super::sizes::OpenSizes;
use super::special_values::SpecialValue;
use super::values::{Magnitudes, ValueGenerator};
use crate::compare::side::Side;
use crate::evaluate::Value;
use crate::graph::{Model, Tensor, names_in_symbol};

/// The most trials of unusual sizes that a costly model gets, and that a cheap one gets.
const SIZE_TRIALS_IF_COSTLY: usize = 12;
const SIZE_TRIALS_IF_CHEAP: usize = 64;
/// A round has one trial for each special value. A cheap model gets this many, and a costly one gets one.
const MAX_ROUNDS: usize = 12;
/// In this many rounds, all inputs get the special value. In later ones only one does, so that no
/// other input covers up its effect.
const ROUNDS_WITH_ALL_INPUTS: usize = 4;

/// What is unusual about a trial.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::compare) enum EdgeCase {
    /// An open dimension is 0 or 1.
    SmallSize,
    /// Axes that are declared with one name differ in size, which runtimes allow.
    UnequalSizes,
    /// Inputs hold a special value.
    Value(SpecialValue),
}

impl fmt::Display for EdgeCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SmallSize => "a dimension is 0 or 1",
            Self::UnequalSizes => "axes of one name have different sizes",
            Self::Value(SpecialValue::NotANumber) => "an input holds NaN",
            Self::Value(SpecialValue::Infinity) => "an input holds an infinity",
            Self::Value(SpecialValue::Zero) => "an input holds 0 or -0",
            Self::Value(SpecialValue::LargeMean) => "an input has a large mean",
        })
    }
}

/// A trial whose values are yet to be generated.
pub(in crate::compare) struct PlannedTrial {
    pub(in crate::compare) edge_case: EdgeCase,
    pub(in crate::compare) shapes: ShapeSet,
    /// How many trials with the same special value come before it.
    round: usize,
}

/// A shape for each input, of which some are unusual.
struct UnusualShapes {
    edge_case: EdgeCase,
    shapes: Vec<Vec<usize>>,
}

/// An axis of an input, both by index.
#[derive(Clone, Copy)]
struct InputAxis {
    input: usize,
    axis: usize,
}

/// Plans and generates the edge cases that are safe to try.
pub(in crate::compare) struct EdgeCases<'a> {
    constraints: &'a Constraints<'a>,
    hazards: [Hazards; 2],
    avoided_operators: IndexSet<String>,
}

impl<'a> EdgeCases<'a> {
    pub(super) fn new(flattened_models: &[Model; 2], constraints: &'a Constraints<'a>) -> Self {
        let hazards = flattened_models.each_ref().map(Hazards::of);
        Self { constraints, hazards, avoided_operators: IndexSet::new() }
    }

    /// The operators that some edge cases might have crashed, so that those were left out.
    pub(in crate::compare) fn avoided_operators(&self) -> Vec<&str> {
        self.avoided_operators.iter().map(String::as_str).collect()
    }

    /// The trials of unusual sizes, and then those of special values.
    pub(in crate::compare) fn plan(
        &mut self,
        base: &ShapeSet,
        planner: &mut ShapePlanner,
    ) -> Vec<PlannedTrial> {
        let affordable_trials = BUDGET / 2 / base.cost.max(1);
        let mut trials = Vec::new();

        let max_size_trials = affordable_trials.clamp(SIZE_TRIALS_IF_COSTLY, SIZE_TRIALS_IF_CHEAP);
        for unusual in self.unusual_shapes(base, planner) {
            if trials.len() == max_size_trials {
                break;
            }
            if let Some(operator) = self.operator_endangered_by_shapes(&unusual, base) {
                self.avoided_operators.insert(operator);
                continue;
            }
            let new_set =
                planner.new_set(unusual.shapes, base.open_sizes.clone(), base.fallback_rank);
            if let Some(shapes) = new_set
                && !shapes.is_invalid
            {
                trials.push(PlannedTrial { edge_case: unusual.edge_case, shapes, round: 0 });
            }
        }

        let rounds = (affordable_trials / SpecialValue::ALL.len()).clamp(1, MAX_ROUNDS);
        for round in 0..rounds {
            for value in SpecialValue::ALL {
                let edge_case = EdgeCase::Value(value);
                trials.push(PlannedTrial { edge_case, shapes: base.clone(), round });
            }
        }
        trials
    }

    /// Variations on the shapes of `base`. The kinds take turns, so that the first few have every kind.
    fn unusual_shapes(&self, base: &ShapeSet, planner: &ShapePlanner) -> Vec<UnusualShapes> {
        let with_small_sizes = |sizes: OpenSizes| UnusualShapes {
            edge_case: EdgeCase::SmallSize,
            shapes: planner.resized_shapes(base, sizes),
        };
        let all_empty = base.open_sizes.keys().map(|name| (name.clone(), 0)).collect();
        let mut variations = vec![with_small_sizes(all_empty)];

        let shared_axes = self.axes_that_share_a_name();
        let turns = base.open_sizes.len().max(shared_axes.len()).min(SIZE_TRIALS_IF_CHEAP);
        for turn in 0..turns {
            if turn < base.open_sizes.len() {
                for size in [0, 1] {
                    let mut sizes = base.open_sizes.clone();
                    sizes[turn] = size;
                    variations.push(with_small_sizes(sizes));
                }
            }
            if let Some(&InputAxis { input, axis }) = shared_axes.get(turn) {
                for size in [1, 0, base.shapes[input][axis] + 1] {
                    let mut shapes = base.shapes.clone();
                    shapes[input][axis] = size;
                    variations.push(UnusualShapes { edge_case: EdgeCase::UnequalSizes, shapes });
                }
            }
        }
        variations
    }

    /// Each axis whose size is free to vary, and whose name another such axis has too.
    fn axes_that_share_a_name(&self) -> Vec<InputAxis> {
        let fixed_sizes = &self.constraints.fixed_sizes;
        let mut named_axes = Vec::new();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for (index, (input, given)) in self.constraints.each_input().enumerate() {
            if given.settles_shape() || input.default.is_some() {
                continue;
            }
            for (axis, dim) in input.dims().unwrap_or_default().iter().enumerate() {
                if let Some(symbol) = dim.symbol()
                    && !names_in_symbol(symbol).any(|name| fixed_sizes.contains_key(name))
                {
                    named_axes.push((symbol, InputAxis { input: index, axis }));
                    *counts.entry(symbol).or_default() += 1;
                }
            }
        }
        named_axes.retain(|(symbol, _)| counts[symbol] > 1);
        named_axes.into_iter().map(|(_, axis)| axis).collect()
    }

    /// An operator that may crash on the shapes in which `unusual` departs from `base`.
    fn operator_endangered_by_shapes(
        &self,
        unusual: &UnusualShapes,
        base: &ShapeSet,
    ) -> Option<String> {
        for (input, shape) in unusual.shapes.iter().enumerate() {
            if *shape == base.shapes[input] {
                continue;
            }
            let hazard = if shape.contains(&0) {
                Hazard::Empty
            } else if unusual.edge_case == EdgeCase::UnequalSizes {
                Hazard::UnequalSizes
            } else {
                continue;
            };
            if let Some(operator) = self.endangered_operator(input, hazard) {
                return Some(operator);
            }
        }
        None
    }

    /// An operator of either model that may crash if the input at index `input` has `hazard`.
    fn endangered_operator(&self, input: usize, hazard: Hazard) -> Option<String> {
        Side::BOTH.into_iter().find_map(|side| {
            let name = self.constraints.inputs[input].names[side].as_ref()?;
            self.hazards[side].endangered_operator(name, hazard).cloned()
        })
    }

    /// Each input's value in `trial`, or `None` if no input can take the trial's special value.
    ///
    /// An error says which input cannot be generated.
    pub(in crate::compare) fn values(
        &mut self,
        trial: &PlannedTrial,
        generator: &mut ValueGenerator,
    ) -> Result<Option<Vec<Option<Value>>>, String> {
        let mut random = generator.stream_of_next_trial();
        let mut values = generator.next(&trial.shapes, Magnitudes::StandardNormal)?;
        let EdgeCase::Value(special) = trial.edge_case else {
            return Ok(Some(values));
        };

        let mut targets = self.targets_for(special, &mut values, &trial.shapes);
        if targets.is_empty() {
            return Ok(None);
        }
        if trial.round >= ROUNDS_WITH_ALL_INPUTS {
            let only_input = trial.round % targets.len();
            targets = vec![targets.swap_remove(only_input)];
        }
        for tensor in targets.into_iter().flatten() {
            *tensor = special.put_into(tensor, trial.round, &mut random);
        }
        Ok(Some(values))
    }

    /// For each input that can safely take `special`, the tensors in its value that can.
    fn targets_for<'v>(
        &mut self,
        special: SpecialValue,
        values: &'v mut [Option<Value>],
        shapes: &ShapeSet,
    ) -> Vec<Vec<&'v mut Tensor>> {
        let mut targets = Vec::new();
        for (input, value) in values.iter_mut().enumerate() {
            let given = &self.constraints.given[input];
            let Some(value) = value else { continue };
            let mut tensors = tensors_in(value);
            tensors.retain(|tensor| special.suits(tensor, &shapes.roles[input], given.range));
            if tensors.is_empty() || given.value.is_some() {
                continue;
            }
            if !special.is_finite()
                && let Some(operator) = self.endangered_operator(input, Hazard::NotFinite)
            {
                self.avoided_operators.insert(operator);
                continue;
            }
            targets.push(tensors);
        }
        targets
    }
}

fn tensors_in(value: &mut Value) -> Vec<&mut Tensor> {
    match value {
        Value::Tensor(tensor) => vec![tensor],
        Value::Sequence(items) => items.iter_mut().flat_map(tensors_in).collect(),
        _ => Vec::new(),
    }
}
