//! The checked front of every backend, split by family of operation.

mod arithmetic;
mod block;
mod dense;
mod embed;
mod features;
mod layout;
mod lent;
mod lstm;
mod pooling;
mod sequence;
mod training;

use std::fmt;
use std::sync::{Arc, LazyLock};

pub use block::{Block, BlockGradients, BlockState, Norm};
pub(crate) use dense::check_pieces;
pub use dense::{Gradients, Winners};
pub use lstm::{LstmGradients, LstmPart, LstmState};
pub use pooling::{Reduced, Reduction};
pub(crate) use sequence::bounds;
pub use training::{DropoutMask, StepState};

use crate::backend::{Backend, Kernel, Matrix};
use crate::cpu::HostBackend;
use crate::error::expect;
use crate::tensor::checked_len;
use crate::{DType, Device, Error, Result, Tensor};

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

    #[doc(hidden)]
    pub fn from_backend(backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend) }
    }

    /// Whether these are the operations of [`cpu`](Self::cpu), for which fused kernels can stand in.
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

    /// A tensor of zeros with the shape and type of `model`.
    pub fn zeros_like(&self, model: &Tensor) -> Result<Tensor> {
        self.zeros(model.shape(), model.dtype())
    }

    /// A float tensor with `value` everywhere.
    pub fn full(&self, shape: impl Into<Vec<usize>>, dtype: DType, value: f64) -> Result<Tensor> {
        self.activate(crate::Activation::linear(0.0, value), &self.zeros(shape, dtype)?)
    }

    /// A tensor of arbitrary values, for a kernel to overwrite.
    pub(crate) fn allocate(&self, shape: impl Into<Vec<usize>>, dtype: DType) -> Result<Tensor> {
        let shape = shape.into();
        let buffer = self.backend.allocate(dtype, checked_len(&shape)?)?;
        Ok(Tensor::from_parts(shape, dtype, buffer))
    }

    fn allocate_like(&self, model: &Tensor) -> Result<Tensor> {
        self.allocate(model.shape(), model.dtype())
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

    fn run(
        &self,
        kernel: Kernel<'_>,
        inputs: &[&Tensor],
        outputs: &mut [&mut Tensor],
    ) -> Result<()> {
        let expected = self.device();
        let tensors = inputs.iter().copied().chain(outputs.iter().map(|output| &**output));
        if let Some(actual) = tensors.map(Tensor::device).find(|&device| device != expected) {
            return Err(Error::Device { expected, actual });
        }
        if outputs.iter().all(|output| output.is_empty()) {
            return Ok(());
        }
        if outputs.iter().any(|output| output.lender().is_some()) {
            return self.run_into_lent(&kernel, inputs, outputs);
        }
        self.launch(&kernel, inputs, outputs)
    }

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

/// The type that `tensors` share, which is the first one's.
fn common_type(tensors: &[&Tensor]) -> Result<DType> {
    let dtype = tensors[0].dtype();
    match tensors.iter().find(|tensor| tensor.dtype() != dtype) {
        Some(other) => Err(Error::DType { expected: dtype.name(), actual: other.dtype() }),
        None => Ok(dtype),
    }
}

/// The float type that `tensors` share.
fn float_type(tensors: &[&Tensor]) -> Result<DType> {
    match tensors[0].dtype() {
        actual if !actual.is_float() => Err(Error::DType { expected: "float", actual }),
        _ => common_type(tensors),
    }
}

/// `tensor` seen as rows of its last axis.
fn matrix(tensor: &Tensor) -> Result<Matrix> {
    match tensor.shape() {
        [leading @ .., width] if !leading.is_empty() => {
            Ok(Matrix { rows: leading.iter().product(), width: *width })
        }
        shape => Err(Error::Shape {
            what: "shape",
            expected: "[rows, width]".into(),
            actual: format!("{shape:?}"),
        }),
    }
}

/// The shape of a tensor that must have exactly `N` axes.
fn axes<const N: usize>(tensor: &Tensor) -> Result<[usize; N]> {
    expect("axis count", N, tensor.shape().len())?;
    Ok(std::array::from_fn(|axis| tensor.shape()[axis]))
}
