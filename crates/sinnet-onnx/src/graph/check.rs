//! What makes a model well formed.

use std::collections::{HashMap, HashSet};

use sinnet_base::{Error, Result};

use super::{Function, Graph, Model, Node, canonical_domain, version_of};

/// How deep subgraphs, types and calls of functions may nest.
pub(crate) const MAX_NESTING: usize = 32;

/// The domain, the name and the overload, which together identify an operator or a function.
type OperatorKey<'a> = [&'a str; 3];

impl Model {
    /// Checks that the model is well formed. Loading, saving, comparing and rewriting all do this.
    ///
    /// It fails on a name that is read but not defined, a name that is defined twice, a cycle, nesting
    /// past the limit, and a file of weights that stayed on disk and has changed since.
    pub fn check(&self) -> Result<()> {
        for file in self.mapped_files() {
            file.check_is_unchanged()?;
        }
        check_graph(&self.graph, &mut Vec::new())?;
        for function in &self.functions {
            check_graph(&function.body, &mut Vec::new())
                .map_err(|error| error.at(format!("function {:?}", function.name)))?;
        }
        if version_of(&self.opsets, "").is_none()
            && let Some(node) = self.graph.all_nodes().find(|node| !node.standard_op().is_empty())
        {
            return Err(Error::invalid(format!(
                "the model names no opset for its {node}: the file may be cut off"
            )));
        }
        self.check_call_depth()
    }

    /// The index of each function, by the key that [`Node::callee`] gives for a call of it.
    pub(crate) fn function_index(&self) -> HashMap<OperatorKey<'_>, usize> {
        let functions = self.functions.iter().enumerate();
        functions.map(|(index, function)| (function.key(), index)).collect()
    }

    /// Fails if functions call each other in a cycle, or too deeply.
    fn check_call_depth(&self) -> Result<()> {
        let function_index = self.function_index();
        let mut callees: Vec<Vec<usize>> = Vec::new();
        for function in &self.functions {
            let nodes = function.body.all_nodes();
            let called = nodes.filter_map(|node| function_index.get(&node.callee()));
            callees.push(called.copied().collect());
        }

        // After n passes, this says which functions start a chain of n calls. A cycle has any length.
        let mut starts_chain = vec![true; callees.len()];
        for _ in 0..MAX_NESTING {
            starts_chain = callees
                .iter()
                .map(|called| called.iter().any(|&callee| starts_chain[callee]))
                .collect();
        }
        if let Some(index) = starts_chain.iter().position(|&starts| starts) {
            return Err(Error::invalid(format!(
                "function {:?} calls functions in a cycle, or nested past the limit of {MAX_NESTING}",
                self.functions[index].name
            )));
        }
        Ok(())
    }
}

impl Function {
    fn key(&self) -> OperatorKey<'_> {
        [canonical_domain(&self.domain), &self.name, &self.overload]
    }
}

impl Node {
    /// The operator or function that it calls.
    pub(crate) fn callee(&self) -> OperatorKey<'_> {
        [canonical_domain(&self.domain), &self.op_type, &self.overload]
    }
}

/// Checks `graph` and its subgraphs. `scopes` has the names that each enclosing graph defines.
fn check_graph<'a>(graph: &'a Graph, scopes: &mut Vec<HashSet<&'a str>>) -> Result<()> {
    if scopes.len() > MAX_NESTING {
        return Err(Error::invalid(format!(
            "subgraphs are nested past the limit of {MAX_NESTING}"
        )));
    }
    scopes.push(defined_names(graph)?);
    for node in &graph.nodes {
        for name in &node.inputs {
            if !name.is_empty() && !is_defined(name, scopes) {
                return Err(Error::invalid(format!(
                    "the {node} reads {name:?}, which nothing defines"
                )));
            }
        }
        for subgraph in node.subgraphs() {
            check_graph(subgraph, scopes).map_err(|error| error.at(node))?;
        }
    }
    for output in &graph.outputs {
        if !is_defined(&output.name, scopes) {
            return Err(Error::invalid(format!("nothing defines the output {:?}", output.name)));
        }
    }
    scopes.pop();
    // This fails on a cycle.
    graph.topological_order()?;
    Ok(())
}

fn is_defined(name: &str, scopes: &[HashSet<&str>]) -> bool {
    scopes.iter().any(|scope| scope.contains(name))
}

/// The names that `graph` itself defines. It fails if one is defined twice.
fn defined_names(graph: &Graph) -> Result<HashSet<&str>> {
    let defined_twice = |name: &str| Error::invalid(format!("{name:?} is defined twice"));
    let mut names = HashSet::new();
    for name in graph.initializer_names() {
        if !names.insert(name) {
            return Err(defined_twice(name));
        }
    }
    // Inputs are checked apart, since one may share its name with the initializer that is its default.
    let mut input_names = HashSet::new();
    for input in &graph.inputs {
        if !input_names.insert(input.name.as_str()) {
            return Err(defined_twice(&input.name));
        }
    }
    names.extend(input_names);
    for node in &graph.nodes {
        for name in node.writes() {
            if !names.insert(name) {
                return Err(defined_twice(name).at(node));
            }
        }
    }
    Ok(names)
}
