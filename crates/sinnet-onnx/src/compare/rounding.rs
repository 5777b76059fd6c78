//! Telling rounding from a difference.
//!
//! Large inputs make large sums, whose rounding can pass `atol` wherever a result comes out near zero.
//! Changing the last bits of what the first model computes from makes it round differently throughout,
//! which shows how much of its output is noise.

use sinnet_base::Result;
use sinnet_ops::RandomStream;

use super::trials::{Trials, attempt, feed};
use crate::evaluate::Value;
use crate::graph::{Model, Names, Node, Tensor};
use crate::infer::Facts;

/// How many changed runs there are of each kind.
const TWINS: u64 = 4;
/// How many times the usual change shows the elements that lie at a step.
const FAR: f64 = 64.0;
/// A model with more bytes of weights than this is not loaded again.
const MOST_SHAKEN_BYTES: usize = 1 << 30;

/// Operators whose last bit differs between any two ways to compute them.
const INEXACT: [&str; 23] = [
    "AveragePool",
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "Cos",
    "Einsum",
    "Erf",
    "Exp",
    "Gelu",
    "Gemm",
    "GlobalAveragePool",
    "InstanceNormalization",
    "LSTM",
    "LayerNormalization",
    "Log",
    "MatMul",
    "Pow",
    "ReduceMean",
    "ReduceSum",
    "Sigmoid",
    "Sin",
    "Softmax",
    "Tanh",
];

impl Trials<'_> {
    /// Whether rounding explains why `outputs` disagree. The dearer kinds of twins run only if need be.
    pub(super) fn is_rounding(
        &mut self,
        values: &[Option<Value>],
        outputs: &[Vec<Value>; 2],
    ) -> Result<bool> {
        let (mut near, mut far) = (Vec::new(), Vec::new());
        for twin in 0..TWINS {
            // The far twins come in opposite pairs, so that one of each crosses a step.
            let far_change = if twin % 2 == 0 { FAR } else { -FAR };
            for (results, seed, change) in
                [(&mut near, twin, 1.0), (&mut far, twin / 2, far_change)]
            {
                let changed = self.jittered(values, seed, change);
                if changed != values {
                    results.extend(attempt(self.sessions[0](&feed(self.ports, 0, &changed)))?.ok());
                }
            }
        }
        if self.is_explained(outputs, &near, &far) {
            return Ok(true);
        }
        for twin in 0..TWINS {
            if self.twins.len() == twin as usize {
                let loaded = shaken(self.models[0], twin)
                    .map(|model| attempt(self.evaluator.load(&model)))
                    .transpose()?;
                self.twins.push(loaded.and_then(Result::ok));
            }
            let inputs = feed(self.ports, 0, &self.jittered(values, TWINS + twin, 1.0));
            near.extend(
                self.twins[twin as usize]
                    .as_mut()
                    .map(|session| attempt(session(&inputs)))
                    .transpose()?
                    .and_then(Result::ok),
            );
        }
        Ok(self.is_explained(outputs, &near, &far))
    }

    fn is_explained(
        &self,
        outputs: &[Vec<Value>; 2],
        near: &[Vec<Value>],
        far: &[Vec<Value>],
    ) -> bool {
        self.pairing.iter().enumerate().all(|(at, &other)| {
            let [near, far] = [near, far]
                .map(|twins| twins.iter().filter_map(|twin| twin.get(at)).collect::<Vec<_>>());
            self.tolerance.is_rounding(&outputs[0][at], &outputs[1][other], &near, &far)
        })
    }

    /// The generated floats, each moved by up to `change` times two units in its last place. Those that
    /// were chosen to sit on an edge stay.
    fn jittered(&self, values: &[Option<Value>], seed: u64, change: f64) -> Vec<Option<Value>> {
        let (is_exact, mut random, mut changed) =
            (self.generator.exact_numbers(), RandomStream::new(seed), values.to_vec());
        for (_, value) in
            changed.iter_mut().enumerate().filter(|(at, _)| !self.generator.is_given(*at))
        {
            let Some(Value::Tensor(tensor)) = value else { continue };
            let is_narrow = tensor.data_type().bits() < Some(32);
            // In 16 bits, one unit is a large change already.
            let Some(step) = tensor.data_type().epsilon().filter(|_| !is_narrow || change == 1.0)
            else {
                continue;
            };
            let step = step * if is_narrow { 1.0 } else { 2.0 * change };
            let moved = (0..tensor.len()).map(|at| {
                match (tensor.float_at(at), random.uniform(-step, step)) {
                    (value, _) if is_exact(value) && !(is_narrow && value.abs() > 16.0) => value,
                    (value, share) => value * (1.0 + share),
                }
            });
            *tensor = Tensor::from_floats(tensor.data_type(), tensor.shape().to_vec(), moved);
        }
        changed
    }
}

/// `model` with the result of each inexact node of its main graph scaled by one unit in the last place.
/// That reaches noise which does not come from the inputs.
fn shaken(model: &Model, seed: u64) -> Option<Model> {
    let (mut model, mut random, mut bytes) = (model.flattened().ok()?, RandomStream::new(seed), 0);
    model.visit_tensors(&mut |tensor| bytes += tensor.byte_count());
    let (facts, mut names) =
        (Facts::of(&model.graph, model.opset()), Names::make_unique(&mut model.graph));
    let (count, graph) = (model.graph.nodes.len(), &mut model.graph);
    for mut node in std::mem::take(&mut graph.nodes) {
        let data_type = node
            .outputs
            .first()
            .and_then(|name| facts.get(name).data_type)
            .filter(|_| INEXACT.contains(&node.standard_op()));
        let scaling = data_type.zip(data_type.and_then(|data_type| data_type.epsilon())).map(
            |(data_type, step)| {
                let (result, factor) = (names.fresh("unshaken"), names.fresh("shake"));
                let value = if random.below(2) == 0 { 1.0 + step } else { 1.0 - step };
                graph
                    .initializers
                    .push(Tensor::from_floats(data_type, Vec::new(), [value]).named(&factor));
                Node::new(
                    "Mul",
                    [result.clone(), factor],
                    [std::mem::replace(&mut node.outputs[0], result)],
                )
            },
        );
        graph.nodes.extend([node].into_iter().chain(scaling));
    }
    (bytes <= MOST_SHAKEN_BYTES && graph.nodes.len() > count).then_some(model)
}
