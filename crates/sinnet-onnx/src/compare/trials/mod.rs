//! Running both models on one set of inputs after another, until there is a verdict.

mod single;

use single::Trial;
use sinnet_base::Result;
use sinnet_ops::difference::Closeness;

use super::budget::Clock;
use super::evidence::Evidence;
use super::inputs::{Generator, Magnitudes, ShapeSet};
use super::options::Origin;
use super::random_ops::SeedOffset;
use super::report::{OutputReport, Report, Verdict};
use super::rounding::RoundingCheck;
use super::runner::Runner;
use super::side::Side;
use super::tolerance::Tolerance;
use crate::evaluate::Value;

/// Bounds on how many trials a set of shapes may add to make up for useless ones.
const MIN_RETRIES: usize = 8;
const MAX_RETRIES: usize = 32;
/// The share of the time that the ordinary trials may take. The rest is for edge cases.
const ORDINARY_SHARE: f64 = 0.6;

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

/// The trial to look into afterwards: the one that showed a difference, or else a usual one.
pub(super) struct Sample {
    pub(super) values: Vec<Option<Value>>,
    /// How many trials came before it, which settles the values of random operators.
    pub(super) number: usize,
    /// The error of its worst output.
    error: Option<Closeness>,
}

/// A comparison in progress. Its `run_*` methods return `Some` as soon as the verdict is settled.
pub(super) struct Trials<'a, 'b> {
    runner: &'b mut Runner<'a>,
    generator: &'b mut Generator<'a>,
    origin: Origin,
    tolerance: Tolerance,
    /// `None` if differences count even where rounding explains them.
    rounding_check: Option<RoundingCheck<'a>>,
    seed_offset: &'b SeedOffset,
    /// Whether the two models' random operators may get different values.
    has_unpaired_randomness: bool,
    evidence: Evidence,
    /// The shapes that the edge cases start from: the best of those that ran.
    edge_case_base: Option<ShapeSet>,
    /// Whether an edge case was dropped because a loop of the first model did not end on it.
    dropped_endless_edge_case: bool,
    started_count: usize,
    clock: Clock,
    sample: Option<Sample>,
}

impl<'a, 'b> Trials<'a, 'b> {
    pub(super) fn new(
        runner: &'b mut Runner<'a>,
        generator: &'b mut Generator<'a>,
        origin: Origin,
        seed_offset: &'b SeedOffset,
        has_unpaired_randomness: bool,
    ) -> Self {
        let constraints = generator.constraints;
        let options = constraints.options;
        let tolerance = Tolerance { rtol: options.rtol, atol: options.atol };
        let excuses_rounding = constraints.generates_inputs()
            && !options.has_tighter_tolerance()
            && options.min_cosine.is_none();
        let rounding_check = if excuses_rounding {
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
            clock: Clock::start(options.seconds_for_trials()),
            sample: None,
        }
    }

    /// Runs the whole comparison, starting with the trials of `shape_sets`.
    pub(super) fn run(mut self, shape_sets: &[ShapeSet]) -> Result<(Report, Option<Sample>)> {
        let Conclusion { verdict, reason } = self.conclude(shape_sets)?;
        Ok((Report { verdict, reason, ..self.evidence.report }, self.sample))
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

        // A quantized model is not meant for edge cases.
        if constraints.generates_inputs()
            && constraints.options.min_cosine.is_none()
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
        let mut reason = match self.generator.constraints.options.min_cosine {
            Some(cosine) => format!(
                "{count} finite values agree, floats to a cosine of {cosine} or within the tolerance"
            ),
            None if count == 0 => "the outputs are empty, and have the same shapes".to_owned(),
            None => format!(
                "{count} finite values agree, floats within rtol {rtol:e} and atol {atol:e}"
            ),
        };
        for mask in &self.evidence.masks {
            reason += &format!("; {mask:?} was tried only as ones followed by zeros");
        }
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
        let mut done = 0;
        let total = shape_sets.iter().map(|shapes| shapes.trials).sum();
        for shapes in shape_sets.iter().filter(|shapes| shapes.trials > 0) {
            if let Some(conclusion) = self.run_shape_set(shapes, done, total)? {
                return Ok(Some(conclusion));
            }
            done += shapes.trials;
        }
        Ok(None)
    }

    /// Runs the ordinary trials of one set of shapes. `done` of `total` trials were planned before them.
    fn run_shape_set(
        &mut self,
        shapes: &ShapeSet,
        done: usize,
        total: usize,
    ) -> Result<Option<Conclusion>> {
        let constraints = self.generator.constraints;
        self.evidence.note_dimensions(shapes);

        // A trial that fails, or gives nothing finite, is made up for by another.
        let mut max_trials = shapes.trials;
        if constraints.trial_count_is_automatic() {
            max_trials += shapes.trials.clamp(MIN_RETRIES, MAX_RETRIES);
        }
        // Each set stops at its share of the time, so that later ones get their turn.
        let time_share = ORDINARY_SHARE * (done + shapes.trials) as f64 / total as f64;

        let mut useful_trials = 0;
        for started in 0..max_trials {
            let has_time = if started == 0 {
                shapes.reaches_changed_table
                    || self.evidence.needs_more_sizes(constraints)
                    || self.clock.has_time_for(shapes.cost, ORDINARY_SHARE)
            } else {
                self.clock.has_time_for(shapes.cost, time_share)
            };
            if !self.has_memory_for(shapes) || !has_time {
                self.evidence.report.skipped_trials += shapes.trials - useful_trials;
                break;
            }
            constraints.options.show_progress("trials", done + useful_trials, total)?;

            let compared_before = self.evidence.compared_count();
            let noisy_before = self.evidence.report.noisy_trials;
            let values = match self.generator.values.next(shapes, self.magnitudes()) {
                Ok(values) => values,
                Err(reason) => return Ok(Some(Conclusion::inconclusive(reason))),
            };
            if let Some(conclusion) =
                self.run_trial(Trial { values: &values, shapes, edge_case: None })?
            {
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

    fn has_memory_for(&mut self, shapes: &ShapeSet) -> bool {
        let has_memory = self.generator.constraints.has_memory_for(shapes.bytes);
        if !has_memory {
            self.evidence.note_lack_of_memory(shapes);
        }
        has_memory
    }

    /// The numbers that the next ordinary trial may use.
    fn magnitudes(&self) -> Magnitudes {
        if self.generator.constraints.options.min_cosine.is_some() {
            // A quantized model clips numbers that are larger than those it was made for.
            Magnitudes::StandardNormal
        } else if self.evidence.compared_count() == 0 {
            // If ordinary values give nothing finite, only the user knows what the model is meant
            // for. Agreement on extreme values alone would prove little.
            Magnitudes::Ordinary
        } else {
            Magnitudes::Any
        }
    }

    /// Tries sizes of 0 and 1, NaN and the like, once ordinary inputs have shown no difference.
    fn run_edge_cases(&mut self) -> Result<Option<Conclusion>> {
        let Some(base) = self.edge_case_base.take() else {
            return Ok(None);
        };
        let plan = self.generator.edge_cases.plan(&base, &mut self.generator.shapes);
        for (done, planned) in plan.iter().enumerate() {
            let shapes = &planned.shapes;
            if !self.has_memory_for(shapes) || !self.clock.has_time_for(shapes.cost, 1.0) {
                self.evidence.report.skipped_trials += 1;
                continue;
            }
            self.generator.constraints.options.show_progress("edge cases", done, plan.len())?;
            let generated = self.generator.edge_cases.values(planned, &mut self.generator.values);
            let values = match generated {
                Ok(Some(values)) => values,
                Ok(None) => continue,
                Err(reason) => return Ok(Some(Conclusion::inconclusive(reason))),
            };
            let trial = Trial { values: &values, shapes, edge_case: Some(planned.edge_case) };
            if let Some(conclusion) = self.run_trial(trial)? {
                return Ok(Some(conclusion));
            }
        }
        Ok(None)
    }
}
