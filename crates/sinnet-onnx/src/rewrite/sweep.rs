//! One walk over a graph, in running order, that edits it as it goes.
//!
//! Each node is inferred, offered to the passes and rules, and then either kept or replaced. What
//! replaces it is visited next, so a chain collapses in one walk. All names in the graph and its
//! subgraphs differ, which lets one table of uses and one of facts serve every scope.

use std::collections::{HashMap, HashSet};

use sinnet_base::Result;

use super::build::build;
use super::matcher::Matcher;
use super::{Log, Rule};
use crate::graph::{Graph, Names, Node, Tensor};
use crate::infer::{Fact, Facts, is_known};

/// How often each value is read, by nodes at any depth and as an output.
#[derive(Default)]
pub(crate) struct Uses(HashMap<String, usize>);

/// The graph that is being walked.
#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) role: Role,
    /// The nodes that were kept, with `None` for those that died since.
    kept: Vec<Option<Node>>,
    producers: HashMap<String, usize>,
    /// The nodes to visit, the next one last.
    waiting: Vec<Node>,
    pub(crate) initializers: Vec<Tensor>,
    /// Values that take an output's name once the walk is done.
    renamed: HashMap<String, String>,
    /// For the passes: the first constant with given elements, and the first values that an operator made of given inputs.
    pub(crate) constants: HashMap<Tensor, String>,
    pub(crate) expressions: HashMap<(String, Vec<String>), Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Main,
    Subgraph,
    /// A function's body or a graph within it, where constants are nodes.
    Function,
}

/// Work besides the rules. A method that takes a node gives it back if it leaves it alone.
pub(crate) trait Passes {
    fn at_constant(&self, _: &mut Sweep, _: &mut Scope, _: &Tensor) {}

    /// Before its subgraphs are walked.
    fn before(&self, _: &mut Sweep, _: &mut Scope, node: Node) -> Option<Node> {
        Some(node)
    }

    /// After its outputs are inferred.
    fn after(&self, _: &mut Sweep, _: &mut Scope, node: Node) -> Option<Node> {
        Some(node)
    }
}

impl Passes for () {}

pub(crate) struct Sweep<'a> {
    rules: &'a [Rule],
    passes: &'a dyn Passes,
    pub(crate) facts: Facts,
    pub(crate) uses: Uses,
    pub(crate) log: &'a mut Log,
    pub(crate) names: &'a mut Names,
    /// Outputs and annotated values, whose names must stay.
    pinned: HashSet<String>,
    aliases: HashMap<String, String>,
    /// The most changes, after which the rules count as endless.
    pub(super) limit: usize,
    /// If set, nothing changes, and each node at which a rule could start gets a line here.
    pub(super) explanations: Option<Vec<String>>,
}

impl Uses {
    pub(crate) fn count(graph: &Graph) -> Self {
        let mut uses = Self::default();
        graph.nodes.iter().flat_map(all_reads).for_each(|name| uses.add(name, 1));
        graph.outputs.iter().for_each(|output| uses.add(&output.name, 1));
        graph
            .family()
            .into_iter()
            .flat_map(Graph::annotated_names)
            .for_each(|name| uses.add(&name, 1));
        uses
    }

    pub(crate) fn of(&self, name: &str) -> usize {
        self.0.get(name).copied().unwrap_or(0)
    }

    fn add(&mut self, name: &str, count: usize) {
        *self.0.entry(name.into()).or_default() += count;
    }

    /// Forgets what `node` reads.
    pub(crate) fn release(&mut self, node: &Node) {
        for name in all_reads(node) {
            if let Some(count) = self.0.get_mut(name) {
                *count = count.saturating_sub(1);
            }
        }
    }

    pub(crate) fn is_dead(&self, node: &Node) -> bool {
        node.writes().all(|name| self.of(name) == 0)
    }
}

/// Every read in `node` and its subgraphs, of their own values too.
fn all_reads(node: &Node) -> Vec<&str> {
    let mut names: Vec<&str> =
        node.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
    for graph in node.subgraphs() {
        names.extend(graph.nodes.iter().flat_map(all_reads));
        names.extend(graph.outputs.iter().map(|output| &output.name[..]));
    }
    names
}

/// One, and the nodes of its subgraphs.
pub(crate) fn weight(node: &Node) -> isize {
    1 + node.subgraphs().flat_map(|graph| &graph.nodes).map(weight).sum::<isize>()
}

impl Scope {
    pub(crate) fn producer(&self, name: &str) -> Option<&Node> {
        self.kept[*self.producers.get(name)?].as_ref()
    }

    fn keep(&mut self, node: Node) {
        self.producers.extend(node.writes().map(|name| (name.to_owned(), self.kept.len())));
        self.kept.push(Some(node));
    }
}

impl<'a> Sweep<'a> {
    pub(crate) fn new(
        graph: &Graph,
        opset: i64,
        (rules, passes): (&'a [Rule], &'a dyn Passes),
        names: &'a mut Names,
        log: &'a mut Log,
    ) -> Self {
        let pinned_in = |graph: &Graph| {
            [
                graph.outputs.iter().map(|output| output.name.clone()).collect(),
                graph.annotated_names(),
            ]
            .concat()
        };
        let pinned = graph.family().into_iter().flat_map(pinned_in).collect();
        let (facts, uses, aliases) = (Facts::new(opset), Uses::count(graph), HashMap::new());
        Self {
            rules,
            passes,
            facts,
            uses,
            log,
            names,
            pinned,
            aliases,
            limit: usize::MAX,
            explanations: None,
        }
    }

    pub(crate) fn walk(&mut self, graph: &mut Graph, role: Role) -> Result<()> {
        self.facts.enter(graph, role == Role::Main);
        let mut scope =
            Scope { role, waiting: std::mem::take(&mut graph.nodes), ..Scope::default() };
        scope.waiting.reverse();
        let stored = graph.initializers.iter().map(|tensor| &tensor.name);
        let mut spared: HashSet<String> =
            stored.filter(|name| self.uses.of(name) == 0).cloned().collect();
        spared.extend(graph.inputs.iter().map(|input| input.name.clone()));
        for tensor in std::mem::take(&mut graph.initializers) {
            if !spared.contains(&tensor.name) {
                self.passes.at_constant(self, &mut scope, &tensor);
            }
            scope.initializers.push(tensor);
        }
        while let Some(node) = scope.waiting.pop() {
            if self.log.total > self.limit {
                self.log.check_progress(self.limit)?;
            }
            if let Some(node) = self.visit(&mut scope, node)? {
                scope.keep(node);
            }
        }
        scope
            .initializers
            .retain(|tensor| self.uses.of(&tensor.name) > 0 || spared.contains(&tensor.name));
        (graph.nodes, graph.initializers) =
            (scope.kept.into_iter().flatten().collect(), scope.initializers);
        graph.value_info.retain(|info| !scope.renamed.contains_key(&info.name));
        graph.rename(&scope.renamed);
        Ok(())
    }

    fn visit(&mut self, scope: &mut Scope, mut node: Node) -> Result<Option<Node>> {
        self.follow_aliases(&mut node);
        let Some(mut node) = self.passes.before(self, scope, node) else { return Ok(None) };
        let role = if scope.role == Role::Function { Role::Function } else { Role::Subgraph };
        node.subgraphs_mut().try_for_each(|inner| self.walk(inner, role))?;
        self.facts.infer(&node);
        let Some(node) = self.passes.after(self, scope, node) else { return Ok(None) };
        for rule in self.rules.iter().filter(|rule| rule.may_start_at(&node)) {
            if self
                .apply(rule, scope, &node)
                .map_err(|error| error.at(&node).at(format!("rule {}", rule.name)))?
            {
                return Ok(None);
            }
        }
        Ok(Some(node))
    }

    fn follow_aliases(&self, node: &mut Node) {
        for name in &mut node.inputs {
            while let Some(other) = self.aliases.get(name) {
                name.clone_from(other);
            }
        }
        // The reads of a subgraph must be right even if it is dropped without a walk.
        let inner = node.subgraphs_mut().flat_map(|graph| &mut graph.nodes);
        inner.for_each(|node| self.follow_aliases(node));
    }

    fn apply(&mut self, rule: &Rule, scope: &mut Scope, root: &Node) -> Result<bool> {
        let miss = self.explanations.as_ref().map(|_| Default::default());
        let mut matcher = Matcher { rule, root, facts: &self.facts, scope, uses: &self.uses, miss };
        let found = matcher.find()?;
        if let (Some(lines), Some((_, reason))) = (&mut self.explanations, matcher.miss) {
            lines.push(format!("{root}: {}", if found.is_some() { "matches" } else { &reason }));
            return Ok(false);
        }
        let Some(found) = found.filter(|_| self.log.allow(&rule.name, root)) else {
            return Ok(false);
        };
        let mut built = build(&found, &mut self.facts, self.names)?;
        built.constants.into_iter().for_each(|tensor| self.add_constant(scope, tensor));
        // The last node takes over the root's names, so that a value that keeps its name keeps its meaning.
        let last = built.nodes.last_mut().and_then(|node| {
            node.name.clone_from(&root.name);
            node.outputs.iter_mut().find(|name| **name == built.result)
        });
        match last {
            Some(output) => *output = found.replaced,
            None => self.forward(scope, &found.replaced, &built.result),
        }
        self.replace(scope, root, built.nodes);
        Ok(true)
    }

    pub(crate) fn is_pinned(&self, name: &str) -> bool {
        self.pinned.contains(name)
    }

    /// Whether [`forward`](Self::forward) can do without an `Identity`.
    pub(crate) fn can_alias(&self, scope: &Scope, name: &str, source: &str) -> bool {
        !self.is_pinned(name) || (!self.is_pinned(source) && scope.producer(source).is_some())
    }

    /// Makes the readers of `name`, whose producer is about to go, read `source`.
    pub(crate) fn forward(&mut self, scope: &mut Scope, name: &str, source: &str) {
        if !self.can_alias(scope, name, source) {
            return self.insert(scope, vec![Node::new("Identity", [source], [name])]);
        }
        if self.is_pinned(name) {
            self.pinned.insert(source.into());
            self.facts.set(name, self.facts.get(source).clone());
            scope.renamed.insert(source.into(), name.into());
        }
        let count = self.uses.0.remove(name).unwrap_or(0);
        self.uses.add(source, count);
        self.aliases.insert(name.into(), source.into());
    }

    /// Defines the value that `tensor` names.
    pub(crate) fn add_constant(&mut self, scope: &mut Scope, tensor: Tensor) {
        self.facts.set(&tensor.name, Fact::of(&tensor));
        if self.needs_constant_node(scope, &tensor.name) {
            self.log.removed(-1);
            scope.keep(Node::holding(tensor));
        } else {
            scope.initializers.push(tensor);
        }
    }

    /// Runtimes want a subgraph's outputs to come from nodes, and a function has no initializers.
    pub(crate) fn needs_constant_node(&self, scope: &Scope, name: &str) -> bool {
        scope.role == Role::Function || (scope.role == Role::Subgraph && self.is_pinned(name))
    }

    fn insert(&mut self, scope: &mut Scope, nodes: Vec<Node>) {
        for node in nodes.into_iter().rev() {
            all_reads(&node).into_iter().for_each(|name| self.uses.add(name, 1));
            self.log.removed(-weight(&node));
            scope.waiting.push(node);
        }
    }

    /// Puts `nodes` in the place of `old`, and drops the nodes that only it needed.
    pub(crate) fn replace(&mut self, scope: &mut Scope, old: &Node, nodes: Vec<Node>) {
        self.insert(scope, nodes);
        let mut orphans = self.release(old);
        while let Some(name) = orphans.pop() {
            let slot = scope.producers.get(&name).map(|&at| &mut scope.kept[at]);
            if let Some(dead) =
                slot.and_then(|slot| slot.take_if(|node| self.uses.is_dead(node) && is_known(node)))
            {
                orphans.extend(self.release(&dead));
            }
        }
    }

    /// Returns the values that nothing reads any more.
    fn release(&mut self, node: &Node) -> Vec<String> {
        self.log.removed(weight(node));
        self.uses.release(node);
        all_reads(node).into_iter().filter(|name| self.uses.of(name) == 0).map(Into::into).collect()
    }
}
