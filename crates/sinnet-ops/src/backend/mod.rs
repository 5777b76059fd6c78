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
        if let Some(number) = text.strip_prefix("cuda:")
            && let Ok(number) = number.parse()
        {
            return Ok(Self::Cuda(number));
        }
        match text {
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => Err(Error::Invalid(format!(
                "expected cpu, cuda or cuda:N as a device, got {text:?}"
            ))),
        }
    }
}

/// Flat storage that only its own backend can read.
///
/// Its memory may be *lent*: owned by another library, such as NumPy or CuPy, and used without a
/// copy. The last four methods are for such buffers, and give `None` for any other.
pub trait Buffer: Any + Send + Sync {
    /// Where the values live.
    fn device(&self) -> Device;

    /// The operations of the backend that made this buffer.
    fn ops(&self) -> Ops;

    /// Copies the values to main memory.
    fn download(&self) -> Result<HostBuffer>;

    /// Copies the values to a new buffer on the same device.
    fn duplicate(&self) -> Result<Arc<dyn Buffer>>;

    /// The object that keeps lent memory alive, by which the lender recognizes its own arrays.
    fn lender(&self) -> Option<&dyn Any> {
        None
    }

    /// The addresses of the lent bytes. Those of two buffers may overlap.
    fn lent_addresses(&self) -> Option<Range<u64>> {
        None
    }

    /// How to keep other threads away from lent main memory while a kernel uses it as a slice.
    fn exclusively(&self) -> Option<Exclusively> {
        None
    }

    /// A new buffer over the same memory, if that is lent for writing. The lender and every clone of
    /// the tensor see what is written to it. Other lent memory is copied before it is written.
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
    /// `Ops` has checked their devices, types and sizes. At least one output is not empty, and no size
    /// within `kernel` is zero.
    fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn Buffer],
    ) -> Result<()>;
}
