//! Sharing device memory with other libraries, such as CuPy and PyTorch.
//!
//! If the other library works on CUDA's default stream, CUDA keeps its work and Sinnet's in order.
//! If it uses any other stream, Sinnet must be told through [`order_streams`].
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

/// The backend behind `ops`. `Ops` does not expose it, so it is read from a new, empty tensor.
fn backend_of(ops: &Ops) -> Result<CudaBackend> {
    let mut empty = ops.zeros([0], DType::F32)?;
    Ok(unshared_buffer(&mut empty)?.backend.clone())
}

/// The device address of the tensor's values. If another tensor shares them, they are copied first.
pub fn address(tensor: &mut Tensor) -> Result<Address> {
    Ok(unshared_buffer(tensor)?.memory.address)
}

/// A tensor over memory that another library lends to Sinnet. The tensor keeps `lender` alive.
///
/// If `is_writable`, writing to the tensor changes that memory. Otherwise a write copies it first.
///
/// # Safety
/// For as long as `lender` lives, `address` must point to an array of this `shape` and `dtype` on the
/// GPU of `ops`.
pub unsafe fn lend(
    ops: &Ops,
    address: Address,
    shape: &[usize],
    dtype: DType,
    lender: Arc<dyn Any + Send + Sync>,
    is_writable: bool,
) -> Result<Tensor> {
    let backend = backend_of(ops)?;
    // If this saturates, `from_buffer` refuses the shape.
    let len = shape.iter().fold(1usize, |len, &size| len.saturating_mul(size));
    // SAFETY: the caller promises the same.
    let memory = unsafe { Memory::lent(backend.driver(), address, dtype, len, lender) };
    let buffer = CudaBuffer { memory: Arc::new(memory), backend, is_writable };
    Tensor::from_buffer(shape, dtype, Arc::new(buffer))
}

/// Keeps another library's work in order with Sinnet's. Call it whenever memory passes between them.
///
/// `is_on_other_stream` says whether that library is using a stream other than the default. After the
/// first call where it is true, every call and all work on lent memory wait for the whole GPU.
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
