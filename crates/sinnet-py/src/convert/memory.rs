//! Memory that the engine shares with numpy or CuPy.
//!
//! # Aliasing
//! The engine never reads memory while it writes it: `Ops` keeps one kernel's arguments apart, and
//! runs a kernel that writes here while it is [`alone`](crate::gate::alone).
//!
//! Python can still write to an array while a kernel on another thread reads it, as it can with numpy's
//! own kernels. That gives wrong numbers but no unsafe access: a block never moves or changes its
//! length, every bit pattern is a value of its type, and kernels check the indices that they read.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use sinnet::ops::backend::{Exclusively, Loan};
use sinnet::{DType, Device, Error, Tensor, get_ops};
use sinnet_cuda::exchange;

use crate::bridge::bridge;
use crate::errors::Result;
use crate::gate;

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, or else `$other`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, $other:expr) => {
        with_number!($dtype, $T => $body, $other; F32 f32, F64 f64, I32 i32, I64 i64, U8 u8, U32 u32, U64 u64)
    };
    ($dtype:expr, $T:ident => $body:expr, $other:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $T = $type;
                $body
            })*
            _ => $other,
        }
    };
}

/// A type that both sides have, and whose bits may be anything.
trait Number: numpy::Element + sinnet::ops::Element {}
impl Number for f32 {}
impl Number for f64 {}
impl Number for i32 {}
impl Number for i64 {}
impl Number for u8 {}
impl Number for u32 {}
impl Number for u64 {}

/// What the engine may do with a block that it has been lent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// To change the values, it makes its own copy.
    Read,
    /// It changes the values in place, so that Python's views show the change.
    ReadWrite,
}

/// What a tensor is to its owner. Only params are tied by passing a view of one to `set_param`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Param,
    /// A gradient, or a statistic of an optimizer.
    Other,
}

/// Contiguous, aligned values, and what keeps them alive.
pub(super) struct Block {
    device: Device,
    address: usize,
    len: usize,
    dtype: DType,
    owner: Owner,
}

enum Owner {
    /// A caller's array.
    Array(Py<PyAny>),
    /// A tensor that nothing else refers to.
    Tensor { _values: Tensor },
}

/// What keeps an array over the engine's memory alive.
#[pyclass(frozen, module = "sinnet._native")]
struct Storage {
    _block: Arc<Block>,
}

/// The blocks that hold params, by their address.
static PARAMS: Mutex<BTreeMap<usize, Weak<Block>>> = Mutex::new(BTreeMap::new());

fn params() -> MutexGuard<'static, BTreeMap<usize, Weak<Block>>> {
    PARAMS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What `sinnet._bridge.describe_cupy` says of an array.
#[derive(FromPyObject)]
struct CupyMemory {
    /// The array, or a contiguous copy of it.
    array: Py<PyAny>,
    gpu_id: usize,
    address: usize,
    size: usize,
    is_on_other_stream: bool,
}

/// Orders the engine's work on a GPU with that of Python, which may be on another stream.
fn order_streams(device: Device, is_on_other_stream: bool) -> sinnet::Result<()> {
    Ok(exchange::order_streams(&get_ops(device)?, is_on_other_stream)?)
}

fn cannot_be_shared(dtype: DType) -> Error {
    Error::invalid(format!("{dtype} cannot be shared"))
}

impl Block {
    /// The memory of a numpy array, if it is plain row-major values of `dtype`.
    pub(super) fn of_numpy(array: &Bound<'_, PyUntypedArray>, dtype: DType) -> Option<Arc<Self>> {
        // SAFETY: the pointer is to a live array object.
        let address = unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }
            .expose_provenance();
        let is_aligned = address != 0 && address.is_multiple_of(dtype.size());
        // This also rules out the other byte order.
        let has_dtype = || with_number!(dtype, T => array.dtype().is_equiv_to(&numpy::dtype::<T>(array.py())), false);
        if !(array.is_c_contiguous() && is_aligned && has_dtype()) {
            return None;
        }
        let owner = Owner::Array(array.clone().into_any().unbind());
        Some(Arc::new(Self { device: Device::Cpu, address, len: array.len(), dtype, owner }))
    }

    /// The memory of a CuPy array of `dtype`, or of a contiguous copy of it.
    pub(super) fn of_cupy(array: &Bound<'_, PyAny>, dtype: DType) -> Result<Arc<Self>> {
        let memory: CupyMemory = bridge(array.py(), "describe_cupy")?.call1((array,))?.extract()?;
        let device = Device::Cuda(memory.gpu_id);
        order_streams(device, memory.is_on_other_stream)?;
        let owner = Owner::Array(memory.array);
        Ok(Arc::new(Self { device, address: memory.address, len: memory.size, dtype, owner }))
    }

    /// Whether the values of `tensor` can be shared. Booleans on the CPU cannot, since Python could
    /// write a byte that is no valid `bool`.
    pub(super) fn can_hold(tensor: &Tensor) -> bool {
        tensor.device() != Device::Cpu || with_number!(tensor.dtype(), _T => true, false)
    }

    /// Takes over the values of `tensor`. They are copied only if something else refers to them.
    pub(super) fn of_tensor(tensor: Tensor) -> sinnet::Result<Arc<Self>> {
        let mut tensor = if tensor.lender().is_some() { tensor.detached()? } else { tensor };
        let device = tensor.device();
        let len = tensor.len();
        let dtype = tensor.dtype();
        let address = match device {
            Device::Cpu => with_number!(
                dtype,
                T => tensor.as_mut_slice::<T>()?.as_mut_ptr().expose_provenance(),
                return Err(cannot_be_shared(dtype))
            ),
            _ => exchange::address(&mut tensor)? as usize,
        };
        let owner = Owner::Tensor { _values: tensor };
        Ok(Arc::new(Self { device, address, len, dtype, owner }))
    }

    /// The block behind a tensor from [`lend`](Self::lend).
    pub(super) fn behind(tensor: &Tensor) -> Option<&Arc<Self>> {
        tensor.lender()?.downcast_ref()
    }

    /// Notes that this block holds a param.
    pub(super) fn mark_as_param(self: &Arc<Self>) {
        if self.len > 0 {
            params().insert(self.address, Arc::downgrade(self));
        }
    }

    /// The block of the param that this one is a whole view of.
    pub(super) fn param(&self) -> Option<Arc<Self>> {
        let found = params().get(&self.address).and_then(Weak::upgrade);
        found.filter(|param| param.is_same_as(self))
    }

    /// Whether this is the memory of `array` itself, rather than of a copy.
    pub(super) fn is_of(&self, array: &Bound<'_, PyAny>) -> bool {
        matches!(&self.owner, Owner::Array(own) if own.is(array))
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.device == other.device
            && self.address == other.address
            && self.len == other.len
            && self.dtype == other.dtype
    }

    fn expect_shape(&self, shape: &[usize]) -> sinnet::Result<()> {
        let len = shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size));
        if len != Some(self.len) {
            let expected = format!("a shape for {} values", self.len);
            return Err(Error::mismatch(expected, format!("{shape:?}")));
        }
        Ok(())
    }

    /// A tensor over this block. For [`Access::ReadWrite`], the caller has checked that it is writable.
    pub(super) fn lend(self: Arc<Self>, shape: &[usize], access: Access) -> sinnet::Result<Tensor> {
        self.expect_shape(shape)?;
        let dtype = self.dtype;
        if self.device == Device::Cpu {
            return with_number!(
                dtype,
                T => Ok(Tensor::from_loan(shape, Lent::<T> { block: self, access, values: PhantomData })?),
                Err(cannot_be_shared(dtype))
            );
        }
        let ops = get_ops(self.device)?;
        let address = self.address as u64;
        let is_writable = access == Access::ReadWrite;
        // SAFETY: the block keeps its values alive, and they are as many as the shape needs.
        Ok(unsafe { exchange::lend(&ops, address, shape, dtype, Arc::new(self), is_writable) }?)
    }

    /// The caller's own array, or a writable one over the engine's memory.
    pub(super) fn view<'py>(
        self: Arc<Self>,
        py: Python<'py>,
        shape: &[usize],
    ) -> Result<Bound<'py, PyAny>> {
        self.expect_shape(shape)?;
        if let Owner::Array(array) = &self.owner {
            let array = array.bind(py);
            if array.getattr("shape")?.extract::<Vec<usize>>()? == shape {
                return Ok(array.clone());
            }
            return Ok(array.call_method1("reshape", (shape,))?);
        }
        let dtype = self.dtype;
        match self.device {
            Device::Cuda(gpu_id) => self.cupy_view(py, gpu_id, shape),
            _ => with_number!(
                dtype,
                T => Ok(self.numpy_view::<T>(py, shape)?),
                Err(cannot_be_shared(dtype).into())
            ),
        }
    }

    fn cupy_view<'py>(
        self: Arc<Self>,
        py: Python<'py>,
        gpu_id: usize,
        shape: &[usize],
    ) -> Result<Bound<'py, PyAny>> {
        let address = self.address;
        let dtype = self.dtype.name();
        let arguments = (Storage { _block: self }, gpu_id, address, shape, dtype);
        let (array, is_on_other_stream) = bridge(py, "cupy_view")?.call1(arguments)?.extract()?;
        order_streams(Device::Cuda(gpu_id), is_on_other_stream)?;
        Ok(array)
    }

    fn numpy_view<'py, T: Number>(
        self: Arc<Self>,
        py: Python<'py>,
        shape: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut sizes: Vec<npy_intp> = shape.iter().map(|&size| size as npy_intp).collect();
        let data = std::ptr::with_exposed_provenance_mut(self.address);
        let base = Bound::new(py, Storage { _block: self })?;
        // SAFETY: `data` is as long as the shape needs, and lives as long as `base`, which the array
        // takes over. Both calls steal the references that they are given.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                T::get_dtype(py).into_dtype_ptr(),
                sizes.len() as _,
                sizes.as_mut_ptr(),
                std::ptr::null_mut(),
                data,
                npyffi::NPY_ARRAY_WRITEABLE,
                std::ptr::null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Owner::Tensor { .. } = self.owner {
            // The memory is not freed yet, so no other block can have this address.
            params().remove(&self.address);
        }
        if self.device != Device::Cpu {
            // Python may still have work queued on this memory. An error here means that the GPU has
            // failed, which the next call reports.
            let _ = order_streams(self.device, false);
        }
    }
}

/// A block in main memory, as the values of a tensor.
struct Lent<T> {
    block: Arc<Block>,
    access: Access,
    values: PhantomData<T>,
}

impl<T> Lent<T> {
    fn pointer(&self) -> *mut [T] {
        let start = std::ptr::with_exposed_provenance_mut(self.block.address);
        std::ptr::slice_from_raw_parts_mut(start, self.block.len)
    }
}

impl<T: Number> Loan<T> for Lent<T> {
    fn values(&self) -> &[T] {
        // SAFETY: the block is alive and aligned for `T`. See the module's note on aliasing.
        unsafe { &*self.pointer() }
    }

    fn values_mut(&mut self) -> &mut [T] {
        assert!(self.access == Access::ReadWrite && gate::is_alone());
        // SAFETY: as above, and the block is writable. No other thread is in the engine, and `Ops`
        // gives a kernel no second argument that overlaps one that it writes.
        unsafe { &mut *self.pointer() }
    }

    fn writer(&self) -> Option<Box<dyn Loan<T>>> {
        match self.access {
            Access::Read => None,
            Access::ReadWrite => Some(Box::new(Self { block: self.block.clone(), ..*self })),
        }
    }

    fn exclusively(&self) -> Exclusively {
        |write| gate::alone(write)
    }

    fn has_other_users(&self) -> bool {
        // Each array over the engine's memory has a handle to the block, and so has each tied param.
        matches!(self.block.owner, Owner::Array(_)) || Arc::strong_count(&self.block) > 1
    }

    fn owner(&self) -> &dyn Any {
        &self.block
    }
}
