//! Sharing device memory with other libraries, such as CuPy and PyTorch.
//!
//! CUDA orders their work on its default stream with Sinnet's. If they use any other stream, Sinnet
//! must be told through [`order_streams`].
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

use sinnet_ops::{DType, Error, Ops, Result, Tensor};

use crate::backend::{CudaBackend, CudaBuffer};
use crate::driver::Address;
use crate::memory::Memory;

/// The tensor's buffer, after copying it if another tensor shares it.
fn unshared_buffer(tensor: &mut Tensor) -> Result<&CudaBuffer> {
    let buffer: &dyn Any = tensor.buffer_mut()?;
    buffer.downcast_ref().ok_or_else(|| Error::Backend("the tensor is not on a GPU".into()))
}

/// `Ops` hides its backend, but each buffer that it makes knows it.
fn backend_of(ops: &Ops) -> Result<CudaBackend> {
    let mut empty = ops.zeros([0], DType::F32)?;
    Ok(unshared_buffer(&mut empty)?.backend.clone())
}

/// The address of the tensor's values, which no other tensor shares from now on.
pub fn address(tensor: &mut Tensor) -> Result<Address> {
    Ok(unshared_buffer(tensor)?.memory.address)
}

/// A tensor over another library's memory. Writes go there if it `is_live`, and else to a copy.
///
/// # Safety
/// `address` must be that of the values of `shape` on the GPU of `ops` for as long as `lender` lives.
pub unsafe fn lend(
    ops: &Ops,
    address: Address,
    shape: &[usize],
    dtype: DType,
    lender: Arc<dyn Any + Send + Sync>,
    is_live: bool,
) -> Result<Tensor> {
    let backend = backend_of(ops)?;
    // If this saturates, `from_buffer` refuses the shape.
    let len = shape.iter().fold(1usize, |len, &size| len.saturating_mul(size));
    // SAFETY: the caller promises the same.
    let memory = unsafe { Memory::lent(backend.driver(), address, dtype, len, lender) };
    let buffer = CudaBuffer { memory: Arc::new(memory), backend, is_live };
    Tensor::from_buffer(shape, dtype, Arc::new(buffer))
}

/// Does nothing: the backend queues all work as soon as it is asked for.
pub fn flush(_: &Ops) -> Result<()> {
    Ok(())
}

/// Call this whenever memory changes hands, and say whether the other library is on a stream other
/// than the default. Once it has been, this call and all work on lent memory wait for the whole GPU.
pub fn order_streams(ops: &Ops, is_on_other_stream: bool) -> Result<()> {
    let backend = backend_of(ops)?;
    if is_on_other_stream {
        backend.note_other_stream();
    }
    if backend.has_other_streams() {
        backend.driver().synchronize()?;
    }
    Ok(())
}
