//! The CPU backend: `f32` kernels with vector instructions chosen at run time, on threads.
//!
//! Start at [`tuned`], which says for every kernel where its code is.
//!
//! No result depends on the thread count. Either one task computes each output in a fixed order,
//! or the work is cut into chunks of a fixed size whose sums are added in order.

// A loop over a constant range is always unrolled, which keeps a kernel's arrays in registers.
#![allow(clippy::needless_range_loop)]

mod attention;
mod chunked;
pub mod fused;
mod gemm;
mod lstm;
mod maxout;
mod quantized;
pub(crate) mod recycle;
mod simd;
pub mod table;
pub(crate) mod threads;
mod tuned;
mod vector;

use std::sync::Arc;

use crate::backend::{Backend, BlockSupport, Buffer, HostBuffer, Kernel};
use crate::{DType, Device, Result, reference};

/// The two ways to run kernels on main memory.
pub(crate) enum HostBackend {
    /// This module's kernels for `f32`, and the reference loops for other types.
    Tuned,
    /// The reference loops for everything.
    Reference,
}

impl Backend for HostBackend {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(HostBuffer::allocate(dtype, len)?))
    }

    fn upload(&self, values: &HostBuffer) -> Result<Arc<dyn Buffer>> {
        values.duplicate()
    }

    fn block_support(&self) -> BlockSupport {
        match self {
            Self::Tuned => BlockSupport::WithWindow,
            Self::Reference => BlockSupport::None,
        }
    }

    fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn Buffer],
    ) -> Result<()> {
        let inputs: Vec<_> =
            inputs.iter().map(|input| HostBuffer::of(*input)).collect::<Result<_>>()?;
        let mut outputs: Vec<_> =
            outputs.iter_mut().map(|output| HostBuffer::of_mut(*output)).collect::<Result<_>>()?;
        let is_f32 = reference::float_type(&inputs, &outputs) == Some(DType::F32);
        match self {
            Self::Tuned if is_f32 => tuned::run(kernel, &inputs, &mut outputs),
            _ => reference::run(kernel, &inputs, &mut outputs),
        }
    }
}
