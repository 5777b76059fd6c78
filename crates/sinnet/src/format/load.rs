//! Loading a saved state into a model: all of it, or none.

use super::dict::encode_attr;
use super::{ModelDict, NodeDict, msgpack};
use crate::model::version::adopt_saved_form;
use crate::model::{State, expect_shape};
use crate::{Attr, Error, Node, Order, Result, Tensor};

#[allow(clippy::wrong_self_convention)]
impl Node {
    /// Loads a saved state. On any error the model is unchanged.
    ///
    /// The layer count, every dim that is set, and every param's shape must agree. As in Thinc,
    /// saved names and attrs replace the model's.
    pub fn from_dict(&self, dict: &ModelDict) -> Result<()> {
        self.from_dict_with(dict, || {
            self.load_shims(self.walk(Order::BreadthFirst).iter().zip(&dict.nodes))
        })
    }

    /// [`from_dict`](Self::from_dict), for a caller that loads the shims once all else is known to fit.
    #[doc(hidden)]
    pub fn from_dict_with(
        &self,
        dict: &ModelDict,
        load_shims: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let loaded = self.loaded_states(dict)?;
        load_shims()?;
        for (node, state) in loaded {
            let _replaced = std::mem::replace(&mut *node.write(), state);
        }
        Ok(())
    }

    /// Whether a saved state fits this model without adding a param to it. With `strict`, names
    /// and the attrs that both have must agree too. Shims are only counted.
    pub fn can_from_dict(&self, dict: &ModelDict, strict: bool) -> bool {
        let Ok(loaded) = self.loaded_states(dict) else { return false };
        loaded.iter().zip(&dict.nodes).all(|((node, state), saved)| {
            let agrees = |(name, bytes): &(String, Vec<u8>)| match node.maybe_get_attr(name) {
                Some(attr) => {
                    encode_attr(&attr).is_ok_and(|own| own.is_none_or(|own| own == *bytes))
                }
                None => true,
            };
            state.params.len() == node.param_names().len()
                && (!strict || (node.name() == saved.name && saved.attrs.iter().all(agrees)))
        })
    }

    /// Each layer, with the state that it would have after loading.
    fn loaded_states(&self, dict: &ModelDict) -> Result<Vec<(Node, State)>> {
        let nodes = self.walk(Order::BreadthFirst);
        if nodes.len() != dict.nodes.len() {
            return Err(Error::mismatch(
                format!("a saved model of {} layers", nodes.len()),
                dict.nodes.len(),
            ));
        }
        let states = nodes.iter().zip(&dict.nodes).map(|(node, saved)| {
            Ok((
                node.clone(),
                loaded_state(node, saved, &nodes).map_err(|error| self.locate(node, error))?,
            ))
        });
        states.collect()
    }

    fn load_shims<'a>(&self, layers: impl Iterator<Item = (&'a Node, &'a NodeDict)>) -> Result<()> {
        let mut steps = Vec::new();
        for (node, saved) in layers {
            for (shim, bytes) in node.shims().into_iter().zip(&saved.shims) {
                // A shim that has no state to save yet has none to lose.
                let backup = shim.to_bytes().ok();
                steps.push((node, shim, bytes, backup));
            }
        }
        for (done, (node, shim, bytes, _)) in steps.iter().enumerate() {
            if let Err(error) = shim.load(bytes) {
                for (_, shim, _, backup) in &steps[..done] {
                    backup.as_ref().map_or(Ok(()), |backup| shim.load(backup))?;
                }
                return Err(self.locate(node, error));
            }
        }
        Ok(())
    }
}

fn loaded_state(node: &Node, saved: &NodeDict, nodes: &[Node]) -> Result<State> {
    let mut state = node.read().clone();
    state.name.clone_from(&saved.name);
    if state.shims.len() != saved.shims.len() {
        return Err(Error::mismatch(
            format!("{} saved shims", state.shims.len()),
            saved.shims.len(),
        ));
    }
    adopt_saved_form(&mut state, saved);
    for (name, value) in &saved.dims {
        value.map_or(Ok(()), |value| state.set_dim(name, value))?;
    }
    for (name, position) in &saved.refs {
        let missing = |position| {
            Error::invalid(format!("ref {name:?} names layer {position} of {}", nodes.len()))
        };
        let target = position
            .map(|position| nodes.get(position).ok_or_else(|| missing(position)))
            .transpose()?;
        state.refs.insert(name.clone(), node.checked_ref(name, target)?);
    }
    for (name, bytes) in &saved.attrs {
        let attr = match state.attrs.get(name) {
            Some(Attr::Custom(object)) => object.load(bytes),
            // Thinc saves a setting as it was given, and built-in layers read only plain numbers.
            Some(Attr::Nil | Attr::Bool(_) | Attr::Int(_) | Attr::Float(_)) => {
                msgpack::decode(bytes).map(msgpack::plain_scalar)
            }
            _ => msgpack::decode(bytes),
        };
        state
            .attrs
            .insert(name.clone(), attr.map_err(|error| error.about(format!("attr {name:?}")))?);
    }
    // Thinc would let such a param keep its random values.
    if let Some(name) =
        state.params.keys().find(|&name| saved.params.iter().all(|(saved, _)| saved != name))
    {
        return Err(Error::invalid(format!(
            "the saved layer {:?} has no param {name:?}",
            saved.name
        )));
    }
    for (name, value) in &saved.params {
        check_param(&state, name, value.as_ref())?;
        let value = value.as_ref().map(|value| state.ops.upload(value)).transpose()?;
        state.params.entry(name.clone()).or_default().set(value);
    }
    Ok(state)
}

/// Checks a saved param against the layer's dims, or else against the values that it replaces.
fn check_param(state: &State, name: &str, saved: Option<&Tensor>) -> Result<()> {
    let Some(param) = state.params.get(name) else { return Ok(()) };
    let Some(saved) = saved else {
        let unset = || Error::invalid(format!("param {name:?} was saved before it had values"));
        return param.value.as_ref().map_or(Ok(()), |_| Err(unset()));
    };
    if !state.check_declared_shape(name, saved)? {
        match (&param.value, &param.declaration) {
            (Some(present), _) => expect_shape(name, present.shape(), saved)?,
            (None, Some(_)) => {
                return Err(Error::invalid(format!("param {name:?} was saved without its dims")));
            }
            (None, None) => return Ok(()),
        }
    }
    match param.value.as_ref().map(Tensor::dtype) {
        Some(dtype) if dtype != saved.dtype() => {
            Err(Error::mismatch(format!("param {name:?} of {dtype}"), saved.dtype()))
        }
        None if !saved.dtype().is_float() => {
            Err(Error::mismatch(format!("param {name:?} of floats"), saved.dtype()))
        }
        _ => Ok(()),
    }
}
