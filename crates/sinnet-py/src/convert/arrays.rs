//! numpy's and CuPy's arrays as tensors, and back, without a copy where their layout allows.

use std::sync::Arc;

use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList, PySlice, PyString, PyType};
use sinnet::{DType, Ragged, Tensor};

use super::memory::{Access, Block, Role};
use crate::errors::{Failure, Result};

/// A tensor as an argument or a result. As an argument it borrows the array, and never changes it.
pub(crate) struct Array(pub(crate) Tensor);

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(borrow(&object)?.ok_or_else(|| not_an_array(&object))?))
    }
}

impl<'py> IntoPyObject<'py> for Array {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = Failure;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output> {
        to_array(py, self.0)
    }
}

/// An argument that is changed in place. `sinnet._arrays.writable` makes any array fit to be one.
pub(crate) struct InPlace(pub(crate) Tensor);

impl FromPyObject<'_, '_> for InPlace {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let Array(borrowed) = object.extract()?;
        // CuPy's arrays have no such flag, and are always writable.
        let is_writable = match object.getattr("flags")?.getattr_opt("writeable")? {
            Some(flag) => flag.is_truthy()?,
            None => true,
        };
        if let Some(block) = Block::behind(&borrowed)
            && block.is_of(&object)
            && is_writable
        {
            let tensor = block.clone().lend(borrowed.shape(), Access::ReadWrite);
            return Ok(Self(tensor.map_err(Failure::from)?));
        }
        Err(PyValueError::new_err(format!(
            "cannot change {} in place: it is read-only, or not contiguous",
            describe(&object)
        )))
    }
}

fn not_an_array(object: &Bound<'_, PyAny>) -> PyErr {
    PyTypeError::new_err(format!(
        "expected an array of float32, float64 or integers, got {}",
        describe(object)
    ))
}

/// What an object is, to follow "got" in an error.
pub(crate) fn describe(object: &Bound<'_, PyAny>) -> String {
    let is_array = object.is_exact_instance_of::<PyUntypedArray>() || is_cupy_array(object);
    if is_array
        && let Ok(dtype) = object.getattr("dtype")
        && let Ok(dtype) = dtype.cast::<PyArrayDescr>()
    {
        let advice = if dtype.itemsize() == 2 { ": cast it to 32 bits" } else { "" };
        return format!("an array of {dtype}{advice}");
    }
    match object.get_type().name() {
        Ok(name) => format!("a Python {name}"),
        Err(_) => "an object".into(),
    }
}

/// The engine's type for one of numpy's, if it has one.
fn dtype_of(dtype: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    Some(match (dtype.kind(), dtype.itemsize()) {
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'u', 1) => DType::U8,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'b', 1) => DType::Bool,
        _ => return None,
    })
}

/// A tensor that reads `object`, if that is an array of a type that the engine has.
pub(crate) fn borrow(object: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
    if let Ok(array) = object.cast::<PyUntypedArray>() {
        borrow_numpy(array)
    } else if is_cupy_array(object) {
        borrow_cupy(object)
    } else {
        Ok(None)
    }
}

fn borrow_numpy(array: &Bound<'_, PyUntypedArray>) -> Result<Option<Tensor>> {
    // The numbers under a mask mean nothing.
    if !array.is_exact_instance_of::<PyUntypedArray>() && array.hasattr("mask")? {
        return Ok(None);
    }
    let Some(dtype) = dtype_of(&array.dtype()) else { return Ok(None) };
    if let Some(block) = Block::of_numpy(array, dtype) {
        return Ok(Some(block.lend(array.shape(), Access::Read)?));
    }
    // A copy mends strides, alignment and byte order.
    let copy = array.call_method1("astype", (dtype.name(), "C"))?;
    if let Ok(copy) = copy.cast()
        && let Some(block) = Block::of_numpy(copy, dtype)
    {
        return Ok(Some(block.lend(array.shape(), Access::Read)?));
    }
    // Booleans are never shared.
    let bytes = array.call_method0("tobytes")?;
    let bytes = bytes.extract().map_err(PyErr::from)?;
    Ok(Some(Tensor::from_le_bytes(array.shape(), dtype, bytes)?))
}

fn is_cupy_array(object: &Bound<'_, PyAny>) -> bool {
    // Lists of words are long, so strings skip the search.
    if object.is_exact_instance_of::<PyString>() {
        return false;
    }
    object.get_type().mro().iter().any(|class| is_cupy_ndarray_class(&class))
}

/// Goes by the class's name, since CuPy may not be installed.
fn is_cupy_ndarray_class(class: &Bound<'_, PyAny>) -> bool {
    let Ok(class) = class.cast::<PyType>() else { return false };
    class.name().is_ok_and(|name| name == "ndarray")
        && class.module().is_ok_and(|module| module == "cupy")
}

fn borrow_cupy(array: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
    let Some(dtype) = array.getattr("dtype")?.cast().ok().and_then(dtype_of) else {
        return Ok(None);
    };
    let block = Block::of_cupy(array, dtype)?;
    let shape: Vec<usize> = array.getattr("shape")?.extract()?;
    Ok(Some(block.lend(&shape, Access::Read)?))
}

/// The array whose memory `tensor` is over, or else a new one that takes over its values.
pub(crate) fn to_array(py: Python<'_>, tensor: Tensor) -> Result<Bound<'_, PyAny>> {
    let shape = tensor.shape().to_vec();
    if let Some(block) = Block::behind(&tensor) {
        return block.clone().view(py, &shape);
    }
    if Block::can_hold(&tensor) {
        return Block::of_tensor(tensor)?.view(py, &shape);
    }
    // Booleans are copied.
    let bytes = PyByteArray::new(py, &tensor.to_le_bytes()?);
    let flat = py.import("numpy")?.call_method1("frombuffer", (bytes, tensor.dtype().name()))?;
    Ok(flat.call_method1("reshape", (shape,))?)
}

/// A view for each sequence, into one array.
pub(crate) fn to_list(py: Python<'_>, sequences: Ragged) -> Result<Bound<'_, PyList>> {
    let lengths = sequences.lengths().to_vec();
    let rows = sequences.data().clone();
    // With the other handle to the rows gone, the array takes them over without a copy.
    drop(sequences);
    let rows = to_array(py, rows)?;

    let mut views = Vec::with_capacity(lengths.len());
    let mut start = 0;
    for length in lengths {
        let end = start + length as isize;
        views.push(rows.get_item(PySlice::new(py, start, end, 1))?);
        start = end;
    }
    Ok(PyList::new(py, views)?)
}

/// Makes `tensor` one that is written in place from now on, so that arrays over it stay live.
pub(crate) fn make_live(tensor: &mut Tensor, role: Role) -> sinnet::Result<()> {
    if Block::behind(tensor).is_some() || !Block::can_hold(tensor) {
        return Ok(());
    }
    let block = Block::of_tensor(tensor.clone())?;
    if role == Role::Param {
        block.mark_as_param();
    }
    *tensor = block.lend(tensor.shape(), Access::ReadWrite)?;
    Ok(())
}

/// A tensor to store as a param. A whole view of a param ties the two together, as in Thinc. Any
/// other array is copied, so that training never changes it.
pub(crate) fn to_param(object: &Bound<'_, PyAny>) -> Result<Tensor> {
    let Array(tensor) = object.extract()?;
    match Block::behind(&tensor).and_then(|block| block.param()) {
        Some(param) => Ok(param.lend(tensor.shape(), Access::ReadWrite)?),
        None => Ok(tensor.detached()?),
    }
}

/// What tied params have in common.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct SharedMemory {
    block_address: usize,
    shape: Vec<usize>,
}

impl SharedMemory {
    /// `None` for a tensor that Python has no view of, which is tied to no other.
    pub(crate) fn of(tensor: &Tensor) -> Option<Self> {
        let block = Block::behind(tensor)?;
        Some(Self { block_address: Arc::as_ptr(block).addr(), shape: tensor.shape().to_vec() })
    }
}

/// Whether two tensors are the same memory, read in the same way.
pub(crate) fn is_same(a: &Tensor, b: &Tensor) -> bool {
    match (Block::behind(a), Block::behind(b)) {
        (Some(a_block), Some(b_block)) => a.shape() == b.shape() && a_block.is_same_as(b_block),
        _ => false,
    }
}
