//! [`Ops`]: the operations on tensors, with a file for each family.
//!
//! Every operation has the same outline. It checks the shapes and types of its arguments, allocates
//! its outputs, and passes a [`Kernel`] to [`Ops::run`], which checks the devices and calls the backend.
//! Some operations have no kernel, and are built from others.

mod arithmetic;
mod attention;
mod block;
mod dense;
mod dropout;
mod embed;
mod features;
mod layout;
mod lent;
mod loss;
mod lstm;
mod optimizer;
mod pooling;
mod sequence;

use std::fmt;
use std::sync::{Arc, LazyLock};

pub use attention::Attention;
pub use block::{Block, BlockGradients, BlockState, Norm};
pub(crate) use dense::check_pieces;
pub use dense::{Gradients, Winners};
pub use dropout::DropoutMask;
pub use lstm::{LstmGradients, LstmPart, LstmState};
pub use optimizer::StepState;
pub use pooling::{Reduced, Reduction};
pub(crate) use sequence::bounds;

use crate::backend::{Backend, Kernel, Matrix};
use crate::cpu::HostBackend;
use crate::error::{expect, wrong_shape};
use crate::tensor::checked_len;
use crate::{Activation, DType, Device, Error, Result, Tensor};

/// The operations of one device. Cloning is cheap.
///
/// Every operation checks its arguments and returns an error rather than panic. Where a shape is
/// given as `(..., width)`, all leading axes count as rows.
#[derive(Clone)]
pub struct Ops {
    backend: Arc<dyn Backend>,
}

impl Ops {
    /// The CPU, with vector instructions and threads.
    pub fn cpu() -> Self {
        static CPU: LazyLock<Ops> = LazyLock::new(|| Ops::from_backend(HostBackend::Tuned));
        CPU.clone()
    }

    /// The CPU, with the plain loops that every other kernel is tested against.
    pub fn reference() -> Self {
        Self::from_backend(HostBackend::Reference)
    }

    /// The operations of any backend.
    #[doc(hidden)]
    pub fn from_backend(backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend) }
    }

    /// Whether these are the operations of [`cpu`](Self::cpu), which the fused kernels may replace.
    #[doc(hidden)]
    pub fn is_tuned_cpu(&self) -> bool {
        Arc::ptr_eq(&self.backend, &Self::cpu().backend)
    }

    /// Where these operations run, and where their arguments must live.
    pub fn device(&self) -> Device {
        self.backend.device()
    }

    /// `tensor` on this device. Copies only if it lives elsewhere.
    pub fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.device() == self.device() {
            return Ok(tensor.clone());
        }
        let host = tensor.to_host()?;
        if self.device() == Device::Cpu {
            return Ok(host);
        }
        let buffer = self.backend.upload(host.host()?)?;
        Ok(Tensor::from_parts(tensor.shape().to_vec(), tensor.dtype(), buffer))
    }

    /// A tensor of zeros.
    pub fn zeros(&self, shape: impl Into<Vec<usize>>, dtype: DType) -> Result<Tensor> {
        self.compute(Kernel::Zero, &[], shape, dtype)
    }

    /// A tensor of zeros with the shape and type of `tensor`.
    pub fn zeros_like(&self, tensor: &Tensor) -> Result<Tensor> {
        self.zeros(tensor.shape(), tensor.dtype())
    }

    /// A float tensor with `value` everywhere.
    pub fn full(&self, shape: impl Into<Vec<usize>>, dtype: DType, value: f64) -> Result<Tensor> {
        // No kernel fills a tensor, so this computes `0 * x + value`.
        let zeros = self.zeros(shape, dtype)?;
        self.activate(Activation::linear(0.0, value), &zeros)
    }

    /// A tensor of arbitrary values, for a kernel to overwrite.
    pub(crate) fn allocate(&self, shape: impl Into<Vec<usize>>, dtype: DType) -> Result<Tensor> {
        let shape = shape.into();
        let buffer = self.backend.allocate(dtype, checked_len(&shape)?)?;
        Ok(Tensor::from_parts(shape, dtype, buffer))
    }

    fn allocate_like(&self, tensor: &Tensor) -> Result<Tensor> {
        self.allocate(tensor.shape(), tensor.dtype())
    }

    /// Runs a kernel that writes one new tensor.
    fn compute(
        &self,
        kernel: Kernel<'_>,
        inputs: &[&Tensor],
        shape: impl Into<Vec<usize>>,
        dtype: DType,
    ) -> Result<Tensor> {
        let mut output = self.allocate(shape, dtype)?;
        self.run(kernel, inputs, &mut [&mut output])?;
        Ok(output)
    }

    /// Runs a kernel that writes one float tensor shaped like its first input.
    fn map(&self, kernel: Kernel<'_>, inputs: &[&Tensor]) -> Result<Tensor> {
        self.compute(kernel, inputs, inputs[0].shape(), float_type(inputs)?)
    }

    /// Runs a kernel on tensors whose shapes and types the caller has checked.
    fn run(
        &self,
        kernel: Kernel<'_>,
        inputs: &[&Tensor],
        outputs: &mut [&mut Tensor],
    ) -> Result<()> {
        for input in inputs {
            self.check_device(input)?;
        }
        for output in outputs.iter() {
            self.check_device(output)?;
        }
        if outputs.iter().all(|output| output.is_empty()) {
            return Ok(());
        }
        if outputs.iter().any(|output| output.lender().is_some()) {
            return self.run_into_lent(&kernel, inputs, outputs);
        }
        self.launch(&kernel, inputs, outputs)
    }

    fn check_device(&self, tensor: &Tensor) -> Result<()> {
        let expected = self.device();
        let actual = tensor.device();
        if actual != expected {
            return Err(Error::Device { expected, actual });
        }
        Ok(())
    }

    /// Hands the tensors' buffers to the backend. An output that shares its buffer is copied first.
    fn launch(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&Tensor],
        outputs: &mut [&mut Tensor],
    ) -> Result<()> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.buffer()).collect();
        let mut outputs: Vec<_> =
            outputs.iter_mut().map(|output| output.buffer_mut()).collect::<Result<_>>()?;
        self.backend.run(kernel, &inputs, &mut outputs)
    }
}

impl fmt::Debug for Ops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ops({})", self.device())
    }
}

/// The type of the first tensor. Fails if another has a different one.
fn common_type(tensors: &[&Tensor]) -> Result<DType> {
    let dtype = tensors[0].dtype();
    match tensors.iter().find(|tensor| tensor.dtype() != dtype) {
        Some(other) => Err(Error::DType { expected: dtype.name(), actual: other.dtype() }),
        None => Ok(dtype),
    }
}

/// Like [`common_type`], but also fails unless that is a float type.
fn float_type(tensors: &[&Tensor]) -> Result<DType> {
    let dtype = tensors[0].dtype();
    if !dtype.is_float() {
        return Err(Error::DType { expected: "float", actual: dtype });
    }
    common_type(tensors)
}

/// The size of `tensor` as a matrix, in which all axes but the last count as rows.
fn matrix(tensor: &Tensor) -> Result<Matrix> {
    match tensor.shape() {
        [leading @ .., width] if !leading.is_empty() => {
            Ok(Matrix { rows: leading.iter().product(), width: *width })
        }
        shape => Err(wrong_shape("shape", "[rows, width]", shape)),
    }
}

/// The shape of a tensor that must have exactly `N` axes.
fn axes<const N: usize>(tensor: &Tensor) -> Result<[usize; N]> {
    expect("axis count", N, tensor.shape().len())?;
    Ok(std::array::from_fn(|axis| tensor.shape()[axis]))
}
