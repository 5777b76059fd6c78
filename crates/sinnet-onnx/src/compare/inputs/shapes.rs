//! Choosing the shapes of the inputs, and how many trials each choice gets.

use sinnet_base::{Error, Result};

use super::constraints::Constraints;
use super::cost::{self, BUDGET};
use super::hazards::has_mismatched_concat;
use super::roles::{Role, infer_roles};
use super::sizes::{self, FALLBACK_RANKS, OpenSizes, SizeChooser, Sizing, Sum};
use super::tables::{changed_table_lengths, differing_rows};
use super::{masks, memory};
use crate::compare::side::Side;
use crate::evaluate::Value;
use crate::graph::{Model, element_count};
use crate::infer::Facts;

/// The most elements that are generated for one trial.
const MAX_ELEMENTS: usize = 1 << 26;
/// Bounds on the number of ordinary trials, unless the caller chooses it.
const MIN_TRIALS: usize = 16;
const MAX_TRIALS: usize = 256;
/// How many trials each of the fallback sets gets.
const TRIALS_PER_FALLBACK_SET: usize = 4;
/// The large sizes are tried only if one trial costs less than this.
const MAX_COST_AT_LARGE_SIZES: usize = BUDGET / 16;
/// If the first set costs more than this, time may run out, so the cheapest sets go first.
const MAX_COST_IN_USUAL_ORDER: usize = 5 * BUDGET;
/// A model that needs less than this fraction of the budget of memory needs next to none.
const TINY_PARTS_PER_BUDGET: usize = 100;

/// A shape for each input, with what follows from those shapes.
#[derive(Clone)]
pub(in crate::compare) struct ShapeSet {
    /// For each input, its shape.
    pub(super) shapes: Vec<Vec<usize>>,
    /// For each input, what the models need of its values.
    pub(super) roles: Vec<Role>,
    /// For each input that indexes a table, the rows in which the two models' tables differ.
    pub(super) differing_rows: Vec<Vec<i64>>,
    /// The estimated work of one trial.
    pub(in crate::compare) cost: usize,
    /// The estimated memory of one trial.
    pub(in crate::compare) bytes: usize,
    /// Whether the first model is sure to need only a tiny part of the budget of memory.
    pub(in crate::compare) is_small_for_first: bool,
    /// Whether no other set reaches the last rows of a table that differs between the models.
    pub(in crate::compare) reaches_changed_table: bool,
    /// The names of the inputs that are generated as masks.
    pub(in crate::compare) masks: Vec<String>,
    /// The rank of inputs that declare none.
    pub(super) fallback_rank: usize,
    /// Whether the first model is invalid at these shapes, even if an evaluator runs it.
    pub(super) is_invalid: bool,
    pub(in crate::compare) open_sizes: OpenSizes,
    /// How many trials it gets.
    pub(in crate::compare) trials: usize,
}

impl ShapeSet {
    /// Whether edge cases should rather start from this set than from `other`.
    pub(in crate::compare) fn is_better_base_than(&self, other: &Self) -> bool {
        // An axis of 1 broadcasts, and so hides mismatched sizes. That matters more than cost.
        if self.has_size_below_two() != other.has_size_below_two() {
            return other.has_size_below_two();
        }
        self.cost < other.cost
    }

    fn has_size_below_two(&self) -> bool {
        self.open_sizes.values().any(|&size| size < 2)
    }
}

/// What shape inference finds out about one model, at one set of shapes.
struct Analysis {
    /// One for each input.
    roles: Vec<Role>,
    cost: usize,
    memory: memory::Estimate,
    is_invalid: bool,
}

/// Makes sets of shapes, and never the same one twice.
pub(in crate::compare) struct ShapePlanner<'a> {
    /// Flattened copies of the models. They are never run, so their inputs' shapes can be overwritten.
    models: [Model; 2],
    constraints: &'a Constraints<'a>,
    used_shapes: Vec<Vec<Vec<usize>>>,
    /// What the models need of their sizes without declaring it.
    pub(super) sum: Option<Sum>,
}

impl<'a> ShapePlanner<'a> {
    pub(super) fn new(flattened_models: [Model; 2], constraints: &'a Constraints<'a>) -> Self {
        Self { models: flattened_models, constraints, used_shapes: Vec::new(), sum: None }
    }

    /// The sets that a comparison starts with. There is at least one.
    pub(in crate::compare) fn usual_sets(&mut self) -> Result<Vec<ShapeSet>> {
        let mut sets = self.sets_for(&sizes::USUAL);
        if sets.is_empty() {
            return Err(Error::invalid(format!(
                "its inputs are over the limit of {MAX_ELEMENTS} generated elements: give them in a file"
            )));
        }

        let mut large_sets = self.sets_for(&sizes::LARGE);
        large_sets.retain(|set| set.cost < MAX_COST_AT_LARGE_SIZES);
        sets.extend(large_sets);

        // Only a sequence as long as a table of positions reaches that table's last rows.
        let [first, second] = &self.models;
        let mut long_sizings = Vec::new();
        for length in changed_table_lengths(&first.graph, &second.graph) {
            long_sizings.push(Sizing::ByAxis { first: 1, others: length });
            long_sizings.push(Sizing::ByAxis { first: length, others: 1 });
        }
        for set in self.sets_for(&long_sizings) {
            sets.push(ShapeSet { reaches_changed_table: true, ..set });
        }

        if sets[0].cost > MAX_COST_IN_USUAL_ORDER {
            sets.sort_by_key(|set| set.cost);
        }
        // If the caller asks for few trials, they go to the first sets.
        sets.sort_by_key(|set| !self.constraints.has_memory_for(set.bytes));
        self.share_out_trials(&mut sets);
        Ok(sets)
    }

    /// The set at which to measure speed, if it is within the limits.
    pub(in crate::compare) fn typical_set(&mut self) -> Option<ShapeSet> {
        self.extra_set(sizes::TYPICAL)
    }

    /// A set that is not for trials, and so may repeat one of theirs. `None` if it is too large.
    pub(super) fn extra_set(&mut self, sizing: Sizing) -> Option<ShapeSet> {
        let used_shapes = std::mem::take(&mut self.used_shapes);
        let set = self.sets_for(&[sizing]).pop();
        self.used_shapes = used_shapes;
        set.filter(|set| self.constraints.has_memory_for(set.bytes))
    }

    /// More sets, for models that ran at too few of the usual ones.
    pub(in crate::compare) fn fallback_sets(&mut self) -> Vec<ShapeSet> {
        let mut sets = self.sets_for(&sizes::FALLBACK);
        for set in &mut sets {
            set.trials = TRIALS_PER_FALLBACK_SET;
        }
        sets
    }

    fn share_out_trials(&self, sets: &mut [ShapeSet]) {
        let set_count = sets.len();
        for (index, set) in sets.iter_mut().enumerate() {
            set.trials = if !self.constraints.generates_inputs() {
                1
            } else if let Some(total) = self.constraints.options.trials {
                let gets_one_more = index < total % set_count;
                total / set_count + usize::from(gets_one_more)
            } else {
                let affordable = BUDGET / set_count / set.cost.max(1);
                affordable.clamp(MIN_TRIALS.div_ceil(set_count), MAX_TRIALS / set_count)
            };
        }
    }

    /// A set for each of `sizings` that gives new shapes, within the limit on elements.
    fn sets_for(&mut self, sizings: &[Sizing]) -> Vec<ShapeSet> {
        let mut sets = Vec::new();
        for (&sizing, fallback_rank) in sizings.iter().zip(FALLBACK_RANKS.into_iter().cycle()) {
            let mut chooser = SizeChooser {
                sizing,
                fallback_rank,
                fixed: &self.constraints.fixed_sizes,
                sum: self.sum.as_ref(),
                chosen: OpenSizes::new(),
            };
            let shapes = self.choose_shapes(&mut chooser);
            let open_sizes = chooser.chosen;
            sets.extend(self.new_set(shapes, open_sizes, fallback_rank));
        }
        sets
    }

    /// The shapes of `base`, with other sizes for its open dimensions.
    pub(super) fn resized_shapes(&self, base: &ShapeSet, open_sizes: OpenSizes) -> Vec<Vec<usize>> {
        self.choose_shapes(&mut SizeChooser {
            // This is never consulted, since every open dimension has its size already.
            sizing: Sizing::ByAxis { first: 1, others: 1 },
            fallback_rank: base.fallback_rank,
            fixed: &self.constraints.fixed_sizes,
            sum: self.sum.as_ref(),
            chosen: open_sizes,
        })
    }

    /// The shape of each input.
    fn choose_shapes(&self, chooser: &mut SizeChooser) -> Vec<Vec<usize>> {
        let mut shapes = Vec::new();
        for (input, given) in self.constraints.each_input() {
            let shape = if let Some(value) = &given.value {
                match value {
                    Value::Tensor(tensor) => tensor.shape().to_vec(),
                    _ => Vec::new(),
                }
            } else if let Some(shape) = &given.shape {
                shape.clone()
            } else if let Some(default) = &input.default {
                default.shape().to_vec()
            } else {
                chooser.shape(input.name(), input.dims())
            };
            shapes.push(shape);
        }
        shapes
    }

    /// The set with these shapes, and no trials yet. `None` if they were used before or are too large.
    pub(super) fn new_set(
        &mut self,
        shapes: Vec<Vec<usize>>,
        open_sizes: OpenSizes,
        fallback_rank: usize,
    ) -> Option<ShapeSet> {
        let elements = self.generated_element_count(&shapes);
        if elements > MAX_ELEMENTS || self.used_shapes.contains(&shapes) {
            return None;
        }
        self.used_shapes.push(shapes.clone());

        let first = self.analyze(Side::First, &shapes);
        let second = self.analyze(Side::Second, &shapes);
        let mut roles = Vec::new();
        let mut rows_for_each_input = Vec::new();
        for (in_first, in_second) in first.roles.iter().zip(&second.roles) {
            roles.push(Role::for_either_model(in_first, in_second));
            let tables = in_first.tables.iter().zip(&in_second.tables);
            rows_for_each_input.push(tables.flat_map(|(a, b)| differing_rows(a, b)).collect());
        }
        let has_attention = self.models.iter().any(masks::has_attention);
        let mut masks = Vec::new();
        for ((input, given), role) in self.constraints.each_input().zip(&mut roles) {
            let is_free = given.value.is_none() && given.range.is_none();
            role.is_mask = is_free && has_attention && masks::is_mask(input, role);
            if role.is_mask {
                masks.push(input.name().to_owned());
            }
        }
        let cost_of_runs = first.cost.saturating_add(second.cost);
        Some(ShapeSet {
            shapes,
            roles,
            differing_rows: rows_for_each_input,
            cost: cost_of_runs.saturating_add(elements * cost::PER_GENERATED_ELEMENT),
            bytes: first.memory.bytes.max(second.memory.bytes),
            is_small_for_first: first.memory.is_complete
                && first.memory.bytes < self.constraints.options.max_memory / TINY_PARTS_PER_BUDGET,
            reaches_changed_table: false,
            masks,
            fallback_rank,
            is_invalid: first.is_invalid,
            open_sizes,
            trials: 0,
        })
    }

    fn generated_element_count(&self, shapes: &[Vec<usize>]) -> usize {
        let mut total: usize = 0;
        for ((input, given), shape) in self.constraints.each_input().zip(shapes) {
            let has_shape_of_default = input.default.is_some() && given.shape.is_none();
            if given.value.is_none() && !has_shape_of_default {
                total = total.saturating_add(element_count(shape).unwrap_or(usize::MAX));
            }
        }
        total
    }

    /// Runs shape inference on one model, with its inputs fixed at `shapes`.
    fn analyze(&mut self, side: Side, shapes: &[Vec<usize>]) -> Analysis {
        let inputs = self.constraints.inputs;
        let model = &mut self.models[side];
        for (input, shape) in inputs.iter().zip(shapes) {
            if let Some(name) = &input.names[side] {
                model.graph.fix_input_shape(name, shape);
            }
        }

        let facts = Facts::of(&model.graph, model.opset());
        let mut role_by_name = infer_roles(&model.graph, &facts);
        let mut roles = Vec::new();
        for input in inputs {
            let role = input.names[side].as_ref().and_then(|name| role_by_name.remove(name));
            roles.push(role.unwrap_or_default());
        }
        Analysis {
            roles,
            cost: cost::of_run(&model.graph, &facts),
            memory: memory::of_run(&model.graph, &facts),
            is_invalid: has_mismatched_concat(&model.graph, &facts),
        }
    }
}
