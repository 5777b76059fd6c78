//! The state of one graph while a sweep walks it. Each subgraph has a scope of its own.

use std::collections::HashMap;

use crate::graph::{Node, Tensor};

/// Where a graph stands in its model.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Main,
    Subgraph,
    /// A function's body or a graph within it. These keep their constants in `Constant` nodes.
    Function,
}

#[derive(Default)]
pub(crate) struct Scope {
    pub(super) role: Role,
    /// The nodes still to visit, as a stack: the next one is last.
    pub(super) unvisited: Vec<Node>,
    /// The nodes that were visited and kept, in running order, with `None` for those removed since.
    kept: Vec<Option<Node>>,
    /// For each value, the position in `kept` of the node that makes it.
    producers: HashMap<String, usize>,
    pub(crate) initializers: Vec<Tensor>,
    /// The new names of values that take over an output's name when the walk is done.
    pub(super) renames: HashMap<String, String>,
    /// For merging equal weights: the name of the first weight with these elements.
    pub(crate) first_weights: HashMap<Tensor, String>,
    /// For merging equal nodes: an output of each earlier node that made this computation.
    pub(crate) earlier_outputs: HashMap<Computation, Vec<String>>,
}

/// An operator on given inputs, whatever its attributes.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Computation {
    op_type: String,
    inputs: Vec<String>,
}

impl Computation {
    pub(crate) fn of(node: &Node) -> Self {
        Self { op_type: node.op_type.clone(), inputs: node.inputs.clone() }
    }
}

impl Scope {
    pub(super) fn new(role: Role, mut nodes: Vec<Node>) -> Self {
        nodes.reverse();
        Self { role, unvisited: nodes, ..Self::default() }
    }

    /// The node that makes a value, if it is in this graph and was visited already.
    pub(crate) fn producer(&self, name: &str) -> Option<&Node> {
        self.kept[*self.producers.get(name)?].as_ref()
    }

    /// Appends a visited node to the graph.
    pub(super) fn keep(&mut self, node: Node) {
        for name in node.writes() {
            self.producers.insert(name.into(), self.kept.len());
        }
        self.kept.push(Some(node));
    }

    /// Takes out the node that makes a value, if `is_removable` accepts it.
    pub(super) fn remove_producer_if(
        &mut self,
        name: &str,
        is_removable: impl FnOnce(&Node) -> bool,
    ) -> Option<Node> {
        self.kept[*self.producers.get(name)?].take_if(|node| is_removable(node))
    }

    /// The graph's nodes after the walk.
    pub(super) fn take_nodes(&mut self) -> Vec<Node> {
        self.kept.drain(..).flatten().collect()
    }
}
