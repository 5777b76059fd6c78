//! Matching a pattern against the nodes that lead to one node.

use sinnet_base::Result;

use super::expr::{Expr, Kind, Needs, Operation};
use super::sweep::{Scope, Uses};
use super::{Rule, defaults};
use crate::graph::{AttributeValue, DataType, Dim, Node, Tensor, canonical};
use crate::infer::{Call, Fact, Facts};

const COMMUTATIVE: [&str; 13] = [
    "Add",
    "And",
    "BitwiseAnd",
    "BitwiseOr",
    "BitwiseXor",
    "Equal",
    "Max",
    "Mean",
    "Min",
    "Mul",
    "Or",
    "Sum",
    "Xor",
];

/// What a pattern's names stand for at one place in a graph.
#[derive(Clone)]
pub struct Match<'a> {
    facts: &'a Facts,
    uses: &'a Uses,
    /// The root comes first.
    nodes: Vec<&'a Node>,
    labels: Vec<(&'a str, &'a Node)>,
    values: Vec<(&'a str, &'a str)>,
    attributes: Vec<(&'a str, Option<AttributeValue>)>,
}

fn lookup<'a, T>(pairs: &'a [(&str, T)], name: &str) -> Option<&'a T> {
    pairs.iter().find(|pair| pair.0 == name).map(|pair| &pair.1)
}

impl<'a> Match<'a> {
    /// The model's version of the standard operators.
    pub fn opset(&self) -> i64 {
        self.facts.opset()
    }

    /// The graph's name for the value that a variable or a label matched.
    pub fn value(&self, name: &str) -> Option<&'a str> {
        lookup(&self.values, name).copied().filter(|value| !value.is_empty())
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
        lookup(&self.labels, label).copied()
    }

    /// The value of an attribute variable. That of an attribute that is left out is its default, for
    /// common operators, or else `None`.
    pub fn attribute(&self, variable: &str) -> Option<&AttributeValue> {
        lookup(&self.attributes, variable)?.as_ref()
    }

    pub(crate) fn fact(&self, name: &str) -> &'a Fact {
        self.facts.get(self.value(name).unwrap_or(""))
    }

    pub(crate) fn root(&self) -> Call<'a> {
        Call { node: self.nodes[0], facts: self.facts }
    }

    pub(crate) fn call(&self, label: &str) -> Option<Call<'a>> {
        self.facts.call(self.node(label)?)
    }

    /// Whether a value, by the graph's name for it, has several readers.
    pub(crate) fn is_shared(&self, value: &str) -> bool {
        self.uses.of(value) > 1
    }

    /// The one element of a constant.
    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        self.constant(name)?.item()
    }
}

/// A match that its rule accepted, with what to put in its place.
pub(super) struct Found {
    /// The output of the root that the replacement stands for.
    pub(super) replaced: String,
    pub(super) replacement: Expr,
    pub(super) values: Vec<(String, String)>,
    pub(super) attributes: Vec<(String, Option<AttributeValue>)>,
}

/// A pattern, the value that it must match, and the node that reads that value.
type Goal<'a> = (&'a Expr, &'a str, &'a Node);

pub(super) struct Matcher<'a> {
    pub(super) rule: &'a Rule,
    pub(super) root: &'a Node,
    pub(super) facts: &'a Facts,
    pub(super) scope: &'a Scope,
    pub(super) uses: &'a Uses,
    /// If set, it keeps the reason why the attempt that got furthest failed.
    pub(super) miss: Option<(usize, String)>,
}

impl<'a> Matcher<'a> {
    pub(super) fn find(&mut self) -> Result<Option<Found>> {
        let (labels, values, attributes) = Default::default();
        let empty = Match {
            facts: self.facts,
            uses: self.uses,
            nodes: Vec::new(),
            labels,
            values,
            attributes,
        };
        for output in self.root.writes() {
            let goal = (&self.rule.pattern, output, self.root);
            if let Some(found) = self.solve(vec![goal], empty.clone(), output)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn fail(&mut self, progress: usize, reason: impl FnOnce() -> String) -> Result<Option<Found>> {
        if let Some(miss) = self.miss.as_mut().filter(|miss| progress > miss.0 || miss.1.is_empty())
        {
            *miss = (progress, reason());
        }
        Ok(None)
    }

    /// Meets the goals one by one, and tries each way where there are several.
    fn solve(
        &mut self,
        mut goals: Vec<Goal<'a>>,
        mut state: Match<'a>,
        replaced: &str,
    ) -> Result<Option<Found>> {
        while let Some((pattern, value, reader)) = goals.pop() {
            let constant = self.facts.get(value).constant.as_ref();
            let progress = 2 * state.nodes.len() + state.values.len();
            let fits = match &*pattern.0 {
                Kind::OneOf(choices) => {
                    let ways = choices.iter().map(|choice| vec![(choice, value, reader)]);
                    return self.branch(ways, &goals, &state, replaced);
                }
                Kind::Var { name, needs } => {
                    if let Some(&other) =
                        lookup(&state.values, name).filter(|&&other| other != value)
                    {
                        return self.fail(progress, || {
                            format!("{name} would be both {other:?} and {value:?}")
                        });
                    }
                    state.values.push((name, value));
                    match needs {
                        Needs::Value => !value.is_empty(),
                        Needs::Constant => constant.is_some(),
                        Needs::Nothing => true,
                    }
                }
                Kind::Number { value: number, tolerance } => constant.is_some_and(|tensor| {
                    is_number(tensor, *number, *tolerance)
                        && self.adds_no_axes(tensor, value, reader)
                }),
                Kind::Tensor(tensor) => constant == Some(tensor),
                Kind::Value(name) => name == value,
                Kind::Op(_) | Kind::Output { .. } => match self.producer(pattern, value) {
                    None => false,
                    Some((operation, node)) => {
                        state.nodes.push(node);
                        if let Err(reason) = self.bind(operation, node, value, &mut state) {
                            return self.fail(progress + 2, || reason);
                        }
                        let input = |at: usize| node.inputs.get(at).map_or("", String::as_str);
                        let count = operation.inputs.len();
                        let commutes = [count, node.inputs.len()] == [2, 2]
                            && COMMUTATIVE.contains(&node.standard_op());
                        let way = |flip: usize| {
                            (0..count)
                                .rev()
                                .map(|at| (&operation.inputs[at], input(at ^ flip), node))
                                .collect()
                        };
                        return self.branch(
                            (0..=usize::from(commutes)).map(way),
                            &goals,
                            &state,
                            replaced,
                        );
                    }
                },
            };
            if !fits {
                let found = self.describe(value);
                return self.fail(progress, || {
                    format!("expected {pattern} at the {reader}, got {}", found())
                });
            }
        }
        self.finish(&state, replaced)
    }

    fn branch(
        &mut self,
        ways: impl Iterator<Item = Vec<Goal<'a>>>,
        goals: &[Goal<'a>],
        state: &Match<'a>,
        replaced: &str,
    ) -> Result<Option<Found>> {
        for way in ways {
            if let Some(found) = self.solve([goals, &way].concat(), state.clone(), replaced)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The node of this graph that makes `value`, if it has the operator and the output of `pattern`.
    fn producer(&self, pattern: &'a Expr, value: &str) -> Option<(&'a Operation, &'a Node)> {
        let is_root = self.root.writes().any(|name| name == value);
        let node = if is_root { self.root } else { self.scope.producer(value)? };
        let (kind, index) = match &*pattern.0 {
            Kind::Output { of, index, count } if *count == node.outputs.len() => (&*of.0, *index),
            kind => (kind, 0),
        };
        let Kind::Op(operation) = kind else { return None };
        let is_it = operation.op_type == node.op_type
            && canonical(&operation.domain) == canonical(&node.domain);
        (is_it && node.outputs.get(index)? == value).then_some((operation, node))
    }

    /// Checks all of `node` but its inputs' values, and binds its label and attributes.
    fn bind(
        &self,
        operation: &'a Operation,
        node: &'a Node,
        value: &'a str,
        state: &mut Match<'a>,
    ) -> Result<(), String> {
        if node.has_references() || node.is_sharded() || node.subgraphs().next().is_some() {
            return Err(format!(
                "the {node} has subgraphs, sharding, or attributes that a caller sets"
            ));
        }
        let default =
            |name: &str| defaults::attribute(node.standard_op(), name, self.facts.opset());
        let effective = |name: &str| node.attribute(name).cloned().or_else(|| default(name));
        for wanted in &operation.attributes {
            let actual = effective(&wanted.name);
            if actual.as_ref() != Some(&wanted.value) {
                let actual = actual.map_or("none".into(), |value| format!("{value:?}"));
                return Err(format!(
                    "expected {:?} as {} of the {node}, got {actual}",
                    wanted.value, wanted.name
                ));
            }
        }
        for (name, variable) in &operation.attribute_vars {
            let actual = effective(name);
            if lookup(&state.attributes, variable).is_some_and(|other| *other != actual) {
                return Err(format!("{name} of the {node} differs from the other {variable}"));
            }
            state.attributes.push((variable, actual));
        }
        if let Some(label) = &operation.label {
            if lookup(&state.values, label).is_some_and(|&other| other != value) {
                return Err(format!("{label} would be two different values"));
            }
            state.labels.push((label, node));
            state.values.push((label, value));
        }
        let is_mentioned = |name: &String| {
            operation.attributes.iter().any(|wanted| wanted.name == *name)
                || operation.attribute_vars.iter().any(|pair| pair.0 == *name)
        };
        let mut others = node.attributes.iter().filter(|found| !is_mentioned(&found.name));
        match others.find(|found| Some(&found.value) != default(&found.name).as_ref()) {
            _ if operation.is_open => Ok(()),
            Some(other) => Err(format!(
                "the {node} has the attribute {}, which the pattern does not mention",
                other.name
            )),
            None if node.inputs.iter().skip(operation.inputs.len()).all(String::is_empty) => Ok(()),
            None => Err(format!("the {node} has more inputs than the pattern")),
        }
    }

    /// A constant of shape `[1, 1]` is no plain number beside a vector: it makes the result a matrix.
    fn adds_no_axes(&self, tensor: &Tensor, value: &str, reader: &Node) -> bool {
        let mut others = reader.inputs.iter().filter(|name| *name != value);
        tensor.rank() == 0 || others.any(|name| self.facts.get(name).rank() >= Some(tensor.rank()))
    }

    fn describe(&self, value: &'a str) -> impl FnOnce() -> String + use<'a> {
        let (constant, producer) =
            (self.facts.get(value).constant.as_ref(), self.scope.producer(value));
        move || match (constant, producer) {
            _ if value.is_empty() => "no input".into(),
            (Some(tensor), _) => format!("the constant {tensor:?}"),
            (None, Some(node)) => format!("the {node}"),
            (None, None) => format!("{value:?}, which no node before it in this graph makes"),
        }
    }

    fn finish(&mut self, state: &Match<'a>, replaced: &str) -> Result<Option<Found>> {
        let mut nodes = state.nodes.clone();
        nodes.sort_by_key(|node| std::ptr::from_ref(*node));
        nodes.dedup_by_key(|node| std::ptr::from_ref(*node));
        let inner_uses = |name: &str| {
            nodes.iter().flat_map(|node| &node.inputs).filter(|input| *input == name).count()
        };
        let must_go = &state.nodes[..if self.rule.allows_sharing { 1 } else { state.nodes.len() }];
        let mut lost =
            must_go.iter().flat_map(|node| node.writes()).filter(|name| *name != replaced);
        if let Some(name) = lost.find(|name| self.uses.of(name) > inner_uses(name)) {
            return self.fail(usize::MAX - 1, || {
                format!("{name:?} is an output, or is read outside the match")
            });
        }
        if !self.rule.conditions.iter().all(|holds| holds(state)) {
            return self.fail(usize::MAX, || "the condition does not hold".into());
        }
        let Some(replacement) = (self.rule.replace)(state)? else {
            return self.fail(usize::MAX, || {
                "the rule's condition or replacement declined the match".into()
            });
        };
        Ok(Some(Found {
            replaced: replaced.into(),
            replacement,
            values: state.values.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            attributes: state
                .attributes
                .iter()
                .map(|(name, value)| ((*name).into(), value.clone()))
                .collect(),
        }))
    }
}

fn is_number(tensor: &Tensor, number: f64, tolerance: f64) -> bool {
    let data_type = tensor.data_type();
    tensor.item().is_some_and(|item| {
        // 0.1 matches the float32 that is written so. A number that rounds to zero does not match zero.
        let is_rounded =
            data_type.is_wide_float() && item.is_normal() && item == data_type.round(number);
        item == number || is_rounded || (item - number).abs() <= tolerance * number.abs()
    })
}
