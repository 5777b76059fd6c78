//! Matching a pattern against the nodes that lead to one node, the root.
//!
//! The search goes from the root towards the inputs, with a stack of goals that are still to be met.
//! It backtracks at each choice: the alternatives of `one_of`, and the order of commutative operands.

use std::collections::HashMap;

use sinnet_base::Result;

use super::bindings::Match;
use super::defaults::default_attribute;
use super::expr::{Accepts, AttributeVar, Expr, Kind, Operation};
use super::rule::Rule;
use super::scope::Scope;
use super::uses::Uses;
use crate::graph::{AttributeValue, Node, Tensor, canonical_domain};
use crate::infer::Facts;

/// A match that its rule accepted. It borrows nothing, so the graph can be edited next.
pub(super) struct Accepted {
    /// The output of the root that the replacement stands for.
    pub(super) replaced: String,
    pub(super) replacement: Expr,
    /// By the name of the variable or label.
    pub(super) values: HashMap<String, String>,
    pub(super) attributes: HashMap<String, Option<AttributeValue>>,
}

/// A part of the pattern that has to match a value of the graph.
#[derive(Clone, Copy)]
struct Goal<'a> {
    pattern: &'a Expr,
    value: &'a str,
    /// The node that has `value` as an input.
    reader: &'a Node,
}

/// How far an attempt got before it failed. Later variants are further.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Progress {
    /// Part of the pattern matched. The score grows with that part.
    Partial { score: usize },
    /// All of it matched, but an inner value is needed elsewhere.
    WholePattern,
    /// The rule itself was asked.
    Conditions,
}

impl Progress {
    fn of(state: &Match) -> Self {
        Self::Partial { score: 2 * state.nodes.len() + state.values.len() }
    }
}

struct Failure {
    progress: Progress,
    reason: String,
}

pub(super) struct Matcher<'a> {
    rule: &'a Rule,
    root: &'a Node,
    scope: &'a Scope,
    facts: &'a Facts,
    uses: &'a Uses,
    /// Whether to keep `furthest_failure`, whose wording takes time.
    is_explaining: bool,
    furthest_failure: Option<Failure>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(
        rule: &'a Rule,
        root: &'a Node,
        scope: &'a Scope,
        facts: &'a Facts,
        uses: &'a Uses,
    ) -> Self {
        Self { rule, root, scope, facts, uses, is_explaining: false, furthest_failure: None }
    }

    /// The first match that the rule accepts. An error comes from the rule's own function.
    pub(super) fn find(mut self) -> Result<Option<Accepted>> {
        self.search()
    }

    /// `matches`, or why the attempt that got furthest failed.
    pub(super) fn explain(mut self) -> Result<String> {
        self.is_explaining = true;
        if self.search()?.is_some() {
            return Ok("matches".into());
        }
        Ok(self.furthest_failure.map(|failure| failure.reason).unwrap_or_default())
    }

    fn search(&mut self) -> Result<Option<Accepted>> {
        for output in self.root.writes() {
            let goal = Goal { pattern: &self.rule.pattern, value: output, reader: self.root };
            let state = Match::empty(self.facts, self.uses);
            if let Some(accepted) = self.solve(vec![goal], state, output)? {
                return Ok(Some(accepted));
            }
        }
        Ok(None)
    }

    /// Meets the goals, the last one first, and then asks the rule for a replacement of `replaced`.
    fn solve(
        &mut self,
        mut goals: Vec<Goal<'a>>,
        mut state: Match<'a>,
        replaced: &str,
    ) -> Result<Option<Accepted>> {
        while let Some(goal) = goals.pop() {
            match goal.pattern.kind() {
                Kind::OneOf(choices) => {
                    for choice in choices {
                        let goals = [&goals[..], &[Goal { pattern: choice, ..goal }]].concat();
                        if let Some(accepted) = self.solve(goals, state.clone(), replaced)? {
                            return Ok(Some(accepted));
                        }
                    }
                    return Ok(None);
                }
                Kind::Op(_) | Kind::Output { .. } => {
                    let Some((operation, node)) = self.match_node(goal, &mut state) else {
                        return Ok(None);
                    };
                    push_input_goals(operation, node, &mut goals);
                    if operation.inputs.len() == 2 && is_commutative(node) {
                        if let Some(accepted) =
                            self.solve(goals.clone(), state.clone(), replaced)?
                        {
                            return Ok(Some(accepted));
                        }
                        // That order failed, so go on with the operands swapped.
                        if let [.., second, first] = &mut goals[..] {
                            std::mem::swap(&mut first.value, &mut second.value);
                        }
                    }
                }
                _ => {
                    if !self.match_leaf(goal, &mut state) {
                        return Ok(None);
                    }
                }
            }
        }
        self.offer_to_rule(&state, replaced)
    }

    /// Meets a goal whose pattern is a variable or a constant. Returns whether it could.
    fn match_leaf(&mut self, goal: Goal<'a>, state: &mut Match<'a>) -> bool {
        let value = goal.value;
        let constant = self.facts.get(value).constant.as_ref();
        let is_match = match goal.pattern.kind() {
            Kind::Var { name, accepts } => {
                if let Some(&earlier) = state.values.get(name)
                    && earlier != value
                {
                    self.note_failure(Progress::of(state), || {
                        format!("{name} would be both {earlier:?} and {value:?}")
                    });
                    return false;
                }
                let is_accepted = match accepts {
                    Accepts::AnyValue => !value.is_empty(),
                    Accepts::Constant => constant.is_some(),
                    Accepts::ValueOrAbsent => true,
                };
                if is_accepted {
                    state.values.bind(name, value);
                }
                is_accepted
            }
            Kind::Number { value: number, tolerance } => constant.is_some_and(|tensor| {
                is_number(tensor, *number, *tolerance) && self.adds_no_axes(tensor, goal)
            }),
            Kind::Tensor(tensor) => constant == Some(tensor),
            Kind::Value(name) => name == value,
            Kind::OneOf(_) | Kind::Op(_) | Kind::Output { .. } => false,
        };
        if !is_match {
            self.note_mismatch(goal, state);
        }
        is_match
    }

    /// A constant of shape `[1, 1]` is no plain number beside a vector: it makes the result a matrix.
    fn adds_no_axes(&self, constant: &Tensor, goal: Goal) -> bool {
        if constant.rank() == 0 {
            return true;
        }
        let mut other_operands = goal.reader.inputs.iter().filter(|name| *name != goal.value);
        other_operands
            .any(|name| self.facts.get(name).rank().is_some_and(|rank| rank >= constant.rank()))
    }

    /// Matches the node that makes the goal's value, in everything but the values of its inputs.
    fn match_node(
        &mut self,
        goal: Goal<'a>,
        state: &mut Match<'a>,
    ) -> Option<(&'a Operation, &'a Node)> {
        let Some((operation, node)) = self.find_producer(goal) else {
            self.note_mismatch(goal, state);
            return None;
        };
        state.nodes.push(node);
        let progress = Progress::of(state);
        if let Err(reason) = self.bind_node(operation, node, goal.value, state) {
            self.note_failure(progress, || reason);
            return None;
        }
        Some((operation, node))
    }

    /// The node of this graph that makes the goal's value, if its operator and output are the pattern's.
    fn find_producer(&self, goal: Goal<'a>) -> Option<(&'a Operation, &'a Node)> {
        // The root is still being visited, so the scope does not hold it yet.
        let is_root = self.root.writes().any(|name| name == goal.value);
        let node = if is_root { self.root } else { self.scope.producer(goal.value)? };
        let (node_pattern, output_index) = match goal.pattern.kind() {
            Kind::Output { of, index, count } if *count == node.outputs.len() => (of, *index),
            _ => (goal.pattern, 0),
        };
        let Kind::Op(operation) = node_pattern.kind() else { return None };
        let is_same_operator = operation.op_type == node.op_type
            && canonical_domain(&operation.domain) == canonical_domain(&node.domain);
        if !is_same_operator || node.outputs.get(output_index)? != goal.value {
            return None;
        }
        Some((operation, node))
    }

    /// Checks the attributes and the number of inputs of `node`, and binds its attribute variables and
    /// its label. An error is the reason why it does not match.
    fn bind_node(
        &self,
        operation: &'a Operation,
        node: &'a Node,
        output: &'a str,
        state: &mut Match<'a>,
    ) -> Result<(), String> {
        if node.has_references() || node.is_sharded() || node.subgraphs().next().is_some() {
            return Err(format!(
                "the {node} has subgraphs, sharding, or attributes that a caller sets"
            ));
        }
        for wanted in &operation.attributes {
            let actual = self.attribute_or_default(node, &wanted.name);
            if actual.as_ref() != Some(&wanted.value) {
                let actual = actual.map_or("none".into(), |value| format!("{value:?}"));
                return Err(format!(
                    "expected {:?} as {} of the {node}, got {actual}",
                    wanted.value, wanted.name
                ));
            }
        }
        for AttributeVar { attribute, variable } in &operation.attribute_vars {
            let actual = self.attribute_or_default(node, attribute);
            if state.attributes.get(variable).is_some_and(|earlier| *earlier != actual) {
                return Err(format!("{attribute} of the {node} differs from the other {variable}"));
            }
            state.attributes.bind(variable, actual);
        }
        if let Some(label) = &operation.label {
            if state.values.get(label).is_some_and(|&earlier| earlier != output) {
                return Err(format!("{label} would be two different values"));
            }
            state.labels.bind(label, node);
            state.values.bind(label, output);
        }
        if operation.is_open { Ok(()) } else { self.check_nothing_extra(operation, node) }
    }

    /// Fails if `node` has an attribute or an input that `operation` says nothing about.
    fn check_nothing_extra(&self, operation: &Operation, node: &Node) -> Result<(), String> {
        for attribute in &node.attributes {
            if operation.mentions(&attribute.name) {
                continue;
            }
            if self.default_of(node, &attribute.name).as_ref() != Some(&attribute.value) {
                return Err(format!(
                    "the {node} has the attribute {}, which the pattern does not mention",
                    attribute.name
                ));
            }
        }
        let mut further_inputs = node.inputs.iter().skip(operation.inputs.len());
        if further_inputs.any(|name| !name.is_empty()) {
            return Err(format!("the {node} has more inputs than the pattern"));
        }
        Ok(())
    }

    fn default_of(&self, node: &Node, attribute: &str) -> Option<AttributeValue> {
        default_attribute(node.standard_op(), attribute, self.facts.opset())
    }

    fn attribute_or_default(&self, node: &Node, attribute: &str) -> Option<AttributeValue> {
        node.attribute(attribute).cloned().or_else(|| self.default_of(node, attribute))
    }

    /// With the whole pattern matched, checks the rule's conditions and asks for its replacement.
    fn offer_to_rule(&mut self, state: &Match<'a>, replaced: &str) -> Result<Option<Accepted>> {
        if let Some(name) = self.value_needed_outside(state, replaced) {
            self.note_failure(Progress::WholePattern, || {
                format!("{name:?} is an output, or is read outside the match")
            });
            return Ok(None);
        }
        if !self.rule.conditions.iter().all(|holds| holds(state)) {
            self.note_failure(Progress::Conditions, || "the condition does not hold".into());
            return Ok(None);
        }
        let Some(replacement) = (self.rule.replace)(state)? else {
            self.note_failure(Progress::Conditions, || {
                "the rule's condition or replacement declined the match".into()
            });
            return Ok(None);
        };
        let values = state.values.iter().map(|&(name, value)| (name.into(), value.into()));
        let attributes =
            state.attributes.iter().map(|(name, value)| ((*name).into(), value.clone()));
        Ok(Some(Accepted {
            replaced: replaced.into(),
            replacement,
            values: values.collect(),
            attributes: attributes.collect(),
        }))
    }

    /// A value that the rewrite would remove, although something outside the match uses it.
    fn value_needed_outside(&self, state: &Match<'a>, replaced: &str) -> Option<&'a str> {
        // Several parts of a pattern may have matched one node, whose reads must count once.
        let mut distinct_nodes = state.nodes.clone();
        distinct_nodes.sort_by_key(|node| std::ptr::from_ref(*node));
        distinct_nodes.dedup_by_key(|node| std::ptr::from_ref(*node));
        let uses_inside = |name: &str| {
            let reads = distinct_nodes.iter().flat_map(|node| &node.inputs);
            reads.filter(|read| *read == name).count()
        };
        // With sharing, only the root has to go.
        let removed_nodes = if self.rule.allows_sharing { &state.nodes[..1] } else { &state.nodes };
        let mut removed_values = removed_nodes.iter().flat_map(|node| node.writes());
        removed_values.find(|&name| name != replaced && self.uses.of(name) > uses_inside(name))
    }

    fn note_failure(&mut self, progress: Progress, reason: impl FnOnce() -> String) {
        if !self.is_explaining {
            return;
        }
        if self.furthest_failure.as_ref().is_none_or(|furthest| progress > furthest.progress) {
            self.furthest_failure = Some(Failure { progress, reason: reason() });
        }
    }

    /// Notes that the goal's value is not of the kind that its pattern asks for.
    fn note_mismatch(&mut self, goal: Goal, state: &Match) {
        if !self.is_explaining {
            return;
        }
        let Goal { pattern, value, reader } = goal;
        let actual = if value.is_empty() {
            "no input".into()
        } else if let Some(tensor) = &self.facts.get(value).constant {
            format!("the constant {tensor:?}")
        } else if let Some(node) = self.scope.producer(value) {
            format!("the {node}")
        } else {
            format!("{value:?}, which no node before it in this graph makes")
        };
        self.note_failure(Progress::of(state), || {
            format!("expected {pattern} at the {reader}, got {actual}")
        });
    }
}

/// Adds a goal for each input of `operation`. The first input's goal is pushed last, to be met first.
fn push_input_goals<'a>(operation: &'a Operation, node: &'a Node, goals: &mut Vec<Goal<'a>>) {
    for (index, pattern) in operation.inputs.iter().enumerate().rev() {
        goals.push(Goal { pattern, value: node.input(index).unwrap_or(""), reader: node });
    }
}

/// Whether `node` has two operands, whose order does not matter.
fn is_commutative(node: &Node) -> bool {
    const ARITHMETIC: [&str; 6] = ["Add", "Mul", "Sum", "Mean", "Max", "Min"];
    const LOGIC: [&str; 7] = ["Equal", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor"];
    let op = node.standard_op();
    node.inputs.len() == 2 && (ARITHMETIC.contains(&op) || LOGIC.contains(&op))
}

/// Whether the only element of `tensor` is `number`, within a relative `tolerance`.
fn is_number(tensor: &Tensor, number: f64, tolerance: f64) -> bool {
    let Some(element) = tensor.item() else { return false };
    let data_type = tensor.data_type();
    // 0.1 matches the float32 that is written so. A number that rounds to zero does not match zero.
    let is_rounded_number =
        data_type.is_wide_float() && element.is_normal() && element == data_type.round(number);
    element == number || is_rounded_number || (element - number).abs() <= tolerance * number.abs()
}
