//! The interface between [`Ops`](crate::Ops) and a device.
//!
//! It serves Sinnet's own crates and grows with every kernel, so it is no part of the stable API.

pub mod conformance;
pub(crate) mod kernel;

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use crate::host::HostBuffer;
pub use crate::ops::StepState;
pub use crate::reference::run as run_reference;
pub use crate::values::{Exclusively, Loan, Values};
pub use kernel::*;

use crate::{DType, Error, Ops, Result};

/// Where a tensor's values live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Main memory.
    Cpu,
    /// The NVIDIA GPU with this number.
    Cuda(usize),
    /// Any other device, by name.
    Other(&'static str),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(number) => write!(f, "cuda:{number}"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

/// Reads `cpu`, `cuda` or `cuda:N`.
impl std::str::FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            _ => text.strip_prefix("cuda:").and_then(|number| number.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| {
            Error::Invalid(format!("expected cpu, cuda or cuda:N as a device, got {text:?}"))
        })
    }
}

/// Flat storage that only its own backend can read.
pub trait Buffer: Any + Send + Sync {
    /// Where the values live.
    fn device(&self) -> Device;

    /// The operations of the backend that made this buffer.
    fn ops(&self) -> Ops;

    /// Copies the values to main memory.
    fn download(&self) -> Result<HostBuffer>;

    /// Copies the values to a new buffer on the same device.
    fn duplicate(&self) -> Result<Arc<dyn Buffer>>;

    /// If the memory is another library's, what lets the lender recognise it.
    fn lender(&self) -> Option<&dyn Any> {
        None
    }

    /// If the memory is another library's, the addresses of its bytes. Two loans may overlap.
    fn lent_addresses(&self) -> Option<Range<u64>> {
        None
    }

    /// If the memory is lent and kernels see it as a slice, how to keep other threads off it.
    fn exclusively(&self) -> Option<Exclusively> {
        None
    }

    /// If the memory is lent for writing, a new buffer over it. Writes then go to its owner, for it and
    /// for every clone of the tensor to see. Other lent memory is copied before it is written.
    fn writer(&self) -> Option<Arc<dyn Buffer>> {
        None
    }
}

/// The blocks that a backend runs faster through [`Ops::block`] than operation by operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockSupport {
    /// No block.
    None,
    /// Blocks that start with a window.
    WithWindow,
    /// Every block.
    Any,
}

/// A device that stores buffers and runs kernels.
pub trait Backend: Send + Sync {
    /// The device of every buffer that this backend makes.
    fn device(&self) -> Device;

    /// A buffer of `len` arbitrary values.
    fn allocate(&self, dtype: DType, len: usize) -> Result<Arc<dyn Buffer>>;

    /// Copies values from main memory.
    fn upload(&self, values: &HostBuffer) -> Result<Arc<dyn Buffer>>;

    /// Which blocks are worth running through [`Ops::block`].
    fn block_support(&self) -> BlockSupport {
        BlockSupport::None
    }

    /// Runs a kernel on the buffers that its documentation lists.
    ///
    /// `Ops` has checked their devices, types and sizes. It never asks for a kernel whose outputs
    /// are all empty, and of the sizes that a kernel carries, none is zero.
    fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn Buffer],
    ) -> Result<()>;
}
