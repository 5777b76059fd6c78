//! [`Tensor`]: a shape and a type, over a buffer that is copied on write.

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
        for (position, slot) in values.iter_mut().enumerate() {
            *slot = value(position);
        }
        Self::new(shape, values)
    }

    /// A tensor in main memory, from little-endian bytes. Their count must match the shape.
    pub fn from_le_bytes(shape: impl Into<Vec<usize>>, dtype: DType, bytes: &[u8]) -> Result<Self> {
        let shape = shape.into();
        let byte_count = checked_len(&shape)?.saturating_mul(dtype.size());
        expect("byte count", byte_count, bytes.len())?;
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
        // Lent memory is copied, because other threads could use it while the caller holds the slice.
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
        with_element!(self.dtype, T => {
            let values = host.as_slice::<T>()?;
            Ok(values.iter().map(|value| value.widened()).collect())
        })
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

    /// The buffer of a tensor in main memory. Fails for any other device.
    pub(crate) fn host(&self) -> Result<&HostBuffer> {
        HostBuffer::of(self.buffer())
    }

    pub(crate) fn buffer(&self) -> &dyn Buffer {
        &*self.buffer
    }

    /// The number of values in one row: the product of all axes but the first.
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
        let buffer = T::wrap(Values::Lent(Box::new(loan)));
        Ok(Self::from_parts(shape, T::DTYPE, Arc::new(buffer)))
    }

    /// See [`Buffer::lender`].
    pub fn lender(&self) -> Option<&dyn Any> {
        self.buffer.lender()
    }

    /// Whether the values are lent, and something besides this tensor may still see or change them.
    pub fn has_views(&self) -> bool {
        if self.lender().is_none() {
            return false;
        }
        // A view is made from a clone of the tensor. Clones are counted first, so that one that
        // another thread is just turning into a view is found as one or the other.
        if Arc::strong_count(&self.buffer) > 1 {
            return true;
        }
        let Ok(host) = self.host() else { return true };
        with_element!(self.dtype, T => host.loan::<T>().is_none_or(Loan::has_other_users))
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
        let Some(exclusively) = buffer.exclusively() else {
            change(buffer.write()?);
            return Ok(());
        };
        // Even getting the slice must wait until the other threads are kept out.
        let mut result = Ok(());
        exclusively(&mut || result = buffer.write().map(&mut change));
        result
    }

    /// A tensor over a buffer of any backend, which holds exactly the values of `shape`.
    pub fn from_buffer(shape: &[usize], dtype: DType, buffer: Arc<dyn Buffer>) -> Result<Self> {
        checked_len(shape)?;
        Ok(Self::from_parts(shape.into(), dtype, buffer))
    }

    /// The buffer for writing. It is copied first if it is shared, unless it is lent for writing.
    pub fn buffer_mut(&mut self) -> Result<&mut dyn Buffer> {
        let is_shared = self.lender().is_some() || Arc::get_mut(&mut self.buffer).is_none();
        if is_shared {
            self.buffer = match self.buffer.writer() {
                Some(same_memory) => same_memory,
                None => self.buffer.duplicate()?,
            };
        }
        Arc::get_mut(&mut self.buffer)
            .ok_or_else(|| Error::Backend("the backend returned a shared copy of a buffer".into()))
    }
}

/// The number of values in `shape`. Fails if that is more than [`Tensor::MAX_LEN`].
///
/// An axis of size 0 counts as 1 in that check. Then no product of some of the axes can overflow, even
/// in an empty tensor.
pub(crate) fn checked_len(shape: &[usize]) -> Result<usize> {
    let mut bound: usize = 1;
    for &size in shape {
        bound = bound.saturating_mul(size.max(1));
    }
    if bound > Tensor::MAX_LEN {
        return Err(Error::TooLarge(shape.to_vec()));
    }
    Ok(shape.iter().product())
}

/// Tensors are equal when their shapes, types and values are. Their devices may differ. A tensor that
/// cannot be read from its device equals nothing.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        if self.shape != other.shape {
            return false;
        }
        match (self.to_host(), other.to_host()) {
            (Ok(left), Ok(right)) => left.host().ok() == right.host().ok(),
            _ => false,
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN: usize = 32;
        write!(f, "Tensor({}, {:?}, {}", self.dtype, self.shape, self.device())?;
        if let Ok(host) = self.host() {
            with_element!(self.dtype, T => {
                let values = host.read::<T>().unwrap_or_default();
                write!(f, ", {:?}", &values[..values.len().min(MAX_SHOWN)])?;
            });
            if self.len() > MAX_SHOWN {
                f.write_str("...")?;
            }
        }
        f.write_str(")")
    }
}
