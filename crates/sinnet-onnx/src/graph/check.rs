//! What makes a model well formed, and putting nodes in an order in which they can run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use sinnet_base::{Error, Result};

use super::{Function, Graph, Model, Node, canonical, version_of};

/// How deep subgraphs, types and calls of functions may nest.
pub(crate) const MAX_NESTING: usize = 32;

impl Model {
    /// Fails on a name that is read but not defined or is defined twice, on a cycle, and on nesting
    /// past the limit. Loading, saving, comparing and rewriting all check this.
    pub fn check(&self) -> Result<()> {
        check_graph(&self.graph, &mut Vec::new())?;
        for function in &self.functions {
            check_graph(&function.body, &mut Vec::new())
                .map_err(|error| error.at(format!("function {:?}", function.name)))?;
        }
        let mut nodes = self.graph.family().into_iter().flat_map(|graph| &graph.nodes);
        if version_of(&self.opsets, "").is_none()
            && let Some(node) = nodes.find(|node| !node.standard_op().is_empty())
        {
            return Err(Error::invalid(format!(
                "the model names no opset for its {node}: the file may be cut off"
            )));
        }
        self.check_calls()
    }

    /// Each function's index, by the domain, name and overload that call it.
    pub(crate) fn function_index(&self) -> HashMap<[&str; 3], usize> {
        self.functions.iter().map(Function::identity).zip(0..).collect()
    }

    fn check_calls(&self) -> Result<()> {
        let index = self.function_index();
        let callees = |function: &Function| -> Vec<usize> {
            let nodes = function.body.family().into_iter().flat_map(|graph| &graph.nodes);
            nodes.filter_map(|node| index.get(&node.callee()).copied()).collect()
        };
        let calls: Vec<Vec<usize>> = self.functions.iter().map(callees).collect();
        // After each pass, only the functions that call one level deeper are left.
        let mut is_left = vec![true; calls.len()];
        for _ in 0..MAX_NESTING {
            is_left = calls.iter().map(|callees| callees.iter().any(|&at| is_left[at])).collect();
        }
        match is_left.iter().position(|&is_left| is_left) {
            None => Ok(()),
            Some(at) => Err(Error::invalid(format!(
                "function {:?} calls functions in a cycle, or nested past the limit of {MAX_NESTING}",
                self.functions[at].name
            ))),
        }
    }
}

impl Function {
    pub(crate) fn identity(&self) -> [&str; 3] {
        [canonical(&self.domain), &self.name, &self.overload]
    }
}

impl Node {
    pub(crate) fn callee(&self) -> [&str; 3] {
        [canonical(&self.domain), &self.op_type, &self.overload]
    }
}

fn check_graph<'a>(graph: &'a Graph, scopes: &mut Vec<HashSet<&'a str>>) -> Result<()> {
    if scopes.len() > MAX_NESTING {
        return Err(Error::invalid(format!(
            "subgraphs are nested past the limit of {MAX_NESTING}"
        )));
    }
    let twice = |name: &str| Error::invalid(format!("{name:?} is defined twice"));
    let (mut own, mut inputs) = (HashSet::new(), HashSet::new());
    if let Some(name) = graph.stored_names().find(|name| !own.insert(*name)) {
        return Err(twice(name));
    }
    if let Some(input) = graph.inputs.iter().find(|input| !inputs.insert(&input.name[..])) {
        return Err(twice(&input.name));
    }
    own.extend(inputs);
    for node in &graph.nodes {
        if let Some(name) = node.writes().find(|name| !own.insert(*name)) {
            return Err(twice(name).at(node));
        }
    }
    scopes.push(own);
    let is_defined =
        |scopes: &[HashSet<&str>], name: &str| scopes.iter().any(|own| own.contains(name));
    for node in &graph.nodes {
        if let Some(name) =
            node.inputs.iter().find(|name| !name.is_empty() && !is_defined(scopes, name))
        {
            return Err(Error::invalid(format!(
                "the {node} reads {name:?}, which nothing defines"
            )));
        }
        for inner in node.subgraphs() {
            check_graph(inner, scopes).map_err(|error| error.at(node))?;
        }
    }
    if let Some(output) = graph.outputs.iter().find(|output| !is_defined(scopes, &output.name)) {
        return Err(Error::invalid(format!("nothing defines the output {:?}", output.name)));
    }
    scopes.pop();
    graph.running_order().map(drop)
}

impl Graph {
    /// Puts each node after those that it reads from, and otherwise keeps their order.
    pub(crate) fn sort(&mut self) -> Result<()> {
        let order = self.running_order()?;
        let mut nodes = std::mem::take(&mut self.nodes);
        self.nodes = order.into_iter().map(|at| std::mem::take(&mut nodes[at])).collect();
        self.nodes.iter_mut().flat_map(Node::subgraphs_mut).try_for_each(Graph::sort)
    }

    fn running_order(&self) -> Result<Vec<usize>> {
        let numbered = || self.nodes.iter().enumerate();
        let producers: HashMap<&str, usize> =
            numbered().flat_map(|(at, node)| node.writes().map(move |name| (name, at))).collect();
        let sources = |node: &Node| -> Vec<usize> {
            node.reads().into_iter().filter_map(|name| producers.get(name).copied()).collect()
        };
        let (mut readers, mut waiting) = (vec![Vec::new(); self.nodes.len()], Vec::new());
        for (at, node) in numbered() {
            let sources = sources(node);
            waiting.push(sources.len());
            sources.into_iter().for_each(|source| readers[source].push(at));
        }
        let mut ready: BinaryHeap<_> =
            (0..waiting.len()).filter(|&at| waiting[at] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(at)) = ready.pop() {
            order.push(at);
            for &reader in &readers[at] {
                waiting[reader] -= 1;
                ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
            }
        }
        let Some(mut at) = waiting.iter().position(|&count| count > 0) else { return Ok(order) };
        // That node may only depend on the cycle. Walking back from it ends inside.
        let mut visited = HashSet::new();
        while visited.insert(at) {
            at = sources(&self.nodes[at])
                .into_iter()
                .find(|&source| waiting[source] > 0)
                .unwrap_or(at);
        }
        Err(Error::invalid(format!("the graph has a cycle through the {}", self.nodes[at])))
    }
}
