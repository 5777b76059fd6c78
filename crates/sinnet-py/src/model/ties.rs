//! Params that share their memory, and keeping them so when a tree gets new tensors.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use sinnet::{Node, Order};

use super::PyNode;
use crate::convert::arrays::{self, Array};
use crate::errors::Result;

/// A param, by its layer's position in breadth-first order.
#[derive(Clone)]
struct Place {
    layer: usize,
    name: String,
}

/// Each param of a tree that shares the memory of an earlier one, after that one.
pub(super) struct Ties(Vec<(Place, Place)>);

impl Ties {
    pub(super) fn of(tree: &Node) -> Self {
        let mut firsts: HashMap<_, Place> = HashMap::new();
        let mut ties = Vec::new();
        for (layer, node) in tree.walk(Order::BreadthFirst).iter().enumerate() {
            for name in node.param_names() {
                let Some(memory) = node.maybe_get_param(&name).and_then(arrays::identity) else {
                    continue;
                };
                let place = Place { layer, name };
                match firsts.entry(memory) {
                    Entry::Occupied(first) => ties.push((first.get().clone(), place)),
                    Entry::Vacant(first) => {
                        first.insert(place);
                    }
                }
            }
        }
        Self(ties)
    }

    /// Ties the same params of `tree`. Two that differ, as a file may have them, keep their values.
    pub(super) fn restore(&self, tree: &Node) -> Result<()> {
        let nodes = tree.walk(Order::BreadthFirst);
        for (first, other) in &self.0 {
            let first_values = nodes[first.layer].get_param(&first.name)?;
            let other_values = nodes[other.layer].get_param(&other.name)?;
            if first_values.device() == other_values.device() && first_values == other_values {
                let Array(view) = PyNode(nodes[first.layer].clone()).live(&first.name, false)?;
                nodes[other.layer].set_param(&other.name, view)?;
            }
        }
        Ok(())
    }
}
