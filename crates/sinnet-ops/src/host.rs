//! [`HostBuffer`]: the buffer of a tensor in main memory.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::backend::Buffer;
use crate::cpu::recycle;
use crate::dtype::{Stored, with_element};
use crate::values::{Exclusively, Loan, Values};
use crate::{DType, Device, Element, Error, Ops, Result};

/// Flat values in main memory.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum HostBuffer {
    F32(Values<f32>),
    F64(Values<f64>),
    I32(Values<i32>),
    I64(Values<i64>),
    U8(Values<u8>),
    U32(Values<u32>),
    U64(Values<u64>),
    Bool(Values<bool>),
}

impl HostBuffer {
    /// A buffer of `len` arbitrary values, for a kernel to overwrite.
    pub fn allocate(dtype: DType, len: usize) -> Result<Self> {
        if dtype == DType::F32 {
            return Ok(Self::F32(recycle::take(len)?.into()));
        }
        with_element!(dtype, T => Ok(T::wrap(try_zeros::<T>(len)?.into())))
    }

    /// Reads little-endian values. Any incomplete value at the end is ignored.
    pub fn from_le_bytes(dtype: DType, bytes: &[u8]) -> Self {
        with_element!(dtype, T => {
            let values = bytes.chunks_exact(dtype.size()).map(T::decode).collect();
            T::wrap(values)
        })
    }

    /// The values as little-endian bytes.
    pub fn to_le_bytes(&self) -> Vec<u8> {
        with_element!(self.dtype(), T => {
            let values = self.read::<T>().unwrap_or_default();
            let mut bytes = Vec::with_capacity(size_of_val(values));
            for value in values {
                value.encode(&mut bytes);
            }
            bytes
        })
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        match self {
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::I32(_) => DType::I32,
            Self::I64(_) => DType::I64,
            Self::U8(_) => DType::U8,
            Self::U32(_) => DType::U32,
            Self::U64(_) => DType::U64,
            Self::Bool(_) => DType::Bool,
        }
    }

    /// The values, if they are of type `T`.
    pub fn read<T: Element>(&self) -> Result<&[T]> {
        match T::view(self) {
            Some(values) => Ok(values),
            None => Err(Error::DType { expected: T::DTYPE.name(), actual: self.dtype() }),
        }
    }

    /// The values for writing, if they are of type `T`.
    pub fn write<T: Element>(&mut self) -> Result<&mut [T]> {
        let actual = self.dtype();
        T::view_mut(self).ok_or(Error::DType { expected: T::DTYPE.name(), actual })
    }

    /// The loan behind this buffer, if its values are lent and of type `T`.
    pub(crate) fn loan<T: Element>(&self) -> Option<&dyn Loan<T>> {
        match T::view(self)? {
            Values::Lent(loan) => Some(loan.as_ref()),
            Values::Own(_) => None,
        }
    }

    /// The host buffer behind `buffer`, if it is one.
    pub(crate) fn of(buffer: &dyn Buffer) -> Result<&Self> {
        let actual = buffer.device();
        (buffer as &dyn Any).downcast_ref().ok_or(Error::Device { expected: Device::Cpu, actual })
    }

    /// Like [`of`](Self::of), for writing.
    pub(crate) fn of_mut(buffer: &mut dyn Buffer) -> Result<&mut Self> {
        let actual = buffer.device();
        (buffer as &mut dyn Any)
            .downcast_mut()
            .ok_or(Error::Device { expected: Device::Cpu, actual })
    }
}

impl Buffer for HostBuffer {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn ops(&self) -> Ops {
        Ops::cpu()
    }

    fn download(&self) -> Result<HostBuffer> {
        // This is a clone, except that `f32` values go to a recycled buffer.
        let Self::F32(values) = self else { return Ok(self.clone()) };
        let mut copy = recycle::take(values.len())?;
        copy.copy_from_slice(values);
        Ok(Self::F32(copy.into()))
    }

    fn duplicate(&self) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(self.download()?))
    }

    fn lender(&self) -> Option<&dyn Any> {
        with_element!(self.dtype(), T => Some(self.loan::<T>()?.owner()))
    }

    fn lent_addresses(&self) -> Option<Range<u64>> {
        with_element!(self.dtype(), T => {
            let pointers = self.loan::<T>()?.values().as_ptr_range();
            Some(pointers.start.addr() as u64..pointers.end.addr() as u64)
        })
    }

    fn exclusively(&self) -> Option<Exclusively> {
        with_element!(self.dtype(), T => Some(self.loan::<T>()?.exclusively()))
    }

    fn writer(&self) -> Option<Arc<dyn Buffer>> {
        with_element!(self.dtype(), T => {
            let writable_loan = self.loan::<T>()?.writer()?;
            Some(Arc::new(T::wrap(Values::Lent(writable_loan))))
        })
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if let Self::F32(Values::Own(values)) = self {
            recycle::give_back(std::mem::take(values));
        }
    }
}

/// `len` zeros. Unlike `vec!`, it returns an error if memory runs out, rather than abort the process.
pub(crate) fn try_zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| Error::OutOfMemory {
        device: Device::Cpu,
        bytes: len.saturating_mul(size_of::<T>()),
    })?;
    values.resize(len, T::default());
    Ok(values)
}
