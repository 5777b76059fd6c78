use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::backend::Buffer;
use crate::dtype::{Stored, with_element};
use crate::error::expect;
use crate::host::{HostBuffer, try_zeros};
use crate::values::{Exclusively, Loan, Values};
use crate::{DType, Device, Element, Error, Ops, Result};

/// A dense, row-major array on some device.
///
/// Cloning is cheap: clones share their values until one of them is written to.
///
/// ```
/// # use sinnet_ops::Tensor;
/// let original = Tensor::new([2, 2], vec![1.0f32, 2.0, 3.0, 4.0])?;
/// let mut changed = original.clone();
/// changed.as_mut_slice::<f32>()?[0] = 9.0;
/// assert_eq!(original.as_slice::<f32>()?[0], 1.0);
/// # Ok::<(), sinnet_ops::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    shape: Vec<usize>,
    dtype: DType,
    buffer: Arc<dyn Buffer>,
}

impl Tensor {
    /// The most values that a tensor may hold, so that every kernel can index with 32 bits.
    pub const MAX_LEN: usize = i32::MAX as usize;

    /// A tensor in main memory, from its values in row-major order.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, values: Vec<T>) -> Result<Self> {
        let shape = shape.into();
        expect("value count", checked_len(&shape)?, values.len())?;
        Ok(Self::from_parts(shape, T::DTYPE, Arc::new(T::wrap(values.into()))))
    }

    /// A tensor in main memory whose value at each row-major position is `value(position)`.
    pub fn from_fn<T: Element>(
        shape: impl Into<Vec<usize>>,
        mut value: impl FnMut(usize) -> T,
    ) -> Result<Self> {
        let shape = shape.into();
        let mut values = try_zeros(checked_len(&shape)?)?;
        values.iter_mut().enumerate().for_each(|(position, slot)| *slot = value(position));
        Self::new(shape, values)
    }

    /// A tensor in main memory, from little-endian bytes. Their count is checked first.
    pub fn from_le_bytes(shape: impl Into<Vec<usize>>, dtype: DType, bytes: &[u8]) -> Result<Self> {
        let shape = shape.into();
        expect("byte count", checked_len(&shape)?.saturating_mul(dtype.size()), bytes.len())?;
        Ok(Self::from_parts(shape, dtype, Arc::new(HostBuffer::from_le_bytes(dtype, bytes))))
    }

    /// The size along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the values live.
    pub fn device(&self) -> Device {
        self.buffer.device()
    }

    /// The operations of the device where the values live.
    pub fn ops(&self) -> Ops {
        self.buffer.ops()
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the first axis, or 1 for a scalar.
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The size of the last axis, or 1 for a scalar.
    pub fn width(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The same values under another shape, without a copy.
    pub fn reshape(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        expect("value count", self.len(), checked_len(&shape)?)?;
        Ok(Self::from_parts(shape, self.dtype, self.buffer.clone()))
    }

    /// The values of a tensor in main memory.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.host()?.read()
    }

    /// The values of a tensor in main memory, for writing. Copies them first if they are shared.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // Nothing could keep other threads off lent memory for as long as the slice lasts.
        if self.lender().is_some() {
            *self = self.detached()?;
        }
        HostBuffer::of_mut(self.buffer_mut()?)?.write()
    }

    /// This tensor in main memory. Copies only from another device.
    pub fn to_host(&self) -> Result<Self> {
        if self.device() == Device::Cpu {
            return Ok(self.clone());
        }
        Ok(Self::from_parts(self.shape.clone(), self.dtype, Arc::new(self.buffer.download()?)))
    }

    /// A copy of the values, from any device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.to_host()?.as_slice()?.to_vec())
    }

    /// A copy of the values as `f64`, whatever their type and device.
    pub fn to_f64_vec(&self) -> Result<Vec<f64>> {
        let host = self.to_host()?;
        with_element!(self.dtype, T => Ok(host.as_slice::<T>()?.iter().map(|v| v.widened()).collect()))
    }

    /// A copy of integer values, whatever their type and device, in a type that holds them all.
    pub fn to_integers(&self) -> Result<Vec<i128>> {
        fn widen<T: Copy + Into<i128>>(values: &[T]) -> Result<Vec<i128>> {
            Ok(values.iter().map(|&value| value.into()).collect())
        }
        match self.to_host()?.host()? {
            HostBuffer::I32(values) => widen(values),
            HostBuffer::I64(values) => widen(values),
            HostBuffer::U8(values) => widen(values),
            HostBuffer::U32(values) => widen(values),
            HostBuffer::U64(values) => widen(values),
            _ => Err(Error::DType { expected: "integer", actual: self.dtype }),
        }
    }

    /// A copy in main memory with the values converted to the float type `dtype`.
    pub fn to_float(&self, dtype: DType) -> Result<Self> {
        if !dtype.is_float() {
            return Err(Error::DType { expected: "float", actual: dtype });
        }
        if dtype == self.dtype {
            return self.to_host();
        }
        let values = self.to_f64_vec()?;
        match dtype {
            DType::F32 => Self::from_fn(self.shape(), |position| values[position] as f32),
            _ => Self::new(self.shape(), values),
        }
    }

    /// The values as little-endian bytes, from any device.
    pub fn to_le_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.to_host()?.host()?.to_le_bytes())
    }

    pub(crate) fn from_parts(shape: Vec<usize>, dtype: DType, buffer: Arc<dyn Buffer>) -> Self {
        Self { shape, dtype, buffer }
    }

    pub(crate) fn host(&self) -> Result<&HostBuffer> {
        HostBuffer::of(self.buffer())
    }

    pub(crate) fn buffer(&self) -> &dyn Buffer {
        &*self.buffer
    }

    /// The number of values in one step along the first axis.
    pub(crate) fn row_len(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// This shape with another size on the first axis.
    pub(crate) fn shape_with_rows(&self, rows: usize) -> Vec<usize> {
        std::iter::once(rows).chain(self.shape.iter().skip(1).copied()).collect()
    }

    /// This shape with another size on the last axis.
    pub(crate) fn shape_with_width(&self, width: usize) -> Vec<usize> {
        let leading = &self.shape[..self.shape.len().saturating_sub(1)];
        leading.iter().copied().chain([width]).collect()
    }
}

/// Sharing memory with another library.
#[doc(hidden)]
impl Tensor {
    /// A tensor in main memory whose values are lent to it.
    pub fn from_loan<T: Element>(
        shape: impl Into<Vec<usize>>,
        loan: impl Loan<T> + 'static,
    ) -> Result<Self> {
        let shape = shape.into();
        expect("value count", checked_len(&shape)?, loan.values().len())?;
        Ok(Self::from_parts(shape, T::DTYPE, Arc::new(T::wrap(Values::Lent(Box::new(loan))))))
    }

    /// See [`Buffer::lender`].
    pub fn lender(&self) -> Option<&dyn Any> {
        self.buffer.lender()
    }

    /// This tensor with values that nobody else can change. Copies only if they are lent.
    pub fn detached(&self) -> Result<Self> {
        if self.lender().is_none() {
            return Ok(self.clone());
        }
        Ok(Self::from_parts(self.shape.clone(), self.dtype, self.buffer.duplicate()?))
    }

    /// See [`Buffer::exclusively`].
    pub fn exclusively(&self) -> Option<Exclusively> {
        self.buffer.exclusively()
    }

    /// Like [`as_mut_slice`](Self::as_mut_slice), but memory that is lent for writing changes in place.
    /// `change` must read no other lent memory.
    pub fn change_values<T: Element>(&mut self, mut change: impl FnMut(&mut [T])) -> Result<()> {
        let buffer = HostBuffer::of_mut(self.buffer_mut()?)?;
        let Some(exclusively) = buffer.exclusively() else { return buffer.write().map(change) };
        let mut result = Ok(());
        exclusively(&mut || result = buffer.write().map(&mut change));
        result
    }

    /// A tensor over a buffer of any backend, which holds exactly the values of `shape`.
    pub fn from_buffer(shape: &[usize], dtype: DType, buffer: Arc<dyn Buffer>) -> Result<Self> {
        checked_len(shape).map(|_| Self::from_parts(shape.into(), dtype, buffer))
    }

    /// The buffer for writing. It is copied first if it is shared, unless it is lent for writing.
    pub fn buffer_mut(&mut self) -> Result<&mut dyn Buffer> {
        if self.lender().is_some() || Arc::get_mut(&mut self.buffer).is_none() {
            self.buffer = self.buffer.writer().map_or_else(|| self.buffer.duplicate(), Ok)?;
        }
        Arc::get_mut(&mut self.buffer)
            .ok_or_else(|| Error::Backend("the backend returned a shared copy of a buffer".into()))
    }
}

/// The number of values in `shape`, within [`Tensor::MAX_LEN`].
///
/// An empty axis excuses no other, so that no product of some of the axes can overflow.
pub(crate) fn checked_len(shape: &[usize]) -> Result<usize> {
    let bound = shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size.max(1)));
    match bound {
        Some(bound) if bound <= Tensor::MAX_LEN => Ok(shape.iter().product()),
        _ => Err(Error::TooLarge(shape.to_vec())),
    }
}

/// Tensors are equal when their shapes and values are, on whichever devices.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && match (self.to_host(), other.to_host()) {
                (Ok(left), Ok(right)) => left.host().ok() == right.host().ok(),
                _ => false,
            }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 32;
        write!(f, "Tensor({}, {:?}, {}", self.dtype, self.shape, self.device())?;
        if let Ok(host) = self.host() {
            with_element!(self.dtype, T => {
                let values = host.read::<T>().unwrap_or_default();
                write!(f, ", {:?}", &values[..values.len().min(SHOWN)])?;
            });
            f.write_str(if self.len() > SHOWN { "..." } else { "" })?;
        }
        f.write_str(")")
    }
}
