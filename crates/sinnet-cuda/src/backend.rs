//! Connects `Ops` to a driver.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use sinnet_ops::backend::{Backend, BlockSupport, Buffer, HostBuffer, Kernel};
use sinnet_ops::{DType, Device, Error, Ops, Result};

use crate::driver::Driver;
use crate::fusion::Deferred;
use crate::launch::Launcher;
use crate::memory::Memory;

/// The operations of the GPU behind `driver`.
pub fn ops_on(driver: impl Driver) -> Ops {
    let shared = Shared {
        launcher: Launcher { driver: Arc::new(driver) },
        deferred: Mutex::default(),
        has_other_streams: AtomicBool::new(false),
    };
    Ops::from_backend(CudaBackend(Arc::new(shared)))
}

#[derive(Clone)]
struct CudaBackend(Arc<Shared>);

struct Shared {
    launcher: Launcher,
    /// Its lock also keeps the launches of different threads apart.
    deferred: Mutex<Deferred>,
    /// Whether memory has been shared with a stream that does not take turns with the backend's.
    has_other_streams: AtomicBool,
}

#[derive(Clone)]
struct CudaBuffer {
    /// Deferred work holds on to this, without making the tensor count as shared.
    memory: Arc<Memory>,
    backend: CudaBackend,
    /// Whether lent memory may be written.
    is_live: bool,
}

impl CudaBackend {
    fn driver(&self) -> &Arc<dyn Driver> {
        &self.0.launcher.driver
    }

    fn buffer(&self, memory: Memory) -> Arc<dyn Buffer> {
        Arc::new(CudaBuffer { memory: Arc::new(memory), backend: self.clone(), is_live: false })
    }

    fn memory<'a>(&self, buffer: &'a dyn Buffer) -> Result<&'a Arc<Memory>> {
        let memory = (buffer as &dyn Any).downcast_ref::<CudaBuffer>().map(|buffer| &buffer.memory);
        let foreign =
            || Error::Backend(format!("a tensor belongs to another backend for {}", self.device()));
        memory.filter(|memory| memory.belongs_to(self.driver())).ok_or_else(foreign)
    }

    /// Launches whatever is deferred, as must happen before memory is read by other means.
    fn flush(&self) -> Result<()> {
        self.0.deferred.lock().unwrap_or_else(PoisonError::into_inner).flush(&self.0.launcher)
    }

    /// Runs `work`. Lent memory may be in use on a stream that nothing else orders, before and after.
    fn in_order<T>(&self, uses_lent_memory: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !(uses_lent_memory && self.0.has_other_streams.load(Ordering::Relaxed)) {
            return work();
        }
        self.driver().synchronize()?;
        let result = work();
        self.flush()?;
        self.driver().synchronize().and(result)
    }
}

impl Backend for CudaBackend {
    fn device(&self) -> Device {
        self.driver().device()
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Arc<dyn Buffer>> {
        Ok(self.buffer(Memory::allocate(self.driver(), dtype, len)?))
    }

    fn upload(&self, values: &HostBuffer) -> Result<Arc<dyn Buffer>> {
        Ok(self.buffer(Memory::upload(self.driver(), values)?))
    }

    fn block_support(&self) -> BlockSupport {
        BlockSupport::Any
    }

    fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn Buffer],
    ) -> Result<()> {
        let inputs: Vec<_> =
            inputs.iter().map(|input| self.memory(*input)).collect::<Result<_>>()?;
        let outputs: Vec<_> =
            outputs.iter().map(|output| self.memory(&**output)).collect::<Result<_>>()?;
        self.in_order(inputs.iter().chain(&outputs).any(|memory| memory.lender.is_some()), || {
            let mut deferred = self.0.deferred.lock().unwrap_or_else(PoisonError::into_inner);
            deferred.submit(&self.0.launcher, kernel, &inputs, &outputs)
        })
    }
}

impl Buffer for CudaBuffer {
    fn device(&self) -> Device {
        self.backend.device()
    }

    fn ops(&self) -> Ops {
        Ops::from_backend(self.backend.clone())
    }

    fn download(&self) -> Result<HostBuffer> {
        self.backend.flush()?;
        self.backend.in_order(self.memory.lender.is_some(), || self.memory.download())
    }

    fn duplicate(&self) -> Result<Arc<dyn Buffer>> {
        self.backend.flush()?;
        let copy =
            self.backend.in_order(self.memory.lender.is_some(), || self.memory.duplicate())?;
        Ok(self.backend.buffer(copy))
    }

    fn lender(&self) -> Option<&dyn Any> {
        Some(self.memory.lender.as_deref()?)
    }

    fn lent_addresses(&self) -> Option<Range<u64>> {
        let start = self.memory.address;
        self.lender().map(|_| start..start + self.memory.bytes() as u64)
    }

    fn writer(&self) -> Option<Arc<dyn Buffer>> {
        self.is_live.then(|| Arc::new(self.clone()) as _)
    }
}

/// Sharing device memory with other libraries. Their work on CUDA's default stream is ordered with
/// Sinnet's. Any other stream must be made known through [`order_streams`](exchange::order_streams).
#[allow(unsafe_code)]
pub mod exchange {
    use sinnet_ops::Tensor;

    use super::*;
    use crate::driver::Address;

    fn own(tensor: &mut Tensor) -> Result<&CudaBuffer> {
        let buffer: &dyn Any = tensor.buffer_mut()?;
        buffer.downcast_ref().ok_or_else(|| Error::Backend("the tensor is not on a GPU".into()))
    }

    fn backend(ops: &Ops) -> Result<CudaBackend> {
        Ok(own(&mut ops.zeros([0], DType::F32)?)?.backend.clone())
    }

    /// The address of the values, which no other tensor shares from now on. All work on them is queued.
    pub fn address(tensor: &mut Tensor) -> Result<Address> {
        let buffer = own(tensor)?;
        buffer.backend.flush().map(|()| buffer.memory.address)
    }

    /// A tensor over another library's memory. It writes there if it `is_live`, and else to a copy.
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
        let (backend, len) =
            (backend(ops)?, shape.iter().fold(1usize, |len, &size| len.saturating_mul(size)));
        // SAFETY: the caller promises the same.
        let memory =
            Arc::new(unsafe { Memory::lent(backend.driver(), address, dtype, len, lender) });
        Tensor::from_buffer(shape, dtype, Arc::new(CudaBuffer { memory, backend, is_live }))
    }

    /// Queues whatever work has been put off.
    pub fn flush(ops: &Ops) -> Result<()> {
        backend(ops)?.flush()
    }

    /// To be called as memory changes hands. Once the other side has been on another stream than
    /// the default, this and all work on lent memory wait for the whole GPU.
    pub fn order_streams(ops: &Ops, is_on_other_stream: bool) -> Result<()> {
        let backend = backend(ops)?;
        let was = backend.0.has_other_streams.fetch_or(is_on_other_stream, Ordering::Relaxed);
        if was || is_on_other_stream { backend.driver().synchronize() } else { Ok(()) }
    }
}
