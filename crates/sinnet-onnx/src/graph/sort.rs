//! Putting the nodes of a graph in an order in which they can run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use sinnet_base::{Error, Result};

use super::{Graph, Node};

impl Graph {
    /// Puts each node after those that it reads from, and otherwise keeps their order. Subgraphs are
    /// sorted too.
    pub(crate) fn sort(&mut self) -> Result<()> {
        let order = self.topological_order()?;
        let mut unsorted = std::mem::take(&mut self.nodes);
        self.nodes = order.into_iter().map(|index| std::mem::take(&mut unsorted[index])).collect();
        for subgraph in self.nodes.iter_mut().flat_map(Node::subgraphs_mut) {
            subgraph.sort()?;
        }
        Ok(())
    }

    /// The indices of the nodes in sorted order, by Kahn's algorithm. It fails on a cycle.
    pub(super) fn topological_order(&self) -> Result<Vec<usize>> {
        let dependencies = self.dependencies();
        let mut dependents = vec![Vec::new(); self.nodes.len()];
        for (node, sources) in dependencies.iter().enumerate() {
            for &source in sources {
                dependents[source].push(node);
            }
        }

        // For each node, how many of its dependencies are not in the order yet.
        let mut pending: Vec<usize> = dependencies.iter().map(Vec::len).collect();
        // Taking the lowest index first leaves a sorted graph as it is.
        let mut ready: BinaryHeap<Reverse<usize>> =
            (0..pending.len()).filter(|&node| pending[node] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for &dependent in &dependents[node] {
                pending[dependent] -= 1;
                if pending[dependent] == 0 {
                    ready.push(Reverse(dependent));
                }
            }
        }

        if let Some(node) = node_on_cycle(&dependencies, &pending) {
            let node = &self.nodes[node];
            return Err(Error::invalid(format!("the graph has a cycle through the {node}")));
        }
        Ok(order)
    }

    /// For each node, the indices of the nodes whose outputs it reads, once for each read.
    fn dependencies(&self) -> Vec<Vec<usize>> {
        let mut producers: HashMap<&str, usize> = HashMap::new();
        for (index, node) in self.nodes.iter().enumerate() {
            for name in node.writes() {
                producers.insert(name, index);
            }
        }
        let mut dependencies = Vec::new();
        for node in &self.nodes {
            let sources = node.reads().into_iter().filter_map(|name| producers.get(name).copied());
            dependencies.push(sources.collect());
        }
        dependencies
    }
}

/// A node on a cycle, if sorting left any node with `pending` dependencies.
fn node_on_cycle(dependencies: &[Vec<usize>], pending: &[usize]) -> Option<usize> {
    let mut node = pending.iter().position(|&count| count > 0)?;
    // That node may only depend on a cycle. Walking back from it must come round to some node again.
    let mut visited = HashSet::new();
    while visited.insert(node) {
        if let Some(&source) = dependencies[node].iter().find(|&&source| pending[source] > 0) {
            node = source;
        }
    }
    Some(node)
}
