//! Whether two models compute the same thing.
//!
//! A comparison takes these steps:
//!
//! 1. `interface` pairs the inputs and outputs of the two models.
//! 2. `random_ops` gives their random operators equal seeds, and `guards` keeps a generated input from
//!    hanging or crashing the evaluator. `runner` loads the models that result.
//! 3. `trials` runs both on many sets of inputs from `inputs`, within the `budget`. One such run is a
//!    *trial*. `outputs` judges it, with `tolerance`.
//! 4. If outputs disagree, `infinities` and `rounding` look for a harmless cause.
//! 5. If none do, `evidence` decides whether enough was compared to call the models equal.
//! 6. `trace` follows one trial through both graphs, and `timing` measures their speed.

mod assert;
mod budget;
mod evidence;
mod generate;
mod guards;
mod infinities;
mod inputs;
mod interface;
mod options;
mod outputs;
mod random_ops;
mod report;
mod rounding;
mod runner;
mod side;
mod timing;
mod tolerance;
mod trace;
mod trials;

pub use assert::{IntoModel, assert_numerically_equal};
pub use budget::{OnProgress, Progress};
pub(crate) use generate::run_once;
pub use generate::{generate_inputs, generate_random_inputs};
use inputs::{Constraints, Generator, Magnitudes};
use interface::{PairedInput, inputs_for, pair_inputs, pair_outputs};
pub(crate) use options::Origin;
pub use options::{Args, CompareOptions};
use random_ops::SeedOffset;
pub use report::{Discrepancy, OutputReport, Report, Timing, ValueReport, Verdict};
use runner::{LoadFailure, Runner};
use side::Side;
use sinnet_base::{Error, Result};
pub use tolerance::Tolerance;
use trace::Tracer;
use trials::Trials;

use crate::evaluate::{Evaluator, Inputs, Value};
use crate::graph::Model;

/// Runs both models on the same inputs, and compares their outputs.
///
/// It fails on a malformed model or a bad option, and if there is no evaluator. A model that the
/// evaluator cannot run is not an error, but an [inconclusive](Verdict::Inconclusive) report.
pub fn compare(first: &Model, second: &Model, options: &CompareOptions) -> Result<Report> {
    compare_from(Origin::Unrelated, [first, second], options)
}

/// Like [`compare`], for a second model that may have been made from the first.
pub(crate) fn compare_from(
    origin: Origin,
    originals: [&Model; 2],
    options: &CompareOptions,
) -> Result<Report> {
    options.check()?;
    for model in originals {
        model.check()?;
    }
    let evaluator = options.chosen_evaluator()?;
    if options.time && evaluator.for_timing().is_none() {
        return Err(Error::invalid(format!(
            "timing needs ONNX Runtime, and the evaluator is {}",
            evaluator.name()
        )));
    }

    let inputs = match pair_inputs(originals) {
        Ok(inputs) => inputs,
        Err(conflict) => return Ok(Report::new(Verdict::Different, conflict, &evaluator)),
    };
    let output_partners = match pair_outputs(originals) {
        Ok(partners) => partners,
        Err(conflict) => return Ok(Report::new(Verdict::Different, conflict, &evaluator)),
    };
    let constraints = Constraints::read(originals, &inputs, options)?;
    let comparison = Comparison { origin, originals, inputs: &inputs, output_partners, evaluator };
    let mut report = comparison.run(&constraints)?;

    // Models that take other float types are run for their errors, but one cannot stand in for the other.
    if options.min_cosine.is_none()
        && let Some(conflict) = inputs.iter().find_map(PairedInput::float_type_conflict)
    {
        report.verdict = Verdict::Different;
        report.reason = conflict;
    }
    Ok(report)
}

/// Two models whose inputs and outputs correspond.
struct Comparison<'a> {
    origin: Origin,
    originals: [&'a Model; 2],
    inputs: &'a [PairedInput],
    output_partners: Vec<usize>,
    evaluator: Evaluator,
}

impl<'a> Comparison<'a> {
    fn run(&self, constraints: &'a Constraints<'a>) -> Result<Report> {
        let options = constraints.options;
        let mut generator = Generator::new(self.originals, constraints)?;
        let mut evaluator = self.evaluator.for_checking(constraints.max_bytes());

        let mut models = self.originals.map(Model::clone);
        let seed_offset = SeedOffset::new(options.seed);
        let seeded = random_ops::with_equal_seeds(self.originals)?;
        let is_random = seeded.is_some();
        let mut has_unpaired_randomness = false;
        if let Some(seeded) = seeded {
            models = seeded.models;
            has_unpaired_randomness = !seeded.are_paired;
            evaluator = seed_offset.wrap(evaluator);
        }

        // The caller answers for inputs of their own, so only generated ones need guards.
        if constraints.generates_inputs() {
            for model in &mut models {
                if let Some(guarded) = guards::with_guards(model)? {
                    *model = guarded;
                }
            }
        }

        let partners = self.output_partners.clone();
        let mut runner = match Runner::load(models, self.inputs, partners, &evaluator)? {
            Ok(runner) => runner,
            Err(LoadFailure { side, message }) => {
                let reason = format!("the evaluator cannot load the {side} model: {message}");
                let mut report = Report::new(Verdict::Inconclusive, reason, &evaluator);
                report.second_fails = side == Side::Second;
                return Ok(report);
            }
        };

        generator.find_sum(|values| Ok(runner.run(Side::First, values)?.is_ok()))?;
        let mut shape_sets = generator.shapes.usual_sets()?;
        if is_random && !constraints.generates_inputs() {
            // The inputs are always the same, but the operators' random values still vary.
            shape_sets[0].trials = random_ops::OFFSET_COUNT;
        }
        let trials = Trials::new(
            &mut runner,
            &mut generator,
            self.origin,
            &seed_offset,
            has_unpaired_randomness,
        );
        let (mut report, sample) = trials.run(&shape_sets)?;
        let Some(sample) = sample else { return Ok(report) };

        let mut timed_values = None;
        if options.time {
            timed_values =
                typical_values(&mut generator, &mut runner)?.or(Some(sample.values.clone()));
        }
        // What follows loads the models again, so these make room.
        let models = runner.into_models();

        let is_traced = report.verdict == Verdict::Different || options.min_cosine.is_some();
        if options.trace.unwrap_or(is_traced) {
            seed_offset.set_for_trial(sample.number);
            let tracer = Tracer {
                originals: self.originals,
                models: &models,
                inputs: self.inputs_for_both(&sample.values),
                output_partners: &self.output_partners,
                evaluator: &evaluator,
                options,
            };
            tracer.fill_in(&mut report)?;
            report.first_departure.take_if(|_| report.verdict != Verdict::Different);
        }
        if let Some(values) = timed_values
            && let Some(evaluator) = self.evaluator.for_timing()
        {
            let inputs = self.inputs_for_both(&values);
            report.timing = Some(timing::time_both(self.originals, &inputs, &evaluator, options)?);
        }
        Ok(report)
    }

    fn inputs_for_both(&self, values: &[Option<Value>]) -> [Inputs; 2] {
        Side::BOTH.map(|side| inputs_for(side, self.inputs, values))
    }
}

/// Inputs of a usual size, if both models run on them.
fn typical_values(
    generator: &mut Generator,
    runner: &mut Runner,
) -> Result<Option<Vec<Option<Value>>>> {
    let Some(shapes) = generator.shapes.typical_set() else { return Ok(None) };
    let Ok(values) = generator.values.next(&shapes, Magnitudes::StandardNormal) else {
        return Ok(None);
    };
    // The models are timed without their guards, so the inputs must have passed those.
    for side in Side::BOTH {
        if runner.run(side, &values)?.is_err() {
            return Ok(None);
        }
    }
    Ok(Some(values))
}
