//! The values of all inputs, for one trial after another.

use sinnet_ops::RandomStream;

use super::constants::ModelConstants;
use super::constraints::Constraints;
use super::elements::{DISTRIBUTIONS, Distribution, ElementSource};
use super::shapes::ShapeSet;
use crate::evaluate::Value;
use crate::graph::{DataType, Model, Tensor, Type};

/// The lengths that a sequence takes in turn.
const SEQUENCE_LENGTHS: [usize; 3] = [2, 3, 1];

/// Which numbers a trial may use.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::compare) enum Magnitudes {
    /// Only the standard normal distribution.
    StandardNormal,
    /// Every distribution that is not [extreme](Distribution::is_extreme).
    Ordinary,
    /// Every distribution.
    Any,
}

/// Generates each trial's values from the seed and the trial's number.
#[derive(Clone)]
pub(in crate::compare) struct ValueGenerator<'a> {
    constraints: &'a Constraints<'a>,
    constants: ModelConstants,
    /// For each input, how many indices it has taken in turn, over all trials.
    indices_visited: Vec<u64>,
    /// The number of the trial that comes next.
    trial: usize,
}

impl<'a> ValueGenerator<'a> {
    pub(super) fn new([first, second]: &[Model; 2], constraints: &'a Constraints<'a>) -> Self {
        Self {
            constraints,
            constants: ModelConstants::of(&first.graph, &second.graph),
            indices_visited: vec![0; constraints.inputs.len()],
            trial: 0,
        }
    }

    /// The numbers of the models that inputs may take.
    pub(in crate::compare) fn model_numbers(&self) -> &[f64] {
        &self.constants.numbers
    }

    /// The random numbers of the trial that comes next. Each input has a fork of this stream.
    pub(super) fn stream_of_next_trial(&self) -> RandomStream {
        RandomStream::new(self.constraints.options.seed).fork(self.trial as u64)
    }

    /// The next trial's value for each input, with `None` for one that keeps its default.
    ///
    /// An error says which input cannot be generated.
    pub(in crate::compare) fn next(
        &mut self,
        shapes: &ShapeSet,
        magnitudes: Magnitudes,
    ) -> Result<Vec<Option<Value>>, String> {
        let constraints = self.constraints;
        let varies_defaults = constraints.generates_inputs();
        let trial_stream = self.stream_of_next_trial();
        let trial = self.trial;
        self.trial += 1;

        let mut values = Vec::new();
        for (index, (input, given)) in constraints.each_input().enumerate() {
            if given.value.is_some() {
                values.push(given.value.clone());
                continue;
            }
            let mut random = trial_stream.fork(index as u64);
            let distribution = choose_distribution(trial, magnitudes, &mut random);

            if let Some(default) = &input.default
                && given.range.is_none()
                && given.shape.is_none()
            {
                let replacement =
                    if varies_defaults { vary_default(default, trial, &mut random) } else { None };
                values.push(replacement.map(Value::Tensor));
                continue;
            }

            let mut source = ElementSource {
                distribution,
                role: &shapes.roles[index],
                given_range: given.range,
                constants: &self.constants,
                differing_rows: &shapes.differing_rows[index],
                indices_visited: &mut self.indices_visited[index],
                random,
            };
            let Some(value_type) = &input.value_type else {
                return Err(cannot_generate(input.name(), "no declared type"));
            };
            match generate(&mut source, value_type, &shapes.shapes[index], trial) {
                Some(value) => values.push(Some(value)),
                None => return Err(cannot_generate(input.name(), &value_type.to_string())),
            }
        }
        Ok(values)
    }
}

fn cannot_generate(input: &str, declared_type: &str) -> String {
    format!("input {input:?} has {declared_type}, which cannot be generated: give it")
}

fn choose_distribution(
    trial: usize,
    magnitudes: Magnitudes,
    random: &mut RandomStream,
) -> Distribution {
    if magnitudes == Magnitudes::StandardNormal {
        return Distribution::Normal { deviation: 1.0 };
    }
    // In one round of trials, all inputs go through the list together. In the next, each picks its own.
    let count = DISTRIBUTIONS.len();
    let round = trial / count;
    let index = if round.is_multiple_of(2) { trial % count } else { random.below(count) };
    if magnitudes == Magnitudes::Ordinary && DISTRIBUTIONS[index].is_extreme() {
        // The first two are the tamest.
        return DISTRIBUTIONS[trial % 2];
    }
    DISTRIBUTIONS[index]
}

/// A value whose tensors have `shape`, or `None` for a type that cannot be generated.
fn generate(
    source: &mut ElementSource,
    value_type: &Type,
    shape: &[usize],
    trial: usize,
) -> Option<Value> {
    match value_type {
        Type::Tensor(data_type, _) => source.tensor(*data_type, shape.to_vec()).map(Value::Tensor),
        // Every fourth trial leaves it out.
        Type::Optional(_) if trial % 4 == 3 => Some(Value::None),
        Type::Optional(item_type) => generate(source, item_type, shape, trial),
        Type::Sequence(item_type) if matches!(**item_type, Type::Tensor(..)) => {
            let mut items = Vec::new();
            for _ in 0..SEQUENCE_LENGTHS[trial % SEQUENCE_LENGTHS.len()] {
                items.push(generate(source, item_type, shape, trial)?);
            }
            Some(Value::Sequence(items))
        }
        _ => None,
    }
}

/// A value near an input's default, or `None` in a trial that keeps the default.
///
/// Floats change in every third trial. Integers are often shapes, with which a changed value makes
/// the model fail, so they change only in every sixth.
fn vary_default(default: &Tensor, trial: usize, random: &mut RandomStream) -> Option<Tensor> {
    let data_type = default.data_type();
    let period = if data_type.is_float() { 3 } else { 6 };
    if trial % period != period - 1 {
        return None;
    }
    let varied = default.floats()?.into_iter().map(|value| {
        if data_type == DataType::BOOL {
            random.below(2) as f64
        } else if data_type.is_integer() {
            value + random.below(2) as f64
        } else if value == 0.0 {
            random.uniform(0.0, 0.1)
        } else {
            // This keeps the sign, which matters for a variance.
            value * random.uniform(0.5, 1.5)
        }
    });
    Some(Tensor::from_floats(data_type, default.shape().to_vec(), varied))
}
