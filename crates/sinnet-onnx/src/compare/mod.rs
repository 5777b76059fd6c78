//! Whether two models compute the same thing.

mod assert;
mod diagnose;
mod guards;
mod infinities;
mod inputs;
mod interface;
mod judge;
mod options;
mod random;
mod report;
mod rounding;
mod trials;

pub use assert::{IntoModel, assert_numerically_equal};
use inputs::Generator;
use interface::{pair_inputs, pair_outputs};
pub use judge::Tolerance;
pub use options::{Args, CompareOptions};
use random::{DRAWS, Draw};
pub use report::{Discrepancy, OutputReport, Report, Verdict};
use sinnet_base::{Error, Result};
use trials::{SIDES, Trials, attempt, feed};

use crate::evaluate::{Evaluator, Inputs, OptimizationLevel};
use crate::graph::Model;

/// Runs both models on the same inputs, and compares their outputs.
///
/// An error is a malformed model or a bad option. A model that the evaluator cannot run is not an
/// error, but an [inconclusive](Verdict::Inconclusive) report.
pub fn compare(first: &Model, second: &Model, options: &CompareOptions) -> Result<Report> {
    compare_from(Origin::Unrelated, [first, second], options)
}

/// Where the second model comes from, which decides what it may do that the first does not.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Unrelated,
    /// It may run on inputs that the first refuses, as after dead code is removed.
    BuiltInRules,
    /// It may also have a number where an infinite input makes the first NaN. People write rules by
    /// the algebra of finite numbers, such as `Relu` for a `LeakyRelu` with a slope of 0.
    UsersRules,
}

/// Like [`compare`], for a second model that may have been made from the first.
pub(crate) fn compare_from(
    origin: Origin,
    models: [&Model; 2],
    options: &CompareOptions,
) -> Result<Report> {
    options.check()?;
    models.iter().try_for_each(|model| model.check())?;
    let evaluator =
        options.evaluator.clone().map_or_else(|| Evaluator::find(OptimizationLevel::Off), Ok)?;
    let report = |verdict, reason| {
        let (trials, failed_trials, noisy_trials, outputs, first_departure, inputs) =
            Default::default();
        let evaluator = evaluator.name().into();
        Report {
            verdict,
            reason,
            evaluator,
            trials,
            failed_trials,
            noisy_trials,
            outputs,
            first_departure,
            inputs,
            second_fails: false,
        }
    };
    let (ports, pairing) = match (pair_inputs(models), pair_outputs(models)) {
        (Ok(ports), Ok(pairing)) => (ports, pairing),
        (Err(reason), _) | (_, Err(reason)) => return Ok(report(Verdict::Different, reason)),
    };
    let mut generator = Generator::new(models, &ports, options)?;
    let mut layouts = generator.usual_layouts()?;

    let seeded = random::seeded(models)?;
    let models = seeded.as_ref().map_or(models, |seeded| seeded.models.each_ref());
    let draw = Draw::new(options.seed);
    let evaluator =
        if seeded.is_some() { draw.applied_by(evaluator.clone()) } else { evaluator.clone() };
    if seeded.is_some() && !generator.generates() {
        layouts[0].trials = DRAWS;
    }

    let guarded = match generator.generates() {
        true => [guards::guarded(models[0])?, guards::guarded(models[1])?],
        false => [None, None],
    };
    let models = [0, 1].map(|side| guarded[side].as_ref().unwrap_or(models[side]));
    let unloadable = |side: usize, cause| Report {
        second_fails: side == 1,
        ..report(
            Verdict::Inconclusive,
            format!("the evaluator cannot load the {} model: {cause}", SIDES[side]),
        )
    };
    let sessions = match attempt(evaluator.load(models[0]))? {
        Err(cause) => return Ok(unloadable(0, cause)),
        Ok(first) => match attempt(evaluator.load(models[1]))? {
            Err(cause) => return Ok(unloadable(1, cause)),
            Ok(second) => [first, second],
        },
    };
    let names = |side: usize, at: usize| models[side].graph.outputs[at].name.clone();
    let outputs = pairing.iter().enumerate().map(|(at, &other)| OutputReport {
        name: names(0, at),
        second_name: names(1, other),
        ..OutputReport::default()
    });
    let trials = Trials {
        report: Report {
            outputs: outputs.collect(),
            ..report(Verdict::Inconclusive, String::new())
        },
        allows_rounding: generator.generates() && !options.is_strict(),
        tolerance: Tolerance { rtol: options.rtol, atol: options.atol },
        ports: &ports,
        twins: Vec::new(),
        progress: Default::default(),
        draw,
        has_unpaired_randomness: seeded.as_ref().is_some_and(|seeded| !seeded.are_paired),
        models,
        pairing,
        evaluator,
        sessions,
        generator,
        origin,
    };
    trials.run(layouts)
}

/// Seeded inputs for `model`: the first of the sets that [`compare`] would try.
pub fn generate_random_inputs(model: impl IntoModel) -> Result<Inputs> {
    generate_inputs(&model.into_model()?, &CompareOptions::default())
}

/// The same, with the seed, inputs, shapes, dims and ranges of `options`.
pub fn generate_inputs(model: &Model, options: &CompareOptions) -> Result<Inputs> {
    options.check()?;
    model.check()?;
    let ports = pair_inputs([model; 2]).map_err(Error::invalid)?;
    let mut generator = Generator::new([model; 2], &ports, options)?;
    let layouts = generator.usual_layouts()?;
    Ok(feed(&ports, 0, &generator.next(&layouts[0], false).map_err(Error::invalid)?))
}
