use std::any::Any;
use std::sync::Arc;

use crate::backend::Buffer;
use crate::cpu::recycle;
use crate::dtype::{Stored, with_element};
use crate::{DType, Device, Element, Error, Ops, Result};

/// Flat values in main memory.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum HostBuffer {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    U8(Vec<u8>),
    U32(Vec<u32>),
    U64(Vec<u64>),
    Bool(Vec<bool>),
}

impl HostBuffer {
    /// A buffer of `len` arbitrary values, for a kernel to overwrite.
    pub fn allocate(dtype: DType, len: usize) -> Result<Self> {
        if dtype == DType::F32 {
            return recycle::take(len).map(Self::F32);
        }
        with_element!(dtype, T => try_zeros::<T>(len).map(T::wrap))
    }

    /// Reads little-endian values. Bytes short of a whole value are ignored.
    pub fn from_le_bytes(dtype: DType, bytes: &[u8]) -> Self {
        with_element!(dtype, T => T::wrap(bytes.chunks_exact(dtype.size()).map(T::decode).collect()))
    }

    /// The values as little-endian bytes.
    pub fn to_le_bytes(&self) -> Vec<u8> {
        with_element!(self.dtype(), T => {
            let values = T::view(self).unwrap_or_default();
            let mut bytes = Vec::with_capacity(size_of_val(values));
            values.iter().for_each(|value| value.encode(&mut bytes));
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
        T::view(self)
            .ok_or_else(|| Error::DType { expected: T::DTYPE.name(), actual: self.dtype() })
    }

    /// The values for writing, if they are of type `T`.
    pub fn write<T: Element>(&mut self) -> Result<&mut [T]> {
        let actual = self.dtype();
        T::view_mut(self).ok_or(Error::DType { expected: T::DTYPE.name(), actual })
    }

    /// The host buffer behind `buffer`, if it is one.
    pub(crate) fn of(buffer: &dyn Buffer) -> Result<&Self> {
        let actual = buffer.device();
        (buffer as &dyn Any).downcast_ref().ok_or(Error::Device { expected: Device::Cpu, actual })
    }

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
        let Self::F32(values) = self else { return Ok(self.clone()) };
        let mut copy = recycle::take(values.len())?;
        copy.copy_from_slice(values);
        Ok(Self::F32(copy))
    }

    fn duplicate(&self) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(self.download()?))
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if let Self::F32(values) = self {
            recycle::give_back(std::mem::take(values));
        }
    }
}

/// `len` zeros, or an error where `vec!` would abort the process.
pub(crate) fn try_zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| Error::OutOfMemory {
        device: Device::Cpu,
        bytes: len.saturating_mul(size_of::<T>()),
    })?;
    values.resize(len, T::default());
    Ok(values)
}
