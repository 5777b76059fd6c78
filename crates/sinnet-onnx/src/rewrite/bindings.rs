//! What a pattern's variables and labels are bound to.

use super::uses::Uses;
use crate::graph::{AttributeValue, DataType, Dim, Node, Tensor};
use crate::infer::{Call, Fact, Facts};

/// A map from a pattern's names. It is a list, since it is small and is cloned at each choice in a pattern.
#[derive(Clone)]
pub(super) struct Bindings<'a, T>(Vec<(&'a str, T)>);

impl<'a, T> Bindings<'a, T> {
    fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn get(&self, name: &str) -> Option<&T> {
        self.iter().find(|(bound_name, _)| *bound_name == name).map(|(_, value)| value)
    }

    /// A name that recurs in the pattern is bound again, to the same value.
    pub(super) fn bind(&mut self, name: &'a str, value: T) {
        self.0.push((name, value));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(&'a str, T)> {
        self.0.iter()
    }
}

/// What a pattern's names stand for at one place in a graph.
#[derive(Clone)]
pub struct Match<'a> {
    facts: &'a Facts,
    uses: &'a Uses,
    /// The nodes that were matched. The root, which is the pattern's last node, comes first.
    pub(super) nodes: Vec<&'a Node>,
    pub(super) labels: Bindings<'a, &'a Node>,
    /// The graph's name for each variable's and label's value. It is empty for an input that is left out.
    pub(super) values: Bindings<'a, &'a str>,
    pub(super) attributes: Bindings<'a, Option<AttributeValue>>,
}

impl<'a> Match<'a> {
    /// A match in which nothing is bound yet.
    pub(super) fn empty(facts: &'a Facts, uses: &'a Uses) -> Self {
        Self {
            facts,
            uses,
            nodes: Vec::new(),
            labels: Bindings::new(),
            values: Bindings::new(),
            attributes: Bindings::new(),
        }
    }

    /// The model's version of the standard operators.
    pub fn opset(&self) -> i64 {
        self.facts.opset()
    }

    /// The graph's name for the value that a variable or a label matched.
    pub fn value(&self, name: &str) -> Option<&'a str> {
        self.values.get(name).copied().filter(|value| !value.is_empty())
    }

    /// That value's elements, if it is a constant.
    pub fn constant(&self, name: &str) -> Option<&'a Tensor> {
        self.fact(name).constant.as_ref()
    }

    /// That value's type, if it is known.
    pub fn data_type(&self, name: &str) -> Option<DataType> {
        self.fact(name).data_type
    }

    /// That value's shape, if its rank is known.
    pub fn shape(&self, name: &str) -> Option<Vec<Dim>> {
        self.facts.dims(self.value(name)?)
    }

    /// The node that has this label.
    pub fn node(&self, label: &str) -> Option<&'a Node> {
        self.labels.get(label).copied()
    }

    /// The value of an attribute variable. If the node leaves the attribute out, this is its default
    /// for common operators, and `None` for others.
    pub fn attribute(&self, variable: &str) -> Option<&AttributeValue> {
        self.attributes.get(variable)?.as_ref()
    }

    /// All that is known of the value that a variable or a label matched.
    pub(crate) fn fact(&self, name: &str) -> &'a Fact {
        self.facts.get(self.value(name).unwrap_or(""))
    }

    /// The pattern's last node, which the rule replaces.
    pub(crate) fn root(&self) -> Call<'a> {
        Call { node: self.nodes[0], facts: self.facts }
    }

    /// The node that has this label, with the facts of its inputs.
    pub(crate) fn call(&self, label: &str) -> Option<Call<'a>> {
        Call::new(self.node(label)?, self.facts)
    }

    /// Whether a value, given by the graph's name for it, has several readers.
    pub(crate) fn is_shared(&self, value: &str) -> bool {
        self.uses.of(value) > 1
    }
}
