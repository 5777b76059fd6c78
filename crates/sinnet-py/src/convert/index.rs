//! What stands between numpy's square brackets: whole numbers, slices and lists.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};
use sinnet::layers::Index;

/// An index for each axis that `object` names.
pub(crate) fn to_index(object: &Bound<'_, PyAny>) -> PyResult<Vec<Index>> {
    match object.cast::<PyTuple>() {
        Ok(axes) => axes.iter().map(|axis| to_axis_index(&axis)).collect(),
        Err(_) => Ok(vec![to_axis_index(object)?]),
    }
}

fn to_axis_index(object: &Bound<'_, PyAny>) -> PyResult<Index> {
    if object.is_instance_of::<PySlice>() {
        let start = object.getattr("start")?.extract()?;
        let end = object.getattr("stop")?.extract()?;
        let step: Option<i64> = object.getattr("step")?.extract()?;
        return Ok(Index::Slice { start, end, step: step.unwrap_or(1) });
    }
    if let Some(position) = as_position(object) {
        return Ok(Index::At(position));
    }
    if let Some(positions) = as_positions(object)? {
        return Ok(Index::List(positions));
    }
    Err(PyTypeError::new_err(format!(
        "an index can hold whole numbers, slices and lists of whole numbers, got {object:?}"
    )))
}

/// `None` if `object` is no whole number.
fn as_position(object: &Bound<'_, PyAny>) -> Option<i64> {
    // numpy reads booleans as a mask.
    if object.extract::<bool>().is_ok() {
        return None;
    }
    object.extract().ok()
}

/// `None` if `object` is no sequence of whole numbers. An exception from iterating is passed on.
fn as_positions(object: &Bound<'_, PyAny>) -> PyResult<Option<Vec<i64>>> {
    let Ok(items) = object.try_iter() else { return Ok(None) };
    let mut positions = Vec::new();
    for item in items {
        let Some(position) = as_position(&item?) else { return Ok(None) };
        positions.push(position);
    }
    Ok(Some(positions))
}

/// The reverse of [`to_index`].
pub(super) fn from_index<'py>(py: Python<'py>, index: &[Index]) -> PyResult<Bound<'py, PyAny>> {
    if let [only] = index {
        return from_axis_index(py, only);
    }
    let axes = index.iter().map(|axis| from_axis_index(py, axis)).collect::<PyResult<Vec<_>>>()?;
    Ok(PyTuple::new(py, axes)?.into_any())
}

fn from_axis_index<'py>(py: Python<'py>, index: &Index) -> PyResult<Bound<'py, PyAny>> {
    match index {
        Index::At(position) => position.into_bound_py_any(py),
        Index::Slice { start, end, step: 1 } => py.get_type::<PySlice>().call1((start, end)),
        Index::Slice { start, end, step } => py.get_type::<PySlice>().call1((start, end, step)),
        Index::List(positions) => positions.into_bound_py_any(py),
        other => Err(PyTypeError::new_err(format!("Python has no index like {other:?}"))),
    }
}
