//! One trial: running both models, and deciding what their outputs show.

use sinnet_base::Result;
use sinnet_ops::difference::Closeness;

use super::{Conclusion, Sample, Trials};
use crate::compare::infinities::excuse_differences;
use crate::compare::inputs::{EdgeCase, ShapeSet, SpecialValue};
use crate::compare::interface::TrialValues;
use crate::compare::options::Origin;
use crate::compare::outputs::{Judgement, is_worse, worst_error};
use crate::compare::report::{OutputReport, Verdict};
use crate::compare::runner::{Attempt, Failure};
use crate::compare::side::Side;
use crate::compare::tolerance::has_non_finite;
use crate::evaluate::Value;

/// The inputs of one trial.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub(super) values: &'a TrialValues,
    pub(super) shapes: &'a ShapeSet,
    /// `None` for an ordinary trial.
    pub(super) edge_case: Option<EdgeCase>,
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

impl Trials<'_, '_> {
    /// Runs both models once, and compares their outputs.
    pub(super) fn run_trial(&mut self, trial: Trial) -> Result<Option<Conclusion>> {
        self.seed_offset.set_for_trial(self.started_count);
        self.started_count += 1;
        self.clock.note_trial(trial.shapes.cost);
        let Some(raw_outputs) = self.outputs_of_both(trial)? else {
            return Ok(None);
        };
        let mut outputs = raw_outputs.clone();
        if trial.edge_case == Some(EdgeCase::Value(SpecialValue::Infinity)) {
            excuse_differences(self.runner, self.origin, &mut outputs);
        }

        let constraints = self.generator.constraints;
        let earlier = &self.evidence.report.outputs;
        let Judgement { totals, mismatch } =
            Judgement::of(&outputs, &self.runner.output_partners, earlier, constraints.options);
        let Some(mismatch) = mismatch else {
            self.count_agreement(trial, totals);
            return Ok(None);
        };

        if self.runner.is_nondeterministic(self.tolerance, trial.values, &raw_outputs)? {
            // In an edge case, such as a matmul of empty matrices, a runtime may return stale memory.
            if trial.edge_case.is_some() {
                return Ok(None);
            }
            let reason = "a model is random: it gives other outputs for the same inputs";
            return Ok(Some(Conclusion::inconclusive(reason)));
        }
        if let Some(rounding_check) = &mut self.rounding_check
            && rounding_check.explains(self.runner, trial.values, &outputs)?
        {
            self.evidence.report.noisy_trials += 1;
            return Ok(None);
        }
        if self.has_unpaired_randomness {
            let reason = "the outputs differ, but the models' random operators do not pair up, \
                          so that may be chance";
            return Ok(Some(Conclusion::inconclusive(reason)));
        }

        self.put_inputs_in_report(trial);
        self.keep_as_sample(trial, worst_error(&totals));
        self.evidence.report.outputs = totals;
        self.evidence.report.trials += 1;
        let mut reason = mismatch + &trial.edge_case_clause();
        if constraints.generates_inputs() && outputs[Side::First].iter().any(has_non_finite) {
            reason += "; the first model is itself not finite on these inputs, so if it is not \
                       meant for them, give a --range";
        }
        Ok(Some(Conclusion { verdict: Verdict::Different, reason }))
    }

    /// Counts a trial in which the models agree. Each output keeps the error of its worst ordinary trial.
    fn count_agreement(&mut self, trial: Trial, mut totals: Vec<OutputReport>) {
        let is_ordinary = trial.edge_case.is_none();
        let error = worst_error(&totals);
        // Without a cosine to meet, later trials are more extreme, and show less of the model's use.
        let is_better_sample = match &self.sample {
            Some(sample) => {
                self.generator.constraints.options.min_cosine.is_some()
                    && is_worse(error, sample.error)
            }
            None => is_ordinary,
        };
        if is_better_sample {
            self.keep_as_sample(trial, error);
        }

        for (total, earlier) in totals.iter_mut().zip(&self.evidence.report.outputs) {
            if !(is_ordinary && is_worse(total.error, earlier.error)) {
                total.error = earlier.error;
            }
        }
        self.evidence.report.outputs = totals;
        self.evidence.report.trials += 1;
    }

    fn keep_as_sample(&mut self, trial: Trial, error: Option<Closeness>) {
        let number = self.started_count - 1;
        self.sample = Some(Sample { values: trial.values.to_vec(), number, error });
    }

    /// Both models' outputs, or `None` after noting which failed.
    fn outputs_of_both(&mut self, trial: Trial) -> Result<Option<[Vec<Value>; 2]>> {
        let first = self.outputs_of(Side::First, trial)?;
        if let Err(failure) = &first {
            if failure.is_over_memory {
                self.note_lack_of_memory(trial);
                return Ok(None);
            }
            // Most models refuse some edge cases, and that is no evidence either way.
            if trial.edge_case.is_some() {
                return Ok(None);
            }
        }
        let second = self.outputs_of(Side::Second, trial)?;
        match (first, second) {
            (Ok(first), Ok(second)) => return Ok(Some([first, second])),
            (_, Err(failure)) if failure.is_over_memory => {
                self.note_lack_of_memory(trial);
                return Ok(None);
            }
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
        if outcome.as_ref().is_err_and(|failure| failure.is_stopped_loop) {
            self.note_stopped_loop(side, trial);
        }
        Ok(outcome)
    }

    fn note_lack_of_memory(&mut self, trial: Trial) {
        self.evidence.note_lack_of_memory(trial.shapes);
        self.evidence.report.skipped_trials += 1;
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
