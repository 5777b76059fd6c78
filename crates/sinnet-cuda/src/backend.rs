//! The [`Backend`] and its [`Buffer`]s, which connect `Ops` to a driver.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use sinnet_ops::backend::{Backend, BlockSupport, Buffer, HostBuffer, Kernel};
use sinnet_ops::{DType, Device, Error, Ops, Result};

use crate::driver::Driver;
use crate::launch::Launcher;
use crate::memory::Memory;

/// The operations of the GPU behind `driver`.
pub fn ops_on(driver: impl Driver) -> Ops {
    let shared = Shared {
        launcher: Launcher { driver: Arc::new(driver) },
        launch_lock: Mutex::new(()),
        has_other_streams: AtomicBool::new(false),
    };
    Ops::from_backend(CudaBackend { shared: Arc::new(shared) })
}

/// A handle on one GPU. Every buffer holds a clone.
#[derive(Clone)]
pub(crate) struct CudaBackend {
    shared: Arc<Shared>,
}

struct Shared {
    launcher: Launcher,
    /// Held during the launches of one operation, so that those of another thread cannot come between.
    launch_lock: Mutex<()>,
    /// Whether memory has been shared with a stream that CUDA does not order with the backend's.
    has_other_streams: AtomicBool,
}

/// The values of a tensor on a GPU.
#[derive(Clone)]
pub(crate) struct CudaBuffer {
    /// Only the [`writer`](Buffer::writer)s of lent memory share this.
    pub(crate) memory: Arc<Memory>,
    pub(crate) backend: CudaBackend,
    /// Whether the memory is lent for writing.
    pub(crate) is_writable: bool,
}

impl CudaBackend {
    pub(crate) fn driver(&self) -> &Arc<dyn Driver> {
        &self.shared.launcher.driver
    }

    /// From now on, work on lent memory waits for the whole GPU.
    pub(crate) fn note_other_stream(&self) {
        self.shared.has_other_streams.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_other_streams(&self) -> bool {
        self.shared.has_other_streams.load(Ordering::Relaxed)
    }

    fn buffer(&self, memory: Memory) -> Arc<dyn Buffer> {
        Arc::new(CudaBuffer { memory: Arc::new(memory), backend: self.clone(), is_writable: false })
    }

    /// The memory of a buffer that this backend made.
    fn memory_of<'a>(&self, buffer: &'a dyn Buffer) -> Result<&'a Memory> {
        match (buffer as &dyn Any).downcast_ref::<CudaBuffer>() {
            Some(buffer) if buffer.memory.belongs_to(self.driver()) => Ok(&buffer.memory),
            _ => Err(Error::Backend(format!(
                "a tensor belongs to another backend for {}",
                self.device()
            ))),
        }
    }

    /// Runs `work`, which queues something on the backend's stream.
    ///
    /// The lender of memory may be using it on a stream of its own, before or after. Nothing else
    /// orders the two streams, so in that case this waits for the whole GPU on both sides of `work`.
    fn in_order<T>(&self, uses_lent_memory: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !uses_lent_memory || !self.has_other_streams() {
            return work();
        }
        self.driver().synchronize()?;
        // Work that fails may have queued a part, so the wait comes before the error.
        let result = work();
        self.driver().synchronize()?;
        result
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
        let inputs: Vec<&Memory> =
            inputs.iter().map(|input| self.memory_of(*input)).collect::<Result<_>>()?;
        let outputs: Vec<&Memory> =
            outputs.iter().map(|output| self.memory_of(&**output)).collect::<Result<_>>()?;
        let uses_lent_memory = inputs.iter().chain(&outputs).any(|memory| memory.is_lent());
        self.in_order(uses_lent_memory, || {
            let _lock = self.shared.launch_lock.lock().unwrap_or_else(PoisonError::into_inner);
            self.shared.launcher.run(kernel, &inputs, &outputs)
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
        self.backend.in_order(self.memory.is_lent(), || self.memory.download())
    }

    fn duplicate(&self) -> Result<Arc<dyn Buffer>> {
        let copy = self.backend.in_order(self.memory.is_lent(), || self.memory.duplicate())?;
        Ok(self.backend.buffer(copy))
    }

    fn lender(&self) -> Option<&dyn Any> {
        let lender = self.memory.lender.as_deref()?;
        Some(lender)
    }

    fn lent_addresses(&self) -> Option<Range<u64>> {
        if !self.memory.is_lent() {
            return None;
        }
        let start = self.memory.address;
        Some(start..start + self.memory.bytes() as u64)
    }

    fn writer(&self) -> Option<Arc<dyn Buffer>> {
        if self.is_writable { Some(Arc::new(self.clone())) } else { None }
    }
}
