//! Where the error between two models arises, and how it grows along the graph.
//!
//! An error spreads to everything after it, so the errors of the inner values alone do not show which
//! node is at fault. That takes three runs on the same inputs:
//!
//! 1. The first model.
//! 2. The second model. Its difference from the first is each value's *error*.
//! 3. The second model, with each shared value replaced by the first model's as soon as it has been
//!    computed. No node then inherits an error, so the difference is each value's *own error*.
//!
//! The three go through the graph side by side, a *window* of shared values at a time.

mod shared;
mod stages;

use std::collections::{HashMap, HashSet};

use shared::{SharedValue, computed_directly_from, shared_values};
use sinnet_base::Result;
use stages::StagedRun;

use super::inputs::memory::value_bytes;
use super::options::CompareOptions;
use super::report::{Report, ValueReport};
use super::side::Side;
use super::tolerance::{Tolerance, closeness, has_non_finite};
use crate::evaluate::{Evaluator, Inputs, Value};
use crate::graph::{Model, Node};
use crate::infer::Facts;

/// A window's values take this fraction of the budget of memory. Each is held by three runs, and is
/// copied into the evaluator and out of it.
const WINDOWS_PER_BUDGET: usize = 12;

/// Two models, and the trial to follow through them.
pub(super) struct Tracer<'a> {
    /// The models as the caller gave them. Only their values are reported.
    pub(super) originals: [&'a Model; 2],
    /// The same with seeds and guards, as the trials ran them.
    pub(super) models: &'a [Model; 2],
    pub(super) inputs: [Inputs; 2],
    pub(super) output_partners: &'a [usize],
    pub(super) evaluator: &'a Evaluator,
    pub(super) options: &'a CompareOptions,
}

/// What the runs found out about one shared value.
struct Finding<'a> {
    report: ValueReport,
    second_name: &'a str,
    departs: bool,
    /// Whether the first model's value is too large for the type that the second has for it.
    overflows: bool,
}

impl Tracer<'_> {
    /// Sets the `values` and the `first_departure` of `report`.
    ///
    /// The verdict stands without them, so they just end where the evaluator cannot go on.
    pub(super) fn fill_in(&self, report: &mut Report) -> Result<()> {
        let mut first_graph = self.originals[Side::First].graph.clone();
        let mut second_graph = self.originals[Side::Second].graph.clone();
        first_graph.sort()?;
        second_graph.sort()?;
        let shared = shared_values([&first_graph, &second_graph], self.output_partners);
        let mut findings = self.run_windows(&shared)?;
        report.untraced_values = shared.len() - findings.len();

        // A node that was handed an infinity is not to blame for passing it on.
        let overflowed = findings.iter().filter(|finding| finding.overflows);
        let overflowed = overflowed.map(|finding| finding.second_name).collect();
        let affected = computed_directly_from(&overflowed, &second_graph, &shared);
        for finding in &mut findings {
            if affected.contains(finding.second_name) {
                finding.report.own_error.take_if(|error| error.max_error.is_infinite());
            }
        }

        let first_names = first_graph.nodes.iter().flat_map(Node::writes);
        let positions: HashMap<&str, usize> = first_names.zip(0..).collect();
        findings.sort_by_key(|finding| positions[finding.report.name.as_str()]);
        let departure = findings.iter().find(|finding| finding.departs);
        report.first_departure = departure.map(|finding| finding.report.name.clone());
        report.values = findings.into_iter().map(|finding| finding.report).collect();
        Ok(())
    }

    fn run_windows<'s>(&self, shared: &[SharedValue<'s>]) -> Result<Vec<Finding<'s>>> {
        let models =
            [self.models[Side::First].flattened()?, self.models[Side::Second].flattened()?];
        let start = |side: Side| {
            let awaited: HashSet<String> =
                shared.iter().map(|value| value.names[side].to_owned()).collect();
            StagedRun::new(&models[side], &self.inputs[side], awaited, self.evaluator)
        };
        let mut first_run = start(Side::First);
        let mut second_run = start(Side::Second);
        let mut corrected_run = Some(start(Side::Second));

        let mut findings = Vec::new();
        for window in self.windows(shared, &models[Side::First]) {
            self.options.show_progress("inner values", findings.len(), shared.len())?;
            let [first_names, second_names] =
                Side::BOTH.map(|side| Vec::from_iter(window.iter().map(|value| value.names[side])));
            let Some(expected) = first_run.compute(&first_names, HashMap::new())? else { break };
            let Some(actual) = second_run.compute(&second_names, HashMap::new())? else { break };

            let mut replacements = HashMap::new();
            let window_start = findings.len();
            for (value, (expected, actual)) in window.iter().zip(expected.iter().zip(actual)) {
                let replacement = in_place_of(&actual, expected);
                findings.push(self.finding(value, expected, &actual, replacement.as_ref()));
                if let Some(replacement) = replacement {
                    replacements.insert(value.names[Side::Second].to_owned(), replacement);
                }
            }

            let Some(run) = &mut corrected_run else { continue };
            let Some(corrected) = run.compute(&second_names, replacements)? else {
                corrected_run = None;
                continue;
            };
            for (index, finding) in findings[window_start..].iter_mut().enumerate() {
                finding.report.own_error = closeness(&expected[index], &corrected[index]);
            }
        }
        Ok(findings)
    }

    /// Cuts `shared` into runs of values that fit into memory together.
    fn windows<'w, 's>(
        &self,
        shared: &'w [SharedValue<'s>],
        first_model: &Model,
    ) -> Vec<&'w [SharedValue<'s>]> {
        let mut graph = first_model.graph.clone();
        for (name, value) in &self.inputs[Side::First] {
            if let Value::Tensor(tensor) = value {
                graph.fix_input_shape(name, tensor.shape());
            }
        }
        let facts = Facts::of(&graph, first_model.opset());
        let sizes: Vec<Option<usize>> =
            shared.iter().map(|value| value_bytes(facts.get(value.names[Side::First]))).collect();
        let max_bytes = self.options.max_memory / WINDOWS_PER_BUDGET;
        let known_sizes = sizes.iter().flatten();
        let assumed_size = known_sizes.max().copied().unwrap_or(0).max(max_bytes / 200);

        let mut windows = Vec::new();
        let mut start = 0;
        let mut bytes: usize = 0;
        for (index, size) in sizes.into_iter().enumerate() {
            let size = size.unwrap_or(assumed_size);
            // A node runs once, so its outputs must be in one window.
            let can_cut = index > start
                && !std::ptr::eq(
                    shared[index - 1].nodes[Side::Second],
                    shared[index].nodes[Side::Second],
                );
            if can_cut && bytes.saturating_add(size) > max_bytes {
                windows.push(&shared[start..index]);
                start = index;
                bytes = 0;
            }
            bytes = bytes.saturating_add(size);
        }
        windows.push(&shared[start..]);
        windows
    }

    fn finding<'s>(
        &self,
        value: &SharedValue<'s>,
        expected: &Value,
        actual: &Value,
        replacement: Option<&Value>,
    ) -> Finding<'s> {
        let [first_node, second_node] = value.nodes;
        let tolerance = Tolerance { rtol: self.options.rtol, atol: self.options.atol };
        Finding {
            report: ValueReport {
                name: value.names[Side::First].into(),
                op_type: first_node.op_type.clone(),
                node: first_node.name.clone(),
                second_node: second_node.name.clone(),
                error: closeness(expected, actual),
                own_error: None,
            },
            second_name: value.names[Side::Second],
            departs: !tolerance.agree_in_any_float_type(expected, actual),
            overflows: replacement.is_some_and(has_non_finite) && !has_non_finite(expected),
        }
    }
}

/// `expected` in the type of `actual`. `None` if it cannot take that place, or would change nothing.
fn in_place_of(actual: &Value, expected: &Value) -> Option<Value> {
    let (Value::Tensor(actual), Value::Tensor(expected)) = (actual, expected) else { return None };
    if actual == expected || actual.shape() != expected.shape() {
        return None;
    }
    if actual.data_type().is_float() && expected.data_type().is_float() {
        return Some(expected.in_float_type(actual.data_type()).into());
    }
    if actual.data_type() == expected.data_type() { Some(expected.clone().into()) } else { None }
}
