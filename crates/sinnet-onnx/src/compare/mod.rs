//! Whether two models compute the same thing.
//!
//! A comparison takes these steps:
//!
//! 1. `interface` pairs the inputs and outputs of the two models.
//! 2. `random_ops` gives their random operators equal seeds, and `guards` keeps a generated input from
//!    hanging or crashing the evaluator. `runner` loads the models that result.
//! 3. `trials` runs both on many sets of inputs from `inputs`, and `tolerance` compares the outputs.
//!    One such run is a *trial*.
//! 4. If outputs disagree, `infinities`, `diagnose` and `rounding` look for a harmless cause.
//! 5. If none do, `evidence` decides whether enough was compared to call the models equal.

mod assert;
mod diagnose;
mod evidence;
mod guards;
mod infinities;
mod inputs;
mod interface;
mod options;
mod random_ops;
mod report;
mod rounding;
mod runner;
mod side;
mod tolerance;
mod trials;

pub use assert::{IntoModel, assert_numerically_equal};
use inputs::{Constraints, Generator, Magnitudes};
use interface::{inputs_for, pair_inputs, pair_outputs};
pub(crate) use options::Origin;
pub use options::{Args, CompareOptions};
use random_ops::SeedOffset;
pub use report::{Discrepancy, OutputReport, Report, Verdict};
use runner::{LoadFailure, Runner};
use side::Side;
use sinnet_base::{Error, Result};
pub use tolerance::Tolerance;
use trials::Trials;

use crate::evaluate::{Evaluator, Inputs, OptimizationLevel};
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
    let mut evaluator = match &options.evaluator {
        Some(evaluator) => evaluator.clone(),
        None => Evaluator::find(OptimizationLevel::Off)?,
    };

    let inputs = match pair_inputs(originals) {
        Ok(inputs) => inputs,
        Err(conflict) => return Ok(Report::new(Verdict::Different, conflict, &evaluator)),
    };
    let output_partners = match pair_outputs(originals) {
        Ok(partners) => partners,
        Err(conflict) => return Ok(Report::new(Verdict::Different, conflict, &evaluator)),
    };

    let constraints = Constraints::read(originals, &inputs, options)?;
    let mut generator = Generator::new(originals, &constraints)?;
    let mut shape_sets = generator.shapes.usual_sets()?;

    let mut models = originals.map(Model::clone);
    let seed_offset = SeedOffset::new(options.seed);
    let mut has_unpaired_randomness = false;
    if let Some(seeded) = random_ops::with_equal_seeds(originals)? {
        models = seeded.models;
        has_unpaired_randomness = !seeded.are_paired;
        evaluator = seed_offset.wrap(evaluator);
        if !constraints.generates_inputs() {
            // The inputs are always the same, but the operators' random values still vary.
            shape_sets[0].trials = random_ops::OFFSET_COUNT;
        }
    }

    // The caller answers for inputs of their own, so only generated ones need guards.
    if constraints.generates_inputs() {
        for model in &mut models {
            if let Some(guarded) = guards::with_guards(model)? {
                *model = guarded;
            }
        }
    }

    let runner = match Runner::load(models, &inputs, output_partners, &evaluator)? {
        Ok(runner) => runner,
        Err(LoadFailure { side, message }) => {
            let reason = format!("the evaluator cannot load the {side} model: {message}");
            let mut report = Report::new(Verdict::Inconclusive, reason, &evaluator);
            report.second_fails = side == Side::Second;
            return Ok(report);
        }
    };
    Trials::new(runner, generator, origin, seed_offset, has_unpaired_randomness).run(&shape_sets)
}

/// Seeded inputs for `model`: the first of the sets that [`compare`] would try.
pub fn generate_random_inputs(model: impl IntoModel) -> Result<Inputs> {
    generate_inputs(&model.into_model()?, &CompareOptions::default())
}

/// Like [`generate_random_inputs`], with the seed, inputs, shapes, dims and ranges of `options`.
pub fn generate_inputs(model: &Model, options: &CompareOptions) -> Result<Inputs> {
    options.check()?;
    model.check()?;
    // The generator works on two models, so this one is paired with itself.
    let models = [model, model];
    let inputs = pair_inputs(models).map_err(Error::invalid)?;
    let constraints = Constraints::read(models, &inputs, options)?;
    let mut generator = Generator::new(models, &constraints)?;
    let shape_sets = generator.shapes.usual_sets()?;
    let values =
        generator.values.next(&shape_sets[0], Magnitudes::Ordinary).map_err(Error::invalid)?;
    Ok(inputs_for(Side::First, &inputs, &values))
}
