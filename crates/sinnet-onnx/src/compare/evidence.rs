//! What the trials have shown so far, and whether that is enough to call the models equal.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::guards::MAX_ITERATIONS;
use super::inputs::{Constraints, ShapeSet};
use super::report::{OutputReport, Report};
use super::side::Side;
use crate::graph::{Dim, Model, Type, ValueInfo};

/// The results of the trials so far.
pub(super) struct Evidence {
    /// The counts and errors so far. The verdict and its reason are set at the end.
    pub(super) report: Report,
    /// What to report about the first trial in which one model failed and the other ran.
    pub(super) one_sided_failure: Option<String>,
    /// The evaluator's message for the first failure that says nothing about a difference.
    pub(super) neutral_failure: Option<String>,
    /// The first model that had a loop stopped by its guard.
    pub(super) stopped_loop: Option<Side>,
    /// Whether a trial was left out, or failed, for lack of memory.
    lacked_memory: bool,
    /// Why a trial that lacked memory would have mattered.
    missed_trial: Option<&'static str>,
    /// The names of the inputs that were generated as masks.
    pub(super) masks: IndexSet<String>,
    /// For each open dimension, the sizes at which outputs were compared.
    compared_sizes: IndexMap<String, BTreeSet<usize>>,
}

impl Evidence {
    pub(super) fn new(report: Report) -> Self {
        Self {
            report,
            one_sided_failure: None,
            neutral_failure: None,
            stopped_loop: None,
            lacked_memory: false,
            missed_trial: None,
            masks: IndexSet::new(),
            compared_sizes: IndexMap::new(),
        }
    }

    /// How many finite elements have been compared, over all outputs.
    pub(super) fn compared_count(&self) -> u64 {
        self.report.outputs.iter().map(|output| output.compared).sum()
    }

    /// Notes the open dimensions of `shapes`, so that one at which nothing runs is noticed too.
    pub(super) fn note_dimensions(&mut self, shapes: &ShapeSet) {
        for name in shapes.open_sizes.keys() {
            self.compared_sizes.entry(name.clone()).or_default();
        }
    }

    /// Notes that outputs were compared at the sizes of `shapes`.
    pub(super) fn note_compared_sizes(&mut self, shapes: &ShapeSet) {
        self.masks.extend(shapes.masks.iter().cloned());
        for (name, size) in &shapes.open_sizes {
            self.compared_sizes.entry(name.clone()).or_default().insert(*size);
        }
    }

    /// An open dimension that was compared at too few sizes, with those sizes.
    pub(super) fn undertested_dimension(
        &self,
        constraints: &Constraints,
    ) -> Option<(&String, &BTreeSet<usize>)> {
        self.compared_sizes.iter().find(|(_, sizes)| {
            if constraints.trial_count_is_automatic() {
                sizes.len() < 2
            } else {
                // The caller may want very few trials, so one size will do, unless it is 0 or 1.
                sizes.len() < 2 && sizes.iter().all(|&size| size < 2)
            }
        })
    }

    /// Notes that a trial at `shapes` does not fit into the budget of memory.
    pub(super) fn note_lack_of_memory(&mut self, shapes: &ShapeSet) {
        self.lacked_memory = true;
        if shapes.is_small_for_first {
            self.missed_trial = Some("inputs for which the first model needs next to no memory");
        } else if shapes.reaches_changed_table {
            self.missed_trial = Some("inputs as long as a table that differs between the models");
        }
    }

    /// Whether a verdict is impossible without more trials, at other sizes.
    pub(super) fn needs_more_sizes(&self, constraints: &Constraints) -> bool {
        self.report.trials == 0 || self.undertested_dimension(constraints).is_some()
    }

    /// Why trials that showed no difference do not show equality either. `None` if they do.
    pub(super) fn doubt(&self, constraints: &Constraints, first_model: &Model) -> Option<String> {
        let Report { trials, noisy_trials, .. } = self.report;
        if let Some(side) = self.stopped_loop {
            return Some(format!(
                "a loop of the {side} model was stopped after {MAX_ITERATIONS} iterations, so its \
                 result was not compared; give all inputs, or ranges on which it ends sooner"
            ));
        }
        if let Some(reason) = &self.one_sided_failure {
            return Some(reason.clone());
        }
        let megabytes = constraints.options.max_memory / 1_000_000;
        if let Some(inputs) = self.missed_trial {
            return Some(format!(
                "{inputs} do not run within the budget of {megabytes} MB; raise --max-memory, or give shapes"
            ));
        }
        if self.lacked_memory && self.needs_more_sizes(constraints) {
            return Some(format!(
                "too few sizes run within the budget of {megabytes} MB; raise --max-memory, or give \
                 smaller shapes"
            ));
        }
        if trials + noisy_trials == 0 {
            let which_inputs = if constraints.generates_inputs() {
                "any generated inputs; give inputs, shapes or ranges"
            } else {
                "these inputs"
            };
            let cause = self.neutral_failure.as_deref().unwrap_or_default();
            return Some(format!("the first model does not run on {which_inputs}: {cause}"));
        }
        if noisy_trials > 3 * trials {
            let reason = "the first model's own rounding passes the tolerance on most inputs, and \
                          so may hide a difference; give ranges or a wider tolerance";
            return Some(reason.into());
        }
        if let Some(output) = self.output_never_compared(constraints, first_model) {
            return Some(format!(
                "output {:?} was always NaN, infinite or empty, so nothing finite was compared; \
                 give --inputs, or a --range on which the first model is finite",
                output.name
            ));
        }
        if let Some((input, axis)) = constraints.axis_fixed_by_one_model() {
            return Some(format!(
                "they agree at the only size that one model allows for axis {axis} of {input:?}; \
                 give that size if no other matters"
            ));
        }
        if self.compared_count() == 0 && constraints.generates_inputs() {
            let reason =
                "the models have no output with an element, so nothing finite was compared";
            return Some(reason.into());
        }
        if let Some((name, sizes)) = self.undertested_dimension(constraints) {
            let mut reason =
                format!("{name} was compared only at the sizes {sizes:?}; give shapes");
            if let Some(cause) = &self.neutral_failure {
                reason += &format!(". At other sizes: {cause}");
            }
            return Some(reason);
        }
        None
    }

    /// An output that never had a finite element, though it was meant to have one.
    fn output_never_compared(
        &self,
        constraints: &Constraints,
        first_model: &Model,
    ) -> Option<&OutputReport> {
        for (output, declared) in self.report.outputs.iter().zip(&first_model.graph.outputs) {
            // A caller who gives every input asks about those alone, even if they leave an output empty.
            let is_empty_as_given = output.elements == 0 && !constraints.generates_inputs();
            if output.compared == 0 && !is_empty_as_given && !is_declared_empty(declared) {
                return Some(output);
            }
        }
        None
    }
}

fn is_declared_empty(output: &ValueInfo) -> bool {
    match &output.value_type {
        Some(Type::Tensor(_, Some(dims))) => dims.contains(&Dim::Fixed(0)),
        _ => false,
    }
}
