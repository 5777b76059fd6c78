//! Choosing the device that layers run on.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock};

use crate::{Device, Error, Ops, Result};

/// The choice of [`require_gpu`], for the whole process. `None` stands for the CPU.
static DEFAULT: RwLock<Option<Ops>> = RwLock::new(None);

thread_local! {
    /// The choice of the innermost [`use_ops`].
    static OVERRIDE: RefCell<Option<Ops>> = const { RefCell::new(None) };
}

/// The operations of a device. A GPU needs the crate's `cuda` feature.
pub fn get_ops(device: Device) -> Result<Ops> {
    match device {
        Device::Cpu => Ok(Ops::cpu()),
        #[cfg(feature = "cuda")]
        Device::Cuda(number) => Ok(sinnet_cuda::ops(number)?),
        #[cfg(not(feature = "cuda"))]
        Device::Cuda(_) => {
            Err(Error::invalid("this program was built without Sinnet's `cuda` feature"))
        }
        other => Err(Error::invalid(format!("there is no backend for the device {other}"))),
    }
}

/// The operations that layers get when they are built: those of the innermost [`use_ops`] on this
/// thread, or else those that [`require_gpu`] chose, or else the CPU's.
pub fn current_ops() -> Ops {
    if let Some(ops) = OVERRIDE.with_borrow(Clone::clone) {
        return ops;
    }
    let default = DEFAULT.read().unwrap_or_else(PoisonError::into_inner).clone();
    default.unwrap_or_else(Ops::cpu)
}

/// Runs `body` with `ops` as this thread's [`current_ops`], and restores them on every exit.
pub fn use_ops<R>(ops: &Ops, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Ops>);
    impl Drop for Restore {
        fn drop(&mut self) {
            OVERRIDE.set(self.0.take());
        }
    }
    let _restore = Restore(OVERRIDE.replace(Some(ops.clone())));
    body()
}

/// Puts the layers that are built from now on onto a GPU, or says why it cannot be used.
pub fn require_gpu(number: usize) -> Result<()> {
    let ops = get_ops(Device::Cuda(number))?;
    *DEFAULT.write().unwrap_or_else(PoisonError::into_inner) = Some(ops);
    Ok(())
}

/// Like [`require_gpu`], but returns false and changes nothing if the GPU cannot be used.
pub fn prefer_gpu(number: usize) -> bool {
    require_gpu(number).is_ok()
}

/// Puts the layers that are built from now on onto the CPU.
pub fn require_cpu() {
    *DEFAULT.write().unwrap_or_else(PoisonError::into_inner) = None;
}
