//! The passes that run during each sweep: constants, branches, and values that are computed twice or
//! never read.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt::Display;

use super::pass_names::Pass;
use super::split::slices_to_split;
use crate::graph::{DataType, Graph, Node, Tensor};
use crate::infer::{Call, fold_node, is_known, is_random};
use crate::rewrite::{Computation, Log, Passes, Scope, Sweep, Uses, node_count};

/// How many more bytes a folded node's outputs may take than the constants that it frees.
const MAX_GROWTH_PER_FOLD: usize = 1 << 20;
/// How many bytes all folds together may add.
const MAX_TOTAL_GROWTH: usize = 64 << 20;
/// How many earlier nodes with the same inputs a node is compared with. The limit keeps the time linear.
const MAX_MERGE_CANDIDATES: usize = 100;

pub(super) struct BuiltInPasses<'a> {
    skipped: &'a [String],
    /// What is left of [`MAX_TOTAL_GROWTH`].
    growth_left: Cell<usize>,
}

impl Passes for BuiltInPasses<'_> {
    fn at_weight(&self, sweep: &mut Sweep, scope: &mut Scope, weight: &Tensor) {
        self.merge_equal_weights(sweep, scope, weight);
    }

    fn before_inference(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> bool {
        self.store_constant(sweep, scope, node) || self.take_constant_branch(sweep, scope, node)
    }

    fn after_inference(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> bool {
        if node.is_sharded() {
            return false;
        }
        self.remove_identity(sweep, scope, node)
            || self.fold_constants(sweep, scope, node)
            || self.merge_equal_nodes(sweep, scope, node)
    }

    fn after_sweep(&self, sweep: &mut Sweep, graph: &mut Graph, is_settled: bool) {
        self.remove_unused(graph, sweep.log);
        // Until the graph has settled, a slice may yet merge with another, or turn out to do nothing.
        if is_settled && self.is_enabled(Pass::SlicesToSplit) {
            graph.visit_graphs(&mut |graph| {
                slices_to_split(graph, &sweep.facts, sweep.names, sweep.log);
            });
        }
    }
}

// Each pass that takes a node returns whether it replaced that node.
impl<'a> BuiltInPasses<'a> {
    pub(super) fn new(skipped: &'a [String]) -> Self {
        Self { skipped, growth_left: Cell::new(MAX_TOTAL_GROWTH) }
    }

    pub(super) fn is_enabled(&self, pass: Pass) -> bool {
        !self.skipped.iter().any(|name| name == pass.name())
    }

    /// [`Log::try_record`], unless the user skips `pass`.
    pub(super) fn try_record(&self, log: &mut Log, pass: Pass, place: impl Display) -> bool {
        self.is_enabled(pass) && log.try_record(pass.name(), place)
    }

    /// Weights with the same type, shape and bits become one.
    fn merge_equal_weights(&self, sweep: &mut Sweep, scope: &mut Scope, weight: &Tensor) {
        if !weight.is_at_hand() {
            return;
        }
        let name = &weight.name;
        let first =
            scope.first_weights.entry(weight.clone()).or_insert_with(|| name.clone()).clone();
        if first == *name || sweep.is_pinned(name) {
            return;
        }
        if self.try_record(sweep.log, Pass::MergeEqualWeights, format_args!("weight {name:?}")) {
            sweep.redirect(scope, name, &first);
        }
    }

    /// A `Constant` node becomes an initializer with the same bits.
    fn store_constant(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> bool {
        let Some(tensor) = node.constant() else { return false };
        let [name] = &node.outputs[..] else { return false };
        if name.is_empty() || sweep.needs_constant_node(scope, name) {
            return false;
        }
        if !self.try_record(sweep.log, Pass::StoreConstants, node) {
            return false;
        }
        sweep.add_constant(scope, tensor.named(name));
        sweep.remove(scope, node);
        true
    }

    /// An `If` whose condition is a constant becomes the nodes of the branch that it takes.
    fn take_constant_branch(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> bool {
        let Some(branch) = taken_branch(sweep, node) else { return false };
        let can_move_out = branch.inputs.is_empty()
            && branch.sparse_initializers.is_empty()
            && branch.annotated_names().is_empty()
            && branch.outputs.len() == node.outputs.len();
        if !can_move_out || !self.try_record(sweep.log, Pass::TakeConstantBranch, node) {
            return false;
        }
        sweep.facts.enter_inner_graph(branch);
        scope.initializers.extend(branch.initializers.iter().cloned());
        let mut nodes = branch.nodes.clone();
        for (branch_output, if_output) in branch.outputs.iter().zip(&node.outputs) {
            if !if_output.is_empty() {
                nodes.push(Node::new("Identity", [&branch_output.name], [if_output]));
            }
        }
        sweep.replace(scope, node, nodes);
        true
    }

    /// The readers of an `Identity` read its input instead, unless an output would lose its name.
    fn remove_identity(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> bool {
        if node.standard_op() != "Identity" {
            return false;
        }
        let [source] = &node.inputs[..] else { return false };
        let [name] = &node.outputs[..] else { return false };
        if source.is_empty() || name.is_empty() || !sweep.can_alias(scope, name, source) {
            return false;
        }
        if !self.try_record(sweep.log, Pass::RemoveIdentity, node) {
            return false;
        }
        sweep.redirect(scope, name, source);
        sweep.remove(scope, node);
        true
    }

    /// A node becomes a constant if its inputs are constants, or if inference knows every element.
    fn fold_constants(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> bool {
        let freed_bytes = bytes_used_only_by(node, sweep);
        let growth = |output_bytes: usize| output_bytes.saturating_sub(freed_bytes);
        let max_growth = MAX_GROWTH_PER_FOLD.min(self.growth_left.get());
        let Some(outputs) = fold_node(&sweep.facts, node, |bytes| growth(bytes) <= max_growth)
        else {
            return false;
        };
        let leaves_out_an_output = node.writes().count() != outputs.len();
        if leaves_out_an_output || !self.try_record(sweep.log, Pass::FoldConstants, node) {
            return false;
        }
        let output_bytes = outputs.iter().map(Tensor::byte_count).sum();
        self.growth_left.set(self.growth_left.get().saturating_sub(growth(output_bytes)));
        for tensor in outputs {
            sweep.add_constant(scope, tensor);
        }
        sweep.remove(scope, node);
        true
    }

    /// Common subexpression elimination: of two nodes that compute the same, the later one goes.
    fn merge_equal_nodes(&self, sweep: &mut Sweep, scope: &mut Scope, node: &Node) -> bool {
        // An `Identity` or a `Constant` that is still here makes an output, and merging would only
        // put another `Identity` in its place.
        let is_needed_for_output = matches!(node.standard_op(), "Identity" | "Constant");
        if is_needed_for_output || !is_known(node) || is_random(node) {
            return false;
        }
        let computation = Computation::of(node);
        let Some(equal) = find_equal_node(node, &computation, scope) else {
            let earlier_outputs = scope.earlier_outputs.entry(computation).or_default();
            earlier_outputs.extend(node.writes().next().map(String::from));
            return false;
        };
        if !self.try_record(sweep.log, Pass::MergeEqualNodes, node) {
            return false;
        }
        for (name, source) in node.outputs.iter().zip(equal.outputs.clone()) {
            if !name.is_empty() {
                sweep.redirect(scope, name, &source);
            }
        }
        sweep.remove(scope, node);
        true
    }

    /// Removes the nodes and weights that no output needs. The model may then run where such a node failed.
    pub(super) fn remove_unused(&self, graph: &mut Graph, log: &mut Log) {
        let mut uses = Uses::count(graph);
        self.remove_unused_from(graph, &mut uses, log);
    }

    fn remove_unused_from(&self, graph: &mut Graph, uses: &mut Uses, log: &mut Log) {
        // Going backwards, a whole unused chain goes in one pass.
        let mut kept = Vec::new();
        while let Some(mut node) = graph.nodes.pop() {
            let is_removable = uses.is_unused(&node) && is_known(&node);
            if is_removable && self.try_record(log, Pass::RemoveUnused, &node) {
                log.note_removed(node_count(&node));
                uses.remove_reads(&node);
                continue;
            }
            for subgraph in node.subgraphs_mut() {
                self.remove_unused_from(subgraph, uses, log);
            }
            kept.push(node);
        }
        kept.reverse();
        graph.nodes = kept;

        let inputs: HashSet<&String> = graph.inputs.iter().map(|input| &input.name).collect();
        graph.initializers.retain(|Tensor { name, .. }| {
            let is_unused = uses.of(name) == 0 && !inputs.contains(name);
            let is_removed = is_unused
                && self.try_record(log, Pass::RemoveUnused, format_args!("weight {name:?}"));
            !is_removed
        });
    }
}

/// The branch that `node` takes, if it is an `If` whose condition is a constant.
fn taken_branch<'a>(sweep: &Sweep, node: &'a Node) -> Option<&'a Graph> {
    if node.standard_op() != "If" {
        return None;
    }
    let condition = Call::new(node, &sweep.facts)?.constant(0)?;
    if condition.data_type() != DataType::BOOL {
        return None;
    }
    node.graph(if condition.item()? != 0.0 { "then_branch" } else { "else_branch" })
}

/// The size of the constants that nothing but `node` reads.
fn bytes_used_only_by(node: &Node, sweep: &Sweep) -> usize {
    let mut seen = HashSet::new();
    let mut bytes = 0;
    for name in &node.inputs {
        let Some(constant) = &sweep.facts.get(name).constant else { continue };
        if !seen.insert(name) {
            continue;
        }
        let own_reads = node.inputs.iter().filter(|input| *input == name).count();
        if sweep.uses.of(name) <= own_reads {
            bytes += constant.byte_count();
        }
    }
    bytes
}

/// The latest earlier node with the operator, inputs and attributes of `node`, and the same outputs left out.
fn find_equal_node<'a>(
    node: &Node,
    computation: &Computation,
    scope: &'a Scope,
) -> Option<&'a Node> {
    let is_equal = |other: &Node| {
        let omitted_outputs = node.outputs.iter().map(String::is_empty);
        other.callee() == node.callee()
            && other.outputs.iter().map(String::is_empty).eq(omitted_outputs)
            && other.attributes.len() == node.attributes.len()
            && other.attributes.iter().all(|attribute| node.attributes.contains(attribute))
    };
    let recent_outputs =
        scope.earlier_outputs.get(computation)?.iter().rev().take(MAX_MERGE_CANDIDATES);
    recent_outputs.filter_map(|name| scope.producer(name)).find(|other| is_equal(other))
}
