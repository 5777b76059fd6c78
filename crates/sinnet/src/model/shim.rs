use std::collections::HashMap;
use std::sync::Arc;

use crate::{Device, Node, Optimize, ParamKey, Result, Tensor};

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

    /// Swaps in those of `params` that are the shim's, and returns what swaps them back.
    fn use_params(&self, _owner: &Node, _params: &HashMap<ParamKey, Tensor>) -> Result<Restore> {
        Ok(Box::new(|| {}))
    }

    /// Equal for handles to the same state.
    #[doc(hidden)]
    fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Moves the state to `device`.
    fn to_device(&self, _device: Device) -> Result<()> {
        Ok(())
    }
}
