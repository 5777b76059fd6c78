//! Params that share their memory, and keeping them so when a tree gets new tensors.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use sinnet::{Node, Order};

use super::tensors::live_param;
use crate::convert::arrays::SharedMemory;
use crate::errors::Result;

/// A param, by its layer's position in breadth-first order.
#[derive(Clone)]
struct Place {
    layer: usize,
    name: String,
}

/// A param that shares the memory of an earlier one.
struct Tie {
    first: Place,
    other: Place,
}

/// All the ties of a tree.
pub(super) struct Ties(Vec<Tie>);

impl Ties {
    pub(super) fn of(tree: &Node) -> Self {
        let mut firsts: HashMap<SharedMemory, Place> = HashMap::new();
        let mut ties = Vec::new();
        for (layer, node) in tree.walk(Order::BreadthFirst).iter().enumerate() {
            for name in node.param_names() {
                let Some(param) = node.maybe_get_param(&name) else { continue };
                let Some(memory) = SharedMemory::of(&param) else { continue };
                let place = Place { layer, name };
                match firsts.entry(memory) {
                    Entry::Occupied(first) => {
                        ties.push(Tie { first: first.get().clone(), other: place })
                    }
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
        for Tie { first, other } in &self.0 {
            let first_values = nodes[first.layer].get_param(&first.name)?;
            let other_values = nodes[other.layer].get_param(&other.name)?;
            if first_values.device() == other_values.device() && first_values == other_values {
                let view = live_param(&nodes[first.layer], &first.name)?;
                nodes[other.layer].set_param(&other.name, view)?;
            }
        }
        Ok(())
    }
}
