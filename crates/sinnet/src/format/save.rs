//! Taking the state of a model, to be saved.

use std::collections::HashMap;

use super::dict::{ModelDict, NodeDict};
use super::msgpack;
use crate::{Attr, Node, Order, Result, Shim};

/// Gives the bytes to store for a shim.
type SaveShim = fn(&dyn Shim) -> Result<Vec<u8>>;

impl Node {
    /// The state of this tree.
    pub fn to_dict(&self) -> Result<ModelDict> {
        self.to_dict_with(|shim| shim.to_bytes())
    }

    /// [`to_dict`](Self::to_dict), for a caller that saves shims in its own way.
    #[doc(hidden)]
    pub fn to_dict_with(&self, save_shim: SaveShim) -> Result<ModelDict> {
        let nodes = self.walk(Order::BreadthFirst);
        let position_of_id: HashMap<u64, usize> = nodes.iter().map(Node::id).zip(0..).collect();
        let mut dict = ModelDict::default();
        for node in &nodes {
            let saved = save_node(node, &position_of_id, save_shim);
            dict.nodes.push(saved.map_err(|error| self.locate(node, error))?);
        }
        Ok(dict)
    }
}

fn save_node(
    node: &Node,
    position_of_id: &HashMap<u64, usize>,
    save_shim: SaveShim,
) -> Result<NodeDict> {
    // A clone, so that no lock is held while custom attrs and shims run the user's code.
    let state = node.read().clone();
    let mut saved = NodeDict {
        name: state.name,
        dims: state.dims.into_iter().collect(),
        ..NodeDict::default()
    };
    for (name, param) in state.params {
        let value = param.value.map(|value| value.to_dense()).transpose()?;
        saved.params.push((name, value));
    }
    for (name, reference) in state.refs {
        let target = reference.target();
        // The target may have left the tree since the ref was set.
        node.checked_ref(&name, target.as_ref())?;
        let position = target.and_then(|target| position_of_id.get(&target.id()).copied());
        saved.refs.push((name, position));
    }
    for (name, attr) in state.attrs {
        let bytes = encode_attr(&attr).map_err(|error| error.about(format!("attr {name:?}")))?;
        if let Some(bytes) = bytes {
            saved.attrs.push((name, bytes));
        }
    }
    for shim in &state.shims {
        saved.shims.push(save_shim(shim.as_ref())?);
    }
    Ok(saved)
}

/// The bytes of an attr, or `None` for a custom attr that is not saved.
pub(super) fn encode_attr(attr: &Attr) -> Result<Option<Vec<u8>>> {
    match attr {
        Attr::Custom(object) => object.to_bytes(),
        plain => msgpack::encode(plain).map(Some),
    }
}
