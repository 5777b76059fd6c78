//! Connects `Ops` to a driver.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use sinnet_ops::backend::{Backend, Buffer, HostBuffer, Kernel};
use sinnet_ops::{DType, Device, Error, Ops, Result};

use crate::driver::Driver;
use crate::fusion::Deferred;
use crate::launch::Launcher;
use crate::memory::Memory;

/// The operations of the GPU behind `driver`.
pub fn ops_on(driver: impl Driver) -> Ops {
    let shared =
        Shared { launcher: Launcher { driver: Arc::new(driver) }, deferred: Mutex::default() };
    Ops::from_backend(CudaBackend(Arc::new(shared)))
}

#[derive(Clone)]
struct CudaBackend(Arc<Shared>);

struct Shared {
    launcher: Launcher,
    /// Its lock also keeps the launches of different threads apart.
    deferred: Mutex<Deferred>,
}

struct CudaBuffer {
    /// Deferred work holds on to this, without making the tensor count as shared.
    memory: Arc<Memory>,
    backend: CudaBackend,
}

impl CudaBackend {
    fn driver(&self) -> &Arc<dyn Driver> {
        &self.0.launcher.driver
    }

    fn buffer(&self, memory: Memory) -> Arc<dyn Buffer> {
        Arc::new(CudaBuffer { memory: Arc::new(memory), backend: self.clone() })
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
        let mut deferred = self.0.deferred.lock().unwrap_or_else(PoisonError::into_inner);
        deferred.submit(&self.0.launcher, kernel, &inputs, &outputs)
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
        self.memory.download()
    }

    fn duplicate(&self) -> Result<Arc<dyn Buffer>> {
        self.backend.flush()?;
        Ok(self.backend.buffer(self.memory.duplicate()?))
    }
}
