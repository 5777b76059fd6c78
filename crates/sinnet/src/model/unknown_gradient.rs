//! Gradients that a layer cannot compute.
//!
//! Such a layer still needs a callback, since the layers after it learn. Zeros would let the layers
//! before it stand still in silence, so it returns NaN, which any combinator carries along. A layer
//! with weights that then gets NaN says why.

use std::cell::Cell;

use crate::{Error, Node, Result, Tensor, Value};

thread_local! {
    /// Whether one was returned since the last update. Until then no gradient is searched.
    static WAS_RETURNED: Cell<bool> = const { Cell::new(false) };
}

/// What a callback returns for the input `x` if it cannot tell the gradient. Ids have none anyway.
pub fn unknown_gradient(x: &Value) -> Result<Value> {
    x.map_tensors(&|tensor: &Tensor| {
        if !tensor.dtype().is_float() {
            return Ok(tensor.ops().zeros_like(tensor)?);
        }
        WAS_RETURNED.set(true);
        let unknown = Tensor::from_fn(tensor.shape(), |_| f32::NAN)?.to_float(tensor.dtype())?;
        Ok(tensor.ops().upload(&unknown)?)
    })
}

/// Whether a gradient on this thread may be unknown.
pub fn has_unknown_gradients() -> bool {
    WAS_RETURNED.get()
}

/// To be called once the backward passes of a step are over.
pub(super) fn forget_unknown_gradients() {
    WAS_RETURNED.set(false);
}

/// Fails if `node` has weights that would learn from an unknown gradient in `dy`.
pub fn expect_known_gradient(node: &Node, dy: &Value) -> Result<()> {
    if !has_unknown_gradients() || (node.param_names().is_empty() && node.shims().is_empty()) {
        return Ok(());
    }
    let check = |tensor: &Tensor| {
        if tensor.dtype().is_float() && tensor.ops().sum_squares(tensor)?.is_nan() {
            forget_unknown_gradients();
            return Err(Error::invalid(
                "its weights cannot learn, since an ONNX layer after it gives no gradient. \
                 To leave them as they are, set that layer's stop_gradient to true",
            ));
        }
        Ok(tensor.clone())
    };
    dy.map_tensors(&check).map(drop)
}
