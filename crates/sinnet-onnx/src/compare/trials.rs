//! Running both models on set after set of inputs, and coming to a verdict.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use indexmap::IndexMap;
use sinnet_base::{ErrorKind, Result};

use super::Origin;
use super::guards::{MOST_ITERATIONS, is_cut_loop};
use super::inputs::{Edge, Generator, Layout};
use super::interface::Port;
use super::judge::Tolerance;
use super::random::Draw;
use super::{OutputReport, Report, Verdict};
use crate::evaluate::{Evaluator, Inputs, Session, Value};
use crate::graph::{Dim, Model, Type};

pub(super) const SIDES: [&str; 2] = ["first", "second"];

pub(super) struct Trials<'a> {
    pub(super) models: [&'a Model; 2],
    pub(super) ports: &'a [Port],
    /// For each output of the first model, the number of the second's.
    pub(super) pairing: Vec<usize>,
    pub(super) evaluator: Evaluator,
    pub(super) sessions: [Session; 2],
    pub(super) twins: Vec<Option<Session>>,
    pub(super) generator: Generator<'a>,
    pub(super) tolerance: Tolerance,
    pub(super) allows_rounding: bool,
    pub(super) origin: Origin,
    pub(super) draw: Draw,
    /// Whether the models' random operators may have got different values.
    pub(super) has_unpaired_randomness: bool,
    pub(super) report: Report,
    pub(super) progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The sizes at which each open dimension was compared.
    sizes: IndexMap<String, BTreeSet<usize>>,
    /// The first failure of one model on inputs that the other ran on, and the first of both.
    lone_failure: Option<String>,
    shared_failure: Option<String>,
    /// The first model whose loop was stopped.
    cut_side: Option<usize>,
    /// Whether a loop of the first model was stopped in an edge case.
    has_endless_edge: bool,
    /// The layout from which the edge cases start, among those that ran.
    plainest: Option<Layout>,
    /// How many trials were started.
    started: usize,
}

/// A verdict, with its reason.
type Finding = (Verdict, String);

/// Separates an evaluator's failure, which is a finding, from an error that ends the comparison.
pub(super) fn attempt<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if !matches!(error.kind(), ErrorKind::Custom(_)) => {
            let text = error.to_string();
            Ok(Err(if text.len() > 600 {
                format!("{}...", &text[..text.floor_char_boundary(600)])
            } else {
                text
            }))
        }
        other => other.map(Ok),
    }
}

/// One model's inputs, under its names for them.
pub(super) fn feed(ports: &[Port], side: usize, values: &[Option<Value>]) -> Inputs {
    ports
        .iter()
        .zip(values)
        .filter_map(|(port, value)| port.names[side].clone().zip(value.clone()))
        .collect()
}

/// What to add to a reason, to say which edge case showed it.
fn circumstance(edge: Option<Edge>) -> String {
    edge.map_or(String::new(), |edge| format!(", where {edge}"))
}

impl Trials<'_> {
    pub(super) fn run(mut self, layouts: Vec<Layout>) -> Result<Report> {
        let mut outcome = self.run_all(&layouts)?;
        if outcome.is_continue()
            && self.narrow_dimension().is_some()
            && self.progress.lone_failure.is_none()
        {
            let spare = self.generator.spare_layouts();
            outcome = self.run_all(&spare)?;
        }
        if outcome.is_continue() && self.generator.generates() && self.doubt().is_none() {
            outcome = self.run_edges()?;
        }
        let finding = match (outcome, self.doubt()) {
            (ControlFlow::Break(finding), _) => finding,
            (_, Some(doubt)) => (Verdict::Inconclusive, doubt),
            _ => (Verdict::Equal, self.agreement()),
        };
        (self.report.verdict, self.report.reason) = finding;
        Ok(self.report)
    }

    /// The reason for the verdict "equal".
    fn agreement(&self) -> String {
        let Tolerance { rtol, atol } = self.tolerance;
        let mut reason = format!(
            "{} finite values agree, floats within rtol {rtol:e} and atol {atol:e}",
            self.compared()
        );
        if self.progress.has_endless_edge {
            reason += "; edge cases on which the first model's loop did not end were not compared";
        }
        let spared = Vec::from_iter(self.generator.spared_operators.clone());
        if !spared.is_empty() {
            reason +=
                &format!("; edge cases that may crash {} were not tried", spared.join(" or "));
        }
        reason
    }

    fn run_all(&mut self, layouts: &[Layout]) -> Result<ControlFlow<Finding>> {
        for layout in layouts.iter().filter(|layout| layout.trials > 0) {
            layout
                .sizes
                .keys()
                .for_each(|name| _ = self.progress.sizes.entry(name.clone()).or_default());
            // A trial that fails, or gives nothing finite, is made up for by another.
            let attempts = layout.trials
                + if self.generator.retries() { layout.trials.clamp(8, 32) } else { 0 };
            let mut useful = 0;
            for _ in 0..attempts {
                let before = (self.compared(), self.report.noisy_trials);
                // If ordinary values give nothing finite, only the user knows where the model is meant to run.
                let finding = match self.generator.next(layout, before.0 > 0) {
                    Ok(values) => self.run_one(&values, None)?,
                    Err(reason) => Some((Verdict::Inconclusive, reason)),
                };
                if let Some(finding) = finding {
                    return Ok(ControlFlow::Break(finding));
                }
                useful += usize::from((self.compared(), self.report.noisy_trials) != before);
                if useful == layout.trials {
                    break;
                }
            }
            if useful > 0 {
                layout
                    .sizes
                    .iter()
                    .for_each(|(name, size)| _ = self.progress.sizes[name].insert(*size));
                if self.progress.plainest.as_ref().is_none_or(|best| layout.is_plainer_than(best)) {
                    self.progress.plainest = Some(layout.clone());
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Tries sizes of 0 and 1, NaN and the like, once ordinary inputs have shown no difference.
    fn run_edges(&mut self) -> Result<ControlFlow<Finding>> {
        let Some(usual) = self.progress.plainest.take() else {
            return Ok(ControlFlow::Continue(()));
        };
        for trial in self.generator.edge_trials(&usual) {
            let finding = match self.generator.edge_values(&trial) {
                Ok(Some(values)) => self.run_one(&values, Some(trial.edge))?,
                Ok(None) => None,
                Err(reason) => Some((Verdict::Inconclusive, reason)),
            };
            if let Some(finding) = finding {
                return Ok(ControlFlow::Break(finding));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn compared(&self) -> u64 {
        self.report.outputs.iter().map(|output| output.compared).sum()
    }

    /// One model's outputs, or why it gave none.
    fn run_side(
        &mut self,
        side: usize,
        values: &[Option<Value>],
        edge: Option<Edge>,
    ) -> Result<Result<Vec<Value>, String>> {
        let result = self.sessions[side](&feed(self.ports, side, values));
        let is_cut = result.as_ref().is_err_and(|error| is_cut_loop(&error.to_string()));
        if is_cut && side == 0 && edge.is_some() {
            // Halving a value until it is small, for one, never ends on an infinity.
            self.progress.has_endless_edge = true;
        } else if is_cut && self.progress.cut_side.is_none() {
            self.progress.cut_side = Some(side);
            self.keep_inputs(values);
        }
        Ok(match attempt(result)? {
            Ok(outputs) if outputs.len() != self.pairing.len() => {
                Err("it gave the wrong number of outputs".into())
            }
            outcome => outcome,
        })
    }

    /// Both models' outputs, or `None` after noting which failed.
    fn run_both(
        &mut self,
        values: &[Option<Value>],
        edge: Option<Edge>,
    ) -> Result<Option<[Vec<Value>; 2]>> {
        let first = self.run_side(0, values, edge)?;
        // Most models refuse some edge cases, and that is no evidence either way.
        if first.is_err() && edge.is_some() {
            return Ok(None);
        }
        match (first, self.run_side(1, values, edge)?) {
            (Ok(first), Ok(second)) => return Ok(Some([first, second])),
            (Err(cause), second) => {
                let is_alone = second.is_ok() && self.origin == Origin::Unrelated;
                self.note_failure(0, &cause, is_alone, values, edge);
            }
            (Ok(_), Err(cause)) => self.note_failure(1, &cause, true, values, edge),
        }
        Ok(None)
    }

    /// Returns a verdict if this trial settles it.
    fn run_one(&mut self, values: &[Option<Value>], edge: Option<Edge>) -> Result<Option<Finding>> {
        self.draw.choose(self.progress.started);
        self.progress.started += 1;
        let Some(mut outputs) = self.run_both(values, edge)? else { return Ok(None) };
        let second_as_run = outputs[1].clone();
        if edge == Some(Edge::Infinity) {
            self.excuse_lost_infinities(&mut outputs);
        }
        let (mut tallies, mut mismatch) = (self.report.outputs.clone(), None);
        for (tally, (first, &other)) in tallies.iter_mut().zip(outputs[0].iter().zip(&self.pairing))
        {
            let (compared, form) =
                (tally.compared, self.tolerance.judge(first, &outputs[1][other], tally));
            let OutputReport { name, differing, .. } = &tally;
            mismatch = mismatch.or(match form {
                Err(forms) => Some(format!("output {name:?} is {forms}")),
                Ok(()) => (*differing > 0).then(|| {
                    format!(
                        "{differing} of {} values of output {name:?} differ",
                        (tally.compared - compared).max(*differing)
                    )
                }),
            });
        }
        if mismatch.is_some() {
            if self.is_random(values, [&outputs[0], &second_as_run])? {
                // At an edge, such as a product of empty matrices, a runtime may return stale memory.
                let reason = "a model is random: it gives other outputs for the same inputs";
                return Ok(edge.is_none().then(|| (Verdict::Inconclusive, reason.into())));
            }
            if self.allows_rounding && self.is_rounding(values, &outputs)? {
                self.report.noisy_trials += 1;
                return Ok(None);
            }
            if self.has_unpaired_randomness {
                let reason = "the outputs differ, but the models' random operators do not pair up, so that may be chance";
                return Ok(Some((Verdict::Inconclusive, reason.into())));
            }
            self.report.first_departure = self.first_departure(values)?;
            self.keep_inputs(values);
        }
        (self.report.outputs, self.report.trials) = (tallies, self.report.trials + 1);
        Ok(mismatch.map(|reason| (Verdict::Different, reason + &circumstance(edge))))
    }

    fn keep_inputs(&mut self, values: &[Option<Value>]) {
        let named = self
            .ports
            .iter()
            .zip(values)
            .filter_map(|(port, value)| Some((port.name().to_owned(), value.clone()?)));
        self.report.inputs = named.collect();
    }

    fn note_failure(
        &mut self,
        side: usize,
        cause: &str,
        is_alone: bool,
        values: &[Option<Value>],
        edge: Option<Edge>,
    ) {
        self.report.failed_trials += 1;
        if !is_alone {
            self.progress.shared_failure.get_or_insert_with(|| cause.into());
        } else if self.progress.lone_failure.is_none() {
            let reason = format!(
                "the {} model fails on inputs that the {} runs on{}: {cause}",
                SIDES[side],
                SIDES[1 - side],
                circumstance(edge)
            );
            (self.progress.lone_failure, self.report.second_fails) = (Some(reason), side == 1);
            self.keep_inputs(values);
        }
    }

    /// A dimension that was compared at fewer than two sizes. One will do if the caller wants few trials.
    fn narrow_dimension(&self) -> Option<(&String, &BTreeSet<usize>)> {
        let is_narrow = |sizes: &BTreeSet<usize>| {
            sizes.len() < 2 && (self.generator.retries() || sizes.iter().all(|&size| size < 2))
        };
        self.progress.sizes.iter().find(|(_, sizes)| is_narrow(sizes))
    }

    /// Why trials that showed no difference do not show equality either.
    fn doubt(&self) -> Option<String> {
        let (Report { trials, noisy_trials, outputs, .. }, progress) =
            (&self.report, &self.progress);
        let cause = progress.shared_failure.as_deref().unwrap_or_default();
        let is_always_empty = |at: usize| matches!(&self.models[0].graph.outputs[at].value_type, Some(Type::Tensor(_, Some(dims))) if dims.contains(&Dim::Fixed(0)));
        let blind = outputs
            .iter()
            .enumerate()
            .find(|(at, output)| output.compared == 0 && !is_always_empty(*at));
        if let Some(side) = progress.cut_side {
            Some(format!(
                "a loop of the {} model was stopped after {MOST_ITERATIONS} iterations, so its result was not compared; give all inputs, or ranges on which it ends sooner",
                SIDES[side]
            ))
        } else if let Some(reason) = &progress.lone_failure {
            Some(reason.clone())
        } else if trials + noisy_trials == 0 {
            let hint = if self.generator.generates() {
                " on any generated inputs; give inputs, shapes or ranges"
            } else {
                " on these inputs"
            };
            Some(format!("the first model does not run{hint}: {cause}"))
        } else if 3 * trials < *noisy_trials {
            Some("the first model's own rounding passes the tolerance on most inputs, and so may hide a difference; give ranges or a wider tolerance".into())
        } else if let Some((_, output)) = blind {
            Some(format!(
                "output {:?} was always NaN, infinite or empty, so nothing finite was compared; give inputs or ranges",
                output.name
            ))
        } else if let Some((input, axis)) = self.generator.frozen_axis() {
            Some(format!(
                "they agree at the only size that one model allows for axis {axis} of {input:?}; give that size if no other matters"
            ))
        } else if self.compared() == 0 {
            Some("the models have no output with an element, so nothing finite was compared".into())
        } else {
            let (name, sizes) = self.narrow_dimension()?;
            let cause = progress
                .shared_failure
                .as_ref()
                .map_or(String::new(), |cause| format!(". At other sizes: {cause}"));
            Some(format!("{name} was compared only at the sizes {sizes:?}; give shapes{cause}"))
        }
    }
}
