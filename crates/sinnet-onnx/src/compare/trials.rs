//! Running both models on one set of inputs after another, until there is a verdict.

use sinnet_base::Result;

use super::diagnose::{first_departure, is_nondeterministic};
use super::evidence::Evidence;
use super::infinities::excuse_differences;
use super::inputs::{EdgeCase, Generator, Magnitudes, ShapeSet, SpecialValue};
use super::interface::TrialValues;
use super::options::Origin;
use super::random_ops::SeedOffset;
use super::report::{OutputReport, Report, Verdict};
use super::rounding::RoundingCheck;
use super::runner::{Attempt, Failure, Runner};
use super::side::Side;
use super::tolerance::Tolerance;
use crate::evaluate::Value;

/// Bounds on how many trials a set of shapes may add to make up for useless ones.
const MIN_RETRIES: usize = 8;
const MAX_RETRIES: usize = 32;

/// A verdict, with its reason.
struct Conclusion {
    verdict: Verdict,
    reason: String,
}

impl Conclusion {
    fn inconclusive(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Inconclusive, reason: reason.into() }
    }
}

/// The inputs of one trial.
#[derive(Clone, Copy)]
struct Trial<'a> {
    values: &'a TrialValues,
    /// `None` for an ordinary trial.
    edge_case: Option<EdgeCase>,
}

impl Trial<'_> {
    /// A clause that names the edge case in a reason. It is empty for an ordinary trial.
    fn edge_case_clause(self) -> String {
        match self.edge_case {
            Some(edge_case) => format!(", where {edge_case}"),
            None => String::new(),
        }
    }
}

/// A comparison in progress. Its `run_*` methods return `Some` as soon as the verdict is settled.
pub(super) struct Trials<'a> {
    runner: Runner<'a>,
    generator: Generator<'a>,
    origin: Origin,
    tolerance: Tolerance,
    /// `None` if differences count even where rounding explains them.
    rounding_check: Option<RoundingCheck<'a>>,
    seed_offset: SeedOffset,
    /// Whether the two models' random operators may get different values.
    has_unpaired_randomness: bool,
    evidence: Evidence,
    /// The shapes that the edge cases start from: the best of those that ran.
    edge_case_base: Option<ShapeSet>,
    /// Whether an edge case was dropped because a loop of the first model did not end on it.
    dropped_endless_edge_case: bool,
    started_count: usize,
}

impl<'a> Trials<'a> {
    pub(super) fn new(
        runner: Runner<'a>,
        generator: Generator<'a>,
        origin: Origin,
        seed_offset: SeedOffset,
        has_unpaired_randomness: bool,
    ) -> Self {
        let constraints = generator.constraints;
        let options = constraints.options;
        let tolerance = Tolerance { rtol: options.rtol, atol: options.atol };
        let rounding_check = if constraints.generates_inputs() && !options.has_tighter_tolerance() {
            Some(RoundingCheck::new(tolerance, constraints, generator.values.model_numbers()))
        } else {
            None
        };

        let mut report = Report::new(Verdict::Inconclusive, String::new(), &runner.evaluator);
        let [first, second] = &runner.models;
        for (output, &partner) in first.graph.outputs.iter().zip(&runner.output_partners) {
            report.outputs.push(OutputReport {
                name: output.name.clone(),
                second_name: second.graph.outputs[partner].name.clone(),
                ..OutputReport::default()
            });
        }

        Self {
            runner,
            generator,
            origin,
            tolerance,
            rounding_check,
            seed_offset,
            has_unpaired_randomness,
            evidence: Evidence::new(report),
            edge_case_base: None,
            dropped_endless_edge_case: false,
            started_count: 0,
        }
    }

    /// Runs the whole comparison, starting with the trials of `shape_sets`.
    pub(super) fn run(mut self, shape_sets: &[ShapeSet]) -> Result<Report> {
        let Conclusion { verdict, reason } = self.conclude(shape_sets)?;
        Ok(Report { verdict, reason, ..self.evidence.report })
    }

    fn conclude(&mut self, shape_sets: &[ShapeSet]) -> Result<Conclusion> {
        if let Some(conclusion) = self.run_shape_sets(shape_sets)? {
            return Ok(conclusion);
        }

        // The models may have refused most of the usual sizes. Others may suit them better.
        let constraints = self.generator.constraints;
        let needs_more_sizes = self.evidence.undertested_dimension(constraints).is_some();
        if needs_more_sizes && self.evidence.one_sided_failure.is_none() {
            let fallback_sets = self.generator.shapes.fallback_sets();
            if let Some(conclusion) = self.run_shape_sets(&fallback_sets)? {
                return Ok(conclusion);
            }
        }

        if constraints.generates_inputs()
            && self.doubt().is_none()
            && let Some(conclusion) = self.run_edge_cases()?
        {
            return Ok(conclusion);
        }

        Ok(match self.doubt() {
            Some(doubt) => Conclusion::inconclusive(doubt),
            None => Conclusion { verdict: Verdict::Equal, reason: self.reason_for_equality() },
        })
    }

    fn doubt(&self) -> Option<String> {
        self.evidence.doubt(self.generator.constraints, &self.runner.models[Side::First])
    }

    fn reason_for_equality(&self) -> String {
        let Tolerance { rtol, atol } = self.tolerance;
        let count = self.evidence.compared_count();
        let mut reason =
            format!("{count} finite values agree, floats within rtol {rtol:e} and atol {atol:e}");
        if self.dropped_endless_edge_case {
            reason += "; edge cases on which the first model's loop did not end were not compared";
        }
        let avoided = self.generator.edge_cases.avoided_operators();
        if !avoided.is_empty() {
            let operators = avoided.join(" or ");
            reason += &format!("; edge cases that may crash {operators} were not tried");
        }
        reason
    }

    fn run_shape_sets(&mut self, shape_sets: &[ShapeSet]) -> Result<Option<Conclusion>> {
        for shapes in shape_sets {
            if shapes.trials > 0
                && let Some(conclusion) = self.run_shape_set(shapes)?
            {
                return Ok(Some(conclusion));
            }
        }
        Ok(None)
    }

    /// Runs the ordinary trials of one set of shapes.
    fn run_shape_set(&mut self, shapes: &ShapeSet) -> Result<Option<Conclusion>> {
        self.evidence.note_dimensions(shapes);

        // A trial that fails, or gives nothing finite, is made up for by another.
        let mut max_trials = shapes.trials;
        if self.generator.constraints.trial_count_is_automatic() {
            max_trials += shapes.trials.clamp(MIN_RETRIES, MAX_RETRIES);
        }

        let mut useful_trials = 0;
        for _ in 0..max_trials {
            let compared_before = self.evidence.compared_count();
            let noisy_before = self.evidence.report.noisy_trials;
            // If ordinary values give nothing finite, only the user knows what the model is meant
            // for. Agreement on extreme values alone would prove little.
            let magnitudes =
                if compared_before > 0 { Magnitudes::Any } else { Magnitudes::Ordinary };
            let values = match self.generator.values.next(shapes, magnitudes) {
                Ok(values) => values,
                Err(reason) => return Ok(Some(Conclusion::inconclusive(reason))),
            };
            if let Some(conclusion) = self.run_trial(Trial { values: &values, edge_case: None })? {
                return Ok(Some(conclusion));
            }
            if self.evidence.compared_count() > compared_before
                || self.evidence.report.noisy_trials > noisy_before
            {
                useful_trials += 1;
            }
            if useful_trials == shapes.trials {
                break;
            }
        }

        if useful_trials > 0 {
            self.evidence.note_compared_sizes(shapes);
            if self.edge_case_base.as_ref().is_none_or(|base| shapes.is_better_base_than(base)) {
                self.edge_case_base = Some(shapes.clone());
            }
        }
        Ok(None)
    }

    /// Tries sizes of 0 and 1, NaN and the like, once ordinary inputs have shown no difference.
    fn run_edge_cases(&mut self) -> Result<Option<Conclusion>> {
        let Some(base) = self.edge_case_base.take() else {
            return Ok(None);
        };
        for planned in self.generator.edge_cases.plan(&base, &mut self.generator.shapes) {
            let generated = self.generator.edge_cases.values(&planned, &mut self.generator.values);
            let values = match generated {
                Ok(Some(values)) => values,
                Ok(None) => continue,
                Err(reason) => return Ok(Some(Conclusion::inconclusive(reason))),
            };
            let trial = Trial { values: &values, edge_case: Some(planned.edge_case) };
            if let Some(conclusion) = self.run_trial(trial)? {
                return Ok(Some(conclusion));
            }
        }
        Ok(None)
    }

    /// Runs both models once, and compares their outputs.
    fn run_trial(&mut self, trial: Trial) -> Result<Option<Conclusion>> {
        self.seed_offset.set_for_trial(self.started_count);
        self.started_count += 1;
        let Some(raw_outputs) = self.outputs_of_both(trial)? else {
            return Ok(None);
        };
        let mut outputs = raw_outputs.clone();
        if trial.edge_case == Some(EdgeCase::Value(SpecialValue::Infinity)) {
            excuse_differences(&self.runner, self.origin, &mut outputs);
        }

        // These totals replace the report's only if the trial turns out to count.
        let mut totals = self.evidence.report.outputs.clone();
        let Some(mismatch) = self.compare_outputs(&outputs, &mut totals) else {
            self.count_trial(totals);
            return Ok(None);
        };

        if is_nondeterministic(&mut self.runner, self.tolerance, trial.values, &raw_outputs)? {
            // In an edge case, such as a matmul of empty matrices, a runtime may return stale memory.
            if trial.edge_case.is_some() {
                return Ok(None);
            }
            let reason = "a model is random: it gives other outputs for the same inputs";
            return Ok(Some(Conclusion::inconclusive(reason)));
        }
        if let Some(rounding_check) = &mut self.rounding_check
            && rounding_check.explains(&mut self.runner, trial.values, &outputs)?
        {
            self.evidence.report.noisy_trials += 1;
            return Ok(None);
        }
        if self.has_unpaired_randomness {
            let reason = "the outputs differ, but the models' random operators do not pair up, \
                          so that may be chance";
            return Ok(Some(Conclusion::inconclusive(reason)));
        }

        self.evidence.report.first_departure =
            first_departure(&self.runner, self.tolerance, trial.values)?;
        self.put_inputs_in_report(trial);
        self.count_trial(totals);
        let reason = mismatch + &trial.edge_case_clause();
        Ok(Some(Conclusion { verdict: Verdict::Different, reason }))
    }

    /// Adds every pair of outputs to `totals`, and describes the first that disagrees.
    fn compare_outputs(
        &self,
        [first, second]: &[Vec<Value>; 2],
        totals: &mut [OutputReport],
    ) -> Option<String> {
        let mut first_mismatch = None;
        for (index, total) in totals.iter_mut().enumerate() {
            let partner = self.runner.output_partners[index];
            let compared_before = total.compared;
            let mismatch = match self.tolerance.compare(&first[index], &second[partner], total) {
                Err(types) => format!("output {:?} is {types}", total.name),
                Ok(()) if total.differing > 0 => {
                    let OutputReport { name, differing, compared, .. } = &*total;
                    // A NaN can differ, but does not count as compared.
                    let count = (compared - compared_before).max(*differing);
                    format!("{differing} of {count} values of output {name:?} differ")
                }
                Ok(()) => continue,
            };
            first_mismatch.get_or_insert(mismatch);
        }
        first_mismatch
    }

    fn count_trial(&mut self, totals: Vec<OutputReport>) {
        self.evidence.report.outputs = totals;
        self.evidence.report.trials += 1;
    }

    /// Both models' outputs, or `None` after noting which failed.
    fn outputs_of_both(&mut self, trial: Trial) -> Result<Option<[Vec<Value>; 2]>> {
        let first = self.outputs_of(Side::First, trial)?;
        // Most models refuse some edge cases, and that is no evidence either way.
        if first.is_err() && trial.edge_case.is_some() {
            return Ok(None);
        }
        let second = self.outputs_of(Side::Second, trial)?;
        match (first, second) {
            (Ok(first), Ok(second)) => return Ok(Some([first, second])),
            (Ok(_), Err(failure)) => self.note_one_sided_failure(Side::Second, &failure, trial),
            // A rewritten model may run on more inputs than its original, so that is no fault.
            (Err(failure), Ok(_)) if self.origin == Origin::Unrelated => {
                self.note_one_sided_failure(Side::First, &failure, trial);
            }
            (Err(failure), _) => {
                self.evidence.neutral_failure.get_or_insert(failure.message);
            }
        }
        self.evidence.report.failed_trials += 1;
        Ok(None)
    }

    /// One model's outputs, or why it gave none.
    fn outputs_of(&mut self, side: Side, trial: Trial) -> Result<Attempt<Vec<Value>>> {
        let outcome = self.runner.run(side, trial.values)?;
        match &outcome {
            Ok(outputs) if outputs.len() != self.runner.output_partners.len() => {
                let message = "it gave the wrong number of outputs".into();
                return Ok(Err(Failure { message, is_stopped_loop: false }));
            }
            Err(failure) if failure.is_stopped_loop => self.note_stopped_loop(side, trial),
            _ => {}
        }
        Ok(outcome)
    }

    fn note_stopped_loop(&mut self, side: Side, trial: Trial) {
        if side == Side::First && trial.edge_case.is_some() {
            // This is expected: halving a value until it is small never ends on an infinity.
            self.dropped_endless_edge_case = true;
        } else if self.evidence.stopped_loop.is_none() {
            self.evidence.stopped_loop = Some(side);
            self.put_inputs_in_report(trial);
        }
    }

    fn note_one_sided_failure(&mut self, side: Side, failure: &Failure, trial: Trial) {
        if self.evidence.one_sided_failure.is_some() {
            return;
        }
        self.evidence.one_sided_failure = Some(format!(
            "the {side} model fails on inputs that the {} runs on{}: {}",
            side.other(),
            trial.edge_case_clause(),
            failure.message
        ));
        self.evidence.report.second_fails = side == Side::Second;
        self.put_inputs_in_report(trial);
    }

    fn put_inputs_in_report(&mut self, trial: Trial) {
        let mut named = Vec::new();
        for (input, value) in self.runner.inputs.iter().zip(trial.values) {
            if let Some(value) = value {
                named.push((input.name().to_owned(), value.clone()));
            }
        }
        self.evidence.report.inputs = named;
    }
}
