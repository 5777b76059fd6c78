//! The two models of a comparison, loaded and ready to run.

use sinnet_base::{Error, ErrorKind, Result};

use super::guards;
use super::interface::{PairedInput, TrialValues, inputs_for};
use super::side::Side;
use super::tolerance::Tolerance;
use crate::evaluate::{Evaluator, Inputs, Session, Value, is_over_memory_limit};
use crate::graph::Model;

/// An evaluator's message is cut to this many bytes before it goes into a report.
const MAX_MESSAGE_BYTES: usize = 600;

/// Why an evaluator could not load or run a model. That goes into the report, and is no error.
pub(super) struct Failure {
    pub(super) message: String,
    /// Whether the guard of a loop caused it.
    pub(super) is_stopped_loop: bool,
    /// Whether the budget of memory caused it.
    pub(super) is_over_memory: bool,
}

/// The result of loading or running a model.
pub(super) type Attempt<T> = Result<T, Failure>;

/// Sorts an evaluator's errors: its user's own end the comparison, and all others are a [`Failure`].
pub(super) fn attempt<T>(result: Result<T>) -> Result<Attempt<T>> {
    let error = match result {
        Ok(value) => return Ok(Ok(value)),
        Err(error) => error,
    };
    if matches!(error.kind(), ErrorKind::Custom(_)) {
        return Err(error);
    }
    let mut message = error.to_string();
    let is_stopped_loop = guards::is_stopped_loop(&message);
    let is_over_memory = is_over_memory_limit(&message);
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push_str("...");
    }
    Ok(Err(Failure { message, is_stopped_loop, is_over_memory }))
}

/// Which model the evaluator could not load, and why.
pub(super) struct LoadFailure {
    pub(super) side: Side,
    pub(super) message: String,
}

/// Runs either model on the values of a trial.
pub(super) struct Runner<'a> {
    pub(super) models: [Model; 2],
    pub(super) inputs: &'a [PairedInput],
    /// For each output of the first model, the index of the same output in the second.
    pub(super) output_partners: Vec<usize>,
    pub(super) evaluator: Evaluator,
    sessions: [Session; 2],
}

impl<'a> Runner<'a> {
    pub(super) fn load(
        models: [Model; 2],
        inputs: &'a [PairedInput],
        output_partners: Vec<usize>,
        evaluator: &Evaluator,
    ) -> Result<Result<Self, LoadFailure>> {
        let first = match attempt(evaluator.load(&models[Side::First]))? {
            Ok(session) => session,
            Err(Failure { message, .. }) => {
                return Ok(Err(LoadFailure { side: Side::First, message }));
            }
        };
        let second = match attempt(evaluator.load(&models[Side::Second]))? {
            Ok(session) => session,
            Err(Failure { message, .. }) => {
                return Ok(Err(LoadFailure { side: Side::Second, message }));
            }
        };
        Ok(Ok(Self {
            models,
            inputs,
            output_partners,
            evaluator: evaluator.clone(),
            sessions: [first, second],
        }))
    }

    /// One model's outputs, in its own order.
    pub(super) fn run(&mut self, side: Side, values: &TrialValues) -> Result<Attempt<Vec<Value>>> {
        let inputs = self.inputs_for(side, values);
        let outputs = self.sessions[side](&inputs).and_then(|outputs| {
            if outputs.len() != self.output_partners.len() {
                return Err(Error::invalid("it gave the wrong number of outputs"));
            }
            Ok(outputs)
        });
        attempt(outputs)
    }

    /// Whether either model gives something other than `outputs` when it runs on the same values again.
    pub(super) fn is_nondeterministic(
        &mut self,
        tolerance: Tolerance,
        values: &TrialValues,
        outputs: &[Vec<Value>; 2],
    ) -> Result<bool> {
        for side in Side::BOTH {
            let Ok(repeated) = self.run(side, values)? else { continue };
            let mut pairs = outputs[side].iter().zip(&repeated);
            if pairs.any(|(before, after)| !tolerance.agree(before, after)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Unloads the models, and returns them.
    pub(super) fn into_models(self) -> [Model; 2] {
        self.models
    }

    /// `values` under the names that one model has for them.
    pub(super) fn inputs_for(&self, side: Side, values: &TrialValues) -> Inputs {
        inputs_for(side, self.inputs, values)
    }
}
