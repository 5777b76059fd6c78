//! The interface to a model of another framework that a layer wraps.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Node, Optimize, ParamKey};
use crate::{Device, Error, Result, Tensor};

/// Undoes a temporary change.
pub type Restore = Box<dyn FnOnce()>;

/// State that a layer keeps outside its params, such as a model of another framework.
///
/// The layer's forward function runs it. This trait lets the tree update, copy and save it.
pub trait Shim: std::any::Any + Send + Sync {
    /// The state to save.
    fn to_bytes(&self) -> Result<Vec<u8>>;

    /// Replaces the state with a saved one, or fails and changes nothing.
    fn load(&self, bytes: &[u8]) -> Result<()>;

    /// An independent copy.
    fn copy(&self) -> Result<Arc<dyn Shim>>;

    /// Updates the shim's weights from their gradients. `owner` provides an id for their keys.
    fn finish_update(&self, _owner: &Node, _optimizer: &mut dyn Optimize) -> Result<()> {
        Ok(())
    }

    /// Each trainable tensor, with its gradient if it has one, in a fixed order.
    /// Training on several workers needs this and [`set_gradients`](Self::set_gradients).
    fn get_gradients(&self) -> Result<Vec<(Tensor, Option<Tensor>)>> {
        Err(Error::invalid("this shim has no get_gradients, so it cannot train on several workers"))
    }

    /// Replaces the gradients, in the order of [`get_gradients`](Self::get_gradients).
    fn set_gradients(&self, _gradients: Vec<Option<Tensor>>) -> Result<()> {
        Err(Error::invalid("this shim has no set_gradients, so it cannot train on several workers"))
    }

    /// Swaps in those of `params` that are the shim's, and returns what swaps them back.
    fn use_params(&self, _owner: &Node, _params: &HashMap<ParamKey, Tensor>) -> Result<Restore> {
        Ok(Box::new(|| {}))
    }

    /// A number that is equal for two handles to the same state, so that a tree visits it once.
    #[doc(hidden)]
    fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Moves the state to `device`.
    fn to_device(&self, _device: Device) -> Result<()> {
        Ok(())
    }
}
