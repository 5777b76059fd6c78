//! The work that is not a pattern: constants, branches, and values that are computed twice or never read.

use std::cell::Cell;
use std::collections::HashSet;

use crate::fold::fold;
use crate::graph::{DataType, Graph, Node, Tensor};
use crate::infer::{is_known, is_random};
use crate::rewrite::{Log, Passes, Scope, Sweep, Uses, weight};

/// How much more a folded node's outputs may take than the constants that it frees.
const MOST_GROWTH: usize = 1 << 20;
/// The same for all folds together.
const MOST_TOTAL_GROWTH: usize = 64 << 20;

pub(super) const NAMES: [&str; 7] = [
    "store_constants",
    "merge_equal_weights",
    "fold_constants",
    "take_constant_branch",
    "remove_identity",
    "merge_equal_nodes",
    "remove_unused",
];

pub(super) struct Simplify<'a> {
    skipped: &'a [String],
    room: Cell<usize>,
}

impl Passes for Simplify<'_> {
    /// Weights with the same type, shape and bits become one. None is an input that a caller can replace.
    fn at_constant(&self, sweep: &mut Sweep, scope: &mut Scope, tensor: &Tensor) {
        if !tensor.is_understood() {
            return;
        }
        let first =
            scope.constants.entry(tensor.clone()).or_insert_with(|| tensor.name.clone()).clone();
        if first != tensor.name
            && !sweep.is_pinned(&tensor.name)
            && self.allow(
                sweep.log,
                "merge_equal_weights",
                format_args!("weight {:?}", tensor.name),
            )
        {
            sweep.forward(scope, &tensor.name, &first);
        }
    }

    fn before(&self, sweep: &mut Sweep, scope: &mut Scope, node: Node) -> Option<Node> {
        (self.store(sweep, scope, &node).or_else(|| self.take_branch(sweep, scope, &node)))
            .is_none()
            .then_some(node)
    }

    fn after(&self, sweep: &mut Sweep, scope: &mut Scope, node: Node) -> Option<Node> {
        let passes = [Self::skip_identity, Self::fold, Self::merge];
        passes
            .iter()
            .all(|pass| node.is_sharded() || pass(self, sweep, scope, &node).is_none())
            .then_some(node)
    }
}

/// Each pass returns `Some` if it took the node out.
impl<'a> Simplify<'a> {
    pub(super) fn new(skipped: &'a [String]) -> Self {
        Self { skipped, room: Cell::new(MOST_TOTAL_GROWTH) }
    }

    pub(super) fn allow(&self, log: &mut Log, pass: &str, place: impl std::fmt::Display) -> bool {
        !self.skipped.iter().any(|name| name == pass) && log.allow(pass, place)
    }

    /// A `Constant` node becomes an initializer with the same bits.
    fn store(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> Option<()> {
        let (tensor, [name]) = (node.constant()?, &node.outputs[..]) else { return None };
        let may_store = !name.is_empty() && !sweep.needs_constant_node(scope, name);
        (may_store && self.allow(sweep.log, "store_constants", node)).then(|| {
            sweep.add_constant(scope, tensor.named(name));
            sweep.replace(scope, node, Vec::new());
        })
    }

    /// An `If` whose condition is a constant becomes the nodes of that branch.
    fn take_branch(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> Option<()> {
        let test = sweep.facts.call(node).filter(|call| call.op() == "If")?.constant(0)?;
        let is_true = test.item().filter(|_| test.data_type() == DataType::BOOL)? != 0.0;
        let branch = node.graph(if is_true { "then_branch" } else { "else_branch" })?;
        let is_plain = branch.inputs.is_empty()
            && branch.sparse_initializers.is_empty()
            && branch.annotated_names().is_empty();
        (is_plain
            && branch.outputs.len() == node.outputs.len()
            && self.allow(sweep.log, "take_constant_branch", node))
        .then(|| {
            sweep.facts.enter(branch, false);
            scope.initializers.extend(branch.initializers.iter().cloned());
            let outputs =
                branch.outputs.iter().zip(&node.outputs).filter(|(_, outer)| !outer.is_empty());
            let links = outputs.map(|(inner, outer)| Node::new("Identity", [&inner.name], [outer]));
            sweep.replace(scope, node, branch.nodes.iter().cloned().chain(links).collect());
        })
    }

    /// The readers of an `Identity` read its input, unless an output would lose its name.
    fn skip_identity(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> Option<()> {
        let ("Identity", [source], [name]) =
            (node.standard_op(), &node.inputs[..], &node.outputs[..])
        else {
            return None;
        };
        let may_skip =
            !source.is_empty() && !name.is_empty() && sweep.can_alias(scope, name, source);
        (may_skip && self.allow(sweep.log, "remove_identity", node)).then(|| {
            sweep.forward(scope, name, source);
            sweep.replace(scope, node, Vec::new());
        })
    }

    /// A node becomes a constant if its inputs are constants, or if inference knows every element.
    fn fold(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> Option<()> {
        let size =
            |name: &str| sweep.facts.get(name).constant.as_ref().map_or(0, Tensor::byte_count);
        let distinct: HashSet<&String> = node.inputs.iter().filter(|name| size(name) > 0).collect();
        let is_freed = |name: &&String| {
            sweep.uses.of(name) <= node.inputs.iter().filter(|other| other == name).count()
        };
        let freed: usize = distinct.into_iter().filter(is_freed).map(|name| size(name)).sum();
        let outputs = fold(&sweep.facts, node, |bytes| {
            bytes.saturating_sub(freed) <= MOST_GROWTH.min(self.room.get())
        })?;
        (node.writes().count() == outputs.len() && self.allow(sweep.log, "fold_constants", node))
            .then(|| {
                let bytes: usize = outputs.iter().map(Tensor::byte_count).sum();
                self.room.set(self.room.get().saturating_sub(bytes.saturating_sub(freed)));
                outputs.into_iter().for_each(|tensor| sweep.add_constant(scope, tensor));
                sweep.replace(scope, node, Vec::new());
            })
    }

    /// Of two nodes with the same inputs and attributes, one goes. They must be known not to be random.
    fn merge(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> Option<()> {
        // An `Identity` or a `Constant` that is still here makes an output, and merging would only make another.
        if !is_known(node)
            || is_random(node)
            || ["Identity", "Constant"].contains(&node.standard_op())
        {
            return None;
        }
        let key = (node.op_type.clone(), node.inputs.clone());
        let is_twin = |other: &&Node| {
            other.callee() == node.callee()
                && other
                    .outputs
                    .iter()
                    .map(String::is_empty)
                    .eq(node.outputs.iter().map(String::is_empty))
                && other.attributes.len() == node.attributes.len()
                && other.attributes.iter().all(|attribute| node.attributes.contains(attribute))
        };
        // Looking back only so far keeps the time linear.
        let earlier = scope.expressions.get(&key).into_iter().flatten().rev().take(100);
        let Some(sources) = earlier
            .filter_map(|name| scope.producer(name))
            .find(is_twin)
            .map(|twin| twin.outputs.clone())
        else {
            scope.expressions.entry(key).or_default().extend(node.writes().next().map(Into::into));
            return None;
        };
        self.allow(sweep.log, "merge_equal_nodes", node).then(|| {
            let pairs = node.outputs.iter().zip(&sources).filter(|(name, _)| !name.is_empty());
            pairs.for_each(|(name, source)| sweep.forward(scope, name, source));
            sweep.replace(scope, node, Vec::new());
        })
    }

    /// Removes the nodes and weights that no output needs. The model may then run where such a node failed.
    pub(super) fn remove_unused(&self, graph: &mut Graph, uses: &mut Uses, log: &mut Log) {
        let mut kept = Vec::new();
        while let Some(mut node) = graph.nodes.pop() {
            if uses.is_dead(&node) && is_known(&node) && self.allow(log, "remove_unused", &node) {
                log.removed(weight(&node));
                uses.release(&node);
            } else {
                node.subgraphs_mut().for_each(|inner| self.remove_unused(inner, uses, log));
                kept.push(node);
            }
        }
        graph.nodes = kept.into_iter().rev().collect();
        let inputs: HashSet<&String> = graph.inputs.iter().map(|input| &input.name).collect();
        graph.initializers.retain(|Tensor { name, .. }| {
            uses.of(name) > 0
                || inputs.contains(name)
                || !self.allow(log, "remove_unused", format_args!("weight {name:?}"))
        });
    }
}
