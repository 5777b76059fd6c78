//! Loading a saved state into a model: all of it, or none.
//!
//! The new state of every layer is built first. Only when all of them fit are they swapped in.

use std::sync::Arc;

use super::dict::{ModelDict, NodeDict};
use super::msgpack;
use super::save::encode_attr;
use crate::model::version::VERSION;
use crate::model::{State, Weights, expect_shape};
use crate::{Attr, Error, Node, Order, Result, Shim, Tensor};

// The names are Thinc's, where loading fills a model that exists.
#[allow(clippy::wrong_self_convention)]
impl Node {
    /// Loads a saved state. On any error the model is unchanged.
    ///
    /// The layer count, every dim that is set, and every param's shape must agree. As in Thinc,
    /// saved names and attrs replace the model's.
    pub fn from_dict(&self, dict: &ModelDict) -> Result<()> {
        self.from_dict_with(dict, || self.load_shims(dict))
    }

    /// [`from_dict`](Self::from_dict), for a caller that loads the shims once all else is known to fit.
    #[doc(hidden)]
    pub fn from_dict_with(
        &self,
        dict: &ModelDict,
        load_shims: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let new_states = self.new_states(dict)?;
        load_shims()?;
        for (node, state) in new_states {
            // The old state is dropped after the lock is released, since that may run the user's code.
            let _old_state = std::mem::replace(&mut *node.write(), state);
        }
        Ok(())
    }

    /// Whether a saved state fits this model without adding a param to it. With `strict`, names
    /// and the attrs that both have must agree too. Shims are only counted.
    pub fn can_from_dict(&self, dict: &ModelDict, strict: bool) -> bool {
        let Ok(new_states) = self.new_states(dict) else { return false };
        for ((node, state), saved) in new_states.iter().zip(&dict.nodes) {
            if state.params.len() != node.param_names().len() {
                return false;
            }
            if strict && !has_saved_name_and_attrs(node, saved) {
                return false;
            }
        }
        true
    }

    /// Each layer, with the state that it would have after loading.
    fn new_states(&self, dict: &ModelDict) -> Result<Vec<(Node, State)>> {
        let nodes = self.walk(Order::BreadthFirst);
        if nodes.len() != dict.nodes.len() {
            let expected = format!("a saved model of {} layers", nodes.len());
            return Err(Error::mismatch(expected, dict.nodes.len()));
        }
        let mut states = Vec::new();
        for (node, saved) in nodes.iter().zip(&dict.nodes) {
            let state = new_state(node, saved, &nodes).map_err(|error| self.locate(node, error))?;
            states.push((node.clone(), state));
        }
        Ok(states)
    }

    /// Shims load in place, so if one fails, those before it are restored from backups.
    fn load_shims(&self, dict: &ModelDict) -> Result<()> {
        let nodes = self.walk(Order::BreadthFirst);
        let mut loads = Vec::new();
        for (node, saved) in nodes.iter().zip(&dict.nodes) {
            for (shim, bytes) in node.shims().into_iter().zip(&saved.shims) {
                // A shim that cannot be saved yet has no state to lose.
                let backup = shim.to_bytes().ok();
                loads.push(ShimLoad { node, shim, bytes, backup });
            }
        }
        for (index, load) in loads.iter().enumerate() {
            if let Err(error) = load.shim.load(load.bytes) {
                for earlier in &loads[..index] {
                    earlier.undo()?;
                }
                return Err(self.locate(load.node, error));
            }
        }
        Ok(())
    }
}

/// A shim, with the bytes to load into it and the bytes that it had.
struct ShimLoad<'a> {
    node: &'a Node,
    shim: Arc<dyn Shim>,
    bytes: &'a [u8],
    backup: Option<Vec<u8>>,
}

impl ShimLoad<'_> {
    fn undo(&self) -> Result<()> {
        match &self.backup {
            Some(backup) => self.shim.load(backup),
            None => Ok(()),
        }
    }
}

/// Only attrs that the layer has, and that it would save, are compared.
fn has_saved_name_and_attrs(node: &Node, saved: &NodeDict) -> bool {
    let agrees = |name: &str, saved_bytes: &[u8]| {
        let Some(attr) = node.maybe_get_attr(name) else { return true };
        match encode_attr(&attr) {
            Ok(Some(own_bytes)) => own_bytes == saved_bytes,
            Ok(None) => true,
            Err(_) => false,
        }
    };
    node.name() == saved.name && saved.attrs.iter().all(|(name, bytes)| agrees(name, bytes))
}

/// The state that `node` would have after loading. `all_nodes` is the whole tree, in the file's order.
fn new_state(node: &Node, saved: &NodeDict, all_nodes: &[Node]) -> Result<State> {
    let mut state = node.read().clone();
    state.name.clone_from(&saved.name);
    if state.shims.len() != saved.shims.len() {
        let expected = format!("{} saved shims", state.shims.len());
        return Err(Error::mismatch(expected, saved.shims.len()));
    }
    adopt_saved_form(&mut state, saved);

    for (name, size) in &saved.dims {
        if let Some(size) = size {
            state.set_dim(name, *size)?;
        }
    }
    for (name, position) in &saved.refs {
        let target = ref_target(name, *position, all_nodes)?;
        state.refs.insert(name.clone(), node.checked_ref(name, target)?);
    }
    for (name, bytes) in &saved.attrs {
        let attr = decode_attr(bytes, state.attrs.get(name))
            .map_err(|error| error.about(format!("attr {name:?}")))?;
        state.attrs.insert(name.clone(), attr);
    }
    // Params come last, because their shapes are checked against the dims.
    load_params(&mut state, saved)?;
    Ok(state)
}

fn ref_target<'a>(
    name: &str,
    position: Option<usize>,
    all_nodes: &'a [Node],
) -> Result<Option<&'a Node>> {
    let Some(position) = position else { return Ok(None) };
    if position >= all_nodes.len() {
        let count = all_nodes.len();
        return Err(Error::invalid(format!("ref {name:?} names layer {position} of {count}")));
    }
    Ok(Some(&all_nodes[position]))
}

/// How saved bytes are read depends on the attr that they replace.
fn decode_attr(bytes: &[u8], current: Option<&Attr>) -> Result<Attr> {
    match current {
        Some(Attr::Custom(object)) => object.load(bytes),
        // Thinc may have saved one of numpy's scalars, and built-in layers read only plain numbers.
        Some(Attr::Nil | Attr::Bool(_) | Attr::Int(_) | Attr::Float(_)) => {
            msgpack::decode(bytes).map(msgpack::plain_scalar)
        }
        _ => msgpack::decode(bytes),
    }
}

fn load_params(state: &mut State, saved: &NodeDict) -> Result<()> {
    // Thinc would let a param that the file lacks keep its random values.
    for name in state.params.keys() {
        if !saved.params.iter().any(|(saved_name, _)| saved_name == name) {
            let layer = &saved.name;
            return Err(Error::invalid(format!("the saved layer {layer:?} has no param {name:?}")));
        }
    }
    for (name, value) in &saved.params {
        check_param(state, name, value.as_ref())?;
        let on_device = match value {
            Some(value) => Some(Weights::Dense(state.ops.upload(value)?)),
            None => None,
        };
        state.params.entry(name.clone()).or_default().set(on_device);
    }
    Ok(())
}

/// Checks a saved param against the layer's dims, or else against the values that it replaces.
fn check_param(state: &State, name: &str, saved: Option<&Tensor>) -> Result<()> {
    let Some(param) = state.params.get(name) else { return Ok(()) };
    let Some(saved) = saved else {
        if param.value.is_some() {
            return Err(Error::invalid(format!("param {name:?} was saved before it had values")));
        }
        return Ok(());
    };

    let is_checked_against_dims = state.check_declared_shape(name, saved)?;
    if !is_checked_against_dims {
        if let Some(current) = &param.value {
            expect_shape(name, &current.shape(), saved)?;
        } else if param.declaration.is_some() {
            return Err(Error::invalid(format!("param {name:?} was saved without its dims")));
        } else {
            // The layer says nothing about this param, so any shape and type will do.
            return Ok(());
        }
    }

    match param.value.as_ref().map(Weights::dtype) {
        Some(dtype) if dtype != saved.dtype() => {
            Err(Error::mismatch(format!("param {name:?} of {dtype}"), saved.dtype()))
        }
        None if !saved.dtype().is_float() => {
            Err(Error::mismatch(format!("param {name:?} of floats"), saved.dtype()))
        }
        _ => Ok(()),
    }
}

/// Gives a layer the form that `saved` had, whichever it was built with.
fn adopt_saved_form(state: &mut State, saved: &NodeDict) {
    if saved.dims.iter().any(|(name, _)| name == VERSION) {
        state.dims.insert(VERSION.into(), None);
    } else {
        state.dims.shift_remove(VERSION);
    }
    // `SparseLinear` has Thinc's own mark. Files from before its second version lack it, and mean
    // true. In any other file, loading the attrs overwrites this.
    if let Some(is_v1) = state.attrs.get_mut("v1_indexing") {
        *is_v1 = Attr::Bool(true);
    }
    // A layer norm that was saved without an epsilon was trained with Thinc's.
    let has_epsilon = saved.attrs.iter().any(|(name, _)| name == "epsilon");
    if saved.name == "layernorm" && !has_epsilon {
        state.attrs.shift_remove("epsilon");
    }
}
