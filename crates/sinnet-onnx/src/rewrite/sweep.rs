//! A sweep is one walk over a graph, in running order, that edits it as it goes.
//!
//! Each node is inferred, offered to the passes and rules, and then either kept or replaced. What
//! replaces it is visited next, so a chain collapses in one walk. No two values of the graph and its
//! subgraphs share a name, which lets one table of uses and one of facts serve every scope.

use std::collections::{HashMap, HashSet};

use sinnet_base::Result;

use super::build::build;
use super::log::Log;
use super::matcher::Matcher;
use super::rule::Rule;
use super::scope::{Role, Scope};
use super::uses::{Uses, all_reads, node_count};
use crate::graph::{Graph, Names, Node, Tensor};
use crate::infer::{Fact, Facts, is_known};

/// Rules count as endless after this many changes for each node and weight, plus [`MAX_EXTRA_CHANGES`].
const MAX_CHANGES_PER_NODE: usize = 50;
const MAX_EXTRA_CHANGES: usize = 1000;

/// Hooks for the changes that no pattern can express, such as constant folding.
pub(crate) trait Passes {
    /// Called for each weight that is in use, before the nodes of its graph are visited.
    fn at_weight(&self, _sweep: &mut Sweep, _scope: &mut Scope, _weight: &Tensor) {}

    /// Called before the node's subgraphs are walked. Returns whether it replaced the node.
    fn before_inference(&self, _sweep: &mut Sweep, _scope: &mut Scope, _node: &Node) -> bool {
        false
    }

    /// Called once the node's outputs are inferred, before the rules. Returns whether it replaced the node.
    fn after_inference(&self, _sweep: &mut Sweep, _scope: &mut Scope, _node: &Node) -> bool {
        false
    }

    /// Called after each sweep of the whole graph. `is_settled` says that the sweep changed nothing.
    fn after_sweep(&self, _sweep: &mut Sweep, _graph: &mut Graph, _is_settled: bool) {}
}

/// For rewriting with rules alone.
pub(super) struct NoPasses;

impl Passes for NoPasses {}

/// What to apply to a graph.
#[derive(Clone, Copy)]
pub(crate) struct Rewriter<'a> {
    pub(crate) opset: i64,
    pub(crate) rules: &'a [Rule],
    pub(crate) passes: &'a dyn Passes,
}

impl Rewriter<'_> {
    /// Sweeps `graph` until nothing changes, and returns the facts of the result.
    ///
    /// The graph must be sorted, and `names` must come from [`Names::make_unique`] on it.
    pub(crate) fn run(
        self,
        graph: &mut Graph,
        role: Role,
        names: &mut Names,
        log: &mut Log,
    ) -> Result<Facts> {
        let size: usize = graph
            .with_subgraphs()
            .iter()
            .map(|graph| graph.nodes.len() + graph.initializers.len())
            .sum();
        let max_changes = log.total() + MAX_CHANGES_PER_NODE * size + MAX_EXTRA_CHANGES;
        let mut replaced_facts = HashMap::new();
        loop {
            let changes_before = log.total();
            let mut sweep = Sweep::new(self, graph, names, log);
            sweep.replaced_facts = replaced_facts;
            sweep.max_changes = max_changes;
            sweep.walk(graph, role)?;
            let is_settled = sweep.log.total() == changes_before;
            self.passes.after_sweep(&mut sweep, graph, is_settled);
            if sweep.log.total() == changes_before {
                return Ok(sweep.facts);
            }
            replaced_facts = sweep.replaced_facts;
        }
    }

    /// Applies no rule, but returns a line for each node at which one could match.
    pub(super) fn explain(self, graph: &mut Graph, role: Role) -> Result<Vec<String>> {
        let mut names = Names::make_unique(graph);
        let mut log = Log::with_budget(0);
        let mut sweep = Sweep::new(self, graph, &mut names, &mut log);
        sweep.explanations = Some(Vec::new());
        sweep.walk(graph, role)?;
        Ok(sweep.explanations.unwrap_or_default())
    }
}

/// The state of one sweep, which a graph shares with its subgraphs.
pub(crate) struct Sweep<'a> {
    rewriter: Rewriter<'a>,
    pub(crate) facts: Facts,
    pub(crate) uses: Uses,
    pub(crate) log: &'a mut Log,
    pub(crate) names: &'a mut Names,
    /// The values whose names must stay: outputs, and those that quantization or sharding annotations name.
    pinned: HashSet<String>,
    /// For each value that is gone, the one that its readers get instead when they are visited.
    aliases: HashMap<String, String>,
    /// What was known of each value before a rule replaced its node. A replacement keeps that type and
    /// shape, even if inference does not know its operator. Each sweep passes these on to the next.
    replaced_facts: HashMap<String, Fact>,
    /// After more changes than this, the rules count as endless.
    max_changes: usize,
    /// If set, no rule applies, and each node at which one could match gets a line here.
    explanations: Option<Vec<String>>,
}

// Walking.
impl<'a> Sweep<'a> {
    fn new(rewriter: Rewriter<'a>, graph: &Graph, names: &'a mut Names, log: &'a mut Log) -> Self {
        let mut pinned = HashSet::new();
        for graph in graph.with_subgraphs() {
            pinned.extend(graph.outputs.iter().map(|output| output.name.clone()));
            pinned.extend(graph.annotated_names());
        }
        Self {
            rewriter,
            facts: Facts::new(rewriter.opset),
            uses: Uses::count(graph),
            log,
            names,
            pinned,
            aliases: HashMap::new(),
            replaced_facts: HashMap::new(),
            max_changes: usize::MAX,
            explanations: None,
        }
    }

    fn walk(&mut self, graph: &mut Graph, role: Role) -> Result<()> {
        if role == Role::Main {
            self.facts.enter_main_graph(graph);
        } else {
            self.facts.enter_inner_graph(graph);
        }
        let mut scope = Scope::new(role, std::mem::take(&mut graph.nodes));

        let untouchable = self.untouchable_weights(graph);
        for weight in std::mem::take(&mut graph.initializers) {
            if !untouchable.contains(&weight.name) {
                self.rewriter.passes.at_weight(self, &mut scope, &weight);
            }
            scope.initializers.push(weight);
        }

        while let Some(mut node) = scope.unvisited.pop() {
            self.log.check_not_endless(self.max_changes)?;
            let is_replaced = self.visit(&mut scope, &mut node)?;
            if !is_replaced {
                scope.keep(node);
            }
        }

        graph.nodes = scope.take_nodes();
        graph.initializers = scope.initializers;
        graph
            .initializers
            .retain(|weight| self.uses.of(&weight.name) > 0 || untouchable.contains(&weight.name));
        graph.value_info.retain(|info| !scope.renames.contains_key(&info.name));
        graph.rename(&scope.renames);
        Ok(())
    }

    /// The names under which the walk must neither merge nor drop a weight.
    ///
    /// An input's initializer is only its default. A weight that is unused from the start is left to
    /// the pass that removes those, which the user may skip.
    fn untouchable_weights(&self, graph: &Graph) -> HashSet<String> {
        let inputs = graph.inputs.iter().map(|input| &input.name);
        let weights = graph.initializers.iter().map(|weight| &weight.name);
        let unused_weights = weights.filter(|name| self.uses.of(name) == 0);
        inputs.chain(unused_weights).cloned().collect()
    }

    /// Offers a node to the passes and the rules. Returns whether one of them replaced it.
    fn visit(&mut self, scope: &mut Scope, node: &mut Node) -> Result<bool> {
        let Rewriter { rules, passes, .. } = self.rewriter;
        self.resolve_aliases(node);
        if passes.before_inference(self, scope, node) {
            return Ok(true);
        }
        let inner_role = if scope.role == Role::Function { Role::Function } else { Role::Subgraph };
        for subgraph in node.subgraphs_mut() {
            self.walk(subgraph, inner_role)?;
        }
        self.facts.infer(node);
        for name in node.writes() {
            if let Some(earlier) = self.replaced_facts.get(name) {
                self.facts.complete(name, earlier);
            }
        }
        if passes.after_inference(self, scope, node) {
            return Ok(true);
        }
        for rule in rules.iter().filter(|rule| rule.may_match_at(node)) {
            let is_replaced = self
                .try_rule(rule, scope, node)
                .map_err(|error| error.at(&*node).at(format!("rule {}", rule.name())))?;
            if is_replaced {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn resolve_aliases(&self, node: &mut Node) {
        for name in &mut node.inputs {
            while let Some(source) = self.aliases.get(name) {
                name.clone_from(source);
            }
        }
        // The reads of a subgraph must be right even if it is dropped without a walk.
        for inner_node in node.subgraphs_mut().flat_map(|subgraph| &mut subgraph.nodes) {
            self.resolve_aliases(inner_node);
        }
    }

    /// Replaces `root` if the pattern of `rule` ends there. Returns whether it did.
    fn try_rule(&mut self, rule: &Rule, scope: &mut Scope, root: &Node) -> Result<bool> {
        let matcher = Matcher::new(rule, root, scope, &self.facts, &self.uses);
        if let Some(lines) = &mut self.explanations {
            lines.push(format!("{root}: {}", matcher.explain()?));
            return Ok(false);
        }
        let Some(accepted) = matcher.find()? else { return Ok(false) };
        if !self.log.try_record(rule.name(), root) {
            return Ok(false);
        }

        let replaced_fact = self.facts.get(&accepted.replaced).clone();
        self.replaced_facts.insert(accepted.replaced.clone(), replaced_fact);
        let mut built = build(&accepted, &mut self.facts, self.names)?;
        for constant in built.constants {
            self.add_constant(scope, constant);
        }
        // The last new node takes over the root's name and its output's, so that a value which keeps
        // its name keeps its meaning.
        let mut result_output = None;
        if let Some(last) = built.nodes.last_mut() {
            last.name.clone_from(&root.name);
            result_output = last.outputs.iter_mut().find(|name| **name == built.result);
        }
        match result_output {
            Some(output) => *output = accepted.replaced,
            None => self.redirect(scope, &accepted.replaced, &built.result),
        }
        self.replace(scope, root, built.nodes);
        Ok(true)
    }
}

// Editing. The change must be recorded in the log first.
impl Sweep<'_> {
    /// Whether a value must keep its name.
    pub(crate) fn is_pinned(&self, name: &str) -> bool {
        self.pinned.contains(name)
    }

    /// Whether [`redirect`](Self::redirect) can do without an `Identity` node.
    pub(crate) fn can_alias(&self, scope: &Scope, name: &str, source: &str) -> bool {
        if !self.is_pinned(name) {
            return true;
        }
        // `source` must then take over the name, so it has to be a renameable output of a node here.
        !self.is_pinned(source) && scope.producer(source).is_some()
    }

    /// Makes the readers of `name`, whose producer is about to go, read `source` instead.
    pub(crate) fn redirect(&mut self, scope: &mut Scope, name: &str, source: &str) {
        if !self.can_alias(scope, name, source) {
            self.insert(scope, vec![Node::new("Identity", [source], [name])]);
            return;
        }
        if self.is_pinned(name) {
            self.pinned.insert(source.into());
            self.facts.set(name, self.facts.get(source).clone());
            scope.renames.insert(source.into(), name.into());
        }
        if let Some(fact) =
            self.replaced_facts.get(name).or(self.replaced_facts.get(source)).cloned()
        {
            // The two are one value from now on, and either name may be the one that lasts.
            self.replaced_facts.insert(name.into(), fact.clone());
            self.replaced_facts.entry(source.into()).or_insert(fact);
        }
        self.uses.transfer(name, source);
        self.aliases.insert(name.into(), source.into());
    }

    /// Adds a constant to the graph, under the tensor's name.
    pub(crate) fn add_constant(&mut self, scope: &mut Scope, tensor: Tensor) {
        self.facts.set(&tensor.name, Fact::of(&tensor));
        if self.needs_constant_node(scope, &tensor.name) {
            self.log.note_added(1);
            scope.keep(Node::from_constant(tensor));
        } else {
            scope.initializers.push(tensor);
        }
    }

    /// Whether a constant of this name must be a `Constant` node rather than an initializer.
    pub(crate) fn needs_constant_node(&self, scope: &Scope, name: &str) -> bool {
        match scope.role {
            Role::Main => false,
            // Runtimes want a subgraph's outputs to come from nodes.
            Role::Subgraph => self.is_pinned(name),
            // A function has no initializers.
            Role::Function => true,
        }
    }

    /// Removes `old`, the node that is being visited, and the nodes that only it needed.
    pub(crate) fn remove(&mut self, scope: &mut Scope, old: &Node) {
        let mut unused_values = self.forget(old);
        while let Some(name) = unused_values.pop() {
            let is_removable = |node: &Node| self.uses.is_unused(node) && is_known(node);
            if let Some(producer) = scope.remove_producer_if(&name, is_removable) {
                unused_values.extend(self.forget(&producer));
            }
        }
    }

    /// Like [`remove`](Self::remove), and `nodes` take the place of `old`.
    pub(crate) fn replace(&mut self, scope: &mut Scope, old: &Node, nodes: Vec<Node>) {
        // The new reads are counted first, or their producers would go with `old`.
        self.insert(scope, nodes);
        self.remove(scope, old);
    }

    /// Makes `nodes` the next ones to visit.
    fn insert(&mut self, scope: &mut Scope, nodes: Vec<Node>) {
        for node in nodes.into_iter().rev() {
            self.uses.add_reads(&node);
            self.log.note_added(node_count(&node));
            scope.unvisited.push(node);
        }
    }

    /// Accounts for a node that leaves the graph, and returns the values that now have no reader.
    fn forget(&mut self, node: &Node) -> Vec<String> {
        self.log.note_removed(node_count(node));
        self.uses.remove_reads(node);
        all_reads(node).into_iter().filter(|name| self.uses.of(name) == 0).map(Into::into).collect()
    }
}
