//! Counting the readers of each value, which tells when a node is no longer needed.

use std::collections::HashMap;

use crate::graph::{Graph, Node};

/// How often each value is used: by nodes at any depth, as an output, or in an annotation.
#[derive(Default)]
pub(crate) struct Uses(HashMap<String, usize>);

impl Uses {
    pub(crate) fn count(graph: &Graph) -> Self {
        let mut uses = Self::default();
        for node in &graph.nodes {
            uses.add_reads(node);
        }
        for output in &graph.outputs {
            uses.add(&output.name, 1);
        }
        for name in graph.with_subgraphs().into_iter().flat_map(Graph::annotated_names) {
            uses.add(&name, 1);
        }
        uses
    }

    pub(crate) fn of(&self, name: &str) -> usize {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Whether nothing uses any output of `node`.
    pub(crate) fn is_unused(&self, node: &Node) -> bool {
        node.writes().all(|name| self.of(name) == 0)
    }

    /// Counts the reads of a node that joins the graph.
    pub(super) fn add_reads(&mut self, node: &Node) {
        for name in all_reads(node) {
            self.add(name, 1);
        }
    }

    /// Takes back the reads of a node that leaves the graph.
    pub(crate) fn remove_reads(&mut self, node: &Node) {
        for name in all_reads(node) {
            if let Some(count) = self.0.get_mut(name) {
                *count = count.saturating_sub(1);
            }
        }
    }

    /// Makes every use of `from` a use of `to`.
    pub(super) fn transfer(&mut self, from: &str, to: &str) {
        let count = self.0.remove(from).unwrap_or(0);
        self.add(to, count);
    }

    fn add(&mut self, name: &str, count: usize) {
        *self.0.entry(name.into()).or_default() += count;
    }
}

/// Every value that `node` or its subgraphs read, as often as they do. The subgraphs' own values count too.
pub(super) fn all_reads(node: &Node) -> Vec<&str> {
    let mut names: Vec<&str> =
        node.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
    for subgraph in node.subgraphs() {
        names.extend(subgraph.nodes.iter().flat_map(all_reads));
        names.extend(subgraph.outputs.iter().map(|output| output.name.as_str()));
    }
    names
}

/// How many nodes `node` counts as in a report: itself, and those of its subgraphs.
pub(crate) fn node_count(node: &Node) -> usize {
    1 + node.subgraphs().flat_map(|subgraph| &subgraph.nodes).map(node_count).sum::<usize>()
}
