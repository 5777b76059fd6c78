//! Gradients that a layer cannot compute.
//!
//! A frozen ONNX model is such a layer. It still needs a callback, since the layers after it learn.
//! If it returned zeros, the layers before it would silently learn nothing. So it returns NaN, which
//! passes through any combinator, and the first layer with weights that gets NaN gives an error.

use std::cell::Cell;

use super::Node;
use crate::{Error, Result, Tensor, Value};

thread_local! {
    /// Whether a layer has returned an unknown gradient since the last update. While none has, no
    /// time is spent on searching gradients for NaN.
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
    if !has_unknown_gradients() {
        return Ok(());
    }
    let has_weights = !node.param_names().is_empty() || !node.shims().is_empty();
    if !has_weights {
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
    dy.map_tensors(&check)?;
    Ok(())
}
