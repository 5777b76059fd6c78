//! Taking the part of a graph that computes some of its values.

use std::collections::HashSet;

use super::{Graph, Node};

impl Graph {
    /// Removes the nodes that `values` depend on, and returns them in order. The graph must be sorted.
    pub(crate) fn take_nodes_for<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Node> {
        let mut needed: HashSet<String> = values.into_iter().map(String::from).collect();
        let mut taken = Vec::new();
        let mut left = Vec::new();
        // Going backwards, all readers of a value are seen before the node that computes it.
        while let Some(node) = self.nodes.pop() {
            if node.writes().any(|name| needed.contains(name)) {
                needed.extend(node.reads().into_iter().map(String::from));
                taken.push(node);
            } else {
                left.push(node);
            }
        }
        left.reverse();
        self.nodes = left;
        taken.reverse();
        taken
    }

    /// Removes the nodes that no output depends on. The graph must be sorted.
    pub(crate) fn remove_dead_nodes(&mut self) {
        let outputs = self.outputs.clone();
        self.nodes = self.take_nodes_for(outputs.iter().map(|output| output.name.as_str()));
    }

    /// Removes the inputs and weights that nothing reads.
    pub(crate) fn remove_unread_sources(&mut self) {
        let returned = self.outputs.iter().map(|output| output.name.as_str());
        let read: HashSet<&str> = self.nodes.iter().flat_map(Node::reads).chain(returned).collect();
        self.inputs.retain(|input| read.contains(input.name.as_str()));
        self.initializers.retain(|weight| read.contains(weight.name.as_str()));
        self.sparse_initializers.retain(|weight| read.contains(weight.values.name.as_str()));
    }
}
