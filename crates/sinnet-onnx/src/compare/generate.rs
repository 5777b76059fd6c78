//! Generated inputs for one model, outside a comparison.

use sinnet_base::{Error, Result};

use super::inputs::{Constraints, Generator, Magnitudes};
use super::interface::{inputs_for, pair_inputs};
use super::runner::attempt;
use super::side::Side;
use super::{CompareOptions, IntoModel, guards};
use crate::evaluate::{Evaluator, Inputs, Session, Value};
use crate::graph::Model;

/// Seeded inputs for `model`: the first of the sets that [`compare`](super::compare) would try.
pub fn generate_random_inputs(model: impl IntoModel) -> Result<Inputs> {
    generate_inputs(&model.into_model()?, &CompareOptions::default())
}

/// Like [`generate_random_inputs`], with the seed, inputs, shapes, dims and ranges of `options`.
///
/// A model with three named dimensions or more is run, to see whether one must be the sum of two others.
pub fn generate_inputs(model: &Model, options: &CompareOptions) -> Result<Inputs> {
    options.check()?;
    model.check()?;
    // The generator works on two models, so this one is paired with itself.
    let models = [model, model];
    let inputs = pair_inputs(models).map_err(Error::invalid)?;
    let constraints = Constraints::read(models, &inputs, options)?;
    let mut generator = Generator::new(models, &constraints)?;
    // Most models leave no choice of a sum, and are never loaded.
    let mut loaded = None;
    generator.find_sum(|values| {
        if loaded.is_none() {
            loaded = Some(load_for_probing(model, &constraints)?);
        }
        let Some(Some(session)) = &mut loaded else { return Ok(true) };
        Ok(attempt(session(&inputs_for(Side::First, &inputs, values)))?.is_ok())
    })?;
    let shape_sets = generator.shapes.usual_sets()?;
    let values =
        generator.values.next(&shape_sets[0], Magnitudes::Ordinary).map_err(Error::invalid)?;
    Ok(inputs_for(Side::First, &inputs, &values))
}

/// The outputs of `model` on generated inputs.
pub(crate) fn run_once(model: &Model, options: &CompareOptions) -> Result<Vec<Value>> {
    let inputs = generate_inputs(model, options)?;
    let mut session =
        load_with_guards(model, &options.chosen_evaluator()?, Some(options.max_memory))?;
    session(&inputs)
}

fn load_with_guards(
    model: &Model,
    evaluator: &Evaluator,
    max_bytes: Option<usize>,
) -> Result<Session> {
    let guarded = guards::with_guards(model)?;
    evaluator.for_checking(max_bytes).load(guarded.as_ref().unwrap_or(model))
}

/// `None` if there is no evaluator that can load `model`. Inputs can be generated all the same.
fn load_for_probing(model: &Model, constraints: &Constraints) -> Result<Option<Session>> {
    let Ok(evaluator) = constraints.options.chosen_evaluator() else { return Ok(None) };
    Ok(attempt(load_with_guards(model, &evaluator, constraints.max_bytes()))?.ok())
}
