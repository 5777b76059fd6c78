//! The few calls that the backend needs from a GPU. They are a trait so that tests can log them.
#![allow(unsafe_code)]

use sinnet_ops::{DType, Device, Result};

/// The GPU with this number, with a new stream and memory pool.
pub fn open(number: usize) -> Result<impl Driver> {
    crate::nvidia::Gpu::open(number)
}

/// An address in device memory. Zero is null.
pub type Address = u64;

/// One argument of a kernel.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// Any pointer.
    Pointer(Address),
    /// `unsigned`.
    Unsigned(u32),
    /// `double`.
    Double(f64),
}

/// One launch of a kernel, on a one-dimensional grid of `blocks` blocks with `threads` threads each.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Launch<'a> {
    pub kernel: &'static str,
    /// The kernel's `T`.
    pub dtype: DType,
    pub blocks: u32,
    pub threads: u32,
    pub arguments: &'a [Argument],
}

/// The matmul `c = a b` in cuBLAS's terms. Matrices are column-major. After any transposing, `a` is
/// `(m, k)` and `b` is `(k, n)`.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Gemm {
    pub dtype: DType,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Operand,
    pub b: Operand,
    /// Its leading dimension is `m`.
    pub c: Address,
}

/// A column-major matrix.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Operand {
    pub address: Address,
    /// The distance in values from one stored column to the next.
    pub leading_dimension: usize,
    pub is_transposed: bool,
}

/// Allocations, copies, launches and matmuls, which all take effect in the order of their calls.
///
/// The caller of each unsafe method promises that every byte it touches lies within a live
/// allocation of this driver.
#[allow(clippy::missing_safety_doc)]
pub trait Driver: Send + Sync + 'static {
    /// Which GPU this is.
    fn device(&self) -> Device;

    /// Waits for all work on the GPU, that of other libraries too.
    fn synchronize(&self) -> Result<()>;

    /// Allocates more than zero bytes.
    fn allocate(&self, bytes: usize) -> Result<Address>;

    /// Frees an allocation once the work so far is done with it.
    unsafe fn free(&self, address: Address);

    /// Copies to the device. `bytes` may be dropped as soon as this returns.
    unsafe fn upload(&self, bytes: &[u8], target: Address) -> Result<()>;

    /// Copies from the device, and so waits for the work so far.
    unsafe fn download(&self, source: Address, bytes: &mut [u8]) -> Result<()>;

    /// Copies within the device.
    unsafe fn copy(&self, source: Address, target: Address, bytes: usize) -> Result<()>;

    /// Writes zeros.
    unsafe fn zero(&self, target: Address, bytes: usize) -> Result<()>;

    /// Launches a kernel. The arguments must also be of the types that it declares.
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()>;

    /// Multiplies two matrices.
    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()>;
}
