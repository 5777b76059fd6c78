//! Moving a tree between devices.

use std::collections::HashSet;

use super::{Node, Order};
use crate::{Device, Ops, Result, get_ops};

/// Moving a tree between devices. Its inputs must be where it is: see [`Ops::upload`].
impl Node {
    /// Moves the whole tree to a GPU.
    pub fn to_gpu(&self, number: usize) -> Result<()> {
        self.to_ops(&get_ops(Device::Cuda(number))?)
    }

    /// Moves the whole tree to main memory.
    pub fn to_cpu(&self) -> Result<()> {
        self.to_ops(&Ops::cpu())
    }

    /// Moves the tree to the device of `ops`, apart from what [`with_cpu`](crate::layers::with_cpu)
    /// holds. If a param does not fit, none moves.
    pub fn to_ops(&self, ops: &Ops) -> Result<()> {
        let cpu = Ops::cpu();
        let kept_on_cpu = self.layers_inside_with_cpu();
        let ops_for = |node: &Node| if kept_on_cpu.contains(&node.id()) { &cpu } else { ops };

        // Everything that can fail comes before the first layer changes.
        let mut uploaded = Vec::new();
        for node in self.walk(Order::BreadthFirst) {
            let mut params = node.read().params.clone();
            for param in params.values_mut() {
                for tensor in param.tensors_mut()? {
                    *tensor = ops_for(&node).upload(tensor)?;
                }
            }
            uploaded.push((node, params));
        }
        for (node, shim) in self.all_shims() {
            shim.to_device(ops_for(&node).device()).map_err(|error| self.locate(&node, error))?;
        }

        for (node, params) in uploaded {
            let mut state = node.write();
            state.ops = ops_for(&node).clone();
            state.params = params;
        }
        Ok(())
    }

    /// The ids of the layers below any `with_cpu` of this tree.
    fn layers_inside_with_cpu(&self) -> HashSet<u64> {
        let mut ids = HashSet::new();
        for node in self.walk(Order::BreadthFirst) {
            if node.read().combinator == Some("with_cpu") {
                let descendants = &node.walk(Order::BreadthFirst)[1..];
                ids.extend(descendants.iter().map(Node::id));
            }
        }
        ids
    }
}
