//! The numbers and strings that two models mention, which make good inputs.
//!
//! A model's behaviour tends to change at its own constants, such as the bounds of a `Clip` or the
//! keys of a label encoder.

use std::collections::BTreeSet;

use crate::graph::{Attribute, AttributeValue, Graph, Node, Tensor};

/// A tensor with more elements than this holds weights, and no thresholds.
const MAX_TENSOR_ELEMENTS: usize = 8;
/// How many items are taken from the start of a list.
const MAX_NUMBERS_PER_LIST: usize = 64;
const MAX_STRINGS_PER_LIST: usize = 256;
/// A constant of this size or more stands for "no limit", and is not meant as a number.
pub(super) const UNLIMITED: f64 = 1e15;
/// Strings to try whatever the models mention.
const SAMPLE_STRINGS: [&str; 7] = ["", "a", "The", "the cat", "naïve", "42", "-1.5"];

/// Lists to pick from at random. Neither is empty, and a repeated item is picked more often.
#[derive(Clone)]
pub(super) struct ModelConstants {
    pub(super) numbers: Vec<f64>,
    pub(super) strings: Vec<Vec<u8>>,
}

impl ModelConstants {
    pub(super) fn of(first: &Graph, second: &Graph) -> Self {
        let first = Mentions::of(first);
        let second = Mentions::of(second);

        // The models are likeliest to differ at a number that only one mentions. Those are repeated
        // until they make up half of the list.
        let in_both: Vec<u64> = first.numbers.intersection(&second.numbers).copied().collect();
        let in_one: Vec<u64> =
            first.numbers.symmetric_difference(&second.numbers).copied().collect();
        let repeated = in_one.iter().cycle().take(in_one.len().max(in_both.len()));
        let mut numbers: Vec<f64> =
            in_both.iter().chain(repeated).map(|&bits| f64::from_bits(bits)).collect();
        numbers.extend([1.0, -1.0]);

        let mut strings = Vec::from_iter(first.strings);
        strings.extend(second.strings);
        strings.extend(SAMPLE_STRINGS.map(Vec::from));
        Self { numbers, strings }
    }
}

/// The numbers and strings that one graph mentions.
#[derive(Default)]
struct Mentions {
    /// The bits of each `f64`, since a set needs its items to have an order.
    numbers: BTreeSet<u64>,
    strings: BTreeSet<Vec<u8>>,
}

impl Mentions {
    fn of(graph: &Graph) -> Self {
        let mut mentions = Self::default();
        for graph in graph.with_subgraphs() {
            for tensor in &graph.initializers {
                mentions.add_tensor(tensor);
            }
            for tensor in graph.nodes.iter().filter_map(Node::constant) {
                mentions.add_tensor(&tensor);
            }
            for attribute in graph.nodes.iter().flat_map(|node| &node.attributes) {
                mentions.add_attribute(attribute);
            }
        }
        mentions
    }

    fn add_attribute(&mut self, attribute: &Attribute) {
        match &attribute.value {
            AttributeValue::Float(value) => self.add_number((*value).into()),
            AttributeValue::Floats(values) => {
                for &value in values.iter().take(MAX_NUMBERS_PER_LIST) {
                    self.add_number(value.into());
                }
            }
            // Lists such as `keys_int64s` hold data. Other integers are axes, strides and the like.
            AttributeValue::Ints(values) if attribute.name.ends_with("int64s") => {
                for &value in values.iter().take(MAX_NUMBERS_PER_LIST) {
                    self.add_number(value as f64);
                }
            }
            AttributeValue::Strings(texts) => {
                self.strings.extend(texts.iter().take(MAX_STRINGS_PER_LIST).cloned());
            }
            _ => {}
        }
    }

    fn add_tensor(&mut self, tensor: &Tensor) {
        self.strings.extend(tensor.strings().take(MAX_STRINGS_PER_LIST).map(Vec::from));
        if tensor.len() <= MAX_TENSOR_ELEMENTS {
            for value in tensor.floats().unwrap_or_default() {
                self.add_number(value);
            }
        }
    }

    fn add_number(&mut self, value: f64) {
        if value.abs() < UNLIMITED {
            self.numbers.insert(without_negative_zero(value).to_bits());
        }
    }
}

/// `value`, but 0 for -0. That is an edge case, which ordinary trials leave out.
pub(super) fn without_negative_zero(value: f64) -> f64 {
    value + 0.0
}
