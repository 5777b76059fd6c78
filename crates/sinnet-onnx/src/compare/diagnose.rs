//! Looking into a trial whose outputs disagree.

use std::collections::HashSet;

use sinnet::{RandomStream, Result};

use super::inputs::jitter;
use super::trials::{Trials, attempt, feed};
use crate::evaluate::Value;
use crate::graph::{Model, Node, Tensor, ValueInfo};

/// How many slightly changed runs measure the first model's rounding.
const TWINS: u64 = 4;
/// A model with more bytes of weights than this is not loaded again to change them.
const MOST_JITTERED: usize = 1 << 30;

impl Trials<'_> {
    /// Whether a model gives other outputs when it runs on the same inputs again.
    pub(super) fn is_random(
        &mut self,
        values: &[Option<Value>],
        outputs: &[Vec<Value>; 2],
    ) -> Result<bool> {
        for (side, before) in outputs.iter().enumerate() {
            let again = attempt(self.sessions[side](&feed(self.ports, side, values)))?;
            if again.is_ok_and(|again| {
                before.iter().zip(&again).any(|(a, b)| !self.tolerance.agree(a, b))
            }) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether rounding explains the disagreement.
    ///
    /// Large inputs make large sums, whose rounding can pass `atol` wherever a result comes out near
    /// zero. Changing the last bits of the inputs makes the first model round differently throughout,
    /// which shows how much of its output is noise. With no float inputs, its weights are changed.
    pub(super) fn is_rounding(
        &mut self,
        values: &[Option<Value>],
        outputs: &[Vec<Value>; 2],
    ) -> Result<bool> {
        let (is_exact, mut twins) = (self.generator.exact_numbers(), Vec::new());
        for twin in 0..TWINS {
            let random = &mut RandomStream::new(twin);
            let mut changed = values.to_vec();
            for (_, value) in
                changed.iter_mut().enumerate().filter(|(at, _)| !self.generator.is_given(*at))
            {
                if let Some(Value::Tensor(tensor)) = value {
                    *tensor = jitter(tensor, random, &is_exact).unwrap_or(tensor.clone());
                }
            }
            let inputs = feed(self.ports, 0, &changed);
            let result = match changed == values {
                false => attempt(self.sessions[0](&inputs))?.ok(),
                true => self.run_twin(twin as usize, random, &inputs)?,
            };
            twins.extend(result);
        }
        let is_rounding = |(at, &other): (usize, &usize)| {
            let twins: Vec<&Value> = twins.iter().filter_map(|twin| twin.get(at)).collect();
            self.tolerance.is_rounding(&outputs[0][at], &outputs[1][other], &twins)
        };
        Ok(self.pairing.iter().enumerate().all(is_rounding))
    }

    /// Runs a copy of the first model whose weights differ in their last bits.
    fn run_twin(
        &mut self,
        twin: usize,
        random: &mut RandomStream,
        inputs: &[(String, Value)],
    ) -> Result<Option<Vec<Value>>> {
        if self.twins.len() == twin {
            let (mut model, mut bytes) = (self.models[0].clone(), 0);
            model.visit_tensors(&mut |tensor| bytes += tensor.byte_count());
            // Small constants are scales and thresholds rather than weights.
            let mut shake = |tensor: &mut Tensor| {
                let shaken = (tensor.len() > 8)
                    .then(|| jitter(tensor, random, |value| value.fract() == 0.0))
                    .flatten();
                *tensor = shaken.unwrap_or(tensor.clone());
            };
            let model =
                (bytes <= MOST_JITTERED).then(|| model.visit_tensors(&mut shake)).map(|()| model);
            self.twins.push(
                model
                    .map(|model| attempt(self.evaluator.load(&model)))
                    .transpose()?
                    .and_then(Result::ok),
            );
        }
        let session = self.twins.get_mut(twin).and_then(Option::as_mut);
        Ok(session.map(|session| attempt(session(inputs))).transpose()?.and_then(Result::ok))
    }

    /// The first value that both main graphs compute under one name, and disagree on.
    pub(super) fn first_departure(&mut self, values: &[Option<Value>]) -> Result<Option<String>> {
        let mut models = self.models.map(Model::clone);
        models[0].graph.sort()?;
        let theirs: HashSet<&str> =
            self.models[1].graph.nodes.iter().flat_map(Node::writes).collect();
        let shared: Vec<String> = models[0]
            .graph
            .nodes
            .iter()
            .flat_map(Node::writes)
            .filter(|name| theirs.contains(name))
            .map(Into::into)
            .collect();
        let mut results = Vec::new();
        for (side, model) in models.iter_mut().enumerate().filter(|_| !shared.is_empty()) {
            // The old outputs follow, so that the evaluator drops nothing that they need.
            let old = std::mem::replace(
                &mut model.graph.outputs,
                shared.iter().map(|name| ValueInfo::new(name, None)).collect(),
            );
            model
                .graph
                .outputs
                .extend(old.into_iter().filter(|output| !shared.contains(&output.name)));
            let run = self
                .evaluator
                .load(model)
                .and_then(|mut session| session(&feed(self.ports, side, values)));
            results.extend(attempt(run)?.ok());
        }
        let [first, second] = &results[..] else { return Ok(None) };
        let mut compared = shared.into_iter().zip(first.iter().zip(second));
        Ok(compared.find(|(_, (a, b))| !self.tolerance.agree(a, b)).map(|(name, _)| name))
    }
}
