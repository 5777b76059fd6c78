//! numpy's and CuPy's arrays as tensors, and back, without a copy where their layout allows.

use std::sync::Arc;

use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList, PySlice, PyString, PyType};
use sinnet::{DType, Ragged, Tensor};

use super::memory::Block;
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
        let flags = object.getattr("flags")?;
        let is_writable =
            flags.getattr_opt("writeable")?.map_or(Ok(true), |flag| flag.is_truthy())?;
        match Block::behind(&borrowed) {
            Some(block) if is_writable && block.is_of(&object) => {
                Ok(Self(block.clone().lend(borrowed.shape(), true).map_err(Failure::from)?))
            }
            _ => Err(PyValueError::new_err(format!(
                "cannot change {} in place: it is read-only, or not contiguous",
                describe(&object)
            ))),
        }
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
    match is_array.then(|| object.getattr("dtype").ok()?.cast_into::<PyArrayDescr>().ok()).flatten()
    {
        Some(dtype) => {
            let advice = if dtype.itemsize() == 2 { ": cast it to 32 bits" } else { "" };
            format!("an array of {dtype}{advice}")
        }
        None => {
            object.get_type().name().map_or("an object".into(), |name| format!("a Python {name}"))
        }
    }
}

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
    let Ok(array) = object.cast::<PyUntypedArray>() else { return borrow_cupy(object) };
    // The numbers under a mask mean nothing.
    let is_masked = !array.is_exact_instance_of::<PyUntypedArray>() && array.hasattr("mask")?;
    let Some(dtype) = dtype_of(&array.dtype()).filter(|_| !is_masked) else { return Ok(None) };
    let mut block = Block::of_numpy(array, dtype);
    if block.is_none() {
        block = array
            .call_method1("astype", (dtype.name(), "C"))?
            .cast()
            .ok()
            .and_then(|plain| Block::of_numpy(plain, dtype));
    }
    Ok(Some(match block {
        Some(block) => block.lend(array.shape(), false)?,
        None => Tensor::from_le_bytes(
            array.shape(),
            dtype,
            array.call_method0("tobytes")?.extract().map_err(PyErr::from)?,
        )?,
    }))
}

fn is_cupy_array(object: &Bound<'_, PyAny>) -> bool {
    // By name, since CuPy may not be installed.
    let is_cupys = |class: Bound<'_, PyAny>| {
        class.cast_into::<PyType>().is_ok_and(|class| {
            class.name().is_ok_and(|name| name == "ndarray")
                && class.module().is_ok_and(|module| module == "cupy")
        })
    };
    !object.is_exact_instance_of::<PyString>() && object.get_type().mro().iter().any(is_cupys)
}

fn borrow_cupy(object: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
    if !is_cupy_array(object) {
        return Ok(None);
    }
    let Some(dtype) = object.getattr("dtype")?.cast().ok().and_then(dtype_of) else {
        return Ok(None);
    };
    Ok(Some(
        Block::of_cupy(object, dtype)?
            .lend(&object.getattr("shape")?.extract::<Vec<usize>>()?, false)?,
    ))
}

/// The array that `tensor` borrows or lends, or else one that takes over its values.
pub(crate) fn to_array(py: Python<'_>, tensor: Tensor) -> Result<Bound<'_, PyAny>> {
    let shape = tensor.shape().to_vec();
    if let Some(block) = Block::behind(&tensor) {
        return block.clone().view(py, &shape);
    }
    let flags = (tensor.dtype() == DType::Bool).then(|| tensor.clone());
    if let Some(block) = Block::of_tensor(tensor)? {
        return block.view(py, &shape);
    }
    let bytes = PyByteArray::new(
        py,
        &flags.map(|flags| flags.to_le_bytes()).transpose()?.unwrap_or_default(),
    );
    Ok(py
        .import("numpy")?
        .call_method1("frombuffer", (bytes, "bool"))?
        .call_method1("reshape", (shape,))?)
}

/// A view for each sequence, into one array.
pub(crate) fn to_list(py: Python<'_>, sequences: Ragged) -> Result<Bound<'_, PyList>> {
    let (rows, lengths) = (sequences.data().clone(), sequences.lengths().to_vec());
    drop(sequences);
    let (rows, mut end) = (to_array(py, rows)?, 0);
    let views = lengths.into_iter().map(|length| {
        end += length as isize;
        rows.get_item(PySlice::new(py, end - length as isize, end, 1))
    });
    Ok(PyList::new(py, views.collect::<PyResult<Vec<_>>>()?)?)
}

/// Makes `tensor` one that is written in place from now on, so that arrays over it stay live.
pub(crate) fn make_live(tensor: &mut Tensor, is_param: bool) -> sinnet::Result<()> {
    if Block::behind(tensor).is_none()
        && let Some(block) = Block::of_tensor(tensor.clone())?
    {
        if is_param {
            block.mark_as_param();
        }
        *tensor = block.lend(tensor.shape(), true)?;
    }
    Ok(())
}

/// A tensor to store as a param. A whole view of a param ties the two together, as in Thinc. Any
/// other array is copied, so that training never changes it.
pub(crate) fn to_param(object: &Bound<'_, PyAny>) -> Result<Tensor> {
    let Array(tensor) = object.extract()?;
    Ok(match Block::behind(&tensor).and_then(|block| block.param()) {
        Some(param) => param.lend(tensor.shape(), true)?,
        None => tensor.detached()?,
    })
}

/// What tied params have in common. A tensor that Python has no view of is tied to none.
pub(crate) fn identity(tensor: Tensor) -> Option<(usize, Vec<usize>)> {
    Block::behind(&tensor).map(|block| (Arc::as_ptr(block).addr(), tensor.shape().to_vec()))
}

/// Whether two tensors are the same memory, read in the same way.
pub(crate) fn is_same(a: &Tensor, b: &Tensor) -> bool {
    (a.shape(), a.dtype()) == (b.shape(), b.dtype())
        && Block::behind(a).zip(Block::behind(b)).is_some_and(|(a, b)| a.is_same_as(b))
}
